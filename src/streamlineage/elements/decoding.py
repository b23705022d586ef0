"""The fields of edge, column and dataset records that the graph uses, declared so that msgspec decodes those alone."""

from functools import lru_cache

from msgspec import Struct

from streamlineage.elements.parts import EdgeRecord, Node, SourceColumn
from streamlineage.elements.qualities import Qualities, ReportedTransformation, rated
from streamlineage.records.times import micros
from streamlineage.rules.edges.published import INFERRED
from streamlineage.rules.events.columns import WHOLE_DATASET


class _DatasetName(Struct, gc=False):
    namespace: str
    name: str


class _ObservedFields(Struct, gc=False):
    event_time: str
    run_id: str
    conflicting_outcomes: bool
    fed_by: list[_DatasetName] | None
    operation: str | None
    dataset_version: str | None
    code_version: str | None
    producer: str | None


class _DeclaredFields(Struct, gc=False):
    """A caller's own consumer may hand over an older release's record, without the last two fields."""

    method: str
    event_time: str
    fed_by: list[_DatasetName] | None = None
    reason: str | None = None


EdgeDetails = tuple[
    tuple[tuple[str, int], ...],
    int | None,
    str | None,
    bool,
    frozenset[Node] | None,
    str | None,
    str | None,
    str | None,
    str | None,
    tuple[tuple[str, frozenset[Node]], ...],
    str | None,
]
"""The fields of an EdgeRecord from `declared` on, in their order."""


class EdgeFields(Struct, gc=False):
    observed: _ObservedFields | None
    declared: list[_DeclaredFields]

    def edge(self, source: Node, target: Node) -> EdgeRecord:
        if source.type == "job":
            return EdgeRecord("write", source, target, *details_of(self))
        return EdgeRecord("read", target, source, *details_of(self))


def details_of(edge: EdgeFields) -> EdgeDetails:
    """It also takes the struct of a whole edge record."""
    declared: tuple[tuple[str, int], ...] = ()
    feeds: tuple[tuple[str, frozenset[Node]], ...] = ()
    inference = None
    for entry in edge.declared:
        declared += ((entry.method, micros(entry.event_time)),)
        if entry.fed_by is not None:
            feeds += ((entry.method, _datasets(entry.fed_by)),)
        if entry.method == INFERRED:
            inference = entry.reason
    if (seen := edge.observed) is None:
        return declared, None, None, False, None, None, None, None, None, feeds, inference
    return (
        declared,
        micros(seen.event_time),
        seen.run_id,
        seen.conflicting_outcomes,
        None if seen.fed_by is None else _datasets(seen.fed_by),
        seen.operation,
        seen.dataset_version,
        seen.code_version,
        seen.producer,
        feeds,
        inference,
    )


class _TransformationFields(Struct, frozen=True, gc=False):
    type: str | None
    subtype: str | None
    masking: bool | None


class _Input(Struct, gc=False):
    namespace: str
    name: str
    column: str
    transformations: tuple[_TransformationFields, ...]


class ColumnFields(Struct, gc=False):
    inputs: list[_Input]

    def sources(self, output_column: str) -> tuple[SourceColumn, ...]:
        is_whole = output_column == WHOLE_DATASET
        return tuple(
            [
                SourceColumn(
                    Node("dataset", each.namespace, each.name), each.column, *_rated(each.transformations, is_whole)
                )
                for each in self.inputs
            ]
        )


class _ColumnName(Struct, gc=False):
    name: str


class SchemaFields(Struct, gc=False):
    columns: list[_ColumnName] | None = None


@lru_cache(maxsize=1024)
def _rated(
    transformations: tuple[_TransformationFields, ...], is_whole: bool
) -> tuple[tuple[ReportedTransformation, ...], Qualities]:
    steps = tuple((each.type, each.subtype, each.masking) for each in transformations)
    return steps, rated(steps, is_whole)


def _datasets(names: list[_DatasetName]) -> frozenset[Node]:
    return frozenset(Node("dataset", each.namespace, each.name) for each in names)
