"""Why a pushed event or request is not taken, and the status that says so."""

from typing import Literal

from streamlineage.reading.senders import Sender
from streamlineage.records.times import format_time

MOST_SENDERS = 200

RefusalKind = Literal["invalid", "too_large", "unavailable", "unauthorized", "forbidden"]
STATUSES: dict[RefusalKind, int] = {
    "invalid": 400,
    "unauthorized": 401,
    "forbidden": 403,
    "too_large": 413,
    "unavailable": 503,
}


class RefusedError(Exception):
    """A pushed request or event that is not accepted, and why."""

    def __init__(self, outcome: RefusalKind, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.outcome = outcome
        self.status = status or STATUSES[outcome]
        self.sender: Sender | None = None
        """Where it is of one event."""

    @property
    def retriable(self) -> bool:
        return self.outcome == "unavailable"


class RefusedPush(Sender):
    """The events of one sender that were refused for one reason."""

    client: str | None
    outcome: RefusalKind
    status: int
    message: str
    """Of the last."""
    count: int
    """A request that is refused whole counts as one."""
    first_time: str
    last_time: str


class RecentRefusals:
    """What this process has refused lately, which leaves no dead letter. One thread adds, and any may read."""

    def __init__(self) -> None:
        self.total = 0
        self._kept: dict[tuple[object, ...], RefusedPush] = {}

    def add(self, refusal: RefusedError, client: str | None, key: str | None, now: int) -> None:
        sender = (refusal.sender or Sender(key=None, producer=None, job=None)).copy()
        sender["key"] = key
        time = format_time(now)
        identity = client, refusal.status, *sender.values()
        before = self._kept.pop(identity, None)
        self._kept[identity] = {
            **sender,
            "client": client,
            "outcome": refusal.outcome,
            "status": refusal.status,
            "message": str(refusal),
            "count": before["count"] + 1 if before else 1,
            "first_time": before["first_time"] if before else time,
            "last_time": time,
        }
        self.total += 1
        if len(self._kept) > MOST_SENDERS:
            del self._kept[next(iter(self._kept))]

    def newest_first(self) -> list[RefusedPush]:
        return list(self._kept.values())[::-1]
