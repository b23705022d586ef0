"""The command, on a real broker."""

import signal
import subprocess

import psutil
import pytest

from streamlineage.local.broker import free_port
from tests.notify.receiver import HANG, LocalWebhook
from tests.support.edge_writer import EdgeWriter
from tests.support.events import complete, dataset, fail
from tests.support.installation import COMMAND
from tests.support.waiting import wait_for

KINDS = '["edge.added", "edge.removed", "schema.changed", "dataset.dropped", "run.failed"]'


def configure(lineage, **urls):
    text = "".join(f'[notify.webhooks.{name}]\nurl = "{url}"\ntimeout = "10m"\n' for name, url in urls.items())
    (lineage.directory / "streamlineage.toml").write_text(f"{text}[[notify.rules]]\non = {KINDS}\nto = {[*urls]}\n")


class Notifier:
    def __init__(self, lineage, *arguments, name="notifier", **variables):
        self.log_path = lineage.directory / f"{name}-{len(lineage.servers)}.log"
        with self.log_path.open("wb") as log:
            self.process = subprocess.Popen(
                [*COMMAND, "notify", "--state-dir", name, *arguments],
                stdout=log,
                stderr=log,
                cwd=lineage.directory,
                env=lineage.environment | variables,
            )
        lineage.servers.append(self)

    def said(self, words):
        def check():
            assert self.process.poll() is None, self.log_path.read_text()
            return words in self.log_path.read_text()

        wait_for(check, words)
        return self

    def ready(self):
        return self.said("caught up")

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        return self.process.wait(60)

    def kill(self):
        self.process.kill()
        self.process.wait()


@pytest.fixture
def writer(cluster):
    for topic in "datasets", "runs":
        EdgeWriter(cluster, topic, partitions=1)
    return EdgeWriter(cluster)


def edges_told(webhook):
    return [(each["type"], each["data"]["edge"]["source"]["name"]) for each in webhook.taken]


def test_a_removal_arrives_past_dead_receivers_and_an_aborted_one_never_does(lineage, writer):
    writer.put("old").put("kept").put("older", partition=1).remove("older", partition=1).commit()
    with LocalWebhook() as live, LocalWebhook(status=HANG) as hung:
        configure(lineage, a_hung=hung.url, b_dead=f"http://127.0.0.1:{free_port()}/hush-hush", live=live.url)
        notifier = Notifier(lineage, "--settle", "0", "--log-level", "debug").ready()
        assert not [each for each in psutil.Process(notifier.process.pid).net_connections() if each.status == "LISTEN"]
        assert "another notify uses" in lineage.command("notify", "--state-dir", "notifier", status=1).stderr

        writer.remove("kept").put("aborted").abort()
        writer.put("kept", "sql", change="updated").remove("old").commit()
        wait_for(lambda: live.taken, "the removal")
        writer.put("new", value_format="avro").commit()
        wait_for(lambda: len(live.taken) > 1 and hung.requests, "the addition")
        notifier.said("b_dead could not be reached (ConnectionRefusedError)")

        assert edges_told(live) == [("edge.removed", "old"), ("edge.added", "new")]
        assert [request.json for request in hung.requests] == live.taken[:1]
        assert notifier.stop() == 0
    assert "hush-hush" not in lineage.logs()
    assert "Traceback" not in lineage.logs()


@pytest.mark.long
def test_nothing_is_missed_across_kills_and_a_second_notifier_sends_the_same(lineage, writer):
    for name in "queued", "pending", "unseen":
        writer.put(name)
    writer.commit()
    with LocalWebhook(status=503) as webhook, LocalWebhook() as witness:
        configure(lineage, main=webhook.url)
        second = Notifier(lineage, "--settle", "0", name="second", STREAMLINEAGE_WEBHOOK_MAIN_URL=witness.url)
        notifier = Notifier(lineage, "--settle", "0").ready()
        second.ready()
        writer.remove("queued").commit()
        refused = wait_for(lambda: webhook.requests, "a first attempt")[0]
        notifier.kill()

        writer.remove("pending").commit()
        Notifier(lineage, "--settle", "1h").ready().kill()

        writer.remove("unseen").put("added", partition=2).commit()
        webhook.status = 200
        Notifier(lineage, "--settle", "0")
        wait_for(lambda: len(webhook.taken) >= 4, "every change")
        removals = [("edge.removed", name) for name in ("pending", "queued", "unseen")]
        assert sorted(edges_told(webhook)) == [("edge.added", "added"), *removals]
        assert webhook.taken[0]["id"] == refused.headers["webhook-id"]

        wait_for(lambda: len(witness.taken) >= 4, "the second notifier")
        assert sorted(each["id"] for each in witness.taken) == sorted(each["id"] for each in webhook.taken)


def test_a_workers_records_become_notifications(lineage):
    def report(run_id, time, *columns):
        return complete(run_id, time, job="report", inputs=["raw"], outputs=[dataset("sums", schema=columns)])

    lineage.worker("--value-format", "avro", "--partitions", "2").ready()
    lineage.process([complete("r1", outputs=["raw"]), report("r2", 1, "id"), fail("r0")])
    with LocalWebhook() as webhook:
        configure(lineage, main=webhook.url)
        Notifier(lineage, "--settle", "0").ready()
        drop = complete("r5", 5, job="tidy", outputs=[dataset("raw", operation="DROP")])
        lineage.process([report("r3", 3, "id", "total"), fail("r4", 4), drop])
        wait_for(lambda: len(webhook.taken) >= 3, "three notifications")
    told = {each["type"]: each["data"] for each in webhook.taken}
    assert sorted(each["type"] for each in webhook.taken) == ["dataset.dropped", "run.failed", "schema.changed"]
    assert told["run.failed"]["run"]["run_id"] == "r4"
    assert told["schema.changed"]["columns"]["added"] == [{"name": "total", "type": None}]
    assert [node["name"] for node in told["dataset.dropped"]["downstream"]["nodes"]] == ["report", "sums"]


def test_a_missing_topic_and_an_unreachable_kafka_get_one_line(lineage):
    configure(lineage, main=f"http://127.0.0.1:{free_port()}/")
    away = Notifier(lineage, "--brokers", f"127.0.0.1:{free_port()}", name="away")
    (line,) = lineage.command("notify", status=1).stderr.splitlines()
    assert f"there is no topic {lineage.cluster.topic('edges')}" in line
    assert away.process.wait(60) == 1
    (line,) = away.log_path.read_text().splitlines()
    assert "cannot reach Kafka" in line


def test_a_record_that_cannot_be_read_stops_it_with_one_line(lineage, writer):
    writer.send(b"nonsense", b"{}").commit()
    configure(lineage, main=f"http://127.0.0.1:{free_port()}/")
    (line,) = lineage.command("notify", "--log-level", "warning", status=1).stderr.splitlines()
    assert "edges partition 0 offset 0: the key is not" in line
