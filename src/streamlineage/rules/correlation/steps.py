"""Compares the runs of one parent, its *steps*, to infer what their own events leave out. `Hints` gives the roles.

- A wrapper failed if a step that failed within its time had the same inputs, and no output but the wrapper's. The
  step's failure may be stamped a moment after the wrapper's end.
- A borrower read what a lender did, if it lies within that lender's time. Of several, it is the one that ends first.
- Otherwise it read what the last write before it did, if that went only to temporary places which no step reads.

A parent can have any number of steps, so each is found through an index, and a new one costs only its neighbours.
"""

from collections.abc import Iterator

from msgspec import Struct, field
from msgspec.msgpack import Decoder
from xxhash import xxh3_128_hexdigest

from streamlineage.records.decoded import Name
from streamlineage.records.times import LATEST, NEVER
from streamlineage.rules import limits
from streamlineage.rules.events.signals import AnySignal, FinishedStep, StepInference
from streamlineage.rules.limits import TooLargeError
from streamlineage.rules.storage.entries import Entries, encode, pack
from streamlineage.rules.storage.tables import Page, PagedTable, save_entry

_KEY = b"steps"
_FAILED, _WRAPPERS, _LENDERS, _BORROWERS, _WRITERS, _STAGING, _READING_STAGED = range(7)
_StepKey = tuple[int, str, int, str]
"""A key of the index: the kind, a group within it, a time, and a step's id."""

_LATE_FAILURE_MICROS = 1_000_000
_INNER_FAILURE = "a step within it failed"
_LENT = "another step of the application only read it, and this write lay within that step's time"
_STAGED = "it went to a temporary place that nothing was seen to read, and this was the application's next write"


class _StepsState(Struct, array_like=True, gc=False):
    index: Page[_StepKey, None] = field(default_factory=Page)
    scales: list[int] = []
    """The bit lengths of the durations of wrappers and lenders, which the index groups them by."""


class _StoredStep(Struct, array_like=True, gc=False):
    step: FinishedStep
    inference: StepInference


_decoder = Decoder(_StepsState)
_index_decoder = Decoder(Page[_StepKey, None])
_step_decoder = Decoder(_StoredStep)


def fold_step(step: FinishedStep, entries: Entries) -> list[AnySignal]:
    """Adds a step to those of its parent. Returns a signal for each run whose inference changed."""
    return _Steps(entries).add(step)


class _Steps:
    def __init__(self, entries: Entries) -> None:
        self._entries = entries
        self._state = entries.load(_KEY, _decoder) or _StepsState()
        self._index = PagedTable(self._state.index, b"index", entries, _index_decoder, expires=True)
        self._looked_at = 0

    def add(self, step: FinishedStep) -> list[AnySignal]:
        identity = _digest((step.job, step.run_id))
        known, affected = self._load(identity), {identity}
        if known:
            if known.step.revision >= step.revision:
                return []
            affected.update(self._affected_by(known.step))
            for row in _rows(known.step, identity):
                self._index.remove(row)
        empty = StepInference(step.job, step.run_id, step.parent, 0, None, {})
        self._save(identity, _StoredStep(step, known.inference if known else empty))
        for row in _rows(step, identity):
            self._index.put(row, None)
        if step.is_wrapper or step.is_lender:
            self._state.scales = sorted({*self._state.scales, _scale(step)})
        affected.update(self._affected_by(step))
        inferences: list[AnySignal] = [inference for each in sorted(affected) if (inference := self._infer(each))]
        save_entry(self._entries, _KEY, self._state, [self._index], expires=True)
        return inferences

    def _affected_by(self, step: FinishedStep) -> Iterator[str]:
        """Yields the ids of the steps whose inferences may depend on this one."""
        if step.has_failed:
            yield from self._started_before(_WRAPPERS, step.start, step.start)
        if step.is_lender:
            yield from self._between(_BORROWERS, step.start, step.end)
        if step.outputs:
            yield from self._borrowers_after(step.end)
        for name in set(step.temporary).intersection(step.inputs):
            for (_, _, end, _), _ in self._index.items(*_group(_STAGING, name)):
                yield from self._borrowers_after(end)

    def _infer(self, identity: str) -> StepInference | None:
        """Works out a step's inference again, and returns it only if it has changed."""
        if (known := self._load(identity)) is None:
            return None
        step, last = known.step, known.inference
        failure = _INNER_FAILURE if step.is_wrapper and self._wraps_a_failure(step, identity) else None
        inferred = (self._lent_to(step) or self._staged_for(step, identity)) if step.is_borrower else {}
        if (failure, inferred) == (last.failure, last.inferred):
            return None
        known.inference = StepInference(step.job, step.run_id, step.parent, last.revision + 1, failure, inferred)
        self._save(identity, known)
        return known.inference

    def _wraps_a_failure(self, outer: FinishedStep, identity: str) -> bool:
        return any(
            inner.end <= outer.end + (_LATE_FAILURE_MICROS if inner.start < outer.end else 0)
            and inner.inputs == outer.inputs
            and set(inner.outputs) <= set(outer.outputs)
            for inner in self._steps(
                [each for each in self._between(_FAILED, outer.start, outer.end) if each != identity]
            )
        )

    def _lent_to(self, step: FinishedStep) -> dict[Name, str]:
        around = self._steps(list(self._started_before(_LENDERS, step.start, step.end)))
        lenders = [each for each in around if each.end >= step.end]
        first_end = min((lender.end for lender in lenders), default=None)
        return dict.fromkeys(sorted({name for each in lenders if each.end == first_end for name in each.inputs}), _LENT)

    def _staged_for(self, step: FinishedStep, identity: str) -> dict[Name, str]:
        earlier = (row for row, _ in self._index.backwards((_WRITERS,), (_WRITERS, "", step.start + 1)))
        last = next((row[3] for row in earlier if row[3] != identity), None)
        for writer in self._steps([last] if last else []):
            if _is_staging(writer) and not any(self._index.count(*_group(_READING_STAGED, n)) for n in writer.outputs):
                return dict.fromkeys(writer.inputs, _STAGED)
        return {}

    def _borrowers_after(self, end: int) -> list[str]:
        """Returns the borrowers whose last earlier write may be one that ended then.

        A borrower of no duration is itself a write.
        """
        later = self._index.onwards((_WRITERS, "", end + 1), (_WRITERS + 1,))
        return self._between(_BORROWERS, end, next((row[2] for row, _ in later), LATEST))

    def _started_before(self, kind: int, start: int, end: int) -> Iterator[str]:
        """Yields the id of every step of the kind whose time holds this span, and a few more."""
        for scale in self._state.scales:
            yield from self._between(kind, end - (1 << scale), start, str(scale))

    def _between(self, kind: int, first: int, last: int, group: str = "") -> list[str]:
        return [row[3] for row, _ in self._index.items((kind, group, first), (kind, group, last + 1))]

    def _steps(self, identities: list[str]) -> list[FinishedStep]:
        return [known.step for identity in identities if (known := self._load(identity))]

    def _load(self, identity: str) -> _StoredStep | None:
        self._looked_at += 1
        if self._looked_at > limits.STEPS_COMPARED:
            raise TooLargeError("runs of one parent that bear on each other", self._looked_at, limits.STEPS_COMPARED)
        return self._entries.load(b"step " + identity.encode(), _step_decoder)

    def _save(self, identity: str, stored: _StoredStep) -> None:
        self._entries.save(b"step " + identity.encode(), pack(stored), expires=True)


def _rows(step: FinishedStep, identity: str) -> Iterator[_StepKey]:
    if step.has_failed:
        yield _FAILED, "", step.start, identity
    if step.is_wrapper:
        yield _WRAPPERS, str(_scale(step)), step.start, identity
    if step.is_lender:
        yield _LENDERS, str(_scale(step)), step.start, identity
    if step.is_borrower:
        yield _BORROWERS, "", step.start, identity
    if step.outputs and not step.has_failed:
        yield _WRITERS, "", step.end, identity
    if _is_staging(step):
        yield from ((_STAGING, _digest(name), step.end, identity) for name in step.outputs)
    for name in set(step.temporary).intersection(step.inputs):
        yield _READING_STAGED, _digest(name), 0, identity


def _is_staging(step: FinishedStep) -> bool:
    return bool(step.inputs and step.outputs) and set(step.outputs) <= set(step.temporary)


def _group(kind: int, dataset: Name) -> tuple[_StepKey, _StepKey]:
    return (kind, _digest(dataset), NEVER, ""), (kind, _digest(dataset), LATEST + 1, "")


def _scale(step: FinishedStep) -> int:
    return (step.end - step.start).bit_length()


def _digest(value: object) -> str:
    return xxh3_128_hexdigest(encode(value))
