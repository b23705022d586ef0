"""Airflow, through its OpenLineage provider. docs/send/engines/airflow.md lists the corrections."""

import re
from collections import defaultdict

from msgspec import DecodeError, Raw, Struct
from msgspec.json import Decoder
from msgspec.structs import replace

from streamlineage.reading.engines.engine import Engine
from streamlineage.reading.engines.queries import is_query, pair_parent
from streamlineage.reading.parsing import facets
from streamlineage.reading.parsing.budget import Budget
from streamlineage.reading.parsing.envelope import Envelope, RunFacets, SentJob
from streamlineage.reading.queries import SqlStatement
from streamlineage.reading.scripts import EventSql, change_inputs, script_of
from streamlineage.records.decoded import Name
from streamlineage.rules import limits
from streamlineage.rules.events.columns import Inputs, joined_columns, make_layer, read_layer
from streamlineage.rules.events.hints import Hints
from streamlineage.rules.events.observation import COMPLETE, FAIL, OTHER, START, Observation
from streamlineage.rules.events.signals import OutcomeOverride, ParentOverride, RosterListing, RosterMember

_SKIPPED: OutcomeOverride = ("skipped", "Airflow lists the task as skipped in this DAG run")
_FAILED: OutcomeOverride = ("failed", "the task failed, and was marked successful afterwards")
_MARKED: OutcomeOverride = ("moved_nothing", "the task did not finish by itself: its state was set by hand")
_UNPAIRED = "part of its SQL could not be read, so an output may seem to be fed by inputs that do not feed it"
_MAPPED = "Airflow does not say which instances of a mapped task skipped themselves, so all outlets count as written"
_NUMBERED_QUERY = re.compile(r"\.(?:manual_)?query\.\d+")
_UNNAMED = re.compile(r"_\d+")
"""What Airflow calls the column of an expression that has no name."""
_NO_FACETS = RunFacets()


class _SentTask(facets.Facet, total=False):
    outlets: object


class _Instance(facets.Facet, total=False):
    map_index: int | None


class _TaskRun(facets.Facet, total=False):
    task: _SentTask
    taskInstance: _Instance


class _Tasks(Struct, rename="camel"):
    """The task lists of the `airflow` job facet and of `airflowState`.

    A large DAG's details are stepped over, so they meet no limit.
    """

    tasks: dict[str, Raw] = {}
    tasks_state: dict[str, str | None] = {}


_read_task_run = facets.FacetReader("airflow", _TaskRun)
_tasks_decoder = Decoder(_Tasks)


class AirflowEngine(Engine):
    name = "airflow"
    revocable = True

    def recognises(self, producer: str, integration: str) -> bool:
        return integration == "AIRFLOW" or (not integration and "airflow" in producer)

    def correct_datasets(self, sent: Envelope, job: SentJob, event: Observation, budget: Budget) -> None:
        if sent.run and event.outputs and (script := script_of(sent, job, self.names, budget)):
            _pair_statements(script, event)

    def correct(self, sent: Envelope, job: SentJob, event: Observation, budget: Budget) -> None:
        if not sent.run:
            return
        own = sent.run.facets or _NO_FACETS
        self._read_dag(job, own, event, budget)
        raw = own.parent or own.parent_run
        parent = facets.parent(raw, budget) if raw and event.parents else None
        above = parent.get("job") if parent else None
        is_below = above is not None and job.name.startswith(above["name"] + ".")
        ending = job.name[len(above["name"]) :] if above and is_below else ""
        kind = str(event.facts.get("job_type", "")).upper()
        if above and kind != "TASK" and _NUMBERED_QUERY.fullmatch(ending):
            self._read_query(event, above["name"], is_numbered=True)
        elif kind and is_query(job, event):
            self._read_query(event, "", is_numbered=False)
        elif kind in ("TASK", ""):
            _hint_task(own, event, budget)
            if above and is_below:
                event.hinted().signals.append(RosterMember((job.namespace, above["name"]), event.job, event.time))

    def _read_dag(self, job: SentJob, own: RunFacets, event: Observation, budget: Budget) -> None:
        """Adds the signals of a DAG's event: the list of its tasks, and which of them were skipped."""

        def task(task_id: str) -> Name | None:
            name = f"{job.name}.{task_id}"
            return self.names.job((job.namespace, name)) if len(name) <= limits.NAME_CHARACTERS else None

        if job.facets and job.facets.airflow and (listed := _tasks(job.facets.airflow, "airflow", budget).tasks):
            jobs = sorted({name for task_id in listed if (name := task(task_id))})
            event.hinted().signals.append(RosterListing((job.namespace, job.name), event.time, jobs))
        if own.airflow_state and event.run_id:
            for task_id, state in sorted(_tasks(own.airflow_state, "airflowState", budget).tasks_state.items()):
                if state == "skipped" and (name := task(task_id)):
                    event.hinted().signals.append(ParentOverride(name, event.run_id, f"{job.name}.{task_id}", _SKIPPED))

    def _read_query(self, event: Observation, task: str, is_numbered: bool) -> None:
        """Reads a query that a task ran, and gives the task its pairs.

        A numbered query's datasets go to the task too, as its number says only how many came before it in that run.
        """
        if event.rank == COMPLETE:
            pair_parent(event)
        parent = event.facts.get("parent")
        if not is_numbered or self.names.generation == 1:
            return
        if event.rank == COMPLETE and (event.inputs or event.outputs) and isinstance(parent, tuple) and parent[2]:
            own = event.hints or Hints()
            # A query that only writes is left to the pairing, as the task may have fetched its rows with another.
            feeds = {name: own.feeds.get(name, list(event.inputs)) for name in event.outputs if event.inputs}
            hints = Hints(is_derived=True, is_partial=own.is_partial, gaps=own.gaps, feeds=feeds)
            about = {"job": parent[1:], "run_id": parent[0], "facts": {"reported_job": task}, "job_metadata": {}}
            event.derived = [replace(event, **about, rank=OTHER, parents=(), tags={}, hints=hints)]
        event.hinted().is_internal = True


def _tasks(raw: Raw, facet: str, budget: Budget) -> _Tasks:
    try:
        found = _tasks_decoder.decode(raw)
    except (DecodeError, UnicodeError):
        budget.skipped.append(facet)
        return _Tasks()
    return found if len(found.tasks) + len(found.tasks_state) <= limits.DATASETS_PER_RUN else _Tasks()


def _hint_task(own: RunFacets, event: Observation, budget: Budget) -> None:
    """Adds the hints that say whether a task really ran.

    A worker's events have the `airflow` facet, and a state that was set by hand comes with neither that nor datasets.
    """
    is_bare = not (own.airflow or event.inputs or event.outputs)
    if event.rank == FAIL and own.airflow and event.outputs:
        event.hinted().presumed_override = _FAILED
    elif event.rank == START and not own.airflow:
        # The facet is switched off, so its absence at the end will mean nothing.
        event.hinted().shows_work = True
    elif event.rank == COMPLETE and is_bare:
        event.hinted().presumed_override = _MARKED
    elif event.rank == COMPLETE:
        hints, parent = event.hinted(), event.facts.get("parent")
        hints.shows_work = True
        run = (own.airflow and _read_task_run(own.airflow, budget)) or {}
        # The DAG run gives one state for all instances of a mapped task: that of whichever it fetched last.
        if run.get("taskInstance", {}).get("map_index") in (None, -1):
            hints.overridden_by = parent[0] if isinstance(parent, tuple) else None
        elif event.outputs and run.get("task", {}).get("outlets") not in (None, "[]", []):
            hints.gaps.append(_MAPPED)


def _pair_statements(script: EventSql, event: Observation) -> None:
    """Works out from a task's SQL which inputs and columns feed each output.

    Airflow pools the tables of all statements, and gives every output the columns of them all.
    """
    query = script.read(with_columns=True, schemas_of=event)
    writing: dict[Name, list[SqlStatement]] = defaultdict(list)
    for statement in query.statements:
        if statement.writes and (output := script.name(statement.writes)) and output in event.outputs:
            writing[output].append(statement)
    read = script.names(table for statement in query.statements for table in statement.reads)
    # A scratch table that outlives the script is kept, as the task's next query may read it.
    if query.is_understood and query.statements:
        for name in script.names(filter(script.datasets.match, query.scratch)) - read - writing.keys():
            change_inputs(event, remove=[name])
            for by_output in event.outputs, event.output_metadata, event.columns:
                by_output.pop(name, None)
    unexplained = event.inputs.keys() - read
    is_known = query.is_understood
    for output in sorted(writing):
        statements = writing[output]
        tables = [table for statement in statements for table in statement.reads]
        inputs = script.names(tables)
        change_inputs(event, add=inputs)
        if all(statement.has_all_tables for statement in statements) and script.can_name(tables):
            # The parser lists some tables that are only written, such as an UPDATE's, among the inputs.
            event.hinted().feeds[output] = sorted(inputs | (unexplained - (writing.keys() if is_known else set())))
            _trace_columns(script, event, output, statements, inputs)
    if not is_known and len(event.inputs) > 1 and len(event.outputs) > 1:
        event.hinted().gaps.append(_UNPAIRED)


def _trace_columns(
    script: EventSql, event: Observation, output: Name, statements: list[SqlStatement], inputs: set[Name]
) -> None:
    columns = joined_columns(statement.columns(script.name) for statement in statements)
    if not all(statement.has_all_columns for statement in statements):
        traced = {column.lower() for column in columns}
        for column, sources in read_layer(event.columns.get(output, b"")).items():
            possible: Inputs = tuple(source for source in sources if source[:2] in inputs)
            if possible and column.lower() not in traced and not _UNNAMED.fullmatch(column):
                columns[column] = possible
    layers = event.columns | {output: make_layer(columns)}
    event.columns = {name: layers[name] for name in sorted(layers) if layers[name]}
