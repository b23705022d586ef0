"""Faults that users of lineage systems meet, and recordings of real engines, in any order and with repeats."""

import json
from pathlib import Path
from random import Random

import pytest

from tests.rules.folding import Graph, fold

DATA = Path(__file__).parent.parent / "data"


def files(pattern):
    paths = sorted(DATA.glob(pattern))
    assert paths, f"no test data matches {pattern}"
    return pytest.mark.parametrize("path", paths, ids=lambda path: path.stem)


@files("cases/*.json")
def test_a_case_gives_its_result(path):
    case = json.loads(path.read_bytes())

    graph = fold(*case["events"])

    assert {
        tuple(json.loads(key)): (
            edge["observed"] and edge["observed"]["run_id"],
            [d["method"] for d in edge["declared"]],
        )
        for key, edge in graph.records("edges").items()
    } == {tuple(edge["key"]): (edge["observed_run"], edge["declared"]) for edge in case["edges"]}
    assert {(run["job"]["name"], run["run_id"]): run["state"] for run in graph.records("runs").values()} == {
        (run["job"], run["run_id"]): run["state"] for run in case["runs"]
    }


@files("engines/*.jsonl")
def test_a_recording_gives_the_same_records_when_shuffled_and_doubled(path):
    events = [json.loads(line) for line in path.read_bytes().splitlines()]
    expected = Graph(events).topics()
    assert expected["runs"]
    assert expected["dead-letters"] == {}

    for seed in range(3):
        assert Graph(Random(seed).sample(events * 2, len(events) * 2)).topics() == expected
