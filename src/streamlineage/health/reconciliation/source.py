"""A scheduler or an export, with the terms on which it is compared. Each call reads it afresh, and may block."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, NamedTuple

from streamlineage.health.reconciliation.matching import Report, Schedule, Terms, expected_jobs, reconcile
from streamlineage.reading.naming.names import NameSettings
from streamlineage.records.decoded import Name


class ScheduleSource(NamedTuple):
    """A scheduler or an export from which a schedule can be read, with the terms of comparing it."""

    read: Callable[[int, int], Schedule]
    """Takes the start of the window and the time now. Raises StreamlineageError."""
    terms: Terms
    default_namespace: str

    def with_names(self, names: NameSettings) -> "ScheduleSource":
        return self._replace(terms=self.terms._replace(names=names))

    def schedule(self, now: int) -> Schedule:
        return self.read(self.terms.start(now), now)

    def compare(self, runs: Iterable[Mapping[str, Any]], now: int, backlog_age_seconds: float = 0.0) -> Report:
        """Reads the schedule, then goes once through the decoded run records, and compares the two."""
        return reconcile(self.schedule(now), runs, now, self.terms.behind(backlog_age_seconds))

    def jobs(self, now: int) -> set[Name]:
        """The jobs that ran, and so should be in the graph."""
        return expected_jobs(self.schedule(now), self.terms, self.default_namespace)
