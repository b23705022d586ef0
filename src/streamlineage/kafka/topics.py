"""The topics of one installation: what each must be like, and how they are made."""

import logging
import math
import re
from collections.abc import Collection, Iterable, Mapping
from datetime import timedelta
from functools import cache
from typing import NamedTuple

from confluent_kafka import TopicCollection
from confluent_kafka.admin import ConfigResource

from streamlineage.errors import StreamlineageError
from streamlineage.kafka.cluster import MAX_BATCH_BYTES, REQUEST_SECONDS, Cluster
from streamlineage.kafka.creation import TopicPlan, create_topics
from streamlineage.records import keys
from streamlineage.records.keys import BY_DATASET, BY_JOB, CHANGES, GRAPH, SCHEMAS
from streamlineage.settings import Settings

INPUT = "events"
META = keys.META
STATEFUL = (BY_JOB, BY_DATASET)
"""Internal topics that feed a stage with state. Each has a changelog."""
DEAD_LETTERS = "dead-letters"
HARVESTS = "harvests"
"""The ledger of `harvest`, which creates it. Workers never touch it."""
DEFAULT_PARTITIONS = 4
DEFAULT_REPLICAS = 3

_BINDING = ("cleanup.policy",)
_FOREVER = {"retention.ms": "-1", "retention.bytes": "-1"}
_ASSUMED = {"max.message.bytes": "1048588", "retention.ms": "604800000", "delete.retention.ms": "86400000"}
"""Apache Kafka's defaults for the settings that we read. They stand in where a cluster hides its own."""

log = logging.getLogger(__name__)


class WantedTopic(NamedTuple):
    """The settings that a topic should have."""

    config: dict[str, str]
    binding: tuple[str, ...] = _BINDING
    """The settings that an existing topic must share."""
    partitions: int | None = None


class FoundTopic(NamedTuple):
    """A topic as Kafka describes it."""

    id: str
    partitions: int
    config: dict[str, str]
    assumed: frozenset[str] = frozenset()
    """The settings in `config` that the cluster did not show."""

    def kept_seconds(self, setting: str) -> float:
        """Returns one of the topic's retention times in seconds. Kafka's negative value, for ever, gives infinity."""
        millis = int(self.config[setting])
        return math.inf if millis < 0 else millis / 1000


def changelog_of(cluster: Cluster, topic: str) -> str:
    """Returns the name that Quix Streams gives to a stateful topic's changelog."""
    return f"changelog__{cluster.group}--{cluster.topic(topic)}--default"


def internal_topics(cluster: Cluster) -> list[str]:
    return [name for topic in STATEFUL for name in (cluster.topic(topic), changelog_of(cluster, topic))]


def stateful_topics(cluster: Cluster, names: Iterable[str]) -> list[str]:
    """Returns those of these names that are the stateful topics of any epoch."""
    pattern = re.compile(rf"{re.escape(cluster.prefix)}\.(?:{'|'.join(STATEFUL)})(?:-\d+)?")
    return sorted(filter(pattern.fullmatch, names))


def own_topics(prefix: str, names: Iterable[str]) -> set[str]:
    """Returns those of these names that are topics of the installation with this prefix, in any epoch."""
    settings = Settings(prefix=prefix)
    fixed, changelogs = _every_topic(settings), f"changelog__{settings.cluster.group}--"
    return {
        name
        for name in names
        if name in fixed or name.startswith(changelogs) or stateful_topics(settings.cluster, [name])
    }


def wanted_topics(settings: Settings) -> dict[str, WantedTopic]:
    """Returns the topics that workers need, by their whole names."""
    cluster = settings.cluster
    # Kafka compacts and deletes only closed segments, so they close daily rather than weekly.
    common = {"max.message.bytes": str(MAX_BATCH_BYTES), "segment.ms": _millis(timedelta(days=1))}
    compact = {**common, "cleanup.policy": "compact", "segment.bytes": str(128 * 1024 * 1024)}
    delete = {**common, "cleanup.policy": "delete"}
    wanted = {cluster.topic(topic): WantedTopic(compact) for topic in GRAPH}
    runs = {"cleanup.policy": "compact,delete", "retention.ms": _millis(settings.run_retention)}
    wanted[cluster.topic("runs")] = WantedTopic(compact | runs)
    wanted[cluster.topic(INPUT)] = WantedTopic(delete | {"retention.ms": _millis(settings.input_retention)})
    wanted[cluster.topic(DEAD_LETTERS)] = WantedTopic(delete | {"retention.ms": _millis(settings.input_retention)})
    wanted[cluster.topic(META)] = WantedTopic(compact, partitions=1)
    for topic in STATEFUL:
        # Retention could take a record that waits to be folded. Workers delete what they have processed.
        wanted[cluster.topic(topic)] = WantedTopic(delete | _FOREVER, (*_BINDING, *_FOREVER))
        wanted[changelog_of(cluster, topic)] = WantedTopic(compact)
    return wanted


def planned_topics(settings: Settings, partitions: int, replicas: int) -> list[TopicPlan]:
    """Returns a plan for every topic that any command creates."""
    durable = {"min.insync.replicas": "2"} if replicas >= 3 else {}
    return [
        TopicPlan(name, topic.partitions or partitions, replicas, topic.config | durable, topic.binding)
        for name, topic in _every_topic(settings).items()
    ]


def ensure_topics(settings: Settings, names: Collection[str] | None = None) -> dict[str, FoundTopic]:
    """Creates the missing topics, raises for any that is wrong, and returns them all.

    By default they are all that workers need.
    """
    cluster = settings.cluster
    if names is None:
        names = wanted_topics(settings)
    wanted = {name: topic for name, topic in _every_topic(settings).items() if name in names}
    counts = cluster.partition_counts()
    if missing := wanted.keys() - counts.keys():
        # The stateful topics and their changelogs must agree, so one that exists sets the count.
        existing = [counts[name] for name in internal_topics(cluster) if name in counts]
        _create(settings, missing, existing[0] if existing else settings.partitions or DEFAULT_PARTITIONS)
    found = describe_topics(cluster, wanted)
    for name, topic in wanted.items():
        for setting in topic.binding:
            _check_binding(cluster, name, found[name], setting, topic.config[setting])
    if found.keys() != {cluster.topic(CHANGES)}:  # That one is made apart, and its limit is told with the others'.
        tell_size_limits(cluster, found)
    return found


def describe_topics(cluster: Cluster, names: Collection[str]) -> dict[str, FoundTopic]:
    return cluster.ask(f"describe the topics under the prefix {cluster.prefix}", lambda: _describe(cluster, names))


def _describe(cluster: Cluster, names: Collection[str]) -> dict[str, FoundTopic]:
    topics = cluster.admin.describe_topics(TopicCollection(list(names)), request_timeout=REQUEST_SECONDS)
    resources = [ConfigResource(ConfigResource.Type.TOPIC, name) for name in names]
    found = {}
    for resource, answer in cluster.admin.describe_configs(resources, request_timeout=REQUEST_SECONDS).items():
        topic = topics[resource.name].result()
        shown = {setting: entry.value for setting, entry in answer.result().items() if entry.value}
        assumed = frozenset(_ASSUMED.keys() - shown.keys())
        found[resource.name] = FoundTopic(str(topic.topic_id), len(topic.partitions), _ASSUMED | shown, assumed)
    return found


def _every_topic(settings: Settings) -> dict[str, WantedTopic]:
    wanted, cluster = wanted_topics(settings), settings.cluster
    history = wanted[cluster.topic(DEAD_LETTERS)].config | {"retention.ms": _millis(settings.history_retention)}
    wanted[cluster.topic(CHANGES)] = WantedTopic(history, partitions=1)
    return wanted | {cluster.topic(topic): wanted[cluster.topic(META)] for topic in (HARVESTS, SCHEMAS)}


def _create(settings: Settings, missing: Collection[str], partitions: int) -> None:
    cluster = settings.cluster
    with cluster.asking("list the brokers"):
        brokers = len(cluster.admin.list_topics(timeout=REQUEST_SECONDS).brokers)
    replicas = settings.replication_factor or min(DEFAULT_REPLICAS, brokers)
    create_topics(cluster, [plan for plan in planned_topics(settings, partitions, replicas) if plan.name in missing])


def _check_binding(cluster: Cluster, name: str, topic: FoundTopic, setting: str, needed: str) -> None:
    actual = None if setting in topic.assumed else topic.config.get(setting)
    if actual is None:
        _warn_once(f"Kafka does not show {setting} of the topic {name}: make sure that it is {needed}")
    elif sorted(actual.replace(" ", "").split(",")) != needed.split(","):
        raise StreamlineageError(
            f"the topic {name} has {setting}={actual} and needs {needed}: run kafka-configs.sh "
            f"--bootstrap-server {cluster.brokers} --alter --topic {name} --add-config '{setting}=[{needed}]'"
        )


def tell_size_limits(cluster: Cluster, found: Mapping[str, FoundTopic]) -> None:
    limits = {name: int(topic.config["max.message.bytes"]) for name, topic in found.items()}
    events = cluster.topic(INPUT)
    written = limits.keys() - {events, *map(cluster.topic, (META, HARVESTS, SCHEMAS))}
    tightest = min(sorted(written), key=limits.__getitem__, default=None)
    parts = []
    for name, what in (events, "an event, once compressed,"), (tightest, "a record that an event causes"):
        if name in limits and limits[name] < MAX_BATCH_BYTES:
            guess = ", which Kafka hides, so this is a guess" if "max.message.bytes" in found[name].assumed else ""
            parts.append(f"{what} must be under {limits[name]:,} bytes (max.message.bytes of {name}{guess})")
    if parts:
        _warn_once(f"the event limit on this cluster is less than the usual 32 MiB: {', and '.join(parts)}")


@cache
def _warn_once(message: str) -> None:
    """Logs a warning only the first time, since a worker checks its topics again after each outage."""
    log.warning("%s", message)


def _millis(length: timedelta) -> str:
    return str(max(1, length // timedelta(milliseconds=1)))
