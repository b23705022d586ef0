"""Nodes, edges and column sources. An answer may hold many, so they are structs that the garbage collector skips."""

from typing import Literal

from msgspec import Struct

from streamlineage.elements.pairs import RUNS, Reporters, feeds_unlisted
from streamlineage.elements.qualities import Qualities, ReportedTransformation
from streamlineage.records.times import NEVER
from streamlineage.rules.edges.published import INFERRED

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


class EdgeRecord(Struct, frozen=True, gc=False):
    """What the graph uses of an edge's record. Times are microseconds since 1970, and what was not observed is None."""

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
    """The reads that feed a write, by its runs. None if they gave no pairs."""
    operation: str | None = None
    dataset_version: str | None = None
    code_version: str | None = None
    producer: str | None = None
    declared_feeds: tuple[tuple[str, frozenset[Node]], ...] = ()
    """The same as `fed_by`, for each method that gave pairs."""
    inference: str | None = None
    """The reason of its declaration with the method `inferred`."""

    @property
    def newest_time(self) -> int:
        """The time of its run or of its declarations, whichever is newest."""
        observed = NEVER if self.event_time is None else self.event_time
        return max(observed, *(time for _, time in self.declared)) if self.declared else observed

    @property
    def is_inferred(self) -> bool:
        """Whether nothing but an inference says that it exists."""
        return self.event_time is None and len(self.declared) == 1 and self.declared[0][0] == INFERRED

    @property
    def has_pairs(self) -> bool:
        return self.fed_by is not None or bool(self.declared_feeds)

    @property
    def paired_reads(self) -> frozenset[Node]:
        """The reads that a run or a declaration lists as feeding this write."""
        return (self.fed_by or frozenset()).union(*(reads for _, reads in self.declared_feeds))

    @property
    def reporters(self) -> Reporters:
        everyone: set[str | None] = {method for method, _ in self.declared}
        paired: set[str | None] = {method for method, _ in self.declared_feeds}
        if self.event_time is not None:
            everyone.add(RUNS)
        if self.fed_by is not None:
            paired.add(RUNS)
        return Reporters.of(everyone, paired)

    def feeds(self, write: "EdgeRecord") -> bool:
        """Whether this read bears on a write of the same job, by all that runs and declarations say of the two."""
        if write.fed_by is None and not (write.declared or self.declared):
            return True
        return self._is_listed(write) or feeds_unlisted(self.reporters, write.reporters)

    def feeds_by_inference(self, write: "EdgeRecord") -> bool:
        """Whether it feeds the write only because an inference says so. Each of the two may still be observed."""
        listing = [method for method, reads in write.declared_feeds if self.dataset in reads]
        if listing != [INFERRED] or self.dataset in (write.fed_by or ()):
            return False
        return not feeds_unlisted(self.reporters, write.reporters)

    def _is_listed(self, write: "EdgeRecord") -> bool:
        return self.dataset in (write.fed_by or ()) or any(self.dataset in reads for _, reads in write.declared_feeds)


class Neighbour(Struct, gc=False):
    """The node at an edge's other end, with that edge."""

    node: Node
    """The graph resolves its aliases and renames. A Reader gives it as the edge names it."""
    edge: EdgeRecord
    superseded: bool = False
    """The edge dates from before this dataset took the name, after a DROP or in a swap."""


class SourceColumn(Struct, frozen=True, gc=False):
    """An input of an output column, named as its record names it."""

    dataset: Node
    column: str
    transformations: tuple[ReportedTransformation, ...]
    qualities: Qualities


SourcesByColumn = dict[str, tuple[SourceColumn, ...]]
"""One job's column lineage for one output, by output column."""
