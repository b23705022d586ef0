"""Writes an output topic in transactions, as the processor would, so that readers can be tested without it."""

import uuid

from confluent_kafka.admin import NewTopic

from streamlineage.records.codecs import encoder
from streamlineage.records.keys import EdgeKey, encode_key


def edge_key(dataset):
    return EdgeKey("dataset", "db", dataset, "job", "etl", "load")


def edge_value(dataset, method="manual"):
    return {
        "format_version": 1,
        "kind": "read",
        "source": {"type": "dataset", "namespace": "db", "name": dataset},
        "target": {"type": "job", "namespace": "etl", "name": "load"},
        "observed": None,
        "declared": [{"method": method, "event_time": "2026-01-05T10:05:00.000000Z", "fed_by": None, "reason": None}],
    }


class EdgeWriter:
    """Creates the topic. A transaction begins with the first record after a commit or an abort."""

    def __init__(self, cluster, topic="edges", partitions=3, cleanup="compact"):
        self.topic = cluster.topic(topic)
        request = NewTopic(self.topic, partitions, 1, config={"cleanup.policy": cleanup})
        cluster.admin.create_topics([request])[self.topic].result()
        self._producer = cluster.producer(transactional_id=uuid.uuid4().hex, transaction_timeout_ms=300_000)
        self._producer.init_transactions(60)
        self._open = False

    def put(self, dataset, method="manual", *, change="added", value_format="json", partition=0):
        value = encoder("edges", value_format)(edge_value(dataset, method))
        return self.send(encode_key(*edge_key(dataset)), value, change, partition)

    def remove(self, dataset, partition=0):
        return self.send(encode_key(*edge_key(dataset)), None, "removed", partition)

    def send(self, key, value, change=None, partition=0):
        if not self._open:
            self._producer.begin_transaction()
            self._open = True
        headers = {"change": change} if change else {}
        self._producer.produce(self.topic, value, key, partition=partition, headers=headers)
        return self

    def flush(self):
        assert self._producer.flush(60) == 0

    def commit(self):
        self._producer.commit_transaction(60)
        self._open = False

    def abort(self):
        # Unsent records would be dropped, and never reach the log as aborted ones.
        self.flush()
        self._producer.abort_transaction(60)
        self._open = False
