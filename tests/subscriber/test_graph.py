import pytest

from streamlineage import GraphSubscriber, StreamlineageError
from streamlineage.kafka.publish import Publisher
from tests.graph.building import names, ran, renamed
from tests.support.events import dataset, input_field
from tests.support.waiting import wait_for


def test_the_graph_follows_the_four_topics(lineage, cluster):
    lineage.worker().ready()
    lineage.process([ran("load", 1, ["a"], [dataset("b", columns={"y": [input_field("a", "x")]})])])
    with GraphSubscriber(cluster.brokers, prefix=cluster.prefix) as subscriber:
        graph = subscriber.catch_up()
        assert [(each.name, each.column) for each in graph.downstream("a", column="x")] == [("load", None), ("b", "y")]
        assert graph.record("load")["retired"] is False

        lineage.process([ran("load", 2, ["other"], ["b"]), renamed("b", "c", 3)])

        def has_followed():
            subscriber.poll(0.1)
            return not graph.downstream("a") and names(graph.downstream("load")) == ["c"]

        wait_for(has_followed, "the changes")
        assert lineage.command("upstream", "b", "--format", "table").stdout.count("other") == 1

        with Publisher(cluster) as publisher:
            publisher.send(cluster.topic("edges"), b'{"format_version": 1}', "a test", key=b"stray")
        with pytest.raises(StreamlineageError, match=r"edges partition \d+ offset \d+ is not a record of that topic"):
            wait_for(lambda: subscriber.poll() < 0, "the stray record")
        with pytest.raises(StreamlineageError, match="is not a record"):
            subscriber.poll()


def test_readers_follow_what_a_worker_collapses_with_no_copy_of_its_file(lineage, cluster, tmp_path):
    (file := tmp_path / "worker.toml").write_text('[names]\ncollapse_datasets = ["*_tmp"]')
    worker = lineage.worker().ready()
    lineage.process([ran("load", 1, ["a"], ["b_tmp"]), ran("swap", 2, ["b_tmp"], ["b"])])
    with GraphSubscriber(cluster.brokers, prefix=cluster.prefix) as subscriber:
        graph = subscriber.catch_up()
        assert names(graph.downstream("a")) == ["b", "b_tmp"]
        worker.stop()
        worker = lineage.worker("--config", file).ready()
        wait_for(lambda: subscriber.poll(0.1) and names(graph.downstream("a")) == ["b"], "the collapse")
    assert "differ from those that built this graph" not in worker.log
    printed = lineage.command("downstream", "a").stdout
    assert "swap" in printed
    assert "b_tmp" not in printed
