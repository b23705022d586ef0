"""OAUTHBEARER on a real broker, which checks the signatures of a stand-in provider, and the shape of MSK's tokens."""

import os
import subprocess
import sys
import time
from pathlib import Path
from types import SimpleNamespace

import pytest

from streamlineage.errors import KafkaUnavailableError, StreamlineageError
from streamlineage.kafka.cluster import Cluster
from streamlineage.kafka.tokens import callback_source
from streamlineage.local.broker import LocalBroker, free_port
from tests.notify.receiver import LocalWebhook
from tests.notify.test_on_kafka import Notifier, configure
from tests.processor.state import LEAVES_SOON
from tests.support.events import complete, encode
from tests.support.installation import Installation
from tests.support.jvm import compiled
from tests.support.kafka import BROKER_PROPERTIES
from tests.support.provider import AUDIENCE, ENGINE, SECRET, StandInProvider
from tests.support.waiting import wait_for

TOKEN_SECONDS = 10
MADE_UP_AWS = {
    "AWS_ACCESS_KEY_ID": "MADEUP",
    "AWS_SECRET_ACCESS_KEY": SECRET,
    "AWS_EC2_METADATA_DISABLED": "true",
    **dict.fromkeys(["AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"], os.devnull),
}
FUNCTION = f"""
import time, httpx

def fetch(url):
    granted = httpx.post(url, data={{"grant_type": "client_credentials"}}, auth=("{ENGINE}", "{SECRET}")).json()
    return granted["access_token"], time.time() + granted["expires_in"] - 1
"""
USERS_PROGRAM = """
import os, sys, faust
from streamlineage import Emitter, edge_topic, faust_credentials
from streamlineage.kafka.cluster import kafka_variables

with Emitter(spool_dir="spool", wait_seconds=30).run("emitted", outputs=["db/emitted"]):
    pass
credentials = faust_credentials(kafka_variables())
brokers, prefix = os.environ["STREAMLINEAGE_BROKERS"], os.environ["STREAMLINEAGE_PREFIX"]
app = faust.App(f"{prefix}.app", broker=f"kafka://{brokers}", broker_credentials=credentials, stream_recovery_delay=0)

@app.agent(edge_topic(app, prefix=prefix))
async def until_emitted(changes):
    async for change in changes:
        if change.key.source_name == "emitted":
            os._exit(42)

app.main()
"""


@pytest.fixture(scope="module")
def kafka(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("tokens"), free_port()
    oauth, msk, controller = (f"127.0.0.1:{free_port()}" for _ in range(3))
    package = "org.apache.kafka.common.security.oauthbearer"
    with StandInProvider() as provider, pytest.MonkeyPatch.context() as patch:
        provider.seconds = TOKEN_SECONDS
        patch.setenv("JAVA_TOOL_OPTIONS", f"-Dorg.apache.kafka.sasl.oauthbearer.allowed.urls={provider.url}/keys")
        properties = {
            **BROKER_PROPERTIES,
            "listeners": f"PLAINTEXT://127.0.0.1:{port},OAUTH://{oauth},MSK://{msk},CONTROLLER://{controller}",
            "controller.quorum.voters": f"1@{controller}",
            "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,OAUTH:SASL_PLAINTEXT,MSK:SASL_PLAINTEXT,CONTROLLER:PLAINTEXT",  # noqa: E501
            "sasl.enabled.mechanisms": "OAUTHBEARER",
            "sasl.oauthbearer.jwks.endpoint.url": f"{provider.url}/keys",
            "sasl.oauthbearer.expected.audience": AUDIENCE,
            "sasl.oauthbearer.clock.skew.seconds": 0,
            # So a connection ends with its token.
            "connections.max.reauth.ms": 3_600_000,
        }
        for listener, handler in ("oauth", f"{package}.OAuthBearerValidatorCallbackHandler"), ("msk", "MskTokens"):
            start = f"listener.name.{listener}.oauthbearer.sasl"
            properties[f"{start}.server.callback.handler.class"] = handler
            properties[f"{start}.jaas.config"] = f"{package}.OAuthBearerLoginModule required;"
        plugins = [compiled("MskTokens", folder / "plugin")]
        with LocalBroker(folder / "broker", port, properties=properties, plugins=plugins) as broker:
            patch.undo()
            yield SimpleNamespace(unguarded=broker.address, oauth=oauth, msk=msk, provider=provider)


def oidc(provider, secret=SECRET):
    client = {"method": "oidc", "token.endpoint.url": f"{provider.url}/token", "client.id": ENGINE}
    return {f"sasl.oauthbearer.{name}": value for name, value in (client | {"client.secret": secret}).items()}


@pytest.fixture
def logged_in(kafka, tmp_path):
    """Returns an installation whose commands log in one way, while the test itself needs no login."""
    (tmp_path / "company_tokens.py").write_text(FUNCTION)
    logins = {
        "oidc": oidc(kafka.provider),
        "mistyped": oidc(kafka.provider, f"{SECRET}-typo"),
        "function": {"oauth.cb": "company_tokens:fetch", "sasl.oauthbearer.config": f"{kafka.provider.url}/token"},
        "msk": {"sasl.mechanism": "AWS_MSK_IAM", "aws.region": "eu-test-1"},
    }
    with Installation(Cluster(kafka.unguarded, tmp_path.name), tmp_path) as lineage:
        own = {name: text for name, text in lineage.environment.items() if not name.startswith("AWS_")}

        def log_in(way):
            settings = {"security.protocol": "SASL_PLAINTEXT", "sasl.mechanism": "OAUTHBEARER"} | logins[way]
            lineage.environment = (
                own | MADE_UP_AWS | {"STREAMLINEAGE_BROKERS": kafka.msk if way == "msk" else kafka.oauth}
            )
            for name, value in settings.items():
                lineage.environment["STREAMLINEAGE_KAFKA_" + name.upper().replace(".", "_")] = value
            return lineage

        yield log_in
    print(lineage.logs())


def event(name):
    return encode(complete(name, job=name, outputs=[name])).decode()


@pytest.mark.server
def test_every_client_logs_in_and_renews_its_token(logged_in):
    """A function's token takes the way through every client that MSK's takes. A provider's is librdkafka's own work."""
    worker = logged_in("function").worker("--partitions", "1", "--log-level", "debug").ready()
    serve = logged_in("function").server("serve", "serve", "--push-timeout", "30s")
    with LocalWebhook() as webhook:
        configure(logged_in("oidc"), only=webhook.url)
        notifier = Notifier(logged_in("oidc"), "--settle", "0", "--log-level", "debug").ready()
        serve.ready()
        time.sleep(TOKEN_SECONDS + 1)
        logged_in("oidc").command("publish", "-", input=event("published"))
        assert serve.post("/api/v1/lineage", event("pushed")) == 200
        wait_for(lambda: len(webhook.taken) == 2 == serve.metric("edges"), "both edges to reach both readers")
    assert notifier.stop() == 0
    assert worker.metric("restarts_total") == 0
    lineage = logged_in("function")
    assert '"workers":1' in lineage.command("status", "--format", "jsonl").stdout
    assert SECRET not in lineage.logs() + worker.get("/metrics")[1]
    assert "eyJ" not in lineage.logs()


@pytest.mark.server
def test_msk_s_tokens_serve_a_worker_a_rebuild_the_emitter_and_a_user_s_faust_app(logged_in):
    lineage = logged_in("msk")
    worker = lineage.worker("--partitions", "1", *LEAVES_SOON, "--log-level", "debug").ready()
    Path(lineage.directory, "app.py").write_text(USERS_PROGRAM)
    command = [sys.executable, "app.py", "worker", "--without-web"]
    done = subprocess.run(command, cwd=lineage.directory, env=lineage.environment, capture_output=True, timeout=90)
    assert done.returncode == 42, done.stderr.decode()
    assert worker.stop() == 0
    lineage.command("rebuild", "--yes")
    assert len(lineage.records("edges")) == 1
    assert SECRET not in lineage.logs()


@pytest.mark.server
def test_a_failed_login_names_its_cause_and_no_secret(logged_in):
    mistyped = logged_in("mistyped").worker("--log-level", "debug", name="mistyped")
    lineage = logged_in("msk")
    del lineage.environment["AWS_ACCESS_KEY_ID"], lineage.environment["AWS_SECRET_ACCESS_KEY"]
    keyless = lineage.worker(name="keyless")
    for worker, cause in (mistyped, "invalid_client"), (keyless, "no token from AWS IAM: there are no AWS credentials"):
        wait_for(lambda worker=worker: "(trying again)" in worker.log, "a try")
        assert "cannot log in" in worker.get("/readyz")[1]
        assert cause in worker.get("/readyz")[1]
    assert SECRET not in lineage.logs()


def test_the_region_is_read_from_the_brokers_names():
    msk = {"sasl.mechanism": "AWS_MSK_IAM"}
    named = callback_source("", msk | {"aws.region": "eu-test-1"})
    for host in "b-1.shop.abc.c2.kafka.eu-test-1", "boot-abc.c2.kafka-serverless.eu-test-1":
        assert callback_source(f"{host}.amazonaws.com:9098", msk) is named
    assert Cluster(settings=msk | {"aws.region": "eu-test-1"}).client_settings["security.protocol"] == "SASL_SSL"
    with pytest.raises(StreamlineageError, match=r"needs the Kafka setting aws\.region"):
        callback_source("kafka:9092", msk)


def test_a_function_is_asked_seldom_and_its_failure_is_masked():
    asked = []

    def function(config):
        asked.append(config)
        if config:
            raise RuntimeError(f"refused client_secret={SECRET}")
        return "token", time.time() + 600

    assert {callback_source("", {"oauth_cb": function}).token().value for _ in range(3)} == {"token"}
    assert asked == [None]
    with pytest.raises(KafkaUnavailableError, match=r"RuntimeError: refused client_secret=\*\*\*$"):
        callback_source("", {"oauth_cb": function, "sasl.oauthbearer.config": "fail"}).token()
    with pytest.raises(StreamlineageError, match="must be MODULE:FUNCTION: No module named 'absent'"):
        callback_source("", {"oauth.cb": "absent:fetch"})


def test_kerberos_says_what_it_needs():
    with pytest.raises(StreamlineageError, match="for Kerberos, confluent-kafka must be built from source"):
        Cluster(f"127.0.0.1:{free_port()}", settings={"security.protocol": "SASL_PLAINTEXT"}).producer()
