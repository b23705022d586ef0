"""Times are whole microseconds since 1970 inside the program, and one fixed spelling outside it."""

import time
from datetime import UTC, datetime, timedelta
from functools import lru_cache

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MICROSECOND = timedelta(microseconds=1)
EARLIEST = (datetime.min.replace(tzinfo=UTC) - EPOCH) // MICROSECOND
LATEST = (datetime.max.replace(tzinfo=UTC) - EPOCH) // MICROSECOND
NEVER = EARLIEST - 1
"""A time before any that an event can have. It stands for no time at all."""

HOUR_MICROS = 3_600_000_000

_NAIVE_EPOCH = EPOCH.replace(tzinfo=None)


def now_micros() -> int:
    return time.time_ns() // 1000


def to_micros(moment: datetime) -> int:
    """Returns microseconds since 1970. A time without an offset is taken as UTC."""
    return (moment - (EPOCH if moment.tzinfo else _NAIVE_EPOCH)) // MICROSECOND


def micros(time: str) -> int:
    """Reads a time as `format_time` spells it."""
    moment = datetime.fromisoformat(time)
    return (moment - (EPOCH if moment.tzinfo else _NAIVE_EPOCH)) // MICROSECOND


@lru_cache(maxsize=4096)
def format_time(micros: int) -> str:
    return (_NAIVE_EPOCH + MICROSECOND * micros).isoformat(timespec="microseconds") + "Z"
