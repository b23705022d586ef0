"""The topics of one installation: what each must be like, and how they are made."""

from collections.abc import Collection, Mapping
from datetime import timedelta
from typing import NamedTuple

from confluent_kafka import KafkaError, KafkaException, TopicCollection
from confluent_kafka.admin import ConfigResource, NewTopic

from streamlineage.errors import StreamlineageError
from streamlineage.kafka.cluster import MAX_BATCH_BYTES, REQUEST_SECONDS, Cluster
from streamlineage.records.keys import BY_DATASET, BY_JOB, GRAPH
from streamlineage.settings import Settings

INPUT = "events"
META = "meta"
STATEFUL = (BY_JOB, BY_DATASET)
"""Internal topics that feed a stage with state. Each has a changelog."""
DEAD_LETTERS = "dead-letters"
HARVESTS = "harvests"
"""The ledger of `harvest`, which creates it. Workers never touch it."""
DEFAULT_PARTITIONS = 4

_BINDING = ("cleanup.policy",)
_FOREVER = {"retention.ms": "-1", "retention.bytes": "-1"}


class Wanted(NamedTuple):
    config: dict[str, str]
    binding: tuple[str, ...] = _BINDING
    """The settings that an existing topic must share."""
    partitions: int | None = None


class Found(NamedTuple):
    id: str
    partitions: int
    config: dict[str, str]


def changelog_of(cluster: Cluster, topic: str) -> str:
    """The name that Quix Streams gives it."""
    return f"changelog__{cluster.group}--{cluster.topic(topic)}--default"


def internal_topics(cluster: Cluster) -> list[str]:
    return [name for topic in STATEFUL for name in (cluster.topic(topic), changelog_of(cluster, topic))]


def wanted_topics(settings: Settings) -> dict[str, Wanted]:
    cluster = settings.cluster
    # Kafka compacts and deletes only closed segments, so they close daily rather than weekly.
    common = {"max.message.bytes": str(MAX_BATCH_BYTES), "segment.ms": _millis(timedelta(days=1))}
    compact = {**common, "cleanup.policy": "compact", "segment.bytes": str(128 * 1024 * 1024)}
    delete = {**common, "cleanup.policy": "delete"}
    wanted = {cluster.topic(topic): Wanted(compact) for topic in GRAPH}
    runs = {"cleanup.policy": "compact,delete", "retention.ms": _millis(settings.run_retention)}
    wanted[cluster.topic("runs")] = Wanted(compact | runs)
    wanted[cluster.topic(INPUT)] = Wanted(delete | {"retention.ms": _millis(settings.input_retention)})
    wanted[cluster.topic(DEAD_LETTERS)] = Wanted(delete | {"retention.ms": _millis(settings.input_retention)})
    wanted[cluster.topic(META)] = Wanted(compact, partitions=1)
    for topic in STATEFUL:
        # Retention could take a record that waits to be folded. Workers delete what they have processed.
        wanted[cluster.topic(topic)] = Wanted(delete | _FOREVER, (*_BINDING, *_FOREVER))
        wanted[changelog_of(cluster, topic)] = Wanted(compact)
    return wanted


def ensure_topics(settings: Settings, names: Collection[str] | None = None) -> dict[str, Found]:
    """Creates those that are missing, and refuses those that are wrong. By default, all that workers need."""
    cluster = settings.cluster
    wanted = wanted_topics(settings)
    if names is not None:
        wanted[cluster.topic(HARVESTS)] = wanted[cluster.topic(META)]
        wanted = {name: topic for name, topic in wanted.items() if name in names}
    counts = cluster.partition_counts()
    if missing := {name: topic for name, topic in wanted.items() if name not in counts}:
        # The stateful topics and their changelogs must agree, so one that exists sets the count.
        existing = [counts[name] for name in internal_topics(cluster) if name in counts]
        _create(settings, missing, existing[0] if existing else settings.partitions or DEFAULT_PARTITIONS)
    found = describe_topics(cluster, wanted)
    for name, topic in wanted.items():
        for setting in topic.binding:
            actual, needed = found[name].config[setting], topic.config[setting]
            if sorted(actual.replace(" ", "").split(",")) != needed.split(","):
                raise StreamlineageError(
                    f"the topic {name} has {setting}={actual} and needs {needed}: run kafka-configs.sh "
                    f"--bootstrap-server {cluster.brokers} --alter --topic {name} --add-config '{setting}=[{needed}]'"
                )
    return found


def describe_topics(cluster: Cluster, names: Collection[str]) -> dict[str, Found]:
    return cluster.ask(f"describe the topics under the prefix {cluster.prefix}", lambda: _describe(cluster, names))


def _describe(cluster: Cluster, names: Collection[str]) -> dict[str, Found]:
    topics = cluster.admin.describe_topics(TopicCollection(list(names)), request_timeout=REQUEST_SECONDS)
    resources = [ConfigResource(ConfigResource.Type.TOPIC, name) for name in names]
    found = {}
    for resource, answer in cluster.admin.describe_configs(resources, request_timeout=REQUEST_SECONDS).items():
        topic = topics[resource.name].result()
        config = {setting: entry.value for setting, entry in answer.result().items()}
        found[resource.name] = Found(str(topic.topic_id), len(topic.partitions), config)
    return found


def _create(settings: Settings, missing: Mapping[str, Wanted], partitions: int) -> None:
    cluster = settings.cluster
    with cluster.asking("list the brokers"):
        brokers = len(cluster.admin.list_topics(timeout=REQUEST_SECONDS).brokers)
    replicas = settings.replication_factor or min(3, brokers)
    durable = {"min.insync.replicas": "2"} if replicas >= 3 else {}
    requests = [
        NewTopic(name, topic.partitions or partitions, replicas, config=topic.config | durable)
        for name, topic in missing.items()
    ]
    for name, answer in cluster.admin.create_topics(requests, request_timeout=REQUEST_SECONDS).items():
        with cluster.asking(f"create the topic {name}"):
            try:
                answer.result()
            except KafkaException as failure:
                if failure.args[0].code() != KafkaError.TOPIC_ALREADY_EXISTS:
                    raise


def _millis(length: timedelta) -> str:
    return str(max(1, length // timedelta(milliseconds=1)))
