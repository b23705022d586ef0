"""Times as exports and spreadsheets spell them. One that can be read in two ways is refused, not guessed."""

import re
from datetime import UTC, datetime, tzinfo
from typing import Literal

from dateutil import parser

from streamlineage.reading.problems import quoted
from streamlineage.records.times import EARLIEST, LATEST, to_micros

DateOrder = Literal["day-first", "month-first"]

_SINCE_1970 = re.compile(r"(\d{10})(?:\.(\d+)|((?:\d{3}){1,3}))?")
_YEAR_LAST = re.compile(r"(?<![\d:./-])(\d\d?)[/.-] ?(\d\d?)[/.-] ?(?:\d{4}|\d\d)\b")
_CLOCK = re.compile(r"\d:\d\d|\d ?[ap]m\b|^\d{8}T?\d{4}", re.IGNORECASE)
# dateutil reads UTC+2 as POSIX does, two hours west. People mean east.
_BEFORE_OFFSET = re.compile(r"(?:UTC|GMT) ?(?=[+-]\d)")
_TWO_DEFAULTS = datetime(2000, 1, 1), datetime(2004, 3, 3)


def read_moment(text: str, zone: tzinfo = UTC, order: DateOrder | None = None) -> int:
    """Reads a time as microseconds since 1970. `zone` is for one without an offset. A ValueError says what to do."""
    if count := _SINCE_1970.fullmatch(text):
        return int(count[1] + (count[2] or count[3] or "").ljust(6, "0")[:6])
    try:
        moment = datetime.fromisoformat(text) if _CLOCK.search(text) else None
    except ValueError:
        moment = _spelled_out(text, zone, order)
    if moment is None:
        raise ValueError(f"{quoted(text)} is not a date with a time of day: write it like 2026-01-05 14:30:00")
    micros = to_micros(moment if moment.tzinfo else moment.replace(tzinfo=zone))
    if not EARLIEST <= micros <= LATEST:
        raise ValueError(f"{quoted(text)} is outside the years 1 to 9999")
    return micros


def _spelled_out(text: str, zone: tzinfo, order: DateOrder | None) -> datetime:
    day_first = False
    if numbers := _YEAR_LAST.search(text):
        first, second = int(numbers[1]), int(numbers[2])
        if order is None and first != second and max(first, second) <= 12:
            raise ValueError(f"{quoted(text)} can be read in two ways: pass --date-order day-first or month-first")
        day_first = first > 12 if order is None else order == "day-first"
        if (second if day_first else first) > 12:
            raise ValueError(f"{quoted(text)} is no date" + (f" when read {order}" if order else ""))
    unknown: list[str] = []

    def named_zone(name: str | None, offset: int | None) -> tzinfo | int:
        if name and offset is None:
            unknown.append(name)
        return zone if offset is None else offset

    try:
        # dateutil fills a missing year, month or day from the default, so two of them show up such a gap.
        moment, again = (
            parser.parse(_BEFORE_OFFSET.sub("", text[:100]), default=default, dayfirst=day_first, tzinfos=named_zone)
            for default in _TWO_DEFAULTS
        )
        own_name = moment.tzname()
        moment.utcoffset()  # Raises for an offset of a day or more.
    except (ValueError, OverflowError):
        raise ValueError(f"{quoted(text)} is not a time: write it like 2026-01-05 14:30:00") from None
    if moment != again:
        raise ValueError(f"{quoted(text)} has no whole date: write it like 2026-01-05 14:30:00")
    if unknown and unknown[0] != own_name:
        raise ValueError(f"{quoted(text)} is in the zone {unknown[0]}: name it with --timezone, as in Europe/Paris")
    return moment
