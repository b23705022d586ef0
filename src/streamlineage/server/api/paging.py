"""What the routes that answer a whole question share: a limit on how many run at once, pages, and blind spots."""

import time
from collections.abc import AsyncIterator, Callable, Hashable, Sequence
from threading import Lock
from typing import Annotated, Any, NamedTuple

import msgspec
from fastapi import Depends, Query, Request

from streamlineage.access.grants import Grants
from streamlineage.decisions.results import Answer, BlindSpot, blind_spot
from streamlineage.records.decoded import Row
from streamlineage.records.times import format_time
from streamlineage.server.api.common import Cursor, Limit, cursor_of, position_in
from streamlineage.server.api.concurrency import ConcurrencyLimit
from streamlineage.server.guard import reader
from streamlineage.server.watching.measuring import MeasuredCoverage

AT_ONCE = 2
MOST_WAITING = 50
_ANSWERS_KEPT = 4
_KEPT_SECONDS = 300
_PAGING = "cursor", "limit", "names"

MostNames = Annotated[int, Query(ge=0, le=100_000, description="The most names in one blind spot, or gaps in one row.")]


def few_at_once() -> Callable[..., AsyncIterator[None]]:
    """A dependency that limits how many long questions run. The key comes first, so a stranger delays no one."""
    limit = ConcurrencyLimit(AT_ONCE, "the server is busy with other long questions", MOST_WAITING)

    async def enter(_: Annotated[object, Depends(reader)]) -> AsyncIterator[None]:
        async with limit.taken():
            yield

    return enter


class PageWanted(NamedTuple):
    question: Hashable
    first: int
    limit: int
    names: int

    def of(self, rows: Sequence[Any]) -> Row:
        end = self.first + self.limit
        next_cursor = cursor_of(end) if end < len(rows) else None
        return {"items": rows[self.first : end], "total": len(rows), "next_cursor": next_cursor}


def blind_spots(grants: Grants, found: Sequence[BlindSpot] = (), most_names: int = 0) -> list[Row]:
    """The blind spots as a reply gives them. A restricted role gets one more, whether or not anything is hidden."""
    role = (
        [] if grants.is_unrestricted else blind_spot("restricted", "Your role may hide datasets, jobs or their details")
    )
    return [
        {**spot, "names": spot["names"][:most_names], "more_names": max(0, len(spot["names"]) - most_names)}
        for spot in (*role, *found)
    ]


async def _wanted(request: Request, limit: Limit = 50, cursor: Cursor = None, names: MostNames = 100) -> PageWanted:
    asked = tuple(sorted(pair for pair in request.query_params.multi_items() if pair[0] not in _PAGING))
    first = position_in(cursor, Annotated[int, msgspec.Meta(ge=0)])  # type: ignore[arg-type]
    return PageWanted((request.scope["path"], asked), first or 0, limit, names)


Wanted = Annotated[PageWanted, Depends(_wanted)]


class _KeptAnswer(NamedTuple):
    answer: Answer[Any, Any]
    surveyed_time: str | None
    until: float


class Pages:
    """Keeps the last few long answers, so that their later pages cost nothing and fit the first."""

    def __init__(self) -> None:
        self._kept: dict[Hashable, _KeptAnswer] = {}
        self._lock = Lock()

    def page(
        self,
        grants: Grants,
        wanted: PageWanted,
        measured: MeasuredCoverage | None,
        find: Callable[[], Answer[Any, Any]],
    ) -> Row:
        key, now = (grants, wanted.question), time.monotonic()
        with self._lock:
            self._kept = {other: kept for other, kept in self._kept.items() if kept.until > now}
            kept = self._kept.get(key) if wanted.first else None
        kept = kept or _KeptAnswer(
            find(), format_time(measured.time) if measured else None, time.monotonic() + _KEPT_SECONDS
        )
        page = wanted.of(kept.answer["rows"])
        if page["next_cursor"]:
            with self._lock:
                self._kept.pop(key, None)
                self._kept = dict([*self._kept.items(), (key, kept)][-_ANSWERS_KEPT:])
        spots = blind_spots(grants, kept.answer["blind_spots"], wanted.names)
        return page | {"subject": kept.answer["subject"], "blind_spots": spots, "surveyed_time": kept.surveyed_time}
