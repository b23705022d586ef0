"""`reconcile` against a real Airflow, Kafka and worker. `make test-airflow` runs it.

Airflow emits to a topic of its own, and the test passes the events on, all but those that it withholds.
What Airflow answered and sent is left in `recorded.json` in the test's folder.
The unit tests use a trimmed copy, tests/data/airflow-api.json.
"""

import json

from confluent_kafka.admin import NewTopic

from streamlineage.kafka.follow import Follower
from tests.e2e.airflow import NAMESPACE, PASSWORDS, kafka_transport, running_airflow
from tests.support.waiting import wait_for

DAGS = "/api/v2/dags"
# Tries on a worker: 6 of shop, 1 more after the clearing, 1 of broken. And 3 DAG runs.
RUNS = 11


def test_withheld_events_are_reported_exactly(lineage, tmp_path):
    topic = lineage.cluster.topic("airflow")
    lineage.cluster.admin.create_topics([NewTopic(topic, 1)])[topic].result()
    with running_airflow(tmp_path / "airflow", kafka_transport(lineage.cluster.brokers, topic)) as api:
        lineage.worker()
        run_dags(api)
        events = wait_for(lambda: all_events(lineage.cluster), "Airflow's last events", 120)
        record(api, events, tmp_path / "recorded.json")

        def reconcile(*flags, password=PASSWORDS["viewer"], status=0):
            lineage.environment["STREAMLINEAGE_AIRFLOW_PASSWORD"] = password
            source = ["--airflow-url", api.base_url, "--airflow-user", "viewer", "--scheduler-namespace", NAMESPACE]
            done = lineage.command("reconcile", *source, "--grace", "0", *flags, status=status)
            print(done.stdout, done.stderr, sep="")
            assert password not in done.stdout + done.stderr
            return done

        def findings():
            report = json.loads(reconcile("--format", "json").stdout)
            return report["judged"], sorted((finding["kind"], finding["run_id"]) for finding in report["findings"])

        stage, flaky, load = (first_run(events, job) for job in ("shop.stage", "shop.flaky", "broken.load"))
        withheld = {(stage, "START"), (flaky, "START"), (flaky, "FAIL"), (load, "FAIL")}
        lineage.process([event for event in events if (event["run"]["runId"], event["eventType"]) not in withheld])
        assert findings() == (RUNS, [("never_reported", flaky), ("no_end", load), ("no_start", stage)])
        reconcile("--fail-under", "0.99", status=1)

        lineage.process(events)
        assert findings() == (RUNS, [])
        reconcile("--fail-under", "1")

        # What Airflow sends from here on is withheld too.
        api.patch(f"{DAGS}/broken/dagRuns/one", json={"state": "success"}).raise_for_status()
        api.delete(f"{DAGS}/wide/dagRuns/one").raise_for_status()
        changed = [("unknown_run", first_run(events, "wide")), ("wrong_outcome", first_run(events, "broken"))]
        assert findings() == (RUNS - 1, changed)

        assert "refused the login of viewer" in reconcile(password="not-the-password", status=1).stderr


def run_dags(api):
    def finish(dag):
        def ended():
            return api.get(f"{DAGS}/{dag}/dagRuns/one").json()["state"] in ("success", "failed")

        wait_for(ended, f"{dag} to end", 600)

    dates = {"shop": "2026-02-01T00:00:00Z", "broken": None, "wide": None}
    for dag, date in dates.items():
        api.post(f"{DAGS}/{dag}/dagRuns", json={"dag_run_id": "one", "logical_date": date}).raise_for_status()
    for dag in dates:
        finish(dag)
    cleared = {"dry_run": False, "only_failed": False, "dag_run_id": "one", "task_ids": [["archive", 1]]}
    api.post(f"{DAGS}/shop/clearTaskInstances", json=cleared).raise_for_status()
    finish("shop")


def all_events(cluster):
    with Follower(cluster, ["airflow"]) as follower:
        events = [json.loads(record.value) for record in follower.until_caught_up()]
    # The cleared DAG run reports as one more.
    ended = {event["run"]["runId"] for event in events if event["eventType"] != "START"}
    return events if len(ended) >= RUNS + 1 else None


def first_run(events, job):
    return min((event["eventTime"], event["run"]["runId"]) for event in events if event["job"]["name"] == job)[1]


def record(api, events, path):
    def get(path, field):
        return api.get(f"{DAGS}/{path}").raise_for_status().json()[field]

    dags = "shop", "broken"
    tasks = [task for dag in dags for task in get(f"{dag}/dagRuns/one/taskInstances", "task_instances")]
    tries = [
        attempt
        for task in tasks
        for attempt in get(
            "{dag_id}/dagRuns/one/taskInstances/{task_id}/{map_index}/tries".format(**task), "task_instances"
        )
    ]
    dag_runs = [run for dag in dags for run in get(f"{dag}/dagRuns", "dag_runs")]
    sent = [event for event in events if event["job"]["name"] != "wide"]
    path.write_text(json.dumps({"dag_runs": dag_runs, "task_instances": tasks, "tries": tries, "events": sent}))
