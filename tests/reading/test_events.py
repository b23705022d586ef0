import json
from pathlib import Path

import pytest

from streamlineage.reading.events import EventReader
from streamlineage.reading.files.splitting import read_events
from streamlineage.reading.naming.names import NameSettings
from streamlineage.reading.problems import UnreadableError
from streamlineage.records.times import format_time, now_micros
from tests.reading.sending import dead_letter_of, records, run_of, send, with_raw
from tests.support.events import at, complete, dataset, encode, job_event, start

BARE = {"run": {"runId": "r"}, "job": {"namespace": "n", "name": "j"}}
TEN_O_CLOCK = 1_767_607_200_000_000
UUID = "0190a1b2-c3d4-7e5f-8a9b-0c1d2e3f4a5b"
CORPUS = Path(__file__).parents[3] / "shared" / "corpus"


def read(event, skipped=None):
    return EventReader(NameSettings(), "default").read(encode(event), TEN_O_CLOCK, [] if skipped is None else skipped)


@pytest.mark.parametrize(
    ("event", "runs", "edges"),
    [
        (complete("r", inputs=["a"]), 1, [(True, [])]),
        (job_event(inputs=["a"]) | {"eventType": "COMPLETE"}, 0, [(False, ["job-event"])]),
        ({"eventTime": at(0), "dataset": dataset("a")}, 0, []),
    ],
)
def test_kinds_are_told_apart_by_shape(event, runs, edges):
    replay = send(event)
    assert records(replay, "dead-letters") == []
    assert len(records(replay, "runs")) == runs
    assert [(bool(e["observed"]), [d["method"] for d in e["declared"]]) for e in records(replay, "edges")] == edges


@pytest.mark.parametrize("nulls", [[], ["eventType", "eventTime", "producer", "schemaURL", "inputs", "outputs"]])
def test_only_identity_is_required(nulls):
    run = run_of(BARE | dict.fromkeys(nulls))
    assert (run["state"], run["producer"], run["timeline"][0]["event_type"]) == ("UNKNOWN", None, "OTHER")


@pytest.mark.parametrize(("sent", "state"), [("complete", "COMPLETE"), ("Fail", "FAIL"), ("sTaRt", "RUNNING")])
def test_event_type_in_any_case(sent, state):
    assert run_of(BARE | {"eventType": sent})["state"] == state


@pytest.mark.parametrize("bad", [None, 7, "text", [1]])
@pytest.mark.parametrize(
    ("place", "name"),
    [
        *[("run", name) for name in ["parent", "airflow", "nominalTime", "errorMessage", "externalQuery", "tags"]],
        *[("job", name) for name in ["jobType", "sourceCodeLocation", "streamlineage_capture"]],
        ("job", "streamlineage_retired"),
        *[("output", name) for name in ["version", "lifecycleStateChange", "columnLineage"]],
        ("outputFacets", "outputStatistics"),
    ],
)
def test_a_malformed_facet_is_skipped_and_counted(place, name, bad):
    event = {
        "run": complete("r", outputs=["b"], run_facets={name: bad}),
        "job": job_event(outputs=["b"], job_facets={name: bad}),
        "output": complete("r", outputs=[dataset("b", facets={name: bad})]),
        "outputFacets": complete("r", outputs=[dataset("b") | {"outputFacets": {name: bad}}]),
    }[place]
    skipped = []
    read(event, skipped)
    assert skipped == [name]
    assert [edge["target"]["name"] for edge in records(send(event), "edges")] == ["b"]


def test_facets_that_are_no_object_are_counted():
    event = complete("r", inputs=[dataset("a") | {"facets": 1, "inputFacets": "x"}])
    event["outputs"] = [dataset("b") | {"outputFacets": []}]
    event["run"]["facets"] = event["job"]["facets"] = []
    skipped = []
    read(event, skipped)
    assert skipped == ["facets"] * 5


@pytest.mark.parametrize("raw", [b"NaN", b"[-Infinity, 1e999]", b'"\\ud83d"', b'"\xff"', b"9" * 400, b'"\\u0000"'])
@pytest.mark.parametrize(
    "event", [complete("r", run_facets={"custom": "RAW"}), {"job": "j", "run_id": "r", "note": "RAW"}]
)
def test_an_odd_value_in_a_field_that_is_not_read_costs_nothing(event, raw):
    assert run_of(with_raw(event, raw))["state"] == "COMPLETE"


@pytest.mark.parametrize(
    ("sent", "run_id"),
    [
        *[(sent, UUID) for sent in [UUID, UUID.upper(), UUID.replace("-", ""), f"{{{UUID}}}", f"urn:uuid:{UUID}"]],
        ("Manual__Run 1", "Manual__Run 1"),
        (UUID.upper() + "0", UUID.upper() + "0"),
        (42, "42"),
    ],
)
def test_run_ids(sent, run_id):
    run = run_of(complete(sent, parent={"run": {"runId": sent}}))
    assert (run["run_id"], run["parent"]["run_id"]) == (run_id, run_id)


def test_one_run_id_under_other_jobs_is_other_runs():
    assert len(records(send(complete("r"), complete("r", job="b"), complete("r", namespace="b")), "runs")) == 3


@pytest.mark.parametrize(
    ("sent", "time"),
    [
        ("2026-01-05T10:05:00Z", "2026-01-05T10:05:00.000000Z"),
        ("2026-01-05T10:05:00", "2026-01-05T10:05:00.000000Z"),
        ("2026-01-05t10:05:00z", "2026-01-05T10:05:00.000000Z"),
        ("2026-01-05 10:05:00,5+00", "2026-01-05T10:05:00.500000Z"),
        ("2026-01-05T10:05:00.123456789Z", "2026-01-05T10:05:00.123456Z"),
        ("2026-01-05T11:05+01:00[Europe/Paris]", "2026-01-05T10:05:00.000000Z"),
        ("2026-01-05T04:35:00-0530", "2026-01-05T10:05:00.000000Z"),
        ("20260105T100500Z", "2026-01-05T10:05:00.000000Z"),
        ("2026-W02-1T10:05Z", "2026-01-05T10:05:00.000000Z"),
        ("2026-005T10:05Z", "2026-01-05T10:05:00.000000Z"),
        ("2026-01-05", "2026-01-05T00:00:00.000000Z"),
        ("2026-01-04T24:00:00Z", "2026-01-05T00:00:00.000000Z"),
        ("2016-12-31T23:59:60Z", "2016-12-31T23:59:59.999999Z"),
        ("0001-01-01T00:00:00Z", "0001-01-01T00:00:00.000000Z"),
    ],
)
def test_time_spellings(sent, time):
    assert run_of(complete("r", sent))["ended_at"] == time


def test_without_a_time_the_records_timestamp_stands_in_and_a_resend_is_new():
    assert read(BARE).time == TEN_O_CLOCK
    assert send(BARE, BARE).outcomes == {"accepted": 2}


def test_the_future_begins_after_24_hours():
    assert format_time(read(complete("r", "2026-01-06T10:00:00Z")).time) == "2026-01-06T10:00:00.000000Z"
    with pytest.raises(UnreadableError, match="more than 24 hours"):
        read(complete("r", "2026-01-06T10:00:00.000001Z"))


def test_key_order_and_white_space_make_no_new_event():
    event = complete("r", inputs=["é"], outputs=[dataset("b", version="1", rows=2)], tags=[("k", "v")], parent="p")
    respelled = json.dumps(event, sort_keys=True, indent=3, ensure_ascii=False).encode()
    assert send(event, respelled).outcomes == {"accepted": 1, "duplicate": 1}


@pytest.mark.parametrize("more", [{"inputs": ["a"]}, {"tags": [("k", "v")]}, {"code_version": "abc"}])
def test_other_datasets_or_facets_make_a_new_event(more):
    assert send(start("r"), start("r", **more)).outcomes == {"accepted": 2}


@pytest.mark.parametrize(
    ("fields", "run_id", "state", "time"),
    [
        ({"run_id": "2026-01-05T10:00:00Z"}, "2026-01-05T10:00:00Z", "COMPLETE", at(0)),
        ({"finished_at": at(5)}, at(5), "COMPLETE", at(5)),
        ({"run_id": 7, "started_at": at(0), "finished_at": at(5)}, "7", "COMPLETE", at(5)),
        ({"run_id": "r", "started_at": at(1)}, "r", "RUNNING", at(1)),
    ],
)
def test_short_events(fields, run_id, state, time):
    run = run_of({"job": "export", **fields})
    assert (run["run_id"], run["state"], [entry["event_time"] for entry in run["timeline"]]) == (run_id, state, [time])


@pytest.mark.parametrize("run_id", ["nightly", "2048", "20260105"])
def test_a_short_run_id_that_is_no_time_leaves_the_time_missing(run_id):
    before = format_time(now_micros())
    assert before <= run_of({"job": "export", "run_id": run_id})["ended_at"] <= format_time(now_micros())


@pytest.mark.parametrize(("settings", "home"), [({}, "default"), ({"default_namespace": "ops"}, "ops")])
def test_short_names_and_rows(settings, home):
    event = {"job": "j", "run_id": "r", "inputs": [dataset("/a/", "S3A://Lake")], "outputs": ["b"], "rows_written": 9}
    run = run_of(b"\xef\xbb\xbf" + encode(event), **settings)
    assert run["job"] == {"namespace": home, "name": "j"}
    found = [(d["namespace"], d["name"], d["row_count"]) for d in run["inputs"] + run["outputs"]]
    assert found == [("s3://lake", "a", None), (home, "b", 9)]


def test_a_short_start_alone_declares_its_inputs():
    replay = send({"job": "j", "started_at": at(0), "inputs": ["a"], "outputs": ["b"]})
    assert records(replay, "runs") == []
    [edge] = records(replay, "edges")
    assert edge["source"]["name"] == "a"
    assert edge["declared"] == [{"method": "start", "event_time": at(0), "fed_by": None, "reason": None}]


@pytest.mark.parametrize(
    ("event", "reason", "words"),
    [
        (b"", "not-json", "no value"),
        (b"hello", "not-json", "not JSON"),
        (b'{"job": "j", "run_', "not-json", "not JSON"),
        (with_raw(complete("r", job="RAW"), b'"caf\xe9"'), "not-json", "UTF-8"),
        ([BARE], "invalid-event", "one JSON object"),
        ({}, "invalid-event", "job: missing"),
        ({"run": {"runId": "r"}}, "invalid-event", "job: missing"),
        (BARE | {"run": {}}, "invalid-event", "runId"),
        (BARE | {"run": {"runId": ""}}, "invalid-event", "run.runId"),
        (BARE | {"job": {"name": "j"}}, "invalid-event", "job: object missing required field `namespace`"),
        (BARE | {"inputs": [dataset("a"), dataset("")]}, "invalid-event", "inputs[1].name"),
        ({"dataset": {"namespace": "n"}}, "invalid-event", "dataset: object missing required field `name`"),
        (BARE | {"eventType": "DONE"}, "invalid-event", "eventType: 'DONE'"),
        *[
            (BARE | {"eventTime": time}, "invalid-event", "eventTime")
            for time in ["", "05/01/2026", "2026-02-30", 1767607200, "1701011200000", "0001-01-01T00:00+01:00"]
        ],
        (BARE | {"eventTime": "9999-01-01T00:00:00Z"}, "future-event", "eventTime"),
        ({"job": ""}, "invalid-event", "job"),
        ({"job": "j", "finished_at": "today"}, "invalid-event", "finished_at: 'today'"),
        ({"job": "j", "inputs": "a"}, "invalid-event", "inputs"),
    ],
)
def test_dead_letters_name_the_field_and_spare_their_neighbours(event, reason, words):
    letter = dead_letter_of(event)
    assert letter["reason"] == reason
    assert words in letter["message"]
    assert send(start("r"), event, complete("r")).outcomes == {"accepted": 2, "dead_letter": 1}


@pytest.mark.skipif(not CORPUS.is_dir(), reason="there is no corpus beside the repository")
def test_no_event_of_the_corpus_is_a_dead_letter():
    replay = send(*(event.payload for file in sorted(CORPUS.rglob("*.jsonl")) for event in read_events(str(file))))
    assert records(replay, "dead-letters") == []
    assert replay.outcomes["accepted"] > 100
