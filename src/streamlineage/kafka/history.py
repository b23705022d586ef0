"""The changes topic, which an installation may have to do without: its ACLs may be older than the topic."""

import logging

from confluent_kafka import TopicCollection
from confluent_kafka.admin import AclOperation

from streamlineage.errors import KafkaUnavailableError, StreamlineageError
from streamlineage.kafka.cluster import REQUEST_SECONDS, Cluster
from streamlineage.kafka.offsets import first_offsets
from streamlineage.kafka.topics import FoundTopic, describe_topics, ensure_topics
from streamlineage.records.keys import CHANGES
from streamlineage.settings import Settings

log = logging.getLogger(__name__)


def writable_history(settings: Settings) -> dict[str, FoundTopic]:
    """Does for this topic what `ensure_topics` does. If Kafka refuses it, this warns and returns no topic."""
    name = settings.cluster.topic(CHANGES)
    try:
        found = ensure_topics(settings, [name])
        if _may(settings.cluster, AclOperation.WRITE):
            return found
        problem = f"this login may not write to {name}"
    except KafkaUnavailableError:
        raise
    except StreamlineageError as refusal:
        problem = str(refusal)
    log.warning(
        "going on without recording history, so `diff`, `history` and --at will miss what changes now: %s. To record "
        "it, grant Create, Write and DescribeConfigs on %s, and restart the workers",
        *(problem, name),
    )
    return {}


def readable_history(cluster: Cluster) -> FoundTopic | None:
    """Returns the topic, or None if it is missing or this login may not read it."""
    name = cluster.topic(CHANGES)
    try:
        if cluster.partition_counts().get(name) and _may(cluster, AclOperation.READ):
            return describe_topics(cluster, [name])[name]
    except KafkaUnavailableError:
        raise
    except StreamlineageError:
        pass
    return None


def first_change(cluster: Cluster) -> int:
    """Returns the first offset that the topic still has."""
    return sum(first_offsets(cluster, [(cluster.topic(CHANGES), 0)]).values())


def _may(cluster: Cluster, operation: AclOperation) -> bool:
    """Asks beforehand, since one refused record would fail the whole transaction or the whole reading."""
    name = cluster.topic(CHANGES)

    def allowed() -> list[AclOperation] | None:
        answers = cluster.admin.describe_topics(
            TopicCollection([name]), include_authorized_operations=True, request_timeout=REQUEST_SECONDS
        )
        return answers[name].result().authorized_operations  # type: ignore[no-any-return]

    operations = cluster.ask(f"describe the topic {name}", allowed)
    return not operations or operation in operations  # Some brokers that speak Kafka's protocol do not say.
