"""Short events: what a script can send in one line. They are rewritten as OpenLineage events."""

from typing import Annotated, Any

from msgspec.json import encode
from pydantic import (
    AliasChoices,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    ValidationInfo,
)

from streamlineage.reading.parsing.budget import check_values
from streamlineage.reading.parsing.envelope import ShortFields, check_datasets
from streamlineage.reading.parsing.times import read_time
from streamlineage.reading.problems import first_problem, invalid, quoted

_NotEmpty = Annotated[str, Field(min_length=1)]


class _Short(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)


class ShortDataset(_Short):
    name: _NotEmpty = Field(validation_alias=AliasChoices("name", "dataset"))
    namespace: _NotEmpty | None = None
    facets: Any = None
    rows_written: Any = None

    def expanded(self, default_namespace: str, rows_written: Any = None) -> dict[str, Any]:
        dataset = {"namespace": self.namespace or default_namespace, "name": self.name, "facets": self.facets}
        rows = rows_written if self.rows_written is None else self.rows_written
        return dataset if rows is None else {**dataset, "outputFacets": {"outputStatistics": {"rowCount": rows}}}


def _as_objects(datasets: object, info: ValidationInfo) -> object:
    if not isinstance(datasets, list):
        return datasets
    check_datasets(info.field_name or "", len(datasets))
    return [{"name": dataset} if isinstance(dataset, str) else dataset for dataset in datasets]


Datasets = Annotated[list[ShortDataset], Field(fail_fast=True), BeforeValidator(_as_objects)] | None


class ShortEvent(_Short):
    job: _NotEmpty
    namespace: _NotEmpty | None = None
    run_id: _NotEmpty | None = None
    started_at: str | None = None
    finished_at: str | None = None
    inputs: Datasets = None
    outputs: Datasets = None
    rows_written: Any = None


def expand_short_event(fields: ShortFields, default_namespace: str) -> bytes:
    """Returns a short event as an OpenLineage event."""
    known = encode(fields)
    check_values(known, "a short event")
    try:
        short = ShortEvent.model_validate_json(known)
    except ValidationError as error:
        raise invalid(first_problem(error)) from None
    for field, text in ("started_at", short.started_at), ("finished_at", short.finished_at):
        if text is not None and (text.isdigit() or read_time(text) is None):
            raise invalid(f"{field}: {quoted(text)} is not an ISO 8601 time, such as 2026-01-05T10:05:00Z")

    outputs = short.outputs or []
    # One count cannot be shared out among several outputs.
    rows = short.rows_written if len(outputs) == 1 else None
    job: dict[str, Any] = {"namespace": short.namespace or default_namespace, "name": short.job}
    event: dict[str, Any] = {
        "job": job,
        "inputs": [dataset.expanded(default_namespace) for dataset in short.inputs or []],
        "outputs": [dataset.expanded(default_namespace, rows) for dataset in outputs],
    }

    def run(event_type: str, run_id: str, time: str | None) -> dict[str, Any]:
        return {"eventType": event_type, "run": {"runId": run_id}, "eventTime": time}

    if short.finished_at:
        event |= run("COMPLETE", short.run_id or short.finished_at, short.finished_at)
    elif short.started_at and short.run_id:
        event |= run("START", short.run_id, short.started_at)
    elif short.started_at:
        job["facets"] = {"streamlineage_capture": {"method": "start"}}
        event |= {"eventTime": short.started_at, "outputs": []}
    elif short.run_id:
        event |= run("COMPLETE", short.run_id, short.run_id if _is_a_time(short.run_id) else None)
    return encode(event)


def _is_a_time(run_id: str) -> bool:
    """Whether a run id can serve as the event's time.

    ISO 8601 would take a build number such as 2048 for a year, so a run id must at least be a whole date.
    """
    return len(run_id) >= len("2026-01-05") and not run_id.isdigit() and read_time(run_id) is not None
