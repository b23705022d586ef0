"""The demo promises things to look at. Each must be in its graph."""

import json
import socket
from collections import Counter
from itertools import islice

import pytest
from click.testing import CliRunner

from streamlineage.cli.main import streamlineage
from streamlineage.local.company import company_events, live_events, unusable_event
from streamlineage.local.sample import clearing_away, scenes


@pytest.fixture
def command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # The runner closes its streams, so no log handler may outlive it.
    monkeypatch.setattr("streamlineage.cli.options.configure_logging", lambda *_: None)
    return lambda line, input=None: CliRunner().invoke(streamlineage, line.split(), input=input)


@pytest.fixture
def rows(command):
    def rows(line, events):
        done = command(f"{line} --format jsonl", "\n".join(map(json.dumps, events)))
        assert done.exit_code == 0, done.exception
        return [json.loads(row) for row in done.stdout.splitlines()]

    return rows


def ends(edges):
    return {(edge["source"]["name"], edge["target"]["name"]) for edge in edges}


def test_it_has_the_sixty_nodes_that_the_docs_say_and_none_is_crowded(rows):
    assert len(rows("search --limit 100 --from -", company_events())) == 60
    neighbours = Counter(name for edge in ends(rows("replay -", company_events())) for name in edge)
    assert max(neighbours.values()) <= 5


def test_column_lineage_names_only_columns_that_the_schemas_have():
    datasets = [each for event in company_events() for each in event.get("inputs", []) + event.get("outputs", [])]
    facets = [(each["name"], each.get("facets", {})) for each in datasets]
    known = {(name, field["name"]) for name, own in facets for field in own.get("schema", {}).get("fields", [])}
    named = set()
    for name, own in facets:
        for column, lineage in own.get("columnLineage", {}).get("fields", {}).items():
            named |= {(name, column), *((step["name"], step["field"]) for step in lineage["inputFields"])}
    # These two have no schema of their own: one is a symlink, and the other a spreadsheet.
    assert {name for name, _ in named - known} == {"web.sessions", "Board pack"}


def test_one_run_failed_one_never_ended_and_one_is_a_stream(rows):
    runs = rows("replay - --show runs", company_events())
    odd = {run["run_id"]: run["state"] for run in runs if run["state"] != "COMPLETE"}
    assert odd == {"ingest-rates-5": "FAIL", "churn-train-3": "RUNNING", "archive_clicks-1": "RUNNING"}


def test_it_has_a_dormant_branch_and_an_undeclared_read(rows):
    drift = {row["kind"]: row["dataset"]["name"] for row in rows("drift --from -", company_events())}
    assert drift == {"dormant": "archive.orders", "undeclared": "raw.refunds"}


def test_only_the_unusable_event_is_a_dead_letter(rows):
    live = [event for events, _ in islice(live_events(), 4) for event in events]
    (letter,) = rows("replay - --show dead-letters", [*company_events(), unusable_event(), *live])
    assert "eventTime" in letter["message"]


def test_while_it_lives_one_edge_comes_and_goes(rows):
    events, beats = company_events(), live_events()
    at_rest = ends(rows("replay -", events))
    for extra in {("shop.refunds", "count_sales")}, set(), {("shop.refunds", "count_sales")}:
        events += next(beats)[0] + next(beats)[0]
        assert ends(rows("replay -", events)) == at_rest | extra


def test_the_story_leaves_no_edge_or_dataset_in_the_companys_graph(rows):
    story = scenes()
    events = [event for scene in story for event in scene.events]
    assert rows("search --type dataset --from -", events)
    assert rows("replay -", events + clearing_away(story)) == []
    assert rows("search --type dataset --from -", events + clearing_away(story)) == []


def test_a_port_that_the_page_cannot_have_is_refused_before_kafka_starts(command):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        in_use = command(f"demo --keep --http-port {port}")
    shared = command(f"demo --keep --http-port {port} --port {port}")
    assert f"port {port} on 127.0.0.1 is in use" in str(in_use.exception)
    assert f"cannot share port {port}" in str(shared.exception)
    assert "Starting" not in in_use.stderr + shared.stderr
