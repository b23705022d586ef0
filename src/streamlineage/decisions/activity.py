"""What the decisions take from coverage: the jobs that may hide lineage, and how far the runs go back."""

from typing import NamedTuple, Self

from streamlineage.health.coverage.measurement import Measurement
from streamlineage.reading.events import UNSEEN_WRITES


class Activity(NamedTuple):
    first_seen: dict[str, str]
    """For each namespace of datasets, when the earliest retained run that named one began."""
    silent_producers: list[str]
    silent_jobs: list[str]
    jobs_without_datasets: list[str]
    job_gaps: list[str]
    """Each job whose events leave part of its lineage unknown, with what they leave."""

    @classmethod
    def of(cls, measurement: Measurement) -> Self:
        def gaps(check: str) -> list[tuple[str, str]]:
            rows = (row for row in measurement.coverage.rows if row.check == check)
            return [(f"{row.namespace}/{name}", gap) for row in rows for name, gap in row.gaps.items()]

        producers, jobs, bare = (
            [name for name, _ in gaps(check)] for check in ("active_producers", "active_jobs", "runs_with_datasets")
        )
        # Every consumer group has this gap. It hides no read, so it is told only of the jobs that a walk passes.
        hiding = [f"{job} ({gap})" for job, gap in gaps("settled_jobs") if gap != UNSEEN_WRITES]
        return cls(measurement.first_seen, producers, jobs, bare, hiding)
