"""What the graph knows of a job or a dataset, as OpenLineage facets."""

from collections.abc import Iterable, Mapping

from streamlineage.elements.parts import Node, SourceColumn
from streamlineage.exports.inventory import ExportedAsset
from streamlineage.exports.resources import is_uri
from streamlineage.graph.descriptions import governance, tags_of, untyped
from streamlineage.reading.metadata import STEWARD
from streamlineage.records.openlineage import Facets, Producer, given
from streamlineage.rules.events.columns import WHOLE_DATASET

PRODUCER = Producer("urn:streamlineage:export")
_LINEAGE = "https://openlineage.io/spec/facets/1-0-0/LineageFacet.json#/$defs/LineageJobFacet"
_UNKNOWN = "UNKNOWN"
"""The value of a field that the specification requires, and no producer reported."""


def of_job(job: ExportedAsset) -> Facets:
    found = {
        "streamlineage_capture": PRODUCER.custom_facet("Job", method="export", complete=True),
        **_common("Job", job),
    }
    kind, processing, integration = job.first("type"), job.first("processing_type"), job.first("integration")
    if job.out and (kind or "").upper() == "TEST":
        kind = None  # A test's outputs are no writes. These date from before it was called one.
    if kind or processing or integration:
        required = {"processingType": processing or "BATCH", "integration": integration or _UNKNOWN}
        found["jobType"] = PRODUCER.facet("JobType", "Job", **required, **given(jobType=kind))
    if (code := job.first("code_location")) and is_uri(code["url"] or ""):
        found["sourceCodeLocation"] = PRODUCER.facet("SourceCodeLocation", "Job", type=_UNKNOWN, **given(**code))
    return found


def of_dataset(dataset: ExportedAsset, name: Node, also_columns: Iterable[str] = ()) -> Facets:
    """Returns a dataset's facets under one of its names, with all the others as symlinks."""
    found = _common("Dataset", dataset)
    if kind := dataset.first("type"):
        found["datasetType"] = PRODUCER.facet("DatasetType", "Dataset", datasetType=kind)
    if columns := dataset.first("columns"):
        listed = {WHOLE_DATASET, *(column["name"].lower() for column in columns)}
        fields = [{"name": column["name"], **given(**column)} for column in columns]
        fields += [{"name": column} for column in sorted(also_columns) if column.lower() not in listed]
        found["schema"] = PRODUCER.facet("Schema", "Dataset", fields=fields)
    aliases = (alias for record in dataset.records for alias in record["aliases"])
    types = {Node("dataset", alias["namespace"], alias["name"]): alias["type"] for alias in aliases}
    if others := [untyped(other) | {"type": types.get(other, "SYMLINK")} for other in dataset.names if other != name]:
        found["symlinks"] = PRODUCER.facet("Symlinks", "Dataset", identifiers=others)
    return found


def pairs(feeds: Mapping[Node, list[Node]]) -> Facets:
    """Returns the job facet that says which inputs feed each output."""
    entries = [
        {**untyped(output), "type": "DATASET", "inputs": [{**untyped(name), "type": "DATASET"} for name in inputs]}
        for output, inputs in feeds.items()
    ]
    return {"lineage": {"_producer": PRODUCER.uri, "_schemaURL": _LINEAGE, "entries": entries}} if entries else {}


def column_lineage(lineage: Mapping[str, tuple[SourceColumn, ...]]) -> Facets:
    if not lineage:
        return {}
    columns = {column: [_input_field(source) for source in lineage[column]] for column in sorted(lineage)}
    whole = given(dataset=columns.pop(WHOLE_DATASET, None))
    fields = {column: {"inputFields": inputs} for column, inputs in columns.items()}
    return {"columnLineage": PRODUCER.facet("ColumnLineage", "Dataset", fields=fields, **whole)}


def _input_field(source: SourceColumn) -> Facets:
    steps = [
        {"type": kind or _UNKNOWN, **given(subtype=subtype), **({} if masking is None else {"masking": masking})}
        for kind, subtype, masking in source.transformations
        if kind or subtype or masking is not None
    ]
    return {**untyped(source.dataset), "field": source.column, **given(transformations=steps)}


def _common(kind: str, asset: ExportedAsset) -> Facets:
    found, kept = {}, governance(asset.records)
    if description := asset.first("description"):
        found["documentation"] = PRODUCER.facet("Documentation", kind, description=description)
    if owners := [*asset.owners(), *((name, STEWARD) for name in kept["stewards"])]:
        found["ownership"] = PRODUCER.facet(
            "Ownership", kind, owners=[given(name=name, type=role) for name, role in owners]
        )
    if tags := tags_of(asset.records):
        listed = [{"key": tag["key"], "value": tag["value"], **given(field=tag["column"])} for tag in tags]
        found["tags"] = PRODUCER.facet("Tags", kind, tags=listed)
    notes = [
        given(name=note["name"], description=note["description"], terms=note["terms"])
        for note in asset.first("column_notes") or ()
        if note["name"] and (note["description"] or note["terms"])
    ]
    status = {"status": kept["status"], "statusNote": kept["status_note"]}
    expected = asset.first("expect_every")
    if governed := given(terms=kept["terms"], **status, access=kept["access"], expectEvery=expected, columns=notes):
        found["streamlineage_governance"] = PRODUCER.custom_facet(kind, **governed)
    return found
