"""Turns the tables and files that a statement names into the names of datasets."""

import re
from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple, Protocol

from sqlglot import exp

from streamlineage.records.decoded import Name
from streamlineage.sql.dialects import Language
from streamlineage.sql.effort import UnknownSqlError

PLACEHOLDER = "{{}}"
"""Stands where a template had an expression."""
DYNAMIC = "a table's name is only known at run time"
_TEMPLATE = re.compile(r"[{}]|%[s(]")
_URL = re.compile(r"([a-z][a-z0-9+]*)://([^/]*)(.*)", re.IGNORECASE | re.DOTALL)
_FILE_FORMATS = {"parquet", "delta", "csv", "json", "orc", "avro", "text"}
_FILE_NAME = re.compile(r".*(/.*|\.(csv|tsv|parquet|json|jsonl|ndjson|gz|zst|xlsx))", re.DOTALL)
_AZURE = ("abfs", "abfss", "wasb", "wasbs")


class Tables(Protocol):
    """What a tracer asks of its caller about tables."""

    def name(self, catalog: str | None, schema: str | None, table: str) -> Name:
        """Returns the dataset that a query means by these parts. They have been through the dialect's case rules."""

    def columns(self, name: Name) -> Sequence[str] | None:
        """Returns a dataset's columns in order, spelled as its database has them, or None if they are not known."""


class Parts(NamedTuple):
    catalog: str | None
    schema: str | None
    table: str


def is_template(name: str) -> bool:
    return _TEMPLATE.search(name) is not None


def parts_of(table: exp.Expr) -> Parts:
    """Returns the parts of a table's name. Raises UnknownSqlError if the statement does not fix them."""
    this = table.this
    if isinstance(this, exp.Dot):
        raise UnknownSqlError("a table's name has more than three parts, so it is on another server")
    if isinstance(this, exp.Var | exp.Literal) and this.name.startswith("@"):
        raise UnknownSqlError("the location of a stage is not in the statement")
    parts = [table.args.get("catalog"), table.args.get("db"), this]
    if not this or any(part and (not isinstance(part, exp.Identifier) or is_template(part.name)) for part in parts):
        raise UnknownSqlError(DYNAMIC)
    if not this.quoted and this.name.lower() == "table" and not any(parts[:2]):
        raise UnknownSqlError("the keyword TABLE stands where a table's name would")
    if "@" in this.name and not this.quoted:
        raise UnknownSqlError("a table is reached through a database link")
    marks = "#" if this.args.get("temporary") else "##" if this.args.get("global_") else ""
    return Parts(table.text("catalog") or None, table.text("db") or None, marks + this.name)


def stage_in(node: exp.Expr) -> str | None:
    """Returns Snowflake's `@stage/path` without the mark, if the node is one."""
    this = node.this if isinstance(node, exp.Table) else node
    return this.name[1:] if isinstance(this, exp.Var | exp.Literal) and this.name.startswith("@") else None


def file_in(table: exp.Expr, language: Language) -> Name | None:
    """Returns the file that stands where a table would: a string, Spark's format.`path`, or in DuckDB a file's quoted
    name.
    """
    this = table.this
    if isinstance(this, exp.Identifier) and this.quoted:
        is_spark_path = language.is_a("spark") and table.text("db") in _FILE_FORMATS and "/" in this.name
        if is_spark_path or (language.is_a("duckdb") and not table.text("db") and _FILE_NAME.fullmatch(this.name)):
            return location(this.meta.get("written", this.name))
    return location(this.name) if isinstance(this, exp.Literal) and not this.name.startswith("@") else None


def location(path: str) -> Name:
    """Returns the dataset of a file or folder, without credentials or a query.

    A pattern names the folder that it searches.
    """
    if is_template(path):
        raise UnknownSqlError("a file's path is only known at run time")
    namespace = "file"
    if url := _URL.fullmatch(path):
        scheme, host, path = url[1].lower(), url[2], url[3].partition("?")[0].partition("#")[0]
        if "@" in path or "?" in host:
            raise UnknownSqlError("a file's URL cannot be told apart from credentials in it")
        if scheme not in _AZURE or ":" in host.rpartition("@")[0]:
            host = host.rpartition("@")[2]
        if scheme != "file":
            namespace = f"{ {'gcs': 'gs'}.get(scheme, scheme) }://{host}"
    elif not path.startswith("/"):
        raise UnknownSqlError("a file's path is relative, so it depends on where the statement runs")
    folders = takewhile(lambda part: not re.search(r"[*?\[]", part), path.split("/"))
    return namespace, "/".join(folders) or "/"
