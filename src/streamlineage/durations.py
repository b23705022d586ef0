"""Lengths of time as people write them: `90s`, `12h`, `1h30m`, `30d`. A bare number is seconds."""

import re
from contextlib import suppress
from datetime import timedelta
from typing import Annotated, NamedTuple

from pydantic import BeforeValidator

_UNITS = {"w": 604_800, "d": 86_400, "h": 3600, "m": 60, "s": 1, "ms": 0.001}
_PART = re.compile(r"(\d+(?:\.\d+)?)\s*(ms|[wdhms]|$)\s*")
_MONTHS = re.compile(r"\s*[\d.]+\s*M(\s|$)")
_LONGEST = timedelta(days=36_500)


def parse_duration(given: object) -> timedelta:
    """Parses a length of time, or raises ValueError."""
    if isinstance(given, timedelta):
        return given
    text = str(given).strip().lower()
    parts = _PART.findall(text)
    if not parts or _PART.sub("", text):
        raise ValueError(f"{given!r} is not a length of time such as 90s, 15m, 12h or 30d")
    seconds = sum(float(number) * _UNITS[unit or "s"] for number, unit in parts)
    if seconds > _LONGEST.total_seconds():
        raise ValueError(f"{given!r} is more than 100 years")
    return timedelta(seconds=seconds)


def refuse_months(text: str) -> None:
    """Raises ValueError for a length such as `1M`, which is read as minutes though most people mean months."""
    if _MONTHS.match(text):
        raise ValueError(f"{text[:80]!r} could mean minutes or months: write minutes as 15m, and a month as 31d")


def format_duration(seconds: float) -> str:
    """Formats a length of time in the largest unit that fits, to one decimal."""
    unit = next((unit for unit in "dhm" if seconds >= _UNITS[unit]), "s")
    return f"{round(seconds / _UNITS[unit], 1):g}{unit}"


class Expectation(NamedTuple):
    """The longest that a dataset may go without an update, as its steward gives it in `expect_every`."""

    seconds: int
    on_weekdays: bool


def parse_expectation(text: str) -> Expectation:
    """Parses `26h` or `26h on weekdays`, or raises ValueError. A bare number is refused: nobody means seconds."""
    refuse_months(text)
    words = " ".join(text.lower().split())
    length = words.removesuffix(" on weekdays")
    with suppress(ValueError):
        if length[-1:].isalpha() and (seconds := parse_duration(length).total_seconds()) >= _UNITS["m"]:
            return Expectation(int(seconds), length != words)
    raise ValueError(f"{text[:80]!r} is not a minute or more, written as 15m, 26h, 1w, 31d or 1d on weekdays")


def checked_expectation(text: str) -> str:
    """Returns the text as records hold it, or raises ValueError."""
    parse_expectation(text)
    return " ".join(text.lower().split())


Duration = Annotated[timedelta, BeforeValidator(parse_duration)]
