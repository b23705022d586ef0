import json
import re
import signal
import subprocess

import httpx
import psutil
import pytest
from confluent_kafka.admin import NewTopic

from streamlineage.kafka.cluster import Cluster
from streamlineage.local.broker import free_port
from tests.support.events import complete, encode, start
from tests.support.installation import COMMAND, Installation, environment
from tests.support.records import read_key, without_observed_time, write_key
from tests.support.waiting import wait_for

pytestmark = pytest.mark.server


def lines(*events):
    return "".join(encode(event).decode() + "\n" for event in events)


def records(text):
    return [json.loads(line) for line in text.splitlines()]


def test_publish_then_edges_prints_what_replay_prints(lineage, tmp_path):
    file = tmp_path / "events.jsonl"
    file.write_text(lines(start("r1", 0, inputs=["a"])) + "oops\n" + lines(complete("r1", 1, outputs=["b"])))
    published = lineage.command("publish", file)
    assert f"{file}:2: not-json" in published.stderr
    assert "published 3 events" in published.stderr
    lineage.worker()
    lineage.settle()

    printed = without_observed_time(records(lineage.command("edges", "--format", "jsonl").stdout))
    assert len(printed) == 2
    assert printed == without_observed_time(records(lineage.command("replay", file, "--format", "jsonl").stdout))
    assert "db://wh/a" in lineage.command("edges").stdout


def test_events_without_a_time_keep_the_order_of_their_file(lineage):
    events = [{"job": "export", "run_id": f"run-{999 - n}", "inputs": [f"in{n}"]} for n in range(200)]
    lineage.command("publish", "-", input=lines(*events))
    lineage.worker()
    lineage.settle()
    assert [edge["source"]["name"] for edge in lineage.records("edges").values()] == ["in199"]


def test_publish_fails_if_kafka_refuses_an_event(lineage):
    topic = lineage.cluster.topic("events")
    lineage.cluster.admin.create_topics([NewTopic(topic, 1, config={"max.message.bytes": "1000"})])[topic].result()
    large = complete("r1", inputs=[f"table-{n}" for n in range(100)])
    failed = lineage.command("publish", "-", "-X", "compression.type=none", input=lines(large), status=1)
    assert "acknowledged only 0 of 1 records (-:1: it is " in failed.stderr
    assert f"larger than max.message.bytes of the topic {topic} (1,000)" in failed.stderr


def test_watch_prints_the_snapshot_and_then_each_change(lineage):
    lineage.worker()
    lineage.process([complete("r1", 0, inputs=["a"])])
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*COMMAND, "watch", "--format", "jsonl"], env=lineage.environment, **pipes) as watch:
        try:
            assert "caught up with 1 edge" in watch.stderr.readline()
            lineage.process([complete("r2", 5, inputs=["c"], outputs=["b"])])
            seen = [json.loads(watch.stdout.readline()) for _ in range(4)]
        finally:
            watch.terminate()
    assert watch.returncode == 0
    assert [(change["change"], change["key"], change["edge"] is None) for change in seen] == [
        ("added", json.loads(read_key("a")), False),
        ("removed", json.loads(read_key("a")), True),
        ("added", json.loads(read_key("c")), False),
        ("added", json.loads(write_key("b")), False),
    ]


def test_status_counts_runs_and_the_backlog_while_the_workers_are_down(lineage):
    def status(*arguments):
        return json.loads(lineage.command("status", "--format", "jsonl", *arguments).stdout)

    worker = lineage.worker()
    whole = [event(f"whole{n}", n) for n in range(3) for event in (start, complete)]
    lineage.process([*whole, complete("headless"), start("silent"), start("stream", processing="STREAMING")])
    assert worker.stop() == 0

    idle = status()
    assert (idle["lag_records"], idle["backlog_age_seconds"], idle["event_completeness"]) == (0, 0, 0.75)
    assert idle["runs"] == {"whole": 3, "no_start": 1, "no_end": 0, "open": 2}
    lineage.publish([start(f"waiting{n}") for n in range(7)])
    behind = status("--run-timeout", "1ms")
    assert (behind["lag_records"], behind["event_completeness"]) == (7, 0.6)
    assert behind["runs"] == {"whole": 3, "no_start": 1, "no_end": 1, "open": 1}
    later = status("--completeness-window", "1ms")
    assert later["backlog_age_seconds"] > behind["backlog_age_seconds"] > 0
    assert (sum(later["runs"].values()), later["event_completeness"]) == (0, None)


@pytest.mark.parametrize("command", [["edges"], ["status"], ["publish", "-"]])
def test_an_unreachable_kafka_is_one_line_with_its_address(tmp_path, command):
    address = f"127.0.0.1:{free_port()}"
    [line] = Installation(Cluster(address), tmp_path).command(*command, status=1).stderr.splitlines()
    assert line.startswith(f"error: cannot reach Kafka at {address}")


def test_a_wrong_prefix_is_named(lineage):
    assert "check --prefix" in lineage.command("edges", status=1).stderr


def test_the_demo_tells_its_story_keeps_running_and_cleans_up(tmp_path):
    options = {"cwd": tmp_path, "env": environment(TMPDIR=str(tmp_path)), "stdout": subprocess.PIPE, "text": True}
    port = free_port()
    with subprocess.Popen([*COMMAND, "demo", "--keep", "--http-port", str(port)], **options) as demo:
        try:
            story = "".join(iter(lambda: (line := demo.stdout.readline()) * ("Ctrl-C" not in line), ""))
            children = psutil.Process(demo.pid).children(recursive=True)
            assert "java" in [child.name() for child in children]
            assert f"Open http://127.0.0.1:{port}\n" in story
            with httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False) as page:
                assert page.get("/readyz").status_code == 200
                assert page.get("/").headers["content-type"].startswith("text/html")
                suggested = re.search(r"curl '(.+)'", story)[1]
                wait_for(lambda: "marts.revenue" in page.get(suggested).text, "the company")
                wait_for(lambda: "eventTime" in page.get("/api/v1/dead-letters").text, "the dead letter")
                changes = page.get("/api/v1/history", params={"name": "region_report"}).json()["items"]
                dated = {row["kind"]: row["time"] for row in changes}
                assert dated["owners"] < dated["read"], "the START names the owner, and must not be overtaken"
                resting = int(re.search(r"events made (\d+) edges", story)[1])
                wait_for(lambda: f"streamlineage_edges {resting + 1}.0" in page.get("/metrics").text, "a live edge")
                lost = 'streamlineage_runs{completeness="no_end",namespace="airflow"} 1.0'
                wait_for(lambda: lost in page.get("/metrics").text, "the run that never ended")
        finally:
            demo.send_signal(signal.SIGINT)
    assert demo.returncode == 0
    assert "No change. Duplicates publish nothing." in story
    assert "removed  postgres://db:5432/landing.orders -> shop/clean" in story
    assert "COMPLETE (conflicting)" in story
    assert "lag           0 records" in story
    assert not psutil.wait_procs(children, 10)[1]
    assert not list(tmp_path.iterdir())


def test_the_broker_command_serves_until_stopped(tmp_path):
    port = free_port()
    command = [*COMMAND, "broker", "--port", str(port), "--dir", tmp_path]
    with subprocess.Popen(command, env=environment(), stdout=subprocess.PIPE, text=True) as broker:
        try:
            assert f"listening on 127.0.0.1:{port}" in broker.stdout.readline()
            assert Cluster(f"127.0.0.1:{port}").partition_counts() == {}
        finally:
            broker.terminate()
    assert broker.returncode == 0
