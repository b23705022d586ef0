"""The read model's file: what it keeps, and when it is made again. No broker takes part."""

import random
import sqlite3
import time
from contextlib import closing

import orjson
import pytest

from streamlineage.errors import StreamlineageError, UnknownFormatError
from streamlineage.kafka.follow import Received
from streamlineage.kafka.topics import FoundTopic
from streamlineage.readmodel import records, writer
from streamlineage.readmodel.database import DamagedDatabaseError, Database, DatabaseUnavailableError
from streamlineage.readmodel.reader import reading
from streamlineage.readmodel.records import change_of, key_of, received_change
from streamlineage.readmodel.writer import Writer
from streamlineage.records.codecs import encoder
from streamlineage.records.keys import GRAPH, encode_key, to_json
from streamlineage.records.times import HOUR_MICROS, format_time, now_micros
from tests.access.worlds import history
from tests.decisions.test_outcomes import run
from tests.support.installation import engine_events
from tests.support.models import topics_of
from tests.support.records import run_key

DAY = 86_400
TOPIC = FoundTopic("id-1", 1, {"delete.retention.ms": "86400000"})
AT, ENDS = {("runs", 0): 7}, {("runs", 0): 5000}
RUN = run("any", 0)


def stored(run_id, hours_ago=0):
    observed = format_time(now_micros() - hours_ago * HOUR_MICROS)
    return change_of("runs", run_key(run_id), RUN | {"run_id": run_id, "observed_time": observed})


def run_ids(database):
    with reading(database) as reader:
        return sorted(each["run_id"] for each in reader.records("runs"))


def opened(path, topic=TOPIC, ends=ENDS, retention=DAY):
    """A writer, and where it would resume."""
    own = Writer(Database(path), retention)
    return own, own.resume({"runs": topic}, ends)


@pytest.fixture
def path(tmp_path):
    """A closed file with the run `a`, read up to AT."""
    own, start = opened(tmp_path / "graph.sqlite")
    assert start == {}
    own.write([stored("a")], AT)
    own.commit()
    own.database.close()
    return own.database.path


def test_records_and_their_offsets_are_committed_together_or_not_at_all(path):
    own, start = opened(path)
    assert (start, run_ids(own.database)) == (AT, ["a"])
    own.write([stored("b")], {("runs", 0): 8})
    assert run_ids(own.database) == ["a"]
    own.database.close()
    own, start = opened(path)
    assert (start, run_ids(own.database)) == (AT, ["a"])
    assert {file.stat().st_mode & 0o777 for file in path.parent.iterdir()} == {0o600}


def executed(path, sql):
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute(sql)


@pytest.mark.parametrize(
    ("why", "spoil", "asked"),
    [
        ("", lambda path: path.unlink(), {}),
        ("is damaged", lambda path: path.write_bytes(b"x" * 10_000), {}),
        ("is damaged", lambda path: path.write_bytes(path.read_bytes()[:5000]), {}),
        ("this release's format", lambda path: executed(path, "PRAGMA user_version = 1"), {}),
        ("may have missed a deletion", lambda path: executed(path, "UPDATE topics SET current_at = 0"), {}),
        ("of another topic", None, {"topic": TOPIC._replace(id="id-2")}),
        ("ahead of its topic", None, {"ends": {("runs", 0): 6}}),
        ("shorter run_retention", None, {"retention": 2 * DAY}),
    ],
)
def test_a_file_in_doubt_is_made_again(path, caplog, why, spoil, asked):
    if spoil:
        spoil(path)
    own, start = opened(path, **asked)
    assert (start, run_ids(own.database)) == ({}, [])
    assert why in caplog.text


def test_a_file_is_trusted_for_as_long_as_its_topic_keeps_tombstones(path):
    own, _ = opened(path)
    own.mark_current(["runs"], time.time() - DAY + 60)
    own.commit()
    assert opened(path)[1] == AT
    own.mark_current(["runs"], time.time() - DAY - 60)
    own.commit()
    assert opened(path)[1] == {}


@pytest.mark.parametrize("part", ["page", "value"])
def test_damage_that_a_reader_meets_is_no_short_answer(path, part):
    own, _ = opened(path)
    own.write([stored(f"run-{number:04}") for number in range(300)])
    own.commit()
    own.database.close()
    content = bytearray(path.read_bytes())
    at = content.index(b'"run_id":"run-0150"')
    start, size = (at // 4096 * 4096, 4096) if part == "page" else (at, 1)
    content[start : start + size] = b"x" * size
    path.write_bytes(content)
    own, start = opened(path)
    assert start == AT
    with pytest.raises(DamagedDatabaseError):
        run_ids(own.database)
    assert own.resume({"runs": TOPIC}, ENDS) == {}


def test_a_full_disk_is_no_damage_and_loses_nothing(path):
    own, _ = opened(path)
    own.database.writing.rows("PRAGMA max_page_count = 1")
    with pytest.raises(DatabaseUnavailableError, match="full"):
        own.write([stored(f"run-{number}") for number in range(300)], {("runs", 0): 400})
    assert Writer(own.database, DAY).resume({"runs": TOPIC}, ENDS) == AT
    assert run_ids(own.database) == ["a"]


def test_runs_past_their_retention_go_unless_there_is_news_of_them(path, monkeypatch):
    own, _ = opened(path)
    own.write([stored("gone", 25), stored("old", 23), stored("back", 23), change_of("runs", run_key("a"), None)])
    own.commit()
    assert run_ids(own.database) == ["back", "old"]

    def after(hours):
        monkeypatch.setattr(writer, "now_micros", lambda: now_micros() + hours * HOUR_MICROS)
        own.expire_runs()
        own.commit()
        return run_ids(own.database)

    own.write([stored("back")])
    assert after(2) == ["back"]
    assert after(25) == []
    for table in "nodes", "run_datasets", "run_counts":
        assert own.database.writing.rows(f"SELECT * FROM {table}") == []


def test_a_reader_keeps_its_snapshot_and_neither_it_nor_the_writer_waits(path):
    own, _ = opened(path)
    with reading(own.database) as before:
        own.write([stored("b")])
        assert run_ids(own.database) == ["a"]
        own.commit()
        assert run_ids(own.database) == ["a", "b"]
        assert [each["run_id"] for each in before.records("runs")] == ["a"]


@pytest.fixture(scope="module")
def published():
    topics = topics_of([*engine_events(), *history(secrets=True)])
    return [(topic, encode_key(*key_of(topic, each)), each) for topic in GRAPH for each in topics[topic]]


def received(topic, key, value):
    return Received(topic, 0, 0, key, value, None, 0)


def test_a_record_gives_the_same_change_in_every_form(published):
    for topic, key, record in published:
        quick = records._as_this_release_writes(received(topic, key, to_json(record)))
        assert orjson.loads(quick.value) == record
        for value in orjson.dumps(record, option=orjson.OPT_INDENT_2), encoder(topic, "avro")(record):
            slow = received_change(received(topic, key, value))
            assert (slow.key, slow.indexed, orjson.loads(slow.value)) == (quick.key, quick.indexed, record)


def test_a_later_releases_field_is_kept_and_its_format_is_refused():
    change = received_change(received("runs", run_key("any"), to_json(RUN | {"later": 1})))
    assert orjson.loads(change.value)["later"] == 1
    with pytest.raises(UnknownFormatError):
        received_change(received("runs", run_key("any"), to_json(RUN | {"format_version": 9})))


@pytest.mark.parametrize(
    ("key", "value"),
    [
        (run_key("any"), b"hello"),
        (b"", to_json(RUN)),
        (run_key("other"), to_json(RUN)),
        (run_key("any"), to_json(RUN | {"observed_time": "soon"})),
        (run_key("any"), to_json(RUN | {"timeline": []})),
        (run_key("any"), to_json(RUN).replace(b'"succeeded"', b'"\xff"')),
    ],
)
def test_a_foreign_record_is_named(key, value):
    with pytest.raises(StreamlineageError, match="runs partition 0 offset 0"):
        received_change(received("runs", key, value))


@pytest.mark.parametrize("seed", range(3))
def test_only_the_current_records_count_and_tombstones_leave_nothing(published, seed):
    chance, own, current = random.Random(seed), Writer(Database()), {}
    for _ in range(30):
        batch = [(*each[:2], chance.choice([each[2], None])) for each in chance.choices(published, k=60)]
        current |= {(topic, key): record for topic, key, record in batch}
        own.write(change_of(*each) for each in batch)
    with reading(own.database) as reader:
        found = {(topic, encode_key(*key_of(topic, each))): each for topic in GRAPH for each in reader.records(topic)}
    assert found == {place: record for place, record in current.items() if record}
    own.write(change_of(*place, None) for place in current)
    own.index_for_search()
    db = own.database.writing
    tables = db.rows("SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT GLOB '*_index*'")
    assert [name for (name,) in tables if db.rows(f"SELECT 1 FROM {name}")] == ["sqlite_sequence"]
