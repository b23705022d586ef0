"""One job during one event. Its edges are opened only if the event may change which they are.

Most runs are *reruns*: one run gives all of the job's edges, and the next has the same datasets and column lineage.
A rerun only publishes the edges again in its own name. It is counted when the edges are next opened, if it is still
the newest.
"""

from msgspec import Struct, field
from msgspec.msgpack import Decoder

from streamlineage.records.decoded import Name
from streamlineage.records.keys import Output
from streamlineage.records.times import NEVER
from streamlineage.rules.declarations import Method, Redeclared
from streamlineage.rules.edges import UNFED, edge_key, edge_record
from streamlineage.rules.entries import REMINDER, Entries, encode, pack, unpack
from streamlineage.rules.evidence import READS, WRITES, Evidence, evidence_of
from streamlineage.rules.families import Family
from streamlineage.rules.job_edges import JobEdges
from streamlineage.rules.observation import Observation
from streamlineage.rules.profiles import Profile
from streamlineage.rules.proofs import Proof
from streamlineage.rules.statements import methods_in

KEY = b"job"
_PROOF_BYTES = 8192
"""The entry is not paged, so a larger proof is not kept."""


class JobState(Struct, array_like=True, gc=False):
    retired: int = NEVER
    profile: Profile = field(default_factory=Profile)
    only_run: Proof | None = None
    """Set while all that is published of the edges comes from one run."""
    is_uncounted: bool = False
    """That run is a rerun, and the stored edges still have an earlier one."""
    methods: tuple[str, ...] = ()
    """The capture methods that have an entry, since entries cannot be listed."""


_decoder = Decoder(JobState)
_method_decoder = Decoder(Method)


class Job:
    __slots__ = ("_counted", "_edges", "_entries", "_keep", "_name", "_now", "_outputs", "_rerun", "_state")

    def __init__(self, name: Name, entries: Entries, keep: int, now: str, outputs: list[Output]) -> None:
        self._name, self._entries, self._keep, self._now, self._outputs = name, entries, keep, now, outputs
        self._state = entries.load(KEY, _decoder) or JobState()
        self._edges: JobEdges | None = None
        self._counted: tuple[Proof, Evidence] | None = None
        self._rerun: Proof | None = None

    def describe(self, events: list[Observation], evidence_time: int) -> None:
        if record := self._state.profile.update(self._name, events, evidence_time, self._state.retired):
            self._outputs.append(record)

    def declare(self, method: str, redeclared: tuple[Redeclared, Redeclared], layers: dict[Name, bytes]) -> None:
        if method not in self._state.methods:
            self._state.methods = tuple(sorted((*self._state.methods, method)))
        self._opened().declare(method, redeclared, layers)

    def retire(self, time: int) -> None:
        if time > self._state.retired:
            self._opened().retire(time)
            self._state.retired = time

    def count(self, proof: Proof) -> None:
        """At most once, and after any declaration or retirement."""
        state = self._state
        if proof.time <= state.retired:
            return
        families = {parent: Family(self._entries, parent, proof.run_id) for parent in proof.parents}
        if self._changes_no_edge(proof, families):
            if proof != state.only_run:
                self._rerun, state.only_run, state.is_uncounted = proof, proof, True
            for family in families.values():
                family.add_first(proof.run_id)
        else:
            self._counted = proof, evidence_of(proof)
            self._opened().count(self._counted[1], families)

    def publish(self) -> None:
        if self._edges:
            self._edges.publish()
            if self._counted and self._edges.rest_on(self._counted[1]) and _is_small(self._counted[0]):
                self._state.only_run = self._counted[0]
        elif self._rerun:
            self._publish_again(self._rerun)
        self._entries.save(KEY, pack(self._state), expires=False)
        if self._state.profile.is_retired(self._state.retired):
            self._entries.save(REMINDER, pack(None), expires=True)

    def _changes_no_edge(self, proof: Proof, families: dict[str, Family]) -> bool:
        """But for the run that the edges cite."""
        last = self._state.only_run
        if last is None or self._keep or any(family.has_others for family in families.values()):
            return False
        return (proof.repeats(last) and _is_small(proof)) or proof == last

    def _publish_again(self, proof: Proof) -> None:
        """One run names every read, so no write has `fed_by`."""
        job = self._name
        for kind, citations in (READS, proof.inputs), (WRITES, proof.outputs):
            for dataset, citation in citations.items():
                record = edge_record(kind, job, dataset, self._now, (proof.time, proof.run_id, 0, citation), {}, UNFED)
                self._outputs.append(Output("edges", edge_key(kind, job, dataset), record, "updated"))

    def _opened(self) -> JobEdges:
        if self._edges is None:
            state = self._state
            if state.only_run and state.is_uncounted:
                # Its records are out already, and it had neither siblings nor a window.
                behind = JobEdges(self._name, self._entries, state.retired, 0, self._now, outputs=[])
                behind.count(evidence_of(state.only_run), {})
                behind.publish()
            state.only_run, state.is_uncounted = None, False
            self._edges = JobEdges(self._name, self._entries, state.retired, self._keep, self._now, self._outputs)
        return self._edges


def is_retired(stored: bytes) -> bool:
    state = unpack(stored, _decoder)
    return state.profile.is_retired(state.retired)


def forget(name: Name, entries: Entries) -> list[Output]:
    """Leaves a retired job only its own entry, and any withdrawal that is newer than its retirement."""
    state = entries.load(KEY, _decoder)
    if state is None or not state.profile.is_retired(state.retired):
        return []
    kept = []
    # State from before `methods` existed names a method only if that has spoken of the job.
    for method in sorted({*state.methods, *methods_in(state.profile.heard), "job-event", "start", "manual"}):
        key = b"method " + method.encode()
        if declared := entries.load(key, _method_decoder):
            if max(declared.reads.time, declared.writes.time) > state.retired:
                kept.append(method)
            else:
                entries.delete(key)
    # Retirement has emptied its tables, so it has no pages.
    entries.delete(b"edges")
    output = state.profile.forget(name, state.retired)
    entries.save(KEY, pack(JobState(state.retired, state.profile, methods=tuple(kept))), expires=False)
    return [output] if output else []


def _is_small(proof: Proof) -> bool:
    return len(encode(proof)) <= _PROOF_BYTES
