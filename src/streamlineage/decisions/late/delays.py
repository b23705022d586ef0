"""The stretches in which a dataset should have been updated, and was not.

People ask for a table by its name, so all that was written under its present names counts, through drops and swaps.
"""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby, islice, pairwise
from operator import attrgetter, itemgetter
from typing import Literal, NamedTuple

from streamlineage.decisions.late.attempts import LoadAttempt, attempt_of
from streamlineage.decisions.late.mapped import outputs_of_failures
from streamlineage.decisions.late.pace import Deadlines, UpdatePace, batch_rhythm, mean_pause, stream_rhythm
from streamlineage.durations import Expectation, parse_expectation
from streamlineage.elements.parts import Node
from streamlineage.graph.adjacency import Adjacency
from streamlineage.graph.descriptions import first, is_test
from streamlineage.graph.model import Graph
from streamlineage.readmodel.reader import DatasetWrite
from streamlineage.readmodel.records import UseKind
from streamlineage.records.decoded import Name, Record
from streamlineage.records.times import HOUR_MICROS, LATEST, NEVER, micros

LOOK_BACK = 24 * HOUR_MICROS
"""For how long after its end a delay still explains what is behind downstream."""
_UNBROKEN_TIMELINE = 40
_MOST_INSTANCES = 2500
"""Enough for two rounds of the largest mapped task that Airflow allows by default."""
_VIEWS = ("VIEW", "EPHEMERAL")
_time = attrgetter("time")


@dataclass(eq=False, slots=True)
class Delay:
    dataset: Node
    status: Literal["failed", "overdue", "waiting"]
    last: DatasetWrite | None
    """The update before it."""
    attempts: list[LoadAttempt]
    """In order."""
    deadlines: Deadlines | None
    since: int
    """From when a reader got old data."""
    evident: int
    """By when it showed. Trouble upstream that began later is not its cause."""
    end: int
    """LATEST while it lasts."""

    @property
    def failure(self) -> LoadAttempt | None:
        return next((each for each in reversed(self.attempts) if each.outcome == "failed"), None)


class Updates(NamedTuple):
    """What has happened to one dataset."""

    writes: list[DatasetWrite]
    deadlines: Deadlines | None
    """Those that follow the last write."""
    delays: list[Delay]
    """In order: the one that lasts, and those that ended within LOOK_BACK. One that only waits must last."""
    is_view: bool
    unjudged: Literal["short_history", "never_written", "unknown_days_off"] | None


class Loads:
    """Reads each dataset's updates once, as they stood at one time."""

    def __init__(self, graph: Graph, at: int) -> None:
        self.graph, self.at = graph, at
        self._reader, self._recent = graph.reader, at - LOOK_BACK
        self._updates: dict[Node, Updates] = {}
        self._attempts: dict[int, LoadAttempt | None] = {}
        self.failed_instances: dict[Node, dict[str, set[Name]]] = {}
        """By job and run id, the likely outputs of the mapped tasks' failures met so far that name none."""
        self.covered_failures: set[tuple[Node, Node]] = set()
        """A job whose last load of a dataset failed, and that dataset, where another job has written it since."""

    def of(self, dataset: Node) -> Updates:
        if (found := self._updates.get(dataset)) is None:
            found = self._updates[dataset] = self._read(dataset)
        return found

    def unjudged(self) -> Iterator[tuple[Node, str]]:
        """Those of the datasets read so far that cannot be judged, each with the reason."""
        return ((dataset, each.unjudged) for dataset, each in self._updates.items() if each.unjudged)

    def run_since(self, job: Node, since: int) -> LoadAttempt | None:
        """The job's newest run, if it began after that time."""
        newest = next(self._reader.runs_by_end(job, self.at), None)
        run = newest and self._attempt(newest[1])
        return run if run and run.began > since else None

    def _read(self, dataset: Node) -> Updates:
        graph = self.graph
        if graph.is_dropped(dataset):
            return Updates([], None, [], False, None)
        names, records = graph.names(dataset), graph.records(dataset)
        writers, writes = {each.node for each in graph.edges_into(dataset)}, self._writes(dataset, names)
        last, expectation = writes[-1] if writes else None, _expectation(records)
        # A table that its job has given up is late only for whoever still reads it.
        is_wanted = bool(writers or (self._is_read(dataset) and not (last and self._is_retired(last.job))))
        pace = self._pace(writes if is_wanted else [], self.at, expectation)
        deadlines = last and pace.after(last.time)

        ended = max(0, bisect_right(writes, self._recent, key=_time) - 1)
        since = writes[ended].time if writes and writes[ended].time <= self._recent else NEVER
        attempts = self._tried(names, writers | {each.job for each in writes[ended:]}, since)
        if not (is_wanted or expectation):
            attempts = [each for each in attempts if each.time > self._recent]
        if last:
            own = {write.job: write.time for write in writes[ended:]}
            self.covered_failures.update(
                (run.job, dataset)
                for run in attempts
                if run.outcome == "failed" and run.job in writers and own.get(run.job, NEVER) < run.time <= last.time
            )
        delays = []
        earlier = None
        for before, after in pairwise([*([None] if since == NEVER else []), *writes[ended:]]):
            assert after
            tried = self._between(attempts, before, after.time)
            is_long = before and not after.is_stream and after.time - before.time > self._shortest_delay(pace)
            if tried or is_long:
                # The delay itself must not pass for a usual pause.
                earlier = earlier or self._pace(writes[: ended + 1] if is_wanted else [], since, expectation)
                end = after.began if after.is_stream else after.time
                delays.append(self._delay(dataset, before, tried, before and earlier.after(before.time), end))
        delays.append(self._delay(dataset, last, self._between(attempts, last, LATEST), deadlines, LATEST))

        is_view = (first(records, "type") or "") in _VIEWS
        updates = Updates(writes, deadlines, list(filter(None, delays)), is_view, None)
        if expectation and not last:
            return updates._replace(unjudged="never_written")
        if last and pace.is_spared_by_unseen_days(writes[0].time, last.time, self.at):
            return updates._replace(unjudged="unknown_days_off")
        return updates._replace(unjudged="short_history") if last and is_wanted and not deadlines else updates

    def _writes(self, dataset: Node, names: Sequence[Node]) -> list[DatasetWrite]:
        found = [write for name in names for write in self._reader.writes(name, self.at)]
        if not found:
            # An edge outlives its run.
            proved = ((each.edge.event_time, each.node) for each in self.graph.edges_into(dataset))
            found = [
                DatasetWrite(time, time, job, 0, False) for time, job in proved if time is not None and time <= self.at
            ]
            return sorted(found)[-1:]
        # A stream that reported later was alive at the time.
        return sorted(each._replace(time=self.at) if each.time > self.at else each for each in found)

    def _pace(self, writes: Sequence[DatasetWrite], now: int, expectation: Expectation | None) -> UpdatePace:
        if writes and writes[-1].is_stream and (run := self._reader.run(writes[-1].run)):
            timeline = run["timeline"][-_UNBROKEN_TIMELINE:] if run["state"] == "RUNNING" else ()
            beats = [micros(each["event_time"]) for each in timeline if each["event_type"] == "RUNNING"]
            return UpdatePace(stream_rhythm(beats), 0, expectation)
        times = list(map(_time, writes))
        return UpdatePace(batch_rhythm(times, now, self._reader.has_runs), mean_pause(times), expectation)

    @staticmethod
    def _shortest_delay(pace: UpdatePace) -> int:
        return pace.expectation.seconds * 1_000_000 if pace.expectation else pace.mean_pause

    def _tried(self, names: Sequence[Node], writers: set[Node], since: int) -> list[LoadAttempt]:
        """The runs after `since` that should have written it. One that fails early often names no output."""
        reader, spellings = self._reader, {(name.namespace, name.name) for name in names}
        numbers = {number for job in writers for number in reader.unsuccessful_runs(job, since, self.at)}
        numbers.update(number for name in spellings for _, number in reader.uses(name, UseKind.ATTEMPT, since, self.at))
        found = [
            run
            for run in map(self._with_likely_outputs, filter(None, map(self._attempt, numbers)))
            if run.outputs & spellings or (not run.outputs and run.job in writers)
            if run.outcome != "succeeded" and not self._is_retired(run.job)
        ]
        found.sort(key=lambda run: run[:4])
        # A stream that has been started again may say no more for as long as it is well.
        restarts = {run.job: run.began for run in found if run.is_stream and run.outcome is None}
        return [run for run in found if run.began >= restarts.get(run.job, NEVER)]

    def _with_likely_outputs(self, run: LoadAttempt) -> LoadAttempt:
        if run.outputs or run.outcome != "failed" or not run.parent:
            return run
        if run.job not in self.failed_instances:
            self.failed_instances[run.job] = outputs_of_failures(islice(self._newest_first(run.job), _MOST_INSTANCES))
        return run._replace(outputs=self.failed_instances[run.job].get(run.run_id, set()))

    def _newest_first(self, job: Node) -> Iterator[LoadAttempt]:
        """Runs that ended together go by their ids, so that the order of arrival does not count."""
        for _, tied in groupby(self._reader.runs_by_end(job, self.at), itemgetter(0)):
            yield from sorted(filter(None, (self._attempt(number) for _, number in tied)), key=attrgetter("run_id"))

    def _between(self, attempts: Sequence[LoadAttempt], last: DatasetWrite | None, end: int) -> list[LoadAttempt]:
        lower = bisect_right(attempts, last.time, key=_time) if last else 0
        found = attempts[lower : bisect_right(attempts, end, key=_time)]
        if not (found and last):
            return list(found)
        # A mapped task that names no output says nothing of what its siblings wrote.
        writer = self._attempt(last.run)
        sibling = writer and writer.parent and (writer.job, writer.parent)
        return [run for run in found if run.outputs or (run.began >= last.time and (run.job, run.parent) != sibling)]

    def _delay(
        self,
        dataset: Node,
        last: DatasetWrite | None,
        attempts: list[LoadAttempt],
        deadlines: Deadlines | None,
        end: int,
    ) -> Delay | None:
        now = min(end, self.at)
        failure = next((run for run in attempts if run.outcome == "failed"), None)
        idle = [run for run in attempts if run.outcome in ("skipped", "moved_nothing")]
        if deadlines and deadlines.missed < (failure.began if failure else now):
            since, evident = deadlines.expected - deadlines.slack, deadlines.missed
        elif failure:
            since, evident = failure.time if failure.is_stream else failure.began, failure.time
        elif idle:
            since, evident = idle[0].began, idle[-1].time
        else:
            return None
        if failure:
            return Delay(dataset, "failed", last, attempts, deadlines, since, evident, end)
        if deadlines and deadlines.due < now:
            return Delay(dataset, "overdue", last, attempts, deadlines, since, evident, end)
        return Delay(dataset, "waiting", last, attempts, deadlines, since, evident, end) if end == LATEST else None

    def _attempt(self, number: int) -> LoadAttempt | None:
        if number not in self._attempts:
            run = self._reader.run(number)
            is_load = run is not None and (run["job_type"] or "").upper() != "TEST"
            self._attempts[number] = attempt_of(run, self.at) if run and is_load else None
        return self._attempts[number]

    def _is_read(self, dataset: Node) -> bool:
        """It stops at the first reader, since a source may have a hundred thousand."""
        reads = Adjacency(self.graph.identity).neighbours(dataset, True)
        return any(not is_test(self.graph, read.node) for read in reads)

    def _is_retired(self, job: Node) -> bool:
        return bool(first(self.graph.records(job), "retired"))


def _expectation(records: Sequence[Record]) -> Expectation | None:
    """Of several names' expectations, the strictest. A role may get one masked, and a later release may write more."""
    found = []
    for text in filter(None, (record.get("expect_every") for record in records)):
        with suppress(ValueError):
            found.append(parse_expectation(text))
    return min(found, default=None)
