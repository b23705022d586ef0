"""Keeps what is late for each set of grants, as fresh as its cost allows. The whole graph's is a metric."""

import time
from collections import Counter
from collections.abc import Iterator
from datetime import timedelta
from threading import Lock
from typing import ClassVar, NamedTuple, get_args

from streamlineage.access.grants import UNRESTRICTED, Grants
from streamlineage.decisions.late.answer import LateAnswer, late
from streamlineage.decisions.results import LateStatus
from streamlineage.records.times import micros, now_micros
from streamlineage.server.following.live_model import LiveModel
from streamlineage.server.metrics import MAX_NAMESPACES, LabelCap, Metrics, Sample
from streamlineage.server.watching.backlog import BacklogWatch

_FRESH_SECONDS = 10.0
"""Datasets fall overdue with no change to any record."""
_CHEAP_SECONDS = 0.1
_REST = 10
"""An answer that was not cheap is used for at least this many times its cost."""


class _LastLate(NamedTuple):
    answer: LateAnswer
    restarts: int
    version: int
    ended: float
    cpu_seconds: float


class LateWatch(Metrics):
    declared: ClassVar = {
        "late_datasets": (
            "Datasets that `late` lists: failed, overdue, waiting or stale. Absent while workers are behind or down.",
            "status",
        ),
        "late_root_causes": ("Root causes that `late` lists, by their job's namespace.", "namespace"),
        "late_judged_timestamp_seconds": ("The time of which the late gauges speak.",),
    }

    def __init__(self, model: LiveModel, backlog: BacklogWatch, max_lag: timedelta) -> None:
        self._model, self._backlog, self._max_lag = model, backlog, max_lag
        self._locks = {grants: Lock() for grants in model.all_grants}
        self._last: dict[Grants, _LastLate] = {}
        self._namespaces = LabelCap(MAX_NAMESPACES)
        self._with_runs: set[str] = set()
        """The namespaces that show as 0 while all is well."""

    def measure(self) -> None:
        """For the timer."""
        with self._model.graph() as graph:
            self._with_runs = {namespace for namespace, _ in graph.reader.run_counts(0)}
        self.answer(UNRESTRICTED)

    def answer(self, grants: Grants, at: int | None = None) -> LateAnswer:
        """Raises NotReadyError. The answer is shared, so do not change it."""
        model = self._model
        model.check_ready()
        if at is not None or not self.can_judge():
            return self._find(grants, at)
        with self._locks[grants]:
            if not (last := self._last.get(grants)) or self._is_outdated(last, grants):
                restarts, version, began = model.restarts, model.versions[grants], time.thread_time()
                answer = self._find(grants, None)
                last = _LastLate(answer, restarts, version, time.monotonic(), time.thread_time() - began)
                self._last[grants] = last
            return last.answer

    def samples(self) -> Iterator[Sample]:
        last = self._last.get(UNRESTRICTED)
        if not (last and last.restarts == self._model.restarts and self.can_judge()):
            return
        if not (at := last.answer["subject"]["at"]):
            return
        causes = last.answer["rows"]
        statuses = Counter(row["status"] for cause in causes for row in cause["datasets"])
        yield from (("late_datasets", (status,), statuses[status]) for status in get_args(LateStatus))
        counts = dict.fromkeys(self._with_runs, 0) | Counter(cause["job"]["namespace"] for cause in causes)
        by_label: Counter[str] = Counter()
        for namespace, label in self._namespaces.labels(counts).items():
            by_label[label] += counts[namespace]
        yield from (("late_root_causes", (label,), count) for label, count in sorted(by_label.items()))
        yield "late_judged_timestamp_seconds", (), micros(at) / 1e6

    def can_judge(self) -> bool:
        return self._model.ready() and self._backlog.processor(self._max_lag)["state"] == "current"

    def _is_outdated(self, last: _LastLate, grants: Grants) -> bool:
        if last.restarts != self._model.restarts or not last.answer["subject"]["at"]:
            return True
        rested = time.monotonic() - last.ended
        if last.cpu_seconds > _CHEAP_SECONDS and rested < _REST * last.cpu_seconds:
            return False
        return rested > _FRESH_SECONDS or last.version != self._model.versions[grants]

    def _find(self, grants: Grants, at: int | None) -> LateAnswer:
        processor = self._backlog.processor(self._max_lag)
        with self._model.graph(grants) as graph:
            return late(graph, now_micros(), at, processor)
