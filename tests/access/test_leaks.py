"""Every route, asked with a restricted key in two worlds that differ only in hidden things."""

import re
from contextlib import ExitStack, contextmanager
from urllib.parse import unquote

import httpx
import pytest
from fastapi.routing import iter_route_contexts

from streamlineage.access import redaction
from streamlineage.access.grants import Grants, Level
from tests.access.worlds import (
    ACCESS,
    COPY,
    FORMER,
    JOB,
    LINK,
    PIPELINE,
    RESTRICTED,
    SECRET,
    TABLE,
    VAULT,
    history,
    news,
)
from tests.support.events import SCHEDULER, WAREHOUSE, at, complete
from tests.support.serving import Served


def each(field, *values, **more):
    return [{field: value, **more} for value in values]


HIDDEN_DATASETS = TABLE, COPY, FORMER, LINK, f"{WAREHOUSE}/{TABLE}", TABLE.upper(), "hr.payrol", "plain", "plai"
DATASETS = *(f"shop.{name}" for name in ("orders", "carts", "kpi", "eu", "old")), "crm.people", *HIDDEN_DATASETS
JOBS = "shop.load", "shop.copy", "shop.report", "crm.sync", JOB, "hr.payrol_load"
NODES = [*each("name", *DATASETS, *JOBS), {"name": "plain", "namespace": VAULT}]
CHECK = "/api/v1/check"
"""It is posted. Each branch also defines a table that every role sees, so that none is refused as unrelated."""


def branch(*tables, reads=(), **more):
    flows = [["copied", [WAREHOUSE, name], column, "copy"] for name in reads for column in ("amount", "email")]
    write = {"table": [WAREHOUSE, "shop.carts"], "inputs": [[WAREHOUSE, name] for name in reads], "flows": flows}
    job = {"name": ["ci", "new"], "key": "kept", "inputs": write["inputs"], "writes": [write], "is_understood": True}
    listed = [{"name": [WAREHOUSE, name], **fields} for name, fields in [("shop.eu", {}), *tables]]
    return {"dialect": "postgres", "tables": listed, "jobs": [job], **more}


RETYPED = {"columns": [{"name": "email", "type": "int"}]}
DROPS = [
    *(branch((name, {"is_gone": True})) for name in DATASETS),
    *(branch((name, {"is_whole": True})) for name in ("shop.orders", "shop.carts", "crm.people")),
    branch(("shop.orders", RETYPED), reads=["shop.orders", "shop.kpi", "crm.people"]),
    branch(("shop.star", {"passed_on": [[WAREHOUSE, TABLE], [WAREHOUSE, "crm.people"]]}), reads=[TABLE]),
    branch(folders=[[SCHEDULER, "."]]),
]
DBT_BRANCHES = [branch(project={"name": "dw", "levels": 1})]
MOMENTS = at(-5), at(3), at(8), "r1", "h1", f"{JOB}@h1", f"{SECRET}-1", "other-1"
ASKED = {
    "/api/v1/search": [
        *each("q", "", "hr", "payrol", "shop", "amount", "email", "joined"),
        *each("namespace", WAREHOUSE, VAULT),
        *each("tag", "pii", f"source={TABLE}"),
        *each("owner", "team:shop", f"{SECRET}-team"),
        {"limit": 2, "include_dropped": True},
        {"failed": True},
        *each("pipeline", "shop.dag", f"{SCHEDULER}/{PIPELINE}"),
    ],
    "/api/v1/dataset": each("name", *DATASETS),
    "/api/v1/job": each("name", *JOBS),
    "/api/v1/lineage": [
        *(node | {"depth": 5, "columns": True, "run_states": True, "members": True} for node in NODES),
        *each("name", "shop.orders", "shop.kpi", "shop.load", depth=1, limit=2),
        *each("column", "email", "total", "amount", name="shop.orders"),
        *(node | {"at": at(2), "with_added": True, "columns": True, "run_states": True} for node in NODES[::2]),
        *each("at", *MOMENTS, name="shop.kpi"),
    ],
    "/api/v1/neighbours": [
        *(node | {"direction": side} for node in NODES[::2] for side in ("upstream", "downstream")),
        *(node | {"direction": "downstream", "at": at(3)} for node in NODES[::2]),
    ],
    "/api/v1/diff": [*each("since", *MOMENTS), *(node | {"since": at(0), "until": at(8)} for node in NODES)],
    "/api/v1/history": NODES,
    "/api/v1/runs": [*NODES, {"name": "shop.orders", "limit": 1}, {}, {"outcome": "failed"}],
    "/api/v1/incomplete-runs": each("kind", "no_start", "no_end", "open"),
    "/api/v1/run": [
        *each("run_id", "r1", "r2", "h1", job="shop.load"),
        *each("job", JOB, "shop.load", run_id="h2", namespace=SCHEDULER),
        *each("run_id", f"{SECRET}-1", "other-1", job="crm.sync"),
    ],
    "/api/v1/impact": [*NODES, {"name": "shop.carts", "column": "email"}, *each("at", *MOMENTS, name="shop.carts")],
    CHECK: [
        *each("branch", *DROPS, *DBT_BRANCHES),
        *each("production", "shop.*", "hr.*", branch=DBT_BRANCHES[0]),
    ],
    "/api/v1/trace": [
        *each("name", *DATASETS),
        *each("name", "shop.carts", "shop.orders", "crm.people", forward=True, at=at(0)),
        *each("run_id", "r1", "h1", name="shop.kpi"),
    ],
    "/api/v1/copies": each("tag", "pii", "source", "unknown"),
    "/api/v1/unused": [{}, {"for": "1s"}, {"namespace": VAULT}],
    "/api/v1/drift": [{}, *each("job", "*", "hr.*", JOB, "shop.report")],
    "/api/v1/late": [{}, *each("at", at(2.5), at(9.5), at(30)), {"at": at(30), "names": 1, "limit": 1}],
    "/api/v1/late/datasets": [{}, {"status": "stale", "at": at(30)}, *each("name", "shop.daily", TABLE, at=at(30))],
    "/api/v1/status": [{}],
    "/api/v1/coverage": [{}, {"namespace": f"{SECRET}-{SCHEDULER}"}],
    "/api/v1/dead-letters": [{}],
    "/api/v1/refused-pushes": [{}],
    "/api/v1/export": [
        *each("format", "prov", "dcat", "openlineage"),
        *each("format", "prov", "dcat", syntax="jsonld"),
    ],
    "/metrics": [{}],
}
STREAM = "/api/v1/changes"
NO_DATA = {"/healthz", "/readyz", "/api/v1/me", "/openapi.json", "/docs", "/", "/page/{path:path}"}
"""They need no key, so they must give anyone the same in both worlds."""
SIGNING_IN = {(method, "/api/v1/sign-in") for method in ("GET", "POST")}
PUSHES = {("POST", "/api/v1/lineage"), ("POST", "/api/v1/lineage/batch")}


@pytest.fixture(scope="module")
def worlds(tmp_path_factory):
    """With secrets, and without."""
    with ExitStack() as stack:
        yield [stack.enter_context(world(tmp_path_factory.mktemp("world"), secrets)) for secrets in (True, False)]


@contextmanager
def world(folder, secrets):
    # Entered, the client keeps one event loop for all its requests.
    with Served(folder, history(secrets), **ACCESS) as served, served.client:
        if secrets:
            served.client.post("/api/v1/lineage", json=complete("r", "no time", job=JOB), headers=bearer("engine"))
        yield served


def bearer(role):
    return {"Authorization": f"Bearer slk_{role}"} if role else {}


def timeless(text):
    """Our own clock is in some replies. The events' times are all of one morning."""
    return re.sub(r"(?!2026-01-05T10)\d{4}-\d\d-\d\dT[\d:.]+", "NOW", text)


def request(served, role, path, /, branch=None, **asked):
    method = "POST" if path == CHECK else "GET"
    return served.client.request(method, path, params=asked, json=branch, headers=bearer(role))


def replies(served, role, path):
    def told(asked):
        reply = request(served, role, path.replace("{path:path}", "index.html"), **asked)
        text = timeless(reply.text)
        # An error repeats what was asked, which tells the asker nothing.
        for value in asked.values() if reply.is_error else ():
            text = text.replace(str(value), "ASKED", 1)
        return asked, reply.status_code, text

    return map(told, ASKED.get(path, [{}]))


def first_leak(told):
    return next(((asked, text) for asked, _, text in told if SECRET in unquote(text).lower()), None)


def test_every_route_is_covered(worlds):
    routes = {(method, route.path) for route in iter_route_contexts(worlds[0].app.routes) for method in route.methods}
    reads = {("POST" if path == CHECK else "GET", path) for path in (*ASKED, STREAM, *NO_DATA)}
    assert {(method, path) for method, path in routes if method != "HEAD"} == reads | PUSHES | SIGNING_IN


@pytest.mark.parametrize("path", ASKED)
@pytest.mark.parametrize("role", RESTRICTED)
@pytest.mark.slow
def test_a_restricted_key_finds_no_hidden_name_and_cannot_tell_the_worlds_apart(worlds, role, path):
    with_secrets, without = (list(replies(served, role, path)) for served in worlds)
    assert first_leak(with_secrets) is None
    for one, other in zip(with_secrets, without, strict=True):
        assert one == other
    statuses = {status for _, status, _ in with_secrets}
    assert statuses - {400, 404} == {403 if path == "/metrics" else 200}


@pytest.mark.parametrize("path", ASKED)
def test_the_same_questions_show_an_unrestricted_key_the_secrets(worlds, path):
    assert first_leak(told for told in replies(worlds[0], "admin", path) if told[1] == 200)


@pytest.mark.parametrize("path", [*ASKED, STREAM])
def test_without_a_grant_to_read_nothing_is_told(worlds, path):
    statuses = [request(worlds[0], role, path).status_code for role in (None, "wrong", "engine")]
    assert statuses == [401, 401, 403]


@pytest.mark.parametrize("path", sorted(NO_DATA))
def test_what_needs_no_key_holds_no_data(worlds, path):
    with_secrets, without = (list(replies(served, None, path)) for served in worlds)
    assert with_secrets == without
    assert (with_secrets[0][1], first_leak(with_secrets)) == (200, None)


def streamed(served, secrets, roles):
    """What each role's stream gives while the news comes. An id is its log's random name and a count."""
    with httpx.Client(base_url=served.listen(), trust_env=False) as client, ExitStack() as stack:
        opened = [stack.enter_context(client.stream("GET", STREAM, headers=bearer(role))) for role in roles]
        served.send(news(secrets))
        texts = {}
        for role, reply in zip(roles, opened, strict=True):
            texts[role] = ""
            for line in reply.iter_lines():
                texts[role] += re.sub(r"^id: \w+", "id: ", line) + "\n"
                if '"kind":"write"' in line and "shop.last" in line:
                    break
        return texts


def test_the_change_stream_tells_of_no_hidden_change(tmp_path):
    roles = *RESTRICTED, "admin"
    with world(tmp_path / "a", True) as one, world(tmp_path / "b", False) as other:
        with_secrets, without = streamed(one, True, roles), streamed(other, False, roles)
    assert SECRET in with_secrets["admin"]
    for role in RESTRICTED:
        assert SECRET not in with_secrets[role]
        assert with_secrets[role] == without[role]
        assert '"change":"removed"' in with_secrets[role]
    assert (tmp_path / "a" / "audit.jsonl").read_text().count(STREAM) == len(roles)


def test_without_redaction_these_tests_find_leaks(tmp_path, monkeypatch):
    for topic in redaction._BY_TOPIC:
        monkeypatch.setitem(redaction._BY_TOPIC, topic, lambda _, record: record)
    # The reader also filters the names that it takes from an index.
    monkeypatch.setattr(Grants, "level", lambda *_: Level.DETAILS)
    with world(tmp_path, True) as served:
        sealed = {path for path in ASKED if not first_leak(replies(served, "denying", path))}
        assert SECRET in streamed(served, True, ["denying"])["denying"]
    # These are refused whole, not redacted.
    assert sealed == {"/metrics", "/api/v1/dead-letters", "/api/v1/refused-pushes"}
