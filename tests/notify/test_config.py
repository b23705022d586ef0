import os

import pytest
from click.testing import CliRunner

from streamlineage.cli import options
from streamlineage.cli.main import streamlineage
from streamlineage.errors import StreamlineageError
from streamlineage.kafka.aiokafka_login import aiokafka_login
from streamlineage.notify import worker
from tests.support.installation import DATA

URL = "http://127.0.0.1/hush-hush"
RULE = '[[notify.rules]]\non = "run.failed"\nto = "main"\n'
WEBHOOK = f'[notify.webhooks.main]\nurl = "{URL}"\n'


@pytest.fixture
def started_with(tmp_path, monkeypatch):
    """The settings and receivers that the command would start with."""
    for name in [name for name in os.environ if name.startswith("STREAMLINEAGE_")]:
        monkeypatch.delenv(name)
    calls = []
    monkeypatch.setattr(worker, "run_notifier", lambda *arguments: calls.append(arguments))
    monkeypatch.setattr(options, "configure_logging", lambda *_: None)
    monkeypatch.setattr("signal.signal", lambda *_: None)

    def start(text, **variables):
        (tmp_path / "file.toml").write_text(text)
        arguments = ["notify", "--config", str(tmp_path / "file.toml")]
        CliRunner().invoke(streamlineage, arguments, env=variables, catch_exceptions=False)
        return calls[0]

    return start


def test_the_example_takes_its_secrets_from_variables(started_with):
    settings, receivers = started_with(
        (DATA.parents[1] / "examples" / "streamlineage.toml").read_text(),
        STREAMLINEAGE_WEBHOOK_CHAT_URL=URL,
        STREAMLINEAGE_WEBHOOK_CATALOG_URL=URL,
        STREAMLINEAGE_WEBHOOK_CATALOG_SECRET="whsec_" + "YWFh" * 8,
    )
    assert [(each.format, each.url, each.key) for each in receivers] == [
        ("slack", URL, b""),
        ("signed", URL, b"a" * 24),
    ]
    assert settings.settle.total_seconds() == 1800
    assert "hush-hush" not in repr((settings, receivers))


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (WEBHOOK, "there are no rules"),
        (RULE, "rule 1 goes to main, which is not the name of a webhook"),
        (WEBHOOK + RULE.replace("main", URL), "rule 1 goes to an address"),
        (WEBHOOK + RULE.replace("run.failed", "failed"), "'dataset.dropped', 'run.failed'"),
        (WEBHOOK + RULE + "names = []", "names: give at least one"),
        (WEBHOOK + RULE + "name = 'a'", "rules.0.name"),
        (WEBHOOK.replace("main", "Main") + RULE, "lower-case letters"),
        ("[notify.webhooks.main]\n" + RULE, "set STREAMLINEAGE_WEBHOOK_MAIN_URL"),
        (WEBHOOK.replace("http:", "ftp:") + RULE, "is not of the form"),
        (WEBHOOK.replace("1/", "1:port/") + RULE, "is not of the form"),
        (WEBHOOK + "format = 'signed'\n" + RULE, "set STREAMLINEAGE_WEBHOOK_MAIN_SECRET"),
        (WEBHOOK + "format = 'signed'\nsecret = 'hush-hush'\n" + RULE, "bytes in base64"),
        (WEBHOOK + "secret = 'hush-hush'\n" + RULE, "would not use"),
        (WEBHOOK + "timeout = 0\n" + RULE, "timeout"),
    ],
)
def test_a_mistake_is_named_without_the_secrets(started_with, text, problem):
    with pytest.raises(StreamlineageError, match=problem) as caught:
        started_with(text)
    assert "hush-hush" not in str(caught.value)


@pytest.mark.parametrize(
    ("kafka", "problem"),
    [
        ({"security.protocol": "sasl_plaintext", "sasl.mechanism": "OAUTHBEARER"}, "needs .*method=oidc"),
        ({"security.protocol": "sasl_plaintext"}, "cannot log in with GSSAPI"),
        ({"security.protocol": "ssl", "ssl.keystore.location": "a.p12"}, "cannot use ssl.keystore.location"),
        ({"security.protocol": "ssl", "ssl.ca.location": "missing.pem"}, "cannot load"),
    ],
)
def test_a_login_that_faust_cannot_make_is_refused(kafka, problem):
    with pytest.raises(StreamlineageError, match=problem):
        aiokafka_login(kafka)
