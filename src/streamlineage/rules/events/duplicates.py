"""Tells a repeated job event or dataset event from a new one, for the metrics."""

_EVENTS_REMEMBERED = 50

RecentEvents = list[tuple[int, int]]
"""The times and digests of the newest events, to tell duplicates."""


def note_seen(seen: RecentEvents, time: int, digest: int) -> bool:
    """Remembers an event. Returns False if it is a duplicate."""
    if (time, digest) in seen:
        return False
    seen[:] = sorted([*seen, (time, digest)])[-_EVENTS_REMEMBERED:]
    return True
