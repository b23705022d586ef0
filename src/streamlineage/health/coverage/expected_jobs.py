"""A file that lists the jobs that should report: CSV, JSON Lines, or one name a line."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import orjson

from streamlineage.errors import StreamlineageError
from streamlineage.health.coverage.checks import ExpectedJob
from streamlineage.health.spreadsheets import locate, opened, read_rows
from streamlineage.reading.naming.names import Names

_COLUMNS = {"job": ("job_name", "name"), "namespace": ("job_namespace",)}
_SEPARATORS = ",;\t"


def read_expected_jobs(path: Path, names: Names) -> set[ExpectedJob]:
    return as_in_graph(listed_jobs(path), names)


def as_in_graph(listed: Iterable[ExpectedJob], names: Names) -> set[ExpectedJob]:
    """Returns the listed jobs under their normalised names, without those that the settings ignore."""
    return {(namespace, job[1]) for namespace, name in listed if (job := names.job((namespace or "", name)))}


def listed_jobs(path: Path) -> list[ExpectedJob]:
    with opened(path) as file:
        lines = {number: text for number, line in enumerate(file, 1) if (text := line.strip()) and text[0] != "#"}
    first = next(iter(lines.values()), "")
    if path.suffix.lower() in (".json", ".jsonl") or first.startswith(("{", "[")):
        listed = [_from_json(f"{path}:{number}", text) for number, text in lines.items()]
    elif path.suffix.lower() in (".csv", ".tsv") or _has_titles(first):
        listed = list(_from_table(path))
    else:
        listed = [(None, text) for text in lines.values()]
    if not listed:
        raise StreamlineageError(f"{path} lists no jobs")
    return listed


def _has_titles(line: str) -> bool:
    return any(locate(line.split(separator), _COLUMNS) for separator in _SEPARATORS)


def _from_table(path: Path) -> Iterator[ExpectedJob]:
    for row in read_rows(path, _COLUMNS, [("job",)]):
        if not row.cells["job"]:
            raise row.error("the job's name is empty")
        yield row.cells["namespace"] or None, row.cells["job"]


def _from_json(place: str, text: str) -> ExpectedJob:
    try:
        entry = orjson.loads(text)
    except orjson.JSONDecodeError:
        entry = None
    if isinstance(entry, dict):
        entry = entry["job"] if isinstance(entry.get("job"), dict) else entry
        values = list(entry.values())
        found = {column: values[at] for column, at in locate(entry, _COLUMNS).items()}
        namespace, name = found.get("namespace") or "", found.get("job")
        if isinstance(name, str) and name.strip() and isinstance(namespace, str):
            return namespace.strip() or None, name.strip()
    raise StreamlineageError(f'{place}: expected one object a line, such as {{"namespace": "airflow", "job": "a.b"}}')
