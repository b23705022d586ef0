"""The command on a real Kafka, with stand-ins for Connect and the registry. `make e2e-kafka` runs a real Connect."""

import logging
import time
from contextlib import closing

import pytest
from click.testing import CliRunner
from confluent_kafka import TopicPartition
from confluent_kafka.admin import NewTopic

from streamlineage.cli.main import streamlineage
from streamlineage.errors import KafkaUnavailableError
from streamlineage.harvest.kafka import survey
from streamlineage.kafka.follow import Follower
from streamlineage.kafka.publish import Publisher
from tests.harvest.kafka.services import answering
from tests.harvest.kafka.test_fields import NO_SUBJECT, record, registered
from tests.support.installation import replayed
from tests.support.waiting import wait_for


def test_rounds_follow_the_cluster_and_keep_its_secrets(cluster, monkeypatch):
    monkeypatch.setattr(logging.root, "handlers", [])
    own = f"of-{cluster.prefix}"
    orders, old = f"{own}.orders", f"{own}.old"
    topics = [NewTopic(name, 1, 1, config={"retention.ms": "-1"}) for name in (orders, old)]
    for answer in cluster.admin.create_topics(topics).values():
        answer.result()
    with Publisher(cluster) as publisher:
        for _ in range(4):
            publisher.send(orders, b"{}", "a test")
            publisher.send(old, b"{}", "a test", timestamp=int(time.time() - 40 * 24 * 3600) * 1000)

    def commit(group, topic, offset):
        with closing(cluster.reader(group_id=group)) as consumer:
            consumer.commit(offsets=[TopicPartition(topic, 0, offset)], asynchronous=False)

    def harvest(*flags, status=0):
        where = ["--brokers", cluster.brokers, "--prefix", cluster.prefix, "--log-level", "debug"]
        chosen = ["--include-topic", f"{own}.*", "--include-group", f"{own}-*", "--namespace", "kafka://main:9092"]
        services = ["--schema-registry", service.url, "--connect", service.url.replace("//", "//me:hunter2@")]
        done = CliRunner().invoke(streamlineage, ["harvest", "kafka", *where, *chosen, *services, *flags])
        assert done.exit_code == status, done.exception
        assert "hunter2" not in done.output + str(done.exception)
        return done.stderr

    def reads():
        with Follower(cluster, ["events", "harvests"]) as follower:
            records = list(follower.until_caught_up())
        assert not any(b"hunter2" in each.key + (each.value or b"") for each in records)
        graph = replayed([each.value for each in records if each.topic == "events"])
        [fields] = (each["columns"] for each in graph["datasets"].values() if each["name"] == orders)
        assert [field["name"] for field in fields] == ["id"]
        edges = [edge for edge in graph["edges"].values() if edge["kind"] == "read"]
        return {edge["target"]["name"].removeprefix(f"{own}-"): bool(edge["observed"]) for edge in edges}

    sink = {"connector.class": "JdbcSink", "topics": orders, "connection.url": "jdbc:postgresql://me:hunter2@db/dw"}
    routes = {
        f"/subjects/{orders}-value/versions/latest": registered(record("Order", id="int")),
        "/connectors": {f"{own}-load": {"info": {"type": "sink", "config": sink | {"table.name.format": "t"}}}},
    }
    for group, topic, offset in ("billing", orders, 1), ("gave-up", old, 1), ("caught-up", old, 4):
        commit(f"{own}-{group}", topic, offset)
    with answering(routes, NO_SUBJECT) as service, closing(cluster.reader(group_id=f"{own}-live")) as member:
        member.subscribe([orders])
        wait_for(lambda: member.poll(0.1), "the member to have its partition")
        assert "4 jobs and 2 datasets published" in harvest("--strict")
        assert reads() == dict.fromkeys(["billing", "caught-up", "live", "load"], False)

        commit(f"{own}-billing", orders, 3)
        commit(f"connect-{own}-load", orders, 2)
        cluster.admin.delete_consumer_groups([f"{own}-caught-up"])[f"{own}-caught-up"].result()
        assert "1 job withdrawn, 1 job removed, 2 reads seen" in harvest()
        assert reads() == {"billing": True, "live": False, "load": True}

        routes["/connectors"] = 401
        harvest(status=1)
        assert reads() == {"billing": True, "live": False, "load": True}


def test_a_crash_of_the_client_costs_a_try_and_not_the_harvest(cluster, monkeypatch, tmp_path):
    topic = group = f"of-{cluster.prefix}"
    cluster.admin.create_topics([NewTopic(topic, 1, 1)])[topic].result()
    with closing(cluster.reader(group_id=group)) as consumer:
        cluster.ask("commit", lambda: consumer.commit(offsets=[TopicPartition(topic, 0, 0)], asynchronous=False))
    crash, tried = "import os; os.kill(os.getpid(), 9)", repr(str(tmp_path / "tried"))

    once = f"import os\nif not os.path.exists({tried}): os.mkdir({tried}); {crash}\n{survey._DESCRIBER}"
    monkeypatch.setattr(survey, "_DESCRIBER", once)
    assert [each.offsets for each in survey.survey(cluster, group.__eq__, 0).groups] == [{topic: {0: 0}}]
    assert (tmp_path / "tried").exists()

    monkeypatch.setattr(survey, "_DESCRIBER", crash)
    with pytest.raises(KafkaUnavailableError, match="crashed 3 times"):
        survey.survey(cluster, group.__eq__, 0)
