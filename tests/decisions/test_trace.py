import random

import pytest

from streamlineage.decisions.history import History
from streamlineage.decisions.trace import trace
from streamlineage.errors import StreamlineageError
from streamlineage.reading.parsing.times import read_time
from tests.support.events import (
    SCHEDULER,
    WAREHOUSE,
    at,
    complete,
    dataset,
    dataset_event,
    described,
    fail,
    running,
    start,
)
from tests.support.installation import DATA
from tests.support.models import graph_holding, topics_of


def ran(run_id, began, ended, inputs=(), outputs=(), end=complete, **more):
    job = run_id.rstrip("0123456789")
    return [
        start(run_id, began, job=job, inputs=inputs, outputs=outputs, **more),
        end(run_id, ended, job=job, inputs=inputs, outputs=outputs, **more),
    ]


def history_of(events):
    topics = topics_of(events)
    random.Random(1).shuffle(topics["runs"])
    return History(graph_holding(**topics).reader)


def traced(events, name, minute=None, **options):
    time = None if minute is None else read_time(at(minute))
    return trace(history_of(events), (WAREHOUSE, name), at=time, **options)


def steps(answer):
    return [(row["depth"], row["name"], row["run"] and row["run"]["run_id"]) for row in answer["rows"]]


def doubts(answer):
    return {spot["kind"]: spot["names"] for spot in answer["blind_spots"]}


TWO_DAYS = [
    *ran("load1", 0, 5, ["raw"], ["a"], code_version="old"),
    *ran("sum1", 10, 15, ["a"], ["b"]),
    *ran("load2", 20, 25, ["raw2"], ["a"], code_version="new"),
    *ran("sum2", 30, 35, ["a"], ["b"]),
    *ran("load3", 40, 45, ["raw3"], ["a"]),
]


def test_each_input_leads_to_the_last_write_before_it_was_read():
    assert steps(traced(TWO_DAYS, "b")) == [(0, "b", "sum2"), (1, "a", "load2"), (2, "raw2", None)]
    earlier = traced(TWO_DAYS, "b", 34)
    assert steps(earlier) == [(0, "b", "sum1"), (1, "a", "load1"), (2, "raw", None)]
    assert earlier["rows"][1]["run"]["code_version"] == "old"
    assert traced(TWO_DAYS, "b", run_id="sum1")["rows"][1:] == earlier["rows"][1:]
    assert steps(traced(TWO_DAYS, "b", 1)) == [(0, "b", None)]


def test_a_run_that_did_not_write_it_is_refused_with_those_that_did():
    with pytest.raises(StreamlineageError, match=r"no retained run load1 wrote db://wh/b; .* sum2, sum1"):
        traced(TWO_DAYS, "b", run_id="load1")


def test_a_version_outranks_the_time_in_both_directions():
    events = [
        *ran("load1", 0, 1, ["x"], [dataset("a", version="1")]),
        *ran("load2", 2, 3, ["x"], [dataset("a", version="2")]),
        *ran("sum1", 5, 6, [dataset("a", version="1")], ["b"]),
        *ran("odd1", 5, 6, [dataset("a", version="7")], ["c"]),
    ]
    row = traced(events, "b")["rows"][1]
    assert (row["run"]["run_id"], row["matched_by"], row["version"]) == ("load1", "version", "1")
    assert steps(traced(events, "a", run_id="load1", forward=True)) == [(0, "a", "load1"), (1, "a", "sum1")]
    assert doubts(traced(events, "c"))["other_version"] == ["db://wh/a"]


def test_forward_gives_only_the_runs_that_saw_that_write():
    events = [*TWO_DAYS, *ran("mail1", 16, 17, ["b"]), *ran("mail2", 36, 37, ["b"])]
    assert steps(traced(events, "a", 6, forward=True)) == [(0, "a", "load1"), (1, "a", "sum1"), (2, "b", "mail1")]
    assert doubts(traced(events, "a", forward=True))["no_reader"] == ["db://wh/a"]
    assert [run for *_, run in steps(traced(events, "raw2", forward=True))] == [None, "load2", "sum2", "mail2"]


def test_failed_runs_and_the_checks_of_that_write_are_marked():
    events = [
        *ran("load1", 0, 1, ["x"], ["a"]),
        *ran("load2", 2, 3, ["x"], ["a"], end=fail, error="disk full"),
        *ran("load3", 4, 5, end=fail),
        *ran("sum1", 10, 11, ["a"], ["b"]),
        *ran("test1", 12, 13, [described("a", checks=[("unique", "id", False)])], job_type="TEST"),
        *ran("load4", 20, 21, ["x"], ["a"]),
    ]
    answer = traced(events, "b")
    assert steps(answer)[1:] == [(1, "a", "load1"), (2, "x", None), (1, "a", "load3"), (1, "a", "load2")]
    assert answer["rows"][1]["failed_checks"] == ["unique(id)"]
    assert (answer["rows"][-1]["relation"], answer["rows"][-1]["run"]["error"]) == ("attempted", "disk full")
    assert traced(events, "a")["rows"][0]["failed_checks"] == []


def test_each_rename_leads_to_its_own_temporary_table_and_a_symlink_is_the_same_dataset():
    swapped = described("table", renamed_from="tmp", links=[(WAREHOUSE, "link")])
    events = [
        *ran("build1", 0, 1, ["x"], ["tmp"]),
        *ran("swap1", 2, 3, outputs=[swapped]),
        *ran("build2", 4, 5, ["y"], ["tmp"]),
        *ran("sum1", 6, 7, ["link"], ["b"]),
        *ran("swap2", 8, 9, outputs=[swapped]),
    ]
    assert [run for *_, run in steps(traced(events, "b"))] == ["sum1", "swap1", "build1", None]
    assert [run for *_, run in steps(traced(events, "link"))] == ["swap2", "build2", None]
    assert [run for *_, run in steps(traced(events, "x", forward=True))] == [None, "build1", "swap1", "sum1"]


def test_a_rename_without_a_run_is_followed_and_the_former_name_answers_for_the_time_before():
    events = [*ran("load1", 0, 1, ["x"], ["old"]), dataset_event(described("new", renamed_from="old"), 5)]
    assert steps(traced(events, "new")) == [(0, "new", None), (1, "old", "load1"), (2, "x", None)]
    assert steps(traced(events, "new", 3))[0] == (0, "old", "load1")


def test_a_dropped_path_is_not_written_by_its_tables_next_path():
    old, new = (described(path, namespace="s3://lake", links=[(WAREHOUSE, "table")]) for path in ("old", "new"))
    dropped = dataset_event(dataset("old", "s3://lake", operation="DROP"), 2)
    events = [*ran("load1", 0, 1, ["x"], [old]), dropped, *ran("load2", 3, 4, ["y"], [new])]
    events += [*ran("sum1", 5, 6, [dataset("old", "s3://lake")], ["b"]), *ran("count1", 5, 6, ["table"], ["c"])]
    assert [run for *_, run in steps(traced(events, "b"))] == ["sum1", None]
    assert [run for *_, run in steps(traced(events, "c"))] == ["count1", "load2", None]
    assert [run for *_, run in steps(traced(events, "y", forward=True))] == [None, "load2", "count1"]
    assert [run for *_, run in steps(traced(events, "table", 1))] == ["load1", None]


def test_a_write_does_not_outlive_a_drop():
    dropped = dataset_event(dataset("a", operation="DROP"), 2)
    events = [*ran("load1", 0, 1, ["x"], ["a"]), dropped, *ran("sum1", 3, 4, ["a"], ["b"])]
    assert steps(traced(events, "b")) == [(0, "b", "sum1"), (1, "a", None)]


@pytest.mark.parametrize("forward", [False, True])
def test_a_cycle_ends(forward):
    events = [complete("r1", 0, job="f", inputs=["a"], outputs=["b"]), complete("r2", 0, inputs=["b"], outputs=["a"])]
    answer = traced(events, "a", forward=forward)
    assert [row["repeated"] for row in answer["rows"]] == [False, False, True]
    assert len(doubts(answer)["no_start"]) == 2


def test_a_table_that_feeds_itself_is_followed_through_every_run_or_to_a_depth():
    events = [complete(f"r{minute}", minute, inputs=["a"], outputs=["a"]) for minute in range(1500)]
    assert steps(traced(events, "a"))[-2:] == [(1499, "a", "r0"), (1500, "a", None)]
    short = traced(events, "a", depth=1)
    assert (len(short["rows"]), doubts(short)["depth"]) == (2, ["sched/load r1498"])


def test_a_write_during_the_read_is_a_blind_spot():
    events = [*TWO_DAYS, *ran("slow1", 10, 30, ["a"], ["c"])]
    assert doubts(traced(events, "c"))["overlap"] == ["db://wh/a"]
    assert "overlap" not in doubts(traced(events, "b"))


def test_a_stream_reads_what_is_written_while_it_is_open():
    stream = {"job": "stream", "inputs": ["a"], "outputs": ["c"], "processing": "STREAMING"}
    events = [*TWO_DAYS, start("s", 1, **stream), running("s", 50, **stream)]
    assert steps(traced(events, "c", 30))[:2] == [(0, "c", "s"), (1, "a", "load2")]
    assert (1, "a", "s") in steps(traced(events, "a", 30, forward=True))


def test_sparks_real_temporary_table_is_traced_to_its_source():
    history = history_of((DATA / "engines/spark-batch.jsonl").read_bytes().splitlines())
    answer = trace(history, ("file:/data/warehouse", "default.countries"))
    names = [row["name"].rpartition("/")[2] for row in answer["rows"]]
    assert (names[:3], names[-1]) == (["default.countries", "countries_tmp", "dim_customers"], "customers.csv")


@pytest.mark.parametrize(
    ("second", "operation", "doubted"), [("us1", None, True), ("us1", "OVERWRITE", False), ("eu2", None, False)]
)
def test_another_jobs_rows_may_outlast_a_write_that_does_not_replace_them(second, operation, doubted):
    facets = {"lifecycleStateChange": {"lifecycleStateChange": operation}} if operation else {}
    events = [
        *ran("eu1", 0, 1, ["x"], ["a"]),
        *ran(second, 2, 3, ["y"], [dataset("a", facets=facets)]),
        *ran("sum1", 4, 5, ["a"], ["b"]),
    ]
    expected = [f"{WAREHOUSE}/a ({SCHEDULER}/eu, {SCHEDULER}/us)"] if doubted else None
    assert doubts(traced(events, "b")).get("other_writers") == expected
    assert doubts(traced(events, "a", run_id="eu1", forward=True)).get("other_writers") == expected


def paired(run_id, began, **feeds):
    """A run whose `lineage` facet gives each output's inputs, which are named by one letter each."""

    def entry(name, **more):
        return {"namespace": WAREHOUSE, "name": name, "type": "DATASET", **more}

    entries = [entry(output, inputs=[entry(name) for name in inputs]) for output, inputs in feeds.items()]
    inputs = sorted(set("".join(feeds.values())))
    return ran(run_id, began, began + 1, inputs, list(feeds), job_facets={"lineage": {"entries": entries}})


def test_pairs_choose_the_inputs_and_the_outputs_that_are_followed():
    events = [*paired("bulk1", 0, x="a", y="b", z=""), *ran("mail1", 5, 6, ["x"]), *ran("post1", 5, 6, ["y"])]
    assert steps(back := traced(events, "x")) == [(0, "x", "bulk1"), (1, "a", None)]
    assert "unpaired" not in doubts(back)
    assert steps(traced(events, "b", forward=True)) == [(0, "b", None), (1, "b", "bulk1"), (2, "y", "post1")]
    assert steps(unfed := traced(events, "z")) == [(0, "z", "bulk1")]
    assert doubts(unfed)["no_inputs"] == [f"{SCHEDULER}/bulk bulk1"]


def test_a_run_is_followed_again_only_for_other_inputs():
    answer = traced([*paired("bulk1", 0, x="a", y="b", z="b"), *ran("sum1", 5, 6, ["x", "y", "z"], ["all"])], "all")
    assert [row["name"] for row in answer["rows"]] == ["all", "x", "a", "y", "b", "z"]
    assert [row["name"] for row in answer["rows"] if row["repeated"]] == ["z"]


def test_a_chain_of_statements_in_one_run_is_followed_to_its_ends():
    events = [*paired("bulk1", 0, t="a", x="t", y="b"), *ran("mail1", 5, 6, ["x"]), *ran("post1", 5, 6, ["y"])]
    assert [row["name"] for row in traced(events, "x")["rows"]] == ["x", "a", "t"]
    assert steps(traced(events, "a", forward=True)) == [(0, "a", None), (1, "a", "bulk1"), (2, "x", "mail1")]


def test_todays_pairs_are_not_taken_for_an_earlier_runs():
    answer = traced([*paired("bulk1", 0, x="a", y="b"), *paired("bulk2", 10, x="b", y="a")], "x", run_id="bulk1")
    assert steps(answer) == [(0, "x", "bulk1"), (1, "a", None), (1, "b", None)]
    assert doubts(answer)["unpaired"] == [f"{SCHEDULER}/bulk bulk1"]


def test_an_input_that_the_job_no_longer_reads_is_still_followed():
    answer = traced([*paired("bulk1", 0, x="a", y="b"), *ran("bulk2", 10, 11, ["b"])], "x")
    assert steps(answer) == [(0, "x", "bulk1"), (1, "a", None)]
