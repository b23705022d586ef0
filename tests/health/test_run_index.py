import time
from datetime import timedelta

import orjson
import pytest
from streamlineage.health.run_index import IndexUnavailableError, RunIndex
from streamlineage.health.run_listings import Kind, Listing

from streamlineage.errors import UnknownFormatError
from streamlineage.health import run_index
from streamlineage.kafka.follow import Received
from streamlineage.kafka.topics import FoundTopic
from streamlineage.records.keys import encode_key
from streamlineage.records.times import format_time, now_micros
from tests.support.events import at

DAY = timedelta(days=1)
TOPIC = FoundTopic("id-1", 1, {"delete.retention.ms": "86400000"})
ENDS = {("runs", 0): 5000}
AT = {("runs", 0): 7}


def record(run_id, job="load", *, ended=True, hours_ago=0, minute=0, **fields):
    run = {
        "job": {"namespace": "sched", "name": job},
        "run_id": run_id,
        "started_at": at(minute),
        "evidence_time": at(minute + 1) if ended else None,
        "outcomes": ["COMPLETE"] if ended else [],
        "state": "COMPLETE" if ended else "RUNNING",
        "timeline": [{"event_time": at(minute)}],
        "inputs": [],
        "outputs": [],
        "streaming": False,
        "observed_time": format_time(now_micros() - hours_ago * 3600 * 10**6),
    }
    return Received("runs", 0, 0, encode_key("sched", job, run_id), orjson.dumps(run | fields), None, 0)


def counts(index):
    return dict(+index.counts(now_micros(), 0, DAY)["sched"])


def ids(runs):
    return [run["run_id"] for run in runs]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "runs"


@pytest.fixture
def index(path):
    index = RunIndex(path, DAY)
    assert index.begin(TOPIC, ENDS) == {}
    yield index
    index.close()


def test_runs_are_read_by_key_and_by_job(index):
    many = [record(f"{number:04}") for number in range(1200)]
    index.apply([*many, record("x", "load2"), record("y", "lo")], AT)
    added = {"outcome": "succeeded", "outcome_reason": None}
    assert index.get("sched", "load", "0007") == orjson.loads(many[7].value) | added
    assert index.get("sched", "load", "x") is None
    assert ids(index.of_job("sched", "load")) == [f"{number:04}" for number in range(1200)]
    assert len(ids(index.runs())) == 1202


def test_listings_are_newest_first_and_follow_every_change(index, monkeypatch):
    def listing(kind, name, *bounds):
        return list(index.listed(Listing(kind, ("sched", name)), *bounds))

    def listed_ids(*where):
        return ids(index.at(each.key) for each in listing(*where))

    table = [{"namespace": "sched", "name": "t", "failed_checks": [], "version": None, "operation": None}]
    runs = [record("a", minute=2, inputs=table), record("b", minute=3, outputs=table), record("c", minute=1)]
    index.apply([*runs, record("other", "load2"), record("old", minute=-(10**8), hours_ago=23)], AT)
    assert listed_ids(Kind.JOB, "load") == ["b", "a", "c", "old"]
    assert listed_ids(Kind.JOB, "load", b"", listing(Kind.JOB, "load")[1].place) == ["c", "old"]
    assert (listed_ids(Kind.READ, "t"), listed_ids(Kind.WRITE, "t")) == (["a"], ["b"])

    monkeypatch.setattr(run_index, "now_micros", lambda: now_micros() + 2 * 3600 * 10**6)
    index.apply([record("b", minute=0, inputs=table, ended=False), record("c")._replace(value=None)], AT)
    assert [each.state for each in listing(Kind.JOB, "load")] == ["COMPLETE", "RUNNING"]
    assert (listed_ids(Kind.READ, "t"), listed_ids(Kind.WRITE, "t")) == (["a", "b"], [])


def test_updates_and_tombstones_are_counted_once_and_survive_reopening(index):
    index.apply([record("a", ended=False), record("b", ended=False), record("c")], AT)
    index.apply([record("a", ended=False), record("a"), record("c")._replace(value=None)], AT)
    assert counts(index) == {"whole": 1, "open": 1}
    assert index.begin(TOPIC, ENDS) == AT
    assert counts(index) == {"whole": 1, "open": 1}
    assert ids(index.runs()) == ["a", "b"]


def test_runs_past_their_retention_go_unless_heard_from_again(index, monkeypatch):
    index.apply([record("gone", hours_ago=25), record("old", hours_ago=23), record("back", hours_ago=23)], AT)
    assert ids(index.runs()) == ["back", "old"]
    monkeypatch.setattr(run_index, "now_micros", lambda: now_micros() + 2 * 3600 * 10**6)
    index.apply([record("back")], AT)
    assert ids(index.runs()) == ["back"]
    assert counts(index) == {"whole": 1}


@pytest.mark.parametrize("why", ["recreated", "ahead", "delete.retention.ms", "format", "run_retention", "damaged"])
def test_an_index_in_doubt_is_dropped(index, path, monkeypatch, caplog, why):
    index.apply([record("a")], AT)
    if why == "delete.retention.ms":
        index.mark_current(time.time() - 86401)
    index.close()
    if why == "format":
        monkeypatch.setattr(run_index, "INDEX_FORMAT", run_index.INDEX_FORMAT + 1)
    if why == "damaged":
        for file in path.glob("MANIFEST*"):
            file.write_bytes(b"x" * 100)
    again = RunIndex(path, 2 * DAY if why == "run_retention" else DAY)
    topic = TOPIC._replace(id="id-2") if why == "recreated" else TOPIC
    assert again.begin(topic, {("runs", 0): 6} if why == "ahead" else ENDS) == {}
    assert ids(again.runs()) == []
    assert why in caplog.text
    again.close()


def test_damage_that_a_reader_meets_is_no_short_answer(index, path):
    index.apply([record(f"{number:04}") for number in range(3000)], AT)
    index.close()
    [table] = path.glob("*.sst")
    with table.open("r+b") as file:
        file.seek(table.stat().st_size // 5)
        file.write(b"x" * 64)
    assert index.begin(TOPIC, ENDS) == AT
    with pytest.raises(IndexUnavailableError):
        list(index.runs())
    assert index.begin(TOPIC, ENDS) == {}


def test_a_foreign_record_is_skipped_and_a_newer_format_is_refused(index, caplog):
    foreign = [record("b")._replace(value=b"hello"), record("c")._replace(key=b""), record("d", observed_time=5)]
    index.apply([*foreign, record("a")], AT)
    assert ids(index.runs()) == ["a"]
    assert caplog.text.count("is no run") == 3
    with pytest.raises(UnknownFormatError):
        index.apply([record("e", format_version=99)], {("runs", 0): 8})
    assert index.begin(TOPIC, ENDS) == AT
