"""What a graph is made of. There are millions of these, so they are structs that the garbage collector passes over."""

from typing import Literal

from msgspec import Struct

from streamlineage.graph.qualities import Qualities, Step
from streamlineage.records.times import NEVER

NodeType = Literal["dataset", "job"]


class Node(Struct, frozen=True, order=True, cache_hash=True, gc=False):
    """A dataset or a job. `str` gives `namespace/name`."""

    type: NodeType
    namespace: str
    name: str
    until: str = ""
    """Empty, except on an earlier incarnation of a dataset: the time of the DROP that ended it."""

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"


class Link(Struct, frozen=True, gc=False):
    """An edge record. Times are microseconds since 1970, and what was not observed is None."""

    kind: Literal["read", "write"]
    job: Node
    dataset: Node
    """As the edge names it, which may be an alias or a former name."""
    declared: tuple[tuple[str, int], ...]
    """Each method, with its time."""
    event_time: int | None = None
    run_id: str | None = None
    conflicting_outcomes: bool = False
    fed_by: frozenset[Node] | None = None
    operation: str | None = None
    dataset_version: str | None = None
    code_version: str | None = None
    producer: str | None = None

    @property
    def newest_time(self) -> int:
        """Of its evidence and its declarations."""
        observed = NEVER if self.event_time is None else self.event_time
        return max(observed, *(time for _, time in self.declared)) if self.declared else observed

    def feeds(self, write: "Link") -> bool:
        """Whether this read bears on a write of the same job. A declaration does not say, so it bears on all."""
        return bool(write.fed_by is None or write.declared or self.declared or self.dataset in write.fed_by)


class Hop(Struct, gc=False):
    """An edge, seen from one of its ends."""

    node: Node
    """The other end, with aliases and renames resolved."""
    edge: Link
    superseded: bool = False
    """The edge dates from before this dataset took the name, after a DROP or in a swap."""


class Source(Struct, frozen=True, gc=False):
    """An input of an output column, named as its record names it."""

    dataset: Node
    column: str
    transformations: tuple[Step, ...]
    qualities: Qualities
