"""A stamp puts events in order with one integer: by time, and at equal times by the rank of their type."""

_RANK_BITS = 3

DAY = 24 * 3600 * 1_000_000 << _RANK_BITS
"""The distance between two stamps that are a day apart."""


def stamp_of(time: int, rank: int) -> int:
    return time << _RANK_BITS | rank


def time_of(stamp: int) -> int:
    return stamp >> _RANK_BITS


def rank_of(stamp: int) -> int:
    return stamp % (1 << _RANK_BITS)


def day_of(stamp: int) -> int:
    return stamp // DAY
