from datetime import timedelta
from random import Random

from tests.rules.folding import Graph, fold
from tests.rules.histories import FEATURES, Dice
from tests.support.events import complete, dataset, input_field, job_event, retirement
from tests.support.memory import InMemory
from tests.support.retractions import denial, forgetting, moment, retraction, void

OLD, NEW = complete("r1", 1, inputs=["old"], outputs=["out"]), complete("r2", 2, inputs=["new"], outputs=["out"])
MADE = dataset("x", columns={"id": [input_field("a", "id"), input_field("b", "id")], "n": [input_field("b", "n")]})
JOIN = complete("r3", 3, inputs=["a", "b"], outputs=[MADE, "y"])


def job(graph):
    [record] = graph.records("jobs").values()
    return record


def test_a_voided_run_counts_for_nothing_until_that_is_undone():
    graph = fold(OLD, NEW, void(0, runId="r2"))
    assert graph.observed("read") == {"old": "r1"}
    assert [(each["kind"], each["run_id"], each["by"]) for each in job(graph)["retractions"]] == [
        ("void", "r2", "on call")
    ]
    assert fold(OLD, NEW, void(0, runId="r2"), void(1, undo=True, runId="r2")).topics() == fold(OLD, NEW).topics()


def test_a_producers_runs_are_voided_between_two_times():
    runs = [complete(f"r{time}", time, inputs=[f"in{time}"], producer="urn:bad") for time in (1, 2, 4)]
    good = complete("good", 3, inputs=["good"], producer="urn:good")
    assert fold(*runs, void(9, producer="urn:bad", since=moment(2), until=moment(5))).observed("read") == {"in1": "r1"}
    assert fold(*runs[1:], good, void(9, producer="urn:bad")).observed("read") == {"good": "good"}


def test_a_run_ahead_of_its_time_can_be_voided_after_it_has_expired_and_the_job_retired():
    graph = InMemory()
    graph.process([OLD, complete("ahead", 1000, inputs=["wrong"])])
    graph.wait(timedelta(days=60))
    graph.process([void(5, runId="ahead")])
    assert {edge["observed"]["run_id"] for edge in graph.records("edges").values()} == {"r1"}
    graph.process([retirement(6)])
    assert (graph.records("edges"), job(graph)["retired"]) == ({}, True)
    graph.process([complete("r9", 7, inputs=["next"])])
    assert (len(graph.records("edges")), job(graph)["retired"]) == (1, False)


def test_a_stretch_of_time_takes_back_declarations_too():
    ahead = job_event(100, method="sql", inputs=["a"])
    assert fold(ahead, void(5, since=moment(100), until=moment(100))).records("edges") == {}


def test_a_retirement_can_be_undone_with_its_declarations_and_their_columns():
    events = OLD, job_event(1, method="sql", inputs=["a", "b"], outputs=[MADE])
    assert fold(*events, retirement(5), retraction(6, retirement=moment(5))).topics() == fold(*events).topics()
    assert fold(*events, retraction(6, retirement=moment(5)), retirement(7)).records("edges") == {}


def test_a_denied_edge_goes_and_brings_no_older_one_back():
    graph = fold(OLD, NEW, job_event(1, method="sql", inputs=["new"]), denial(0, read="new"))
    assert (graph.edges("read"), graph.observed("write")) == ({}, {"out": "r2"})
    assert fold(OLD, NEW, denial(0, read="new"), denial(1)).observed("read") == {"new": "r2"}


def test_a_denied_pair_takes_its_columns_and_leaves_the_edges():
    graph = fold(JOIN, denial(0, read="b", write="x"))
    assert {
        name: fed and [each["name"] for each in fed] for name, fed in graph.observed("write", "fed_by").items()
    } == {
        "x": ["a"],
        "y": None,
    }
    assert (graph.columns(), sorted(graph.observed("read"))) == ({"x.id": ["a.id"]}, ["a", "b"])


def test_a_columns_source_is_denied_alone():
    graph = fold(JOIN, denial(0, read="b", write="x", column="id", sourceColumn="id"))
    assert graph.columns() == {"x.id": ["a.id"], "x.n": ["b.n"]}


def test_a_forgotten_dataset_goes_with_its_edges_and_columns_until_undone_or_written_again():
    graph = fold(JOIN, *forgetting("b", 5))
    assert (list(graph.edges("read")), graph.columns()) == (["a"], {"x.id": ["a.id"]})
    assert {record["name"] for record in graph.records("datasets").values()} == {"a", "x", "y"}
    assert fold(JOIN, *forgetting("b", 5), *forgetting("b", 5, undo_at=6)).topics() == fold(JOIN).topics()
    again = fold(JOIN, *forgetting("y", 5), complete("r4", 6, outputs=["y"]))
    assert "y" in again.edges("write")
    assert "y" in {record["name"] for record in again.records("datasets").values()}


def test_a_malformed_retraction_is_a_dead_letter_that_says_what_is_wrong():
    graph = Graph([void(1, column="id"), void(1, producer="p", since="soon")])
    first, second = (letter["message"] for letter in graph.records("dead-letters").values())
    assert first.startswith("a retraction gives column, and needs one of: runId; producer")
    assert "soon" in second


def test_retractions_commute_with_every_other_event_and_can_all_be_undone():
    for seed in range(40):
        dice = Random(seed)
        features = {feature for feature in FEATURES if dice.random() < 0.6} - {"two jobs", "retirement"}
        events = [Dice(dice.getrandbits(32), features, 5, 8, 4).event() for _ in range(dice.randint(2, 14))]
        events.append(denial(20, "fan"))
        subjects = [{"runId": f"r{dice.randrange(5)}"}, {"since": moment(3), "until": moment(dice.randrange(3, 8))}]
        denied = dice.choice(
            [{"read": "f"}, {"write": "b"}, {"read": "f", "write": "b"}, {"read": "a", "write": "f", "column": "id"}]
        )
        taken = [
            *(void(10, "fan", **each) for each in subjects),
            denial(19, "fan", **denied),
            *forgetting("f", 4, "fan"),
        ]
        taken.append(retirement(dice.randrange(4), job="fan"))
        some = events[:-1] + taken
        assert Graph(dice.sample(some, len(some))).topics() == Graph(some).topics(), f"seed {seed}"
        undone = [*(void(11, "fan", True, **each) for each in subjects), *forgetting("f", 4, "fan", undo_at=11)]
        every = events + taken + undone + [retraction(11, "fan", retirement=moment(4))]
        after, before = Graph(dice.sample(every, len(every))).topics(), Graph(events).topics()
        assert (after["edges"], after["columns"]) == (before["edges"], before["columns"]), f"seed {seed}"
