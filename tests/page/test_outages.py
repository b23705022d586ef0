"""The page while things really fail: a Kafka, a worker and a `serve` of the test's own, at their default pace."""

import json
import os
import re
import signal

import httpx
import pytest
from playwright.sync_api import expect

from streamlineage.access.keys import hash_of
from streamlineage.kafka.cluster import Cluster
from streamlineage.local.broker import LocalBroker
from streamlineage.rules import limits
from streamlineage.server.following.dead_letters import MOST_KEPT
from tests.support.events import PRODUCER, complete, running
from tests.support.installation import Installation
from tests.support.kafka import BROKER_PROPERTIES

ROLES = {"engine": {"push": True}, "admin": {"details": "*"}}
KEYS = {role: {"role": role, "hash": hash_of(f"slk_{role}")} for role in ROLES}


@pytest.fixture
def own(tmp_path):
    with (
        LocalBroker(tmp_path / "kafka", properties=BROKER_PROPERTIES) as broker,
        Installation(Cluster(broker.address, prefix="outages"), tmp_path) as lineage,
    ):
        lineage.environment |= {"STREAMLINEAGE_ROLES": json.dumps(ROLES), "STREAMLINEAGE_KEYS": json.dumps(KEYS)}
        yield broker, lineage
    print(lineage.logs())


def tile(user, label):
    return user.page.locator(".tile").filter(has=user.page.get_by_role("term").get_by_text(label))


def is_told(user, word, reason):
    """Each wait lasts 30 s at most, which is what the docs promise."""
    expect(user.page.locator(".pulse")).to_have_text(word)
    expect(tile(user, "Lag")).not_to_contain_text("Current")
    expect(user.page.get_by_role("alert")).to_contain_text(re.compile(rf"{reason}.* is as of .* UTC, \d+ \w+.* ago"))


def test_health_names_who_sent_what_was_lost_and_every_view_tells_of_an_outage(own, user):
    broker, lineage = own
    worker, server = lineage.worker("--partitions", "1"), lineage.server("serve", "server")
    worker.ready()
    url = f"http://127.0.0.1:{server.ready().port}"

    def push(event, key="slk_engine"):
        headers = {"Authorization": f"Bearer {key}"}
        return httpx.post(f"{url}/api/v1/lineage", json=event, headers=headers, trust_env=False).status_code

    lineage.process([b"not json %d" % number for number in range(MOST_KEPT + 20)])
    # Each event is sound, and only the worker can tell that together they pass a run's limit.
    for half in "ab":
        tags = [(f"{half}{number}", "1") for number in range(limits.TAGS_PER_RUN // 2 + 1)]
        assert push(running("r", job="tagging", tags=tags)) == 200
    assert push(complete("r", inputs=["orders"], outputs=["report"])) == 200
    assert [push(complete("r", "no time", job="broken")) for _ in "12"] + [push({}, "slk_wrong")] == [400, 400, 401]
    lineage.settle()
    letters = [json.loads(line) for line in lineage.command("dead-letters", "--format", "jsonl").stdout.splitlines()]
    assert letters[-1]["sender"] == {"key": "engine", "producer": PRODUCER, "job": "sched/tagging"}

    user.expects_failed_requests = True
    user.open(url, "health")
    user.sign_in("slk_admin")
    user.is_live()
    expect(tile(user, "Lag")).to_contain_text("Current")
    expect(tile(user, "Dead letters")).to_contain_text(f"{len(letters):,}")
    expect(tile(user, "Refused pushes").locator("strong")).to_have_text("3")
    newest = user.page.get_by_role("region", name="Dead letters").locator("summary").first
    expect(newest).to_contain_text(f"From key engine · job sched/tagging · producer {PRODUCER}")
    expect(user.page.get_by_role("region", name="Refused pushes").locator("summary")).to_contain_text(
        ["unauthorized, 1 time", re.compile(r"invalid, 2 times.*eventTime.*From key engine · job sched/broken", re.S)]
    )

    server.signal(signal.SIGSTOP)
    is_told(user, "Not live", "The server does not answer")
    server.signal(signal.SIGCONT)
    user.is_live()

    worker.kill()
    is_told(user, "No worker", "No worker is running")
    assert json.loads(lineage.command("status", "--format", "jsonl").stdout)["workers"] == 0
    user.link("Late").click()
    user.sees("Lateness cannot be judged just now")
    expect(user.page.locator("main")).not_to_contain_text("Nothing is known to be late")
    user.link("Health").click()

    broker.kill()
    is_told(user, "Kafka is down", "cannot reach Kafka")
    user.open(url, "graph", name="report")
    expect(user.node("orders")).to_be_visible()
    expect(user.page.get_by_role("alert")).to_contain_text("cannot reach Kafka")


def test_a_worker_that_falls_behind_and_a_broker_that_hangs_are_told_of(own, user):
    broker, lineage = own
    # The frozen worker stays in its group, as one that is merely slow would.
    worker = lineage.worker("--partitions", "1", "-X", "session.timeout.ms=60000")
    server = lineage.server("serve", "server")
    worker.ready()
    user.expects_failed_requests = True
    user.open(f"http://127.0.0.1:{server.ready().port}", "health")
    user.sign_in("slk_admin")
    user.is_live()

    worker.signal(signal.SIGSTOP)
    lineage.publish([complete("r", inputs=["orders"], outputs=["report"])])
    is_told(user, "Behind", "The workers are behind")
    worker.signal(signal.SIGCONT)
    user.is_live()

    os.kill(broker.pid, signal.SIGSTOP)
    try:
        is_told(user, "Kafka is down", "cannot reach Kafka")
    finally:
        os.kill(broker.pid, signal.SIGCONT)
    user.is_live()
