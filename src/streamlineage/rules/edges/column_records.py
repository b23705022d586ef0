"""Builds the column records of one output, from the lineage that runs report and that job events declare."""

from collections.abc import Collection, Iterator
from typing import Any

from streamlineage.records import structs
from streamlineage.records.changes import COLUMN, Aspect, changed, state
from streamlineage.records.decoded import Name
from streamlineage.records.keys import Change, encode_key
from streamlineage.records.outputs import Output
from streamlineage.rules import limits
from streamlineage.rules.events.columns import MASKING, Inputs, PackedTransformation, expanded, read_layer
from streamlineage.rules.storage.work import WorkMeter

EdgeLayers = tuple[bytes, dict[str, bytes]]
"""An output's column lineage: the layer from runs, and the layer of each capture method."""
InputsByColumn = dict[str, tuple[tuple[Any, ...], ...]]


class ColumnChange(Output, gc=False):
    """A record for the columns topic, with how it changes the reference counts of datasets."""

    references: dict[Name, int] = {}
    """1 for each dataset that the record now has among its inputs and had not, and -1 for the reverse."""


def column_changes(
    job: Name, dataset: Name, published: EdgeLayers, current: EdgeLayers, work: WorkMeter
) -> tuple[list[Output], int]:
    """Returns the column records that differ, with their changes, and the bytes that the current ones count for."""
    after = _described(*current, work)
    names = len(encode_key(*job, *dataset))
    # Both a record and its key hold the job's and the dataset's names.
    work.count(0, 2 * names * len(after))
    size = (names + limits.RECORD_BYTES) * len(after) + sum(
        len(expanded(each)) for each in (current[0], *current[1].values())
    )
    return list(_changes(job, dataset, _described(*published, None), after)), size


def _changes(job: Name, dataset: Name, before: InputsByColumn, after: InputsByColumn) -> Iterator[Output]:
    def earlier(column: str) -> structs.ChangedState | None:
        return state(inputs=[_input(*each) for each in before[column]]) if column in before else None

    for column in before:
        if column not in after:
            yield ColumnChange(
                "columns", encode_key(*job, *dataset, column), None, "removed", _references(before[column], ())
            )
            yield changed(Aspect(COLUMN, job, dataset, column), earlier(column), None)
    by, of = structs.Named(namespace=job[0], name=job[1]), structs.Named(namespace=dataset[0], name=dataset[1])
    for column, inputs in after.items():
        if before.get(column) != inputs:
            record = structs.ColumnLineage(job=by, dataset=of, column=column, inputs=[_input(*each) for each in inputs])
            change: Change = "updated" if column in before else "added"
            references = _references(before.get(column, ()), inputs)
            yield ColumnChange("columns", encode_key(*job, *dataset, column), record, change, references)
            yield changed(Aspect(COLUMN, job, dataset, column), earlier(column), state(inputs=record.inputs))


def _references(before: tuple[tuple[Any, ...], ...], after: tuple[tuple[Any, ...], ...]) -> dict[Name, int]:
    old, new = {each[:2] for each in before}, {each[:2] for each in after}
    return dict.fromkeys(old - new, -1) | dict.fromkeys(new - old, 1)


def _described(observed_layer: bytes, declared: dict[str, bytes], work: WorkMeter | None) -> InputsByColumn:
    """Returns each column's inputs, as arguments for `_input`.

    The last two are left out where they are the defaults.
    """
    observed = read_layer(observed_layer, work)
    described: InputsByColumn = dict(observed)
    by_column: dict[str, list[tuple[str, Inputs]]] = {}
    for method, layer in sorted(declared.items()):
        given = read_layer(layer, work)
        if work:
            # Each declared input names its method.
            work.count(0, len(encode_key(method)) * sum(map(len, given.values())))
        for column, spelled in _as_observed(given, observed).items():
            by_column.setdefault(spelled, []).append((method, given[column]))
    for column, declarations in by_column.items():
        described[column] = tuple(_merged(observed.get(column, ()), declarations))
    return described


def _merged(observed: Inputs, declarations: list[tuple[str, Inputs]]) -> Iterator[tuple[Any, ...]]:
    seen, given = _by_dataset(observed), dict[tuple[Name, str], dict[str, set[PackedTransformation]]]()
    for method, inputs in declarations:
        for dataset, columns in _by_dataset(inputs).items():
            for column, spelled in _as_observed(columns, seen.get(dataset, ())).items():
                given.setdefault((dataset, spelled), {}).setdefault(method, set()).update(columns[column])
    for dataset, column in sorted({*given, *((each[:2], each[2]) for each in observed)}):
        reported, methods = seen.get(dataset, {}).get(column), given.get((dataset, column), {})
        # Many engines name the inputs and no more. A declaration then says how they are used, a person's first.
        steps = reported or tuple(sorted(methods.get("manual") or set[PackedTransformation]().union(*methods.values())))
        yield (*dataset, column, steps, reported is not None, [*methods]) if methods else (*dataset, column, steps)


def _by_dataset(inputs: Inputs) -> dict[Name, dict[str, tuple[PackedTransformation, ...]]]:
    found: dict[Name, dict[str, tuple[PackedTransformation, ...]]] = {}
    for namespace, name, column, steps in inputs:
        found.setdefault((namespace, name), {})[column] = steps
    return found


def _as_observed(declared: Collection[str], observed: Collection[str]) -> dict[str, str]:
    """Maps each declared column name to the spelling that runs use.

    A parser and an engine may differ in letter case. A name is left alone if both spellings are declared.
    """
    others = {name.casefold(): name for name in sorted(observed) if name not in declared}
    return {name: name if name in observed else others.get(name.casefold(), name) for name in declared}


def _input(
    namespace: str,
    name: str,
    column: str,
    transformations: tuple[PackedTransformation, ...],
    observed: bool = True,
    declared: Collection[str] = (),
) -> structs.InputColumn:
    return structs.InputColumn(
        namespace=namespace,
        name=name,
        column=column,
        transformations=[
            structs.Transformation(type=kind or None, subtype=subtype or None, masking=MASKING[masking])
            for kind, subtype, masking in transformations
        ],
        observed=observed,
        declared=list(declared),
    )
