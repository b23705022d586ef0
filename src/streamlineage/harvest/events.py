"""Findings as OpenLineage job and dataset events. Equal findings give equal bytes, in whatever order found."""

from collections.abc import Iterable
from typing import Any

from streamlineage.harvest.findings import FoundDataset, FoundJob, Governance, Lineage, Step
from streamlineage.records.times import format_time
from streamlineage.rules.columns import WHOLE_DATASET
from streamlineage.rules.observation import Name

Event = dict[str, Any]

_PRODUCER = "urn:streamlineage:harvest"
_SPEC = "https://openlineage.io/spec/2-0-2/OpenLineage.json#/$defs/"
_FACET_VERSIONS = {
    "ColumnLineageDatasetFacet": "1-2-0",
    "DatasetTypeDatasetFacet": "1-0-1",
    "DocumentationDatasetFacet": "1-1-0",
    "DocumentationJobFacet": "1-1-0",
    "JobTypeJobFacet": "2-0-4",
    "OwnershipDatasetFacet": "1-0-1",
    "OwnershipJobFacet": "1-0-1",
    "SchemaDatasetFacet": "1-2-0",
    "SourceCodeLocationJobFacet": "1-1-0",
    "SymlinksDatasetFacet": "1-0-1",
    "TagsDatasetFacet": "1-0-0",
    "TagsJobFacet": "1-0-0",
}


def dated(event: Event, time: int) -> Event:
    return {"eventTime": format_time(time), **event}


def job_event(method: str, name: Name, job: FoundJob) -> Event:
    """Without its time. That of an empty job withdraws all that the method has declared of it."""
    facets = _common_facets("Job", method, job)
    if job.type or job.integration:
        kind = _given(processingType="BATCH", integration=job.integration or method.upper(), jobType=job.type)
        facets["jobType"] = _facet("JobTypeJobFacet", **kind)
    if job.path:
        facets["sourceCodeLocation"] = _facet("SourceCodeLocationJobFacet", type="file", url="", path=job.path)
    return {
        "producer": _PRODUCER,
        "schemaURL": _SPEC + "JobEvent",
        "job": {**_named(name), "facets": facets},
        "inputs": [_named(dataset) for dataset in sorted(job.inputs)],
        "outputs": [_output(dataset, job.outputs[dataset]) for dataset in sorted(job.outputs)],
    }


def dataset_event(method: str, name: Name, dataset: FoundDataset) -> Event:
    """Without its time. That of an empty dataset withdraws all that the method has said of it."""
    facets = _common_facets("Dataset", method, dataset)
    if dataset.type:
        facets["datasetType"] = _facet("DatasetTypeDatasetFacet", datasetType=dataset.type)
    if dataset.columns:
        facets["schema"] = _facet("SchemaDatasetFacet", fields=[_given(**each._asdict()) for each in dataset.columns])
    if dataset.symlinks:
        links = [{**_named(link), "type": "TABLE"} for link in sorted(set(dataset.symlinks))]
        facets["symlinks"] = _facet("SymlinksDatasetFacet", identifiers=links)
    return {"producer": _PRODUCER, "schemaURL": _SPEC + "DatasetEvent", "dataset": {**_named(name), "facets": facets}}


def _common_facets(kind: str, method: str, found: FoundJob | FoundDataset) -> dict[str, Any]:
    origin = {"_producer": _PRODUCER, "_schemaURL": f"{_SPEC}{kind}Facet"}
    facets: dict[str, Any] = {"streamlineage_capture": {**origin, "method": method, "complete": found.is_whole}}
    if found.description:
        facets["documentation"] = _facet(f"Documentation{kind}Facet", description=found.description)
    if found.owners:
        owners = sorted({(owner.name, owner.type or "") for owner in found.owners})
        facets["ownership"] = _facet(f"Ownership{kind}Facet", owners=[_given(name=n, type=t) for n, t in owners])
    if found.tags:
        tags = sorted({(tag.column or "", tag.key, tag.value) for tag in found.tags})
        listed = [{"key": key, "value": value, **_given(field=column)} for column, key, value in tags]
        facets["tags"] = _facet(f"Tags{kind}Facet", tags=listed)
    if governed := _governance(found.governance):
        facets["streamlineage_governance"] = origin | governed
    return facets


def _governance(said: Governance) -> dict[str, Any]:
    notes = sorted(said.columns, key=lambda note: note.name)
    columns = [_given(name=name, description=text, terms=sorted(set(terms))) for name, text, terms in notes]
    terms = sorted(set(said.terms))
    return _given(terms=terms, status=said.status, statusNote=said.status_note, access=said.access, columns=columns)


def _output(name: Name, lineage: Lineage) -> dict[str, Any]:
    columns = {column: _input_fields(lineage[column].items()) for column in sorted(lineage) if lineage[column]}
    if not columns:
        return _named(name)
    whole = _given(dataset=columns.pop(WHOLE_DATASET, None))
    fields = {column: {"inputFields": inputs} for column, inputs in columns.items()}
    return {**_named(name), "facets": {"columnLineage": _facet("ColumnLineageDatasetFacet", fields=fields, **whole)}}


def _input_fields(inputs: Iterable[tuple[tuple[Name, str], set[Step]]]) -> list[dict[str, Any]]:
    return [
        {**_named(dataset), "field": column, "transformations": [step._asdict() for step in sorted(steps)]}
        for (dataset, column), steps in sorted(inputs, key=lambda each: each[0])
    ]


def _facet(schema: str, /, **fields: Any) -> dict[str, Any]:
    url = f"https://openlineage.io/spec/facets/{_FACET_VERSIONS[schema]}/{schema}.json#/$defs/{schema}"
    return {"_producer": _PRODUCER, "_schemaURL": url, **fields}


def _named(name: Name) -> dict[str, Any]:
    return {"namespace": name[0], "name": name[1]}


def _given(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value}
