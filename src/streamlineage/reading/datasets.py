"""Reads an event's datasets: their names, their facts and metadata, and their column lineage."""

from operator import itemgetter
from typing import Any, TypeVar

from msgspec import Raw

from streamlineage.reading.columns import ColumnReader, within_schema
from streamlineage.reading.dbt_names import EPHEMERAL, ephemeral_models, name_ephemeral_models
from streamlineage.reading.lineage import LineageReader, TargetSources
from streamlineage.reading.metadata import MetadataReader, failed_checks
from streamlineage.reading.naming.names import Names
from streamlineage.reading.parsing import facets
from streamlineage.reading.parsing.budget import Budget, weight_of
from streamlineage.reading.parsing.envelope import DatasetFacets, Envelope, SentDataset, UsageFacets, check_datasets
from streamlineage.records.decoded import Name
from streamlineage.records.keys import to_json
from streamlineage.rules import limits
from streamlineage.rules.datasets.reports import Reports
from streamlineage.rules.dumping import FoldItem
from streamlineage.rules.events.columns import overlay
from streamlineage.rules.events.hints import Hints
from streamlineage.rules.events.observation import OTHER, DeclaredBy, FactValue, Observation
from streamlineage.rules.metadata.merging import NOTHING_ELSE, WRITER, Metadata, author_for
from streamlineage.rules.stamps import stamp_of

DatasetUseFacts = dict[str, FactValue]
Repeats = list[tuple[dict[Name, dict[str, Any]], Name, dict[str, Any]]]
"""Facts about a name that an event gives more than once, each with the mapping that they belong in."""
T = TypeVar("T")
IGNORED = {
    "inputs": "it reads a dataset that ignore_datasets leaves out, which cuts any path through that",
    "outputs": "it writes a dataset that ignore_datasets leaves out, which cuts any path through that",
}
_DEFINITION = ".definition"
_DEFINITION_TYPE = {"type": to_json({"type": "DEFINITION", "processing_type": None, "integration": None})}
_EPHEMERAL = EPHEMERAL.encode()


class DatasetReader:
    """Reads the inputs and outputs of run and job events, and the subject of a dataset event."""

    def __init__(self, names: Names, metadata_reader: MetadataReader) -> None:
        self._names = names
        self._metadata = metadata_reader
        self._columns = ColumnReader(names)
        self.lineage = LineageReader(names, self._columns)

    def add_inputs(self, event: Observation, datasets: list[SentDataset], budget: Budget) -> None:
        repeats: Repeats = []
        for name, dataset in self._named(event, "inputs", datasets, budget):
            facts, metadata = self._describe(dataset, dataset.input_facets, budget)
            _add(event.inputs, name, facts, repeats)
            if metadata:
                _add(event.input_metadata, name, metadata, repeats)
        if repeats:
            _join(repeats)

    def add_outputs(self, event: Observation, datasets: list[SentDataset], budget: Budget) -> None:
        repeats: Repeats = []
        with_lineage: list[tuple[Name, Raw, bytes | None]] = []
        for name, dataset in self._named(event, "outputs", datasets, budget):
            facts, metadata = self._describe(dataset, dataset.output_facets, budget)
            if metadata:
                _add(event.output_metadata, name, metadata, repeats)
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
                    with_lineage.append((name, own.column_lineage, metadata.get("schema")))
            _add(event.outputs, name, facts, repeats)
        if repeats:
            _join(repeats)
        if with_lineage:
            self._add_layers(event, with_lineage, budget)

    def add_versions_and_counts(self, event: Observation, sent: Envelope, budget: Budget) -> None:
        """Adds the facts of its datasets that differ from run to run."""
        for dataset in sent.inputs or ():
            counts = dataset.input_facets and dataset.input_facets.input_statistics
            if counts or (dataset.facets and dataset.facets.version):
                self._add_use(event.inputs, dataset, counts and facets.input_statistics(counts, budget), budget)
        for dataset in sent.outputs or ():
            counts = dataset.output_facets and dataset.output_facets.output_statistics
            if (counts or (dataset.facets and dataset.facets.version)) and not _is_dropped(dataset):
                self._add_use(event.outputs, dataset, counts and facets.output_statistics(counts, budget), budget)

    def _add_use(self, named: dict[Name, DatasetUseFacts], dataset: SentDataset, counts: Any, budget: Budget) -> None:
        facts: dict[str, Any] = {}
        if dataset.facets and dataset.facets.version and (version := facets.version(dataset.facets.version, budget)):
            facts["version"] = version["datasetVersion"]
        if counts and (rows := counts.get("rowCount")) is not None:
            facts["row_count"] = rows
        if (name := self._names.dataset((dataset.namespace, dataset.name))) and name in named:
            if facts.keys().isdisjoint(known := named[name]):
                named[name] = facts | known
            else:
                # The event gives the name twice, and the greater value wins.
                named[name] = dict(sorted([*known.items(), *facts.items()]))

    def dataset_event(self, dataset: SentDataset, time: int, budget: Budget) -> list[FoldItem] | None:
        """Reads a dataset event.

        Returns its own report, then what follows for other names and jobs, or None if the dataset is ignored.
        """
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
        author, metadata = author_for(capture.get("method"), WRITER), self._describe(dataset, None, budget)[1]
        if capture.get("complete") and author != WRITER:
            metadata = metadata | NOTHING_ELSE
        budget.count_author(author, [metadata])
        reports.add_metadata(name, author, stamp_of(time, OTHER), metadata)
        sources = self.lineage.of_dataset(own, budget) if own and (own.lineage or own.column_lineage) else None
        return [*reports.values(), *self._definition(name, time, sources, capture.get("method") or "job-event")]

    def _definition(self, dataset: Name, time: int, sources: TargetSources | None, method: str) -> list[Observation]:
        """Returns the event of a made-up job that declares what a dataset is made from, since an edge needs a job."""
        name = dataset[0], dataset[1][: limits.NAME_CHARACTERS - len(_DEFINITION)] + _DEFINITION
        if sources is None or (job := self._names.job(name)) is None:
            return []
        inputs: dict[Name, DatasetUseFacts] = {source: {} for source in sources.datasets or ()}
        check_datasets("the dataset's lineage", len(inputs))
        event = Observation(job, time, inputs, {dataset: {}} if inputs else {}, {}, job_metadata=_DEFINITION_TYPE)
        event.declares, event.hints = DeclaredBy(method, complete=True), Hints(is_derived=True)
        event.columns = {dataset: sources.layer} if sources.layer else {}
        return [event]

    def _named(
        self, event: Observation, side: str, datasets: list[SentDataset], budget: Budget
    ) -> list[tuple[Name, SentDataset]]:
        """Returns the datasets with their normalised names, sorted so that their order in the event does not matter."""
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

    def _describe(
        self, dataset: SentDataset, usage: UsageFacets | None, budget: Budget
    ) -> tuple[DatasetUseFacts, Metadata]:
        """Returns the checks that failed, as a fact of this use of the dataset, and the dataset's own metadata."""
        facts: DatasetUseFacts = {}
        metadata: Metadata = {}
        own, checked = dataset.facets, False
        if own:
            metadata, checked = self._metadata.of_dataset(own, budget), bool(own.data_quality_assertions)
        if usage and usage.data_quality_assertions:
            metadata, checked = metadata | self._metadata.checks(usage.data_quality_assertions, budget), True
        if checked and any(name.startswith("checks ") for name in metadata):
            facts["failed_checks"] = failed_checks(metadata)
        return facts, metadata

    def _lifecycle(self, name: Name, own: DatasetFacets, budget: Budget) -> tuple[str | None, Name | None]:
        """Returns the lifecycle operation and, for a RENAME, the former name.

        A clone gives a previous name too, but is another dataset.
        """
        change = facets.lifecycle(own.lifecycle_state_change, budget)
        if change is None:
            return None, None
        operation, previous = change["lifecycleStateChange"].upper(), change.get("previousIdentifier")
        sent = (previous["namespace"], previous["name"]) if previous else None
        former = self._names.dataset(sent) if sent and not self._names.is_part(sent) else None
        return operation, former if operation == "RENAME" and former != name else None

    def _add_layers(self, event: Observation, outputs: list[tuple[Name, Raw, bytes | None]], budget: Budget) -> None:
        """Sets the event's column lineage. Each of `outputs` is a name, its columnLineage facet and its schema."""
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


def _is_dropped(dataset: SentDataset) -> bool:
    raw = dataset.facets and dataset.facets.lifecycle_state_change
    # A malformed facet has been counted with the rest of the dataset.
    change = facets.lifecycle(raw, Budget([], is_small=True)) if raw else None
    return change is not None and change["lifecycleStateChange"].upper() == "DROP"


def _add(named: dict[Name, dict[str, T]], name: Name, facts: dict[str, T], repeats: Repeats) -> None:
    if named.get(name):
        repeats.append((named, name, facts))
    else:
        named[name] = facts


def _join(repeats: Repeats) -> None:
    """Joins the facts of datasets that share a name, as two partitions of one table do. The greater value wins."""
    joined: dict[tuple[int, Name], tuple[dict[Name, dict[str, Any]], list[tuple[str, Any]]]] = {}
    for named, name, facts in repeats:
        if (key := (id(named), name)) not in joined:
            joined[key] = named, list(named[name].items())
        joined[key][1].extend(facts.items())
    for (_, name), (named, items) in joined.items():
        named[name] = dict(sorted(items))
