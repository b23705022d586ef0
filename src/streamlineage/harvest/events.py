"""Findings as OpenLineage job and dataset events. Equal findings give equal bytes, in whatever order found."""

from collections.abc import Iterable
from typing import Any
from urllib.parse import quote
from uuid import NAMESPACE_URL, uuid5

from streamlineage.harvest.findings import (
    Denial,
    FoundDataset,
    FoundGovernance,
    FoundJob,
    SqlLineage,
    SqlTransformation,
)
from streamlineage.records.decoded import Name, name_fields
from streamlineage.records.keys import to_json
from streamlineage.records.openlineage import EventJson, Producer, given
from streamlineage.records.times import format_time
from streamlineage.rules.events.columns import WHOLE_DATASET

_PRODUCER = Producer("urn:streamlineage:harvest")


def dated(event: EventJson, time: int) -> EventJson:
    return {"eventTime": format_time(time), **event}


def job_event(method: str, name: Name, job: FoundJob) -> EventJson:
    """Returns a job's event, without its time.

    That of an empty job withdraws all that the method has declared of it.
    """
    facets = _common_facets("Job", method, job)
    if job.type or job.integration:
        processing = "STREAMING" if job.is_streaming else "BATCH"
        kind = given(processingType=processing, integration=job.integration or method.upper(), jobType=job.type)
        facets["jobType"] = _PRODUCER.facet("JobType", "Job", **kind)
    if job.path:
        # The specification requires a URI, and a harvest knows only the path.
        location = {"type": "file", "url": f"file:{quote(job.path, errors='replace')}", "path": job.path}
        facets["sourceCodeLocation"] = _PRODUCER.facet("SourceCodeLocation", "Job", **location)
    if job.gaps is not None:
        facets["streamlineage_capture"]["gaps"] = sorted(set(job.gaps))
    if job.pairs:
        entries = [_end(name) | {"inputs": list(map(_end, sorted(job.pairs[name])))} for name in sorted(job.pairs)]
        facets["lineage"] = _PRODUCER.custom_facet("Job", entries=entries)
    if job.denials:
        facets["streamlineage_denied"] = _PRODUCER.custom_facet("Job", denied=list(map(_denial, job.denials)))
    return _PRODUCER.event(
        "Job",
        job={**name_fields(name), "facets": facets},
        inputs=[name_fields(dataset) for dataset in sorted(job.inputs)],
        outputs=[_output(dataset, job.outputs[dataset]) for dataset in sorted(job.outputs)],
    )


def sighting_events(method: str, name: Name, job: FoundJob) -> list[EventJson]:
    """Returns a run event, without its time, for each input that the job was seen to read.

    Each input has one run that never ends, so that it has a time of its own and the runs do not grow in number.
    """
    gaps, events = sorted(set(job.gaps or ())), []
    capture = _PRODUCER.custom_facet("Job", method=method, sighting=True, gaps=gaps)
    for dataset in sorted(job.seen_reading or ()):
        # A run keeps every gap that it was ever given, so other gaps need another run.
        run = {"runId": str(uuid5(NAMESPACE_URL, to_json([_PRODUCER.uri, name, dataset, gaps]).decode()))}
        own = {**name_fields(name), "facets": {"streamlineage_capture": capture}}
        events.append(_PRODUCER.event("Run", eventType="RUNNING", run=run, job=own, inputs=[name_fields(dataset)]))
    return events


def unlisted_event(method: str, source: str, namespace: str, name: Name) -> EventJson:
    """Returns the event that says that a job has left its source.

    The caller adds the time up to which its runs stop counting.
    """
    origin = _PRODUCER.custom_facet("Job")
    facets = {
        "streamlineage_capture": {**origin, "method": method},
        "streamlineage_unlisted": {**origin, "source": source, "namespace": namespace},
    }
    return _PRODUCER.event("Job", job={**name_fields(name), "facets": facets})


def dataset_event(method: str, name: Name, dataset: FoundDataset) -> EventJson:
    """Returns a dataset's event, without its time.

    That of an empty dataset withdraws all that the method has said of it.
    """
    facets = _common_facets("Dataset", method, dataset)
    if dataset.type:
        facets["datasetType"] = _PRODUCER.facet("DatasetType", "Dataset", datasetType=dataset.type)
    if dataset.columns:
        facets["schema"] = _PRODUCER.facet(
            "Schema", "Dataset", fields=[given(**each._asdict()) for each in dataset.columns]
        )
    if dataset.symlinks:
        links = [{**name_fields(link), "type": "TABLE"} for link in sorted(set(dataset.symlinks))]
        facets["symlinks"] = _PRODUCER.facet("Symlinks", "Dataset", identifiers=links)
    return _PRODUCER.event("Dataset", dataset={**name_fields(name), "facets": facets})


def _common_facets(kind: str, method: str, found: FoundJob | FoundDataset) -> dict[str, Any]:
    origin = _PRODUCER.custom_facet(kind)
    facets: dict[str, Any] = {"streamlineage_capture": {**origin, "method": method, "complete": found.is_whole}}
    if found.description:
        facets["documentation"] = _PRODUCER.facet("Documentation", kind, description=found.description)
    if found.owners:
        owners = sorted({(owner.name, owner.type or "") for owner in found.owners})
        facets["ownership"] = _PRODUCER.facet("Ownership", kind, owners=[given(name=n, type=t) for n, t in owners])
    if found.tags:
        tags = sorted({(tag.column or "", tag.key, tag.value) for tag in found.tags})
        listed = [{"key": key, "value": value, **given(field=column)} for column, key, value in tags]
        facets["tags"] = _PRODUCER.facet("Tags", kind, tags=listed)
    if governed := _governance(found.governance):
        facets["streamlineage_governance"] = origin | governed
    return facets


def _end(dataset: Name) -> dict[str, Any]:
    return {"type": "DATASET", **name_fields(dataset)}


def _denial(denial: Denial) -> dict[str, Any]:
    read, write = (name and name_fields(name) for name in (denial.read, denial.write))
    columns = given(column=denial.column, sourceColumn=denial.source_column)
    return given(read=read, write=write, **columns, by=denial.by, reason=denial.reason)


def _governance(said: FoundGovernance) -> dict[str, Any]:
    notes = sorted(said.columns, key=lambda note: note.name)
    columns = [given(name=name, description=text, terms=sorted(set(terms))) for name, text, terms in notes]
    terms = sorted(set(said.terms))
    status = {"status": said.status, "statusNote": said.status_note}
    return given(terms=terms, **status, access=said.access, expectEvery=said.expect_every, columns=columns)


def _output(name: Name, lineage: SqlLineage) -> dict[str, Any]:
    columns = {column: _input_fields(lineage[column].items()) for column in sorted(lineage) if lineage[column]}
    if not columns:
        return name_fields(name)
    whole = given(dataset=columns.pop(WHOLE_DATASET, None))
    fields = {column: {"inputFields": inputs} for column, inputs in columns.items()}
    return {
        **name_fields(name),
        "facets": {"columnLineage": _PRODUCER.facet("ColumnLineage", "Dataset", fields=fields, **whole)},
    }


def _input_fields(inputs: Iterable[tuple[tuple[Name, str], set[SqlTransformation]]]) -> list[dict[str, Any]]:
    return [
        {**name_fields(dataset), "field": column, "transformations": [_step(each) for each in sorted(steps, key=str)]}
        for (dataset, column), steps in sorted(inputs, key=lambda each: each[0])
    ]


def _step(step: SqlTransformation) -> dict[str, Any]:
    return {field: value for field, value in step._asdict().items() if value is not None}
