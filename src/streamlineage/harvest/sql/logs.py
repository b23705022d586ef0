"""Query logs: exports of a database's history in CSV or JSON, and PostgreSQL's own log in its three forms."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import orjson

from streamlineage.errors import StreamlineageError
from streamlineage.sql.names import Parts

_TEXT = ("query_text", "query", "sql_text", "querytxt", "statement_text", "sql", "statement")
_SESSION = ("session_id", "session_info.session_id", "parent_job_id", "pid")
_TIME = ("start_time", "creation_time", "starttime", "query_start", "event_time", "timestamp")
_DATABASE = ("database_name", "datname", "dbname", "current_database", "project_id")
_FAILED = re.compile(r"fail|error|incident|cancel|abort|exception", re.IGNORECASE)
_SENT = re.compile(r"(?:duration: [\d.]+ ms\s+)?(?:statement|execute [^:]*): (.*)", re.DOTALL)
_LOG_LINE = re.compile(r"(.*?)\b(LOG|ERROR|FATAL|PANIC|WARNING|NOTICE|INFO|DEBUG\d?|DETAIL|HINT|STATEMENT|CONTEXT):  ")
_CSVLOG = {"timestamp": 0, "dbname": 2, "session_id": 5, "error_severity": 11, "message": 13}

LogRow = dict[str, str]


@dataclass
class LogEntry:
    """SQL that was sent to a database."""

    line: int
    sql: str
    session: str = ""
    time: str = ""
    database: str | None = None
    schema: str | None = None
    destination: Parts | None = None
    problem: str | None = None


def read_log(text: str, form: str, path: str) -> list[LogEntry]:
    """Returns the statements of a log that ran without failing, oldest first."""
    if form == "postgres-log":
        rows: Iterable[tuple[int, LogRow | None]] = _postgres_rows(text, path)
    else:
        rows = csv_rows(text, path, _TEXT) if form == "csv" else _json_rows(text)
    entries: dict[int, LogEntry] = {}
    last: dict[str, int] = {}
    is_log = not text.strip()
    for index, (line, row) in enumerate(rows):
        if row is None:
            entries[index] = LogEntry(line, "", problem="the record is broken")
            continue
        session = _first(row, _SESSION)
        if "error_severity" in row:
            is_log = True
            # log_statement writes a statement before it runs, and its error next.
            if row["error_severity"] in ("ERROR", "FATAL") and session in last:
                del entries[last.pop(session)]
            if row["error_severity"] == "LOG" and (sent := _SENT.match(row.get("message", ""))):
                entries[index] = LogEntry(line, sent[1], session, database=_first(row, _DATABASE) or None)
                last[session] = index
            if row.get("message", "").startswith("duration"):
                last.pop(session, None)
        elif any(key in row for key in _TEXT):
            is_log = True
            if not _FAILED.search(_first(row, ("execution_status", "status"))) and not row.get("error_result.reason"):
                entries[index] = _entry(line, row, session)
    if not is_log and text.strip() != "[]" and form != "csv":
        raise StreamlineageError(f"{path} is no query log: no record has a field such as query_text or query")
    return sorted(entries.values(), key=lambda entry: (len(entry.time) if entry.time.isdigit() else 0, entry.time))


def _entry(line: int, row: LogRow, session: str) -> LogEntry:
    database, schema = _first(row, _DATABASE) or None, row.get("schema_name") or None
    entry = LogEntry(line, _first(row, _TEXT), session, _first(row, _TIME), database, schema)
    project, dataset, table = (row.get(f"destination_table.{part}_id") for part in ("project", "dataset", "table"))
    # BigQuery keeps every other result in a hidden dataset.
    if table and dataset and not dataset.startswith("_"):
        entry.destination = Parts(project, dataset, table.partition("$")[0])
    if "query_text" in row and len(entry.sql) == 100_000:
        entry.problem = "Snowflake has cut the statement short"
    return entry


def _first(row: LogRow, keys: Iterable[str]) -> str:
    return next((row[key] for key in keys if row.get(key)), "")


def csv_rows(text: str, path: str, wanted: Iterable[str]) -> Iterator[tuple[int, LogRow | None]]:
    """Yields the rows under the first line that names a wanted column, with their lines.

    None is a row that does not fit that header.
    """
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    if re.match(r"\d{4}-\d\d-\d\d [\d:.]+ \S+,", text):
        header, skipped, delimiter = [{at: name for name, at in _CSVLOG.items()}.get(n, "") for n in range(14)], 0, ","
    else:
        header, skipped, delimiter = _header(text, path, wanted)
    lines = io.StringIO(text)
    for _ in range(skipped):
        next(lines)
    reader, line = csv.reader(lines, delimiter=delimiter, strict=True), skipped + 1
    while True:
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error:
            yield line, None
        else:
            if any(cell.strip() for cell in cells):
                fits = len(cells) >= len(header) and not (skipped and any(cells[len(header) :]))
                yield line, {name: cell.strip() for name, cell in zip(header, cells, strict=False)} if fits else None
        line = skipped + reader.line_num + 1


def _header(text: str, path: str, wanted: Iterable[str]) -> tuple[list[str], int, str]:
    for number, line in enumerate(text.split("\n", 20)[:20], 1):
        for delimiter in ",;\t|":
            names = [
                re.sub(r"\s+", "_", name.strip().lower()) for name in next(csv.reader([line], delimiter=delimiter))
            ]
            if not set(names).isdisjoint(wanted):
                return names, number, delimiter
    if not text.strip():
        return [], 0, ","
    raise StreamlineageError(f"{path} has no header line with one of the columns {', '.join(wanted)}")


def _json_rows(text: str) -> Iterator[tuple[int, LogRow | None]]:
    """Yields the records of JSON or JSON Lines, with their lines.

    In an array, a record's number stands for its line.
    """
    try:
        whole = orjson.loads(text)
    except orjson.JSONDecodeError:
        for number, line in enumerate(text.split("\n"), 1):
            try:
                if line.strip():
                    yield number, _flat(orjson.loads(line))
            except orjson.JSONDecodeError:
                yield number, None
    else:
        yield from enumerate(map(_flat, whole if isinstance(whole, list) else [whole]), 1)


def _flat(record: Any) -> LogRow | None:
    if not isinstance(record, dict):
        return None
    row: LogRow = {}
    for key, value in record.items():
        inner = {f"{key}.{name}": each for name, each in value.items()} if isinstance(value, dict) else {key: value}
        row |= {name.lower(): "" if each is None else str(each) for name, each in inner.items()}
    return row


def _postgres_rows(text: str, path: str) -> Iterator[tuple[int, LogRow | None]]:
    line, is_log = 1, not text.strip()
    # A message's further lines begin with a tab.
    for record in re.split(r"\n(?!\t)", text):
        if found := _LOG_LINE.match(record):
            is_log, prefix = True, found[1]
            process, database = re.search(r"\[(\d+)", prefix), re.search(r"(?:\w@|\bdb=)([\w$-]+)(?=[\s,:]|$)", prefix)
            row = {"pid": process[1] if process else "", "dbname": database[1] if database else ""}
            yield line, row | {"error_severity": found[2], "message": record[found.end() :]}
        line += record.count("\n") + 1
    if not is_log:
        raise StreamlineageError(f"{path} is no PostgreSQL log in English: for plain SQL, give --input-format sql-log")
