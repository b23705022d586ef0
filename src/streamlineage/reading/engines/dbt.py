"""dbt, through dbt-ol in either of its modes. docs/send/engines/dbt.md lists the corrections."""

import re
from collections.abc import Callable
from typing import NotRequired

import orjson
from pydantic import OnErrorOmit

from streamlineage.reading.dbt_names import EPHEMERAL, exposure_type, job_of_target
from streamlineage.reading.engines.engine import Engine
from streamlineage.reading.engines.queries import pair_parent
from streamlineage.reading.metadata import failed_checks, with_partial_schema
from streamlineage.reading.parsing import facets
from streamlineage.reading.parsing.budget import Budget
from streamlineage.reading.parsing.envelope import Envelope, SentJob
from streamlineage.reading.queries import SqlQuery
from streamlineage.reading.scripts import EventSql, change_inputs, script_of
from streamlineage.records.decoded import Name
from streamlineage.records.keys import to_json
from streamlineage.rules.events.columns import WHOLE_DATASET, joined_columns, make_layer, read_layer
from streamlineage.rules.events.hints import Hints
from streamlineage.rules.events.observation import ABORT, COMPLETE, OTHER, DeclaredBy, Observation
from streamlineage.rules.events.signals import OutcomeOverride
from streamlineage.rules.metadata.merging import DELETED, Metadata

_SKIPPED: OutcomeOverride = ("skipped", "dbt skipped it, as something before it failed")
_UNREAD = "its SQL could not be read in full, so seeds, snapshots and what ephemeral models read may be missing"
_NODE = re.compile(r"(?:model|seed|snapshot|test)\.[^.]+\.")
"""Matches the start of a node's id: its kind and its package."""
_RELEASE = re.compile(r"/tree/(\d{1,4})\.(\d{1,4})\.")
_COUNTS_FAILURES = (1, 54)
"""From this release of dbt-ol, if not earlier, a test that ran says how many rows failed it."""
_INVOCATION = "dbt-run-"
"""The prefix of dbt-ol's job for a whole invocation. That job names no datasets, while a scheduler's task may."""
_STATEMENT = re.compile(r"\.sql\.\d+$")


class _NodeFacet(facets.Facet, total=False):
    unique_id: facets.Text | None
    database: facets.Text | None
    schema: facets.Text | None


class _Incremental(facets.Facet, total=False):
    strategy: facets.Text | None


class _Config(facets.Facet, total=False):
    incremental: _Incremental | None


class _Result(facets.Facet, total=False):
    name: facets.Text | None
    actual: object


class _Results(facets.Facet):
    assertions: facets.Items[_Result]


class _Model(facets.Facet, total=False):
    config: _Config | None


class _Exposure(facets.Facet):
    unique_id: facets.Word
    type: NotRequired[OnErrorOmit[facets.Text]]


class _Exposures(facets.Facet):
    exposures: facets.Items[_Exposure]


_read_node = facets.FacetReader("dbt_node", _NodeFacet, is_counted=False)
_read_model = facets.FacetReader("dbt_model", _Model, is_counted=False)
_read_results = facets.FacetReader("dataQualityAssertions", _Results)
_read_exposures = facets.FacetReader("dbt_exposures", _Exposures, is_counted=False)


class Dbt(Engine):
    name = "dbt"
    revocable = True

    def recognises(self, producer: str, integration: str) -> bool:
        return integration == "DBT" or (not integration and "/integration/dbt" in producer)

    def prepare(self, sent: Envelope, job: SentJob, budget: Budget) -> Name:
        name = job.namespace, job.name
        if not sent.run or _STATEMENT.search(job.name):
            return name
        node = (job.facets and job.facets.dbt_node and _read_node(job.facets.dbt_node, budget)) or {}
        place = node.get("database"), node.get("schema")
        if not node and _NODE.match(job.name) and len(sent.outputs or ()) == 1 and sent.outputs:
            # Older releases have no such facet. With structured logs every event of a node names its table.
            prefix = sent.outputs[0].name.rpartition(".")[0]
            place = (None, None if job.name.startswith(prefix + ".") else prefix)
        elif node.get("unique_id") != job.name:
            place = None, None
        return job_of_target(self.names, name, *place)

    def correct_datasets(self, sent: Envelope, job: SentJob, event: Observation, budget: Budget) -> None:
        if not sent.run:
            return
        if _STATEMENT.search(job.name) and not (sent.inputs or sent.outputs):
            if self.names.generation > 1:
                event.hinted().is_internal = True
            return
        if datasets := sent.outputs or sent.inputs:
            # Two targets may differ in nothing but their server.
            event.hinted().site = self.names.namespace(datasets[0].namespace)
        if event.rank in (ABORT, OTHER) and _was_skipped(sent, job, event, budget):
            event.hinted().override = _SKIPPED
            _forget_checks(event, lambda _: True)
        elif unrun := _unrun_tests(sent, budget):
            _forget_checks(event, unrun.__contains__)
        for metadata in event.input_metadata, event.output_metadata:
            metadata.update(
                {name: with_partial_schema(each) for name, each in metadata.items() if _is_documented_only(each)}
            )
        if len(event.outputs) == 1 and (script := script_of(sent, job, self.names, budget)):
            self._add_missing_tables(script, sent, event)

    def correct(self, sent: Envelope, job: SentJob, event: Observation, budget: Budget) -> None:
        if sent.run and event.rank == COMPLETE and (sent.inputs or sent.outputs or event.outputs):
            self._add_exposures(sent, job, event, budget)
            parent = event.facts.get("parent")
            if isinstance(parent, tuple) and not str(parent[2]).startswith(_INVOCATION):
                pair_parent(event)

    def _add_missing_tables(self, script: EventSql, sent: Envelope, event: Observation) -> None:
        """Adds the inputs that a model's SQL reads and its event lacks.

        Only the default mode sends the SQL, and only it leaves inputs out.
        """
        [output], has_ephemerals = event.outputs, EPHEMERAL in script.text
        query = script.read(with_columns=has_ephemerals)
        tables = [table for statement in query.statements for table in statement.reads]
        # An incremental model reads itself or not, by whether its table existed.
        read = script.names(tables) - {output}
        missing = read - event.inputs.keys()
        is_whole = query.is_understood and script.can_name(tables)
        change_inputs(event, missing, self._misnamed(sent, read, missing) if is_whole and missing else ())
        if not is_whole:
            event.hinted().gaps.append(_UNREAD)
        if missing or has_ephemerals:
            _mend_columns(script, query, event, output)

    def _misnamed(self, sent: Envelope, read: set[Name], missing: set[Name]) -> list[Name]:
        """Returns the inputs that dbt-ol has misnamed.

        It calls a source by its `name`, even where an `identifier` gives the real table, in the same schema.
        """
        if self.names.generation == 1:
            return []
        schemas = {(namespace, name.rpartition(".")[0]) for namespace, name in missing}
        sources = [each for each in sent.inputs or () if each.facets and not each.facets.dbt_model]
        if not any(each.facets and each.facets.dbt_model for each in sent.outputs or ()):
            return []  # This release does not tell a model from a source.
        named = filter(None, (self.names.dataset((each.namespace, each.name)) for each in sources))
        return [name for name in named if name not in read and (name[0], name[1].rpartition(".")[0]) in schemas]

    def _add_exposures(self, sent: Envelope, job: SentJob, event: Observation, budget: Budget) -> None:
        """Derives a job event for each exposure, as `harvest dbt` would declare it.

        Each is partial, since an event shows only the exposures of its own datasets.
        """
        found: dict[tuple[Name, str], set[Name]] = {}
        for dataset in *(sent.inputs or ()), *(sent.outputs or ()):
            raw = dataset.facets and dataset.facets.dbt_exposures
            listed = _read_exposures(raw, budget) if raw else None
            name = self.names.dataset((dataset.namespace, dataset.name)) if listed else None
            for exposure in listed["exposures"] if listed else ():
                if name and (reader := self.names.job((job.namespace, exposure["unique_id"]))):
                    found.setdefault((reader, exposure_type(exposure.get("type"))), set()).add(name)
        if found:
            event.derived = [_exposure(*key, sorted(found[key]), event.time) for key in sorted(found)]


def _was_skipped(sent: Envelope, job: SentJob, event: Observation, budget: Budget) -> bool:
    """Whether a node's ABORT or OTHER means that dbt skipped it.

    A node ends in OTHER if an ephemeral model before it was skipped, or if only some of its batches were built.
    """
    if not (sent.inputs or sent.outputs):
        return False  # The invocation's own ABORT means that dbt was killed.
    for output in sent.outputs or () if event.rank == OTHER else ():
        model = (output.facets and output.facets.dbt_model and _read_model(output.facets.dbt_model, budget)) or {}
        if ((model.get("config") or {}).get("incremental") or {}).get("strategy") == "microbatch":
            return False
    return event.rank == ABORT or bool(sent.event_type and _NODE.match(job.name))


def _unrun_tests(sent: Envelope, budget: Budget) -> set[str | None]:
    """Returns the names of the tests that dbt skipped, or whose query failed."""
    checked = [raw for each in sent.inputs or () if each.facets and (raw := each.facets.data_quality_assertions)]
    release = _RELEASE.search(sent.producer or "") if checked else None
    if not release or (int(release[1]), int(release[2])) < _COUNTS_FAILURES:
        return set()
    found = filter(None, (_read_results(raw, budget) for raw in checked))
    return {result.get("name") for each in found for result in each["assertions"] if result.get("actual") is None}


def _mend_columns(script: EventSql, query: SqlQuery, event: Observation, output: Name) -> None:
    """Adds to a model's column lineage from its SQL. dbt-ol's stops at an ephemeral model that selects `*`, and names a
    table as briefly as the SQL does.
    """

    def in_full(name: Name) -> Name:
        whole = None if name in event.inputs else script.name(tuple(name[1].split(".")))
        return whole if whole and whole in event.inputs else name

    sent = read_layer(event.columns.get(output, b""))
    parts = [{column: tuple((*in_full(each[:2]), *each[2:]) for each in sources) for column, sources in sent.items()}]
    spelled = {column.lower(): column for column in sent}
    for statement in query.statements:
        for column, sources in statement.columns(script.name).items():
            if column != WHOLE_DATASET and (others := tuple(each for each in sources if each[:2] != output)):
                parts.append({spelled.get(column.lower(), column): others})
    if layer := make_layer(joined_columns(parts)):
        event.columns[output] = layer


def _is_documented_only(metadata: Metadata) -> bool:
    """Whether a schema may list only some columns.

    Without a catalog, which gives every column a type, dbt-ol lists only the columns that people documented.
    """
    return any(not kind for _, kind, _ in orjson.loads(metadata.get("schema", DELETED)) or ())


def _forget_checks(event: Observation, did_not_run: Callable[[str], bool]) -> None:
    """Removes the checks that did not run. dbt-ol reports a test that did not run as one that failed."""
    for name, metadata in event.input_metadata.items():
        event.input_metadata[name] = kept = {
            key: value
            for key, value in metadata.items()
            if not (key.startswith("checks ") and did_not_run(orjson.loads(value)["name"]))
        }
        if "failed_checks" in event.inputs[name]:
            event.inputs[name]["failed_checks"] = failed_checks(kept)


def _exposure(job: Name, kind: str, inputs: list[Name], time: int) -> Observation:
    return Observation(
        job,
        time,
        {name: {} for name in inputs},
        {},
        {"reported_job": job[1]},
        declares=DeclaredBy("manifest"),
        job_metadata={"type": to_json({"type": kind, "processing_type": "BATCH", "integration": "DBT"})},
        hints=Hints(is_derived=True, is_partial=True),
    )
