import pytest

from tests.reading.engines.streams import Replayed
from tests.support.events import dataset, input_field, running, start

KAFKA = "kafka://kafka:9092"
PRODUCER = "https://github.com/OpenLineage/OpenLineage/tree/1.53.0/integration/flink"


def topic(name, sources=(), **more):
    fields = [input_field(source, "id", namespace=KAFKA) for source in sources]
    return dataset(name, KAFKA, columns={"id": fields} if fields else None, **more)


def deployed(inputs, outputs, checkpoints=(1,), run=1):
    """As from Flink, only the START has a jobType."""
    sides = [[topic(each) if isinstance(each, str) else each for each in side] for side in (inputs, outputs)]
    events = [start(f"r{run}", run * 100, inputs=sides[0], outputs=sides[1], processing="STREAMING", producer=PRODUCER)]
    for time, count in enumerate(checkpoints, run * 100 + 1):
        events.append(running(f"r{run}", time, run_facets={"checkpoints": {"completed": count}}, producer=PRODUCER))
    return events


def test_edges_are_declared_until_a_checkpoint_completes():
    looping = deployed(["a"], ["b"], checkpoints=[0, 0])
    found = Replayed(looping)
    assert (found.writes(), found.writes("declared")) == ({}, {"b": {"a"}})
    assert Replayed(looping, corrections_off=["flink"]).writes() == {"b": {"a"}}
    assert Replayed(deployed(["a"], ["b"], checkpoints=[0, 2])).writes() == {"b": {"a"}}


def test_a_redeployment_takes_over_once_it_works():
    first = deployed(["v1"], ["out"])
    found = Replayed(first + deployed(["v2"], ["out"], checkpoints=[0], run=2))
    assert (found.reads(), found.reads("declared")) == ({"v1"}, {"v2"})
    assert Replayed(first + deployed(["v2"], ["out"], checkpoints=[0, 1], run=2)).reads() == {"v2"}


def test_a_job_without_checkpoints_has_the_edges_of_its_newest_start():
    found = Replayed(deployed(["v1"], ["out"], checkpoints=[0]) + deployed(["v2"], ["out"], checkpoints=[], run=2))
    assert (found.reads(), found.writes("declared")) == (set(), {"out": {"v2"}})


def test_a_list_of_topics_is_each_of_them():
    link = {"symlinks": {"identifiers": [{"namespace": KAFKA, "name": "hive.db.both", "type": "TABLE"}]}}
    events = deployed([topic("a; b;", facets=link), dataset("x;y", "s3://bucket")], [topic("out", ["a; b;"])])
    found = Replayed(events)
    assert found.writes() == {"out": {"a", "b", "x;y"}}
    [column] = found.records["columns"]
    assert [source["name"] for source in column["inputs"]] == ["a", "b"]
    assert "hive.db.both" not in str(found.records)
    assert Replayed(events, names={"generation": 1}).reads() == {"a; b;", "x;y"}


@pytest.mark.parametrize("lineage", [{"fields": {"a;b": 1}}, {"fields": {"id": {"inputFields": [{"name": "a;b"}]}}}])
def test_malformed_column_lineage_costs_only_itself(lineage):
    found = Replayed(deployed(["a;b"], [topic("out", facets={"columnLineage": lineage})]))
    assert found.writes() == {"out": {"a", "b"}}


def test_a_statement_set_is_a_gap():
    assert "which of the job's sources" in Replayed(deployed(["a", "b"], ["x", "y"])).gaps
    assert not Replayed(deployed(["a", "b"], ["x"])).gaps
    gaps = Replayed(deployed(["a", {"namespace": KAFKA}], ["x", "y"])).gaps
    assert "which of the job's sources" in gaps
    assert "pattern" in gaps


def test_column_lineage_pairs_a_statement_set():
    outputs = [topic("x", ["a"]), topic("y", ["b"])]
    found = Replayed(deployed(["a", "b"], outputs))
    assert found.writes() == found.writes("declared") == {"x": {"a"}, "y": {"b"}}
    assert not found.gaps
    found = Replayed(deployed(["a", "b", "filter"], outputs))
    assert found.writes() == {"x": {"a", "filter"}, "y": {"b", "filter"}}
    assert found.gaps
