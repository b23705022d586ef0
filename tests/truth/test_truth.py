"""On default settings, each case gives the graph of what really ran, and the same records in any order."""

from random import Random

import pytest

from tests.rules.folding import Graph
from tests.truth.scoring import CASES, faults, load

every_case = pytest.mark.parametrize("name", sorted(path.stem for path in CASES.glob("*.json")))


@every_case
def test_the_graph_is_what_the_pipeline_did(name, tmp_path):
    assert faults(*load(name), tmp_path) == []


@every_case
def test_order_and_repeats_change_no_record(name):
    events = load(name)[0]
    expected = Graph(events).topics()
    assert expected["dead-letters"] == {}
    assert Graph(events[::-1]).topics() == expected
    assert Graph(Random(name).sample(events * 2, 2 * len(events))).topics() == expected


def test_a_false_path_and_a_missing_one_are_both_found(tmp_path):
    events, truth = load("lineage-facet-alone")
    (in_a, out_a), (in_b, _) = truth["steps"]
    assert faults(events, {"steps": [[in_a, out_a], [in_b, out_a]]}, tmp_path) == [
        "false: in_b to out_b",
        "missing: in_b to out_a",
    ]
