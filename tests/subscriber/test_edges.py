from importlib.metadata import version
from itertools import islice

import pytest

import streamlineage
from streamlineage import Edge, EdgeChange, EdgeSubscriber, StreamlineageError, UnknownFormatError
from streamlineage.records.keys import encode_key
from tests.support.edge_writer import EdgeWriter, edge_key, edge_value


def edge(dataset, method="manual"):
    return Edge.model_validate(edge_value(dataset, method))


def subscribe(cluster, **options):
    return EdgeSubscriber(cluster.brokers, prefix=cluster.prefix, **options)


def take(graph, count):
    return list(islice(graph.changes(timeout=60), count))


def test_a_snapshot_and_then_typed_changes_in_either_format(cluster):
    writer = EdgeWriter(cluster)
    writer.put("a").put("b", value_format="avro").put("gone", partition=1).remove("gone", partition=1).commit()
    with subscribe(cluster) as graph:
        assert not graph.caught_up
        edges = graph.snapshot()
        assert graph.caught_up
        writer.put("c").put("a", "sql", value_format="avro").remove("b").commit()
        assert take(graph, 3) == [
            EdgeChange("added", edge_key("c"), edge("c"), None),
            EdgeChange("updated", edge_key("a"), edge("a", "sql"), edge("a")),
            EdgeChange("removed", edge_key("b"), None, edge("b")),
        ]
        assert graph.edges == {edge_key("a"): edge("a", "sql"), edge_key("c"): edge("c")}
        assert edges == {edge_key("a"): edge("a"), edge_key("b"): edge("b")}
        assert list(graph.changes(timeout=0.2)) == []


def test_no_setting_lets_an_aborted_record_through(cluster):
    writer = EdgeWriter(cluster)
    writer.put("kept").commit()
    writer.put("aborted").remove("kept").abort()
    with subscribe(cluster, kafka={"isolation.level": "read_uncommitted"}) as graph:
        assert list(graph.snapshot()) == [edge_key("kept")]
        writer.put("aborted later").abort()
        writer.put("last").commit()
        assert [change.key for change in take(graph, 1)] == [edge_key("last")]


def test_the_kind_follows_what_the_subscriber_holds_and_not_the_header(cluster):
    writer = EdgeWriter(cluster)
    writer.remove("never seen").put("a", change="updated").put("a", value_format="avro")
    writer.put("a", "sql", change="added").commit()
    with subscribe(cluster) as graph:
        assert [(change.kind, change.edge) for change in take(graph, 2)] == [
            ("added", edge("a")),
            ("updated", edge("a", "sql")),
        ]


def test_the_view_is_read_only_and_in_step_with_the_changes(cluster):
    EdgeWriter(cluster).put("a").put("b").put("c").commit()
    with subscribe(cluster) as graph:
        view = graph.edges
        take(graph, 1)
        assert (list(view), graph.caught_up) == ([edge_key("a")], False)
        assert len(graph.snapshot()) == len(view) == 3
        with pytest.raises(TypeError):
            del view[edge_key("a")]


@pytest.mark.parametrize(
    ("key", "value", "error", "cause"),
    [
        (b"orders", b"{}", StreamlineageError, "the key is not"),
        (b"[[],2,3,4,5,6]", None, StreamlineageError, "the key is not"),
        (encode_key(*edge_key("a")), b'{"kind": "copy"}', StreamlineageError, r"not an edge \(kind"),
        (encode_key(*edge_key("a")), b'{"format_version": 2}', UnknownFormatError, "format_version 2"),
    ],
)
def test_an_unreadable_record_is_located_and_never_skipped(cluster, key, value, error, cause):
    EdgeWriter(cluster).send(key, value).commit()
    with subscribe(cluster) as graph:
        for attempt in (graph.snapshot, graph.snapshot, lambda: take(graph, 1)):
            with pytest.raises(error, match=f"{cluster.prefix}.edges partition 0 offset 0: .*{cause}"):
                attempt()
        assert not graph.caught_up


def test_it_must_be_opened(cluster):
    with pytest.raises(StreamlineageError, match="`with` block"):
        subscribe(cluster).snapshot()


def test_the_public_names():
    assert all(getattr(streamlineage, name).__name__ == name for name in streamlineage.__all__)
    assert streamlineage.__version__ == version("streamlineage")
    assert not hasattr(streamlineage, "Follower")
