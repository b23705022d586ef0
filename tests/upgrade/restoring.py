"""Puts a saved installation back on a real Kafka, under the test's own prefix.

Only what cannot be the same twice is rewritten: the prefix, the topics' ids, and the times of the records and of the
directory's marks. State keeps its bytes, and each record its offset.
"""

import json
import time
from contextlib import closing

from confluent_kafka import TopicPartition
from confluent_kafka.admin import NewTopic

from streamlineage.kafka.publish import Publisher
from streamlineage.kafka.topics import describe_topics
from tests.upgrade.saved import PREFIX, Record

_DELETED = Record(0, b"deleted", b"", [])
"""Fills a partition whose records were all processed, and is deleted as they were."""


def restore_topics(saved, cluster, alter=lambda topic, value: value):
    """`alter` may change the values, and is given each one's saved topic."""
    topics = {_renamed(name, cluster): topic for name, topic in saved.topics.items()}
    requests = [NewTopic(name, len(topic.partitions), config=topic.config) for name, topic in topics.items()]
    for answer in cluster.admin.create_topics(requests).values():
        answer.result()
    found = describe_topics(cluster, topics)
    committed, firsts = [], []
    with Publisher(cluster) as publisher:
        for saved_name, (name, topic) in zip(saved.topics, topics.items(), strict=True):
            for number, partition in enumerate(topic.partitions):
                for record in _at_their_offsets(partition):
                    value = record.value and alter(saved_name, record.value)
                    if saved_name == f"{PREFIX}.meta" and record.key == b"layout":
                        value = _layout(value, cluster, found)
                    headers = [(header, text and _renamed(text, cluster)) for header, text in record.headers]
                    publisher.send(name, value, name, key=record.key, headers=headers, partition=number)
                if partition.committed is not None:
                    committed.append(TopicPartition(name, number, partition.committed))
                    first = partition.records[0].offset if partition.records else partition.committed
                    firsts.append(TopicPartition(name, number, first))
    for answer in cluster.admin.delete_records(firsts).values():
        answer.result()
    with closing(cluster.reader(group_id=cluster.group)) as consumer:
        cluster.ask("commit the saved offsets", lambda: consumer.commit(offsets=committed, asynchronous=False))


def restore_directory(saved, cluster, directory):
    """As if its worker had just stopped. Call it after `restore_topics`."""
    saved.unpack_directory(directory)
    for path in sorted(directory.rglob(f"{PREFIX}*"), reverse=True):
        path.rename(path.with_name(_renamed(path.name, cluster)))
    (layout,) = saved.topics[f"{PREFIX}.meta"].partitions[0].records
    names = {topic["id"]: _renamed(name, cluster) for name, topic in json.loads(layout.value)["topics"].items()}
    found = describe_topics(cluster, list(names.values()))
    for path in directory.rglob("*.current"):
        mark = json.loads(path.read_text())
        path.write_text(json.dumps(mark | {"changelog": found[names[mark["changelog"]]].id, "time": time.time()}))


def _at_their_offsets(partition):
    """Commit markers took offsets too. A neighbouring record is repeated in each one's place, to no effect."""
    offset, before = 0, partition.records[0] if partition.records else _DELETED
    for record in partition.records:
        yield from [before] * (record.offset - offset)
        yield record
        offset, before = record.offset + 1, record
    yield from [before] * ((partition.committed or 0) - offset)


def _layout(value, cluster, found):
    layout = json.loads(_renamed(value, cluster))
    for name, topic in layout["topics"].items():
        topic["id"] = found[name].id
    return json.dumps(layout).encode()


def _renamed(text, cluster):
    if isinstance(text, bytes):
        return text.replace(PREFIX.encode(), cluster.prefix.encode())
    return text.replace(PREFIX, cluster.prefix)
