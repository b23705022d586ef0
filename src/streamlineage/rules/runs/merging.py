"""Merges a run from its events.

Every field is a maximum, a minimum or a union, which is why order and repeats cannot matter.
A *stamp* orders a run's events: the time, then the type's rank, in one integer.
"""

from copy import deepcopy

from msgspec import Struct, field
from msgspec.msgpack import Decoder
from msgspec.structs import replace

from streamlineage.records import structs
from streamlineage.records.decoded import Name
from streamlineage.records.times import LATEST, NEVER
from streamlineage.rules import limits
from streamlineage.rules.events.columns import overlay, shape_of
from streamlineage.rules.events.hints import Hints, add_feeds, worse_override
from streamlineage.rules.events.observation import (
    ABORT,
    COMPLETE,
    EVENT_TYPES,
    FAIL,
    RUNNING,
    START,
    FactValue,
    Observation,
)
from streamlineage.rules.events.signals import OutcomeOverride, StepInference
from streamlineage.rules.limits import TooLargeError
from streamlineage.rules.metadata.merging import StoredMetadata, merge_metadata
from streamlineage.rules.stamps import stamp_of
from streamlineage.rules.storage.entries import Entries, encode

_TIMELINE_LENGTH = 50
_TIMELINE_EARLIEST = 10
"""How many of the earliest stamps stay when the timeline is full. The others that stay are the newest."""
_DIGESTS_PER_STAMP = 16

Stamped = dict[str, tuple[int, FactValue]]
"""Facts by name, each with the stamp of the event that it came from."""
_UNSET = (0, None)
_ENDED_AS: dict[int, structs.RunState] = {COMPLETE: "COMPLETE", ABORT: "ABORT", FAIL: "FAIL"}
_NO_NEW_VERSION: OutcomeOverride = (
    "moved_nothing",
    "each table that it wrote ended on a version from before it started",
)


class SignalState(Struct, omit_defaults=True, gc=False):
    """What a run has received in signals, and what it has sent. It is stored by field name."""

    parent_override: OutcomeOverride | None = None
    inferences: dict[str, StepInference] = {}
    """The newest inference from the steps of each parent."""
    child_feeds: dict[Name, list[Name]] = {}
    has_too_many_pairs: bool = False
    """Whether its children sent more pairs than can be kept, so that none of them count."""
    first_seen: dict[tuple[Name, str], int] = {}
    """When each version of a dataset was first seen."""
    step: tuple[int, int] = (0, 0)
    """The revision and digest of the last step that it sent."""
    provisional_writes: tuple[int, dict[Name, int]] = field(default_factory=lambda: (0, {}))
    """The revision of its provisional writes, and the digest of the report to each dataset."""


class MergedRun(Struct, array_like=True, gc=False):
    """What is stored of one run."""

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
    hints: Hints | None = None
    signal_state: SignalState | None = None
    worked: int | None = None
    """The time of the newest RUNNING that was not idle. It is None until an idle one has come."""
    snapshot: tuple[int, bytes] | None = None
    """The stamp and datasets of the newest snapshot. They are kept apart, as a newer one replaces them."""
    metadata: dict[Name, StoredMetadata] = {}
    """The metadata that a revocable run gives of its outputs."""

    def knows(self, event: Observation, digest: int) -> bool:
        """Whether the event is known to be a duplicate. Once the timeline is full, a duplicate may be missed."""
        return digest in self.timeline.get(stamp_of(event.time, event.rank), ())

    def add(self, event: Observation, digest: int) -> bool:
        """Merges an event in.

        Returns False if the run is unchanged, though its job or its datasets may still change.
        """
        stamp = stamp_of(event.time, event.rank)
        full = len(self.timeline) >= _TIMELINE_LENGTH or len(self.timeline.get(stamp, ())) >= _DIGESTS_PER_STAMP
        before = encode(self) if full else None
        self._note(stamp, digest)
        self._merge(event, stamp)
        self._check_limits()
        return before is None or encode(self) != before

    def completed_time(self) -> int:
        """Returns the time of its newest COMPLETE or, if it is streaming, of a RUNNING that was not idle.

        Else NEVER.
        """
        newest = self.newest
        if not (self.streaming or (self.hints and self.hints.counts_early)):
            return newest[COMPLETE]
        return max(newest[COMPLETE], newest[RUNNING] if self.worked is None else self.worked)

    def evidence_time(self) -> int:
        """Returns the time at which it completed, or NEVER if it has not or is known to have moved no data."""
        return NEVER if (self.hints or self.signal_state) and self.override() else self.completed_time()

    def own_override(self) -> OutcomeOverride | None:
        """Returns the override from the run's own events, if they show that it moved no data."""
        hints = self.hints
        return worse_override(hints.override, None if hints.shows_work else hints.presumed_override) if hints else None

    def override(self) -> OutcomeOverride | None:
        """Returns the override from its events or from signals, if the run is known to have moved no data."""
        if not (received := self.signal_state):
            return self.own_override()
        override = worse_override(self.own_override(), received.parent_override)
        for inference in received.inferences.values():
            override = worse_override(override, ("failed", inference.failure) if inference.failure else None)
        return override or (_NO_NEW_VERSION if self._made_no_version(received) else None)

    def signals(self) -> SignalState:
        """Returns the signal state for changing, and creates it if there is none."""
        if self.signal_state is None:
            self.signal_state = SignalState()
        return self.signal_state

    def snapshot_event(self) -> Observation | None:
        return _event_decoder.decode(self.snapshot[1]) if self.snapshot else None

    def whole(self) -> "MergedRun":
        """Returns the run with the datasets of its newest snapshot merged in. The result must not be changed."""
        if self.snapshot is None:
            return self
        run, event = deepcopy(replace(self, snapshot=None)), _event_decoder.decode(self.snapshot[1])
        run._merge_datasets(event, self.snapshot[0])
        if run.hints and event.hints:
            add_feeds(run.hints.feeds, event.hints.feeds)
        return run

    def outcomes(self) -> list[int]:
        """Returns the ranks of the terminal event types that it has had."""
        return [rank for rank in (COMPLETE, ABORT, FAIL) if self.newest[rank] != NEVER]

    def state(self, outcomes: list[int]) -> tuple[structs.RunState, int | None]:
        """Returns the run's state and, if it has ended, the time at which it did."""
        newest = self.newest
        if not outcomes:
            return ("UNKNOWN" if newest[START] == newest[RUNNING] == NEVER else "RUNNING"), None
        last = max(reversed(outcomes), key=newest.__getitem__)
        resumed = newest[RUNNING] if self.hints and self.hints.is_retried else NEVER
        retried = last != COMPLETE and max(newest[START], resumed) > newest[last]
        return ("RUNNING", None) if retried else (_ENDED_AS[last], newest[last])

    def _made_no_version(self, received: SignalState) -> bool:
        if not (self.hints and self.hints.ends_on and self.outputs) or self.started is None:
            return False
        versions = self.hints.ends_on
        return all(
            received.first_seen.get((name, versions.get(name, "")), LATEST) <= self.started for name in self.outputs
        )

    def _merge(self, event: Observation, stamp: int) -> None:
        hints = event.hints
        if event.rank == RUNNING and (hints or self.worked is not None):
            self._note_work(event.time, is_idle=bool(hints and hints.is_idle))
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
        if hints and hints.is_snapshot:
            self._keep_snapshot(event, hints, stamp)
            hints = replace(hints, feeds={})
        else:
            self._merge_datasets(event, stamp)
        if hints:
            self.hints = self.hints or Hints()
            self.hints.absorb(hints)
            for dataset, values in event.output_metadata.items() if hints.is_revocable else ():
                reported = {name: value for name, value in values.items() if not name.startswith("checks")}
                merge_metadata(self.metadata.setdefault(dataset, {}), "", stamp, reported)
        for dataset in event.drops:
            self.drops[dataset] = max(event.time, self.drops.get(dataset, NEVER))
        if event.renames:
            self.renames = sorted({*self.renames, *event.renames})

    def _merge_datasets(self, event: Observation, stamp: int) -> None:
        for known, named in (self.inputs, event.inputs), (self.outputs, event.outputs):
            for dataset, facts in named.items():
                if dataset not in known:
                    known[dataset] = {}
                if facts:
                    _keep_newest(known[dataset], facts, stamp)
        for dataset, layer in event.columns.items():
            self._add_layer(dataset, layer, stamp)

    def _note_work(self, time: int, is_idle: bool) -> None:
        if self.worked is None:
            self.worked = self.newest[RUNNING] if is_idle else None
        elif not is_idle:
            self.worked = max(self.worked, time)

    def _keep_snapshot(self, event: Observation, hints: Hints, stamp: int) -> None:
        if event.inputs or event.outputs:
            datasets = Observation(event.job, 0, event.inputs, event.outputs, {}, columns=event.columns)
            datasets.hints = Hints(feeds=hints.feeds)
            offered = stamp, encode(datasets)
            self.snapshot = max(offered, self.snapshot or offered)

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


_decoder = Decoder(MergedRun)
_event_decoder = Decoder(Observation)


def run_key(run_id: str, is_internal: bool = False) -> bytes:
    return (b"internal " if is_internal else b"run ") + run_id.encode()


def load_run(entries: Entries, run_id: str, is_internal: bool = False) -> MergedRun | None:
    return entries.load(run_key(run_id, is_internal), _decoder)


def value_of(facts: Stamped, name: str) -> FactValue | None:
    return facts.get(name, _UNSET)[1]


def _keep_newest(known: Stamped, facts: dict[str, FactValue], stamp: int) -> None:
    for name, value in facts.items():
        offered = (stamp, value)
        if name not in known or offered > known[name]:
            known[name] = offered
