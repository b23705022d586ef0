"""Pushing to `serve` as a process, with OpenLineage's own client, and the sender while Kafka is away."""

import asyncio
import json
import socket
import uuid
from threading import Event, Thread

import httpx
import pytest
from confluent_kafka import Producer
from openlineage.client.event_v2 import InputDataset, Job, OutputDataset, Run, RunEvent, RunState
from openlineage.client.serde import Serde
from openlineage.client.transport.http import HttpConfig, HttpTransport
from requests import HTTPError

from streamlineage.access.keys import hash_of, new_key
from streamlineage.errors import KafkaUnavailableError
from streamlineage.kafka.follow import Follower
from streamlineage.kafka.sender import AsyncSender, PushedEvent
from streamlineage.kafka.topics import INPUT
from streamlineage.settings import Settings
from tests.support.events import PRODUCER, at
from tests.support.waiting import wait_for


def run_event():
    datasets = {"inputs": [InputDataset("db://wh", "größe")], "outputs": [OutputDataset("db://wh", "b")]}
    identity = {"run": Run(str(uuid.uuid4())), "job": Job("sched", "load")}
    return RunEvent(eventType=RunState.COMPLETE, eventTime=at(0), producer=PRODUCER, **identity, **datasets)


def held(lineage):
    with Follower(lineage.cluster, [INPUT]) as follower:
        return list(follower.until_caught_up())


def test_openlineage_s_client_pushes_before_any_topic_exists(lineage):
    key, topic = new_key(), lineage.cluster.topic(INPUT)
    lineage.environment["STREAMLINEAGE_KEYS"] = json.dumps({"etl": {"role": "engine", "hash": hash_of(key)}})
    lineage.environment["STREAMLINEAGE_ROLES"] = '{"engine": {"push": true, "metrics": true}}'
    serve = lineage.server("serve", "serve", "--partitions", "2", "--push-timeout", "20s")
    wait_for(lambda: serve.get("/readyz")[0] == 503, "serve to listen")
    url = f"http://127.0.0.1:{serve.port}"

    def emit(event, key=key, **config):
        config |= {"url": url, "timeout": 30, "auth": {"type": "api_key", "apiKey": key}}
        return HttpTransport(HttpConfig.from_dict(config)).emit(event).status_code

    def post(path="", headers=(), **body):
        headers = {"Authorization": f"Bearer {key}", **dict(headers)}
        return httpx.post(f"{url}/api/v1/lineage{path}", headers=headers, timeout=30, **body)

    events = [run_event(), run_event()]
    assert [emit(events[0]), emit(events[1], compression="gzip")] == [200, 200]
    assert [record.value.decode() for record in held(lineage)] == [Serde.to_json(event) for event in events]
    assert lineage.cluster.partition_counts()[topic] == 2
    assert serve.get("/readyz")[0] == 503
    with pytest.raises(HTTPError, match="401"):
        emit(run_event(), key=new_key())

    # Java's own HttpClient makes this offer with each request.
    offer = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": ""}
    assert post(json={"job": "a", "run_id": "1"}, headers=offer).status_code == 200

    # An event that only Kafka refuses costs its neighbours nothing.
    lineage.configure(topic, {"max.message.bytes": 100_000})
    short = [{"job": "b", "run_id": str(number)} for number in range(5)]
    short[2]["noise"] = "".join(uuid.uuid4().hex for _ in range(8000))
    [failed] = post("/batch", json=short).json()["failed_events"]
    assert (failed["index"], failed["retriable"], "max.message.bytes" in failed["reason"]) == (2, False, True)
    by_time = sorted((record.timestamp_ms, json.loads(record.value).get("run_id")) for record in held(lineage))
    assert [run_id for _, run_id in by_time[3:]] == ["0", "1", "3", "4"]
    assert len({time for time, _ in by_time[3:]}) == 4

    counts = {"accepted": 7, "unauthorized": 1, "too_large": 1, "unavailable": 0}
    scraped = httpx.get(f"{url}/metrics", headers={"Authorization": f"Bearer {key}"}).text.splitlines()
    assert {f'streamlineage_pushed_events_total{{outcome="{name}"}} {n}.0' for name, n in counts.items()} <= {*scraped}
    assert serve.stop() == 0
    assert key not in serve.log


def test_the_sender_gives_up_when_kafka_goes_and_then_refuses_without_queueing(monkeypatch):
    monkeypatch.setattr("streamlineage.kafka.sender._CHECK_SECONDS", 0.1)
    # librdkafka's broker for tests lives as long as the client that made it.
    owner = Producer({"test.mock.num.brokers": 1, "log_level": 0})
    [broker] = owner.list_topics("lineage.events", timeout=10).brokers.values()
    sender, stop = AsyncSender(Settings(brokers=f"{broker.host}:{broker.port}"), 0.5), Event()
    Thread(target=sender.deliver, args=[stop], daemon=True).start()

    def send():
        return asyncio.run(sender.send([PushedEvent(b"{}", None, 1)]))[0]

    try:
        sender.check()
        wait_for(lambda: send() is None, "an acknowledgement")
        sender.check()
        assert not sender.in_doubt()
        del owner
        with pytest.raises(ConnectionRefusedError):
            socket.create_connection((broker.host, broker.port))
        assert "did not acknowledge the event within 0.5 s" in send().message
        assert sender.in_doubt()
        with pytest.raises(KafkaUnavailableError) as outage:
            sender.check()
        assert send().message == str(outage.value)
    finally:
        stop.set()
