"""Reads the lineage that an event gives beyond its lists of datasets: the `lineage` facet, and inputs of columns."""

from functools import lru_cache
from typing import NotRequired

from msgspec import Raw, Struct

from streamlineage.reading.columns import ColumnReader
from streamlineage.reading.metadata import symlink_key
from streamlineage.reading.naming.names import Names
from streamlineage.reading.parsing import facets
from streamlineage.reading.parsing.budget import Budget
from streamlineage.reading.parsing.envelope import DatasetFacets, check_datasets
from streamlineage.reading.parsing.facets import Facet, Items, Text, Word
from streamlineage.reading.parsing.memo import Memo
from streamlineage.records.decoded import Name
from streamlineage.rules import limits
from streamlineage.rules.events.columns import WHOLE_DATASET, make_layer, read_layer
from streamlineage.rules.events.hints import add_feeds
from streamlineage.rules.events.observation import FactValue, Observation
from streamlineage.rules.limits import TooLargeError

OTHER_JOBS = "its lineage facet names another job as a source or a target, which the graph cannot show"
_LONGEST_CACHED = 4096


class _End(Facet, total=False):
    """A dataset or a job. A job without a name is the event's own."""

    type: Text | None
    namespace: Word | None
    name: Word | None


class _SentSource(_End, total=False):
    field: Text | None
    transformations: Items[facets.SentTransformation] | None


class _SentField(Facet):
    inputs: NotRequired[Items[_SentSource] | None]


class _SentTarget(_End, total=False):
    inputs: Items[_SentSource] | None
    fields: dict[Text, _SentField] | None


class _LineageFacet(Facet):
    entries: Items[_SentTarget]


_of_job = facets.FacetReader("lineage", _LineageFacet)
_of_dataset = facets.FacetReader("lineage", _SentTarget)


class TargetSources(Struct, gc=False):
    """Where a lineage facet says that one target comes from."""

    datasets: list[Name] | None
    """The source datasets, or None if the facet does not say."""
    layer: bytes = b""
    has_own_job: bool = False
    has_other_job: bool = False


Stated = list[tuple[Name | None, TargetSources]]
"""Each target of a lineage facet with its sources. A target of None is the event's own job."""


class LineageReader:
    """Reads the `lineage` facet of jobs and of datasets."""

    def __init__(self, names: Names, columns: ColumnReader) -> None:
        self._names = names
        self._columns = columns
        self.of_job = Memo(self._of_job)
        self._of_dataset = Memo(self._sources_of_dataset)

    def of_dataset(self, own: DatasetFacets, budget: Budget) -> TargetSources | None:
        """Returns what a dataset is made from, by its `lineage` facet or else by its column lineage."""
        if own.lineage and (sources := self._of_dataset(own.lineage, budget)):
            return sources
        if own.column_lineage and facets.is_deleted(own.column_lineage):
            return TargetSources([])
        layer = self._columns.as_sent(own.column_lineage, budget)[0] if own.column_lineage else b""
        return TargetSources(sorted(datasets_in(layer)), layer) if layer else None

    def _of_job(self, raw: Raw, budget: Budget) -> Stated:
        stated: Stated = []
        facet = _of_job(raw, budget)
        for target in facet["entries"] if facet else ():
            if not _is_job(target):
                if name := self._dataset(target, budget):
                    stated.append((name, self._sources(target, budget)))
            elif target.get("name"):
                stated.append((None, TargetSources(None, has_other_job=True)))
            else:
                stated.append((None, self._sources(target, budget)))
        return stated

    def _sources_of_dataset(self, raw: Raw, budget: Budget) -> TargetSources | None:
        if facets.is_deleted(raw):
            return TargetSources([])
        target = _of_dataset(raw, budget)
        sources = None if target is None else self._sources(target, budget)
        return sources if sources and sources.datasets is not None else None

    def _sources(self, target: _SentTarget, budget: Budget) -> TargetSources:
        fields = {column: field.get("inputs") or [] for column, field in (target.get("fields") or {}).items()}
        if len(fields) > limits.COLUMNS_PER_OUTPUT:
            raise TooLargeError("columns in a lineage facet", len(fields), limits.COLUMNS_PER_OUTPUT)
        if target.get("inputs") is None and not fields:
            return TargetSources(None)
        fields[WHOLE_DATASET] = [*fields.get(WHOLE_DATASET, ()), *(target.get("inputs") or ())]
        every = [source for sources in fields.values() for source in sources]
        columns = {column: self._columns.inputs(_input_fields(found), [], budget) for column, found in fields.items()}
        return TargetSources(
            sorted({name for source in every if not _is_job(source) and (name := self._dataset(source, budget))}),
            make_layer({column: inputs for column, inputs in columns.items() if inputs}),
            any(_is_job(source) and not source.get("name") for source in every),
            any(_is_job(source) and source.get("name") for source in every),
        )

    def _dataset(self, end: _End, budget: Budget) -> Name | None:
        namespace, name = end.get("namespace"), end.get("name")
        if found := self._names.dataset((namespace, name)) if namespace and name else None:
            budget.count_names(len(found[0]) + len(found[1]))
        return found


def add_lineage(event: Observation, stated: Stated) -> None:
    """Adds a job's lineage facet to its observation, in place of any column lineage.

    An output that the facet leaves out is fed by the inputs that it leaves out.
    """
    hints = event.hinted()
    of_job = [name for target, sources in stated if target is None for name in sources.datasets or ()]
    named = {name for _, sources in stated for name in sources.datasets or ()}
    unaccounted = [name for name in event.inputs if name not in named]
    event.inputs = _with(event.inputs, named, "inputs")
    event.outputs = _with(event.outputs, {name for name, _ in stated if name and name not in event.drops}, "outputs")
    feeds: dict[Name, set[Name]] = {}
    listed = 0
    for target, sources in stated:
        if target in event.outputs and sources.datasets is not None:
            feeds.setdefault(target, set()).update(
                sources.datasets, of_job + unaccounted if sources.has_own_job else ()
            )
            listed = _counted(listed + len(feeds[target]))
            if sources.layer:
                event.columns[target] = sources.layer
        if sources.has_other_job and OTHER_JOBS not in hints.gaps:
            hints.gaps.append(OTHER_JOBS)
    if feeds:
        rest = sorted({*of_job, *unaccounted})
        _counted(listed + len(rest) * (len(event.outputs) - len(feeds)))
        hints.feeds = {name: sorted(feeds[name]) if name in feeds else rest for name in event.outputs}


def add_cited_inputs(event: Observation) -> None:
    """Adds as inputs the datasets that only column lineage names, unless one may be another spelling of an input."""
    if all(event.inputs.keys() >= datasets_in(layer) for layer in event.columns.values()):
        return
    cited = {output: unlisted for output, layer in event.columns.items() if (unlisted := _unlisted(event, layer))}
    known = {_last_part(name) for name in event.inputs}
    links = {name for metadata in event.input_metadata.values() for name in metadata if name.startswith("symlinks ")}
    listed, added = list(event.inputs), {}
    for output, names in cited.items():
        added[output] = [
            name
            for name in names
            if name != output and _last_part(name) not in known and symlink_key(name) not in links
        ]
    if not any(added.values()):
        return
    event.inputs = _with(event.inputs, {name for names in added.values() for name in names}, "inputs")
    if len(event.outputs) > 1 or (event.hints and event.hints.feeds):
        feeds = event.hinted().feeds
        _counted(len(listed) * (len(event.outputs) - len(feeds)))
        add_feeds(feeds, {name: added.get(name, []) + ([] if name in feeds else listed) for name in event.outputs})


def datasets_in(layer: bytes) -> frozenset[Name]:
    """Returns the datasets that a layer's columns come from."""
    return (_cached_datasets if len(layer) <= _LONGEST_CACHED else _datasets)(layer)


def _datasets(layer: bytes) -> frozenset[Name]:
    return frozenset(source[:2] for sources in read_layer(layer).values() for source in sources)


_cached_datasets = lru_cache(maxsize=4096)(_datasets)


def _unlisted(event: Observation, layer: bytes) -> list[Name]:
    return sorted(name for name in datasets_in(layer) if name not in event.inputs)


def _last_part(name: Name) -> str:
    return name[1].replace("/", ".").rpartition(".")[2].casefold()


def _with(named: dict[Name, dict[str, FactValue]], more: set[Name], side: str) -> dict[Name, dict[str, FactValue]]:
    names = more.union(named)
    check_datasets(side, len(names))
    return {name: named.get(name, {}) for name in sorted(names)}


def _counted(pairs: int) -> int:
    if pairs > limits.FED_BY_PER_EVENT:
        raise TooLargeError("pairs of an input and an output in the event", pairs, limits.FED_BY_PER_EVENT)
    return pairs


def _is_job(end: _End) -> bool:
    return (end.get("type") or "").upper() == "JOB"


def _input_fields(sources: list[_SentSource]) -> list[facets.InputField]:
    return [
        {"namespace": namespace, "name": name, "field": field, "transformations": source.get("transformations")}
        for source in sources
        if not _is_job(source)
        and (namespace := source.get("namespace"))
        and (name := source.get("name"))
        and (field := source.get("field"))
    ]
