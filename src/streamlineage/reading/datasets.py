"""An event's datasets."""

from operator import itemgetter
from typing import Any, TypeVar

from msgspec import Raw

from streamlineage.reading import facets
from streamlineage.reading.budget import Budget, weight_of
from streamlineage.reading.columns import ColumnReader, within_schema
from streamlineage.reading.dbt import EPHEMERAL, ephemeral_models, name_ephemeral_models
from streamlineage.reading.envelope import Dataset, DatasetFacets, UsageFacets, check_datasets
from streamlineage.reading.lineage import LineageReader, Sources
from streamlineage.reading.names import Names
from streamlineage.reading.statements import StatementReader, failed_checks
from streamlineage.records.decoded import Name
from streamlineage.records.keys import to_json
from streamlineage.rules import limits
from streamlineage.rules.carrying import Item
from streamlineage.rules.columns import overlay
from streamlineage.rules.hints import Hints
from streamlineage.rules.observation import OTHER, Declaration, Observation, Value
from streamlineage.rules.reports import Reports
from streamlineage.rules.stamps import stamp_of
from streamlineage.rules.statements import NOTHING_ELSE, WRITER, Statements, voice_for

Facts = dict[str, Value]
Repeats = list[tuple[dict[Name, dict[str, Any]], Name, dict[str, Any]]]
"""Facts about a name that has some already, and where they belong."""
T = TypeVar("T")
IGNORED = {
    "inputs": "it reads a dataset that ignore_datasets leaves out, which cuts any path through that",
    "outputs": "it writes a dataset that ignore_datasets leaves out, which cuts any path through that",
}
_DEFINITION = ".definition"
_DEFINITION_TYPE = {"type": to_json({"type": "DEFINITION", "processing_type": None, "integration": None})}
_EPHEMERAL = EPHEMERAL.encode()


class DatasetReader:
    def __init__(self, names: Names, statements: StatementReader) -> None:
        self._names = names
        self._statements = statements
        self._columns = ColumnReader(names)
        self.lineage = LineageReader(names, self._columns)

    def add_inputs(self, event: Observation, datasets: list[Dataset], budget: Budget) -> None:
        repeats: Repeats = []
        for name, dataset in self._named(event, "inputs", datasets, budget):
            facts, said = self._describe(dataset, dataset.input_facets, budget)
            _add(event.inputs, name, facts, repeats)
            if said:
                _add(event.said_of_inputs, name, said, repeats)
        if repeats:
            _join(repeats)

    def add_outputs(self, event: Observation, datasets: list[Dataset], budget: Budget) -> None:
        repeats: Repeats = []
        with_lineage: list[tuple[Name, Raw, bytes | None]] = []
        for name, dataset in self._named(event, "outputs", datasets, budget):
            facts, said = self._describe(dataset, dataset.output_facets, budget)
            if said:
                _add(event.said_of_outputs, name, said, repeats)
            if own := dataset.facets:
                if own.lifecycle_state_change:
                    operation, former = self._lifecycle(name, own, budget)
                    if operation == "DROP":
                        if not self._names.is_part((dataset.namespace, dataset.name)):
                            event.drops.append(name)
                        continue
                    if operation:
                        facts["operation"] = operation
                    if former:
                        event.renames.append((former, name))
                if own.column_lineage:
                    with_lineage.append((name, own.column_lineage, said.get("schema")))
            _add(event.outputs, name, facts, repeats)
        if repeats:
            _join(repeats)
        if with_lineage:
            self._add_layers(event, with_lineage, budget)

    def dataset_event(self, dataset: Dataset, time: int, budget: Budget) -> list[Item] | None:
        """The event's own report, then what follows for other names and jobs. None if the dataset is ignored."""
        name, own = self._names.dataset((dataset.namespace, dataset.name)), dataset.facets
        if name is None:
            return None
        reports = Reports()
        capture: facets.Capture = {}
        reports[name].event_time = time
        if own:
            capture = (own.capture and facets.capture(own.capture, budget)) or {}
            operation, former = self._lifecycle(name, own, budget) if own.lifecycle_state_change else (None, None)
            if operation == "DROP":
                if not self._names.is_part((dataset.namespace, dataset.name)):
                    reports[name].dropped = time
            elif operation:
                reports[name].written = time
            if former:
                reports.rename(former, name, time)
        voice, said = voice_for(capture.get("method"), WRITER), self._describe(dataset, None, budget)[1]
        if capture.get("complete") and voice != WRITER:
            said = said | NOTHING_ELSE
        budget.count_voice(voice, [said])
        reports.say(name, voice, stamp_of(time, OTHER), said)
        sources = self.lineage.of_dataset(own, budget) if own and (own.lineage or own.column_lineage) else None
        return [*reports.values(), *self._definition(name, time, sources, capture.get("method") or "job-event")]

    def _definition(self, dataset: Name, time: int, sources: Sources | None, method: str) -> list[Observation]:
        """An edge needs a job, so a dataset that says what it is made from gets one, which declares that."""
        name = dataset[0], dataset[1][: limits.NAME_CHARACTERS - len(_DEFINITION)] + _DEFINITION
        if sources is None or (job := self._names.job(name)) is None:
            return []
        inputs: dict[Name, Facts] = {source: {} for source in sources.datasets or ()}
        check_datasets("the dataset's lineage", len(inputs))
        event = Observation(job, time, inputs, {dataset: {}} if inputs else {}, {}, said_of_job=_DEFINITION_TYPE)
        event.declares, event.hints = Declaration(method, complete=True), Hints(is_derived=True)
        event.columns = {dataset: sources.layer} if sources.layer else {}
        return [event]

    def _named(
        self, event: Observation, side: str, datasets: list[Dataset], budget: Budget
    ) -> list[tuple[Name, Dataset]]:
        """In order of name, so that the order in the event makes no difference."""
        check_datasets(side, len(datasets))
        normalise = self._names.dataset
        named = [(name, dataset) for dataset in datasets if (name := normalise((dataset.namespace, dataset.name)))]
        if len(named) < len(datasets):
            event.hinted().gaps.append(IGNORED[side])
        if not budget.is_small:
            budget.count_names(limits.DATASET_NAME_WEIGHT * sum(weight_of(part) for name, _ in named for part in name))
        if len(named) > 1:
            named.sort(key=itemgetter(0))
        return named

    def _describe(self, dataset: Dataset, usage: UsageFacets | None, budget: Budget) -> tuple[Facts, Statements]:
        """What this run saw of the dataset, and what the event says of the dataset itself."""
        facts: Facts = {}
        said: Statements = {}
        own, checked = dataset.facets, False
        if own:
            said, checked = self._statements.of_dataset(own, budget), bool(own.data_quality_assertions)
            if own.version and (version := facets.version(own.version, budget)):
                facts["version"] = version["datasetVersion"]
        if usage:
            raw, read = (
                (usage.input_statistics, facets.input_statistics)
                if usage is dataset.input_facets
                else (usage.output_statistics, facets.output_statistics)
            )
            if raw and (statistics := read(raw, budget)) and (rows := statistics.get("rowCount")) is not None:
                facts["row_count"] = rows
            if usage.data_quality_assertions:
                said, checked = said | self._statements.checks(usage.data_quality_assertions, budget), True
        if checked and any(name.startswith("checks ") for name in said):
            facts["failed_checks"] = failed_checks(said)
        return facts, said

    def _lifecycle(self, name: Name, own: DatasetFacets, budget: Budget) -> tuple[str | None, Name | None]:
        """The operation and, if it is a RENAME, the former name. A clone names one too, and is another dataset."""
        change = facets.lifecycle(own.lifecycle_state_change, budget)
        if change is None:
            return None, None
        operation, previous = change["lifecycleStateChange"].upper(), change.get("previousIdentifier")
        sent = (previous["namespace"], previous["name"]) if previous else None
        former = self._names.dataset(sent) if sent and not self._names.is_part(sent) else None
        return operation, former if operation == "RENAME" and former != name else None

    def _add_layers(self, event: Observation, outputs: list[tuple[Name, Raw, bytes | None]], budget: Budget) -> None:
        """Each output comes with its columnLineage facet and its schema."""
        models = None
        layers: dict[Name, set[bytes]] = {}
        for name, lineage, schema in outputs:
            layer = self._columns.layer(lineage, event, budget)
            if _EPHEMERAL in bytes(lineage) and self._names.follows_dbt:
                models = models or ephemeral_models(event.inputs)
                layer = name_ephemeral_models(layer, models, budget)
            # Airflow repeats the columns of every statement on each of a task's outputs.
            if len(event.outputs) > 1 and schema:
                layer = within_schema(layer, schema)
            if layer and event.columns.setdefault(name, layer) != layer:
                layers.setdefault(name, {event.columns[name]}).add(layer)
        for name, several in layers.items():
            event.columns[name] = overlay((0, layer) for layer in several)


def _add(named: dict[Name, dict[str, T]], name: Name, facts: dict[str, T], repeats: Repeats) -> None:
    if named.get(name):
        repeats.append((named, name, facts))
    else:
        named[name] = facts


def _join(repeats: Repeats) -> None:
    """Two partitions of one dataset are one name. For each fact, the greater value wins."""
    joined: dict[tuple[int, Name], tuple[dict[Name, dict[str, Any]], list[tuple[str, Any]]]] = {}
    for named, name, facts in repeats:
        if (key := (id(named), name)) not in joined:
            joined[key] = named, list(named[name].items())
        joined[key][1].extend(facts.items())
    for (_, name), (named, items) in joined.items():
        named[name] = dict(sorted(items))
