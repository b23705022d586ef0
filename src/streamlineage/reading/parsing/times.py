"""Reads times and run ids, in the spellings that producers use."""

import re
from datetime import datetime
from uuid import UUID

from dateutil.parser import isoparse

from streamlineage.records.times import EARLIEST, LATEST, to_micros

_LEAP_SECOND = re.compile(r"(?<=T\d\d:\d\d:)60(?:[.,]\d+)?")
_UUID_SPELLING = re.compile(r"(?:urn:uuid:)?\{?([0-9a-f]{8}(?:-?[0-9a-f]{4}){3}-?[0-9a-f]{12})\}?")


def read_time(text: str) -> int | None:
    """Returns microseconds since 1970, or None if this is no ISO 8601 time within the years 1 to 9999 in UTC."""
    if text.isdigit() and len(text) > len("20260105"):
        # Python would take some counts of milliseconds for a date in the 1700s.
        return None
    try:
        moment = datetime.fromisoformat(text)
    except ValueError:
        try:
            moment = isoparse(_LEAP_SECOND.sub("59.999999", text[:100].partition("[")[0].strip().upper()))
        except (ValueError, OverflowError):
            return None
    micros = to_micros(moment)
    return micros if EARLIEST <= micros <= LATEST else None


def read_run_id(text: str) -> str:
    """Returns a run id as it is, except that a UUID gets its usual spelling."""
    if len(text) == 36 and text.islower():
        return text
    spelled = _UUID_SPELLING.fullmatch(text.lower())
    return str(UUID(spelled[1])) if spelled else text
