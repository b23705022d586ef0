import pytest

from streamlineage import StreamlineageError
from tests.graph.building import graph_of, names, ran, renamed
from tests.support.events import dataset, input_field, transformation

COPIED = transformation("DIRECT", "IDENTITY", False)
HASHED = transformation("DIRECT", "TRANSFORMATION", True)
FILTERED = transformation("INDIRECT", "FILTER", False)


def made(output, inputs, schema=None, whole=(), time=1, **columns):
    """Each column is a list of ("dataset.column", transformation...)."""

    def fields(sources):
        return [input_field(*source.split(".", 1), *steps) for source, *steps in sources]

    lineage = {column: fields(sources) for column, sources in columns.items()}
    return ran(
        f"make {output}",
        time,
        inputs,
        [dataset(output, schema=schema, columns=lineage or None, whole=fields(whole) or None)],
    )


def found(results):
    return {
        f"{each.name}.{each.column}": "maybe" if each.may_be_affected else (each.transformation, each.masked)
        for each in results
        if each.type == "dataset"
    }


def test_direct_and_indirect_are_kept_apart():
    graph = graph_of(
        made("b", ["a"], x=[("a.x", COPIED)], total=[("a.x", FILTERED), ("a.y", COPIED)], y=[("a.y", COPIED)]),
        made("c", ["b"], total=[("b.total", COPIED)], both=[("b.total", COPIED), ("b.x", COPIED)]),
    )
    assert found(graph.downstream("a", column="x")) == {
        "b.x": ("DIRECT", False),
        "b.total": ("INDIRECT", False),
        "c.total": ("INDIRECT", False),
        "c.both": ("DIRECT", False),
    }
    assert found(graph.upstream("c", column="total")) == {
        "b.total": ("DIRECT", False),
        "a.x": ("INDIRECT", False),
        "a.y": ("DIRECT", False),
    }
    assert [(each.name, each.depth) for each in graph.downstream("a", column="x", depth=3)] == [
        ("make b", 1),
        ("b", 2),
        ("b", 2),
        ("make c", 3),
    ]


def test_masked_means_on_every_path_however_long():
    graph = graph_of(
        made("hashed", ["a"], h=[("a.email", HASHED)]),
        made("one", ["a"], e=[("a.email", COPIED)]),
        made("two", ["one"], e=[("one.e", COPIED)]),
        made("mix", ["hashed", "two"], safe=[("hashed.h", COPIED)], leak=[("hashed.h", COPIED), ("two.e", COPIED)]),
        made("end", ["mix"], leak=[("mix.leak", COPIED)]),
    )
    results = found(graph.downstream("a", column="email"))
    assert [results[name][1] for name in ("hashed.h", "mix.safe", "mix.leak", "end.leak")] == [True, True, False, False]


def test_what_was_not_reported_is_unknown():
    graph = graph_of(made("b", ["a"], x=[("a.x",)]), made("c", ["b"], x=[("b.x", COPIED)], h=[("b.x", HASHED)]))
    assert found(graph.downstream("a", column="x")) == {
        "b.x": ("UNKNOWN", None),
        "c.x": ("UNKNOWN", None),
        "c.h": ("UNKNOWN", True),
    }


def test_dataset_wide_lineage_bears_indirectly_on_every_column():
    graph = graph_of(
        made("b", ["a"], whole=[("a.day", COPIED)], x=[("a.x", COPIED)]), made("c", ["b"], x=[("b.x", COPIED)])
    )
    assert found(graph.downstream("a", column="day")) == {"b.*": ("INDIRECT", False), "c.x": ("INDIRECT", False)}
    assert found(graph.upstream("b", column="x")) == {"a.x": ("DIRECT", False), "a.day": ("INDIRECT", False)}


def test_beyond_a_job_without_lineage_everything_may_be_affected():
    graph = graph_of(made("b", ["a"]), made("c", ["b"], x=[("b.y", COPIED)]), made("d", ["c"]), ran("board", 1, ["a"]))
    results = graph.downstream("a", column="x")
    assert found(results) == {"b.None": "maybe", "c.x": "maybe", "d.None": "maybe"}
    assert [each.may_be_affected for each in results if each.name == "board"] == [True]
    assert found(graph.upstream("c", column="x")) == {"b.y": ("DIRECT", False), "a.None": "maybe"}


def test_columns_and_inputs_that_lineage_leaves_out_may_be_affected():
    graph = graph_of(made("b", ["a", "lookup"], schema=["h", "starred"], h=[("a.email", HASHED)]))
    assert found(graph.downstream("a", column="other")) == {"b.starred": "maybe"}
    assert found(graph.downstream("lookup", column="key")) == {"b.None": "maybe"}
    assert found(graph.upstream("b", column="starred")) == {"a.None": "maybe", "lookup.None": "maybe"}
    assert found(graph.upstream("b", column="h")) == {"a.email": ("DIRECT", True), "lookup.None": "maybe"}
    assert found(graph.upstream("b", column="never heard of")) == {"a.None": "maybe", "lookup.None": "maybe"}


def test_a_readers_lineage_shows_a_column_that_the_writers_leaves_out():
    graph = graph_of(made("b", ["a"], h=[("a.y", HASHED)]), made("c", ["b"], x=[("b.x", COPIED)]))
    assert found(graph.downstream("a", column="x")) == {"b.x": "maybe", "c.x": "maybe"}


def test_full_lineage_rules_out_an_unused_column():
    assert graph_of(made("b", ["a"], schema=["x"], x=[("a.x", COPIED)])).downstream("a", column="unused") == []


def test_case_is_ignored_unless_a_dataset_has_both_spellings():
    graph = graph_of(
        made("b", ["a"], schema=["EMAIL"], email=[("a.Email", COPIED)]),
        made("c", ["b"], id=[("b.eMail", COPIED)], ID=[("b.EMAIL", HASHED)]),
        made("d", ["c"], lower=[("c.id", COPIED)], upper=[("c.ID", COPIED)]),
    )
    assert set(found(graph.downstream("a", column="email"))) == {"b.EMAIL", "c.id", "c.ID", "d.lower", "d.upper"}
    assert set(found(graph.downstream("c", column="ID"))) == {"d.upper"}
    assert set(found(graph.downstream("c", column="Id"))) == {"d.lower", "d.upper"}


def test_a_struct_and_its_fields_bear_on_each_other():
    graph = graph_of(made("b", ["a"], city=[("a.address.city", COPIED)], all=[("a.address", COPIED)]))
    assert set(found(graph.downstream("a", column="address"))) == {"b.city", "b.all"}
    assert set(found(graph.downstream("a", column="address.zip"))) == {"b.all"}


def test_lineage_follows_a_rename_on_both_sides():
    graph = graph_of(
        made("old", ["a"], x=[("a.x", COPIED)]), made("c", ["old"], x=[("old.x", COPIED)]), renamed("old", "new", 2)
    )
    assert set(found(graph.downstream("a", column="x"))) == {"new.x", "c.x"}
    assert set(found(graph.upstream("c", column="x"))) == {"new.x", "a.x"}


def test_lineage_is_followed_where_no_edge_names_its_input():
    graph = graph_of(made("b", [], x=[("unlisted.x", COPIED)]))
    assert names(graph.downstream("unlisted", column="x")) == ["b"]
    assert names(graph.upstream("b", column="x")) == ["unlisted"]


def test_a_cycle_ends():
    graph = graph_of(made("a", ["b"], x=[("b.x", HASHED)]), made("b", ["a"], x=[("a.x", COPIED)]))
    assert found(graph.downstream("a", column="x")) == {"b.x": ("DIRECT", False)}


def test_a_job_has_no_columns():
    graph = graph_of(made("b", ["a"]))
    with pytest.raises(StreamlineageError, match="only a dataset has columns"):
        graph.upstream(graph.find("make b"), column="x")
