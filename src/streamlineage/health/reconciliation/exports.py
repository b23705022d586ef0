"""A scheduler's runs or a warehouse's query history, exported as CSV or JSON Lines."""

import re
from collections.abc import Iterator
from datetime import UTC, tzinfo
from pathlib import Path
from typing import NamedTuple

import orjson

from streamlineage.health.reconciliation.matching import ENDED, FAILED, SUCCEEDED, Expected, Schedule
from streamlineage.health.reconciliation.moments import DateOrder, read_moment
from streamlineage.health.spreadsheets import SheetRow, describe, locate, opened, read_rows
from streamlineage.reading.parsing.times import read_run_id
from streamlineage.reading.problems import quoted

COLUMNS = {
    "namespace": ["job_namespace"],
    "job": ["job_name", "name"],
    "run_id": ["run"],
    "query_id": ["external_query_id", "statement_id"],
    "job_id": [],
    "state": ["status", "execution_status", "outcome", "result"],
    "started_at": ["start_time", "start_date", "start", "started", "creation_time", "time"],
    "ended_at": ["end_time", "end_date", "end", "ended", "finished_at", "finished"],
    "error_result": ["error_result.reason"],
}
# BigQuery calls a query's id job_id. Beside a job's name or a run id, that is only a scheduler's key of the job.
_NEEDED = [["run_id"], ["query_id"], ["job", "started_at"], ["job", "ended_at"], ["job_id"]]
_NULLS = {"null", "none", "nan", "nat", "n/a", "na", "#n/a", "-", r"\n"}
_STATES = {
    word: outcomes
    for outcomes, words in {
        SUCCEEDED: "success succeeded successful complete completed ok passed",
        FAILED: "fail failed failure error errored crashed incident failedwitherror failedwithincident upforretry "
        "abort aborted cancelled canceled killed terminated timeout timedout",
        ENDED: "done finished ended",
        frozenset(): "running started starting queued pending scheduled waiting blocked inprogress deferred "
        "resumingwarehouse",
    }.items()
    for word in words.split()
}
_NOT_RUN = {"skipped", "upstreamfailed", "removed"}


class Export(NamedTuple):
    """A file of runs that was exported from a scheduler or a warehouse."""

    path: Path
    namespace: str | None = None
    """For rows that name none. Without it they match a job of any namespace."""
    zone: tzinfo = UTC
    date_order: DateOrder | None = None

    def read(self, since: int, now: int) -> Schedule:
        """Reads the whole file, since rows outside the window still account for their runs."""
        runs = [self._expected(row) for row in self._rows()]
        if any(run.ended_at is not None for run in runs):
            runs = [run._replace(outcomes=frozenset()) if _is_open(run) else run for run in runs]
        runs = list({_identity(run): run for run in sorted(runs, key=lambda run: run.started_at or 0)}.values())
        scheduled = [run for run in runs if not run.query_id]
        times = [time for run in scheduled for time in (run.started_at, run.ended_at) if time is not None]
        namespaces = frozenset(run.namespace for run in scheduled if run.namespace)
        return Schedule(runs, (min(times), max(times)) if times else None, namespaces)

    def _rows(self) -> Iterator[SheetRow]:
        with opened(self.path) as file:
            start = file.read(4096).lstrip()
        if self.path.suffix.lower() in (".json", ".jsonl", ".ndjson") or re.match(r"\{|\[\s*[{\]]", start):
            return _json_rows(self.path)
        return read_rows(self.path, COLUMNS, _NEEDED)

    def _expected(self, row: SheetRow) -> Expected:
        cells = {name: text for name, text in row.cells.items() if text and text.lower() not in _NULLS}
        job, run_id = row.cells["job"] or None, cells.get("run_id")
        query_id = None if run_id else cells.get("query_id") or (None if job else cells.get("job_id"))
        started_at, ended_at = (self._time(row, name) if name in cells else None for name in ("started_at", "ended_at"))
        if not (run_id or query_id or (job and (started_at, ended_at) != (None, None))):
            raise row.error("this row names no run: it needs a run_id, a query_id, or a job and a time")
        if re.fullmatch(r"\d[.,]\d+E\+\d+", run_id or ""):
            raise row.error(f"a spreadsheet has rounded the run id to {run_id}: export the file again")
        state = cells.get("state")
        word = re.sub(r"[\W_]", "", state or "done").lower()
        if word not in _STATES and word not in _NOT_RUN:
            raise row.error(f"the state {quoted(state or '')} is not known: use success, failed, running or skipped")
        outcomes = FAILED if "error_result" in cells else _STATES.get(word, ENDED)
        if query_id and outcomes == SUCCEEDED:
            outcomes = ENDED  # The run may have failed after its query.
        return Expected(
            f"{self.path.name}:{row.line}",
            cells.get("namespace", self.namespace),
            job,
            run_id,
            query_id=query_id,
            started_at=started_at,
            ended_at=ended_at,
            state=state,
            outcomes=outcomes,
            reports=word not in _NOT_RUN,
        )

    def _time(self, row: SheetRow, column: str) -> int:
        try:
            return read_moment(row.cells[column], self.zone, self.date_order)
        except ValueError as error:
            raise row.error(f"{column} {error}") from None


def _is_open(run: Expected) -> bool:
    return run.state is None and run.ended_at is None


def _identity(run: Expected) -> object:
    """What makes rows tries of one run, of which the last counts."""
    if run.run_id or run.query_id:
        return run.namespace, run.job, read_run_id(run.run_id or ""), run.query_id
    return run.label


def _json_rows(path: Path) -> Iterator[SheetRow]:
    for line, record in _json_records(path):
        row = SheetRow(path, line, dict.fromkeys(COLUMNS, ""))
        if not isinstance(record, dict):
            raise row.error("this is not a JSON object")
        if isinstance(job := record.get("job"), dict):
            record = record | {"job": job.get("name"), "namespace": job.get("namespace")}
        places, values = locate(record, COLUMNS), list(record.values())
        if not any(places.keys() >= set(names) for names in _NEEDED):
            raise row.error(f"this object needs {describe(_NEEDED)}")
        row.cells.update({name: str(values[at]).strip() for name, at in places.items() if values[at] is not None})
        yield row


def _json_records(path: Path) -> Iterator[tuple[int, object]]:
    """Yields each object with its line number or, in an array such as `bq` prints, its position."""
    with opened(path) as file:
        is_array = file.read(4096).lstrip().startswith("[")
        file.seek(0)
        for line, text in [(1, file.read())] if is_array else enumerate(file, 1):
            if text.strip():
                try:
                    value = orjson.loads(text)
                except orjson.JSONDecodeError as error:
                    where = SheetRow(path, line + text[: error.pos].rstrip().count("\n"), {})
                    raise where.error(f"this is not JSON Lines or a JSON array: {error.msg}") from None
                yield from enumerate(value, 1) if is_array else [(line, value)]
