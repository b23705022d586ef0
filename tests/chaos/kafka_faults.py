"""Faults of the brokers, the topics and the consumer group."""

import json
import shutil
import signal
import subprocess
import time
from contextlib import closing, contextmanager

from confluent_kafka import OFFSET_BEGINNING, KafkaError, TopicPartition
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource, NewPartitions

from streamlineage.kafka.lag import count_workers
from streamlineage.kafka.meta import for_live_graph, read_meta
from streamlineage.kafka.offsets import group_offsets, stable_offsets
from streamlineage.kafka.topics import INPUT, STATEFUL, changelog_of, describe_topics, internal_topics, stateful_topics
from streamlineage.processor.pausing import pause_in
from streamlineage.records.keys import GRAPH
from tests.chaos.backlog import speed_up
from tests.chaos.state_faults import copy_of, put_back
from tests.support.installation import COMMAND
from tests.support.waiting import wait_for


def broker_absent(trial):
    (broker,) = trial.brokers
    names = trial.stop_all()
    broker.kill()
    trial.start(*names)
    trial.wait(lambda: all("cannot reach Kafka" in trial.log(name) for name in names), "the workers to complain")
    for worker in trial.workers.values():
        assert (worker.get("/healthz")[0], worker.get("/readyz")[0]) == (200, 503)
    broker.start()
    return "the workers said so, stayed alive and not ready, and joined"


def broker_restart(trial, longest_seconds=20):
    (broker,) = trial.brokers
    seconds, pid = trial.chance.uniform(0, longest_seconds), broker.pid
    with trial.striking():
        broker.kill()
    time.sleep(seconds)
    broker.start()
    assert broker.pid not in (None, pid)
    return f"killed, and started after {seconds:.0f} s"


def broker_loss(trial):
    """The one that goes is the group's coordinator, and leads partitions like any other."""
    cluster = trial.cluster
    assert {len(partition.replicas) for partition in _partitions(cluster)} == {3}
    # The coordinator may still be moving back to a broker that the last fault restarted.
    node = trial.wait(lambda: _coordinator(cluster), "the group's coordinator")
    led = sum(partition.leader == node for partition in _partitions(cluster))
    assert led, f"broker {node} leads nothing"
    with trial.striking():
        trial.brokers[node - 1].kill()
    trial.wait(lambda: all(node not in each.isrs for each in _partitions(cluster)), "Kafka to drop the broker")
    trial.verify()
    with trial.striking() as name:
        trial.kill(name)
    trial.start(name)
    trial.verify()
    trial.brokers[node - 1].start()
    trial.wait(lambda: all(len(each.isrs) == 3 for each in _partitions(cluster)), "the broker to catch up")
    return f"broker {node} led {led} partitions; work went on without it, also after a worker's kill"


def _coordinator(cluster):
    answer = cluster.admin.describe_consumer_groups([cluster.group], request_timeout=5)[cluster.group]
    return None if answer.exception() else answer.result().coordinator.id


def more_input_partitions(trial):
    with trial.striking():
        count = _grow(trial.cluster, trial.cluster.topic(INPUT), 2)
    trial.wait(lambda: sum(sent.partition >= count - 2 for sent in trial.stream.sent) > 30, "events on new partitions")
    return f"events went to all {count} partitions"


def compaction(trial):
    """Afterwards one worker restores from nothing, and the other finds a copy that has missed tombstones."""
    cluster = trial.cluster
    with trial.striking() as name:
        directory = trial.kill(name).state_dir
    copy = copy_of(directory)
    trial.start(directory.name)
    trial.await_workers()
    trial.flow(150)
    changelogs = [changelog_of(cluster, topic) for topic in STATEFUL]
    ends = {name: stable_offsets(cluster, _places(cluster, name)) for name in [cluster.topic("edges"), *changelogs]}
    before = {name: _count_records(cluster, ends[name]) for name in ends}
    # The lag keeps records until the running subscriber has seen them.
    eager = {"segment.ms": "1000", "min.cleanable.dirty.ratio": "0.01", "min.compaction.lag.ms": "4000"}
    with _configured(cluster, changelogs, {"delete.retention.ms": "1000"}):
        with _configured(cluster, [*map(cluster.topic, GRAPH), *changelogs], eager):
            trial.wait(lambda: all(_count_records(cluster, ends[n]) < before[n] for n in ends), "compaction")
            trial.flow(200)
        removed = sum(before[name] - _count_records(cluster, ends[name]) for name in ends)
        for worker in trial.stop_all().values():
            if worker.state_dir != directory:
                shutil.rmtree(worker.state_dir / cluster.group)
            else:
                put_back(copy, directory)
            trial.start(worker.state_dir.name)
        trial.await_workers()
        assert "out of date" in trial.log(directory.name), "the worker trusted a copy older than the tombstones"
    trial.verify(fresh=True)
    return f"{removed:,} edge and changelog records were removed; both workers restored"


def long_outage(trial):
    cluster, topic = trial.cluster, trial.cluster.topic(INPUT)
    names = trial.stop_all()
    sent = len(trial.stream.sent)
    trial.wait(lambda: len(trial.stream.sent) > sent + 100, "events to pile up")
    trial.stream.hold()
    with _configured(cluster, [topic], {"retention.ms": "1000"}):
        trial.wait(lambda: trial.deleted_input() >= {sent[:2] for sent in trial.stream.sent}, "retention")
    committed = group_offsets(cluster, _input_places(cluster))
    unread = {(number, offset) for number, offset in trial.deleted_input() if offset >= committed[topic, number]}
    assert unread, "retention deleted nothing unread"
    trial.lost |= unread
    trial.stream.release()
    trial.start(*names)
    trial.await_workers()
    assert any("INPUT LOST" in trial.log(name) for name in names), "no worker logged the loss"
    assert sum(worker.metric("input_records_lost_total") for worker in trial.workers.values()) == len(unread)
    status = json.loads(trial.lineage.command("status", "--format", "json").stdout)
    assert status["input_records_lost"] == len(unread), status
    return f"{len(unread)} unread events were deleted; the log, the metric and `status` said so"


def lost_offsets(trial):
    """With the state gone too, nothing but the changelog knows where the workers were."""
    cluster, stopped = trial.cluster, trial.stop_all()
    trial.wait(lambda: not count_workers(cluster), "the group to be empty")
    cluster.admin.delete_consumer_groups([cluster.group])[cluster.group].result()
    assert not group_offsets(cluster, _input_places(cluster))
    shutil.rmtree(stopped[trial.chance.choice(sorted(stopped))].state_dir)
    trial.history.input_is_read_again()
    trial.start(*stopped)
    trial.await_workers()
    assert any("was lost or rewound" in trial.log(name) for name in stopped), "no worker noticed"
    speed_up(trial)
    trial.stream.hold()
    trial.lineage.settle()
    trial.stream.release()
    return "the group and one directory were deleted; the input was read again"


def internal_partitions(trial):
    cluster, names = trial.cluster, trial.stop_all()
    topic = trial.chance.choice(internal_topics(cluster))
    count = _grow(cluster, topic, 1)
    refusal = trial.lineage.worker(name=min(names)).last_words()
    assert f"{topic} has {count} partitions" in refusal, refusal
    assert "streamlineage rebuild" in refusal, refusal
    trial.lineage.command("rebuild", "--yes", "--partitions", count - 1)
    trial.follow_rebuild()
    trial.start(*names)
    return f"`run` refused a grown {topic}; `rebuild` computed the graph again"


def rebuild(trial):
    """It is killed three times. Whichever graph stands after each must equal a replay."""
    lineage, log, outcomes = trial.lineage, trial.lineage.directory / "rebuild.log", []

    def has_switched():
        return for_live_graph(lineage.settings).cluster.epoch != trial.cluster.epoch

    def await_progress(has_come, told):
        trial.wait(lambda: has_come() or log.read_text() != told, f"the rebuild to get on: {told}")

    step = trial.chance.choice(["compare the graphs", "write the new state"])
    moments = {
        "at work": lambda: step in log.read_text(),
        "in the pause": lambda: "pause the workers" in log.read_text(),
        "after the switch": has_switched,
    }
    for moment, has_come in moments.items():
        with trial.striking(), log.open("w") as file:
            process = subprocess.Popen([*COMMAND, "rebuild", "--yes"], stderr=file, env=lineage.environment)
        try:
            # It may take long on a busy host, so each line of progress renews the patience.
            while not has_come():
                await_progress(has_come, log.read_text())
            time.sleep(trial.chance.uniform(0, 1.5) if moment == "in the pause" else 0)
        finally:
            process.kill()
        assert process.wait() in (0, -signal.SIGKILL), log.read_text()
        # Only once the pause is over is it certain that its last transaction can no longer commit.
        trial.wait(lambda: not pause_in(read_meta(trial.cluster)), "the pause to end")
        outcomes.append(f"{moment} ({'new' if has_switched() else 'old'} graph)")
        trial.follow_rebuild()
        trial.verify()
    lineage.command("rebuild", "--yes", timeout=900)
    trial.follow_rebuild()
    assert len(stateful_topics(trial.cluster, trial.cluster.partition_counts())) == len(STATEFUL)
    return f"killed {', '.join(outcomes)}; then it finished"


def _places(cluster, topic):
    return [(topic, number) for number in cluster.partitions(topic)]


def _partitions(cluster):
    topics = cluster.ask("list the topics", lambda: cluster.admin.list_topics(timeout=3).topics)
    return [partition for topic in topics.values() for partition in topic.partitions.values()]


def _grow(cluster, topic, more):
    count = len(cluster.partitions(topic)) + more
    cluster.admin.create_partitions([NewPartitions(topic, count)])[topic].result()
    wait_for(lambda: len(cluster.partitions(topic)) == count, "the new partitions")
    return count


def _count_records(cluster, ends):
    """The committed records that lie before these offsets."""
    count, unfinished = 0, dict(ends)
    with closing(cluster.reader()) as reader:
        reader.assign([TopicPartition(*place, OFFSET_BEGINNING) for place in ends])
        while unfinished:
            message = reader.poll(30)
            assert message is not None, "Kafka sent nothing"
            assert not message.error() or message.error().code() == KafkaError._PARTITION_EOF, message.error()
            place = message.topic(), message.partition()
            if message.offset() >= ends[place]:
                unfinished.pop(place, None)
            elif not message.error():
                count += 1
    return count


@contextmanager
def _configured(cluster, topics, settings):
    before = describe_topics(cluster, topics)
    for topic in topics:
        _configure(cluster, topic, settings)
    yield
    for topic in topics:
        _configure(cluster, topic, {name: before[topic].config[name] for name in settings})


def _configure(cluster, topic, settings):
    entries = [
        ConfigEntry(name, value, incremental_operation=AlterConfigOpType.SET) for name, value in settings.items()
    ]
    resource = ConfigResource(ConfigResource.Type.TOPIC, topic, incremental_configs=entries)
    cluster.admin.incremental_alter_configs([resource])[resource].result()
    wait_for(lambda: settings.items() <= describe_topics(cluster, [topic])[topic].config.items(), "the new settings")


def _input_places(cluster):
    return [(cluster.topic(INPUT), number) for number in cluster.partitions(cluster.topic(INPUT))]
