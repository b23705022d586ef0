"""The company's parts as OpenLineage events."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from streamlineage.local.company.parts import CompanyJob, CompanyTable
from streamlineage.records.openlineage import EventJson, Facets, given
from streamlineage.rules.events.columns import WHOLE_DATASET

_OURS = "streamlineage-demo"
_INTEGRATIONS = "https://github.com/OpenLineage/OpenLineage/tree/1.40.0/integration/"


@dataclass(frozen=True)
class CompanyRun:
    job: CompanyJob
    number: int
    commit: str = "3b7e2c1"
    failed_check: str = ""
    versions: Mapping[CompanyTable, str] = field(default_factory=dict)
    output_facets: Facets = field(default_factory=dict)

    def event(self, kind: str, time: datetime, error: str = "") -> EventJson:
        job = self.job
        parent = job.pipeline and {
            "run": {"runId": f"{job.pipeline}-{self.number}"},
            "job": {"namespace": job.engine, "name": job.pipeline},
        }
        facets = given(parent=parent, errorMessage=error and {"message": error, "programmingLanguage": "python"})
        return {
            "eventType": kind,
            "eventTime": time.isoformat(),
            "producer": _OURS if job.engine == "cron" else _INTEGRATIONS + job.engine,
            "run": {"runId": f"{job.name.replace('.', '-').removeprefix('model-')}-{self.number}", "facets": facets},
            "job": _job(job, sourceCodeLocation=job.path and _code(job, self.commit)),
            "inputs": [self._input(table, kind) for table in job.reads],
            "outputs": [self._output(job.writes, kind)] if job.writes else [],
        }

    def _input(self, table: CompanyTable, kind: str) -> Facets:
        sent = _dataset(table, version=self._version(table))
        if self.job.checks and kind == "COMPLETE":
            results = [
                {"assertion": check, "column": column, "success": check != self.failed_check}
                for check, column in self.job.checks
            ]
            sent["inputFacets"] = {"dataQualityAssertions": {"assertions": results}}
        return sent

    def _output(self, table: CompanyTable, kind: str) -> Facets:
        version = kind == "COMPLETE" and self._version(table)
        sent = _dataset(table, version=version, columnLineage=_columns(self.job), **self.output_facets)
        if table.rows and kind == "COMPLETE":
            # Large tables grow a little from one run to the next.
            sent["outputFacets"] = {"outputStatistics": {"rowCount": table.rows + table.rows // 731 * self.number}}
        return sent

    def _version(self, table: CompanyTable) -> Facets | None:
        return {"datasetVersion": self.versions[table]} if table in self.versions else None


def declaration(job: CompanyJob, method: str, time: datetime) -> EventJson:
    outputs = [job.writes.named() | {"facets": given(columnLineage=_columns(job))}] if job.writes else []
    return {
        "eventTime": time.isoformat(),
        "producer": _OURS,
        "job": _job(job, streamlineage_capture={"method": method}),
        "inputs": [table.named() for table in job.reads],
        "outputs": outputs,
    }


def annotation(table: CompanyTable, time: datetime) -> EventJson:
    """Returns the event with what people know of a dataset, as `harvest manual` would send it."""
    tags = [{"key": "pii", "value": "true", "field": column} for column in table.pii]
    facets = given(
        streamlineage_capture={"method": "manual"},
        datasetType={"datasetType": table.kind},
        documentation=table.description and {"description": table.description},
        ownership=_ownership(table.owner, table.steward),
        tags=tags and {"tags": tags},
        streamlineage_governance=table.governance,
    )
    return {"eventTime": time.isoformat(), "producer": _OURS, "dataset": table.named() | {"facets": facets}}


def _job(job: CompanyJob, **facets: Any) -> Facets:
    processing = "STREAMING" if job.engine == "flink" else "BATCH"
    known = given(
        jobType={"jobType": job.kind, "integration": job.engine.upper(), "processingType": processing},
        documentation=job.description and {"description": job.description},
        ownership=_ownership(job.owner),
        **facets,
    )
    return {"namespace": job.engine, "name": job.name, "facets": known}


def _dataset(table: CompanyTable, **facets: Any) -> Facets:
    return table.named() | {"facets": given(schema=table.columns and {"fields": table.schema()}, **facets)}


def _code(job: CompanyJob, commit: str) -> Facets:
    return {"type": "git", "url": f"https://git.example.com/data/{job.engine}", "path": job.path, "version": commit}


def _columns(job: CompanyJob) -> Facets:
    fields = {column: {"inputFields": steps} for column, steps in job.lineage.items() if column != WHOLE_DATASET}
    return given(fields=fields, dataset=job.lineage.get(WHOLE_DATASET))


def _ownership(owner: str, steward: str = "") -> Facets:
    people = [{"name": owner}, {"name": steward, "type": "STEWARD"}]
    return given(owners=[each for each in people if each["name"]])
