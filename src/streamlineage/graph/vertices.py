"""All that is stored under one name, and how it points to other names.

A query's time goes mostly to waiting for memory. So a vertex holds its neighbours themselves, and as a key it stands
for itself: following an edge then looks nothing up by name.
"""

from collections.abc import Sequence
from typing import Any

from msgspec import Struct

from streamlineage.graph.parts import Hop, Link, Node
from streamlineage.graph.qualities import Qualities, Step
from streamlineage.rules.events.columns import WHOLE_DATASET

KEPT_SORTED = 16
"""A vertex with at most this many edges on a side has them in order, which spares a query most of its sorting."""
NOTHING: dict[Any, Any] = {}
"""Stands for every empty index of a vertex, of which there are millions. Never change it."""


class Input(Struct, frozen=True, gc=False):
    """A `Source` as it is stored."""

    dataset: "Vertex"
    column: str
    qualities: Qualities
    transformations: tuple[Step, ...]


class Lineage(dict[str, tuple[Input, ...]]):
    """One job's column lineage for one output, by output column. As a key it stands for itself, which is quick."""

    __slots__ = ("job", "output")
    __hash__ = object.__hash__  # type: ignore[assignment]
    __eq__ = object.__eq__

    def __init__(self, job: Node, output: Node) -> None:
        self.job, self.output = job, output

    @property
    def covered(self) -> int:
        """How many single columns it explains."""
        return len(self) - (WHOLE_DATASET in self)


NO_LINEAGE = Lineage(Node("job", "", ""), Node("dataset", "", ""))

Uses = dict[Lineage, tuple[tuple[str, Qualities], ...]]
"""Where one column is used: the output columns that each lineage makes from it, in order."""


class Leg(Struct, gc=False):
    """A `Hop` that leads to a vertex."""

    vertex: "Vertex"
    edge: Link
    superseded: bool = False

    @property
    def node(self) -> Node:
        return self.vertex.name


class Write(Leg, gc=False):
    """From a job to an output, with what its lineage says of that."""

    lineage: Lineage = NO_LINEAGE
    uncovered: Sequence[str | None] = ()
    """The output's columns of which the lineage says nothing. None stands for all."""
    covered: int = 0
    """How many the lineage does explain, if the output's columns are tidy and the edge is not superseded."""


class Vertex(Struct, eq=False, gc=False):
    """Vertices form cycles that the garbage collector does not see, so their owner must `clear` them."""

    name: Node
    is_job: bool
    is_joined: bool
    """It may not stand for itself: a record gives it a symlink, a rename or a DROP, or it is an earlier incarnation."""
    ties: int
    """How many of a job's writes have pairs, and how many of its edges are only inferred."""
    plain_columns: int
    """How many `columns` it has, unless it `is_joined` or `is_odd`."""
    only_write: Write | None
    """Of a job that has one write, with lineage. It holds as long as that covers the output's `plain_columns`."""
    out_of: dict["Vertex", Link]
    into: dict["Vertex", Link]
    lineage: dict["Vertex", Lineage]
    """A job's, by output."""
    uses: dict[str, Uses]
    """The lineage turned round: by this input's column."""
    cited_by: dict[Lineage, int]
    """How often each lineage names it as an input."""
    columns: dict[str, int]
    """Once lineage has named one: how often lineage and the schema name each of its columns."""
    is_odd: bool = False
    """One of those has had a dot or a capital letter."""
    described_by: int = 0
    """How many lineages have it as their output."""
    schema: tuple[str, ...] = ()
    """The column names in its record, so that a query decodes no record."""
    record: bytes | None = None
    inferred_edges: int = 0
    """How many of a job's edges are only inferred."""

    @classmethod
    def blank(cls, name: Node) -> "Vertex":
        return cls(
            name, name.type == "job", name.until != "", 0, 0, None, NOTHING, NOTHING, NOTHING, NOTHING, NOTHING, NOTHING
        )

    @property
    def is_named(self) -> bool:
        """Whether it has a record or an edge, or lineage cites it."""
        return bool(self.record or self.into or self.out_of or self.cited_by)

    def clear(self) -> None:
        self.out_of = self.into = self.lineage = self.uses = self.cited_by = NOTHING
        self.only_write = None

    def sum_up_columns(self) -> None:
        self.plain_columns = 0 if self.is_joined or self.is_odd else len(self.columns)

    def sum_up_writes(self) -> None:
        self.only_write = None
        if self.lineage and len(self.out_of) == 1:
            [(output, edge)] = self.out_of.items()
            if covered := (lineage := self.lineage.get(output, NO_LINEAGE)).covered:
                self.only_write = Write(output, edge, False, lineage, (), covered)


Exits = dict[Vertex, Link] | list[Hop]
"""A node's edges on one side, in order. A dictionary may be the store's own, and must not be changed."""


def as_hops(exits: Exits) -> list[Hop]:
    return exits if isinstance(exits, list) else [Hop(other.name, edge) for other, edge in exits.items()]


def in_order(edges: dict[Vertex, Link]) -> dict[Vertex, Link]:
    return {other: edges[other] for other in sorted(edges, key=_name)}


def _name(vertex: Vertex) -> Node:
    return vertex.name
