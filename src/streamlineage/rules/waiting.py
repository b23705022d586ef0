"""The events of one run that do not show which job it is. They wait here for one that does, and then go to that job."""

from msgspec import Struct, field
from msgspec.msgpack import Decoder
from xxhash import xxh3_128_digest

from streamlineage.records.decoded import Name
from streamlineage.rules import limits
from streamlineage.rules.entries import Entries
from streamlineage.rules.limits import TooLargeError
from streamlineage.rules.observation import Observation
from streamlineage.rules.signals import Placement, Unplaced
from streamlineage.rules.tables import Node, Table, save_entry

_KEY = b"waiting"
_Events = Node[tuple[bytes], bytes]
"""Each by its hash."""


class _WaitingState(Struct, array_like=True, gc=False):
    jobs: list[Name] = []
    events: _Events = field(default_factory=Node)


_decoder = Decoder(_WaitingState)
_events_decoder = Decoder(_Events)
_event_decoder = Decoder(Observation)


def fold_waiting(signal: Unplaced | Placement, entries: Entries) -> list[Observation]:
    state = entries.load(_KEY, _decoder) or _WaitingState()
    events = Table(state.events, b"events", entries, _events_decoder, expires=True)
    if isinstance(signal, Unplaced):
        if events.get(key := (xxh3_128_digest(signal.event),)):
            return []
        events.put(key, signal.event)
        due = [(signal.event, job) for job in state.jobs]
    elif signal.job in state.jobs:
        return []
    else:
        state.jobs = sorted([*state.jobs, signal.job])
        due = [(event, signal.job) for _, event in events.scan()]
    if (count := max(len(state.jobs), events.count((b"",), (b"\xff" * 17,)))) > limits.WAITING_PER_RUN:
        raise TooLargeError("events of one run that do not show its job", count, limits.WAITING_PER_RUN)
    save_entry(entries, _KEY, state, [events], expires=True)
    return [_sent_to(job, event) for event, job in due]


def _sent_to(job: Name, encoded: bytes) -> Observation:
    event = _event_decoder.decode(encoded)
    event.job, event.hinted().is_derived = job, True
    return event
