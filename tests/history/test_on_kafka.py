"""History through real workers: the topic, its subscriber, the commands and the server."""

import json

import httpx
from confluent_kafka import TopicPartition

from streamlineage import ChangeSubscriber
from streamlineage.kafka.topics import describe_topics
from streamlineage.records import avro
from tests.history.recording import after_all, states_in
from tests.processor.state import LEAVES_SOON, ONE_PARTITION
from tests.support.events import at, complete, described
from tests.support.waiting import wait_for


def answer(lineage, *words):
    return json.loads(lineage.command(*words, "--format", "json").stdout)


def test_changes_reach_subscribers_commands_and_serve_through_a_rebuild_and_an_expiry(lineage):
    cluster, topic = lineage.cluster, lineage.cluster.topic("changes")
    lineage.worker(*ONE_PARTITION, *LEAVES_SOON, "--value-format", "avro").ready()
    serve = lineage.server("serve", "serve")
    found = describe_topics(cluster, [topic])[topic]
    assert (found.partitions, found.kept_seconds("retention.ms")) == (1, 400 * 24 * 3600)

    output = described("t", schema=["id"])
    lineage.process([complete(f"r{time}", time, inputs=[read], outputs=[output]) for time, read in enumerate("aabb")])
    with ChangeSubscriber(cluster.brokers, prefix=cluster.prefix) as history:
        assert [(each.kind, each.cause.run_id) for each in history.changes(timeout=1)] == [
            *[(kind, "r0") for kind in ("read", "write")],
            *[("read", "r2")] * 2,
            ("schema", "r0"),
        ]
        assert history.caught_up
    assert [row["action"] for row in answer(lineage, "diff", "--since", "r1")["rows"]] == ["removed", "added"]
    then = lineage.command("upstream", "t", "--at", at(1), "--format", "jsonl").stdout
    assert [(row["name"], row["reason"][:6]) for row in map(json.loads, then.splitlines())] == [
        ("load", "run r1"),
        ("a", "run r1"),
    ]

    with ChangeSubscriber(cluster.brokers, prefix=cluster.prefix, start=None) as only_new:
        lineage.rebuild(names={"ignore_datasets": ["b"]})
        rebuilt = list(only_new.changes(timeout=1))
    assert {(each.cause.kind, each.cause.rebuild) for each in rebuilt} == {("rebuild", 1)}
    with ChangeSubscriber(cluster.brokers, prefix=cluster.prefix, start=history.position) as resumed:
        assert list(resumed.changes(timeout=1)) == rebuilt
    records = sorted(
        (each for same in lineage.history("changes").values() for each in same), key=lambda each: each.offset
    )
    assert all(record.value.startswith(avro.MARKER) and record.timestamp_ms > 1.78e12 for record in records)
    assert [record.rebuild for record in records[-len(rebuilt) :]] == ["1"] * len(rebuilt)
    graph = {
        name: {key: same[-1].decoded() for key, same in lineage.history(name).items()} for name in ("edges", "datasets")
    }
    assert after_all([record.decoded() for record in records]) == states_in(graph)

    def served():
        reply = httpx.get(f"http://127.0.0.1:{serve.ready().port}/api/v1/history?name=load", trust_env=False).json()
        return len(reply["items"]), reply["blind_spots"][-1]["message"]

    wait_for(lambda: served()[0] == 4 + len(rebuilt), "serve to have every change")
    for deleted in cluster.admin.delete_records([TopicPartition(topic, 0, history.position)]).values():
        deleted.result()
    left = answer(lineage, "history", "load")
    assert len(left["rows"]) == len(rebuilt)
    assert "expired" in left["blind_spots"][-1]["message"]
    wait_for(lambda: served() == (len(rebuilt), left["blind_spots"][-1]["message"]), "serve to forget them too")
