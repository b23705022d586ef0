import threading
import tomllib

import pytest

from streamlineage.errors import StreamlineageError
from streamlineage.kafka.follow import Follower
from streamlineage.kafka.publish import Publisher
from streamlineage.kafka.topics import internal_topics
from streamlineage.processor import rebuild
from streamlineage.processor.layout import prepare_layout
from streamlineage.records.keys import GRAPH
from tests.processor.state import LEAVES_SOON, ONE_PARTITION, changelog, logged_entries, open_transaction, stored_keys
from tests.support.events import complete, dataset, input_field
from tests.support.installation import replayed
from tests.support.records import read_key, without_observed_time
from tests.support.waiting import wait_for

COPY = dataset("b", columns={"id": [input_field("a", "id")]})
EVENTS = [complete("r1", job=job, inputs=["a"], outputs=[COPY]) for job in ("load", "model")]
NEW_RULES = """
[names]
namespace_aliases = { "db://wh" = "db://warehouse" }
ignore_jobs = ["model"]
"""


def internal_partitions(lineage):
    counts = lineage.cluster.partition_counts()
    return {counts[topic] for topic in internal_topics(lineage.cluster)}


def test_after_a_change_of_name_rules_nothing_stale_is_left(lineage):
    names = tomllib.loads(NEW_RULES)["names"]
    before, after = replayed(EVENTS), replayed(EVENTS, names=names)
    assert all(before[topic].keys() - after[topic].keys() for topic in GRAPH)
    worker = lineage.worker(*ONE_PARTITION, *LEAVES_SOON).ready()
    lineage.process(EVENTS)
    seen = {topic: {} for topic in GRAPH}

    def subscriber_has(graph):
        for record in subscriber.poll():
            if record.value is None:
                del seen[record.topic][record.key]
            else:
                seen[record.topic][record.key] = without_observed_time(record.decoded())
        return seen == graph

    with Follower(lineage.cluster, GRAPH) as subscriber:
        wait_for(lambda: subscriber_has(before), "the subscriber to have the old graph")
        worker.stop()
        old_keys = stored_keys(lineage, worker)
        (lineage.directory / "streamlineage.toml").write_text(NEW_RULES)
        assert "withdrew 12 records" in lineage.command("rebuild", "--yes").stderr
        worker = lineage.worker().ready()
        lineage.settle()
        assert lineage.graph() == after
        wait_for(lambda: subscriber_has(after), "the subscriber to have the new graph")
    worker.stop()
    assert stored_keys(lineage, worker) == logged_entries(lineage).keys() != old_keys
    assert "differ from those that built this graph" not in worker.log
    assert internal_partitions(lineage) == {1}


def test_it_refuses_while_a_worker_is_up_and_mends_a_changed_partition_count(lineage, monkeypatch):
    worker = lineage.worker(*ONE_PARTITION, *LEAVES_SOON).ready()
    lineage.process(EVENTS)
    with monkeypatch.context() as patch:
        patch.setattr(rebuild, "_LEAVING_SECONDS", 0)
        with pytest.raises(StreamlineageError, match="still has 1 worker"):
            rebuild.reset_graph(lineage.settings)
    assert lineage.graph() == replayed(EVENTS)

    worker.stop()
    for topic in lineage.cluster.topic("by-job"), lineage.cluster.topic("edges"):
        lineage.grow(topic, 3)
    with pytest.raises(StreamlineageError, match="has 3 partitions and had 1"):
        prepare_layout(lineage.settings)
    rebuild.reset_graph(lineage.settings)
    lineage.worker()
    lineage.settle()
    assert lineage.graph() == replayed(EVENTS)
    assert internal_partitions(lineage) == {3}
    # A key that moved would leave its tombstone in one partition and its value in another.
    assert {record.partition for records in lineage.history("edges").values() for record in records} == {0}


def test_it_refuses_to_lose_expired_input_unless_told_to(lineage):
    prepare_layout(lineage.settings)
    lineage.publish(EVENTS, partition=0)
    lineage.expire(lineage.cluster.topic("events"), before=1)
    assert "no longer holds its first 1 event" in lineage.command("rebuild", "--yes", status=1).stderr
    assert "withdrew" in lineage.command("rebuild", "--yes", "--accept-loss").stderr


def test_an_interrupted_rebuild_keeps_workers_out_until_it_is_run_again(lineage, monkeypatch):
    prepare_layout(lineage.settings.model_copy(update={"partitions": 2}))
    delete_topics = rebuild._delete_topics

    def interrupted(*arguments):
        delete_topics(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(rebuild, "_delete_topics", interrupted)
        with pytest.raises(KeyboardInterrupt):
            rebuild.reset_graph(lineage.settings)
    assert "a rebuild has begun and not ended" in lineage.worker().last_words()

    rebuild.reset_graph(lineage.settings)
    assert prepare_layout(lineage.settings).partitions[changelog(lineage)] == 2


def test_it_withdraws_an_edge_that_a_dead_workers_transaction_hides(lineage, monkeypatch):
    monkeypatch.setattr("streamlineage.kafka.follow.OPEN_TRANSACTION_SECONDS", 0.2)
    prepare_layout(lineage.settings)
    edges = lineage.cluster.topic("edges")
    rebuilding = threading.Thread(target=rebuild.reset_graph, args=[lineage.settings])
    with open_transaction(lineage, edges):
        with Publisher(lineage.cluster) as publisher:
            publisher.send(edges, b"{}", "a test", key=read_key("stale"), partition=0)
        rebuilding.start()
        rebuilding.join(5)  # Time to go ahead, if it did not wait.
    rebuilding.join()
    assert [record.value for record in lineage.history("edges")[read_key("stale")]] == [b"{}", None]
