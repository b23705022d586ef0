"""`late`, `status`, `serve` and `notify` through a failed load, an outage of our own, and the repair."""

import json
from datetime import UTC, datetime, timedelta

from streamlineage.health.status import senders
from streamlineage.kafka.lag import measure_backlog
from tests.notify.receiver import LocalWebhook
from tests.notify.test_on_kafka import Notifier
from tests.support.events import SCHEDULER, WAREHOUSE, complete, fail
from tests.support.waiting import wait_for


def ago(hours):
    return (datetime.now(UTC) - timedelta(hours=hours)).isoformat()


def test_a_late_table_is_told_once_and_an_outage_of_ours_blames_and_clears_nothing(lineage, tmp_path, monkeypatch):
    def asked(*arguments, status=0):
        return json.loads(lineage.command(*arguments, "--format", "json", status=status).stdout)

    lineage.environment |= {"STREAMLINEAGE_LATE_EVERY": "0.3s", "STREAMLINEAGE_SETTLE": "0"}
    worker = lineage.worker("-X", "session.timeout.ms=6000").ready()
    (tmp_path / "manual.yaml").write_text(f"datasets:\n  {WAREHOUSE}/b:\n    expect_every: 2h\n")
    lineage.command("harvest", "manual", "manual.yaml")
    load, build = {"job": "load", "outputs": ["a"]}, {"job": "build", "inputs": ["a"], "outputs": ["b"]}
    lineage.process([complete("l1", ago(6), **load), complete("b1", ago(5), **build), fail("l2", ago(4), **load)])
    [cause] = asked("late")["rows"]
    assert [(row["name"], row["status"]) for row in cause["datasets"]] == [("a", "failed"), ("b", "overdue")]
    assert asked("status", "--check")["lag_by_partition"] == []
    serve = lineage.server("serve", "serve", "--backlog-every", "0.3s").ready()
    wait_for(lambda: serve.metric("late_root_causes", namespace=SCHEDULER) == 1, "the gauge")
    assert json.loads(serve.get("/api/v1/late")[1])["items"] == [cause | {"more_datasets": 0}]

    with LocalWebhook() as webhook:
        rules = f'[notify.webhooks.hook]\nurl = "{webhook.url}"\n[[notify.rules]]\non = "late"\nto = "hook"\n'
        (tmp_path / "streamlineage.toml").write_text(rules)
        notifier = Notifier(lineage)
        wait_for(lambda: webhook.taken, "the root cause")
        assert worker.stop() == 0
        notifier.said("no worker is running").kill()

        flood = [complete("same", ago(0), job="noisy", producer="https://me:hunter2@example.com/x")] * 300
        lineage.publish([*flood, b"not json", complete("l3", ago(0.2), **load), complete("b2", ago(0.1), **build)])
        notifier = Notifier(lineage).said("no worker is running")
        answer = asked("late")
        assert (answer["rows"], [spot["kind"] for spot in answer["blind_spots"]]) == ([], ["processor_down"])
        assert json.loads(serve.get("/api/v1/late")[1])["subject"]["processor"]["state"] == "down"
        assert serve.metric("late_datasets") is None
        done = lineage.command("status", "--check", status=3)
        assert "no worker is running" in done.stderr
        assert f"top jobs       98%  {SCHEDULER}/noisy (300)" in done.stdout
        assert f"waiting in    {lineage.cluster.topic('events')}[" in done.stdout
        assert "hunter2" not in done.stdout
        monkeypatch.setattr(senders, "_SAMPLED", 50)
        monkeypatch.setattr(senders, "_FEWEST_IN_SLICE", 3)
        sampled = senders.find_senders(lineage.cluster, measure_backlog(lineage.cluster))
        assert (sampled["events"], sampled["sampled"] < 150, sampled["jobs"][0]["events"] > 250) == (307, True, True)
        assert [each["type"] for each in webhook.taken] == ["late.raised"]

        lineage.worker().ready()
        wait_for(lambda: len(webhook.taken) > 1, "the end")
        wait_for(lambda: serve.metric("late_root_causes", namespace=SCHEDULER) == 0, "the gauge to fall")
        assert notifier.stop() == 0
        assert [each["type"] for each in webhook.taken] == ["late.raised", "late.cleared"]
        assert webhook.taken[1]["data"]["updated_at"]
    assert "Traceback" not in lineage.logs()
