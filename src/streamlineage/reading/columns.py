"""Reads a columnLineage facet into a layer."""

from collections.abc import Iterable

import orjson
from msgspec import DecodeError, Raw, Struct
from msgspec.json import Decoder

from streamlineage.reading.naming.names import Names
from streamlineage.reading.naming.stores import UNKNOWN, kind_of
from streamlineage.reading.naming.tables import levels_of
from streamlineage.reading.parsing import facets
from streamlineage.reading.parsing.budget import Budget
from streamlineage.reading.parsing.memo import Memo
from streamlineage.records.decoded import Name
from streamlineage.rules import limits
from streamlineage.rules.events.columns import (
    MASKING,
    WHOLE_DATASET,
    ColumnInput,
    Inputs,
    make_layer,
    merged_inputs,
    read_layer,
)
from streamlineage.rules.events.observation import Observation
from streamlineage.rules.limits import TooLargeError

_MASKED = [facets.SentTransformation(masking=True)]
_MOST_LEVELS = 5


class _ColumnLineageFacet(Struct):
    """A columnLineage facet with its columns still as bytes.

    They are validated one by one, so that a facet of many megabytes is never whole in memory as objects.
    """

    fields: dict[str, Raw] | None = None
    dataset: Raw = Raw()


_decoder = Decoder(_ColumnLineageFacet)


class ColumnReader:
    def __init__(self, names: Names) -> None:
        self._names = names
        self.as_sent = Memo(self._layer)

    def layer(self, raw: Raw, event: Observation, budget: Budget) -> bytes:
        """Returns an output's layer, with shortened dataset names completed. `event` must have its datasets by now."""
        layer, cited = self.as_sent(raw, budget)
        if event.inputs.keys() >= cited:
            return layer
        meant = _meant_inputs(cited.difference(event.inputs, event.outputs), event.inputs)
        if not meant:
            return layer
        # Each may be cited by every column, under a name that is now longer.
        columns = read_layer(layer)
        budget.count_names(sum(len(meant.get(source[:2], "")) for inputs in columns.values() for source in inputs))
        return make_layer({column: _renamed(inputs, meant) for column, inputs in columns.items()})

    def _layer(self, raw: Raw, budget: Budget) -> tuple[bytes, frozenset[Name]]:
        """Returns the facet's layer and, if the rules complete short table names, the datasets that it cites."""
        before = len(budget.skipped)
        columns = self._read(raw, budget)
        if len(budget.skipped) == before:
            cited = (source[:2] for inputs in columns.values() for source in inputs)
            return make_layer(columns), frozenset(cited if self._names.follows_tables else ())
        budget.skipped[before:] = ["columnLineage"]
        return b"", frozenset()

    def _read(self, raw: Raw, budget: Budget) -> dict[str, Inputs]:
        try:
            lineage = _decoder.decode(raw)
        except (DecodeError, UnicodeError, RecursionError):
            budget.skipped.append("columnLineage")
            return {}
        described = lineage.fields or {}
        if len(described) > limits.COLUMNS_PER_OUTPUT:
            raise TooLargeError("columns in a columnLineage facet", len(described), limits.COLUMNS_PER_OUTPUT)
        columns: dict[str, Inputs] = {}
        for column, text in described.items():
            if len(column) > limits.NAME_CHARACTERS:
                raise TooLargeError("characters in a column's name", len(column), limits.NAME_CHARACTERS)
            if output := facets.output_column(text, budget):
                # Before transformations, the facet could only say this of the output column as a whole.
                default = _MASKED if output.get("transformationType") == "MASKED" else []
                columns[column] = self.inputs(output.get("inputFields") or [], default, budget)
        if lineage.dataset and bytes(lineage.dataset) != b"null":
            indirect = self.inputs(facets.input_fields(lineage.dataset, budget) or [], [], budget)
            columns[WHOLE_DATASET] = tuple(sorted({*indirect, *columns.get(WHOLE_DATASET, ())}))
        return {column: inputs for column, inputs in columns.items() if inputs}

    def inputs(
        self, fields: list[facets.InputField], default: list[facets.SentTransformation], budget: Budget
    ) -> Inputs:
        """Returns the inputs of one column, under normalised names.

        `default` serves where one has no transformations.
        """
        found: list[ColumnInput] = []
        for field in fields:
            if dataset := self._names.dataset((field["namespace"], field["name"])):
                budget.count_names(len(dataset[0]) + len(dataset[1]))
                steps = (
                    (step.get("type") or "", step.get("subtype") or "", MASKING.index(step.get("masking")))
                    for step in field.get("transformations") or default
                )
                found.append((*dataset, field["field"], tuple(steps)))
        return merged_inputs(found)


def _meant_inputs(cited: frozenset[Name], inputs: Iterable[Name]) -> dict[Name, str]:
    """Maps each cited name that is exactly one input's name without its first levels to that input's name."""
    namespaces = {namespace for namespace, _ in cited}
    fitting: dict[Name, list[str]] = {}
    for namespace, name in inputs:
        if namespace in namespaces and ((kind := kind_of(namespace)).holds == "tables" or kind is UNKNOWN):
            levels = levels_of(kind, name)
            for count in range(1, min(len(levels), _MOST_LEVELS)):
                if (short := (namespace, ".".join(levels[-count:]))) in cited:
                    fitting.setdefault(short, []).append(name)
    return {short: names[0] for short, names in fitting.items() if len(names) == 1}


def _renamed(inputs: Inputs, meant: dict[Name, str]) -> Inputs:
    return merged_inputs((each[0], meant.get(each[:2], each[1]), *each[2:]) for each in inputs)


def within_schema(layer: bytes, schema: bytes) -> bytes:
    """Returns the layer without the columns that the output's schema lacks. `schema` is that metadata value."""
    known = {name.lower() for name, _, _ in orjson.loads(schema) or ()}
    if not known:
        return layer
    columns = read_layer(layer)
    kept = {name: inputs for name, inputs in columns.items() if name == WHOLE_DATASET or name.lower() in known}
    return layer if len(kept) == len(columns) else make_layer(kept)
