"""How the run index finds the runs of one job or dataset in event-time order, so that no request reads them all.

    KIND NAME TIME KEY    the run's state

NAME is a JSON array, so no name is the start of another. What TIME is depends on the kind.
"""

from collections.abc import Iterator, Mapping
from datetime import datetime
from enum import Enum
from typing import Any, NamedTuple

from streamlineage.records.keys import encode_key
from streamlineage.records.outcomes import outcome_of
from streamlineage.records.times import EARLIEST, to_micros

_TIME_BYTES = 8


class Kind(bytes, Enum):
    # By the run's last event.
    JOB = b"J"
    DATASET = b"D"
    # By when it began.
    JOB_FAILURE = b"B"
    READ = b"R"
    STREAMED = b"S"
    FAILED_CHECK = b"F"
    READ_VERSION = b"U"
    ATTEMPT = b"A"
    # By when its output became available.
    WRITE = b"W"
    WRITE_VERSION = b"V"
    RENAME = b"N"


class Listing(NamedTuple):
    kind: Kind
    name: tuple[str, ...]
    """A namespace and a name, and then the version where the kind has one."""

    @property
    def prefix(self) -> bytes:
        return self.kind + encode_key(*self.name)


class Listed(NamedTuple):
    place: bytes
    """What its listing is sorted by."""
    state: str

    @property
    def moment(self) -> bytes:
        return self.place[:_TIME_BYTES]

    @property
    def key(self) -> bytes:
        """The run's, in its topic."""
        return self.place[_TIME_BYTES:]


def before(time: str) -> bytes:
    """Sorts before every place of that time."""
    return (to_micros(datetime.fromisoformat(time)) - EARLIEST).to_bytes(_TIME_BYTES)


def after(time: str) -> bytes:
    return before(time) + b"\xff"


def listings_of(key: bytes, run: Mapping[str, Any]) -> dict[bytes, bytes]:
    """The keys and values that list a run."""
    state = str.encode(run["state"])
    return {kind + encode_key(*name) + time + key: state for kind, name, time in _listings(run)}


def _listings(run: Mapping[str, Any]) -> Iterator[tuple[Kind, tuple[str, ...], bytes]]:
    began = before(run["started_at"] or run["timeline"][0]["event_time"])
    available = run["evidence_time"] and (began if run["streaming"] else before(run["evidence_time"]))
    job, last = (run["job"]["namespace"], run["job"]["name"]), before(run["timeline"][-1]["event_time"])
    yield Kind.JOB, job, last
    if outcome_of(run) == "failed":
        yield Kind.JOB_FAILURE, job, began
    for use in run["inputs"]:
        name = use["namespace"], use["name"]
        yield Kind.DATASET, name, last
        yield Kind.READ, name, began
        if run["streaming"]:
            yield Kind.STREAMED, name, began
        if use["failed_checks"]:
            yield Kind.FAILED_CHECK, name, began
        if use["version"]:
            yield Kind.READ_VERSION, (*name, use["version"]), began
    for use in run["outputs"]:
        name = use["namespace"], use["name"]
        yield Kind.DATASET, name, last
        if not available:
            yield Kind.ATTEMPT, name, began
        else:
            yield Kind.WRITE, name, available
            if use["version"]:
                yield Kind.WRITE_VERSION, (*name, use["version"]), available
            if use["operation"] == "RENAME":
                yield Kind.RENAME, name, available
