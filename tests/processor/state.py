"""Looks into the state of an installation with one partition: its changelog, its store and its group."""

import shutil
import sys
from contextlib import closing, contextmanager

from confluent_kafka import OFFSET_BEGINNING, TopicPartition
from rocksdict import AccessType, Options, Rdict

from streamlineage.kafka.lag import count_workers
from streamlineage.kafka.publish import Publisher
from streamlineage.kafka.topics import changelog_of
from tests.support.waiting import wait_for

ONE_PARTITION = ("--partitions", "1")
LEAVES_SOON = ("-X", "session.timeout.ms=3000")
THROUGH_KAFKA = [
    sys.executable,
    "-c",
    "from streamlineage.processor.backends.quix import QuixBackend; QuixBackend.owned = ()\n"
    "from streamlineage.cli.main import main; main()",
]
"""A lone worker that uses the internal topics, as it would for another worker's partitions."""
IMPATIENT = [
    sys.executable,
    "-c",
    "from streamlineage.kafka import offsets; offsets.OPEN_TRANSACTION_SECONDS = 3\n"
    "from streamlineage.cli.main import main; main()",
]
"""A worker that soon gives up waiting for an open transaction."""


def changelog(lineage):
    return changelog_of(lineage.cluster, "by-job")


def messages(lineage, topic):
    """Every committed record of partition 0."""
    found = []
    with closing(lineage.cluster.reader()) as reader:
        reader.assign([TopicPartition(topic, 0, OFFSET_BEGINNING)])
        while not (message := wait_for(lambda: reader.consume(1, 1), f"a record or the end of {topic}")[0]).error():
            found.append(message)
    return found


def logged_entries(lineage):
    """The last record of each of our keys that is not deleted."""
    last = {
        message.key(): message
        for message in messages(lineage, changelog(lineage))
        if dict(message.headers())["__column_family__"] == b"default"
    }
    return {key: message for key, message in last.items() if message.value() is not None}


def rewrite(lineage, message, value):
    """Writes a changelog record again, as another worker might have."""
    with Publisher(lineage.cluster) as publisher:
        publisher.send(message.topic(), value, "a test", key=message.key(), headers=message.headers(), partition=0)


def stored_keys(lineage, worker):
    """Of a worker that has stopped."""
    path = worker.state_dir / lineage.cluster.group / "default" / lineage.cluster.topic("by-job") / "0"
    with closing(Rdict(str(path), Options(raw_mode=True), access_type=AccessType.read_only())) as store:
        return set(store.keys())


def wipe(lineage, worker):
    """The worker keeps its id, so that it rejoins at once."""
    shutil.rmtree(worker.state_dir / lineage.cluster.group)


def await_empty_group(lineage):
    wait_for(lambda: not count_workers(lineage.cluster), "the workers to leave the group")


@contextmanager
def open_transaction(lineage, topic):
    """What a killed worker leaves on partition 0, until Kafka aborts it."""
    producer = lineage.cluster.producer(
        transactional_id=f"{lineage.cluster.prefix}.dead", transaction_timeout_ms=300_000
    )
    producer.init_transactions(60)
    producer.begin_transaction()
    producer.produce(topic, b"never committed", b"key", partition=0)
    producer.flush()
    yield
    producer.abort_transaction(60)
