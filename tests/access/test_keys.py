import json
import logging
import os
import shlex
import tomllib
from pathlib import Path

import click
import pytest
from click.testing import CliRunner

from streamlineage.access.keys import Keyring, UnknownCallerError, hash_of
from streamlineage.cli.main import streamlineage
from tests.support.events import WAREHOUSE, complete, described, encode

HASH = hash_of("slk_known")
ROLE = "[roles.r]\npush = true\n"


@pytest.fixture
def call(monkeypatch, tmp_path):
    """`serve` stops short of serving, and returns its settings."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(logging.root, "handlers", [])
    monkeypatch.setattr("signal.signal", lambda *_: None)
    for name in [name for name in os.environ if name.startswith("STREAMLINEAGE_")]:
        monkeypatch.delenv(name)
    served = []
    monkeypatch.setattr("streamlineage.server.service.run_server", lambda settings, *_: served.append(settings))

    def run(*arguments, **variables):
        done = CliRunner().invoke(streamlineage, arguments, env=variables, standalone_mode=False)
        done.keyring = Keyring(served[-1].keys, served.pop().roles) if served else None
        return done

    return run


def shown_key(done):
    return next(word for word in done.stderr.split() if word.startswith("slk_"))


def test_keys_appended_to_the_file_are_known_to_serve_and_the_file_holds_none(call):
    file, keys = Path("streamlineage.toml"), {}
    file.write_text('prefix = "shop"')
    for name in "air-flow", "spark":
        done = call("keys", "new", name, "--role", "engine")
        keys[name] = shown_key(done)
        file.write_text(file.read_text() + done.stdout)
    assert "slk_" not in file.read_text()
    assert tomllib.loads(file.read_text())["roles"] == {"engine": {"push": True}}
    keyring = call("serve").keyring
    assert [keyring.identify(f"Bearer {key}").key_name for key in keys.values()] == list(keys)
    assert "already a key named spark" in str(call("keys", "new", "spark").exception)


def test_variables_carry_the_earlier_keys_and_do_not_widen_a_role(call):
    variables, keys = {"STREAMLINEAGE_ROLES": '{"viewer": {}}'}, []
    for name, role in ("a", "producer"), ("b", "viewer"):
        done = call("keys", "new", name, "--role", role, "--format", "env", **variables)
        variables = dict(line.split("=", 1) for line in shlex.split(done.stdout))
        keys.append(shown_key(done))
    keyring = call("serve", **variables).keyring
    assert [keyring.identify(f"Bearer {key}").role.push for key in keys] == [True, False]


def test_json_gives_a_script_the_key_and_its_hash(call):
    made = json.loads(call("keys", "new", "a", "--format", "json").stdout)
    assert made == {"name": "a", "key": made["key"], "role": "producer", "hash": hash_of(made["key"])}
    assert isinstance(call("keys", "new", "a]\n[b").exception, click.BadParameter)


@pytest.mark.parametrize(
    ("file", "variable", "told"),
    [
        (f'{ROLE}[keys.a]\nrole = "r"\nhash = "slk_known"', "", "keys.a.hash: give sha256:"),
        (f'{ROLE}[keys.a]\nrole = "r"\nkey = "slk_known"', "", "keys.a.hash: Field required"),
        (f'{ROLE}[keys]\na = "slk_known"', "", "unknown setting a"),
        (f'{ROLE}[keys.a]\nrole = "typo"\nhash = "{HASH}"', "", "role typo, which is not among the roles (r)"),
        (f'{ROLE}[keys]\na = {{role="r", hash="{HASH}"}}\nb = {{role="r", hash="{HASH}"}}', "", "the same hash"),
        ("[roles.r]\npsuh = true", "", "roles.r.psuh"),
        ("", "slk_known", "STREAMLINEAGE_KEYS is wrong: keys: give a JSON object"),
    ],
)
def test_wrong_settings_stop_serve_without_repeating_a_key(call, file, variable, told):
    Path("streamlineage.toml").write_text(file)
    done = call("serve", STREAMLINEAGE_KEYS=variable)
    assert done.keyring is None
    assert told in str(done.exception)
    assert "slk_known" not in str(done.exception)


@pytest.mark.parametrize("header", [None, "", "Bearer", "Basic slk_known", "slk_known", f"Bearer {HASH}", "Bearer é"])
def test_only_the_key_itself_as_a_bearer_is_known(call, header):
    Path("streamlineage.toml").write_text(f'{ROLE}[keys.a]\nrole = "r"\nhash = "{HASH.upper()}"')
    keyring = call("serve").keyring
    assert keyring.identify("bearer  slk_known ").key_name == "a"
    with pytest.raises(UnknownCallerError):
        keyring.identify(header)


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "lineage.example.com"])
def test_serve_needs_keys_or_open_to_listen_beyond_loopback(call, host):
    refused = call("serve", "--http-host", host)
    assert refused.keyring is None
    assert "`streamlineage keys new`, or add --open" in str(refused.exception)
    assert call("serve", "--http-host", host, "--open").keyring.is_open
    assert all(call("serve", "--http-host", local).keyring for local in ("localhost", "::1", "127.0.0.2"))
    Path("streamlineage.toml").write_text(f'{ROLE}[keys.a]\nrole = "r"\nhash = "{HASH}"')
    assert not call("serve", "--http-host", host).keyring.is_open
    assert "keys are configured" in str(call("serve", "--http-host", host, "--open").exception)


def test_a_new_role_gets_only_what_it_is_granted(call):
    done = call("keys", "new", "a", "--role", "r", "--grant", "read", "--grant", "metrics")
    assert tomllib.loads(done.stdout)["roles"] == {"r": {"details": ["*"], "metrics": True}}
    Path("streamlineage.toml").write_text(done.stdout)
    assert "r exists" in str(call("keys", "new", "b", "--role", "r", "--grant", "push").exception)


def test_check_says_what_a_role_sees_and_why_and_warns_of_what_slips_through(call):
    Path("streamlineage.toml").write_text('[roles.r]\nexists = "db://*"\ndetails = "s3://*"\nhide = ["HR.*", "typo"]')
    path = described("hr/pay", "s3://lake", links=[(WAREHOUSE, "hr.pay")])
    Path("events.json").write_bytes(encode(complete("r1", inputs=["carts"], outputs=[path])))

    def verdicts(*arguments):
        done = call("keys", "check", "r", *arguments, "--format", "jsonl")
        return [tuple(json.loads(line).values())[1:] for line in done.stdout.splitlines()], done.stderr.splitlines()

    listed, warnings = verdicts("--from", "events.json")
    assert listed == [
        (WAREHOUSE, "carts", "exists", "exists db://*"),
        (WAREHOUSE, "hr.pay", "nothing", "hide HR.*"),
        ("s3://lake", "hr/pay", "details", "details s3://*"),
        ("sched", "load", "nothing", "no grant fits"),
    ]
    assert warnings == [
        "warning: `hide typo` fits no job or dataset",
        "warning: db://wh/hr.pay is under `hide HR.*`, but the same dataset is visible as s3://lake/hr/pay",
    ]
    assert verdicts("*pay", "--from", "events.json")[0] == listed[1:3]
    assert verdicts("/hr/pay/day=1", "--namespace", "S3A://Lake") == ([listed[2]], [])
    assert "the roles are: r" in str(call("keys", "check", "other").exception)
