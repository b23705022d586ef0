"""What a value is made from, and how that carries through a query.

A *flow* is the set of input columns that bear on a value, each with the step that joins the two. Where the SQL does
not tell, the flow holds a *doubt* instead. Doubts travel like columns, so only those that reach a result are reported.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Literal, NamedTuple

from streamlineage.records.decoded import Name
from streamlineage.sql.effort import STEPS_PER_ORIGIN, spend


class Step(NamedTuple):
    """How an input column bears on an output column, in OpenLineage's words."""

    type: Literal["DIRECT", "INDIRECT", "INFERRED"]
    """INFERRED is ours: the output column is a guess. The subtype is what it would otherwise be."""
    subtype: str
    masking: bool | None = False
    """None where it masks, but the column has another origin that could not be told."""


Lineage = dict[str, dict[tuple[Name, str], set[Step]]]
"""By output column, then by input dataset and column. The output column `*` holds what bears on every row."""


IDENTITY = Step("DIRECT", "IDENTITY")
TRANSFORMATION = Step("DIRECT", "TRANSFORMATION")
AGGREGATION = Step("DIRECT", "AGGREGATION")
FILTER = Step("INDIRECT", "FILTER")
JOIN = Step("INDIRECT", "JOIN")
GROUP_BY = Step("INDIRECT", "GROUP_BY")
SORT = Step("INDIRECT", "SORT")
WINDOW = Step("INDIRECT", "WINDOW")
CONDITIONAL = Step("INDIRECT", "CONDITIONAL")
_STRENGTH = ["IDENTITY", "TRANSFORMATION", "AGGREGATION"]


class Origin(NamedTuple):
    dataset: Name
    column: str | None
    """None, in a relation's `rest`, stands for whichever column is asked for."""
    step: Step = IDENTITY
    is_inferred: bool = False
    """It was taken to go into the column of the same name."""


Flow = frozenset[Origin | str]
"""A string is a doubt: the reason why an origin cannot be told."""
NOTHING: Flow = frozenset()
AMBIGUOUS = "{} may be in more than one table, and no schema tells"
"""In a relation's `rest`, it waits for the name of the column that is asked for."""


class Unlisted(str):
    """A doubt that comes only from not having a table's list of columns. The statement itself was understood."""


def doubt(reason: str) -> Flow:
    return frozenset({reason})


def merged(flows: Iterable[Flow]) -> Flow:
    found: set[Origin | str] = set()
    for flow in flows:
        spend(1 + STEPS_PER_ORIGIN * len(flow))
        found |= flow
    return frozenset(found)


@cache
def then(inner: Step, outer: Step) -> Step:
    """Two steps as one. The outermost indirect step names the pair, and what was masked stays masked."""
    if outer.type == "INDIRECT":
        step = outer
    elif inner.type == "INDIRECT":
        step = inner
    else:
        step = max(inner, outer, key=lambda each: _STRENGTH.index(each.subtype))
    return Step(step.type, step.subtype, inner.masking or outer.masking)


def through(flow: Flow, step: Step) -> Flow:
    spend(STEPS_PER_ORIGIN * len(flow))
    if step == IDENTITY:
        return flow
    return frozenset(
        each if isinstance(each, str) else Origin(each.dataset, each.column, then(each.step, step), each.is_inferred)
        for each in flow
    )


def inferred(flow: Flow) -> Flow:
    return frozenset(each if isinstance(each, str) else each._replace(is_inferred=True) for each in flow)


class Field(NamedTuple):
    name: str | None
    """None where the database makes one up."""
    flow: Flow


@dataclass(frozen=True)
class Relation:
    """A table, or the result of a query."""

    fields: tuple[Field, ...] = ()
    rest: Flow | None = None
    """What any column outside `fields` is made from. None if there is none; only then do positions hold."""
    rows: Flow = NOTHING
    """What decides which rows there are, and their order."""

    def __post_init__(self) -> None:
        origins = len(self.rows) + len(self.rest or ()) + sum([len(each.flow) for each in self.fields])
        spend(STEPS_PER_ORIGIN + 4 * (len(self.fields) + origins))

    @classmethod
    def of_dataset(cls, name: Name, columns: Iterable[str] | None) -> "Relation":
        if columns is None:
            return cls(rest=frozenset({Origin(name, None)}))
        fields = tuple(Field(column, frozenset({Origin(name, column)})) for column in columns)
        spend(2 * STEPS_PER_ORIGIN * len(fields))
        return cls(fields)

    @cached_property
    def by_lower_name(self) -> dict[str, list[Field]]:
        index: dict[str, list[Field]] = {}
        for field in self.fields:
            if field.name:
                index.setdefault(field.name.lower(), []).append(field)
        return index

    def unlisted(self, column: str) -> Flow:
        spend(STEPS_PER_ORIGIN * len(self.rest or ()))
        return frozenset(
            each._replace(column=column) if isinstance(each, Origin) and each.column is None else each
            for each in self.rest or ()
        )

    def hidden(self) -> Flow:
        """What can be said of all the unlisted columns together."""
        if self.rest is None:
            return NOTHING
        spend(STEPS_PER_ORIGIN * len(self.rest))
        told: Flow = frozenset(each for each in self.rest if isinstance(each, Origin) and each.column is not None)
        told |= {each for each in self.rest if isinstance(each, str) and each != AMBIGUOUS}
        if told and told == self.rest:
            return told
        names = sorted({each.dataset[1] for each in self.rest - told if isinstance(each, Origin)})
        of = f" of {', '.join(names)}" if names else ""
        spend(len(of) // 4)
        return told | doubt(Unlisted(f"* stands for columns{of} that are not known"))

    def unnamed(self) -> Flow:
        """The doubt that unlisted columns leave in a result."""
        if self.rest is None:
            return NOTHING
        doubts = frozenset(each for each in self.hidden() if isinstance(each, str))
        return doubts or doubt(Unlisted("* stands for columns that are not known"))

    def everything(self) -> Flow:
        return merged(field.flow for field in self.fields) | self.hidden()

    def with_rows(self, flow: Flow) -> "Relation":
        return replace(self, rows=self.rows | flow)

    def renamed(self, names: list[str]) -> "Relation":
        """Names the first columns by position, as `t(a, b)` does."""
        if not names:
            return self
        if self.rest is not None:
            return Relation(tuple(Field(name, self.hidden()) for name in names), self.hidden(), self.rows)
        missing = doubt("more columns are named than the query gives")
        flows = [field.flow for field in self.fields] + [missing] * len(names)
        return replace(self, fields=(*map(Field, names, flows), *self.fields[len(names) :]))


@dataclass
class Content:
    """What a table or a CTE was filled from."""

    relation: Relation
    inputs: frozenset[Name] = frozenset()
    gaps: frozenset[str] = frozenset()


def doubts_in(flows: Iterable[tuple[str, Flow]]) -> set[str]:
    return {each for _, flow in flows for each in flow if isinstance(each, str)}


def as_lineage(flows: Iterable[tuple[str, Flow]], known: Lineage | None = None) -> Lineage:
    """The lineage of these output columns, added to `known`."""
    lineage = known or {}
    doubted = set()
    for column, flow in flows:
        for each in flow:
            if isinstance(each, str):
                doubted.add(column)
            elif each.column is not None:
                step = each.step._replace(type="INFERRED") if each.is_inferred else each.step
                lineage.setdefault(column, {}).setdefault((each.dataset, each.column), set()).add(step)
    for column, inputs in lineage.items():
        is_doubted = column in doubted or any(step.masking is None for steps in inputs.values() for step in steps)
        for origin, steps in inputs.items():
            # A value that also arrives in the clear is not masked, and one that may do so is not known to be.
            if any(step.subtype in _STRENGTH and step.masking is False for step in steps):
                inputs[origin] = {step._replace(masking=False) for step in steps}
            elif is_doubted:
                inputs[origin] = {step._replace(masking=None) if step.subtype in _STRENGTH else step for step in steps}
    return lineage
