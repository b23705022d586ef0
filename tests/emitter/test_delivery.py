"""Events on their way to a Kafka that is real, down, silent or wrongly set up."""

import json
import select
import signal
import socket
import subprocess
import sys
from collections import Counter
from contextlib import suppress
from threading import Thread

import pytest
from click.testing import CliRunner

from streamlineage import Emitter
from streamlineage.cli.main import streamlineage
from streamlineage.emitter import sender
from streamlineage.kafka.topics import ensure_topics
from tests.support.waiting import wait_for

FORKS_THEN_DIES = """
import os, signal, sys
from streamlineage import Emitter

with Emitter().run("parent") as run:
    Emitter().run("warm").finish()
    if not os.fork():
        run.wrote("from_child")
        sys.exit(0)
    assert os.wait()[1] == 0
    if not os.fork():
        Emitter().run("child").finish()
        os._exit(0)
    assert os.wait()[1] == 0
with Emitter(brokers=sys.argv[1]).run("killed"):
    os.kill(os.getpid(), signal.SIGKILL)
"""


def flush(*arguments):
    return CliRunner().invoke(streamlineage, ["flush", *arguments])


def received(lineage):
    events = (json.loads(record.value) for records in lineage.history("events").values() for record in records)
    return sorted({(event["job"]["name"], event["eventType"]) for event in events})


def whole(*jobs):
    return [(job, event_type) for job in jobs for event_type in ("COMPLETE", "START")]


def come_up(port, brokers):
    """From now on the port leads to the real broker."""
    host, _, number = brokers.rpartition(":")

    def relay(client):
        with suppress(OSError), client, socket.create_connection((host, int(number))) as broker:
            while data := (ready := select.select([client, broker], [], [])[0][0]).recv(65536):
                (broker if ready is client else client).sendall(data)

    def accept():
        with suppress(OSError):
            while True:
                Thread(target=relay, args=[port.accept()[0]], daemon=True).start()

    port.listen()
    Thread(target=accept, daemon=True).start()


@pytest.fixture
def topic(lineage, monkeypatch):
    monkeypatch.setenv("STREAMLINEAGE_BROKERS", lineage.cluster.brokers)
    monkeypatch.setenv("STREAMLINEAGE_PREFIX", lineage.cluster.prefix)
    monkeypatch.setenv("STREAMLINEAGE_WAIT_SECONDS", "60")
    name = lineage.cluster.topic("events")
    ensure_topics(lineage.settings.model_copy(update={"partitions": 1}), [name])
    return name


def test_what_waits_out_an_outage_is_sent_when_kafka_is_back(lineage, topic, port, down, spooled, monkeypatch, caplog):
    monkeypatch.setattr(sender, "_RETRY_SECONDS", 0.1)
    Emitter(brokers=down).run("earlier").finish()
    sender.close_all()
    sender._senders.clear()
    assert (len(spooled()), caplog.text.count("cannot send lineage")) == (2, 1)

    Emitter(brokers=down).run("later").finish()
    (lineage.directory / "file").touch()
    Emitter(brokers=down, spool_dir="file/spool").run("memory").finish()
    assert "they wait in memory only" in caplog.text
    come_up(port, lineage.cluster.brokers)
    wait_for(lambda: not spooled() and received(lineage) == whole("earlier", "later", "memory"), "every event")


def test_forks_end_no_run_of_their_parents_and_kill_9_loses_no_event(lineage, topic, down, spooled):
    done = subprocess.run([sys.executable, "-c", FORKS_THEN_DIES, down], capture_output=True, text=True, timeout=50)
    assert done.returncode == -signal.SIGKILL, done.stderr
    assert [event["job"]["name"] for event in spooled()] == ["killed"]
    assert "1 event for other brokers" in flush().stderr
    assert "sent 1 event" in flush("--any-destination").stderr
    assert spooled() == []
    assert received(lineage) == sorted([*whole("parent", "warm", "child"), ("parent", "OTHER"), ("killed", "START")])
    events = {record.value for records in lineage.history("events").values() for record in records}
    assert Counter(json.loads(event)["eventType"] for event in events)["COMPLETE"] == 3


def test_an_event_that_kafka_refuses_is_set_aside_and_holds_up_no_other(lineage, topic, spooled, tmp_path):
    emitter = Emitter(kafka={"message.max.bytes": 2000})
    with emitter.run("large") as run:
        run.tag("text", "x" * 3000)
    emitter.run("small").finish()
    assert received(lineage) == [("large", "START"), *whole("small")]
    assert (spooled(), len(list(tmp_path.glob("spool/v1/*/*.refused")))) == ([], 1)


def test_a_kafka_that_never_answers_is_waited_for_once(port, down, spooled, monkeypatch):
    port.listen()
    emitter = Emitter(brokers=down, wait_seconds=0.2)
    emitter.run("first").finish()
    (only,) = sender._senders.values()
    waits = []
    monkeypatch.setattr(only._changed, "wait", waits.append)
    emitter.run("second").finish()
    only.close()
    assert (waits, len(spooled()), only._thread) == ([], 4, None)


def test_a_wrong_kafka_setting_is_logged_once(down, spooled, caplog):
    for _ in range(3):
        Emitter(brokers=down, kafka={"sasl.mechanizm": "PLAIN"}, wait_seconds=60).run("load").finish()
    assert (len(spooled()), caplog.text.count("sasl.mechanizm")) == (6, 1)


def test_flush_needs_no_kafka_for_an_empty_spool_and_refuses_a_newer_format(down, tmp_path):
    done = flush("--brokers", down)
    assert (done.exit_code, "nothing to send" in done.stderr) == (0, True)
    assert "does not exist" in done.stderr
    (tmp_path / "spool" / "v2").mkdir(parents=True)
    assert "spool of another release" in str(flush("--brokers", down).exception)
