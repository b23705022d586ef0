"""What every decision returns."""

from collections.abc import Iterable
from typing import TypedDict

from streamlineage.records.decoded import Row


class BlindSpot(TypedDict):
    """A reason why the rows may not be the whole truth."""

    kind: str
    message: str
    names: list[str]


class Answer(TypedDict):
    subject: Row
    rows: list[Row]
    blind_spots: list[BlindSpot]


def blind_spot(kind: str, message: str) -> list[BlindSpot]:
    return [{"kind": kind, "message": message, "names": []}]


def blind_spot_at(kind: str, message: str, names: Iterable[str]) -> list[BlindSpot]:
    """Empty where it concerns nothing."""
    found = sorted(set(names))
    return [{"kind": kind, "message": message, "names": found}] if found else []
