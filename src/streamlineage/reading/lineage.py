"""Lineage that an event gives beyond its lists of datasets: the `lineage` facet, and inputs that only columns name."""

from functools import lru_cache
from typing import NotRequired

from msgspec import Raw, Struct

from streamlineage.reading import facets
from streamlineage.reading.budget import Budget
from streamlineage.reading.columns import ColumnReader
from streamlineage.reading.envelope import DatasetFacets, check_datasets
from streamlineage.reading.facets import Facet, Items, Text, Word
from streamlineage.reading.memo import Memo
from streamlineage.reading.names import Names
from streamlineage.reading.statements import symlink_statement
from streamlineage.records.decoded import Name
from streamlineage.rules import limits
from streamlineage.rules.columns import WHOLE_DATASET, make_layer, read_layer
from streamlineage.rules.hints import add_feeds
from streamlineage.rules.limits import TooLargeError
from streamlineage.rules.observation import Observation, Value

OTHER_JOBS = "its lineage facet names another job as a source or a target, which the graph cannot show"
_LONGEST_CACHED = 4096


class _End(Facet, total=False):
    """A dataset or a job. A job without a name is the event's own."""

    type: Text | None
    namespace: Word | None
    name: Word | None


class _Source(_End, total=False):
    field: Text | None
    transformations: Items[facets.Transformation] | None


class _Field(Facet):
    inputs: NotRequired[Items[_Source] | None]


class _Target(_End, total=False):
    inputs: Items[_Source] | None
    fields: dict[Text, _Field] | None


class _Entries(Facet):
    entries: Items[_Target]


_of_job = facets.Reader("lineage", _Entries)
_of_dataset = facets.Reader("lineage", _Target)


class Sources(Struct, gc=False):
    """Where a lineage facet says that one target comes from."""

    datasets: list[Name] | None
    """None if it does not say."""
    layer: bytes = b""
    has_own_job: bool = False
    has_other_job: bool = False


Stated = list[tuple[Name | None, Sources]]
"""Each target with its sources. None is the event's own job."""


class LineageReader:
    def __init__(self, names: Names, columns: ColumnReader) -> None:
        self._names = names
        self._columns = columns
        self.of_job = Memo(self._of_job)
        self._of_dataset = Memo(self._sources_of_dataset)

    def of_dataset(self, own: DatasetFacets, budget: Budget) -> Sources | None:
        """From its `lineage` facet, or else from its column lineage."""
        if own.lineage and (sources := self._of_dataset(own.lineage, budget)):
            return sources
        if own.column_lineage and facets.is_deleted(own.column_lineage):
            return Sources([])
        layer = self._columns.as_sent(own.column_lineage, budget)[0] if own.column_lineage else b""
        return Sources(sorted(datasets_in(layer)), layer) if layer else None

    def _of_job(self, raw: Raw, budget: Budget) -> Stated:
        stated: Stated = []
        facet = _of_job(raw, budget)
        for target in facet["entries"] if facet else ():
            if not _is_job(target):
                if name := self._dataset(target, budget):
                    stated.append((name, self._sources(target, budget)))
            elif target.get("name"):
                stated.append((None, Sources(None, has_other_job=True)))
            else:
                stated.append((None, self._sources(target, budget)))
        return stated

    def _sources_of_dataset(self, raw: Raw, budget: Budget) -> Sources | None:
        if facets.is_deleted(raw):
            return Sources([])
        target = _of_dataset(raw, budget)
        sources = None if target is None else self._sources(target, budget)
        return sources if sources and sources.datasets is not None else None

    def _sources(self, target: _Target, budget: Budget) -> Sources:
        fields = {column: field.get("inputs") or [] for column, field in (target.get("fields") or {}).items()}
        if len(fields) > limits.COLUMNS_PER_OUTPUT:
            raise TooLargeError("columns in a lineage facet", len(fields), limits.COLUMNS_PER_OUTPUT)
        if target.get("inputs") is None and not fields:
            return Sources(None)
        fields[WHOLE_DATASET] = [*fields.get(WHOLE_DATASET, ()), *(target.get("inputs") or ())]
        every = [source for sources in fields.values() for source in sources]
        columns = {column: self._columns.inputs(_input_fields(found), [], budget) for column, found in fields.items()}
        return Sources(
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
    """It outranks column lineage. An output that it says nothing of is fed by the inputs that it says nothing of."""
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
    """A dataset that an output's columns come from is an input, unless it may be another spelling of one."""
    cited = {output: unlisted for output, layer in event.columns.items() if (unlisted := _unlisted(event, layer))}
    if not cited:
        return
    known = {_last_part(name) for name in event.inputs}
    links = {name for said in event.said_of_inputs.values() for name in said if name.startswith("symlinks ")}
    listed, added = list(event.inputs), {}
    for output, names in cited.items():
        added[output] = [
            name
            for name in names
            if name != output and _last_part(name) not in known and symlink_statement(name) not in links
        ]
    if not any(added.values()):
        return
    event.inputs = _with(event.inputs, {name for names in added.values() for name in names}, "inputs")
    if len(event.outputs) > 1 or (event.hints and event.hints.feeds):
        feeds = event.hinted().feeds
        _counted(len(listed) * (len(event.outputs) - len(feeds)))
        add_feeds(feeds, {name: added.get(name, []) + ([] if name in feeds else listed) for name in event.outputs})


def datasets_in(layer: bytes) -> frozenset[Name]:
    return (_cached_datasets if len(layer) <= _LONGEST_CACHED else _datasets)(layer)


def _datasets(layer: bytes) -> frozenset[Name]:
    return frozenset(source[:2] for sources in read_layer(layer).values() for source in sources)


_cached_datasets = lru_cache(maxsize=10_000)(_datasets)


def _unlisted(event: Observation, layer: bytes) -> list[Name]:
    return sorted(name for name in datasets_in(layer) if name not in event.inputs)


def _last_part(name: Name) -> str:
    return name[1].replace("/", ".").rpartition(".")[2].casefold()


def _with(named: dict[Name, dict[str, Value]], more: set[Name], side: str) -> dict[Name, dict[str, Value]]:
    names = more.union(named)
    check_datasets(side, len(names))
    return {name: named.get(name, {}) for name in sorted(names)}


def _counted(pairs: int) -> int:
    if pairs > limits.FED_BY_PER_EVENT:
        raise TooLargeError("pairs of an input and an output in the event", pairs, limits.FED_BY_PER_EVENT)
    return pairs


def _is_job(end: _End) -> bool:
    return (end.get("type") or "").upper() == "JOB"


def _input_fields(sources: list[_Source]) -> list[facets.InputField]:
    return [
        {"namespace": namespace, "name": name, "field": field, "transformations": source.get("transformations")}
        for source in sources
        if not _is_job(source)
        and (namespace := source.get("namespace"))
        and (name := source.get("name"))
        and (field := source.get("field"))
    ]
