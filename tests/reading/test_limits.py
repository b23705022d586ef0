import pytest

from streamlineage.rules import limits
from tests.reading.sending import dead_letter_of, records, run_of, send, with_raw
from tests.support.events import complete, dataset, input_field, start
from tests.support.records import without_observed_time


def names(count, prefix="d"):
    return [f"{prefix}{number}" for number in range(count)]


def lineage(columns):
    return [complete("r", outputs=[dataset("b", columns={name: [input_field("a", "c")] for name in columns})])]


def fed(count):
    return [complete("r", inputs=["x"], parent="p"), complete("s", inputs=names(count), outputs=["b"], parent="p")]


# Each builds events of which the last reaches the size given.
CASES = [
    ("NAME_CHARACTERS", "the name", lambda n: [complete("r", job="x" * n)]),
    ("NAME_CHARACTERS", "the namespace", lambda n: [complete("r", inputs=[dataset("a", "x" * n)])]),
    ("NAME_CHARACTERS", "run.runId", lambda n: [complete("x" * n)]),
    ("NAME_CHARACTERS", "column's name", lambda n: lineage(["x" * n])),
    ("DATASETS_PER_RUN", "inputs", lambda n: [complete("r", inputs=names(n))]),
    ("DATASETS_PER_RUN", "outputs", lambda n: [complete("r", outputs=names(n))]),
    ("DATASETS_PER_RUN", "the run", lambda n: [start("r", inputs=["x"]), complete("r", inputs=names(n - 1))]),
    ("EDGES_PER_JOB", "edges", lambda n: [complete(name, inputs=[name], parent="p") for name in names(n)]),
    ("COLUMNS_PER_OUTPUT", "columns", lambda n: lineage(names(n))),
    ("PARENTS_PER_RUN", "parents", lambda n: [start("r", parent=name) for name in names(n)]),
    ("TAGS_PER_RUN", "tags", lambda n: [complete("r", tags=[(name, "v") for name in names(n)])]),
    ("FED_BY_PER_EVENT", "fed_by", fed),
]


@pytest.mark.parametrize(("limit", "words", "build"), CASES, ids=[case[1] for case in CASES])
def test_past_a_limit_an_event_is_too_large_and_leaves_no_trace(limit, words, build, monkeypatch):
    monkeypatch.setattr(limits, limit, 20)
    assert records(send(*build(20)), "dead-letters") == []
    *before, large = build(21)
    after = complete("later", 9, inputs=["z"])
    replay, without = send(*before, large, after), send(*before, after)
    [letter] = records(replay, "dead-letters")
    assert letter["reason"] == "too-large"
    assert words in letter["message"]
    assert letter["message"].endswith("21 is past the limit of 20")
    for topic in "edges", "columns", "runs":
        assert without_observed_time(replay.records(topic)) == without_observed_time(without.records(topic))


def test_25_megabytes_pass_and_33_do_not():
    events = [complete(f"r{size}", run_facets={"plan": "x" * size * 2**20}) for size in (33, 25)]
    replay = send(*events)
    assert [run["run_id"] for run in records(replay, "runs")] == ["r25"]
    [letter] = records(replay, "dead-letters")
    assert (letter["reason"], len(letter["payload"])) == ("too-large", 1000)


@pytest.mark.parametrize(
    "event",
    [
        complete("r", run_facets={"plan": "RAW"}),
        complete("r", run_facets={"quality": float("nan"), "plan": "RAW"}),
        complete("r", run_facets={"parent": "RAW"}),
        complete("r", outputs=[dataset("b", facets={"columnLineage": "RAW"})]),
        {"job": "j", "run_id": "r", "note": "RAW"},
    ],
)
def test_nesting(event):
    def nested(levels):
        return with_raw(event, b'{"a":' * levels + b"1" + b"}" * levels)

    assert run_of(nested(500))["state"] == "COMPLETE"
    assert dead_letter_of(nested(5000))["reason"] == "too-large"
