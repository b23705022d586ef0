import pytest

from tests.graph.building import dropped, graph_of, names, ran, records_of, renamed
from tests.support.events import WAREHOUSE, dataset, dataset_event, described, input_field, job_event


def linked(name, other):
    return described(name, links=[(WAREHOUSE, other)])


@pytest.mark.parametrize(("output", "input"), [(linked("path", "table"), "table"), ("path", linked("table", "path"))])
def test_a_symlink_on_either_side_joins_two_names(output, input):
    graph = graph_of(ran("write", 1, ["raw"], [output]), ran("read", 2, [input], ["report"]))
    assert graph.find("path") == graph.find("table")
    assert sorted(name.name for name in graph.names("path")) == ["path", "table"]
    assert [each.depth for each in graph.path("raw", "report")] == [1, 2, 3, 4]
    assert len(list(graph.datasets())) == 3


@pytest.mark.parametrize(("drop_time", "is_dropped"), [(4, False), (5, True), (6, True)])
def test_joined_names_are_dropped_unless_one_was_written_later(drop_time, is_dropped):
    graph = graph_of(ran("write", 5, ["raw"], [linked("path", "table")]), dropped("table", drop_time))
    assert graph.is_dropped("path") is is_dropped
    assert names(graph.downstream("raw")) == ([] if is_dropped else ["path"])


def test_a_write_edge_alone_brings_joined_names_back_and_its_removal_undoes_that():
    graph = graph_of(ran("write", 1, [], [linked("path", "table")]), dropped("table", 2))
    assert graph.is_dropped("path")
    [(topic, key, write)] = [each for each in records_of([ran("again", 3, [], ["path"])]) if each[0] == "edges"]
    graph.apply(topic, key, write)
    assert not graph.is_dropped("path")
    graph.apply(topic, key, None)
    assert graph.is_dropped("path")


def test_a_rename_takes_earlier_edges_and_later_reads_along():
    graph = graph_of(
        ran("write", 1, ["raw"], ["old"]),
        ran("early", 2, ["old"]),
        renamed("old", "new", 3),
        ran("late", 4, ["old"]),
    )
    assert names(graph.downstream("new"), "job") == ["early", "late"]
    assert names(graph.upstream("new")) == ["raw"]
    assert graph.find("old").name == "new"


def test_a_name_written_after_a_rename_is_another_dataset():
    graph = graph_of(
        ran("first", 1, ["raw"], ["old"]),
        ran("early", 2, ["old"]),
        renamed("old", "new", 3),
        ran("second", 4, ["other"], ["old"]),
        ran("late", 5, ["old"]),
    )
    assert (names(graph.upstream("early")), names(graph.upstream("late"))) == (["new", "raw"], ["old", "other"])
    assert [name.name for name in graph.names("new")] == ["new"]


def test_a_chain_of_renames():
    renames = [renamed(f"v{number}", f"v{number + 1}", number + 2) for number in range(30)]
    assert names(graph_of(ran("write", 1, ["raw"], ["v0"]), *renames).downstream("raw")) == ["v30"]


@pytest.mark.parametrize(
    "swap",
    [
        [renamed("a", "spare", 3), renamed("b", "a", 4), renamed("spare", "b", 5)],
        [renamed("a", "b", 3), renamed("b", "a", 3)],
    ],
)
def test_a_swap(swap):
    graph = graph_of(ran("one", 1, ["for a"], ["a"]), ran("two", 2, ["for b"], ["b"]), *swap)
    assert (names(graph.upstream("a")), names(graph.upstream("b"))) == (["for b"], ["for a"])


def test_write_then_rename_is_unbroken_run_after_run():
    events = []
    for start in (0, 10, 20):
        events += [
            ran("build", start + 1, ["raw"], [dataset("tmp", columns={"id": [input_field("raw", "key")]})]),
            dropped("final", start + 2),
            renamed("tmp", "final", start + 3),
        ]
        for graph in (graph_of(*events), graph_of(*events, ran("read", start + 4, ["final"]))):
            assert names(graph.downstream("raw", include_dropped=False)) == ["final"]
            assert [(each.name, each.column) for each in graph.upstream("final", column="id")] == [
                ("build", None),
                ("raw", "key"),
            ]
        events.append(ran("read", start + 4, ["final"]))
        assert [each.confidence for each in graph.path("raw", "read")] == ["observed"] * 3


@pytest.mark.parametrize("drops_backup", [False, True])
def test_a_reader_stays_downstream_of_a_table_that_is_swapped_each_night(drops_backup):
    def night(start):
        return [
            ran("build", start + 1, ["raw"], [dataset("tmp", columns={"id": [input_field("raw", "key")]})]),
            renamed("final", "backup", start + 2),
            renamed("tmp", "final", start + 3),
            *([dropped("backup", start + 4)] if drops_backup else []),
        ]

    def read(time):
        return ran("read", time, ["final"], [dataset("report", columns={"n": [input_field("final", "id")]})])

    events = [*night(0), read(5), *night(10)]
    graph = graph_of(*events)
    assert [(each.name, each.confidence) for each in graph.downstream("final")] == [
        ("read", "stale"),
        ("report", "observed"),
    ]
    assert ("report", "n") in [(each.name, each.column) for each in graph.downstream("raw", column="key")]
    assert names(graph.upstream("read", depth=1)) == (["final"] if drops_backup else ["backup", "final"])
    assert [(each.name, each.confidence) for each in graph_of(*events, read(15)).upstream("read", depth=1)] == [
        ("final", "observed")
    ]


def test_a_rename_takes_the_edges_of_the_old_names_symlink():
    graph = graph_of(
        dataset_event(linked("old", "catalog.old")), ran("write", 1, ["raw"], ["catalog.old"]), renamed("old", "new", 2)
    )
    assert names(graph.downstream("raw")) == ["new"]


def test_a_clone_is_another_dataset():
    clone = {"lifecycleStateChange": "CREATE", "previousIdentifier": {"namespace": WAREHOUSE, "name": "a"}}
    graph = graph_of(
        ran("write", 1, ["raw"], ["a"]), ran("clone", 2, [], [dataset("b", facets={"lifecycleStateChange": clone})])
    )
    assert names(graph.upstream("b")) == []


def test_what_lies_beyond_a_dropped_table_is_still_reached():
    graph = graph_of(ran("one", 1, ["raw"], ["tmp"]), ran("two", 2, ["tmp"], ["out"]), dropped("tmp", 3))
    one, two, out = graph.downstream("raw")
    assert (two.depth, two.through.name, two.parents, out.name) == (3, "tmp", ((one.node, None),), "out")
    assert [each.name for each in graph.downstream("raw", include_dropped=True) if each.dropped] == ["tmp"]
    assert sorted(node.name for node in graph.datasets()) == ["out", "raw"]


@pytest.fixture
def reborn():
    return graph_of(
        ran("old writer", 1, ["old source"], ["table"]),
        ran("old reader", 2, ["table"], ["old report"]),
        job_event(2, job="planned", outputs=["table"]),
        dropped("table", 3),
        ran("new writer", 4, ["new source"], ["table"]),
        ran("new reader", 5, ["table"], ["new report"]),
    )


def test_a_writer_from_before_a_drop_does_not_feed_todays_table(reborn):
    assert {each.name: each.confidence for each in reborn.upstream("table", depth=1)} == {
        "new writer": "observed",
        "planned": "stale",
    }
    assert names(reborn.downstream("old source")) == ["old report"]
    [earlier] = [each for each in reborn.downstream("old source", include_dropped=True) if each.dropped]
    assert (earlier.name, earlier.node.until) == ("table", "2026-01-05T10:03:00.000000Z")


def test_a_reader_from_before_a_drop_is_listed_as_stale(reborn):
    new, old = reborn.downstream("table", depth=1)
    assert (new.confidence, old.confidence) == ("observed", "stale")
    assert old.reason.endswith("before the dataset of that name was replaced")


def at_path(path, namespace="s3://uc", **more):
    links = {"identifiers": [{"namespace": WAREHOUSE, "name": "table", "type": "TABLE"}]}
    return dataset(path, namespace=namespace, facets={"symlinks": links}, **more)


def test_a_table_that_is_made_again_at_a_new_path_leaves_the_old_one_behind():
    events = []
    for start, path in (0, "a"), (10, "b"), (20, "c"):
        events += [
            ran(f"load {path}", start + 1, [f"source {path}"], [at_path(path)]),
            ran(f"add {path}", start + 2, [f"extra {path}"], ["table"]),
            ran(f"read {path}", start + 3, ["table"]),
            ran(f"drop {path}", start + 4, [], [at_path(path, operation="DROP")]),
        ]
    graph = graph_of(*events[:-1])
    assert [name.name for name in graph.names("table")] == ["c", "table"]
    assert [graph.is_dropped(path) for path in "abc"] == [True, True, False]
    for path in "abc":
        assert names(graph.upstream(path)) == [f"extra {path}", f"source {path}"]
    assert names(graph.downstream("source a"), "job") == ["load a", "read a"]
    readers = {each.name: each.confidence for each in graph.downstream("table")}
    assert readers == {"read a": "stale", "read b": "stale", "read c": "observed"}
    assert graph_of(*events).is_dropped("table")


def test_a_drop_by_the_tables_name_leaves_the_old_path_behind_too():
    graph = graph_of(
        ran("one", 1, ["old"], [at_path("a")]), dropped("table", 2), ran("two", 3, ["new"], [at_path("b")])
    )
    assert (graph.find("table").name, names(graph.upstream("table")), names(graph.upstream("a"))) == (
        "b",
        ["new"],
        ["old"],
    )


def test_a_folder_and_its_mount_are_dropped_and_made_again_together():
    events = [ran("one", 1, [], [at_path("a")]), ran("drop", 2, [], [at_path("/mnt/a", "dbfs", operation="DROP")])]
    assert graph_of(*events).is_dropped("table")
    events += [ran("one", 3, ["raw"], [at_path("a")]), ran("read", 4, [at_path("/mnt/a", "dbfs")], ["report"])]
    assert "report" in names(graph_of(*events).downstream("raw"))
