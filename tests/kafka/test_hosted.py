"""Clusters that cap settings, refuse them, or leave topics to an administrator."""

import json
import os
import random
import subprocess

import httpx
import pytest
from jgo.maven import MavenContext

from streamlineage.kafka.cluster import Cluster
from streamlineage.kafka.topics import INPUT, describe_topics, wanted_topics
from streamlineage.local.broker import LocalBroker
from streamlineage.local.runtime import KAFKA_VERSION
from tests.support.events import complete, encode
from tests.support.installation import Installation, replayed
from tests.support.jvm import compiled, run_java
from tests.support.kafka import BROKER_PROPERTIES

CAP = 8 * 1024 * 1024


@pytest.fixture(scope="module")
def brokers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hosted")
    properties = BROKER_PROPERTIES | {"create.topic.policy.class.name": "HostedPolicy"}
    with LocalBroker(folder, properties=properties, plugins=[compiled("HostedPolicy", folder / "policy")]) as broker:
        yield broker.address


def padded(run_id, size):
    """With noise, which compression cannot shrink."""
    noise = "".join(random.Random(1).choices([chr(code) for code in range(40, 91)], k=size))
    return encode(complete(run_id, outputs=["b"]) | {"noise": noise})


def test_a_worker_takes_what_the_cluster_allows_and_senders_name_the_limit(brokers, tmp_path):
    with Installation(cluster := Cluster(brokers, "capped-1"), tmp_path) as lineage:
        worker, serve = lineage.worker("--partitions", "1"), lineage.server("serve", "serve", "--push-timeout", "30s")
        worker.ready()
        found = describe_topics(cluster, wanted_topics(lineage.settings))
        assert {topic.config["max.message.bytes"] for topic in found.values()} == {str(CAP)}
        retentions = [found[cluster.topic(name)].config["retention.ms"] for name in (INPUT, "runs", "by-job")]
        assert retentions == ["1209600000", "1209600000", "-1"]
        assert worker.log.count("the event limit") == 1
        # The changes topic is made apart from the others, and its warning tells how much history is kept.
        assert worker.log.count("in place of segment.ms") == 2
        assert worker.log.count("in place of retention.ms=34560000000") == 1
        assert "must be under 8,388,608 bytes" in worker.log

        fits, past = padded("r1", 5_000_000), padded("r2", 9_000_000)
        told = f"is {len(past):,} bytes, and even compressed is larger than max.message.bytes of the topic "
        told += "capped-1.events (8,388,608)"
        (file := tmp_path / "events.jsonl").write_bytes(past + b"\n" + fits)
        failure = lineage.command("publish", file, status=1).stderr
        assert f"only 1 of 2 records ({file}:1: it {told})" in failure
        reply = httpx.post(f"http://127.0.0.1:{serve.ready().port}/api/v1/lineage", content=past, timeout=60)
        assert (reply.status_code, reply.json()["detail"]) == (413, f"the event {told}")
        lineage.settle()
        assert lineage.records("edges") == replayed([fits])["edges"] != {}


def test_publish_creates_the_input_topic_within_the_cap_or_says_whom_to_ask(brokers, tmp_path):
    event = encode(complete("r1")).decode()
    with Installation(Cluster(brokers, "capped-2"), tmp_path) as lineage:
        assert "must be under 8,388,608 bytes" in lineage.command("publish", "-", input=event).stderr
    with Installation(Cluster(brokers, "closed-1"), tmp_path) as lineage:
        failure = lineage.command("publish", "-", input=event, status=1).stderr
        assert "not on this plan; `streamlineage topics` prints" in failure


def test_a_worker_runs_on_topics_made_by_the_printed_commands(lineage, tmp_path):
    flags = "--partitions", "2", "--replication-factor", "1", "--max-message-bytes", CAP
    (script := tmp_path / "topics.sh").write_text(lineage.command("topics", "--format", "commands", *flags).stdout)
    # The shell's calls are gathered, and then made in one JVM.
    (gatherer := tmp_path / "kafka-topics.sh").write_text('#!/bin/sh\nIFS="\t"\nprintf "%s\\n" "$*" >> calls\n')
    gatherer.chmod(0o755)
    (login := tmp_path / "admin.properties").write_text("client.id=administrator")
    path = {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"}
    subprocess.run(["sh", "-e", script, "--command-config", login], cwd=tmp_path, env=path, check=True)
    tools = MavenContext().project("org.apache.kafka", "kafka-tools").at_version(KAFKA_VERSION).artifact().resolve()
    run_java("KafkaTopics", tmp_path, tmp_path / "calls", jars=[tools])

    def ours():
        return {name for name in lineage.cluster.partition_counts() if lineage.cluster.prefix in name}

    planned = {plan["name"]: plan for plan in json.loads(lineage.command("topics", "--format", "json", *flags).stdout)}
    for name, topic in describe_topics(lineage.cluster, planned).items():
        assert topic.partitions == planned[name]["partitions"]
        assert planned[name]["config"].items() <= topic.config.items()
    worker = lineage.worker().ready()
    lineage.process(events := [complete("r1", inputs=["a"], outputs=["b"])])
    assert lineage.graph() == replayed(events)
    assert ours() == planned.keys()
    assert worker.log.count("an event, once compressed, must be under 8,388,608 bytes") == 1
