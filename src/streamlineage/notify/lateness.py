"""Turns successive answers of `late` into one notification for each root cause, and one when it has cleared.

Each must outlast `settle`, so a load that fails and is soon retried notifies nobody. An answer that judged nothing,
because our own processor was behind, changes nothing.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from msgspec import Struct

from streamlineage.decisions.results import RootCause
from streamlineage.notify.config import NotificationKind, Rule, addressees
from streamlineage.notify.dependents import LISTED
from streamlineage.notify.memory import MemorySection, Writes
from streamlineage.notify.news import News, news_id
from streamlineage.records.decoded import Name, name_of


class LateLook(NamedTuple):
    """What was late at one time."""

    time: int
    causes: Sequence[RootCause]
    last_updated: Mapping[Name, str | None]
    """Of the datasets in `Lateness.watched`."""


class Incident(Struct, array_like=True):
    """A root cause, from when it is first listed until it has cleared."""

    noticed: int
    cause: dict[str, Any]
    """Its fields as they were told, or as they are until then."""
    told: list[str] = []
    """The webhooks."""
    to_clear: list[str] = []
    gone: int | None = None
    """Since when it has not been listed."""


AddressedNews = tuple[News, dict[str, Any], list[str]]
"""With what lies downstream, and the webhooks."""


class Lateness:
    def __init__(self, rules: Sequence[Rule], settle_micros: int, prefix: str, writes: Writes) -> None:
        self._rules, self._settle, self._prefix = rules, settle_micros, prefix
        self.incidents: MemorySection[Incident] = MemorySection("late", Incident, writes)

    def watched(self) -> list[Name]:
        """The datasets that the known causes should have written."""
        return [name_of(incident.cause["dataset"]) for key in self.incidents if (incident := self.incidents.get(key))]

    def observe(self, look: LateLook) -> list[AddressedNews]:
        listed = {cause["id"].encode(): cause for cause in look.causes}
        found = [news for key, cause in listed.items() if (news := self._raise(key, cause, look.time))]
        behind = {name_of(row) for cause in look.causes for row in cause["datasets"] if row["status"] != "stale"}
        for key in [key for key in self.incidents if key not in listed]:
            incident = self.incidents.get(key)
            assert incident
            # A cause that turns out to lie further upstream has not cleared.
            is_moved = incident.to_clear and name_of(incident.cause["dataset"]) in behind
            if not is_moved and (news := self._clear(key, incident, look)):
                found.append(news)
        return found

    def _raise(self, key: bytes, cause: RootCause, now: int) -> AddressedNews | None:
        known = self.incidents.get(key) or Incident(now, {})
        fields = {name: value for name, value in cause.items() if name != "datasets"}
        incident = Incident(
            known.noticed, known.cause if known.told or known.to_clear else fields, known.told, known.to_clear
        )
        new: list[str] = []
        if known.noticed + self._settle <= now:
            names = [name_of(cause["job"]), name_of(cause["dataset"]), *map(name_of, cause["datasets"])]
            new = [webhook for webhook in addressees(self._rules, "late.raised", names) if webhook not in known.told]
            incident.told = sorted([*known.told, *new])
            incident.to_clear = sorted({*known.to_clear, *addressees(self._rules, "late.cleared", names)})
        if incident != known:
            self.incidents.put(key, incident)
        if not new:
            return None
        nodes = [
            {field: dict(row)[field] for field in ("type", "namespace", "name", "depth", "status")}
            for row in cause["datasets"][:LISTED]
        ]
        news = self._news("late.raised", key, incident, now, {"cause": fields})
        return news, {"count": len(cause["datasets"]), "nodes": nodes}, new

    def _clear(self, key: bytes, incident: Incident, look: LateLook) -> AddressedNews | None:
        if incident.gone is None:
            incident.gone = look.time
            self.incidents.put(key, incident)
        if (incident.told or incident.to_clear) and look.time < incident.gone + self._settle:
            return None
        self.incidents.discard(key)
        if not incident.to_clear:
            return None
        updated = look.last_updated.get(name_of(incident.cause["dataset"]))
        details = {
            "cause": incident.cause,
            "updated_at": updated if (updated or "") > incident.cause["since"] else None,
        }
        return (
            self._news("late.cleared", key, incident, look.time, details),
            {"count": 0, "nodes": []},
            incident.to_clear,
        )

    def _news(self, kind: NotificationKind, key: bytes, incident: Incident, now: int, details: dict[str, Any]) -> News:
        return News(news_id(kind, key, f"{self._prefix} {incident.cause['since']}"), kind, now, [], details)
