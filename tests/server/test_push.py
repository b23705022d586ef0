"""The push routes, with a list in Kafka's place."""

import asyncio
import gzip
import json
import os
from itertools import pairwise
from pathlib import Path

import httpx
import pytest

from streamlineage.access.keys import Keyring, hash_of
from streamlineage.kafka.sender import Undelivered
from streamlineage.processor.replay import Replay
from streamlineage.records.times import now_micros
from streamlineage.server.app import create_app
from streamlineage.server.audit_log import AuditLog
from streamlineage.server.guard import Guard
from streamlineage.server.push.bodies import Bodies
from streamlineage.server.push.ingest import Ingest
from streamlineage.server.push.intake import BATCH_EVENTS, StandInTimes
from streamlineage.server.push.refusals import RefusedError
from streamlineage.settings import Settings
from tests.support.events import complete, encode
from tests.support.installation import engine_events

ONE, BATCH = "/api/v1/lineage", "/api/v1/lineage/batch"
EVENT = encode(complete("r1", inputs=["a"], outputs=["b"]))
GZIP = {"Content-Encoding": "gzip"}
LIMIT = 1_000_000
KEYS = {
    "roles": {"engine": {"push": True}, "viewer": {}},
    "keys": {"etl": {"role": "engine", "hash": hash_of("k1")}, "bi": {"role": "viewer", "hash": hash_of("k2")}},
}


class Pushing:
    def __init__(self, bodies=None, audit_log=os.devnull, **settings):
        settings = Settings(**settings)
        self.records, self.failures, self.gate = [], {}, None
        keyring = Keyring(settings.keys, settings.roles)
        self._ingest = Ingest(settings, self, bodies or Bodies(LIMIT))
        self._app = Guard(keyring, AuditLog(Path(audit_log))).protect(create_app([self._ingest.router()]))

    async def send(self, records):
        if self.gate:
            await self.gate.wait()
        self.records += [record for index, record in enumerate(records) if index not in self.failures]
        return [self.failures.get(index) for index in range(len(records))]

    async def request(self, body, path=ONE, headers=None):
        async with httpx.AsyncClient(transport=httpx.ASGITransport(self._app), base_url="http://localhost") as client:
            return await client.post(path, content=body, headers=headers)

    def post(self, *arguments, **options):
        return asyncio.run(self.request(*arguments, **options))

    @property
    def values(self):
        return [record.value for record in self.records]

    @property
    def counts(self):
        return {outcome: count for _, (outcome,), count in self._ingest.samples() if count}


async def chunks(data, size):
    for start in range(0, len(data), size):
        yield data[start : start + size]


def array(*events):
    return b"[" + b" ,\n".join(events) + b"]"


def test_what_real_engines_send_is_kept_byte_for_byte():
    events, server = engine_events(), Pushing(Bodies())
    assert server.post(events[0]).status_code == 200
    assert server.post(gzip.compress(array(*events[1:]), 1), BATCH, GZIP).json()["status"] == "success"
    assert server.values == [event.strip() for event in events]
    assert server.counts == {"accepted": len(events)}


@pytest.mark.parametrize(
    ("body", "status", "told"),
    [
        (b'{"job": {"name": "a"}}', 400, "job: object missing required field `namespace`"),
        (EVENT.replace(b'"name": "b"', b'"name": 5'), 400, "outputs[0].name"),
        (EVENT.replace(b"COMPLETE", b"DONE"), 400, "eventType"),
        (encode(complete("r1", "yesterday")), 400, "eventTime"),
        (encode(complete("r1", "2999-01-01T00:00:00Z")), 400, "check the producer's clock"),
        (b'{"job": "a", "finished_at": "soon"}', 400, "finished_at"),
        (encode(complete("r1", "password=hunter2")), 400, "password=***"),
        (b"job=a", 400, "not JSON"),
        (b"\xff\xfe", 400, "not JSON"),
        (b"", 400, "empty"),
        (array(EVENT), 400, BATCH),
        (encode(complete("r" * 5000)), 413, "run.runId"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_would_be_a_dead_letter_is_refused_and_named(body, status, told):
    server = Pushing()
    reply = server.post(body)
    assert (reply.status_code, server.records, sum(server.counts.values())) == (status, [], 1)
    assert told in reply.json()["detail"]
    assert [output.topic for output in Replay(Settings()).apply(body)] == ["dead-letters"]


def test_an_ignored_event_is_kept_for_a_rebuild():
    server = Pushing(names={"ignore_jobs": ["load"]})
    assert (server.post(EVENT).status_code, server.values) == (200, [EVENT])


def test_a_batch_reports_each_failure_by_index():
    server = Pushing()
    server.failures = {1: Undelivered("too large for the topic", too_large=True)}
    reply = server.post(array(EVENT, b"null", EVENT, b'{"job": "short", "run_id": 1}'), BATCH)
    assert (reply.status_code, len(server.records)) == (200, 2)
    assert reply.json() == {
        "status": "partial_success",
        "summary": {"received": 4, "successful": 2, "failed": 2, "retriable": 0, "non_retriable": 2},
        "failed_events": [
            {"index": 1, "reason": "an event is one JSON object: expected `object`, got `null`", "retriable": False},
            {"index": 2, "reason": "too large for the topic", "retriable": False},
        ],
    }
    assert server.counts == {"accepted": 2, "invalid": 1, "too_large": 1}


def test_an_unacknowledged_event_is_never_a_success():
    server = Pushing()
    server.failures = {0: Undelivered("no answer")}
    single, batch = server.post(EVENT), server.post(array(EVENT, EVENT), BATCH)
    assert [(reply.status_code, reply.headers["Retry-After"]) for reply in (single, batch)] == [(503, "1")] * 2
    assert batch.json()["failed_events"] == [{"index": 0, "reason": "no answer", "retriable": True}]


@pytest.mark.parametrize(
    ("body", "status", "kept"),
    [
        (b"[]", 200, 0),
        (b"\xef\xbb\xbf" + array(EVENT), 200, 1),
        (array(EVENT, EVENT.replace(b"{", b'{"mean": NaN, "cut": "\\ud83d", ', 1)), 200, 2),
        (EVENT, 400, 0),
        (b"\xef\xbb\xbf" + EVENT, 400, 0),
        (array(EVENT)[:-1], 400, 0),
        (b"[" * 100_000, 400, 0),
        (array(EVENT, *[b"0"] * (BATCH_EVENTS - 1)), 200, 1),
        (array(EVENT, *[b"0"] * BATCH_EVENTS), 413, 0),
        (array(EVENT, *[b"NaN"] * BATCH_EVENTS), 413, 0),
    ],
    ids=lambda value: value if isinstance(value, int) else "",
)
def test_shapes_of_a_batch(body, status, kept):
    server = Pushing()
    assert (server.post(body, BATCH).status_code, len(server.records)) == (status, kept)


def test_events_without_a_time_get_rising_timestamps_and_others_the_clock():
    untimed = [{"job": "a", "run_id": "x"}, complete("r") | {"eventTime": None}, {"dataset": complete("r")["job"]}]
    server = Pushing()
    server.post(json.dumps(untimed * 1000), BATCH)
    server.post(encode(untimed[0]))
    server.post(EVENT)
    *stand_ins, timed = [record.timestamp_ms for record in server.records]
    assert len(stand_ins) == 3001
    assert all(earlier < later for earlier, later in pairwise(stand_ins))
    assert timed <= now_micros() // 1000


def test_stand_in_times_lead_the_clock_by_a_minute_at_most():
    times = StandInTimes()
    assert [times.take(5) for _ in range(60_001)][-1] == 60_005
    with pytest.raises(RefusedError, match="eventTime"):
        times.take(5)
    assert times.take(6) == 60_006


@pytest.mark.parametrize("size", [1, 7, 100_000])
def test_gzip_in_any_chunks_and_members(size):
    server, event = Pushing(), EVENT.ljust(LIMIT)
    zipped = gzip.compress(event[:20]) + gzip.compress(event[20:])
    assert server.post(chunks(zipped, size), headers=GZIP).status_code == 200
    assert server.values == [event]


@pytest.mark.parametrize(
    ("body", "headers", "status"),
    [
        (EVENT, GZIP, 400),
        (gzip.compress(EVENT)[:-4], GZIP, 400),
        (gzip.compress(EVENT)[:-8] + bytes(8), GZIP, 400),
        (gzip.compress(EVENT.ljust(LIMIT + 1)), GZIP, 413),
        (EVENT.ljust(LIMIT + 1), {}, 413),
        (EVENT, {"Content-Encoding": "br"}, 415),
    ],
    ids=["plain", "cut", "checksum", "unzipped", "sent", "brotli"],
)
def test_bodies_that_are_refused(body, headers, status):
    server = Pushing()
    assert (server.post(body, headers=headers).status_code, server.records) == (status, [])


@pytest.mark.parametrize(
    ("chunk", "headers", "most"),
    [
        (bytes(LIMIT // 4), {}, 5),
        (gzip.compress(bytes(LIMIT // 4), 0), GZIP, 4),
        (b"x", {"Content-Length": str(LIMIT + 1)}, 0),
    ],
    ids=["chunked", "gzip", "announced"],
)
def test_reading_stops_at_the_limit(chunk, headers, most):
    taken = []

    async def long_body():
        while len(taken) < 50:
            taken.append(chunk)
            yield chunk

    assert (Pushing().post(long_body(), headers=headers).status_code, len(taken)) == (413, most)


def test_unzipping_stops_at_the_limit():
    # Were it all unzipped first, the memory of all requests would run out, and the reply be a 503.
    reply = Pushing(Bodies(LIMIT, held_bytes=2 * LIMIT)).post(gzip.compress(bytes(10 * LIMIT)), headers=GZIP)
    assert (reply.status_code, "once unzipped" in reply.text) == (413, True)


def test_waiting_requests_share_a_budget_that_every_ending_gives_back():
    server, event = Pushing(Bodies(LIMIT, held_bytes=200_000, seconds=0.05)), EVENT.ljust(60_000)

    async def stalled():
        yield event
        await asyncio.sleep(60)

    async def crowd():
        server.gate = asyncio.Event()
        requests = [asyncio.create_task(server.request(event)) for _ in range(3)]
        await asyncio.wait(requests, return_when=asyncio.FIRST_COMPLETED)
        server.gate.set()
        return sorted(reply.status_code for reply in await asyncio.gather(*requests))

    assert asyncio.run(crowd()) == [200, 200, 503]
    assert [server.post(body).status_code for body in (stalled(), b"?" * 60_000)] == [408, 400]
    assert asyncio.run(crowd()) == [200, 200, 503]


@pytest.mark.parametrize(("path", "body"), [(ONE, EVENT), (BATCH, array(EVENT))], ids=["one", "batch"])
@pytest.mark.parametrize(
    ("settings", "headers", "status"),
    [
        (KEYS, {"Authorization": "Bearer k1"}, 200),
        (KEYS, {"Authorization": "Bearer k1", "Origin": "https://example.com"}, 200),
        (KEYS, {"Authorization": "Bearer k2"}, 403),
        (KEYS, {"Authorization": "Bearer k3"}, 401),
        (KEYS, {}, 401),
        ({}, {"Authorization": "Bearer left-over"}, 200),
        ({}, {"Origin": "https://example.com", "Content-Type": "text/plain"}, 403),
        ({}, {"Origin": "null"}, 403),
        ({}, {"Origin": "http://example.com:8080", "Host": "example.com:8080"}, 403),
        ({}, {"Sec-Fetch-Site": "cross-site"}, 403),
    ],
)
def test_who_may_push(path, body, settings, headers, status):
    server = Pushing(**settings)
    reply = server.post(body, path, headers)
    assert (reply.status_code, len(server.records)) == (status, status == 200)
    assert reply.headers.get("WWW-Authenticate") == ("Bearer" if status == 401 else None)


@pytest.mark.parametrize(
    ("body", "path", "advice"),
    [
        (gzip.compress(EVENT), ONE, "send Content-Encoding: gzip"),
        (EVENT + b"\n" + EVENT, BATCH, "streamlineage publish"),
    ],
    ids=["gzip without its header", "JSON Lines"],
)
def test_a_body_in_the_wrong_form_is_told_the_way_out(body, path, advice):
    reply = Pushing().post(body, path)
    assert (reply.status_code, advice in reply.json()["detail"]) == (400, True)
