"""The records of the internal topics: an observation or a signal on its way to a fold, or a report to its dataset.

The records of a batch are applied in order of event time, and together only where that hides no change. The graph
would be the same in any order, but its history would depend on where the batches were cut.
"""

from operator import attrgetter
from typing import Any

from msgspec import Raw, Struct
from msgspec.msgpack import Decoder
from msgspec.structs import astuple
from xxhash import xxh3_64_intdigest

from streamlineage.kafka.offsets import RecordSource
from streamlineage.records.keys import BY_DATASET, BY_JOB, to_json
from streamlineage.records.times import NEVER
from streamlineage.rules.datasets.reports import DatasetReport
from streamlineage.rules.dumping import FoldItem
from streamlineage.rules.events.observation import RUNNING, Observation
from streamlineage.rules.events.signals import AnySignal, RosterMember
from streamlineage.rules.events.triggers import UNKNOWN, Trigger
from streamlineage.rules.storage.entries import encode, pack, unpack

_MOST_TOGETHER = 100
"""The most records in a group. It is small because a batch can end only between two groups."""


class InternalRecord(Struct, array_like=True, gc=False):
    """An item on its way to a stateful stage. It is packed only if it has to leave the worker.

    The item itself waits encoded. A batch of decoded items outgrows the processor's cache, which costs more than
    decoding each in its turn.
    """

    source: RecordSource
    together: str | None
    """Records of one key that agree in this may be applied as one group. With None, a record is applied alone."""
    item: Raw
    is_signal: bool = False
    time: int = NEVER
    """That of the event that it came from, if that has one."""
    may_wait: bool = True
    """Whether it may be held back, to be applied with a later record of its group."""
    trigger: Trigger | None = None
    """Of a report."""
    topic: str = ""
    key: bytes = b""
    turn: int = 0
    """Its place among the records that were grouped with it, as they arrived."""

    def packed(self) -> bytes:
        """Returns the value that the internal topic holds."""
        return pack(astuple(self)[:-3])


Group = list[InternalRecord]
"""Records of one key that are applied together."""

_record_decoder = Decoder(InternalRecord)
_item_decoders: dict[str, Decoder[Any]] = {BY_JOB: Decoder(Observation), BY_DATASET: Decoder(DatasetReport)}
_signal_decoder: Decoder[Any] = Decoder(AnySignal)


def addressed(item: FoldItem, source: RecordSource, time: int = NEVER, trigger: Trigger = UNKNOWN) -> InternalRecord:
    """Returns the internal record that carries an item. `source` and `time` are those of its input record."""
    if isinstance(item, DatasetReport):
        key = to_json(item.dataset)
        return InternalRecord(source, "", Raw(encode(item)), False, time, True, trigger, BY_DATASET, key)
    if not isinstance(item, Observation):
        return InternalRecord(source, None, Raw(encode(item)), True, time, True, None, BY_JOB, to_json(item.key()))
    together, hints = item.run_id, item.hints
    if together and hints and (hints.is_internal or hints.is_derived):
        together = f"\0{hints.is_internal, hints.is_derived, hints.is_expired}{together}"
    # As state format 1 encoded it, so that an event from before an upgrade is still known for a duplicate.
    encoded = Raw(encode(item if hints or item.derived else astuple(item)[:-2]))
    time, key = max(time, item.time), to_json(item.job)
    return InternalRecord(source, together, encoded, False, time, _may_wait(item), None, BY_JOB, key)


def unpacked(topic: str, key: bytes, value: bytes) -> InternalRecord:
    """Decodes a record of an internal topic. Raises UnknownFormatError if a newer release wrote it."""
    record = unpack(value, _record_decoder)
    record.topic, record.key = topic, key
    return record


def items_of(group: Group) -> list[tuple[Any, int]]:
    """Decodes each record's item, and gives it with a hash of its content."""
    decode = (_signal_decoder if group[0].is_signal else _item_decoders[group[0].topic]).decode
    return [(decode(record.item), xxh3_64_intdigest(record.item)) for record in group]


def _may_wait(event: Observation) -> bool:
    """Whether an event can change no edge of any job, unless its run is under way. A batch job's START is such."""
    if event.rank >= RUNNING or event.declares or event.derived:
        return False
    return event.hints is None or all(isinstance(signal, RosterMember) for signal in event.hints.signals)


def grouped(arrived: list[InternalRecord]) -> list[Group]:
    """Groups the records of one internal topic that are applied together, and puts the groups in order of time.

    A record that may wait joins the next one of its key, if that is of the same run or is another report. A job event
    is a group of its own, and so is a signal. A group's last record is its newest.
    """
    groups: list[Group] = []
    newest: dict[bytes, Group] = {}
    for turn, record in enumerate(arrived):
        record.turn = turn
    for record in sorted(arrived, key=attrgetter("time")):
        if (group := newest.get(record.key)) and record.together is not None and len(group) < _MOST_TOGETHER:
            last = group[-1]
            if last.together == record.together and (last.may_wait or last.time == record.time):
                record.may_wait &= last.may_wait
                group.append(record)
                continue
        groups.append(group := [record])
        newest[record.key] = group
    groups.sort(key=lambda group: group[-1].time)
    return groups
