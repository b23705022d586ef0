"""Trino, through its OpenLineage event listener.

A query is a run, and by default its id is the job's name. Only its last event names datasets, and nothing but its SQL
tells an overwrite from an append.
"""

import re

import orjson

from streamlineage.reading.engines.engine import Engine
from streamlineage.reading.engines.job_names import assign_job, await_job, preferred
from streamlineage.reading.engines.queries import pair_parent
from streamlineage.reading.parsing.budget import Budget
from streamlineage.reading.parsing.envelope import Envelope, SentJob
from streamlineage.reading.scripts import EventSql, change_inputs, script_of
from streamlineage.records.decoded import Name
from streamlineage.rules import limits
from streamlineage.rules.events.columns import WHOLE_DATASET, Inputs, as_appended, make_layer, read_layer
from streamlineage.rules.events.observation import ABORT, COMPLETE, FAIL, Observation
from streamlineage.rules.metadata.merging import DELETED, Metadata

OTHER_QUERIES = "queries"
"""The one job of the queries that write no table."""

_has_query_id = re.compile(r"(?<!\d)\d{8}_\d{6}_\d{5}_[a-z0-9]{5}(?![a-z0-9])").search
_GAP = r"(?:\s|--[^\n]*+|/\*.*?\*/)"
_replaces = re.compile(
    rf"{_GAP}*+(?:create{_GAP}++(?:or{_GAP}++replace{_GAP}++)?(?:table|view|materialized)|refresh)\b"
    rf"(?!(?:{_GAP}++view)?{_GAP}++if{_GAP}++not\b)",
    re.IGNORECASE | re.DOTALL,
).match
"""Tells by its first words whether SQL replaces its target.

That works where the rest is too long or odd to be parsed.
"""


class Trino(Engine):
    name = "trino"
    revocable = True
    partial_schemas = True

    def recognises(self, producer: str, integration: str) -> bool:
        return integration == "TRINO" or "trino-openlineage" in producer

    def prepare(self, sent: Envelope, job: SentJob, budget: Budget) -> Name:
        name = job.namespace, job.name
        if not self._is_one_off(sent, job):
            return name
        outputs = (self.names.dataset((each.namespace, each.name)) for each in sent.outputs or ())
        if table := min(filter(None, outputs), default=None):
            # Several clusters may share a namespace for jobs.
            cluster = "" if table[0] == self.names.namespace(job.namespace) else "@" + table[0].rpartition("/")[2]
            return preferred(self.names, name, (job.namespace, f"{table[1]}.write{cluster}"[-limits.NAME_CHARACTERS :]))
        has_ended = (sent.event_type or "").upper() in ("COMPLETE", "ABORT", "FAIL")
        return preferred(self.names, name, (job.namespace, OTHER_QUERIES)) if has_ended else name

    def correct(self, sent: Envelope, job: SentJob, event: Observation, budget: Budget) -> None:
        if not event.run_id:
            return
        hints = event.hinted()
        hints.is_revocable = True
        if event.outputs:
            _read_statement(event, script_of(sent, job, self.names, budget))
        if event.rank == COMPLETE:
            pair_parent(event)
        if not self._is_one_off(sent, job):
            return
        if event.rank == COMPLETE:
            operations = {facts.get("operation") for facts in event.outputs.values()}
            hints.is_partial = operations.isdisjoint(("CREATE", "OVERWRITE"))
            if hints.is_partial:
                event.columns = {name: as_appended(layer) for name, layer in event.columns.items()}
        if event.outputs or event.drops or event.rank in (COMPLETE, ABORT, FAIL):
            assign_job(event, event.run_id)
        else:
            await_job(event, event.run_id)

    def _is_one_off(self, sent: Envelope, job: SentJob) -> bool:
        return bool(self.names.generation > 1 and sent.run and _has_query_id(job.name))


def _read_statement(event: Observation, script: EventSql | None) -> None:
    """Corrects the event's operation, inputs and column lineage from its SQL."""
    deciding: Inputs = ()
    if script:
        if start := _replaces(script.text[:10_000]):
            for facts in event.outputs.values():
                facts.setdefault("operation", "OVERWRITE" if start[0].lower().endswith("refresh") else "CREATE")
        statements = script.read(with_columns=True).statements
        if len(statements) == 1 and (statement := statements[0]).has_all_tables:
            deciding = statement.columns(script.name).get(WHOLE_DATASET, ())
            # Trino may list every table that the query refers to as an input, its target too.
            if script.can_name(statement.reads):
                change_inputs(event, remove=event.outputs.keys() - script.names(statement.reads))
    if not event.columns:
        _trace_lone_column(event)
    event.columns = {name: kept for name, layer in event.columns.items() if (kept := _narrowed(layer, deciding))}


def _trace_lone_column(event: Observation) -> None:
    """Adds column lineage to a write of one column that has none, as an UPDATE may.

    Just the columns that the query names can bear on it.
    """
    named = {name: _named_columns(metadata) for name, metadata in event.input_metadata.items() if name in event.inputs}
    for output in event.outputs:
        written = _named_columns(event.output_metadata.get(output, {}))
        if len(written) == 1 and named.keys() == event.inputs.keys() and any(named.values()):
            sources = tuple((*name, column, ()) for name in sorted(named) for column in named[name])
            event.columns[output] = make_layer({written[0]: sources})


def _named_columns(metadata: Metadata) -> list[str]:
    return sorted({column[0] for column in orjson.loads(metadata.get("schema", DELETED)) or ()})


def _narrowed(layer: bytes, deciding: Inputs) -> bytes:
    """Removes from the whole-dataset lineage the columns that only fill an output column.

    Trino says that every scanned column bears on every row. A column that fills none must have been scanned to filter,
    join or sort. Only the SQL, in `deciding`, shows one that did both.
    """
    columns = read_layer(layer)
    scanned = columns.pop(WHOLE_DATASET, ())
    filling = {source[:3] for sources in columns.values() for source in sources}
    uses = {source[:3]: source[3] for source in deciding}
    kept = tuple(
        (*source[:3], uses.get(source[:3], source[3]))
        for source in scanned
        if source[:3] in uses or source[:3] not in filling
    )
    return make_layer(columns | ({WHOLE_DATASET: kept} if kept else {}))
