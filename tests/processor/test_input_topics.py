"""Topics of the company's own as input."""

import json

import pytest
from confluent_kafka.admin import NewTopic
from pydantic import ValidationError

from streamlineage.errors import StreamlineageError
from streamlineage.kafka.dead_letters import DeadLetterQueue
from streamlineage.kafka.input_topics import add_input_topics, given_input_topics, incomplete_input_topics
from streamlineage.kafka.lag import measure_backlog
from streamlineage.kafka.meta import read_meta
from streamlineage.kafka.offsets import end_offsets
from streamlineage.kafka.publish import Publisher
from streamlineage.kafka.topics import describe_topics
from streamlineage.settings import Settings
from tests.processor.state import LEAVES_SOON, ONE_PARTITION
from tests.support.events import complete
from tests.support.installation import payloads, replayed
from tests.support.waiting import wait_for


def create(lineage, name, partitions=1, **config):
    name = f"{name}-{lineage.cluster.prefix}"
    config = {key.replace("_", "."): value for key, value in config.items()}
    lineage.cluster.admin.create_topics([NewTopic(name, partitions, 1, config=config)])[name].result()
    wait_for(lambda: name in lineage.cluster.partition_counts(), "the topic")
    return name


def send(lineage, topic, events, partition=0):
    with Publisher(lineage.cluster) as publisher:
        for number, payload in enumerate(payloads(events)):
            publisher.send(topic, payload, "a test", key=b"%d" % number, partition=partition)
    return events


def run(job):
    return complete("r1", job=job, inputs=["a"], outputs=[f"of-{job}"])


def adding(lineage, *topics):
    return add_input_topics(
        Settings(brokers=lineage.cluster.brokers, prefix=lineage.cluster.prefix, input_topic=topics)
    )


def test_every_command_covers_the_input_topics_and_none_alters_them(lineage):
    cluster = lineage.cluster
    spark, flink = create(lineage, "spark", 3, retention_ms="7200000"), create(lineage, "flink")
    before = describe_topics(cluster, [spark])
    sent = send(lineage, spark, [run("one")], partition=2)
    send(lineage, spark, [b"not json"], partition=2)
    worker = lineage.worker(*ONE_PARTITION, *LEAVES_SOON, "--input-topic", spark).ready()
    lineage.process([run("own")])
    sent.append(run("own"))
    assert lineage.graph() == replayed(sent)

    # A worker that was never told of a topic takes it up, though Kafka knows it as a member with other partitions.
    sent += send(lineage, flink, [run("two")])
    adding(lineage, flink)
    lineage.settle()
    assert lineage.graph() == replayed(sent)

    assert spark in lineage.command("dead-letters").stdout
    assert DeadLetterQueue(cluster).retry() == (1, [])
    lineage.settle()
    assert [letter.source[0] for letter in DeadLetterQueue(cluster).letters] == [spark, cluster.topic("events")]

    assert worker.stop() == 0
    sent += send(lineage, spark, [run("three")], partition=1)
    assert {where: count for where, count in measure_backlog(cluster).records.items() if count} == {(spark, 1): 1}
    rebuilt = lineage.rebuild()
    assert not rebuilt.carried.total()
    assert lineage.graph() == replayed(sent)
    assert measure_backlog(cluster).total == 0

    worker = lineage.worker(*LEAVES_SOON).ready()
    cluster.admin.delete_topics([flink])[flink].result()
    wait_for(lambda: flink not in cluster.partition_counts(), "the topic to go")
    status = json.loads(lineage.command("status", "--format", "json").stdout)
    assert status["input_topics_missing"] == [flink]
    with pytest.raises(StreamlineageError, match=f"drop-input {flink}"):
        lineage.rebuild()
    wait_for(lambda: f"the input topic {flink} does not exist" in worker.log, "the worker to say so")
    sent += send(lineage, spark, [run("four")])
    lineage.settle()

    lineage.command("drop-input", flink)
    assert lineage.rebuild().carried["run"] == 1
    assert lineage.graph() == replayed(sent)
    assert describe_topics(cluster, [spark]) == before
    assert list(end_offsets(cluster, [(spark, number) for number in range(3)]).values()) == [1, 1, 2]

    with pytest.raises(StreamlineageError, match="check the spelling"):
        adding(lineage, "mistyped")
    assert "mistyped" not in cluster.partition_counts()
    compacted = create(lineage, "compacted", cleanup_policy="compact")
    assert adding(lineage, compacted) == [compacted, spark]
    assert incomplete_input_topics(cluster, read_meta(cluster)) == [compacted, flink]


@pytest.mark.parametrize(
    "name", ["lineage.dead-letters", "lineage.by-job-2", "changelog__lineage.processor--lineage.by-job--default"]
)
def test_our_own_topics_are_refused(name):
    with pytest.raises(StreamlineageError, match="own topics"):
        given_input_topics(Settings(input_topic=[name]))


def test_names_are_whole_and_a_variable_may_list_several():
    assert given_input_topics(Settings(input_topic="b, lineage.events lineage.raw,b")) == ["b", "lineage.raw"]
    with pytest.raises(ValidationError, match="whole name"):
        Settings(input_topic=["^events.*"])
