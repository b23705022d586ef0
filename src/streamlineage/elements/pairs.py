"""Whether a read feeds a write whose pairs do not list it.

That depends only on who reports each of the two edges, and on which of them gave pairs. A job's edges have few such
combinations, so a traversal settles it for a whole group of edges at once.
"""

from typing import NamedTuple

from streamlineage.rules.edges.published import INFERRED

RUNS = None
"""Stands beside the methods of declaration, which may be any text."""
_MANUAL = "manual"


class Reporters(NamedTuple):
    """Who says that an edge exists: the runs, and each method but `inferred`, since a guess overrules nothing."""

    paired: frozenset[str | None]
    """Those that list the reads which feed it. Empty on a read."""
    unpaired: frozenset[str | None]

    @classmethod
    def of(cls, everyone: set[str | None], paired: set[str | None]) -> "Reporters":
        return cls(frozenset(paired - {INFERRED}), frozenset(everyone - paired - {INFERRED}))


def feeds_unlisted(read: Reporters, write: Reporters) -> bool:
    if not read.unpaired:
        return False  # It is only inferred.
    if not write.paired:
        return bool(write.unpaired)  # A write that is only inferred is fed by what it lists.
    if _MANUAL in read.unpaired and _MANUAL in write.unpaired:
        return True
    if read.unpaired & write.paired:
        return False  # Someone knows both, and left this read out.
    # A declared read that no pairs speak of may feed anything. Otherwise it would lead nowhere.
    return bool(write.unpaired) or read.unpaired != {RUNS}
