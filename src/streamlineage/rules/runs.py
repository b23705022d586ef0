"""A run, merged from its events.

Every field is a maximum, a minimum or a union, which is why order and repeats cannot matter.
A *stamp* orders a run's events: the time, then the type's rank, in one integer.
"""

from typing import Any, cast

from msgspec import Struct, field
from msgspec.msgpack import Decoder

from streamlineage.records import structs
from streamlineage.records.decoded import Name
from streamlineage.records.times import NEVER, format_time
from streamlineage.rules import limits
from streamlineage.rules.columns import overlay, shape_of
from streamlineage.rules.entries import Entries, encode
from streamlineage.rules.limits import TooLargeError
from streamlineage.rules.observation import ABORT, COMPLETE, EVENT_TYPES, FAIL, RUNNING, START, Observation, Value
from streamlineage.rules.stamps import rank_of, stamp_of, time_of

_TIMELINE_LENGTH = 50
_TIMELINE_EARLIEST = 10
"""These stay when the timeline is full. The rest are the newest."""
_DIGESTS_PER_STAMP = 16

Stamped = dict[str, tuple[int, Value]]
"""Each fact with the stamp of the event that it came from."""
_UNSET = (0, None)
_TYPES = cast(tuple[structs.EventType, ...], EVENT_TYPES)
_ENDED_AS: dict[int, structs.RunState] = {COMPLETE: "COMPLETE", ABORT: "ABORT", FAIL: "FAIL"}


class Run(Struct, array_like=True, gc=False):
    timeline: dict[int, list[int]] = {}
    """The digests of the events seen at each stamp."""
    newest: list[int] = field(default_factory=lambda: [NEVER] * len(EVENT_TYPES))
    """The newest time of each type of event, by rank."""
    started: int | None = None
    streaming: bool = False
    parents: tuple[str, ...] = ()
    facts: Stamped = {}
    tags: Stamped = {}
    inputs: dict[Name, Stamped] = {}
    outputs: dict[Name, Stamped] = {}
    columns: dict[Name, dict[str, tuple[int, bytes]]] = {}
    """Each output's layers by shape, with their stamps."""
    drops: dict[Name, int] = {}
    """The time of the newest event that drops each."""
    renames: list[tuple[Name, Name]] = []

    def knows(self, event: Observation, digest: int) -> bool:
        """True only for a duplicate. A full timeline cannot know each of its events again."""
        return digest in self.timeline.get(stamp_of(event.time, event.rank), ())

    def add(self, event: Observation, digest: int) -> bool:
        """False if the run is as it was. The event may still be news to its job and its datasets."""
        stamp = stamp_of(event.time, event.rank)
        full = len(self.timeline) >= _TIMELINE_LENGTH or len(self.timeline.get(stamp, ())) >= _DIGESTS_PER_STAMP
        before = encode(self) if full else None
        self._note(stamp, digest)
        self._merge(event, stamp)
        self._check_limits()
        return before is None or encode(self) != before

    def evidence_time(self) -> int:
        """NEVER while the run proves nothing."""
        newest = self.newest
        return max(newest[COMPLETE], newest[RUNNING]) if self.streaming else newest[COMPLETE]

    def outcomes(self) -> list[int]:
        return [rank for rank in (COMPLETE, ABORT, FAIL) if self.newest[rank] != NEVER]

    def state(self, outcomes: list[int]) -> tuple[structs.RunState, int | None]:
        """The state, and the time at which the run ended in it."""
        newest = self.newest
        if not outcomes:
            return ("UNKNOWN" if newest[START] == newest[RUNNING] == NEVER else "RUNNING"), None
        last = max(reversed(outcomes), key=newest.__getitem__)
        retried = last != COMPLETE and newest[START] > newest[last]
        return ("RUNNING", None) if retried else (_ENDED_AS[last], newest[last])

    def record(self, job: Name, run_id: str, now: str) -> structs.Run:
        facts: dict[str, Any] = {name: value for name, (_, value) in self.facts.items()}
        fact = facts.get
        outcomes = self.outcomes()
        state, ended = self.state(outcomes)
        evidence, nominal = self.evidence_time(), fact("nominal_start_time")
        return structs.Run(
            job=structs.Named(namespace=job[0], name=job[1]),
            run_id=run_id,
            reported_job=facts["reported_job"],
            state=state,
            outcomes=[_TYPES[rank] for rank in outcomes],
            conflicting_outcomes=len(outcomes) > 1,
            streaming=self.streaming,
            started_at=None if self.started is None else format_time(self.started),
            ended_at=None if ended is None else format_time(ended),
            evidence_time=None if evidence == NEVER else format_time(evidence),
            nominal_start_time=None if nominal is None else format_time(nominal),
            parent=_described_parent(fact("parent")),
            root=_described_parent(fact("root")),
            scheduler_run_id=fact("scheduler_run_id"),
            tags=_described_tags(self.tags) if self.tags else [],
            inputs=_described_datasets(self.inputs),
            outputs=_described_datasets(self.outputs),
            external_query_id=fact("external_query_id"),
            error=fact("error"),
            producer=fact("producer"),
            job_type=fact("job_type"),
            code_version=fact("code_version"),
            observed_time=now,
            timeline=[
                structs.TimelineEntry(event_time=format_time(time_of(stamp)), event_type=_TYPES[rank_of(stamp)])
                for stamp in sorted(self.timeline)
            ],
        )

    def _merge(self, event: Observation, stamp: int) -> None:
        if event.time > self.newest[event.rank]:
            self.newest[event.rank] = event.time
        if event.rank == START and (self.started is None or event.time < self.started):
            self.started = event.time
        self.streaming |= event.streaming
        if event.parents != self.parents:
            self.parents = tuple(sorted({*self.parents, *event.parents})) if self.parents else event.parents
        _keep_newest(self.facts, event.facts, stamp)
        if event.tags:
            _keep_newest(self.tags, event.tags, stamp)
        for known, named in (self.inputs, event.inputs), (self.outputs, event.outputs):
            for dataset, facts in named.items():
                if dataset not in known:
                    known[dataset] = {}
                if facts:
                    _keep_newest(known[dataset], facts, stamp)
        for dataset, layer in event.columns.items():
            self._add_layer(dataset, layer, stamp)
        for dataset in event.drops:
            self.drops[dataset] = max(event.time, self.drops.get(dataset, NEVER))
        if event.renames:
            self.renames = sorted({*self.renames, *event.renames})

    def _note(self, stamp: int, digest: int) -> None:
        digests = self.timeline.setdefault(stamp, [])
        if len(digests) < _DIGESTS_PER_STAMP:
            digests.append(digest)
        if len(self.timeline) > _TIMELINE_LENGTH:
            del self.timeline[sorted(self.timeline)[_TIMELINE_EARLIEST]]

    def _add_layer(self, dataset: Name, layer: bytes, stamp: int) -> None:
        layers, shape = self.columns.setdefault(dataset, {}), shape_of(layer)
        known = layers.get(shape)
        if known is None or stamp > known[0]:
            layers[shape] = (stamp, layer)
        elif stamp == known[0] and layer != known[1]:
            layers[shape] = (stamp, overlay([known, (stamp, layer)]))

    def _check_limits(self) -> None:
        if (
            datasets := max(len(self.inputs), len(self.outputs), len(self.drops), len(self.renames))
        ) > limits.DATASETS_PER_RUN:
            raise TooLargeError("datasets on one side of the run", datasets, limits.DATASETS_PER_RUN)
        if len(self.parents) > limits.PARENTS_PER_RUN:
            raise TooLargeError("parents of the run", len(self.parents), limits.PARENTS_PER_RUN)
        if len(self.tags) > limits.TAGS_PER_RUN:
            raise TooLargeError("tags of the run", len(self.tags), limits.TAGS_PER_RUN)


_decoder = Decoder(Run)


def run_key(run_id: str) -> bytes:
    return b"run " + run_id.encode()


def load_run(entries: Entries, run_id: str) -> Run | None:
    return entries.load(run_key(run_id), _decoder)


def value_of(facts: Stamped, name: str) -> Value | None:
    return facts.get(name, _UNSET)[1]


def _keep_newest(known: Stamped, facts: dict[str, Value], stamp: int) -> None:
    for name, value in facts.items():
        offered = (stamp, value)
        if name not in known or offered > known[name]:
            known[name] = offered


def _described_parent(parent: Any) -> structs.ParentRun | None:
    if parent is None:
        return None
    run_id, namespace, name = parent
    return structs.ParentRun(run_id=run_id, job=structs.Named(namespace=namespace, name=name) if name else None)


def _described_tags(tags: dict[str, tuple[int, Any]]) -> list[structs.Tag]:
    return [structs.Tag(key=key, value=value) for key in sorted(tags) for value in tags[key][1]]


def _described_datasets(datasets: dict[Name, dict[str, tuple[int, Any]]]) -> list[structs.RunDataset]:
    return [
        structs.RunDataset(
            namespace=namespace,
            name=name,
            version=facts.get("version", _UNSET)[1],
            row_count=facts.get("row_count", _UNSET)[1],
            operation=facts.get("operation", _UNSET)[1],
            failed_checks=list(facts["failed_checks"][1]) if "failed_checks" in facts else [],
        )
        for (namespace, name), facts in sorted(datasets.items())
    ]
