"""Which names of the datasets topic are one dataset."""

from collections import defaultdict
from collections.abc import Iterable

from streamlineage.records.decoded import Name


def joined_names(links: Iterable[tuple[Name, Name]]) -> dict[Name, Name]:
    """Maps each linked name to the least name that it is joined with, however indirectly.

    The joins hold for all time. A caller for whom drops matter must apply them itself.
    """
    neighbours = defaultdict(list)
    for one, other in links:
        neighbours[one].append(other)
        neighbours[other].append(one)
    joined: dict[Name, Name] = {}
    for least in sorted(neighbours):
        pending = [least]
        while pending:
            if (name := pending.pop()) not in joined:
                joined[name] = least
                pending += neighbours[name]
    return joined
