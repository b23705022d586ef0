"""Turns files of SQL and query logs into findings."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from streamlineage.errors import StreamlineageError
from streamlineage.harvest.findings import Findings, FoundJob, Unknown
from streamlineage.harvest.sql.files import files_in, form_of, lasting_path, project_path, read_text
from streamlineage.harvest.sql.logs import LogEntry, csv_rows, read_log
from streamlineage.harvest.sql.scripts import RanScript, Runner, Script
from streamlineage.records.decoded import Name
from streamlineage.sql.catalog import (
    ColumnsByTable,
    KnownColumns,
    ScriptCatalog,
    SearchPath,
    combined,
    initial_search_path,
)
from streamlineage.sql.dialects import Language, language
from streamlineage.sql.flows import UnknownColumns, ValueFlow, as_lineage, doubts_in
from streamlineage.sql.parsing import TOO_LONG, UNCLOSED, UNPARSED
from streamlineage.sql.session import JobLabel, SqlSession

METHOD = "sql"
_SERVER = re.compile(r"(postgres(?:ql)?|mysql|redshift|trino)://(.*)", re.IGNORECASE)


@dataclass
class Options:
    namespace: str
    dialect: str
    database: str | None = None
    default_schema: str | None = None
    schema_files: Sequence[str] = ()
    job: str | None = None
    job_namespace: str | None = None
    input_format: str | None = None


class TracedFiles(NamedTuple):
    scripts: list[RanScript]
    unread: list[Unknown]
    """The definitions in the schema files that were lost."""
    empty_folders: list[str]


def trace_files(
    paths: Sequence[str],
    options: Options,
    graph: Callable[[Name], KnownColumns] = lambda _: None,
    outlined: bool = False,
) -> TracedFiles:
    spoken = language(options.dialect)
    namespace = options.namespace.strip()
    if not namespace:
        raise StreamlineageError("--namespace is empty: give the one that engines send, such as postgres://db:5432")
    search_path = initial_search_path(spoken, namespace, options.database, options.default_schema)
    label = JobLabel(options.job_namespace or namespace, options.job)
    scripts: list[Script] = []
    empty_folders = []
    for path in dict.fromkeys(paths):
        source = lasting_path(path)
        files = files_in(path, options.input_format)
        if not files and options.input_format in (None, "sql"):
            empty_folders.append(path)
        for file in files:
            scripts += _scripts(file, source, label, options.input_format or form_of(file))
    given, unread = _given_schema(options.schema_files, spoken, namespace, search_path)
    runner = Runner(spoken, namespace, search_path, graph, outlined)
    return TracedFiles(runner.run_all(scripts, given), unread, empty_folders)


def harvest_sql(
    paths: Sequence[str], options: Options, graph: Callable[[Name], KnownColumns] = lambda _: None
) -> list[Findings]:
    """Returns the findings of each source.

    Each file or folder is a source. Logs and standard input share one, which withdraws nothing. `graph` gives the
    columns that the graph knows of a table.
    """
    scripts, unread, empty_folders = trace_files(paths, options, graph)
    namespace = options.namespace.strip()
    sources: dict[str, Findings] = {}
    for path in empty_folders:
        reason = "the folder has no .sql, .ddl or .hql file: for query logs, give --input-format"
        _findings(sources, lasting_path(path), namespace).unknown.append(Unknown(path, reason))
    for script, session, _ in scripts:
        _collect(script, session, _findings(sources, script.source, namespace))
    first = next(iter(sources.values()), None) or _findings(sources, "", namespace)
    first.unknown += unread
    if (server := _SERVER.fullmatch(namespace)) and not re.fullmatch(r"[^/]+:\d+/?", server[2]):
        reason = f"engines send {server[1]}://HOST:PORT, so these names will not meet theirs; a database is --database"
        first.unknown.append(Unknown("--namespace", reason))
    lacking = {session.catalog.lacks: script.path for script, session, _ in scripts}
    for flag, path in lacking.items():
        if flag:
            first.unknown.append(Unknown(path, f"names are shorter than those that engines send: give {flag}"))
    return list(sources.values())


def _findings(sources: dict[str, Findings], path: str, namespace: str) -> Findings:
    """Returns a source's findings, and creates them if they are new.

    An empty path is that of logs and standard input.
    """
    return sources.setdefault(path, Findings(METHOD, f"{path or 'queries'} on {namespace}", withdraws=bool(path)))


def _scripts(file: str, source: str, label: JobLabel, form: str) -> Iterator[Script]:
    text = read_text(file, form)
    if label.name:
        path = Path(os.path.abspath(file.removesuffix(".gz")))
        label = label._replace(name=label.name.replace("{stem}", path.stem).replace("{folder}", path.parent.name))
    if form == "sql" and file != "-":
        yield Script(source, file, JobLabel(label.namespace, label.name or project_path(file)), [LogEntry(0, text)])
    elif form in ("sql", "sql-log"):
        yield Script("", "stdin" if file == "-" else file, label, [LogEntry(0, text)], is_log=form != "sql")
    else:
        connections: dict[str, list[LogEntry]] = {}
        for entry in read_log(text, form, file):
            connections.setdefault(entry.session, []).append(entry)
        for entries in connections.values():
            if not any(entry.session or entry.time for entry in entries):
                # pg_stat_statements has no order, and a temporary table must be known before it is used.
                entries.sort(key=lambda entry: not re.match(r"(?i)\s*create\s+temp", entry.sql))
            yield Script("", file, label, entries, is_log=True)


def _given_schema(
    paths: Sequence[str], spoken: Language, namespace: str, search_path: SearchPath
) -> tuple[ColumnsByTable, list[Unknown]]:
    listed: dict[Name, dict[str, int]] = {}
    scripts = []
    catalog = ScriptCatalog(spoken, namespace, {}, search_path)
    for file in (file for path in paths for file in files_in(path, None)):
        if form_of(file) == "sql":
            scripts.append(Script("", file, JobLabel("", None), [LogEntry(0, read_text(file, "sql"))]))
            continue
        for line, row in csv_rows(read_text(file, "csv"), file, ["column_name"]):
            if not row or not row.get("table_name") or not row.get("ordinal_position", "").isdecimal():
                raise StreamlineageError(f"{file}:{line} needs a table_name, a column_name and an ordinal_position")
            database, schema, table = (
                spoken.fold(row.get(f"table_{part}", ""), quoted=True) for part in ("catalog", "schema", "name")
            )
            name = catalog.name(database if spoken.has_catalogs else None, schema, table, is_new=True)
            listed.setdefault(name, {})[row["column_name"]] = int(row["ordinal_position"])
    given: ColumnsByTable = {name: tuple(sorted(columns, key=columns.__getitem__)) for name, columns in listed.items()}
    sessions = [each.session for each in Runner(spoken, namespace, search_path).run_all(scripts, given)]
    # A dump's functions and triggers are of no concern here, but a definition that is lost is.
    problems = [Unknown(where, reason) for each in sessions for _, where, reason in each.problems]
    unread = [each for each in problems if each.reason.startswith((UNPARSED, UNCLOSED, TOO_LONG))]
    return combined(given, [session.catalog for session in sessions]), unread


def _collect(script: Script, session: SqlSession, findings: Findings) -> None:
    def job_of(label: JobLabel, table: Name | None = None) -> FoundJob:
        is_partial = script.is_log or not label.name
        name = label.name or (table[1] if table and table[0] == session.catalog.namespace else "/".join(table or ()))
        path = project_path(script.path) if script.source else None
        job = FoundJob(type="QUERY", integration="SQL", path=path, is_whole=not is_partial)
        return findings.jobs.setdefault((label.namespace, name), job)

    unknown = [Unknown(where, reason) for _, where, reason in session.problems]
    for label, _, _ in session.problems:
        if label.name:
            job_of(label).is_whole = False
    for label, reads in session.reads.items():
        if label.name and reads:
            job_of(label).inputs |= reads
    written: dict[tuple[JobLabel, Name], list[tuple[str, ValueFlow]]] = {}
    for write in session.writes:
        job, columns = job_of(write.label, write.target), list(write.columns())
        job.inputs |= write.content.inputs
        written.setdefault((write.label, write.target), []).extend(columns)
        doubts = doubts_in(columns)
        unknown += [Unknown(write.where, reason) for reason in doubts]
        if write.content.gaps or not all(isinstance(reason, UnknownColumns) for reason in doubts):
            job.is_whole = False
    for (label, target), columns in written.items():
        outputs = job_of(label, target).outputs
        outputs[target] = as_lineage(columns, outputs.get(target))
    findings.unknown += sorted(set(unknown), key=lambda each: (int(each.where.rpartition(":")[2]), each.reason))
