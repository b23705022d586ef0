"""Harvested and manual metadata, beside what runs say."""

import pytest

from tests.rules.folding import Graph, fold
from tests.rules.test_datasets import DELETED, drop, job, read, record, write
from tests.support.events import complete, dataset_event, described, job_event


def said(method, minute, *, whole=True, facets=None, **options):
    capture = {"streamlineage_capture": {"method": method, "complete": whole}}
    return dataset_event(described("t", facets=capture | (facets or {}), **options), minute)


def schema(**descriptions):
    return {"schema": {"fields": [{"name": name, "description": text} for name, text in descriptions.items()]}}


def governed(**fields):
    return {"streamlineage_governance": fields}


def described_columns(*events):
    return {column["name"]: column["description"] for column in record(fold(*events))["columns"]}


def test_withdrawing_a_value_shows_the_one_beneath():
    events = [read(0, described("t", text="reader")), said("crawler", 2, text="harvested")]
    assert record(fold(*events, said("manual", 1, text="manual")))["description"] == "manual"
    assert record(fold(*events, said("manual", 1, text="manual"), said("manual", 3)))["description"] == "harvested"
    assert record(fold(*events, said("crawler", 3)))["description"] == "reader"


def test_the_capture_facet_alone_withdraws_all_that_its_method_said_and_no_more():
    others = [write(0, described("t", text="run", tags=[("a", "1", None)])), said("sql", 1, owners=["team:sql"])]
    everything = said(
        "crawler",
        2,
        text="crawled",
        owners=["team:db"],
        tags=[("a", "2", None)],
        links=[("hive://m", "t")],
        facets=schema(id="Key") | governed(terms=["Order"], columns=[{"name": "id", "terms": ["Key"]}]),
    )
    assert record(fold(*others, everything))["description"] == "crawled"
    assert record(fold(*others, everything, said("crawler", 3))) == record(fold(*others))


@pytest.mark.parametrize("later", [said("sql", 2, whole=False), said("sql", 1), said("sql", 0), said("other", 2)])
def test_only_a_newer_complete_event_of_the_same_method_withdraws(later):
    assert record(fold(said("sql", 1, text="kept"), later))["description"] == "kept"


@pytest.mark.parametrize("method", ["crawler", "~", "a b|c"])
def test_a_deletion_by_a_method_or_a_run_leaves_the_other_alone(method):
    gone = {"documentation": DELETED}
    assert record(fold(read(0, described("t", text="run")), said(method, 1, facets=gone)))["description"] == "run"
    assert record(fold(said(method, 0, text="kept"), write(1, described("t", facets=gone))))["description"] == "kept"


def test_a_job_event_does_not_withdraw_what_was_said_of_its_datasets_but_a_dataset_event_does():
    declared = job_event(1, method="sql", complete=True, inputs=[described("t", owners=["team:sql"])])
    assert record(fold(said("sql", 0, text="kept"), declared))["description"] == "kept"
    assert record(fold(declared))["owners"] == [{"name": "team:sql", "type": None}]
    assert record(fold(declared, said("sql", 2)))["owners"] == []


def test_a_run_that_repeats_itself_after_a_harvest_is_the_newer():
    run = described("t", text="run")
    assert record(fold(write(0, run), said("sql", 1, text="harvested"), write(2, run)))["description"] == "run"


def test_a_runs_schema_and_tags_keep_what_was_harvested_of_the_columns():
    events = [
        said("manifest", 0, tags=[("pii", "true", "email")], facets=schema(id="Key", email="Theirs", old="Gone")),
        write(5, described("t", tags=[("nightly", "true", None)], facets=schema(ID="", EMAIL="", NEW="Fresh"))),
    ]
    assert described_columns(*events) == {"ID": "Key", "EMAIL": "Theirs", "NEW": "Fresh"}
    assert [tag["key"] for tag in record(fold(*events))["tags"]] == ["nightly", "pii"]


def test_harvested_metadata_outlives_a_drop():
    harvest = said("manifest", 0, text="Orders", tags=[("pii", "true", "id")], facets=schema(id="Key"))
    found = record(fold(harvest, drop(5), write(9, described("t", schema=["id"]))))
    assert (found["description"], found["columns"][0]["description"], len(found["tags"])) == ("Orders", "Key", 1)


def test_notes_lie_over_the_schema_without_freezing_it():
    notes = [{"name": "email", "description": "Manual", "terms": ["Contact"]}, {"name": "soon", "description": "Next"}]
    manual = said("manual", 0, tags=[("classification", "pii", "email")], facets=governed(columns=notes))
    first, second = (write(n, described("t", facets=schema(email="Run", **{f"c{n}": ""}))) for n in (1, 2))
    assert described_columns(manual, first, second) == {"email": "Manual", "c2": None}
    assert record(fold(manual))["columns"] == []
    assert record(fold(manual))["column_notes"] == [
        {"name": "email", "description": "Manual", "classifications": ["pii"], "terms": ["Contact"]},
        {"name": "soon", "description": "Next", "classifications": [], "terms": []},
    ]


def test_a_harvested_note_stands_over_a_schema_that_runs_keep_sending():
    note = said("manifest", 1, facets=governed(columns=[{"name": "id", "description": "Note"}]))
    run = described("t", facets=schema(id="Run"))
    assert described_columns(write(0, run), note, write(2, run)) == {"id": "Note"}


def test_each_field_can_come_from_another_voice():
    steward = {"ownership": {"owners": [{"name": "team:privacy", "type": "steward"}]}}
    harvested = governed(terms=["Order"], status="certified", statusNote="Checked", access="token=hunter2")
    found = record(
        fold(
            said("manifest", 1, owners=["team:shop"], tags=[("classification", "public", None)], facets=harvested),
            said("manual", 0, tags=[("classification", "pii", None)], facets=steward | governed(status="deprecated")),
        )
    )
    assert found == found | {
        "owners": [{"name": "team:shop", "type": None}],
        "stewards": ["team:privacy"],
        "classifications": ["pii"],
        "terms": ["Order"],
        "status": "deprecated",
        "status_note": None,
        "access": "token=***",
    }


def test_a_job_follows_the_same_rules():
    def declared(method, minute, **facets):
        return job_event(minute, method=method, complete=True, job_facets=facets)

    events = [
        complete("r", 0, job_facets={"documentation": {"description": "run"}}),
        declared("manifest", 2, documentation={"description": "harvested"}),
        declared("manual", 1, documentation={"description": "manual"}, **governed(status="deprecated")),
    ]
    for event, expected in [
        (declared("sql", 3), ("manual", "deprecated")),
        (declared("manual", 4), ("harvested", None)),
        (declared("manifest", 5), ("run", None)),
    ]:
        events.append(event)
        for order in events, events[::-1]:
            found = job(Graph(order))
            assert (found["description"], found["status"]) == expected
