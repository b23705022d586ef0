import json

import pytest
from click.testing import CliRunner

from streamlineage.cli import browse, coverage, decisions, traverse
from streamlineage.decisions.impact import impact
from streamlineage.graph.render import tree
from streamlineage.processor.layout import rules_digest
from streamlineage.reading.datasets import IGNORED
from streamlineage.records.keys import COLLAPSE, META
from streamlineage.settings import Settings
from tests.graph.building import graph_from, graph_of, names, ran, records_of, renamed, write_events
from tests.support.events import dataset, described, input_field
from tests.support.serving import Served

EVENTS = [
    ran("load", 1, ["a"], [dataset("b_tmp", schema=["e"], columns={"e": [input_field("a", "email")]})]),
    ran("scratch", 2, ["b_tmp"], [dataset("b", schema=["m"], columns={"m": [input_field("b_tmp", "e")]})]),
    ran("report", 3, ["b"], ["c"]),
]
NAMES = {"collapse_datasets": ["*_tmp"], "collapse_jobs": ["scr*"]}


@pytest.fixture
def command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("streamlineage.cli.options.configure_logging", lambda *_: None)
    tagged = ran("seed", 0, outputs=[described("a", tags=[("pii", "true", "email")])])
    file = write_events(tmp_path / "events.jsonl", tagged, *EVENTS)

    def run(command, *arguments, rules=""):
        (tmp_path / "streamlineage.toml").write_text(f"[names]\n{rules}")
        result = CliRunner().invoke(command, [*arguments, "--from", str(file), "--format", "jsonl"])
        assert result.exit_code == 0, result.output
        return [json.loads(line) for line in result.stdout.splitlines()], result.stderr

    return run


def listed(rows):
    return sorted(row["name"] for row in rows)


def test_collapsed_nodes_are_walked_through_and_not_listed():
    graph = graph_of(*EVENTS, settings=Settings(names=NAMES))
    results = graph.downstream("a")
    assert [(each.name, each.depth) for each in results] == [("load", 1), ("b", 4), ("report", 5), ("c", 6)]
    assert list(tree((graph.find("a"), None), results))[2] == "   └─ db://wh/b"
    assert names(graph.upstream("b", column="m")) == ["a"]
    assert [each.name for each in graph.path("a", "b")] == ["load", "b"]
    assert names(graph.downstream("a", include_collapsed=True)) == ["b", "b_tmp", "c"]
    assert names(graph.downstream("b_tmp")) == ["b", "c"]


def test_a_former_name_does_not_collapse_a_table():
    graph = graph_of(EVENTS[0], renamed("b_tmp", "b", 2), settings=Settings(names=NAMES))
    assert names(graph.downstream("a")) == ["b"]


def test_a_readers_own_list_wins_over_the_published_one():
    graph = graph_of(*EVENTS, settings=Settings(names={"collapse_jobs": []}))
    graph.apply(META, COLLAPSE, NAMES)
    assert [each.name for each in graph.downstream("a", depth=4)] == ["load", "scratch", "b"]


@pytest.mark.parametrize(
    ("asked", "expected"),
    [
        ([traverse.downstream, "a"], ["b", "c", "load", "report", "scratch"]),
        ([traverse.upstream, "b"], ["a", "load", "scratch", "seed"]),
        ([decisions.impact, "a"], ["b", "c", "load", "report", "scratch"]),
        ([browse.search, "wh/b"], ["b"]),
    ],
)
def test_commands_collapse_and_exclude(command, asked, expected):
    assert listed(command(*asked, rules='collapse_datasets = ["*_tmp"]')[0]) == expected
    assert listed(command(*asked, "--exclude", "*_tmp")[0]) == expected
    assert "b_tmp" in listed(command(*asked)[0])


def test_copies_lists_what_is_collapsed(command):
    assert listed(command(decisions.copies, rules='collapse_datasets = ["*_tmp"]')[0]) == ["a", "b", "b_tmp", "c"]


def test_a_path_that_an_ignore_rule_cuts_is_reported(command):
    rules = 'ignore_datasets = ["*_tmp"]\nignore_jobs = ["report"]'
    rows, notes = command(coverage.coverage, "--check", "settled_jobs", rules=rules)
    gaps = {gap["name"]: gap["problem"] for row in rows for gap in row["gaps"]}
    assert gaps == {"load": IGNORED["outputs"], "scratch": IGNORED["inputs"]}
    assert "ignore_jobs leaves out report" in notes
    notes = command(decisions.copies, rules=rules)[1]
    assert IGNORED["outputs"] in notes
    assert "ignore_jobs leaves jobs out" in notes


def test_a_job_that_was_ignored_later_is_named():
    graph = graph_from(records_of(EVENTS), settings=Settings(names={"ignore_jobs": ["report"]}))
    spots = {spot["kind"]: spot["names"] for spot in impact(graph, graph.find("a"))["blind_spots"]}
    assert [name.rpartition("/")[2] for name in spots["ignored_later"]] == ["report"]


@pytest.mark.parametrize("published", [True, False])
def test_routes_collapse_and_exclude(tmp_path, published):
    asked = {} if published else {"exclude": ["*_tmp", "scr*"]}
    with Served(tmp_path, EVENTS) as served:
        if published:
            served.write([(META, COLLAPSE, {"format_version": 1, **NAMES})])
        assert listed(served.get("search", **asked).json()["items"]) == ["a", "b", "c", "load", "report"]
        assert listed(served.get("impact", name="a", **asked).json()["items"]) == ["b", "c", "load", "report"]
        reply = served.get("lineage", name="a", columns=True, **asked).json()
    name = {node["id"]: node["name"] for node in reply["nodes"]}
    edges = {(name[edge["source"]], name[edge["target"]], edge["bridged"]) for edge in reply["edges"]}
    assert edges == {("a", "load", False), ("load", "b", True)}
    steps = [
        (name[s["source"]], s["source_column"], name[s["target"]], s["target_column"]) for s in reply["column_edges"]
    ]
    assert steps == [("a", "email", "b", "m")]


def test_collapsing_is_no_rule_of_the_graph():
    settings = Settings(names=NAMES)
    assert (rules_digest(settings), settings.graph_rules()) == (rules_digest(Settings()), {})
