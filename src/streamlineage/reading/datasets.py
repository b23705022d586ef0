"""An event's datasets."""

from operator import itemgetter
from typing import TypeVar

from streamlineage.reading import facets
from streamlineage.reading.columns import ColumnReader, within_schema
from streamlineage.reading.dbt import EPHEMERAL, name_ephemeral_models
from streamlineage.reading.envelope import Dataset, DatasetFacets, UsageFacets
from streamlineage.reading.names import Names
from streamlineage.reading.statements import StatementReader, failed_checks
from streamlineage.records.decoded import Name
from streamlineage.rules import limits
from streamlineage.rules.columns import overlay
from streamlineage.rules.limits import TooLargeError
from streamlineage.rules.observation import OTHER, Observation, Value
from streamlineage.rules.reports import Report, Reports
from streamlineage.rules.stamps import stamp_of
from streamlineage.rules.statements import NOTHING_ELSE, WRITER, Statements, voice_for

Facts = dict[str, Value]
T = TypeVar("T")
_EPHEMERAL = EPHEMERAL.encode()


class DatasetReader:
    def __init__(self, names: Names, statements: StatementReader) -> None:
        self._names = names
        self._statements = statements
        self._columns = ColumnReader(names)

    def add_inputs(self, event: Observation, datasets: list[Dataset], skipped: list[str]) -> None:
        for name, dataset in self._named("inputs", datasets):
            facts, said = self._describe(dataset, dataset.input_facets, skipped)
            _add(event.inputs, name, facts)
            if said:
                _add(event.said_of_inputs, name, said)

    def add_outputs(self, event: Observation, datasets: list[Dataset], skipped: list[str]) -> None:
        with_lineage: list[tuple[Name, DatasetFacets]] = []
        for name, dataset in self._named("outputs", datasets):
            facts, said = self._describe(dataset, dataset.output_facets, skipped)
            if said:
                _add(event.said_of_outputs, name, said)
            own = dataset.facets
            if type(own) is DatasetFacets:
                if own.lifecycle_state_change:
                    operation, former = self._lifecycle(name, own, skipped)
                    if operation == "DROP":
                        event.drops.append(name)
                        continue
                    if operation:
                        facts["operation"] = operation
                    if former:
                        event.renames.append((former, name))
                if own.column_lineage:
                    with_lineage.append((name, own))
            _add(event.outputs, name, facts)
        for name, own in with_lineage:
            self._add_layer(event, name, own, skipped)

    def dataset_event(self, dataset: Dataset, time: int, skipped: list[str]) -> list[Report] | None:
        """The event's own report, and one for a name that it renames. None if the dataset is ignored."""
        name, own = self._names.dataset((dataset.namespace, dataset.name)), dataset.facets
        if name is None:
            return None
        reports = Reports()
        capture: facets.Capture = {}
        reports[name].event_time = time
        if type(own) is DatasetFacets:
            capture = (own.capture and facets.capture(own.capture, skipped)) or {}
            operation, former = self._lifecycle(name, own, skipped) if own.lifecycle_state_change else (None, None)
            if operation == "DROP":
                reports[name].dropped = time
            elif operation:
                reports[name].written = time
            if former:
                reports.rename(former, name, time)
        voice, said = voice_for(capture.get("method"), WRITER), self._describe(dataset, None, skipped)[1]
        if capture.get("complete") and voice != WRITER:
            said = said | NOTHING_ELSE
        reports.say(name, voice, stamp_of(time, OTHER), said)
        return list(reports.values())

    def _named(self, side: str, datasets: list[Dataset]) -> list[tuple[Name, Dataset]]:
        """In order of name, so that the order in the event makes no difference."""
        if len(datasets) > limits.DATASETS_PER_RUN:
            raise TooLargeError(f"datasets in {side}", len(datasets), limits.DATASETS_PER_RUN)
        normalise = self._names.dataset
        named = [(name, dataset) for dataset in datasets if (name := normalise((dataset.namespace, dataset.name)))]
        if len(named) > 1:
            named.sort(key=itemgetter(0))
        return named

    def _describe(self, dataset: Dataset, usage: object, skipped: list[str]) -> tuple[Facts, Statements]:
        """What this run saw of the dataset, and what the event says of the dataset itself."""
        facts: Facts = {}
        said: Statements = {}
        own, checked = dataset.facets, False
        if type(own) is DatasetFacets:
            said, checked = self._statements.of_dataset(own, skipped), bool(own.data_quality_assertions)
            if own.version and (version := facets.version(own.version, skipped)):
                facts["version"] = version["datasetVersion"]
        elif own is not None:
            skipped.append("facets")
        if type(usage) is UsageFacets:
            raw, read = (
                (usage.input_statistics, facets.input_statistics)
                if usage is dataset.input_facets
                else (usage.output_statistics, facets.output_statistics)
            )
            if raw and (statistics := read(raw, skipped)) and (rows := statistics.get("rowCount")) is not None:
                facts["row_count"] = rows
            if usage.data_quality_assertions:
                said, checked = said | self._statements.checks(usage.data_quality_assertions, skipped), True
        elif usage is not None:
            skipped.append("facets")
        if checked and any(name.startswith("checks ") for name in said):
            facts["failed_checks"] = failed_checks(said)
        return facts, said

    def _lifecycle(self, name: Name, own: DatasetFacets, skipped: list[str]) -> tuple[str | None, Name | None]:
        """The operation and, if it is a RENAME, the former name. A clone names one too, and is another dataset."""
        change = facets.lifecycle(own.lifecycle_state_change, skipped)
        if change is None:
            return None, None
        operation, previous = change["lifecycleStateChange"].upper(), change.get("previousIdentifier")
        former = self._names.dataset((previous["namespace"], previous["name"])) if previous else None
        return operation, former if operation == "RENAME" and former != name else None

    def _add_layer(self, event: Observation, name: Name, own: DatasetFacets, skipped: list[str]) -> None:
        layer, layers = self._columns.layer(own.column_lineage, skipped), event.columns
        if _EPHEMERAL in bytes(own.column_lineage) and self._names.follows_dbt:
            layer = name_ephemeral_models(layer, event.inputs)
        # Airflow repeats the columns of every statement on each of a task's outputs.
        if len(event.outputs) > 1 and own.schema and (schema := facets.schema(own.schema, [])):
            layer = within_schema(layer, schema)
        if layer and layers.setdefault(name, layer) != layer:
            layers[name] = overlay([(0, layers[name]), (0, layer)])


def _add(named: dict[Name, dict[str, T]], name: Name, facts: dict[str, T]) -> None:
    """Two partitions of one dataset are one name. For each fact, the greater value wins."""
    if known := named.get(name):
        facts = dict(sorted([*known.items(), *facts.items()]))
    named[name] = facts
