"""One job during one event. Its edges are opened only if the event may change which they are.

Most runs are *reruns*: one run gives all of the job's edges, and the next has the same datasets and column lineage.
A rerun only publishes the edges again in its own name. It is counted when the edges are next opened, if it is still
the newest. Reruns reach the archive several at a time.
"""

from functools import partial

from msgspec import Struct, field
from msgspec.msgpack import Decoder
from msgspec.structs import replace

from streamlineage.records.decoded import Name
from streamlineage.records.keys import Output
from streamlineage.records.times import NEVER
from streamlineage.rules.archive import Archive
from streamlineage.rules.declarations import KEY as METHOD
from streamlineage.rules.declarations import Method, Redeclared, load_method, save_method
from streamlineage.rules.edges import UNCLAIMED, UNFED, edge_key, edge_record
from streamlineage.rules.entries import REMINDER, Entries, encode, pack, unpack
from streamlineage.rules.evidence import READS, WRITES, Evidence, evidence_of
from streamlineage.rules.exclusions import Exclusions
from streamlineage.rules.families import Family
from streamlineage.rules.job_edges import JobEdges
from streamlineage.rules.observation import Observation
from streamlineage.rules.profiles import Profile
from streamlineage.rules.proofs import Proof
from streamlineage.rules.signals import Excluding, JobSummary, Scope, Unlisted
from streamlineage.rules.statements import methods_in

KEY = b"job"
_PROOF_BYTES = 8192
"""The entry is not paged, so a larger proof is not kept."""
_RERUNS_HELD = 12
_NO_EXCLUSIONS = Exclusions()


class Rerun(Struct, array_like=True, gc=False):
    """A proof, by how it differs from the next."""

    time: int
    run_id: str
    parents: tuple[str, ...]
    citations: tuple[list[bytes], list[bytes]] | None
    """Of its inputs and its outputs."""


class JobState(Struct, array_like=True, gc=False):
    retired: int = NEVER
    profile: Profile = field(default_factory=Profile)
    only_run: Proof | None = None
    """Set while all that is published of the edges comes from one run."""
    is_uncounted: bool = False
    """That run is a rerun, so the archive lacks it and the stored edges still have an earlier one."""
    methods: tuple[str, ...] = ()
    """The capture methods that have an entry, since entries cannot be listed."""
    reruns: list[Rerun] = []
    """Those before `only_run` that the archive lacks too."""
    exclusions: Exclusions | None = None
    has_edges: bool = True


_decoder = Decoder(JobState)


class Job:
    __slots__ = (
        "_archive",
        "_counted",
        "_edges",
        "_entries",
        "_keep",
        "_name",
        "_now",
        "_outputs",
        "_rerun",
        "_state",
    )

    def __init__(self, name: Name, entries: Entries, keep: int, now: str, outputs: list[Output]) -> None:
        self._name, self._entries, self._keep, self._now, self._outputs = name, entries, keep, now, outputs
        self._state = entries.load(KEY, _decoder) or JobState()
        self._edges: JobEdges | None = None
        self._archive: Archive | None = None
        self._counted: tuple[Proof, Evidence] | None = None
        self._rerun: Proof | None = None

    def note_gaps(self, time: int, gaps: list[str]) -> None:
        self._state.profile.note_gaps(time, gaps)

    def declare(self, events: list[Observation]) -> None:
        """Takes events that share a method."""
        assert events[0].declares is not None
        name, edges = events[0].declares.method, self._opened()
        if name not in self._state.methods:
            self._state.methods = tuple(sorted((*self._state.methods, name)))
        method = self.method(name)
        changed: tuple[Redeclared, Redeclared] = {}, {}
        for event in events:
            for side, more in zip(changed, method.declare(event, edges.work), strict=True):
                side.update(more)
        save_method(self._entries, name, method)
        exclusions = self._state.exclusions
        if exclusions and exclusions.standing():
            edges.declare(name, method.allowed(changed, partial(exclusions.at, method=name)))
        else:
            edges.declare(name, method.said(changed))

    def method(self, name: str) -> Method:
        method = load_method(self._entries, name) or Method()
        if method.layers is None:
            method.layers = self._opened().declared_layers(name, method.writes.datasets)
        return method

    def retire(self, time: int) -> None:
        if time > max(self._state.retired, (self._state.exclusions or _NO_EXCLUSIONS).unretired):
            self._opened().retire(time)
            self._state.retired = self._archived().retired = time

    def exclude(self, signal: Excluding) -> None:
        state = self._state
        exclusions = state.exclusions = state.exclusions or Exclusions()
        if not exclusions.add(signal):
            return
        edges = self._opened()
        if state.retired <= exclusions.unretired:
            state.retired = edges.retired = self._archived().retired = state.profile.forgotten
        edges.recount()
        if not isinstance(signal, Scope | Unlisted):
            # State format 1 did not list the methods.
            state.methods = tuple(sorted(edges.declared_methods().union(state.methods)))
            for name in state.methods:
                save_method(self._entries, name, method := self.method(name))
                edges.declare(name, method.allowed(({}, {}), partial(exclusions.at, method=name)))

    def restore(self, summary: JobSummary) -> None:
        self.retire(summary.retired)
        self._state.profile.restore(summary)

    def restore_run(self, proof: Proof) -> None:
        """For a run that is no longer retained."""
        edges = self._opened()
        self._archived().adopt(proof)
        if self._archived().has_sites:
            edges.recount()
        elif viewed := self._view(proof):
            edges.count(evidence_of(viewed))

    def archive(self) -> Archive:
        """With every run in it. It is for reading a state that will not be saved."""
        self._opened()
        return self._archived()

    def count(self, run_id: str, parents: tuple[str, ...], before: int, proof: Proof | None) -> None:
        """Takes in what a run now proves. `before` is the evidence time that it had."""
        state = self._state
        if max(before, proof.time if proof else NEVER) <= state.profile.forgotten:
            return
        families = {parent: Family(self._entries, parent, run_id) for parent in parents}
        if proof and self._changes_no_edge(proof, before, families):
            if proof != state.only_run:
                self._note_rerun(proof)
        else:
            self._count_in_full(run_id, before, proof, families)
        for family in families.values():
            family.save()

    def publish(self, events: list[Observation], completed: int = NEVER) -> None:
        """`completed` is the time at which the events' run did."""
        state = self._state
        if self._edges:
            self._edges.publish()
            state.has_edges = not self._edges.is_empty
            if self._counted and self._edges.rest_on(self._counted[1]) and _can_repeat(self._counted[0]):
                state.only_run = self._counted[0]
        elif self._rerun:
            self._publish_again(self._rerun)
        if self._archive:
            self._archive.save()
        if state.exclusions:
            state.profile.note_exclusions(state.exclusions, state.has_edges, completed)
        if record := state.profile.update(self._name, events, completed, state.retired):
            self._outputs.append(record)
        self._entries.save(KEY, pack(state), expires=False)
        if state.profile.is_retired(state.retired):
            self._entries.save(REMINDER, pack(None), expires=True)

    def _changes_no_edge(self, proof: Proof, before: int, families: dict[str, Family]) -> bool:
        """But for the run that the edges cite."""
        last = self._state.only_run
        if last is None or self._keep or any(family.has_others for family in families.values()):
            return False
        if self._state.exclusions and self._view(proof) is not proof:
            return False
        return (before == NEVER and proof.repeats(last) and _can_repeat(proof)) or proof == last

    def _note_rerun(self, proof: Proof) -> None:
        state, last = self._state, self._state.only_run
        if last and state.is_uncounted:
            is_same = last.inputs == proof.inputs and last.outputs == proof.outputs
            citations = None if is_same else (list(last.inputs.values()), list(last.outputs.values()))
            state.reruns.append(Rerun(last.time, last.run_id, last.parents, citations))
        self._rerun, state.only_run, state.is_uncounted = proof, proof, True
        if len(state.reruns) >= _RERUNS_HELD:
            self._archived()

    def _count_in_full(self, run_id: str, before: int, proof: Proof | None, families: dict[str, Family]) -> None:
        edges, archive = self._opened(), self._archived()
        for parent, family in families.items():
            family.gather(archive, edges.deciders_under(parent))
        earlier = archive.remove(before, run_id) if before != NEVER else None
        if proof:
            archive.add(proof)
            for parent, family in families.items():
                if family.has_others:
                    archive.enrol(parent, proof.time, run_id)
        earlier, viewed = earlier and self._view(earlier), proof and self._view(proof)
        if archive.has_sites or (earlier and not (viewed and viewed.extends(earlier)) and edges.may_hold(earlier)):
            edges.recount()
        elif viewed:
            edges.count(evidence := evidence_of(viewed))
            self._counted = (viewed, evidence) if viewed is proof else None

    def _view(self, proof: Proof) -> Proof | None:
        return (self._state.exclusions or _NO_EXCLUSIONS).view(proof) if proof.time > self._state.retired else None

    def _publish_again(self, proof: Proof) -> None:
        """One run names every read, so no write has `fed_by`."""
        job, now = self._name, self._now
        for kind, citations in (READS, proof.inputs), (WRITES, proof.outputs):
            for dataset, citation in citations.items():
                record = edge_record(kind, job, dataset, now, (proof.time, proof.run_id, 0, citation), UNCLAIMED, UNFED)
                self._outputs.append(Output("edges", edge_key(kind, job, dataset), record, "updated"))

    def _archived(self) -> Archive:
        if self._archive is None:
            self._archive = Archive(self._entries, self._state.retired, self._keep, self._view)
            _archive_reruns(self._state, self._archive)
        return self._archive

    def _opened(self) -> JobEdges:
        if self._edges is None:
            state, name, entries, archive = self._state, self._name, self._entries, self._archived()
            if state.only_run and state.is_uncounted:
                # Its records are out already, and it had neither siblings nor a window.
                behind = JobEdges(name, entries, archive, state.retired, 0, self._now, outputs=[])
                archive.add(state.only_run)
                behind.count(evidence_of(state.only_run))
                behind.publish()
            state.only_run, state.is_uncounted = None, False
            self._edges = JobEdges(name, entries, archive, state.retired, self._keep, self._now, self._outputs)
        return self._edges


def load_job(entries: Entries) -> JobState | None:
    return entries.load(KEY, _decoder)


def is_retired(stored: bytes) -> bool:
    state = unpack(stored, _decoder)
    return state.profile.is_retired(state.retired)


def forget(name: Name, entries: Entries, keep: int) -> list[Output]:
    """Prunes a silent job's archive. A retired one keeps only its own entry, and any withdrawal that is newer."""
    if (state := load_job(entries)) is None:
        return []
    archive = Archive(entries, state.retired, keep, (state.exclusions or _NO_EXCLUSIONS).view)
    if not state.profile.is_retired(state.retired):
        archive.save(is_silent=True)
        return []
    retired, kept = max(state.retired, state.profile.unlisted), []
    # State from before `methods` existed names a method only if that has spoken of the job.
    for method in sorted({*state.methods, *methods_in(state.profile.heard), "job-event", "start", "manual"}):
        if declared := load_method(entries, method):
            if max(declared.reads.newest, declared.writes.time) > retired:
                kept.append(method)
            else:
                entries.delete(METHOD + method.encode())
    # It has no edges, so its tables have no pages.
    entries.delete(b"edges")
    archive.clear()
    output = state.profile.forget(name, retired)
    marker = JobState(retired, state.profile, methods=tuple(kept), exclusions=state.exclusions, has_edges=False)
    entries.save(KEY, pack(marker), expires=False)
    return [output] if output else []


def _archive_reruns(state: JobState, archive: Archive) -> None:
    proof = state.only_run
    while proof and state.reruns:
        rerun = state.reruns.pop()
        proof = replace(proof, time=rerun.time, run_id=rerun.run_id, parents=rerun.parents)
        if rerun.citations:
            proof.inputs = dict(zip(proof.inputs, rerun.citations[0], strict=True))
            proof.outputs = dict(zip(proof.outputs, rerun.citations[1], strict=True))
        archive.add(proof)


def _can_repeat(proof: Proof) -> bool:
    return proof.is_plain() and len(encode(proof)) <= _PROOF_BYTES
