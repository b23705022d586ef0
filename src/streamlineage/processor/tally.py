"""Counts what some work did, for the metrics and for the summary of a replay."""

from collections import Counter
from dataclasses import dataclass, field


@dataclass(slots=True)
class Tally:
    outcomes: Counter[str] = field(default_factory=Counter)
    late: int = 0
    edge_changes: list[str | None] = field(default_factory=list)
    harvest_lags: list[int] = field(default_factory=list)
    dead_letters: list[str] = field(default_factory=list)
    skipped_facets: list[str] = field(default_factory=list)

    def count(self, events: int, accepted_times: list[int], now: int) -> None:
        if accepted_times:
            self.outcomes["accepted"] += len(accepted_times)
            self.harvest_lags += [now - time for time in accepted_times]
        if events > len(accepted_times):
            self.outcomes["duplicate"] += events - len(accepted_times)
