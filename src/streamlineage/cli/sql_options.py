"""The flags that say what the names in SQL mean. `check sql` must name things just as `harvest sql` does."""

from collections.abc import Mapping
from typing import Any

import click

from streamlineage.cli.options import Decorator, all_of, option


def sql_options(datasets_namespace: str, known_columns: str) -> Decorator:
    """The arguments begin the help of --namespace and of --schema."""
    return all_of(
        option("--namespace", help=f"{datasets_namespace}, such as postgres://db:5432.  [required]"),
        option("--dialect", metavar="NAME", help="The SQL dialect, as sqlglot names it.  [required]"),
        option("--database", metavar="NAME", help="The database, catalog or project of names that give none."),
        option(
            "--default-schema", metavar="NAME", help="The schema of names that give none.  [default: the dialect's]"
        ),
        option(
            "--schema",
            "schema_files",
            multiple=True,
            metavar="FILE",
            help=f"{known_columns}: CREATE statements, or information_schema.columns as CSV.",
        ),
        option(
            "--job", metavar="NAME", help="The job's name, with {stem} and {folder} of each file.  [default: its path]"
        ),
        option("--job-namespace", help="The jobs' namespace.  [default: the datasets']"),
    )


def require_sql_options(flags: Mapping[str, Any]) -> None:
    if not flags["namespace"] or not flags["dialect"]:
        raise click.UsageError("give --namespace as the engines send it, such as postgres://db:5432, and --dialect")
