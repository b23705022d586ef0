import json
import logging
import resource
from contextlib import contextmanager
from datetime import timedelta

import pytest

from streamlineage.errors import StreamlineageError
from streamlineage.server.audit_log import STANDARD_OUTPUT, AuditLog
from streamlineage.server.service import ServeOptions
from streamlineage.server.watching.roles import RoleWatch
from tests.access.worlds import ACCESS, TABLE
from tests.support.events import WAREHOUSE, complete
from tests.support.serving import Served

EVENTS = [complete("r1", job="shop.load", inputs=[TABLE, "crm.people"], outputs=["shop.orders"])]


def serving(folder, settings=ACCESS, **options):
    return Served(folder, EVENTS, options=ServeOptions(*[timedelta(hours=1)] * 4, **options), **settings)


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("guard")
    with serving(folder) as served:
        served.audit = folder / "audit.jsonl"
        yield served


@pytest.fixture
def served(shared):
    shared.audit.unlink(missing_ok=True)
    return shared


def bearer(role):
    return {"Authorization": f"Bearer slk_{role}"} if role else {}


def audited(served, *fields):
    lines = served.audit.read_text("ascii").splitlines() if served.audit.exists() else []
    return [tuple(entry[field] for field in fields) if fields else entry for entry in map(json.loads, lines)]


def test_metrics_has_a_grant_of_its_own_and_only_refusals_are_recorded(served):
    roles = None, "denying", "engine", "admin"
    assert [served.client.get("/metrics", headers=bearer(role)).status_code for role in roles] == [401, 403, 403, 200]
    assert audited(served, "key", "status") == [(None, 401), ("denying", 403), ("engine", 403)]


def test_probes_need_no_key_and_name_nothing(served, monkeypatch):
    assert [served.client.get(path).text for path in ("/healthz", "/readyz")] == ["ok\n"] * 2
    monkeypatch.setattr(served, "waiting_for", "kafka.example.com has no topic lineage.edges")
    reply = served.client.get("/readyz")
    assert (reply.status_code, reply.text) == (503, "not ready: see the log\n")
    assert audited(served) == []


def test_me_tells_what_a_key_may_do(served):
    def me(role):
        told = served.client.get("/api/v1/me", headers=bearer(role)).json()
        return told["role"], {name for name, value in told.items() if value is True}

    assert me(None) == (None, {"key_needed", "restricted"})
    assert me("listing") == ("listing", {"key_needed", "may_read", "restricted"})
    assert me("admin") == ("admin", {"key_needed", "may_read"})
    assert me("engine") == ("engine", {"key_needed", "may_push", "restricted"})
    assert served.get("me", "slk_wrong").status_code == 401


@pytest.mark.parametrize("role", [None, "admin"])
def test_no_reply_is_cached_or_sniffed(served, role):
    headers = served.client.get("/api/v1/search", headers=bearer(role)).headers
    assert (headers["Cache-Control"], headers["X-Content-Type-Options"]) == ("no-store", "nosniff")


def test_reads_and_refusals_are_recorded(served):
    served.get("dataset", "slk_denying", namespace=WAREHOUSE, name="shop.orders")
    served.get("dataset", "slk_denying", namespace=WAREHOUSE, name=TABLE)
    served.get("dataset", "slk_denying", name=TABLE)
    served.get("dataset", "slk_denying", name=f"{WAREHOUSE}/{TABLE}")
    served.get("dataset", "slk_listing", name="elsewhere.pay")
    served.get("dataset", "slk_denying", name="shop.absent")
    served.get("dataset", "slk_admin", name="hr.absent")
    served.get("search", "slk_engine")
    served.get("search", "slk_wrong")
    served.client.post("/api/v1/lineage", content=b"{}", headers=bearer("admin"))
    served.client.post("/api/v1/lineage", content=b"{", headers=bearer("engine"))
    first = audited(served)[0]
    assert first == {
        "format_version": 1,
        "time": first["time"],
        "key": "denying",
        "role": "denying",
        "client": "testclient",
        "method": "GET",
        "route": "/api/v1/dataset",
        "asked": {"namespace": WAREHOUSE, "name": "shop.orders"},
        "status": 200,
        "outcome": "read",
    }
    assert audited(served, "key", "status", "outcome")[1:] == [
        *[("denying", 404, "hidden")] * 3,
        ("listing", 404, "hidden"),
        ("denying", 404, "failed"),
        ("admin", 404, "failed"),
        ("engine", 403, "refused"),
        (None, 401, "refused"),
        ("admin", 403, "refused"),
        ("engine", 400, "refused"),
    ]


def test_no_key_is_recorded_and_a_name_stays_text(served):
    name = 'a"}\n{"key": "admin"}\x1b[2J\u2028é'
    served.get("search", "slk_admin", q=name)
    served.get("search", "slk_mistyped", q="slk_admin", access_token="handmade")
    assert audited(served, "asked") == [({"q": name},), ({"q": "[key]"},)]
    assert not any(secret in served.audit.read_text() for secret in ("slk_", "handmade", "sha256", "\x1b"))


def test_reads_stop_while_the_log_cannot_be_written(served, caplog):
    served.audit.mkdir()
    try:
        replies = [served.get(route, "slk_admin") for route in ("search", "changes")]
        others = served.get("search"), served.client.get("/metrics", headers=bearer("admin"))
    finally:
        served.audit.rmdir()
    assert [(reply.status_code, "audit log" in reply.json()["detail"]) for reply in replies] == [(503, True)] * 2
    assert [reply.status_code for reply in others] == [401, 200]
    assert [record.levelno for record in caplog.records if "audit" in record.name] == [logging.ERROR]
    assert served.get("search", "slk_admin").status_code == 200
    assert audited(served, "status") == [(200,)]


@contextmanager
def files_limited_to(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    logging.disable()
    try:
        yield
    finally:
        logging.disable(logging.NOTSET)
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_half_a_line_on_a_full_disk_does_not_spoil_the_next(tmp_path):
    log = AuditLog(tmp_path / "audit")
    with files_limited_to(20):
        taken = [log.write({"n": 1}), log.write({"n": 2})]
    assert [*taken, log.write({"n": 3})] == [False, False, True]
    torn, whole = log.path.read_text().splitlines()
    assert (len(torn), json.loads(whole)["n"]) == (20, 3)


def test_the_log_rotates_or_goes_to_standard_output_and_a_wrong_path_stops_the_start(tmp_path, capsys):
    log = AuditLog(tmp_path / "audit", rotate_at_bytes=100)
    for number in range(5):
        log.write({"n": number})
    files = {
        path.name: [json.loads(line)["n"] for line in path.read_text().splitlines()] for path in tmp_path.iterdir()
    }
    assert files == {"audit.1": [2, 3], "audit": [4]}
    AuditLog.at(STANDARD_OUTPUT, tmp_path).write({"n": 5})
    assert json.loads(capsys.readouterr().out)["n"] == 5
    with pytest.raises(StreamlineageError, match="No such file or directory; check --audit-log"):
        AuditLog.at(tmp_path / "absent" / "audit", tmp_path)


def test_a_server_without_keys_answers_only_to_loopback_names_unless_open(tmp_path, served):
    def statuses(server, hosts, path="/api/v1/search"):
        return {server.client.get(path, headers={"Host": host, **bearer("admin")}).status_code for host in hosts}

    local = "localhost", "LOCALHOST:8080", "127.0.0.1:1", "[::1]:8080"
    foreign = "example.com", "localhost.example.com", "127.0.0.1.example.com:80", "localhost:1@example.com", ""
    with serving(tmp_path / "closed", {}) as closed, serving(tmp_path / "open", {}, is_open=True) as opened:
        assert statuses(closed, local) == statuses(closed, foreign, "/healthz") == {200}
        assert statuses(closed, foreign) == statuses(closed, foreign, "/metrics") == {403}
        assert statuses(opened, foreign) == statuses(served, foreign) == {200}
        assert not closed.get("me").json()["key_needed"]
    assert (tmp_path / "closed" / "audit.jsonl").read_text().count('"refused"') == 2 * len(foreign)


def test_serve_warns_once_of_a_denial_that_fits_nothing(served, caplog):
    watch = RoleWatch(served.model, served.settings)
    watch.check()
    watch.check()
    (message,) = caplog.messages
    assert "in the role denying, '`hide db://*-vault` fits no job or dataset'" in message
