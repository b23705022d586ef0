"""What a value is made from, and how that carries through a query.

A *flow* is the set of input columns that bear on a value, each with the transformation between the two. Where
the SQL does not tell, the flow holds a *doubt* instead. Doubts travel like columns, so only those that reach a
result are reported.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Literal, NamedTuple

from streamlineage.records.decoded import Name
from streamlineage.sql.effort import STEPS_PER_ORIGIN, spend


class SqlTransformation(NamedTuple):
    """How an input column bears on an output column, in OpenLineage's words."""

    type: Literal["DIRECT", "INDIRECT", "INFERRED"]
    """INFERRED is ours: the output column is a guess. The subtype is what it would otherwise be."""
    subtype: str
    masking: bool | None = False
    """None where it masks, but the column has another origin that could not be told."""


SqlLineage = dict[str, dict[tuple[Name, str], set[SqlTransformation]]]
"""By output column, then by input dataset and column. The output column `*` holds what bears on every row."""


IDENTITY = SqlTransformation("DIRECT", "IDENTITY")
TRANSFORMATION = SqlTransformation("DIRECT", "TRANSFORMATION")
AGGREGATION = SqlTransformation("DIRECT", "AGGREGATION")
FILTER = SqlTransformation("INDIRECT", "FILTER")
JOIN = SqlTransformation("INDIRECT", "JOIN")
GROUP_BY = SqlTransformation("INDIRECT", "GROUP_BY")
SORT = SqlTransformation("INDIRECT", "SORT")
WINDOW = SqlTransformation("INDIRECT", "WINDOW")
CONDITIONAL = SqlTransformation("INDIRECT", "CONDITIONAL")
_STRENGTH = ["IDENTITY", "TRANSFORMATION", "AGGREGATION"]


class Origin(NamedTuple):
    """An input column that bears on a value, and how it does."""

    dataset: Name
    column: str | None
    """None, in a relation's `rest`, stands for whichever column is asked for."""
    step: SqlTransformation = IDENTITY
    is_inferred: bool = False
    """Whether the output column is a guess: the input was taken to go into the column of the same name."""


ValueFlow = frozenset[Origin | str]
"""The origins of a value. A string among them is a doubt: the reason why an origin cannot be told."""
NOTHING: ValueFlow = frozenset()
AMBIGUOUS = "{} may be in more than one table, and no schema tells"
"""The doubt about a column that several tables may hold. Its name is filled in when it is asked for."""


class UnknownColumns(str):
    """A doubt that comes only from not having a table's list of columns. The statement itself was understood."""


def doubt(reason: str) -> ValueFlow:
    return frozenset({reason})


def merged(flows: Iterable[ValueFlow]) -> ValueFlow:
    found: set[Origin | str] = set()
    for flow in flows:
        spend(1 + STEPS_PER_ORIGIN * len(flow))
        found |= flow
    return frozenset(found)


@cache
def then(inner: SqlTransformation, outer: SqlTransformation) -> SqlTransformation:
    """Combines two transformations into one.

    The outermost indirect one names the pair, and what was masked stays masked.
    """
    if outer.type == "INDIRECT":
        step = outer
    elif inner.type == "INDIRECT":
        step = inner
    else:
        step = max(inner, outer, key=lambda each: _STRENGTH.index(each.subtype))
    return SqlTransformation(step.type, step.subtype, inner.masking or outer.masking)


def through(flow: ValueFlow, step: SqlTransformation) -> ValueFlow:
    """Returns a flow after one more transformation."""
    spend(STEPS_PER_ORIGIN * len(flow))
    if step == IDENTITY:
        return flow
    return frozenset(
        each if isinstance(each, str) else Origin(each.dataset, each.column, then(each.step, step), each.is_inferred)
        for each in flow
    )


def inferred(flow: ValueFlow) -> ValueFlow:
    return frozenset(each if isinstance(each, str) else each._replace(is_inferred=True) for each in flow)


class SqlColumn(NamedTuple):
    """A column of a relation."""

    name: str | None
    """Its name, or None where the database makes one up."""
    flow: ValueFlow


@dataclass(frozen=True)
class Relation:
    """A table, or the result of a query."""

    fields: tuple[SqlColumn, ...] = ()
    rest: ValueFlow | None = None
    """What any column outside `fields` is made from. None if there is none; only then do positions hold."""
    rows: ValueFlow = NOTHING
    """What decides which rows there are, and their order."""

    def __post_init__(self) -> None:
        origins = len(self.rows) + len(self.rest or ()) + sum([len(each.flow) for each in self.fields])
        spend(STEPS_PER_ORIGIN + 4 * (len(self.fields) + origins))

    @classmethod
    def of_dataset(cls, name: Name, columns: Iterable[str] | None) -> "Relation":
        if columns is None:
            return cls(rest=frozenset({Origin(name, None)}))
        fields = tuple(SqlColumn(column, frozenset({Origin(name, column)})) for column in columns)
        spend(2 * STEPS_PER_ORIGIN * len(fields))
        return cls(fields)

    @cached_property
    def by_lower_name(self) -> dict[str, list[SqlColumn]]:
        index: dict[str, list[SqlColumn]] = {}
        for field in self.fields:
            if field.name:
                index.setdefault(field.name.lower(), []).append(field)
        return index

    def unlisted(self, column: str) -> ValueFlow:
        """Returns the flow of a column that is not among `fields`."""
        spend(STEPS_PER_ORIGIN * len(self.rest or ()))
        return frozenset(
            each._replace(column=column) if isinstance(each, Origin) and each.column is None else each
            for each in self.rest or ()
        )

    def hidden(self) -> ValueFlow:
        """Returns the flow of all the unlisted columns together, as far as it is known."""
        if self.rest is None:
            return NOTHING
        spend(STEPS_PER_ORIGIN * len(self.rest))
        told: ValueFlow = frozenset(each for each in self.rest if isinstance(each, Origin) and each.column is not None)
        told |= {each for each in self.rest if isinstance(each, str) and each != AMBIGUOUS}
        if told and told == self.rest:
            return told
        names = sorted({each.dataset[1] for each in self.rest - told if isinstance(each, Origin)})
        of = f" of {', '.join(names)}" if names else ""
        spend(len(of) // 4)
        return told | doubt(UnknownColumns(f"* stands for columns{of} that are not known"))

    def unnamed(self) -> ValueFlow:
        """Returns the doubt that unlisted columns leave in a result."""
        if self.rest is None:
            return NOTHING
        doubts = frozenset(each for each in self.hidden() if isinstance(each, str))
        return doubts or doubt(UnknownColumns("* stands for columns that are not known"))

    def passed_on(self) -> list[Name]:
        """Returns the tables whose unlisted columns it has too, as after `select *`."""
        return sorted({each.dataset for each in self.rest or () if isinstance(each, Origin) and each.column is None})

    def everything(self) -> ValueFlow:
        return merged(field.flow for field in self.fields) | self.hidden()

    def with_rows(self, flow: ValueFlow) -> "Relation":
        return replace(self, rows=self.rows | flow)

    def renamed(self, names: list[str]) -> "Relation":
        """Names the first columns by position, as `t(a, b)` does."""
        if not names:
            return self
        if self.rest is not None:
            return Relation(tuple(SqlColumn(name, self.hidden()) for name in names), self.hidden(), self.rows)
        missing = doubt("more columns are named than the query gives")
        flows = [field.flow for field in self.fields] + [missing] * len(names)
        return replace(self, fields=(*map(SqlColumn, names, flows), *self.fields[len(names) :]))


@dataclass
class Content:
    """What a table or a CTE was filled from."""

    relation: Relation
    inputs: frozenset[Name] = frozenset()
    gaps: frozenset[str] = frozenset()


def doubts_in(flows: Iterable[tuple[str, ValueFlow]]) -> set[str]:
    return {each for _, flow in flows for each in flow if isinstance(each, str)}


def as_lineage(flows: Iterable[tuple[str, ValueFlow]], known: SqlLineage | None = None) -> SqlLineage:
    """Returns the lineage of these output columns, added to `known`."""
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
