"""Dumps stored state as the observations, signals and reports that would make it again.

A backup and a rebuild both need that. Everything merges by maximum, minimum or union, so these items can be folded in
any order, twice, and among events that say the same.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from msgspec import Struct
from msgspec.structs import replace

from streamlineage.records.decoded import Name
from streamlineage.records.times import NEVER
from streamlineage.rules.correlation.rosters import roster_signals
from streamlineage.rules.correlation.versions import version_signals
from streamlineage.rules.datasets.merge import load_dataset
from streamlineage.rules.datasets.provisional_writes import ProvisionalWrites
from streamlineage.rules.datasets.read_schemas import ReadSchemas
from streamlineage.rules.datasets.reports import DatasetReport
from streamlineage.rules.edges import declarations
from streamlineage.rules.edges.declarations import MethodState
from streamlineage.rules.edges.rows import READS, WRITES
from streamlineage.rules.events.columns import overlay
from streamlineage.rules.events.hints import Hints
from streamlineage.rules.events.observation import COMPLETE, RUNNING, START, DeclaredBy, FactValue, Observation
from streamlineage.rules.events.signals import (
    AnySignal,
    ChildPairs,
    JobSummary,
    JobUnlisted,
    ParentOverride,
    Unretirement,
)
from streamlineage.rules.jobs.updating import JobState, JobUpdate, load_job
from streamlineage.rules.metadata.merging import READER, grouped_by_author
from streamlineage.rules.runs import parent_overrides
from streamlineage.rules.runs.lineage import CONFLICTING, RunLineage, read_citation
from streamlineage.rules.runs.merging import MergedRun, load_run, run_key
from streamlineage.rules.stamps import rank_of, stamp_of, time_of
from streamlineage.rules.storage.entries import Entries

FoldItem = Observation | AnySignal | DatasetReport
"""Anything that a stateful stage applies."""


class ItemGroup(Struct, gc=False):
    """Dumped items that belong together: those of one run, or all others of one job or dataset."""

    subject: Name
    is_job: bool
    items: list[FoldItem]
    run_id: str | None = None
    counts: bool = False
    """Whether the run gives one of the job's current edges."""


def dump_fold_state(
    key: list[str], names: Iterable[bytes], entries: Entries, keep: int, all_runs: bool
) -> Iterator[ItemGroup]:
    """Dumps the state of one key of the by-job topic.

    `names` are the names of its entries. Without `all_runs`, it leaves out the runs that have ended and cannot decide
    an edge.
    """
    subject = key[-2], key[-1]
    if len(key) == 2:
        yield from _dump_job(subject, list(names), entries, keep, all_runs)
    elif key[0] == "roster":
        yield ItemGroup(subject, True, [*roster_signals(subject, entries)])
    elif key[0] == "version" and all_runs:
        yield ItemGroup((key[1], key[2]), False, [*version_signals((key[1], key[2]), key[3], entries)])


def dump_dataset_state(name: Name, entries: Entries) -> Iterator[ItemGroup]:
    """Dumps a dataset's state as reports."""
    if (dataset := load_dataset(entries)) is None:
        return
    schemas = [*(first for _, first in ReadSchemas(dataset.read_schemas, entries).scan())]
    schemas += [(first, schema) for schema, first in dataset.unpaged_schemas.items()]
    provisional: list[DatasetReport] = []
    if dataset.has_provisional:
        book = ProvisionalWrites(entries, dataset.write_state())
        provisional += book.dumped()
        dataset.go_back_to(book.settled)
    is_named = dataset.write_state().is_named
    if not (is_named or dataset.is_linked or provisional):
        return
    report = DatasetReport(
        name,
        grouped_by_author(dataset.stored_metadata)
        + [(READER, stamp, {"schema": schema}) for stamp, schema in sorted(schemas)[:-1]],
        dataset.written,
        dataset.dropped,
        renamed_to=dataset.renamed_to,
        references=0,
        is_linked=dataset.is_linked,
        is_bookkeeping=not is_named,
        erasure=dataset.erasure,
        forgotten=dataset.forgotten,
    )
    renames = [
        DatasetReport(name, [], time, renamed_from=[old], references=0) for old, time in dataset.renamed_from.items()
    ]
    yield ItemGroup(name, False, [report, *renames, *provisional])


def _dump_job(name: Name, names: list[bytes], entries: Entries, keep: int, all_runs: bool) -> Iterator[ItemGroup]:
    state, job = load_job(entries), JobUpdate(name, entries, keep, "", [])
    items: list[FoldItem] = [*_job_signals(name, state)] if state else []
    overridden_by = defaultdict(list)
    for entry in names:
        if entry.startswith(declarations.KEY):
            method = entry.removeprefix(declarations.KEY).decode()
            items += _declarations(name, method, job.method(method))
        elif entry.startswith(parent_overrides.KEY):
            parent, reported_job, override, waiting = parent_overrides.override_at(entry, entries)
            if override and all_runs:
                items.append(ParentOverride(name, parent, reported_job, override))
            for run_id in waiting:
                overridden_by[run_id].append(parent)

    archive, needed = job.archive(), set()
    sides = archive.counting(READS), archive.counting(WRITES)
    counting = {lineage.run_id for side in sides for lineage in side.siblings + side.window}
    for lineage in archive.lineages(only_needed=not all_runs):
        needed.add(lineage.run_id)
        if not entries.has(run_key(lineage.run_id)):
            yield ItemGroup(name, True, [_expired_run(name, lineage)], lineage.run_id, lineage.run_id in counting)
    for is_internal in False, True:
        prefix = run_key("", is_internal)
        for run_id in (entry.removeprefix(prefix).decode() for entry in names if entry.startswith(prefix)):
            run = load_run(entries, run_id, is_internal)
            if run and (all_runs or run_id in needed or (not is_internal and run.state(run.outcomes())[1] is None)):
                events = _run_items(name, run_id, run, is_internal, overridden_by[run_id])
                yield ItemGroup(name, True, events, run_id, run_id in counting)
    # Last, since a job's runs may show what it is to be called.
    yield ItemGroup(name, True, items)


def _job_signals(name: Name, state: JobState) -> Iterator[AnySignal]:
    if exclusions := state.exclusions:
        yield from filter(None, (exclusions.input_filter, exclusions.denials, *exclusions.retractions.values()))
        # A roster with state of its own numbers its revisions, and sends this signal again once it is restored.
        yield from (
            JobUnlisted(name, roster, *known) for roster, known in exclusions.rosters.items() if known[0] == known[1]
        )
        if exclusions.unretired != NEVER:
            yield Unretirement(name, exclusions.unretired)
    known = state.profile
    if known.is_known or known.published or known.forgotten != NEVER:
        yield JobSummary(
            name,
            grouped_by_author(known.stored_metadata),
            known.active,
            known.completed,
            state.retired,
            known.forgotten,
            known.gaps,
        )


def _declarations(job: Name, name: str, method: MethodState) -> Iterator[Observation]:
    """Yields job events that would declare again what one method declares now."""

    def event(
        time: int, reads: Iterable[Name] = (), writes: Iterable[Name] = (), complete: bool = False
    ) -> Observation:
        inputs: dict[Name, dict[str, FactValue]] = {dataset: {} for dataset in reads}
        made = Observation(job, time, inputs, {dataset: {} for dataset in writes}, {}, hints=Hints(is_derived=True))
        made.declares = DeclaredBy(name, complete)
        return made

    reads, writes = method.reads, method.writes
    # Only a complete event empties a side, and the other side is then no older.
    yield from (event(side.time, complete=True) for side in (reads, writes) if side.time != NEVER and not side.datasets)
    if reads.datasets:
        yield event(reads.time, reads.datasets)
    for dataset, time in reads.added.items():
        yield replace(event(time, [dataset]), hints=Hints(is_derived=True, is_partial=True))
    if writes.datasets:
        hints = Hints(is_derived=True, feeds=method.feeds)
        yield replace(event(writes.time, writes=writes.datasets), columns=method.layers or {}, hints=hints)


def _expired_run(job: Name, lineage: RunLineage) -> Observation:
    """Returns one event that stands for a run of which only the archived lineage is left."""

    def used(citations: dict[Name, bytes]) -> dict[Name, dict[str, FactValue]]:
        cited = {name: read_citation(citation) for name, citation in citations.items()}
        return {name: _given(version=each.dataset_version, operation=each.operation) for name, each in cited.items()}

    run = max(
        map(read_citation, [*lineage.inputs.values(), *lineage.outputs.values()]), key=lambda each: len(str(each))
    )
    facts = _given(
        producer=run.producer, spec_version=run.spec_version, code_version=run.code_version, job_type=run.job_type
    )
    if run.conflicting_outcomes:
        facts[CONFLICTING] = 1
    event = Observation(job, lineage.time, used(lineage.inputs), used(lineage.outputs), facts, lineage.run_id, COMPLETE)
    event.parents, event.columns = (
        lineage.parents,
        {name: overlay(each.values()) for name, each in lineage.columns.items()},
    )
    event.hints = Hints(is_derived=True, is_expired=True, is_partial=lineage.is_partial, feeds=lineage.feeds)
    event.hints.inferred, event.hints.listed_as, event.hints.site = lineage.inferred, lineage.listed_as, lineage.site
    return event


def _given(**facts: str | None) -> dict[str, FactValue]:
    return {name: value for name, value in facts.items() if value is not None}


def _run_items(job: Name, run_id: str, run: MergedRun, is_internal: bool, overridden_by: list[str]) -> list[FoldItem]:
    """Returns the items that would make a run again: an event for each stamp, with the facts that came from it.

    What signals have shown of the run is written into the last event's hints.
    """
    received = run.signals()
    items: list[FoldItem] = [ChildPairs(job, run_id, received.child_feeds)] if received.child_feeds else []
    if not run.timeline:
        return items
    whole = run.hints or Hints()
    shared = Hints(is_derived=True, is_internal=is_internal, is_revocable=whole.is_revocable)
    events: dict[tuple[int, object], Observation] = {}

    def at(stamp: int, apart: object = None) -> Observation:
        """Returns the event at a stamp, and makes it if it is new. `apart` names a second event at one stamp."""
        if (stamp, apart) not in events:
            time, rank = time_of(stamp), rank_of(stamp)
            hints = replace(shared, is_idle=rank == RUNNING and run.worked is not None and time > run.worked)
            events[stamp, apart] = Observation(job, time, {}, {}, {}, run_id, rank, run.parents, run.streaming)
            events[stamp, apart].hints = hints
        return events[stamp, apart]

    times = [*enumerate(run.newest), (START, run.started), (RUNNING, run.worked)]
    for stamp in {*run.timeline, *(stamp_of(time, rank) for rank, time in times if time is not None and time != NEVER)}:
        at(stamp)
    last = at(max(run.timeline))
    for name, (stamp, value) in run.facts.items():
        at(stamp).facts[name] = value
    for name, (stamp, value) in run.tags.items():
        at(stamp).tags[name] = value
    for side, datasets in ("inputs", run.inputs), ("outputs", run.outputs):
        for dataset, facts in sorted(datasets.items()):
            getattr(last, side).setdefault(dataset, {})
            for name, (stamp, value) in facts.items():
                getattr(at(stamp), side).setdefault(dataset, {})[name] = value
    for dataset, layers in run.columns.items():
        for shape, (stamp, layer) in layers.items():
            at(stamp, shape if dataset in at(stamp).columns else None).columns[dataset] = layer
    for dataset, stored in run.metadata.items():
        for name, (stamp, encoded) in stored.items():
            at(stamp).output_metadata.setdefault(dataset, {})[name] = encoded
    by_time = {time_of(stamp): stamp for stamp, _ in events}
    for dataset, time in run.drops.items():
        at(by_time.get(time, stamp_of(time, RUNNING))).drops.append(dataset)
    last.renames = run.renames
    inferred = [whole.inferred, *(inference.inferred for inference in received.inferences.values())]
    last.hints = replace(
        whole,
        is_derived=True,
        is_internal=is_internal,
        is_idle=last.hinted().is_idle,
        override=whole.override if run.override() == run.own_override() else run.override(),
        inferred=dict(sorted(item for each in inferred for item in each.items())),
    )
    if run.snapshot and (snapshot := run.snapshot_event()):
        event = at(run.snapshot[0], "snapshot")
        event.inputs, event.outputs, event.columns = snapshot.inputs, snapshot.outputs, snapshot.columns
        event.hinted().is_snapshot, event.hinted().feeds = True, snapshot.hinted().feeds
    for parent in overridden_by:
        at(max(run.timeline), parent).hinted().overridden_by = parent
    for event in events.values():
        event.facts.setdefault("reported_job", run.facts["reported_job"][1])
    return [*(events[key] for key in sorted(events, key=lambda key: (key[0], str(key[1])))), *items]
