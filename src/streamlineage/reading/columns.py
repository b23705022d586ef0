"""From a columnLineage facet to a layer."""

from collections.abc import Iterator

from msgspec import DecodeError, Raw, Struct
from msgspec.json import Decoder

from streamlineage.reading import facets
from streamlineage.reading.memo import Memo
from streamlineage.reading.names import Names
from streamlineage.rules import limits
from streamlineage.rules.columns import MASKING, WHOLE_DATASET, Inputs, Transformation, make_layer, read_layer
from streamlineage.rules.limits import TooLargeError

_MASKED = [facets.Transformation(masking=True)]


class _Lineage(Struct):
    """Columns are validated one by one, so that a facet of many megabytes is never whole in memory as objects."""

    fields: dict[str, Raw] | None = None
    dataset: Raw = Raw()


_decoder = Decoder(_Lineage)


class ColumnReader:
    def __init__(self, names: Names) -> None:
        self._names = names
        self.layer = Memo(self._layer, most_bytes=32_000_000)

    def _layer(self, raw: Raw, skipped: list[str]) -> bytes:
        problems: list[str] = []
        layer = make_layer(self._read(raw, problems))
        if problems:
            skipped.append("columnLineage")
            return b""
        return layer

    def _read(self, raw: Raw, problems: list[str]) -> dict[str, Inputs]:
        try:
            lineage = _decoder.decode(raw)
        except (DecodeError, UnicodeError, RecursionError):
            problems.append("columnLineage")
            return {}
        described = lineage.fields or {}
        if len(described) > limits.COLUMNS_PER_OUTPUT:
            raise TooLargeError("columns in a columnLineage facet", len(described), limits.COLUMNS_PER_OUTPUT)
        columns: dict[str, Inputs] = {}
        for column, text in described.items():
            if len(column) > limits.NAME_CHARACTERS:
                raise TooLargeError("characters in a column's name", len(column), limits.NAME_CHARACTERS)
            if output := facets.output_column(text, problems):
                # Before transformations, the facet could only say this of the output column as a whole.
                default = _MASKED if output.get("transformationType") == "MASKED" else []
                columns[column] = self._inputs(output.get("inputFields") or [], default)
        if lineage.dataset and bytes(lineage.dataset) != b"null":
            indirect = self._inputs(facets.input_fields(lineage.dataset, problems) or [], [])
            columns[WHOLE_DATASET] = tuple(sorted({*indirect, *columns.get(WHOLE_DATASET, ())}))
        return {column: inputs for column, inputs in columns.items() if inputs}

    def _inputs(self, fields: list[facets.InputField], default: list[facets.Transformation]) -> Inputs:
        merged: dict[tuple[str, str, str], set[Transformation]] = {}
        for field in fields:
            if dataset := self._names.dataset((field["namespace"], field["name"])):
                merged.setdefault((*dataset, field["field"]), set()).update(
                    (step.get("type") or "", step.get("subtype") or "", MASKING.index(step.get("masking")))
                    for step in field.get("transformations") or default
                )
        return tuple((*source, tuple(sorted(steps))) for source, steps in sorted(merged.items()))


def within_schema(layer: bytes, schema: facets.Schema) -> bytes:
    """Leaves out the columns that the output does not have. An empty schema reports nothing."""
    known = set(_paths(schema.get("fields") or [], ""))
    if not known:
        return layer
    columns = read_layer(layer).items()
    return make_layer({name: inputs for name, inputs in columns if name == WHOLE_DATASET or name.lower() in known})


def _paths(fields: list[facets.SchemaField], within: str) -> Iterator[str]:
    for field in fields:
        path = within + field["name"].lower()
        yield path
        yield from _paths(field.get("fields") or [], path + ".")
