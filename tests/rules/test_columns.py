import pytest

from tests.rules.folding import Graph, fold
from tests.support.events import complete, dataset, fail, input_field, job_event, retirement, start, transformation
from tests.support.records import column_key


def output(name, schema=None, operation=None, **sources):
    """`output("b", id="a.x")` takes the column `id` of `b` from the column `x` of `a`."""
    columns = {column: [input_field(*source.split("."))] for column, source in sources.items()}
    return dataset(name, schema=schema, operation=operation, columns=columns)


def test_a_column_record_merges_and_sorts_its_inputs_and_guesses_nothing():
    fields = [
        input_field("z", "price", transformation("INDIRECT")),
        input_field("a", "count"),
        input_field("z", "price", transformation("DIRECT", "AGGREGATION", False), transformation("INDIRECT")),
    ]

    graph = fold(complete("r1", 1, outputs=[dataset("b", columns={"total": fields, "constant": []})]))

    seen = {"observed": True, "declared": []}
    assert graph.records("columns") == {
        b'["sched","load","db://wh","b","total"]': {
            "format_version": 1,
            "job": {"namespace": "sched", "name": "load"},
            "dataset": {"namespace": "db://wh", "name": "b"},
            "column": "total",
            "inputs": [
                {"namespace": "db://wh", "name": "a", "column": "count", "transformations": [], **seen},
                {
                    "namespace": "db://wh",
                    "name": "z",
                    "column": "price",
                    "transformations": [
                        {"type": "DIRECT", "subtype": "AGGREGATION", "masking": False},
                        {"type": "INDIRECT", "subtype": None, "masking": None},
                    ],
                    **seen,
                },
            ],
        }
    }


def test_observed_columns_come_only_from_the_runs_that_decide_the_writes():
    graph = fold(
        complete("r1", 1, outputs=[output("b", id="a.old", gone="a.old")]),
        complete("r2", 2, outputs=[output("b", id="a.new")]),
        fail("r3", 3, outputs=[output("b", id="a.failed")]),
    )

    assert graph.columns() == {"b.id": ["a.new"]}


@pytest.mark.parametrize(("parent", "keep"), [("p1", "0s"), (None, "2h")], ids=["siblings", "kept runs"])
def test_the_newest_deciding_run_that_reports_a_column_wins_it(parent, keep):
    graph = fold(
        complete("r1", 1, outputs=[output("b", id="a.old", note="a.note")], parent=parent),
        complete("r2", 2, outputs=[output("b", id="a.new")], parent=parent),
        complete("r3", 3, outputs=["b"], parent=parent),
        keep_edges_for=keep,
    )

    assert graph.columns() == {"b.id": ["a.new"], "b.note": ["a.note"]}


def test_within_a_run_the_newer_event_wins_a_column_and_then_the_greater_value():
    graph = fold(
        start("r1", 0, outputs=[output("b", id="a.z", note="a.note")]),
        complete("r1", 1, outputs=[output("b", id="a.x")]),
        complete("r1", 1, outputs=[output("b", id="a.y")]),
    )

    assert graph.columns() == {"b.id": ["a.y"], "b.note": ["a.note"]}


def test_only_a_changed_mapping_is_published():
    graph = Graph([complete("r1", 1, outputs=[output("b", same="a.x", moved="a.x", gone="a.x")])])

    outputs = graph.send(complete("r2", 2, outputs=[output("b", same="a.x", moved="a.y", new="a.x")]))

    assert {o.key: o.change for o in outputs if o.topic == "columns"} == {
        column_key("b", "moved"): "updated",
        column_key("b", "gone"): "removed",
        column_key("b", "new"): "added",
    }


@pytest.mark.parametrize("later", [complete("r2", 2, outputs=["b"]), retirement(2)], ids=["a newer run", "retirement"])
def test_columns_go_with_their_run(later):
    assert fold(complete("r1", 1, outputs=[output("b", id="a.x")]), later).columns() == {}


def test_with_several_outputs_each_keeps_the_columns_of_its_schema_in_any_case():
    repeated = {"id": "a.id", "Total": "a.total"}
    outputs = [output("b", ["ID"], **repeated), output("c", ["total"], **repeated), output("d", [], **repeated)]

    assert set(fold(complete("r1", 1, outputs=outputs)).columns()) == {"b.id", "c.Total", "d.id", "d.Total"}


@pytest.mark.parametrize("others", [[], [output("c", operation="DROP", id="a.id")]], ids=["alone", "beside a drop"])
def test_a_single_output_keeps_columns_that_its_schema_lacks(others):
    graph = fold(complete("r1", 1, outputs=[output("b", ["id"], extra="a.x"), *others]))

    assert graph.columns() == {"b.extra": ["a.x"]}


def test_a_schema_filters_only_its_own_event():
    graph = fold(
        start("r1", 0, outputs=[output("b", ["id"]), "c"]),
        complete("r1", 1, outputs=[output("b", extra="a.x"), "c"]),
    )

    assert graph.columns() == {"b.extra": ["a.x"]}


def test_lineage_of_the_whole_dataset_is_the_column_star_whatever_the_schema():
    graph = fold(complete("r1", 1, outputs=[dataset("b", schema=["id"], whole=[input_field("a", "day")]), "c"]))

    assert graph.columns() == {"b.*": ["a.day"]}


def test_a_declaration_says_how_an_input_is_used_where_the_run_does_not():
    hashed, copied = transformation("DIRECT", "TRANSFORMATION", True), transformation("DIRECT", "IDENTITY", False)
    ran = {"HASH": [input_field("a", "EMAIL")], "ID": [input_field("a", "ID", copied)]}
    parsed = {
        "hash": [input_field("a", "email", hashed)],
        "id": [input_field("a", "id", hashed), input_field("z", "id")],
    }

    graph = fold(
        complete("r1", 1, outputs=[dataset("b", columns=ran)]),
        job_event(2, method="sql", outputs=[dataset("b", columns=parsed)]),
    )

    assert {
        (record["column"], each["name"], each["column"]): (each["transformations"], each["observed"], each["declared"])
        for record in graph.records("columns").values()
        for each in record["inputs"]
    } == {
        ("HASH", "a", "EMAIL"): ([hashed], True, ["sql"]),
        ("ID", "a", "ID"): ([copied], True, ["sql"]),
        ("ID", "z", "id"): ([], False, ["sql"]),
    }


@pytest.mark.parametrize(
    "later", [job_event(2, method="sql", complete=True), job_event(2, method="sql", outputs=["b"]), retirement(2)]
)
def test_declared_columns_go_with_their_declaration(later):
    declared = job_event(1, method="sql", outputs=[output("b", id="a.x")])

    assert fold(declared).columns() == {"b.id": ["a.x"]}
    assert fold(declared, later).columns() == {}
