"""Measures coverage over a read model. It is the one pass over every record, so `serve` makes it on a timer."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from streamlineage.health.coverage.checks import Coverage, ExpectedJob, measure_coverage
from streamlineage.readmodel.reader import Reader
from streamlineage.records.decoded import Record
from streamlineage.records.tags import PII, TagFilter


class Measurement(NamedTuple):
    coverage: Coverage
    first_seen: dict[str, str]
    """For each namespace of datasets, when the earliest retained run that named one began."""


def measure(reader: Reader, now: int, expected_jobs: Iterable[ExpectedJob] = (), tag: TagFilter = PII) -> Measurement:
    first_seen: dict[str, str] = {}

    def runs() -> Iterator[Record]:
        for run in reader.records("runs"):
            began = run["timeline"][0]["event_time"]
            for use in *run["inputs"], *run["outputs"]:
                first_seen[use["namespace"]] = min(began, first_seen.get(use["namespace"], began))
            yield run

    coverage = measure_coverage(
        reader.records("edges"),
        reader.records("columns"),
        runs(),
        expected_jobs,
        now,
        datasets=reader.records("datasets"),
        jobs=reader.records("jobs"),
        tag=tag,
        declaring=reader.jobs_with_declarations(),
    )
    return Measurement(coverage, first_seen)
