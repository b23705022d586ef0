"""The client against a stand-in that serves what a real Airflow 3.3.2 answered, beside the events that it sent.

`make test-airflow` records both. The file keeps only the fields that are read, and a few more.
"""

import json
import threading
from datetime import datetime
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qsl, urlsplit

import pytest

from streamlineage.errors import StreamlineageError
from streamlineage.health.reconciliation.airflow import Airflow, run_id
from streamlineage.health.reconciliation.matching import Terms
from streamlineage.health.reconciliation.source import ScheduleSource
from streamlineage.reading.parsing.times import read_time
from tests.health.test_reconcile import records
from tests.support.installation import DATA

PASSWORD = "correct horse"
RECORDED = DATA / "airflow-api.json"
NOW = read_time("2100-01-01")


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server, login = self.server, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if server.broken:
            return self.answer(server.broken, [login])
        if login != {"username": "viewer", "password": PASSWORD}:
            return self.answer(401, {"detail": "Invalid credentials"})
        server.logins += 1
        server.uses_left = server.token_uses
        return self.answer(201, {"access_token": f"token-{server.logins}"})

    def do_GET(self):
        server, url = self.server, urlsplit(self.path)
        server.uses_left -= 1
        if self.headers["Authorization"] != f"Bearer token-{server.logins}" or server.uses_left < 0:
            return self.answer(401, {"detail": "Token Expired"})
        match url.path.removeprefix("/api/v2/dags/").split("/"):
            case ["~", "dagRuns"]:
                return self.page("dag_runs", url.query)
            case ["~", "dagRuns", "~", "taskInstances"]:
                return self.page("task_instances", url.query)
            case [dag, "dagRuns", "one", "taskInstances", task, *index, "tries"]:
                wanted = {"dag_id": dag, "task_id": task, "map_index": int(index[0]) if index else -1}
                tries = [attempt for attempt in server.data["tries"] if wanted.items() <= attempt.items()]
                return self.answer(200 if tries else 404, {"task_instances": tries})

    def page(self, field, query):
        """Whatever the limit, it is cut to 3."""
        items, query = self.server.data[field], dict(parse_qsl(query, keep_blank_values=True))
        by_cursor = self.server.cursors and "cursor" in query
        first = int(query["cursor"] or 0) if by_cursor else int(query.get("offset", 0))
        page = {field: items[first : first + 3], "total_entries": len(items)}
        if by_cursor:
            page["next_cursor"] = str(first + 3) if first + 3 < len(items) else None
        self.answer(200, page)

    def answer(self, status, body):
        self.send_response(status)
        self.send_header("Location", "/elsewhere")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def server():
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.data, server.url = json.loads(RECORDED.read_text()), f"http://127.0.0.1:{server.server_port}"
        server.logins, server.uses_left, server.token_uses, server.cursors, server.broken = 0, 100, 100, True, None
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def source(server, **login):
    airflow = Airflow(server.url, "airflow", **(login or {"user": "viewer", "password": PASSWORD}))
    return ScheduleSource(airflow.read, Terms(), "default")


def compare(server, without=lambda event: False, **login):
    return source(server, **login).compare(records(e for e in server.data["events"] if not without(e)), NOW)


def test_the_run_id_is_the_providers():
    moment = datetime.fromisoformat("2026-02-01T01:00:00+01:00")
    assert run_id(moment, "airflow", "shop.stage", 1, -1) == "019c167f-cc00-7be1-9785-104a17d1d3ba"


@pytest.mark.parametrize("cursors", [True, False])
def test_retries_mapped_tasks_and_a_cleared_run_all_agree(server, cursors):
    server.cursors = cursors
    report = compare(server)
    assert (report.findings, report.judged, report.exempt, server.logins) == ([], 10, 3, 1)


def test_each_try_is_expected(server):
    report = compare(server, without=lambda event: event["job"]["name"] == "shop.flaky")
    assert [(finding.kind, finding.source, finding.scheduler_state) for finding in report.findings] == [
        ("never_reported", "one, try 1", "failed"),
        ("never_reported", "one, try 2", "success"),
    ]


def test_the_try_before_a_clearing_is_judged_while_the_task_waits(server):
    [task] = [task for task in server.data["task_instances"] if task["task_id"] == "stage"]
    task["state"] = None
    report = compare(server, without=lambda event: event["job"]["name"] == "shop.stage")
    assert [(finding.kind, finding.scheduler_state) for finding in report.findings] == [("never_reported", "success")]


def test_a_task_whose_history_is_deleted_meanwhile_is_no_error(server):
    server.data["tries"] = []
    assert compare(server).ratio == 1


def test_the_expected_jobs_are_those_that_a_worker_ran(server):
    tasks = ["shop.stage", "shop.flaky", "shop.archive", "shop.export", "broken.load"]
    assert source(server).jobs(NOW) == {("airflow", name) for name in ["shop", "broken", *tasks]}


def test_a_token_that_expires_midway_is_renewed(server):
    server.token_uses = 2
    assert compare(server).agreed == 10
    assert server.logins > 2


def test_a_ready_token_serves_until_it_expires(server):
    assert compare(server, token="token-0").agreed == 10
    server.uses_left = 0
    with pytest.raises(StreamlineageError, match="the token has expired"):
        compare(server, token="token-0")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"broken": 401}, "refused the login of viewer"),
        ({"broken": 422}, "answered 422 to /auth/token"),
        ({"broken": 200}, "is this the address of an Airflow 3"),
        ({"broken": 307}, "a redirect"),
        ({"broken": 503}, "try again"),
        ({"token_uses": 0}, "give viewer the Viewer role"),
        ({"data": {"dag_runs": [{"dag_id": "shop"}], "events": []}}, "dag_run_id: Field required"),
    ],
)
def test_an_error_is_one_line_without_the_password(server, changes, message):
    vars(server).update(changes)
    with pytest.raises(StreamlineageError, match=message) as failure:
        compare(server)
    assert PASSWORD not in str(failure.value)
    assert "\n" not in str(failure.value)


def test_a_stopped_airflow_is_named(server):
    server.shutdown()
    server.server_close()
    with pytest.raises(StreamlineageError, match=f"Airflow at {server.url} cannot be reached"):
        compare(server)


@pytest.mark.parametrize("url", ["http://viewer:hunter2@airflow", "airflow:8080", "http://viewer:hunter2", "http://["])
def test_a_wrong_address_is_refused_and_not_repeated(url):
    with pytest.raises(StreamlineageError, match="the Airflow address") as failure:
        Airflow(url, "airflow")
    assert "hunter2" not in str(failure.value)
