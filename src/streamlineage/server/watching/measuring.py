"""One measurement of coverage for `serve`, in this process or in one of its own.

On a large graph it takes a minute of CPU. A thread would share the interpreter's lock with the requests all that time,
and would not give its memory back.
"""

import os
import pickle
import subprocess
import sys
import time
import zlib
from collections import Counter
from dataclasses import replace
from datetime import timedelta
from pathlib import Path
from threading import Thread
from typing import NamedTuple

import orjson

from streamlineage.access.grants import Grants
from streamlineage.decisions.activity import Activity
from streamlineage.errors import StreamlineageError
from streamlineage.health.coverage.checks import Coverage, CoverageRow, ExpectedJob
from streamlineage.health.coverage.measurement import measure
from streamlineage.health.status.completeness import RunClass, count_runs
from streamlineage.readmodel.database import Database, DatabaseUnavailableError
from streamlineage.readmodel.reader import reading
from streamlineage.records.tags import TagFilter

_LOWER_PRIORITY = 10


class CoverageTask(NamedTuple):
    """What one measurement needs besides the read model."""

    grants: Grants
    now: int
    expected_jobs: list[ExpectedJob]
    tag: TagFilter
    window_start: int
    run_timeout: timedelta


class MeasuredCoverage(NamedTuple):
    """One measurement, for one set of grants."""

    time: int
    coverage: Coverage
    """Its rows are without their gaps, which `with_gaps` adds."""
    packed_gaps: dict[tuple[str, str, str], bytes]
    """Compressed, since each role may have a hundred thousand."""
    activity: Activity
    run_counts: dict[str, Counter[RunClass]]
    """For a restricted role, whose runs take too long to count for each request."""
    cpu_seconds: float

    def with_gaps(self, row: CoverageRow) -> CoverageRow:
        return row._replace(gaps=orjson.loads(zlib.decompress(self.packed_gaps[row[:3]])))


def measure_here(database: Database, task: CoverageTask) -> MeasuredCoverage:
    began = time.thread_time()
    with reading(database, task.grants, snapshot=False) as reader:
        found = measure(reader, task.now, task.expected_jobs, task.tag)
        counts = (
            {} if task.grants.is_unrestricted else count_runs(reader, task.now, task.window_start, task.run_timeout)
        )
    rows = found.coverage.rows
    return MeasuredCoverage(
        task.now,
        found.coverage._replace(rows=[row._replace(gaps={}) for row in rows]),
        {row[:3]: zlib.compress(orjson.dumps(row.gaps), 1) for row in rows},
        Activity.of(found),
        counts,
        time.thread_time() - began,
    )


def measure_apart(database: Database, task: CoverageTask) -> MeasuredCoverage:
    """Measures in a process of its own, which ends when this one does."""
    command = [sys.executable, "-P", "-c", f"from {__name__} import _work; _work()"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    pipe = subprocess.PIPE
    # In a group of its own, it does not get the server's Ctrl-C. A session of its own would void its lower priority.
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, env=environment, process_group=0) as process:
        assert process.stdin
        assert process.stdout
        # The copy of the grants leaves their compiled patterns behind.
        pickle.dump((database.path, task._replace(grants=replace(task.grants))), process.stdin)
        process.stdin.flush()
        reply = process.stdout.read()
    if not reply:
        raise StreamlineageError(f"its process ended with status {process.returncode}: check the server's memory limit")
    measured, damage, problem = pickle.loads(reply)
    if problem:
        database.damage = database.damage or damage
        raise DatabaseUnavailableError(problem)
    assert isinstance(measured, MeasuredCoverage)
    return measured


def _work() -> None:
    def end_with_parent() -> None:
        os.read(0, 1)
        os._exit(0)

    os.nice(_LOWER_PRIORITY)
    path: Path
    path, task = pickle.load(sys.stdin.buffer)
    Thread(target=end_with_parent, daemon=True).start()
    database, measured, problem = Database(path), None, None
    try:
        measured = measure_here(database, task)
    except DatabaseUnavailableError as failure:
        problem = str(failure)
    sys.stdout.buffer.write(pickle.dumps((measured, database.damage, problem)))
