"""Debezium. A run is one life of a connector's task, and each of its events names one table or one topic at most.

The events carry the connector's configuration, which gives the pairs and says which tables are still captured. It also
holds passwords, so only names and the include and exclude lists are taken from it.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping

from msgspec import Raw
from msgspec.structs import replace
from xxhash import xxh3_64_hexdigest

from streamlineage.reading.engines import connectors
from streamlineage.reading.engines.connectors import Configuration
from streamlineage.reading.engines.engine import Engine
from streamlineage.reading.naming.names import Names
from streamlineage.reading.parsing import facets
from streamlineage.reading.parsing.budget import Budget
from streamlineage.reading.parsing.envelope import Envelope, SentDataset, SentJob, check_datasets
from streamlineage.reading.parsing.memo import Memo
from streamlineage.records.decoded import Name
from streamlineage.rules.events.observation import COMPLETE, FAIL, RUNNING, Observation
from streamlineage.rules.events.signals import InputFilter
from streamlineage.rules.runs.input_filters import includes
from streamlineage.rules.storage.entries import encode

_UNPAIRED = "the connector routes records by their content or by code of its own, so any input may feed any output"
_UNCONFIGURED = "the events carry no connector configuration, so tables and topics are paired by Debezium's defaults"
_NO_TOPICS = "the connector lacks Debezium's OpenLineage transform, so the topics that it writes are not reported"
_MISNAMED = "a transform renames the connector's topics, so they may be reported under names that Kafka does not have"
_BY_TOPIC_NAME = "the sink names tables by a record's source, which is taken to be the table in its topic's name"
_PLACES = ("database.hostname", "database.port", "database.dbname", "database.names")
_NAMING = ("topic.delimiter", "topic.naming.strategy", "collection.naming.strategy", "table.naming.strategy")
_ROUTING = (".regex", ".replacement", ".route.by.field", ".topic.format", ".topic.expression")
_URL_PROPERTIES = re.compile(r"[?;].*", re.DOTALL)


class _ConfigFacet(facets.Facet):
    configs: facets.Items[str]


_config_facet = facets.FacetReader("debezium_config", _ConfigFacet)


class _Connector:
    """Pairs a connector's inputs with its outputs, by giving both the same label.

    One without a label is paired with all.
    """

    def __init__(self, config: Configuration) -> None:
        self.config = config
        self.gaps: list[str] = []
        self._layout = _layout(config)
        include, exclude = connectors.selection(config)
        self._filter = InputFilter(("", ""), 0, self._marked(include or [".*"]), self._marked(exclude))

    def mend(self, sent: Envelope) -> None:
        """Gives topics the names that they have in Kafka."""

    def input_label(self, name: str) -> str | None:
        raise NotImplementedError

    def output_label(self, name: str) -> str | None:
        raise NotImplementedError

    def input_filter(self, event: Observation) -> InputFilter:
        return replace(self._filter, job=event.job, time=event.time)

    def listed_as(self, name: str) -> str | None:
        """Returns the text that the input filter tests for an input.

        Returns None for one that is read though the lists leave it out, such as a table of signals.
        """
        text = f"{self._layout} {self._listed(name)}"
        return text if includes(self._filter, text) else None

    def _listed(self, name: str) -> str:
        return name

    def _marked(self, patterns: list[str]) -> tuple[str, ...]:
        """Prefixes the patterns with the layout's digest.

        What was read under another layout then fails the filter, and its pairs go.
        """
        return (f"{self._layout} (?:{'|'.join(patterns)})",) if patterns else ()


class _SourceConnector(_Connector):
    """A source connector, whose labels are topics.

    The OpenLineage transform reports a topic as it is at that point of the chain.
    """

    def __init__(self, config: Configuration, may_rename: bool) -> None:
        super().__init__(config)
        chain = connectors.listed(config, "transforms")
        kinds = [connectors.class_of(config, f"transforms.{alias}.type") for alias in chain]
        place = kinds.index("OpenLineage") if "OpenLineage" in kinds else len(chain)
        self._before = connectors.routers(config, chain[:place])
        after = connectors.routers(config, chain[place:])
        self._after = after if after and may_rename else []
        if connectors.topic_of(config, connectors.CapturedTable("", "", "")) is None:
            self._before = None
        self._own = {connectors.routed(self._after, self._reported(topic)) for topic in connectors.own_topics(config)}
        if self._before is None:
            self.gaps.append(_UNPAIRED)
        if after != self._after:
            self.gaps.append(_MISNAMED)
        # Debezium Server, which keeps its own offsets, reports topics without the transform.
        if place == len(chain) and "task.class" in config and "offset.storage" not in config:
            self.gaps.append(_NO_TOPICS)

    def mend(self, sent: Envelope) -> None:
        for dataset in sent.outputs or () if self._after else ():
            dataset.name = connectors.routed(self._after, dataset.name) or dataset.name

    def input_label(self, name: str) -> str | None:
        topic = connectors.topic_of(self.config, connectors.captured_table(self.config, name))
        return None if self._before is None else connectors.routed(self._after, self._reported(topic))

    def output_label(self, name: str) -> str | None:
        return name if self._before is not None or name in self._own else None

    def _reported(self, topic: str | None) -> str | None:
        return connectors.routed(self._before or (), topic)

    def _listed(self, name: str) -> str:
        return connectors.captured_table(self.config, name).listed_as


class _SinkConnector(_Connector):
    """A sink connector, whose labels are tables, in lower case as databases fold them.

    It reports a topic as its transforms left it.
    """

    def __init__(self, config: Configuration, may_rename: bool) -> None:
        super().__init__(config)
        chain = connectors.routers(config, connectors.listed(config, "transforms"))
        self._reported: dict[str, str] = {}
        self._real: dict[str, list[str]] = defaultdict(list)
        if chain and may_rename:
            check_datasets("the connector's topics", len(topics := connectors.listed(config, "topics")))
            for topic in sorted(set(topics)):
                self._reported[topic] = connectors.routed(chain, topic) or topic
                self._real[self._reported[topic]].append(topic)
        sample = connectors.table_of(config, "topic")
        self._levels = 0 if sample is None else sample.count(".") + 1
        if chain != [] and not self._real:
            self.gaps.append(_MISNAMED)
        if sample is None:
            self.gaps.append(_UNPAIRED)
        elif "${source." in connectors.name_format(config):
            self.gaps.append(_BY_TOPIC_NAME)

    def mend(self, sent: Envelope) -> None:
        if self._real and sent.inputs:
            real = [(dataset, self._real.get(dataset.name, [dataset.name])) for dataset in sent.inputs]
            check_datasets("inputs", sum(len(topics) for _, topics in real))
            sent.inputs = [replace(dataset, name=topic) for dataset, topics in real for topic in topics]

    def input_label(self, name: str) -> str | None:
        table = connectors.table_of(self.config, self._reported.get(name, name))
        return table and table.lower()

    def output_label(self, name: str) -> str | None:
        return ".".join(name.lower().split(".")[-self._levels :]) if self._levels else None


class Debezium(Engine):
    name = "debezium"

    def __init__(self, names: Names) -> None:
        super().__init__(names)
        self._may_rename = names.generation > 1
        self._connector = Memo(self._read_connector)

    def recognises(self, producer: str, integration: str) -> bool:
        return integration == "DEBEZIUM" or "/debezium/" in producer

    def prepare(self, sent: Envelope, job: SentJob, budget: Budget) -> Name:
        skipped = len(budget.skipped)
        if connector := self._configured(sent, budget):
            connector.mend(sent)
        # `correct` counts a malformed facet.
        del budget.skipped[skipped:]
        return job.namespace, job.name

    def correct(self, sent: Envelope, job: SentJob, event: Observation, budget: Budget) -> None:
        if event.run_id is None:
            return
        hints, configured = event.hinted(), self._configured(sent, budget)
        connector = configured or self._assumed(sent, job)
        # A START precedes the check of the configuration, and would replace all that an earlier one declared.
        event.declares = None
        hints.is_partial = True
        hints.input_labels = self._described(sent.inputs, event.inputs, connector.input_label)
        hints.output_labels = self._described(sent.outputs, event.outputs, connector.output_label)
        if configured:
            hints.gaps = sorted({*hints.gaps, *configured.gaps})
            hints.listed_as = self._described(sent.inputs, event.inputs, configured.listed_as)
            if event.rank == RUNNING:
                hints.signals.append(configured.input_filter(event))
        elif event.outputs:
            hints.gaps = sorted({*hints.gaps, _UNCONFIGURED})

        # A sink names a topic before it tries to write.
        hints.shows_work = bool(sent.outputs or (sent.inputs and isinstance(connector, _SourceConnector)))
        if event.rank == FAIL:
            hints.is_retried = True
            hints.presumed_override = "failed", "the task failed before it moved any data"
        elif event.rank == COMPLETE:
            hints.presumed_override = "moved_nothing", "the task stopped before it moved any data"

    def _configured(self, sent: Envelope, budget: Budget) -> _Connector | None:
        raw = sent.run and sent.run.facets and sent.run.facets.debezium_config
        return self._connector(raw, budget) if raw else None

    def _read_connector(self, raw: Raw, budget: Budget) -> _Connector | None:
        facet = _config_facet(raw, budget)
        lines = (line.partition("=") for line in (facet["configs"] if facet else ()))
        config = {key: value.strip() for key, _, value in lines}
        if connectors.is_sink(config):
            return _SinkConnector(config, self._may_rename)
        return _SourceConnector(config, self._may_rename) if config.get("topic.prefix") else None

    def _assumed(self, sent: Envelope, job: SentJob) -> _Connector:
        """Guesses the connector of an event that has no configuration.

        A source's job is named for its topic prefix and its task's number.
        """
        if any(map(_is_topic, sent.inputs or ())) or not all(map(_is_topic, sent.outputs or ())):
            return _SinkConnector({}, may_rename=False)
        store = sent.inputs[0].namespace.partition(":")[0] if sent.inputs else ""
        return _SourceConnector(
            {"topic.prefix": job.name.rpartition(".")[0], "connector.class": store}, may_rename=False
        )

    def _described(
        self, sent: list[SentDataset] | None, read: Mapping[Name, object], describe: Callable[[str], str | None]
    ) -> dict[Name, str]:
        """Returns what `describe` gives for each dataset, by normalised name. It is passed the name as it was sent."""
        named = ((self.names.dataset((each.namespace, each.name)), each.name) for each in sent or ())
        described = ((name, describe(given)) for name, given in named if name and name in read)
        return dict(sorted((name, text) for name, text in described if text))


def _is_topic(dataset: SentDataset) -> bool:
    return dataset.namespace.lower().startswith("kafka")


def _layout(config: Configuration) -> str:
    """Returns a digest of the settings that decide where the connector's tables are, and which topic goes with each."""
    routing = [value for key, value in config.items() if key.startswith("transforms.") and key.endswith(_ROUTING)]
    address = _URL_PROPERTIES.sub("", config.get("connection.url", "")).rpartition("@")[2]
    settings = [config.get(key, "") for key in (*_PLACES, *_NAMING)]
    return xxh3_64_hexdigest(encode([*settings, address, connectors.name_format(config), sorted(routing)]))
