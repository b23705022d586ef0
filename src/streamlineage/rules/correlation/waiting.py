"""Holds the events of a run that do not show its job until another event does, and then sends them to that job."""

from msgspec import Struct, field
from msgspec.msgpack import Decoder
from xxhash import xxh3_128_digest

from streamlineage.records.decoded import Name
from streamlineage.rules import limits
from streamlineage.rules.events.observation import Observation
from streamlineage.rules.events.signals import EventWithoutJob, JobOfRun
from streamlineage.rules.limits import TooLargeError
from streamlineage.rules.storage.entries import Entries
from streamlineage.rules.storage.tables import Page, PagedTable, save_entry

_KEY = b"waiting"
_Events = Page[tuple[bytes], bytes]
"""The encoded events, by their hashes."""


class _WaitingState(Struct, array_like=True, gc=False):
    jobs: list[Name] = []
    events: _Events = field(default_factory=Page)


_decoder = Decoder(_WaitingState)
_events_decoder = Decoder(_Events)
_event_decoder = Decoder(Observation)


def fold_waiting(signal: EventWithoutJob | JobOfRun, entries: Entries) -> list[Observation]:
    """Stores an event or a job of the run. Returns the events that can now be sent to a job."""
    state = entries.load(_KEY, _decoder) or _WaitingState()
    events = PagedTable(state.events, b"events", entries, _events_decoder, expires=True)
    if isinstance(signal, EventWithoutJob):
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
