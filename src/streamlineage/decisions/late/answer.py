"""The datasets that are late, under their root causes."""

from collections import defaultdict
from hashlib import sha256
from typing import get_args

from streamlineage.decisions import blind_spots
from streamlineage.decisions.late.attempts import LoadAttempt
from streamlineage.decisions.late.causes import Blame, Causes
from streamlineage.decisions.late.delays import LOOK_BACK, Delay, Loads
from streamlineage.decisions.late.pace import SHORTEST_SPAN
from streamlineage.decisions.results import (
    Answer,
    BlindSpot,
    CauseKind,
    LateDataset,
    LateStatus,
    LateSubject,
    RootCause,
    blind_spot,
    blind_spot_at,
)
from streamlineage.elements.parts import Node
from streamlineage.graph.descriptions import NameFields, owned, ownership
from streamlineage.graph.model import Graph
from streamlineage.health.jobs.rhythm import FEWEST_SAMPLES
from streamlineage.health.status.processor import ProcessorHealth, describe_processor
from streamlineage.readmodel.lateness import Screen
from streamlineage.records.keys import encode_key
from streamlineage.records.times import LATEST, format_time

LateAnswer = Answer[LateSubject, RootCause]

_UNJUDGED = {
    "short_history": "These have too little history to be judged, unless a steward gives them an expect_every",
    "never_written": "These have an expect_every, but no write of them is known, so they were not judged",
    "unknown_days_off": (
        "These have missed an update, and cannot be judged yet: under a week of history does not show their days off"
    ),
}
_UNREPORTED = "These may have run and sent no event that could be used: see `coverage` and `dead-letters`"
_UNPROVED = "No run has proved these reads, so what is listed beyond them may have another cause"
_UNKNOWN_OUTPUTS = "An instance of these mapped tasks failed and named no output, so its table may not be listed"
_GUESSED_OUTPUTS = "These failed runs named no output, so it is taken from the earlier run with the same inputs"
_COVERED = "These loads failed and have not succeeded since. Another job wrote the dataset, which may lack their part"


def late(graph: Graph, now: int, at: int | None = None, processor: ProcessorHealth | None = None) -> LateAnswer:
    """A row for each root cause, first the one that holds up the most. `processor` is None for files of events."""
    time, spots = _time_to_judge(now, at, processor)
    if time is None:
        return {"subject": {"at": None, "processor": processor}, "rows": [], "blind_spots": spots}
    suspects, young = _screened(graph, time)
    loads = Loads(graph, time)
    causes = Causes(loads, _with_likely_outputs(loads, suspects))
    behind: dict[Node, tuple[Blame, Delay | None]] = {dataset: (blame, None) for dataset, blame in causes.stale.items()}
    behind |= {delay.dataset: (blame, delay) for delay, blame in causes.delays.items() if delay.end == LATEST}
    rows = _findings(loads, behind)

    unlisted, unjudged = graph.rules.unlisted(), defaultdict(list, short_history=young)
    for dataset, reason in loads.unjudged():
        unjudged[reason].append(dataset)
    for kind, message in _UNJUDGED.items():
        spots += blind_spot_at(kind, message, (str(each) for each in unjudged[kind] if not unlisted.fits(each)))
    spots += _doubtful_failures(loads)
    jobs = {Node("job", **row["job"]): row["kind"] for row in rows}
    spots += blind_spot_at("unreported_runs", _UNREPORTED, (str(job) for job in jobs if jobs[job] == "never_came"))
    reads = (blame.read.edge for blame, _ in behind.values() if blame.read and blame.read.edge.event_time is None)
    spots += blind_spot_at("unproved_reads", _UNPROVED, (f"{read.job} reads {read.dataset}" for read in reads))
    spots += blind_spots.job_gaps(graph, jobs, None) + blind_spots.ignored_jobs(graph, jobs)
    if time > now:
        spots += blind_spot("future", "That time is still to come, so this is what would be late if nothing more ran")
    elif at is not None:
        spots += blind_spot(
            "present_graph", "The runs are as they were then, but edges and expect_every as they are now"
        )
    spots += _retention(graph, time)
    return {"subject": {"at": format_time(time), "processor": processor}, "rows": rows, "blind_spots": spots}


def _time_to_judge(now: int, at: int | None, processor: ProcessorHealth | None) -> tuple[int | None, list[BlindSpot]]:
    """No time is judged whose events may still wait for a worker."""
    if processor is None:
        return now if at is None else at, []
    state, problem = processor["state"], describe_processor(processor)
    if state == "unchecked":
        message = f"If our own processor is behind, these may be false alarms: {problem}"
        return now if at is None else at, blind_spot("processor_unchecked", message)
    processed = now - int((processor["backlog_age_seconds"] or 0) * 1e6)
    if at is not None and ((at < processed and state != "unknown") or (at > now and state == "current")):
        return at, []
    if state == "current":
        return processed, []
    return None, blind_spot(f"processor_{state}", f"No pipeline was judged, since the fault may be ours: {problem}")


def _screened(graph: Graph, time: int) -> tuple[list[Node], list[Node]]:
    """The datasets that need a closer look, in order, and those that plainly have too little history."""
    suspects, young = set(), []
    screen = Screen(time, time - LOOK_BACK, FEWEST_SAMPLES, SHORTEST_SPAN)
    for name, is_suspect in graph.reader.screen_for_lateness(screen):
        dataset = graph.identity.resolve(name)
        if is_suspect or dataset != name or not graph.identity.has_one_name(name):
            suspects.add(dataset)
        else:
            young.append(dataset)
    return sorted(suspects), young


def _with_likely_outputs(loads: Loads, suspects: list[Node]) -> list[Node]:
    """Adds the tables of failed instances. The screen misses them, as a job's edges are those of its newest round."""
    for dataset in suspects:
        loads.of(dataset)
    names = (name for failures in loads.failed_instances.values() for each in failures.values() for name in each)
    likely = {loads.graph.resolve("dataset", *name) for name in names}
    return sorted(likely.union(suspects)) if likely else suspects


def _doubtful_failures(loads: Loads) -> list[BlindSpot]:
    unlisted = loads.graph.rules.unlisted()
    instances = [
        (f"{job} (run {run_id})", outputs)
        for job, failures in loads.failed_instances.items()
        for run_id, outputs in failures.items()
    ]
    covered = (f"{job} writes {dataset}" for job, dataset in loads.covered_failures if not unlisted.fits(dataset))
    return [
        *blind_spot_at("unknown_outputs", _UNKNOWN_OUTPUTS, (run for run, outputs in instances if not outputs)),
        *blind_spot_at("guessed_outputs", _GUESSED_OUTPUTS, (run for run, outputs in instances if outputs)),
        *blind_spot_at("covered_failures", _COVERED, covered),
    ]


def _findings(loads: Loads, behind: dict[Node, tuple[Blame, Delay | None]]) -> list[RootCause]:
    """One for each job, however many of its outputs are late."""
    unlisted = loads.graph.rules.unlisted()
    by_root: defaultdict[Delay, list[Node]] = defaultdict(list)
    for dataset, (blame, _) in behind.items():
        if not unlisted.fits(dataset):
            by_root[blame.root].append(dataset)
    found: dict[str, RootCause] = {}
    gravity = get_args(LateStatus).index
    for root in sorted(by_root, key=lambda root: (-root.end, gravity(root.status), root.since, root.dataset)):
        cause = _cause(loads, root)
        rows = [_row(loads, dataset, cause["id"], *behind[dataset]) for dataset in by_root[root]]
        found.setdefault(cause["id"], cause)["datasets"] += rows
    for cause in found.values():
        cause["datasets"].sort(key=lambda row: (row["depth"], row["namespace"], row["name"]))
    return sorted(found.values(), key=lambda cause: (-len(cause["datasets"]), cause["since"], cause["id"]))


def _cause(loads: Loads, root: Delay) -> RootCause:
    graph, run = loads.graph, root.failure or next(reversed(root.attempts), None)
    culprit = run or root.last
    assert culprit, "a delay is known from a run, or from the time of a write"
    job, owners = culprit.job, ownership(graph, culprit.job)
    if not run and root.end == LATEST:
        other = loads.run_since(job, root.since)
        run = other if other and other.outcome == "succeeded" else None
    return {
        "id": sha256(encode_key(job.namespace, job.name)).hexdigest()[:16],
        "kind": _kind(run),
        "job": _fields(job),
        "dataset": _fields(root.dataset),
        "run_id": run and run.run_id,
        "error": run and run.error,
        "time": _time(run.time if run else root.deadlines.expected if root.deadlines else root.since),
        "since": _time(root.since),
        "repaired_at": None if root.end == LATEST else _time(root.end),
        **(owners if owners["owners"] else ownership(graph, root.dataset)),
        "datasets": [],
    }


def _kind(run: LoadAttempt | None) -> CauseKind:
    if run is None:
        return "never_came"
    return "left_out" if run.outcome == "succeeded" else run.outcome or "unfinished"


def _row(loads: Loads, dataset: Node, cause_id: str, blame: Blame, delay: Delay | None) -> LateDataset:
    updates = loads.of(dataset)
    deadlines, failure = updates.deadlines, delay and delay.failure
    return {
        **owned(loads.graph, dataset),
        "status": delay.status if delay else "stale",
        "cause_id": cause_id,
        "depth": blame.depth,
        "because_of": _fields(blame.input) if blame.input else None,
        "last_updated": _time(updates.writes[-1].time) if updates.writes else None,
        "expected_at": _time(deadlines.expected) if deadlines else None,
        "due_at": _time(deadlines.due) if deadlines else None,
        "judged_by": deadlines.judged_by if deadlines else None,
        "error": failure.error if failure else None,
    }


def _retention(graph: Graph, time: int) -> list[BlindSpot]:
    first = graph.reader.first_run_time()
    if first is None or first > time:
        return blind_spot("retention", "No retained run is from that time or before, so only an expect_every can judge")
    message = f"The retained runs begin at {format_time(first)[:19]}Z. What none of them wrote needs an expect_every"
    return blind_spot("retention", message)


def _fields(node: Node) -> NameFields:
    return {"namespace": node.namespace, "name": node.name}


def _time(time: int) -> str:
    return format_time(min(time, LATEST))
