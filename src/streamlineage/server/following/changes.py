"""What changed, as each set of grants sees it, and the recent changes that a stream can resume from."""

import secrets
from collections.abc import Collection, Sequence
from threading import Lock
from typing import Any, NamedTuple

from streamlineage.access.grants import Grants
from streamlineage.elements.parts import Node
from streamlineage.graph.model import Graph
from streamlineage.records.decoded import Row
from streamlineage.records.keys import to_json
from streamlineage.records.outcomes import outcome_of

KEPT_CHANGES = 50_000
_OWN_CLOCK = frozenset({"observed_time"})
_ROUTINE = _OWN_CLOCK | {"run_id", "event_time", "dataset_version"}


class ChangeEvent(NamedTuple):
    """One event of the change stream."""

    name: str
    routine: bool
    data: bytes


def node_id(node: Node) -> str:
    parts = node.type, node.namespace, node.name
    return to_json((*parts, node.until) if node.until else parts).decode()


def identified(node: Node) -> Row:
    return {"id": node_id(node), "type": node.type, "namespace": node.namespace, "name": node.name}


def event_for(
    graph: Graph, topic: str, parts: Sequence[str], before: Row | None, after: Row | None
) -> ChangeEvent | None:
    """The event for a change between two redacted records. One that touched only hidden parts gives none."""
    routine = before is not None and after is not None and _alike(before, after, _ROUTINE)
    if before is after or (routine and _alike(before, after, _OWN_CLOCK)):
        return None

    def node(type: str, namespace: str, name: str) -> Row:
        return identified(graph.resolve("job" if type == "job" else "dataset", namespace, name))

    name = topic.removesuffix("s")
    data: Row = {"change": "added" if before is None else "removed" if after is None else "updated"}
    if name == "edge":
        kind = "write" if parts[0] == "job" else "read"
        data |= {"kind": kind, "source": node(*parts[:3]), "target": node(*parts[3:])}
    elif name == "column":
        data |= {"job": node("job", *parts[:2]), "dataset": node("dataset", *parts[2:4]), "column": parts[4]}
    elif name == "run":
        routine = False
        data |= {"job": node("job", *parts[:2]), "run_id": parts[2]}
        data |= {"state": after and after["state"], "outcome": after and outcome_of(after)}
    else:
        data["node"] = node("job" if name == "job" else "dataset", *parts)
    return ChangeEvent(name, routine, _on_one_line(to_json(data | {"routine": routine})))


def _on_one_line(data: bytes) -> bytes:
    """Escapes three line breaks. JSON may hold them as they are, but clients such as httpx end a line at them."""
    for mark in "\x85\u2028\u2029":
        data = data.replace(mark.encode(), b"\\u%04x" % ord(mark))
    return data


def _alike(one: Any, other: Any, but_for: frozenset[str]) -> bool:
    if one == other:
        return True
    if isinstance(one, dict) and isinstance(other, dict) and one.keys() == other.keys():
        return all(name in but_for or _alike(part, other[name], but_for) for name, part in one.items())
    if isinstance(one, list) and isinstance(other, list) and len(one) == len(other):
        return all(_alike(*pair, but_for) for pair in zip(one, other, strict=True))
    return False


class ChangeLog:
    """The recent events of one set of grants. A stream holds only a position in it, so a slow one costs no memory."""

    def __init__(self) -> None:
        self._name = secrets.token_hex(6)
        self._kept = KEPT_CHANGES
        self._events: dict[int, ChangeEvent] = {}
        self.end = 0
        """The position after the newest event."""
        self.last_read = 0
        """The furthest position that a stream has asked for."""

    def add(self, event: ChangeEvent) -> None:
        self._events[self.end] = event
        self._events.pop(self.end - self._kept, None)
        self.end += 1

    def read(self, position: int, most: int) -> list[ChangeEvent] | None:
        """The events from a position on, or None if they are no longer kept."""
        self.last_read = max(self.last_read, position)
        try:
            return [self._events[each] for each in range(position, min(self.end, position + most))]
        except KeyError:
            return None

    def is_abandoned(self) -> bool:
        """Whether every stream that has read it is now too far behind to resume."""
        return self.end - self.last_read > self._kept

    def id_of(self, position: int) -> str:
        return f"{self._name}-{position}"

    def position_of(self, id: str) -> int | None:
        """The position that an event id stands for. None unless it is of this log, and all that followed is kept."""
        name, _, digits = id.partition("-")
        if name != self._name or not digits.isdecimal() or len(digits) > 20:
            return None
        return int(digits) if self.end - self._kept <= int(digits) <= self.end else None


class ChangeLogs:
    """A log for each set of grants that has a stream, or had one lately. The other roles cost nothing."""

    def __init__(self) -> None:
        self._logs: dict[Grants, ChangeLog] = {}
        self.writing = Lock()
        """Held by the feed from choosing the logs until its batch is committed, so that a new log misses nothing."""

    def of(self, grants: Grants) -> ChangeLog:
        """Returns the log of these grants. It may wait for the feed's batch, so do not call it on the event loop."""
        if (log := self._logs.get(grants)) is None:
            with self.writing:
                log = self._logs.setdefault(grants, ChangeLog())
        return log

    def is_kept(self, log: ChangeLog) -> bool:
        return log in list(self._logs.values())

    def in_use(self) -> dict[Grants, ChangeLog]:
        """Drops the abandoned logs, and returns the rest. The feed calls it while it holds `writing`."""
        self._logs = {grants: log for grants, log in self._logs.items() if not log.is_abandoned()}
        return dict(self._logs)

    def keep_only(self, wanted: Collection[Grants]) -> None:
        """The other grants' streams are then told to reload."""
        with self.writing:
            self._logs = {grants: log for grants, log in self._logs.items() if grants in wanted}

    def drop_all(self) -> None:
        """Drops every log, so that each open stream is told to reload."""
        self._logs = {}
