"""Gives a table's name one spelling: of its quotes, its letter case and its levels."""

import re
from functools import cache

from streamlineage.reading.naming.stores import GLUE, StoreKind

_QUOTED = {'"': r'"(?:[^"]|"")+"', "`": r"`(?:[^`]|``)+`", "[": r"\[(?:[^\[\]]|\]\])+\]"}


def usual_table(kind: StoreKind, name: str) -> str:
    levels = [_level(kind, level) for level in _split(kind.quotes, name)]
    if kind.two_levels and len(levels) == 3:
        del levels[0]
    return kind.form(".".join(levels))


def levels_of(kind: StoreKind, name: str) -> list[str]:
    if kind is GLUE and name.startswith("table/"):
        return name.split("/")[1:]
    return _split(kind.quotes, name)


def _split(quotes: str, name: str) -> list[str]:
    """Splits a name into its levels, at each dot that is neither quoted nor escaped as OpenLineage does it."""
    return _level_pattern(quotes).findall(name + ".") or [name]


@cache
def _level_pattern(quotes: str) -> re.Pattern[str]:
    return re.compile("(" + "|".join([*map(_QUOTED.__getitem__, quotes), r"(?:\\.(?!\Z)|[^.])*+"]) + r")\.", re.DOTALL)


def _level(kind: StoreKind, level: str) -> str:
    if level and level[0] in kind.quotes and re.fullmatch(_QUOTED[level[0]], level):
        text = level[1:-1].replace(level[-1] * 2, level[-1])
        if kind.case == "upper" and text != text.upper():
            return level
        level = text.replace(".", r"\.")
    return level if kind.case == "kept" else level.lower() if kind.case == "lower" else level.upper()
