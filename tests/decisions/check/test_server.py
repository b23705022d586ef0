"""`--server`, against the real application of `serve` on a loopback port."""

import gzip
import json
import socket
from pathlib import Path
from threading import Timer

import pytest

from streamlineage.access.keys import hash_of
from tests.decisions.check.checking import copier
from tests.support.events import WAREHOUSE, complete
from tests.support.serving import Served

EVENTS = [
    copier("ltv", "orders", WAREHOUSE, "amount"),
    copier("secret", "orders", WAREHOUSE, "amount"),
    complete("r", job="fan", inputs=["hub"], outputs=[f"out{number}" for number in range(1100)]),
]
ROLES = {"ci": {"details": "*"}, "analyst": {"details": "*", "hide": "secret*"}, "engine": {"push": True}}
KEYS = {role: {"role": role, "hash": hash_of(f"slk_{role}")} for role in ROLES}
CHECK = ["check", "sql", "drop.sql", "--namespace", WAREHOUSE, "--dialect", "sqlite"]
pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    with Served(tmp_path_factory.mktemp("served"), EVENTS, roles=ROLES, keys=KEYS) as served:
        served.listen()
        yield served


@pytest.fixture
def ask(served, command, monkeypatch):
    Path("drop.sql").write_text("alter table orders drop column amount")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")

    def ask(*words, key="slk_ci", server=served.url):
        monkeypatch.setenv("STREAMLINEAGE_API_KEY", key)
        return command(*words, "--server", server)

    return ask


@pytest.mark.parametrize(
    "words",
    [
        CHECK,
        [*CHECK, "--exclude", "ltv*"],
        ["impact", "orders", "--column", "amount", "--active-within", "90m", "--fail-on", "certain"],
        ["impact", "hub", "--exclude", "out7", "--fail-if-affected"],
    ],
)
def test_a_server_gives_the_whole_answer_that_the_events_give(ask, command, words):
    remote = ask(*words, "--format", "json")
    local = command(*words, "--format", "json", "--from", "-", input="\n".join(map(json.dumps, EVENTS)))
    assert (remote.exit_code, local.exit_code) == (3, 3)
    assert json.loads(remote.stdout) == json.loads(local.stdout)


def test_a_server_says_what_time_a_run_stood_for(ask, command):
    words = "impact", "hub", "--at", "fan@r", "--format", "json"
    remote, local = ask(*words), command(*words, "--from", "-", input="\n".join(map(json.dumps, EVENTS)))
    assert remote.stderr == f"as of {EVENTS[-1]['eventTime']}\n"
    assert remote.stderr in local.stderr
    assert json.loads(remote.stdout)["subject"] == json.loads(local.stdout)["subject"]


def test_a_role_sees_its_part_and_the_check_is_audited_as_a_read(ask, served):
    told = ask(*CHECK, key="slk_analyst").stdout
    assert ("ltv" in told, "secret" in told, "Your role may hide" in told) == (True, False, True)
    entry = json.loads((served.settings.state_dir / "audit.jsonl").read_text().splitlines()[-1])
    assert (entry["key"], entry["route"], entry["outcome"]) == ("analyst", "/api/v1/check", "read")


def test_a_failure_is_no_answer_and_tells_no_key(ask, served):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        failures = {
            "cannot ask": ask(*CHECK, server=f"http://127.0.0.1:{unused.getsockname()[1]}"),
            "401: .*STREAMLINEAGE_API_KEY": ask(*CHECK, key="slk_wrong"),
            "403": ask(*CHECK, key="slk_engine"),
            "characters that no key has": ask(*CHECK, key="slk_a\nb"),
            "no route check": ask(*CHECK, server=f"{served.url}/elsewhere"),
            "404: there is no dataset 'ordres'": ask("impact", "ordres"),
        }
    for pattern, done in failures.items():
        assert (done.exit_code, done.stdout) == (1, "")
        assert "slk_" not in str(done.exception)
        with pytest.raises(Exception, match=pattern):
            raise done.exception
    misused = ask(*CHECK, "--from", "x"), ask(*CHECK, server="lineage"), ask(*CHECK, server="http://a:slk_ci@127.0.0.1")
    assert [(done.exit_code, "slk_" in done.stderr) for done in misused] == [(2, False)] * 3


def test_a_server_that_is_catching_up_is_asked_again(ask, served):
    served.waiting_for = "catching up"
    Timer(0.5, setattr, [served, "waiting_for", None]).start()
    assert ask(*CHECK).exit_code == 3


def test_a_body_that_is_no_branch_is_refused(served):
    def status(content, **headers):
        return served.client.post(
            "/api/v1/check", content=content, headers={"Authorization": "Bearer slk_ci"} | headers
        )

    bodies = b"", b"\xff", b"[]", b'{"dialect": "sql server"}', b'{"dialect": "postgres", "tables": [{"name": 1}]}'
    assert [status(body).status_code for body in bodies] == [422] * 5
    assert [status(body).status_code for body in (b'{"dialect": "none"}', b'{"dialect": "postgres"}')] == [400] * 2
    assert status(gzip.compress(bytes(65 << 20), 1), **{"Content-Encoding": "gzip"}).status_code == 413


def test_a_server_without_keys_checks_only_for_localhost(tmp_path):
    branch = {"dialect": "postgres", "tables": [{"name": [WAREHOUSE, "orders"], "is_gone": True}]}
    with Served(tmp_path, EVENTS[:1]) as served:
        replies = [
            served.client.post("/api/v1/check", json=branch, headers={"Host": host}) for host in ("localhost", "x")
        ]
    assert [reply.status_code for reply in replies] == [200, 403]
