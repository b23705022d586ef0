import pytest
from confluent_kafka.admin import NewTopic

from streamlineage.kafka.cluster import Cluster
from streamlineage.kafka.offsets import stable_offsets
from streamlineage.local.broker import LocalBroker
from tests.support.waiting import wait_for

pytestmark = pytest.mark.server

# The coordinator then aborts while the killed broker's partitions still have no leader.
_EARLY_SWEEP = {
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": "200",
    "broker.session.timeout.ms": "9000",
}


@pytest.mark.long
def test_a_transaction_that_was_open_at_a_crash_is_ended(tmp_path):
    """Kafka with KAFKA-20734 leaves it open for ever, so this holds KAFKA_VERSION to a release without that fault."""
    with LocalBroker(tmp_path, properties=_EARLY_SWEEP) as broker:
        cluster, notes = Cluster(broker.address), [("notes", 0)]
        cluster.admin.create_topics([NewTopic("notes", 1)])["notes"].result(60)
        producer = cluster.producer(transactional_id="writer", transaction_timeout_ms=3000)
        producer.init_transactions(60)
        producer.begin_transaction()
        producer.produce("notes", b"never committed")
        assert producer.flush(60) == 0
        broker.kill()

        broker.start()

        after = Cluster(broker.address)
        wait_for(lambda: stable_offsets(after, notes) == {("notes", 0): 2}, "the record and its abort marker")
