"""An event's inputs and outputs."""

from streamlineage.reading import facets
from streamlineage.reading.columns import ColumnReader, within_schema
from streamlineage.reading.envelope import Dataset, DatasetFacets, UsageFacets
from streamlineage.reading.names import Names
from streamlineage.rules import limits
from streamlineage.rules.columns import overlay
from streamlineage.rules.limits import TooLargeError
from streamlineage.rules.observation import Name, Value

Named = dict[Name, dict[str, Value]]


class DatasetReader:
    def __init__(self, names: Names) -> None:
        self._names = names
        self._columns = ColumnReader(names)

    def inputs(self, datasets: list[Dataset], skipped: list[str]) -> Named:
        _check_count("inputs", datasets)
        named: Named = {}
        for dataset in datasets:
            if name := self._names.dataset((dataset.namespace, dataset.name)):
                facts = _version(dataset, skipped)
                usage = dataset.input_facets
                if type(usage) is UsageFacets:
                    if usage.input_statistics:
                        _count_rows(facts, facets.input_statistics(usage.input_statistics, skipped))
                elif usage is not None:
                    skipped.append("facets")
                _add(named, name, facts)
        return _sorted(named)

    def outputs(self, datasets: list[Dataset], skipped: list[str]) -> tuple[Named, dict[Name, bytes]]:
        """The datasets that are written, and their column layers."""
        _check_count("outputs", datasets)
        named: Named = {}
        with_lineage: list[tuple[Name, DatasetFacets]] = []
        for dataset in datasets:
            if not (name := self._names.dataset((dataset.namespace, dataset.name))):
                continue
            facts, own = _version(dataset, skipped), dataset.facets
            if type(own) is DatasetFacets:
                if own.lifecycle_state_change and (change := facets.lifecycle(own.lifecycle_state_change, skipped)):
                    facts["operation"] = change["lifecycleStateChange"].upper()
                    if facts["operation"] == "DROP":
                        continue
                if own.column_lineage:
                    with_lineage.append((name, own))
            usage = dataset.output_facets
            if type(usage) is UsageFacets:
                if usage.output_statistics:
                    _count_rows(facts, facets.output_statistics(usage.output_statistics, skipped))
            elif usage is not None:
                skipped.append("facets")
            _add(named, name, facts)
        return _sorted(named), self._layers(with_lineage, len(named) > 1, skipped) if with_lineage else {}

    def _layers(
        self, outputs: list[tuple[Name, DatasetFacets]], several: bool, skipped: list[str]
    ) -> dict[Name, bytes]:
        layers: dict[Name, bytes] = {}
        for name, own in outputs:
            layer = self._columns.layer(own.column_lineage, skipped)
            # Airflow repeats the columns of every statement on each of a task's outputs.
            if several and own.schema and (schema := facets.schema(own.schema, skipped)):
                layer = within_schema(layer, schema)
            if layer and layers.setdefault(name, layer) != layer:
                layers[name] = overlay([(0, layers[name]), (0, layer)])
        return dict(sorted(layers.items()))


def _check_count(side: str, datasets: list[Dataset]) -> None:
    if len(datasets) > limits.DATASETS_PER_RUN:
        raise TooLargeError(f"datasets in {side}", len(datasets), limits.DATASETS_PER_RUN)


def _version(dataset: Dataset, skipped: list[str]) -> dict[str, Value]:
    own = dataset.facets
    if type(own) is DatasetFacets:
        if own.version and (version := facets.version(own.version, skipped)):
            return {"version": version["datasetVersion"]}
    elif own is not None:
        skipped.append("facets")
    return {}


def _count_rows(facts: dict[str, Value], statistics: facets.Statistics | None) -> None:
    if statistics and (rows := statistics.get("rowCount")) is not None:
        facts["row_count"] = rows


def _add(named: Named, name: Name, facts: dict[str, Value]) -> None:
    """Two partitions of one dataset are one name. For each fact, the greater value wins."""
    if known := named.get(name):
        facts = dict(sorted([*known.items(), *facts.items()]))
    named[name] = facts


def _sorted(named: Named) -> Named:
    return dict(sorted(named.items())) if len(named) > 1 else named
