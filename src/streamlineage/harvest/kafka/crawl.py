"""Reads one Kafka cluster, with its Schema Registry and its Connect clusters, into findings."""

from collections.abc import Sequence

from streamlineage.harvest.findings import Findings, Unknown
from streamlineage.harvest.kafka.connect.client import ConnectClient
from streamlineage.harvest.kafka.group_names import job_of_group
from streamlineage.harvest.kafka.internal import is_our_group
from streamlineage.harvest.kafka.lineage import KafkaLineage, KafkaScope, Recall
from streamlineage.harvest.kafka.subjects import topic_fields
from streamlineage.harvest.kafka.survey import survey
from streamlineage.kafka.registry import registry_of
from streamlineage.records.times import now_micros
from streamlineage.settings import Settings


def crawl_kafka(
    settings: Settings, scope: KafkaScope, connect: Sequence[ConnectClient], recall: Recall
) -> list[Findings]:
    """Returns the cluster's findings, then each Connect cluster's. It raises if any service cannot be read."""
    now = now_micros()

    def is_wanted(group_id: str) -> bool:
        return not is_our_group(settings.prefix, group_id) and job_of_group(group_id) is not None

    found = survey(settings.cluster, is_wanted, scope.idle_since(now))
    connectors = {client.address: client.connectors(found.cluster_id) for client in connect}
    own, *others = KafkaLineage(scope, found, connectors, recall, now).findings()
    if registry := registry_of(settings):
        for topic, fields in topic_fields(registry, sorted(topic for _, topic in own.datasets)).items():
            dataset = own.datasets[scope.namespace, topic]
            if isinstance(fields, str):
                dataset.is_whole = False
                own.unknown.append(Unknown(topic, fields))
            else:
                dataset.columns = fields
    return [own, *others]
