"""Flink. A job names its datasets in its START. Its later events have no jobType, so its producer gives it away."""

from typing import Any

import orjson
from msgspec import Raw
from msgspec.structs import replace

from streamlineage.reading.engines.engine import Engine
from streamlineage.reading.parsing import facets
from streamlineage.reading.parsing.budget import Budget, check_values
from streamlineage.reading.parsing.envelope import Envelope, EnvelopeWithPattern, SentDataset, SentJob, check_datasets
from streamlineage.records.decoded import Name
from streamlineage.rules import limits
from streamlineage.rules.events.columns import read_layer
from streamlineage.rules.events.observation import RUNNING, Observation
from streamlineage.rules.limits import TooLargeError

_UNPAIRED = "Flink does not say which of the job's sources feed which of its sinks, so each may feed any"


class _Checkpoints(facets.Facet):
    completed: int


_checkpoints = facets.FacetReader("checkpoints", _Checkpoints, is_counted=False)


class Flink(Engine):
    name = "flink"

    def recognises(self, producer: str, integration: str) -> bool:
        return integration == "FLINK" or "/integration/flink" in producer

    def prepare(self, sent: Envelope, job: SentJob, budget: Budget) -> Name:
        if self.names.generation > 1:
            for dataset in sent.outputs or ():
                if dataset.facets and b";" in bytes(dataset.facets.column_lineage):
                    dataset.facets.column_lineage = _by_topic(dataset.facets.column_lineage, budget)
            sent.inputs = sent.inputs and _split("inputs", sent.inputs, budget)
            sent.outputs = sent.outputs and _split("outputs", sent.outputs, budget)
        return job.namespace, job.name

    def correct(self, sent: Envelope, job: SentJob, event: Observation, budget: Budget) -> None:
        raw = sent.run and sent.run.facets and sent.run.facets.checkpoints
        # A job in a crash loop reports too. One with checkpoints off sends the same zeros, so neither is evidence.
        if raw and event.rank == RUNNING and (counts := _checkpoints(raw, budget)) and not counts["completed"]:
            event.hinted().is_idle = True
        sources = len(event.inputs) + isinstance(sent, EnvelopeWithPattern)
        if sources > 1 and len(event.outputs) > 1 and not (event.hints and event.hints.feeds):
            _pair(event)


def _topics(namespace: str, name: str) -> list[str]:
    """Returns the topics in a dataset's name.

    Flink SQL names a table by its `topic` option, which may list several with semicolons.
    """
    if not (";" in name and namespace.lower().startswith("kafka")):
        return [name]
    return sorted({topic.strip() for topic in name.split(";")} - {""}) or [name]


def _split(side: str, datasets: list[SentDataset], budget: Budget) -> list[SentDataset]:
    split = []
    for dataset in datasets:
        topics = _topics(dataset.namespace, dataset.name)
        if len(topics) > 1 and dataset.facets:
            # The table is none of its topics, and as the alias of each it would make them one dataset.
            dataset.facets.symlinks = Raw()
            budget.count_names(len(topics) * (len(dataset.facets.schema) + len(dataset.facets.column_lineage)))
        split += [replace(dataset, name=topic) for topic in topics]
        check_datasets(side, len(split))
    return split


def _by_topic(lineage: Raw, budget: Budget) -> Raw:
    """Returns the columnLineage facet with an input field for each topic.

    A malformed one is left for its reader to skip.
    """

    def spread(fields: list[dict[str, Any]] | None) -> list[dict[str, Any]]:
        copies = []
        for field in fields or ():
            topics = _topics(field["namespace"], field["name"])
            budget.count_names(len(topics) * len(orjson.dumps(field | {"name": ""})))
            copies += [field | {"name": topic} for topic in topics]
        return copies

    check_values(bytes(lineage), "the columnLineage facet")
    try:
        facet = orjson.loads(bytes(lineage))
        for column in (facet.get("fields") or {}).values():
            column["inputFields"] = spread(column.get("inputFields"))
        return Raw(orjson.dumps(facet | {"dataset": spread(facet.get("dataset"))}))
    except (AttributeError, KeyError, TypeError, ValueError):
        return lineage


def _pair(event: Observation) -> None:
    """Pairs outputs with inputs by column lineage.

    An input that no column names may only filter or join, so it may feed any output.
    """
    sources = {
        output: {(namespace, name) for fields in read_layer(layer).values() for namespace, name, *_ in fields}
        for output, layer in sorted(event.columns.items())
    }
    unaccounted = event.inputs.keys() - set[Name]().union(*sources.values())
    if (pairs := len(unaccounted) * len(sources)) > limits.FED_BY_PER_EVENT:
        raise TooLargeError("pairs of an input and an output in the event", pairs, limits.FED_BY_PER_EVENT)
    hints = event.hinted()
    hints.feeds = {output: sorted(named | unaccounted) for output, named in sources.items()}
    if unaccounted or len(sources) < len(event.outputs):
        hints.gaps = sorted({*hints.gaps, _UNPAIRED})
