"""The change stream, and how a Catalog shares its graph with the feed."""

import asyncio
import json
from collections import Counter
from contextlib import contextmanager

import httpx
import pytest

from streamlineage.access.grants import UNRESTRICTED
from streamlineage.access.keys import hash_of
from streamlineage.records.keys import encode_key
from streamlineage.server.api import changes as streaming
from streamlineage.server.following import changes
from tests.graph.building import ran
from tests.support.events import WAREHOUSE
from tests.support.serving import Served
from tests.support.waiting import wait_for

ACCESS = {
    "roles": {"all": {"details": "*"}, "some": {"details": "*", "hide": "*secret*"}},
    "keys": {name: {"role": name, "hash": hash_of(name)} for name in ("all", "some")},
}
CLIENT = httpx.Client(timeout=30, trust_env=False)


class Stream:
    def __init__(self, reply):
        self.reply, self._lines, self.id = reply, reply.iter_lines(), None

    def next(self):
        fields = dict(line.split(": ", 1) for line in iter(lambda: next(self._lines, ""), ""))
        self.id = fields.get("id", self.id)
        return (fields["event"], json.loads(fields["data"])) if fields else None

    def until(self, last):
        events = [self.next()]
        while events[-1][0] != last:
            events.append(self.next())
        return events


@contextmanager
def opened(url, key="all", after=None, **asked):
    headers = {"Authorization": f"Bearer {key}"} | ({"Last-Event-ID": after} if after else {})
    with CLIENT.stream("GET", f"{url}/api/v1/changes", params=asked, headers=headers) as reply:
        yield Stream(reply)


@pytest.fixture
def served(tmp_path, monkeypatch):
    monkeypatch.setattr(changes, "KEPT_CHANGES", 20)
    monkeypatch.setattr(streaming, "HEARTBEAT_SECONDS", 0.1)
    with Served(tmp_path, [ran("load", 1, ["a"], ["b"])], **ACCESS) as served:
        yield served


def edges(events):
    return [(data["change"], data["source"]["name"], data["routine"]) for name, data in events if name == "edge"]


def test_a_name_with_a_unicode_line_break_stays_on_its_line(served):
    name = "a\x85b\u2028c\u2029d"
    with opened(served.listen(), only="edge") as stream:
        stream.next()
        served.send([ran("other", 2, [name])])
        assert edges(stream.until("edge")) == [("added", name, False)]


def test_a_stream_resumes_filters_and_says_when_it_cannot(served):
    url = served.listen()
    with opened(url) as stream:
        assert stream.next() == ("ready", {"reason": None})
    served.send([ran("load", 2, ["c"], ["b"])])
    with opened(url, after=stream.id) as resumed:
        events = resumed.until("heartbeat")
    assert edges(events) == [("removed", "a", False), ("added", "c", False), ("updated", "load", True)]
    assert {name for name, _ in events} == {"ready", "edge", "dataset", "run", "heartbeat"}
    with opened(url, after=stream.id, only="edge", routine=False) as filtered:
        assert [name for name, _ in filtered.until("heartbeat")] == ["ready", "edge", "edge", "heartbeat"]
    assert filtered.id == resumed.id
    served.send(ran("load", time, ["c"], ["b"]) for time in range(3, 13))
    for lost in stream.id, "other-0", f"{stream.id}999", stream.id + "9" * 5000:
        with opened(url, after=lost) as late:
            assert late.next() == ("reload", {"reason": "unknown-id"})


def test_hidden_changes_leave_neither_an_event_nor_a_gap(served):
    url = served.listen()
    with opened(url, "some") as some, opened(url) as everything:
        some.next(), everything.next()
        before = some.id
        # The second is the same run again, which only adds a hidden input.
        served.send([ran("secret job", 2, ["secret a"], ["secret b"]), ran("load", 1, ["a", "secret a"], ["b"])])
        assert "secret" in str(everything.until("run"))
        with opened(url, "some", before) as again:
            assert ([name for name, _ in again.until("heartbeat")], again.id) == (["ready", "heartbeat"], before)
        with opened(url, "some", everything.id) as borrowed:
            assert borrowed.next()[0] == "reload"


def test_a_client_is_told_when_it_has_missed_changes(served):
    url, log = served.listen(), served.model.changes.of(UNRESTRICTED)
    with opened(url) as slow:
        slow.next()
        log.read = lambda *_: changes.ChangeLog.read(log, -1, 1)
        assert (slow.until("reload")[-1], slow.next()) == (("reload", {"reason": "too-slow"}), None)
    del log.read
    with opened(url) as stream:
        stream.next()
        served.read_again()
        assert (stream.until("reload")[-1], stream.next()) == (("reload", {"reason": "restarted"}), None)
    assert served.get("search", "all").json() == {"detail": "catching up"}
    assert served.get("changes", "some").json() == {"detail": "the server is not ready: try again"}
    served.waiting_for = None
    assert served.get("search", "all").json()["items"] == []


def test_the_log_keeps_only_the_newest(monkeypatch):
    monkeypatch.setattr(changes, "KEPT_CHANGES", 2)
    log = changes.ChangeLog()
    for event in "abc":
        log.add(event)
    assert [log.read(position, 5) for position in range(4)] == [None, ["b", "c"], ["c"], []]
    assert [log.position_of(log.id_of(position)) for position in range(5)] == [None, 1, 2, 3, None]


def test_streams_are_bounded_and_do_not_hold_up_a_shutdown(served, monkeypatch, caplog):
    monkeypatch.setattr(streaming, "MOST_STREAMS", 1)
    url = served.listen()

    def status(key):
        with opened(url, key) as stream:
            return stream.reply.status_code

    with opened(url):
        assert (status("all"), status("some")) == (503, 200)
    wait_for(lambda: not served.service.streams.open.total(), "the places to be given up")
    with opened(url) as stream:
        served.close()
        assert {name for name, _ in iter(stream.next, None)} <= {"ready", "heartbeat"}
    assert "timeout graceful shutdown" not in caplog.text


def test_a_client_that_stops_reading_loses_its_place(monkeypatch):
    async def endless():
        while True:
            yield b"data: 1\n\n"

    async def never(*_):
        await asyncio.Event().wait()

    monkeypatch.setattr(streaming, "SEND_SECONDS", 0.01)
    taken = Counter()
    stream = streaming._Stream(endless(), taken, UNRESTRICTED)
    assert taken.total() == 1
    asyncio.run(asyncio.wait_for(stream({"type": "http"}, never, never), 30))
    assert taken.total() == 0


def test_a_long_query_holds_up_neither_the_feed_nor_probes_nor_another_role(served):
    with served.model.graph() as graph:
        served.send([ran("later", 2, ["b"], ["c"])])
        assert graph.downstream("b") == []
        assert served.client.get("/readyz").status_code == 200
        assert served.get("dataset", "some", name="c").status_code == 200
        assert served.get("dataset", "all", name="c").status_code == 200


def test_a_foreign_record_is_skipped(served, caplog):
    [record] = (each for each in served.replay.records("datasets").values() if each["name"] == "b")
    served.write(
        [
            ("datasets", encode_key(WAREHOUSE, "x"), {"name": "x"}),
            ("datasets", encode_key(WAREHOUSE, "y"), record | {"name": "y", "owners": 3}),
            ("edges", b"no key", None),
        ]
    )
    for key in "all", "some":
        assert [row["name"] for row in served.get("search", key).json()["items"]] == ["a", "b", "load"]
    assert "missing or malformed: owners" in caplog.text
