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
