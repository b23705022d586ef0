"""Retired jobs and dropped datasets shrink after `run_retention`, and lose the records that no answer needs."""

from contextlib import nullcontext
from random import Random

import msgspec
import orjson
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamlineage.graph.model import Graph
from streamlineage.records.keys import BY_DATASET, BY_JOB
from streamlineage.records.times import format_time
from streamlineage.rules.datasets import merge
from streamlineage.rules.forgetting import forget_dataset, forget_job, wants_reminder
from streamlineage.rules.stamps import time_of
from streamlineage.rules.storage.entries import REMINDER, Entries, unpack
from tests.rules import test_dataset_law, test_metadata_law
from tests.rules.driving import Driver
from tests.rules.histories import histories
from tests.rules.test_law import seeded
from tests.support.bounds import shrunk_bounds
from tests.support.events import (
    at,
    complete,
    dataset,
    dataset_event,
    described,
    fail,
    input_field,
    job_event,
    retirement,
    start,
)
from tests.support.records import key
from tests.upgrade import saved

TMP, LOAD = key("db://wh", "tmp"), key("sched", "load")
MARKER_BYTES = 100
DOCUMENTED = {"documentation": {"description": "Loads the orders."}}


def drop(name, minute):
    return complete(f"drop {name} {minute}", minute, job="clean", outputs=[dataset(name, operation="DROP")])


def temporary(**said):
    """`tmp` is written and read, dropped at minute 10, and then no longer used."""
    out = dataset("out", columns={"id": [input_field("tmp", "id")]})
    return [
        complete("r1", 1, outputs=[described("tmp", schema=["id"], text="Scratch.", **said)]),
        complete("r1", 2, job="copy", inputs=[dataset("tmp", schema=["id"])], outputs=[out]),
        drop("tmp", 10),
        complete("r2", 20, outputs=["next"]),
        complete("r2", 21, job="copy", inputs=["next"], outputs=["out"]),
    ]


def changes(outputs):
    return [(output.topic, output.key, output.change) for output in outputs]


def size(state):
    return sum(len(name) + len(value) for name, (value, _) in state.items())


def graph_of(driver):
    graph = Graph()
    for output in driver.log:
        graph.apply(output.topic, output.key, output.decoded())
    return graph


@pytest.mark.parametrize("bounds", [nullcontext, shrunk_bounds])
@pytest.mark.parametrize("keep", ["0m", "1h"])
def test_temporary_tables_and_retired_jobs_leave_only_their_markers(bounds, keep):
    events = []
    for n in range(3):
        job, tables = {"job": f"once {n}"}, [f"tmp {n} {part}" for part in range(30)]
        lineage = {"id": [input_field("source", "id")]}
        written = [described(name, schema=["id"], text="Scratch.", columns=lineage) for name in tables]
        events += [
            job_event(0, method="plan", inputs=["source"], outputs=tables, **job),
            complete("r", 1, inputs=["source"], outputs=written, parent="p", job_facets=DOCUMENTED, **job),
            *(complete(f"r{m}", 2, inputs=[dataset(tables[0], schema=[f"c{m}"])], parent="p", **job) for m in range(9)),
            *(dataset_event(dataset(name, operation="DROP"), 3) for name in tables),
            retirement(4, **job),
        ]
    with bounds():
        driver = Driver(*events, keep_edges_for=keep)
        assert (len(driver.topics["jobs"]), len(driver.topics["datasets"])) == (3, 91)
        for _ in range(2):
            driver.outlast_retention()
            assert (driver.names("jobs"), driver.names("datasets")) == (set(), {"source"})
            for topic, name in (BY_JOB, b"job"), (BY_DATASET, b"dataset"):
                for state in driver.states[topic].values():
                    assert state.keys() == {name}
                    assert size(state) < MARKER_BYTES
            assert driver.send(*reversed(events)) == []


def test_a_newer_write_of_a_forgotten_table_is_a_new_incarnation():
    driver = Driver(*temporary())
    assert changes(driver.outlast_retention()) == [("datasets", TMP, "removed")]
    assert driver.send(*temporary()) == []
    driver.send(complete("r3", 30, outputs=["tmp"]))
    record = driver.topics["datasets"][TMP]
    assert (record["lifecycle"], record["incarnation"], record["description"]) == ("active", at(10), None)
    assert driver.outlast_retention() == []


def test_a_second_drop_is_shown_for_a_retention_of_its_own():
    driver = Driver(*temporary())
    driver.outlast_retention()
    assert ("datasets", TMP, "added") in changes(driver.send(drop("tmp", 40)))
    assert changes(driver.outlast_retention()) == [("datasets", TMP, "removed")]


def test_a_drop_between_two_incarnations_is_kept():
    driver = Driver(*temporary(), dataset_event(dataset("tmp", operation="CREATE"), 11))
    assert driver.outlast_retention() == []
    assert driver.topics["datasets"][TMP]["incarnation"] == at(10)


@pytest.mark.parametrize(
    "use",
    [
        {"inputs": ["tmp"]},
        {"outputs": ["tmp"]},
        {"outputs": [dataset("report", columns={"id": [input_field("tmp", "id")]})]},
    ],
    ids=["read", "write", "column"],
)
@pytest.mark.parametrize("declared", [False, True])
@pytest.mark.parametrize("late", [False, True])
def test_a_dropped_table_has_a_record_for_as_long_as_lineage_names_it(use, declared, late):
    user = job_event(5, job="old", **use) if declared else complete("r", 5, job="old", **use)
    driver = Driver(*temporary())
    if late:
        driver.outlast_retention()
    driver.send(user)
    assert driver.outlast_retention() == []
    assert graph_of(driver).is_dropped("tmp")
    assert driver.topics["datasets"][TMP]["description"] == (None if late else "Scratch.")
    driver.send(retirement(50, job="old"))
    driver.outlast_retention()
    assert TMP not in driver.topics["datasets"]


def test_a_name_that_only_column_lineage_used_leaves_nothing():
    # In a run's column lineage, it would be taken for an input.
    out = dataset("out", columns={"id": [input_field("tmp", "id")]})
    driver = Driver(job_event(1, method="sql", outputs=[out]))
    assert driver.names("datasets") == {"out"}
    assert driver.states[BY_DATASET][TMP]
    driver.send(job_event(2, method="sql", outputs=["out"]))
    assert driver.states[BY_DATASET][TMP] == {}


@pytest.mark.parametrize(
    ("events", "other"),
    [
        (temporary(links=[("db://wh", "alias")]), "alias"),
        ([dataset_event(described("path", links=[("db://wh", "tmp")])), *temporary()], "path"),
        (
            [complete("r", 0, job="spark", outputs=[described("path", links=[("db://wh", "tmp")])]), *temporary()],
            "path",
        ),
        ([complete("r", 0, job="make", outputs=["former"]), *temporary(renamed_from="former")], "former"),
    ],
    ids=["its symlink", "a dataset event's symlink", "a run's symlink", "rename"],
)
def test_a_drop_still_holds_for_the_other_names_of_a_forgotten_table(events, other):
    driver = Driver(*events)
    assert graph_of(driver).is_dropped(other)
    driver.outlast_retention()
    assert graph_of(driver).is_dropped(other)
    assert driver.topics["datasets"][TMP]["columns"] == []


def test_a_dropped_table_keeps_its_tags():
    driver = Driver(*temporary(tags=[("pii", "yes", "id")]))
    driver.outlast_retention()
    record = driver.topics["datasets"][TMP]
    assert (record["tags"], record["description"]) == ([{"key": "pii", "value": "yes", "column": "id"}], None)


@pytest.mark.parametrize("method", ["manual", "crawler"])
@pytest.mark.parametrize("late", [False, True])
def test_what_a_person_or_a_harvest_said_is_kept_until_it_is_withdrawn(method, late):
    def said(minute, **facets):
        capture = {"streamlineage_capture": {"method": method, "complete": True}}
        return [
            dataset_event(dataset("tmp", facets=capture | facets), minute),
            job_event(minute, method=method, complete=True, job_facets=facets),
        ]

    driver, owned = Driver(*temporary(), retirement(25)), said(0, ownership={"owners": [{"name": "ann"}]})
    if late:
        driver.outlast_retention()
    driver.send(*owned)
    driver.outlast_retention()
    for record in driver.topics["datasets"][TMP], driver.topics["jobs"][LOAD]:
        assert [owner["name"] for owner in record["owners"]] == ["ann"]
    assert (driver.topics["datasets"][TMP]["lifecycle"], driver.topics["jobs"][LOAD]["retired"]) == ("dropped", True)
    driver.send(*said(5))
    driver.outlast_retention()
    assert TMP not in driver.topics["datasets"]
    assert LOAD not in driver.topics["jobs"]
    assert driver.send(*owned) == []


def test_only_something_newer_brings_a_forgotten_job_back():
    old = [job_event(0, inputs=["d"]), complete("r1", 1, inputs=["a"], job_facets=DOCUMENTED), retirement(5)]
    driver = Driver(*old)
    assert changes(driver.outlast_retention()) == [("jobs", LOAD, "removed")]
    assert driver.send(*old, complete("r0", 5, inputs=["a"]), fail("r2", 6, inputs=["a"])) == []
    assert ("jobs", LOAD, "added") in changes(driver.send(complete("r3", 7, inputs=["a"])))
    assert driver.outlast_retention() == []
    assert (driver.topics["jobs"][LOAD]["retired"], len(driver.topics["edges"])) == (False, 1)


def test_a_withdrawal_after_the_retirement_is_kept():
    driver = Driver(retirement(5), job_event(9, method="sql", complete=True))
    driver.outlast_retention()
    driver.send(job_event(7, method="sql", inputs=["a"]))
    assert driver.topics["edges"] == {}


def reminded(driver):
    return {owner for states in driver.states.values() for owner, state in states.items() if REMINDER in state}


def test_the_living_have_a_reminder_only_while_they_have_runs_to_prune():
    driver = Driver(*temporary(), retirement(25))
    assert reminded(driver) == {TMP, LOAD, key("sched", "copy")}
    driver.outlast_retention()
    assert reminded(driver) == set()


def test_each_event_postpones_the_reminder():
    driver = Driver(*temporary(), retirement(25))
    for state in driver.states[BY_JOB][LOAD], driver.states[BY_DATASET][TMP]:
        del state[REMINDER]
    driver.send(start("r9", 30, outputs=["tmp"]))
    assert driver.states[BY_JOB][LOAD][REMINDER][1]
    assert driver.states[BY_DATASET][TMP][REMINDER][1]


def test_there_may_be_nothing_to_forget():
    entries = Entries(lambda name: None)
    assert forget_job(("a", "b"), entries, 0) == forget_dataset(("a", "b"), entries, 0) == []
    assert entries.writes == {}


def lineage(driver):
    """Each edge and column record, and whether each dataset that they name counts as dropped."""
    graph, edges, columns = graph_of(driver), driver.topics["edges"], driver.topics["columns"]
    named = [end for edge in edges.values() for end in (edge["source"], edge["target"]) if end["type"] == "dataset"]
    named += [entry for record in columns.values() for entry in record["inputs"]]
    nodes = {(end["namespace"], end["name"]): graph.resolve("dataset", end["namespace"], end["name"]) for end in named}
    return edges, columns, {name: (node, graph.is_dropped(node)) for name, node in nodes.items()}


@settings(seeded, max_examples=80)
@given(
    histories() | test_metadata_law.histories() | st.lists(test_dataset_law.events, min_size=4, max_size=12),
    st.integers(0, 2**32),
    test_dataset_law.BOUNDS,
)
def test_batch_cuts_change_no_topic_and_forgetting_changes_no_lineage(history, seed, bounds):
    chance = Random(seed)
    with bounds():
        plain, cut, forgetful = Driver(*history), Driver(), Driver()
        pending = chance.sample(history * 2, 2 * len(history))
        while pending:
            cut.batch([pending.pop() for _ in range(min(len(pending), chance.randint(1, 10)))])
        assert cut.topics == plain.topics
        for event in history:
            forgetful.send(event)
            # Runs stay, so that only this kind of forgetting can make a difference.
            forgetful.outlast_retention(runs=False)
        assert lineage(forgetful) == lineage(plain)


def as_released():
    """The state that the first release left in its changelogs, with the reminders that a worker would add."""
    driver, topics = Driver(), saved.load("a8a7b31").topics
    for topic, states in driver.states.items():
        changelog = topics[f"changelog__{saved.PREFIX}.processor--{saved.PREFIX}.{topic}--default"]
        stored = {record.key: record.value for partition in changelog.partitions for record in partition.records}
        for whole_key, value in stored.items():
            owner, end, name = whole_key.partition(b'"]')
            if end and value:
                states[owner + end][name] = value[:-8], any(value[-8:])
                if wants_reminder(name, value[:-8]):
                    states[owner + end][REMINDER] = b"", True
    for topic, held in driver.topics.items():
        stored = {r.key: r.value for each in topics[f"{saved.PREFIX}.{topic}"].partitions for r in each.records}
        held.update({record_key: orjson.loads(value) for record_key, value in stored.items() if value})
    return driver


def test_the_first_releases_jobs_go_and_its_dropped_tables_keep_a_bare_record():
    """It did not count the edges that name a table."""
    driver = as_released()
    retired = {job for job, record in driver.topics["jobs"].items() if record["retired"]}
    dropped = {table for table, record in driver.topics["datasets"].items() if record["lifecycle"] == "dropped"}
    assert retired
    assert dropped
    assert sorted(changes(driver.outlast_retention())) == sorted(
        [*(("jobs", job, "removed") for job in retired), *(("datasets", table, "updated") for table in dropped)]
    )
    for job in retired:
        assert driver.states[BY_JOB][job].keys() == {b"job"}
    for record in map(driver.topics["datasets"].get, dropped):
        assert (record["lifecycle"], record["description"]) == ("dropped", None)


def test_the_first_releases_read_schemas_still_count():
    driver, schemas = as_released(), {}
    for table, state in driver.states[BY_DATASET].items():
        if found := unpack(state[b"dataset"][0], msgspec.msgpack.Decoder(merge.DatasetState)).unpaged_schemas:
            schemas[table] = found
    assert schemas
    for table, found in schemas.items():
        first = min(found, key=found.get)
        fields = [{"name": name, "type": kind, "description": text} for name, kind, text in orjson.loads(first)]
        again = dataset(*reversed(orjson.loads(table)), facets={"schema": {"fields": fields}})
        driver.send(complete("again", format_time(time_of(found[first]) + 1), job="reader", inputs=[again]))
        now = unpack(driver.states[BY_DATASET][table][b"dataset"][0], msgspec.msgpack.Decoder(merge.DatasetState))
        assert ({value: stamp for stamp, value in now.read_schemas.values}, now.unpaged_schemas) == (found, {})
