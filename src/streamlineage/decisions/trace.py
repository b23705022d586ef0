"""Where did this number come from? The runs behind a dataset at one time, or those that consumed it.

The walk is breadth first, so each run is opened once, at its least depth, or once for each of its parts if pairs divide
it. The rows then come in the order of a tree.
"""

from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from streamlineage.decisions.blind_spots import ignored_jobs, job_gaps
from streamlineage.decisions.history import History, PastRun, Use
from streamlineage.decisions.results import (
    Answer,
    MatchedBy,
    TracedRun,
    TraceRelation,
    TraceStep,
    TraceSubject,
    blind_spot,
    blind_spot_at,
)
from streamlineage.decisions.run_pairs import FollowedUses, RunPairs
from streamlineage.durations import parse_duration
from streamlineage.elements.parts import Node
from streamlineage.errors import StreamlineageError
from streamlineage.graph.descriptions import NameFields
from streamlineage.graph.model import Graph
from streamlineage.reading.parsing.times import read_run_id, read_time
from streamlineage.records.decoded import Name, name_of
from streamlineage.records.times import LATEST, MICROSECOND, format_time

_END_OF_TIME = format_time(LATEST)
_MOST_FAILURES = 3
_REPLACING = ("OVERWRITE", "CREATE", "TRUNCATE", "RENAME")
_BLIND_SPOTS = {
    "no_writer": "No retained run wrote these by then, so they are sources, or their writers are silent or forgotten",
    "no_reader": "No retained run read these from that write, but people and tools that never report may have",
    "no_inputs": "These runs named no input for what they wrote, so the trace stops there",
    "unpaired": "Which input fed which output is no longer known for these runs, so some steps may be unrelated",
    "no_start": "These runs sent no START, so the time of their reads is a guess",
    "overlap": "These were written again while their reader ran, and it may have seen either write",
    "other_writers": "Several jobs write these in turn, and the rows of one may outlast the next one's write",
    "other_version": "No retained run wrote the version that was read of these, so the last write stands in",
    "more_failures": f"Only the newest {_MOST_FAILURES} failed runs are listed for these",
    "depth": "The depth limit stopped the trace at these runs",
}


@dataclass
class _TreeNode:
    """A run, and the dataset by which the trace came to it."""

    use: Use
    run: PastRun | None
    time: str
    relation: TraceRelation
    matched_by: MatchedBy | None = None
    depth: int = 0
    repeated: bool = False
    children: list["_TreeNode"] = field(default_factory=list)


def trace(
    history: History,
    dataset: Name,
    *,
    at: int | None = None,
    run_id: str | None = None,
    forward: bool = False,
    depth: int | None = None,
) -> Answer[TraceSubject, TraceStep]:
    """Starts from the write of that run, or the last until `at` (microseconds), or the newest."""
    time = _END_OF_TIME if at is None else format_time(at)
    walk = _Walk(history, time if at is not None else "")
    if run_id is None:
        name = history.name_at(dataset, time)
        roots = walk.writers(Use(name), history.writer_at(name, time), time, "time")
    else:
        name, run = _named_run(history, dataset, run_id)
        roots = [_TreeNode(Use(name), run, run.ended, "wrote" if run.available else "attempted")]
    if forward:
        roots = roots[:1]
    walk.open(roots, forward, depth)
    spots = [spot for kind, text in _BLIND_SPOTS.items() for spot in blind_spot_at(kind, text, walk.doubts[kind])]
    if earliest := history.earliest:
        spots += blind_spot("retention", f"The retained runs begin at {earliest[:19]}Z")
    subject: TraceSubject = {
        **_fields(dataset),
        "at": None if at is None else time,
        "run_id": run_id,
        "forward": forward,
    }
    return {"subject": subject, "rows": list(walk.rows(roots)), "blind_spots": spots}


def add_job_gaps(graph: Graph, answer: Answer[TraceSubject, TraceStep]) -> None:
    """Adds the blind spots of the traced jobs, which only the graph knows."""
    jobs = [Node("job", *name_of(row["run"]["job"])) for row in answer["rows"] if row["run"]]
    answer["blind_spots"] += job_gaps(graph, jobs, None) + ignored_jobs(graph, jobs)


def traced_name(graph: Graph, typed: str, namespace: str | None) -> Name:
    """The name that was typed, as the graph spells it. It may be a former name, which has a history of its own."""
    names = graph.names(graph.find(typed, namespace, "dataset"))
    alike = (name for name in names if typed in (name.name, str(name)) and namespace in (None, name.namespace))
    found = next(alike, names[0])
    return found.namespace, found.name


def read_moment(text: str, now: int) -> int:
    """A time, or an age before `now`. Raises ValueError."""
    text = text.strip()
    if (time := read_time(text)) is not None:
        return time
    # A bare number would be taken for seconds ago, and is more probably a timestamp.
    if text[-1:].isalpha():
        with suppress(ValueError):
            return now - parse_duration(text) // MICROSECOND
    raise ValueError(f"{text!r} is neither a time such as 2025-03-04T06:00Z nor an age such as 12h")


def _named_run(history: History, dataset: Name, run_id: str) -> tuple[Name, PastRun]:
    """The run with this id, and the name that it wrote, which may be a former one."""
    known, wanted = [], read_run_id(run_id)
    for name in history.former_names(dataset):
        runs = history.wrote_or_tried(name, wanted)
        if found := [run for run in runs if run.run_id == wanted]:
            return name, max(found, key=lambda run: run.ended)
        known += runs
    newest = [run.run_id for run in sorted(known, key=lambda run: run.ended, reverse=True) if run.run_id][:5]
    hint = f"; the newest that did are {', '.join(newest)}" if newest else ", nor did any other"
    raise StreamlineageError(f"no retained run {run_id} wrote {'/'.join(dataset)}{hint}")


class _Walk:
    def __init__(self, history: History, since: str) -> None:
        self.doubts: defaultdict[str, set[str]] = defaultdict(set)
        self._history = history
        self._pairs = RunPairs(history.reader, history.identity)
        self._since = since

    def open(self, roots: list[_TreeNode], forward: bool, depth: int | None) -> None:
        pending, opened = deque(roots), set()
        while pending:
            step = pending.popleft()
            if step.relation == "attempted" and step is not roots[0]:
                continue
            uses, may_be_unrelated = self._followed(step, forward)
            if step.run:
                part = step.run.key, frozenset(self._history.identity(use.dataset) for use in uses)
                if part in opened:
                    step.repeated = True
                    continue
                opened.add(part)
            if step.depth == depth:
                if step.run and uses:
                    self.doubts["depth"].add(_label(step.run))
                continue
            if step.run and may_be_unrelated:
                self.doubts["unpaired"].add(_label(step.run))
            step.children = list(self._consumers(step, uses) if forward else self._sources(step, uses))
            for child in step.children:
                child.depth = step.depth + 1
            pending += step.children

    def _followed(self, step: _TreeNode, forward: bool) -> FollowedUses:
        if not forward:
            return self._pairs.inputs_behind(step.run, step.use.dataset) if step.run else FollowedUses(())
        if step.run and step.relation == "read":
            return self._pairs.outputs_from(step.run, step.use.dataset)
        return FollowedUses((step.use,))

    def writers(self, use: Use, writer: PastRun | None, time: str, matched_by: MatchedBy) -> list[_TreeNode]:
        """The write, and then the runs that failed to replace it."""
        name, failures = "/".join(use.dataset), self._history.failures(use.dataset, writer, time)
        if not writer:
            self.doubts["no_writer"].add(name)
        self._doubt_the_rows(use.dataset, writer)
        if len(failures) > _MOST_FAILURES:
            self.doubts["more_failures"].add(name)
        return [
            _TreeNode(use, writer, time, "wrote" if writer else "source", matched_by if writer else None),
            *(_TreeNode(Use(use.dataset), run, time, "attempted") for run in failures[:_MOST_FAILURES]),
        ]

    def _sources(self, step: _TreeNode, inputs: tuple[Use, ...]) -> Iterator[_TreeNode]:
        if not (run := step.run):
            return
        if not inputs:
            self.doubts["no_inputs"].add(_label(run))
        time = run.began
        if run.streaming:
            time = step.time if run.state == "RUNNING" else min(step.time, run.ended)
        for use in inputs:
            writer, matched_by = self._history.source_of(run, use, time)
            if writer and matched_by == "time":
                self._doubt_the_time(run, use)
            yield from (found for found in self.writers(use, writer, time, matched_by) if found.run is not run)

    def _consumers(self, step: _TreeNode, outputs: tuple[Use, ...]) -> Iterator[_TreeNode]:
        history, run = self._history, step.run
        if step.relation == "attempted" or (run and not run.available):
            return
        for output in outputs:
            found = [
                _TreeNode(use, reader, reader.began, "read", matched_by)
                for reader, use, matched_by in history.consumers(run, output.dataset)
                if run or reader.ended >= self._since
            ]
            if run:
                self._doubt_the_rows(output.dataset, history.next_writer(output.dataset, run))
            if not found:
                self.doubts["no_reader"].add("/".join(output.dataset))
            for child in found:
                if child.run and child.matched_by == "time" and run:
                    self._doubt_the_time(child.run, child.use)
            yield from found

    def _doubt_the_rows(self, name: Name, writer: PastRun | None) -> None:
        """Notes a write that follows another job's. A trace takes it to replace those rows, which it may not."""
        written = writer and self._history.use_of(writer.outputs, name)
        if writer and writer.job and written and written.operation not in _REPLACING:
            before = self._history.writer_at(name, writer.available, writer)
            if before and before.job and before.job != writer.job:
                jobs = ", ".join(sorted("/".join(job) for job in (before.job, writer.job)))
                self.doubts["other_writers"].add(f"{'/'.join(name)} ({jobs})")

    def _doubt_the_time(self, reader: PastRun, use: Use) -> None:
        if not reader.has_start:
            self.doubts["no_start"].add(_label(reader))
        if not reader.streaming and self._history.written_during(reader, use.dataset):
            self.doubts["overlap"].add("/".join(use.dataset))
        if use.version:
            self.doubts["other_version"].add("/".join(use.dataset))

    def rows(self, roots: list[_TreeNode]) -> Iterator[TraceStep]:
        pending = roots[::-1]
        while pending:
            step = pending.pop()
            pending += reversed(step.children)
            yield self._row(step)

    def _row(self, step: _TreeNode) -> TraceStep:
        history, run, use = self._history, step.run, step.use
        written = history.use_of(run.outputs, use.dataset) if run and step.relation != "read" else None
        if step.relation in ("wrote", "source"):
            failed_checks = history.failed_checks(use.dataset, run, step.time)
        else:
            failed_checks = list((written or use).failed_checks)
        return {
            "depth": step.depth,
            "relation": step.relation,
            "namespace": use.dataset[0],
            "name": use.dataset[1],
            "version": use.version or (written.version if written else None),
            "row_count": (written or use).row_count,
            "operation": written.operation if written else None,
            "matched_by": step.matched_by,
            "failed_checks": failed_checks,
            "changes": [],
            "repeated": step.repeated,
            "run": _described(run, run.job) if run and run.job else None,
        }


def _described(run: PastRun, job: Name) -> TracedRun:
    return {
        "job": _fields(job),
        "run_id": run.run_id or "",
        "state": run.state,
        "outcome": run.outcome,
        "outcome_reason": run.outcome_reason,
        "conflicting_outcomes": run.conflicting_outcomes,
        "first_event_time": run.began,
        "last_event_time": run.ended,
        "code_version": run.code_version,
        "error": run.error,
        "outputs": [_fields(use.dataset) for use in run.outputs],
    }


def _fields(name: Name) -> NameFields:
    return {"namespace": name[0], "name": name[1]}


def _label(run: PastRun) -> str:
    return f"{'/'.join(run.job)} {run.run_id}" if run.job else f"the rename at {run.began[:19]}Z"
