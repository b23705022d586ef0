"""The DAGs in harbour_dags, on a real Airflow and PostgreSQL.

`AIRFLOW_VENV=... python -m tests.e2e.harbour` writes the events of the case recorded-airflow-harbour.
"""

import json
import lzma
import re
import tempfile
from pathlib import Path

import psycopg

from tests.e2e.airflow import running_airflow
from tests.support.postgres import OWNER, PASSWORD, running_postgres
from tests.support.waiting import wait_for
from tests.truth.scoring import CASES

TABLES = [
    "ships",
    "fleet",
    "tolls",
    "audits",
    "crews",
    "berths",
    "cranes",
    "pilots",
    "tugs",
    "ebb",
    "flood",
    "ferries",
    "lights",
    "buoys",
]
DAGS = "/api/v2/dags"


def run_harbour(folder):
    """Returns the events, with this machine's ports and paths replaced."""
    sent, edited = folder / "events.jsonl", folder / "edited"
    with running_postgres() as port:
        address = f"postgres://{OWNER}:{PASSWORD}@127.0.0.1:{port}/postgres"
        with psycopg.connect(address) as database:
            for schema in "raw", "dock":
                database.execute(f"create schema {schema}")
                for table in TABLES:
                    database.execute(f"create table {schema}.{table} (id int, name text)")
        transport = {"type": "file", "log_file_path": str(sent), "append": True}
        dags = Path(__file__).parent / "harbour_dags"
        variables = {"AIRFLOW_CONN_HARBOUR": address, "HARBOUR_EDITED": str(edited)}
        with running_airflow(folder / "airflow", transport, dags, **variables) as api:
            _play(api, sent, edited)
    text = sent.read_text().replace(f"127.0.0.1:{port}", "db:5432").replace(str(dags), "/data/dags")
    text = re.sub(r"127\.0\.0\.1:\d+", "airflow:8080", text).replace(str(folder), "/data")
    # A fixed day, so that no machine's clock finds the events in its future.
    text = re.sub(r'"\d{4}-\d\d-\d\dT', '"2026-01-05T', text)
    return [_trimmed(json.loads(line)) for line in text.splitlines()]


def _play(api, sent, edited):
    def start(dag, run):
        api.post(f"{DAGS}/{dag}/dagRuns", json={"dag_run_id": run, "logical_date": None}).raise_for_status()

    def reported(job, kind, times=1):
        def count():
            lines = sent.read_text().split("\n")[:-1] if sent.exists() else []
            return sum((event["job"]["name"], event["eventType"]) == (job, kind) for event in map(json.loads, lines))

        wait_for(lambda: count() >= times, f"{kind} of {job}", 900)

    start("harbour.night", "one")
    for task, kind in ("stuck", "START"), ("broken", "FAIL"):
        reported(f"harbour.night.{task}", kind)
        instance = f"{DAGS}/harbour.night/dagRuns/one/taskInstances/{task}"
        api.patch(instance, json={"new_state": "success"}).raise_for_status()
    start("harbour", "one")
    reported("harbour", "COMPLETE")
    edited.touch()
    api.command("dags", "reserialize")
    start("harbour", "two")
    reported("harbour", "COMPLETE", times=2)


def _trimmed(value):
    if isinstance(value, dict):
        left_out = ("_producer", "_schemaURL", "stackTrace", "sourceCode", "unknownSourceAttribute")
        return {key: _trimmed(each) for key, each in value.items() if key not in left_out}
    return [_trimmed(each) for each in value] if isinstance(value, list) else value


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        lines = "".join(json.dumps(event) + "\n" for event in run_harbour(Path(scratch)))
    (CASES / "recorded-airflow-harbour.jsonl.xz").write_bytes(lzma.compress(lines.encode()))
