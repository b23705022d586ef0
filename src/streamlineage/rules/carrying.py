"""Turns stored state back into the observations, signals and reports that would make it again.

A backup and a rebuild both need that. Everything merges by maximum, minimum or union, so these items can be folded in
any order, twice, and among events that say the same.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from msgspec import Struct
from msgspec.structs import replace

from streamlineage.records.decoded import Name
from streamlineage.records.times import NEVER
from streamlineage.rules import declarations, judgements
from streamlineage.rules.claim_book import ClaimBook
from streamlineage.rules.columns import overlay
from streamlineage.rules.datasets import load_dataset
from streamlineage.rules.declarations import Method
from streamlineage.rules.entries import Entries
from streamlineage.rules.evidence import READS, WRITES
from streamlineage.rules.hints import Hints
from streamlineage.rules.jobs import Job, JobState, load_job
from streamlineage.rules.observation import COMPLETE, RUNNING, START, Declaration, Observation, Value
from streamlineage.rules.proofs import CONFLICTING, Proof, read_citation
from streamlineage.rules.read_schemas import ReadSchemas
from streamlineage.rules.reports import Report
from streamlineage.rules.rosters import roster_signals
from streamlineage.rules.runs import Run, load_run, run_key
from streamlineage.rules.signals import AnySignal, JobSummary, Judgement, Pairing, Unlisted, Unretirement
from streamlineage.rules.stamps import rank_of, stamp_of, time_of
from streamlineage.rules.statements import READER, as_said
from streamlineage.rules.versions import sightings_of

Item = Observation | AnySignal | Report


class Parcel(Struct, gc=False):
    """Items that belong together: those of one run, or the rest of one key's."""

    subject: Name
    is_job: bool
    items: list[Item]
    run_id: str | None = None
    counts: bool = False
    """The run is behind a current edge."""


def parcels_of_fold(
    key: list[str], names: Iterable[bytes], entries: Entries, keep: int, all_runs: bool
) -> Iterator[Parcel]:
    """`names` are those of the key's entries. Without `all_runs`, only the runs that may decide or have not ended."""
    subject = key[-2], key[-1]
    if len(key) == 2:
        yield from _job_parcels(subject, list(names), entries, keep, all_runs)
    elif key[0] == "roster":
        yield Parcel(subject, True, [*roster_signals(subject, entries)])
    elif key[0] == "version" and all_runs:
        yield Parcel((key[1], key[2]), False, [*sightings_of((key[1], key[2]), key[3], entries)])


def parcels_of_dataset(name: Name, entries: Entries) -> Iterator[Parcel]:
    if (dataset := load_dataset(entries)) is None:
        return
    schemas = [*(first for _, first in ReadSchemas(dataset.read_schemas, entries).scan())]
    schemas += [(first, schema) for schema, first in dataset.unpaged_schemas.items()]
    claims: list[Report] = []
    if dataset.has_claims:
        book = ClaimBook(entries, dataset.writings())
        claims += book.carried()
        dataset.go_back_to(book.settled)
    is_named = dataset.writings().is_named
    if not (is_named or dataset.is_linked or claims):
        return
    report = Report(
        name,
        as_said(dataset.heard) + [(READER, stamp, {"schema": schema}) for stamp, schema in sorted(schemas)[:-1]],
        dataset.written,
        dataset.dropped,
        renamed_to=dataset.renamed_to,
        mentions=0,
        is_linked=dataset.is_linked,
        is_aside=not is_named,
        erasure=dataset.erasure,
        forgotten=dataset.forgotten,
    )
    renames = [Report(name, [], time, renamed_from=[old], mentions=0) for old, time in dataset.renamed_from.items()]
    yield Parcel(name, False, [report, *renames, *claims])


def _job_parcels(name: Name, names: list[bytes], entries: Entries, keep: int, all_runs: bool) -> Iterator[Parcel]:
    state, job = load_job(entries), Job(name, entries, keep, "", [])
    items: list[Item] = [*_job_signals(name, state)] if state else []
    judged_by = defaultdict(list)
    for entry in names:
        if entry.startswith(declarations.KEY):
            method = entry.removeprefix(declarations.KEY).decode()
            items += _declarations(name, method, job.method(method))
        elif entry.startswith(judgements.KEY):
            parent, reported_job, ruling, waiting = judgements.judgement_at(entry, entries)
            if ruling and all_runs:
                items.append(Judgement(name, parent, reported_job, ruling))
            for run_id in waiting:
                judged_by[run_id].append(parent)

    archive, needed = job.archive(), set()
    sides = archive.counting(READS), archive.counting(WRITES)
    counting = {proof.run_id for side in sides for proof in side.siblings + side.window}
    for proof in archive.proofs(only_needed=not all_runs):
        needed.add(proof.run_id)
        if not entries.has(run_key(proof.run_id)):
            yield Parcel(name, True, [_expired_run(name, proof)], proof.run_id, proof.run_id in counting)
    for is_internal in False, True:
        prefix = run_key("", is_internal)
        for run_id in (entry.removeprefix(prefix).decode() for entry in names if entry.startswith(prefix)):
            run = load_run(entries, run_id, is_internal)
            if run and (all_runs or run_id in needed or (not is_internal and run.state(run.outcomes())[1] is None)):
                events = _run_items(name, run_id, run, is_internal, judged_by[run_id])
                yield Parcel(name, True, events, run_id, run_id in counting)
    # Last, since a job's runs may show what it is to be called.
    yield Parcel(name, True, items)


def _job_signals(name: Name, state: JobState) -> Iterator[AnySignal]:
    if exclusions := state.exclusions:
        yield from filter(None, (exclusions.scope, exclusions.denials, *exclusions.retractions.values()))
        # A roster with a state of its own counts its revisions, and will speak again.
        yield from (Unlisted(name, roster, *said) for roster, said in exclusions.rosters.items() if said[0] == said[1])
        if exclusions.unretired != NEVER:
            yield Unretirement(name, exclusions.unretired)
    said = state.profile
    if said.is_known or said.published or said.forgotten != NEVER:
        yield JobSummary(
            name, as_said(said.heard), said.active, said.completed, state.retired, said.forgotten, said.gaps
        )


def _declarations(job: Name, name: str, method: Method) -> Iterator[Observation]:
    def event(
        time: int, reads: Iterable[Name] = (), writes: Iterable[Name] = (), complete: bool = False
    ) -> Observation:
        inputs: dict[Name, dict[str, Value]] = {dataset: {} for dataset in reads}
        made = Observation(job, time, inputs, {dataset: {} for dataset in writes}, {}, hints=Hints(is_derived=True))
        made.declares = Declaration(name, complete)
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


def _expired_run(job: Name, proof: Proof) -> Observation:
    def used(citations: dict[Name, bytes]) -> dict[Name, dict[str, Value]]:
        cited = {name: read_citation(citation) for name, citation in citations.items()}
        return {name: _given(version=each.dataset_version, operation=each.operation) for name, each in cited.items()}

    run = max(map(read_citation, [*proof.inputs.values(), *proof.outputs.values()]), key=lambda each: len(str(each)))
    facts = _given(
        producer=run.producer, spec_version=run.spec_version, code_version=run.code_version, job_type=run.job_type
    )
    if run.conflicting_outcomes:
        facts[CONFLICTING] = 1
    event = Observation(job, proof.time, used(proof.inputs), used(proof.outputs), facts, proof.run_id, COMPLETE)
    event.parents, event.columns = proof.parents, {name: overlay(each.values()) for name, each in proof.columns.items()}
    event.hints = Hints(is_derived=True, is_expired=True, is_partial=proof.is_partial, feeds=proof.feeds)
    event.hints.inferred, event.hints.listed_as, event.hints.site = proof.inferred, proof.listed_as, proof.site
    return event


def _given(**facts: str | None) -> dict[str, Value]:
    return {name: value for name, value in facts.items() if value is not None}


def _run_items(job: Name, run_id: str, run: Run, is_internal: bool, judged_by: list[str]) -> list[Item]:
    """An event for each stamp, with the facts that came from it. What signals have found of the run is settled."""
    told = run.signals()
    items: list[Item] = [Pairing(job, run_id, told.child_feeds)] if told.child_feeds else []
    if not run.timeline:
        return items
    whole = run.hints or Hints()
    shared = Hints(is_derived=True, is_internal=is_internal, is_revocable=whole.is_revocable)
    events: dict[tuple[int, object], Observation] = {}

    def at(stamp: int, apart: object = None) -> Observation:
        """A second event of one stamp is kept `apart`."""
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
    for dataset, heard in run.said.items():
        for name, (stamp, statement) in heard.items():
            at(stamp).said_of_outputs.setdefault(dataset, {})[name] = statement
    by_time = {time_of(stamp): stamp for stamp, _ in events}
    for dataset, time in run.drops.items():
        at(by_time.get(time, stamp_of(time, RUNNING))).drops.append(dataset)
    last.renames = run.renames
    inferred = [whole.inferred, *(verdict.inferred for verdict in told.verdicts.values())]
    last.hints = replace(
        whole,
        is_derived=True,
        is_internal=is_internal,
        is_idle=last.hinted().is_idle,
        ruled=whole.ruled if run.ruling() == run.own_ruling() else run.ruling(),
        inferred=dict(sorted(item for each in inferred for item in each.items())),
    )
    if run.snapshot and (snapshot := run.snapshot_event()):
        event = at(run.snapshot[0], "snapshot")
        event.inputs, event.outputs, event.columns = snapshot.inputs, snapshot.outputs, snapshot.columns
        event.hinted().is_snapshot, event.hinted().feeds = True, snapshot.hinted().feeds
    for parent in judged_by:
        at(max(run.timeline), parent).hinted().judged_by = parent
    for event in events.values():
        event.facts.setdefault("reported_job", run.facts["reported_job"][1])
    return [*(events[key] for key in sorted(events, key=lambda key: (key[0], str(key[1])))), *items]
