import json
import random

import pytest
from confluent_kafka.admin import NewTopic
from openlineage.client import OpenLineageClient
from openlineage.client.event_v2 import InputDataset, Job, OutputDataset, Run, RunEvent, RunState
from openlineage.client.transport.kafka import KafkaConfig, KafkaTransport
from openlineage.client.uuid import generate_new_uuid

from streamlineage.kafka.offsets import end_offsets
from streamlineage.kafka.topics import changelog_of, describe_topics
from streamlineage.records.keys import GRAPH
from tests.support.events import SCHEDULER, WAREHOUSE, at, complete, encode, fail, start
from tests.support.installation import engine_events, replayed
from tests.support.records import read_key, write_key
from tests.support.waiting import wait_for


def test_events_from_the_openlineage_client_come_out_as_edges(lineage):
    lineage.worker().ready()
    config = KafkaConfig({"bootstrap.servers": lineage.cluster.brokers}, lineage.cluster.topic("events"), flush=True)
    client, run = OpenLineageClient(transport=KafkaTransport(config)), Run(str(generate_new_uuid()))
    common = {"run": run, "job": Job(SCHEDULER, "load"), "producer": "https://example.com/client"}
    client.emit(RunEvent(eventType=RunState.START, eventTime=at(0), inputs=[InputDataset(WAREHOUSE, "a")], **common))
    client.emit(
        RunEvent(eventType=RunState.COMPLETE, eventTime=at(5), outputs=[OutputDataset(WAREHOUSE, "b")], **common)
    )
    lineage.settle()

    edges = lineage.records("edges")
    assert edges.keys() == {read_key("a"), write_key("b")}
    observed = edges[write_key("b")]["observed"]
    assert (observed["run_id"], observed["event_time"], observed["spec_version"]) == (run.runId, at(5), "2-0-2")


@pytest.mark.parametrize("value_format", ["json", "avro"])
def test_real_engines_give_what_replay_gives_and_a_resend_publishes_nothing(lineage, value_format):
    events = engine_events()
    worker = lineage.worker("--value-format", value_format)
    lineage.process(events)
    expected = replayed(events)
    assert all(expected.values())
    assert lineage.graph() == expected
    written = lineage.history(*GRAPH, "dead-letters")
    first_bytes = {record.value[:1] for records in written.values() for record in records if record.value}
    assert first_bytes == {b"{" if value_format == "json" else b"\xc3"}

    lineage.process(events)
    assert lineage.history(*GRAPH, "dead-letters") == written
    wait_for(lambda: worker.metric("events_total", outcome="duplicate") == len(events), "the duplicates to be counted")


def test_one_jobs_events_scattered_over_partitions_give_one_graph(lineage):
    events = []
    for n in range(20):
        events += [start(f"r{n}", 10 * n, inputs=[f"in{n}"]), complete(f"r{n}", 10 * n + 5, outputs=["out"])]
    random.Random(1).shuffle(events)
    for partition in range(4):
        lineage.publish(events[partition::4], partition=partition, key=f"any key {partition}")
    lineage.worker(name="first")
    lineage.worker(name="second")
    lineage.settle()
    assert lineage.records("edges").keys() == {read_key("in19"), write_key("out")}
    assert lineage.graph() == replayed(events)


def test_a_retracted_edge_gets_a_tombstone_and_the_metrics_tell_it(lineage):
    worker = lineage.worker().ready()
    first = complete("r1", 5, inputs=["old"], outputs=["b"])
    for event in first, first, fail("r1", 1), complete("r2", 15, inputs=["new"], outputs=["b"]), b"{":
        lineage.process([event])

    old = lineage.history("edges")[read_key("old")]
    assert [(record.change, record.value is None) for record in old] == [
        ("added", False),
        ("updated", False),
        ("removed", True),
    ]
    wait_for(lambda: worker.metric("events_total") == 5, "every event to be counted")
    outcomes = {"accepted": 3, "duplicate": 1, "ignored": 0, "dead_letter": 1}
    assert {name: worker.metric("events_total", outcome=name) for name in outcomes} == outcomes
    changes = {"added": 3, "updated": 3, "removed": 1}
    assert {name: worker.metric("edge_changes_total", change=name) for name in changes} == changes
    assert worker.metric("late_events_total") == 1
    assert worker.metric("harvest_lag_seconds_count") == 3
    assert worker.metric("harvest_lag_seconds_bucket", le="3600.0") == 0
    wait_for(lambda: worker.metric("consumer_lag_records") == 0, "the lag of idle partitions to be 0")
    assert worker.get("/healthz") == (200, "ok\n")


def test_bad_input_becomes_dead_letters_and_its_neighbours_go_through(lineage):
    lineage.worker()
    secret = b'{"job": {"name": "x"}, "password": "hunter2"}'
    future = complete("r3", "2999-01-01T00:00:00Z", outputs=["never"])
    lineage.publish([complete("r1", 0, inputs=["a"]), b"\xff\xfe", secret, future], partition=0)
    lineage.process([None, complete("r1", 1, outputs=["b"])], partition=0)

    assert lineage.records("edges").keys() == {read_key("a"), write_key("b")}
    letters = sorted(lineage.records("dead-letters").values(), key=lambda letter: letter["offset"])
    assert [(letter["offset"], letter["reason"]) for letter in letters] == [
        (1, "not-json"),
        (2, "invalid-event"),
        (3, "future-event"),
        (4, "not-json"),
    ]
    assert {(letter["topic"], letter["partition"]) for letter in letters} == {(lineage.cluster.topic("events"), 0)}
    assert "namespace" in letters[1]["message"]
    assert "hunter2" not in json.dumps(letters)


def test_after_kill_9_and_a_restart_the_topics_are_right(lineage):
    events = [
        encode(event)
        for n in range(6000)
        for event in (
            start(f"r{n}", n, job=f"job{n % 50}", inputs=[f"in{n % 7}"]),
            complete(f"r{n}", n + 1, job=f"job{n % 50}", outputs=[f"out{n % 3}"]),
        )
    ]
    lineage.publish(events)
    worker = lineage.worker()
    wait_for(lambda: worker.metric("events_total"), "the first commit")
    worker.kill()
    assert len(lineage.records("runs")) < 6000

    lineage.worker()
    lineage.settle()
    assert lineage.graph() == replayed(events)


def test_sigterm_commits_and_exits_0_and_no_secret_is_logged(lineage):
    worker = lineage.worker("--commit-interval", "5s", "--log-level", "debug", "-X", "sasl.password=hunter2").ready()
    lineage.publish([b"not json"])
    places = [(lineage.cluster.topic("dead-letters"), number) for number in range(4)]
    wait_for(lambda: any(end_offsets(lineage.cluster, places).values()), "the dead letter to enter a transaction")
    assert worker.stop() == 0
    assert len(lineage.records("dead-letters")) == 1
    assert "hunter2" not in worker.log


def test_it_creates_its_topics_with_their_policies(lineage):
    cluster = lineage.cluster
    lineage.worker("--partitions", "3").ready()
    policies = {"events": "delete", "edges": "compact", "columns": "compact", "runs": "compact,delete"}
    wanted = {cluster.topic(topic): policy for topic, policy in (policies | {"dead-letters": "delete"}).items()}
    wanted[changelog_of(cluster, "by-job")] = "compact"
    found = describe_topics(cluster, wanted)
    assert {name: topic.config["cleanup.policy"] for name, topic in found.items()} == wanted
    assert {topic.partitions for topic in found.values()} == {3}
    assert all(int(topic.config["max.message.bytes"]) >= 32 * 2**20 for topic in found.values())


def test_it_says_which_existing_topic_is_wrong(lineage):
    edges = lineage.cluster.topic("edges")
    lineage.cluster.admin.create_topics([NewTopic(edges, 1)])[edges].result()
    assert f"{edges} has cleanup.policy=delete and needs compact" in lineage.worker().last_words()


def test_two_workers_cannot_share_a_directory(lineage):
    lineage.worker().ready()
    assert "give each its own --state-dir" in lineage.worker().last_words()
