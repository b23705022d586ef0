import base64
import ssl

import pytest
import trustme

from streamlineage.errors import StreamlineageError
from streamlineage.harvest.kafka.connect import client
from streamlineage.harvest.kafka.connect.client import ConnectClient
from streamlineage.local.broker import free_port
from tests.harvest.kafka.services import answering

INFO = {"type": "source", "config": {"connector.class": "JdbcSource", "connection.password": "hunter2", "x": None}}


@pytest.fixture
def connect(monkeypatch):
    monkeypatch.setattr(client, "_PAUSES_SECONDS", (0.001, 0.001))
    routes = {
        "/": {"kafka_cluster_id": "ours"},
        "/connectors": {"a/b": {"info": INFO}},
        "/connectors/a%2Fb/topics": {"a/b": {"topics": ["t"]}},
        "/connectors/a%2Fb/tasks": [{"config": {"tables": '"s"."a","s"."b"'}}],
    }
    with answering(routes) as service:
        yield service


def test_it_logs_in_and_waits_out_a_rebalance(connect):
    connect.routes["/connectors"] = 409, 503, connect.routes["/connectors"]
    asking = ConnectClient(connect.url.replace("//", "//me:hunter2@") + "/")
    [found] = asking.connectors("ours")
    assert (found.name, found.topics, found.parts) == ("a/b", {"t"}, {'"s"."a"', '"s"."b"'})
    assert asking.address == connect.url
    assert {login for _, login in connect.requests} == {f"Basic {base64.b64encode(b'me:hunter2').decode()}"}


@pytest.mark.parametrize("topics", [403, 404, {}])
def test_an_old_connect_lists_only_names_and_no_topics(connect, topics):
    connect.routes |= {"/connectors": ["a/b", "deleted"], "/connectors/a%2Fb": INFO, "/connectors/a%2Fb/topics": topics}
    assert [(each.name, each.topics) for each in ConnectClient(connect.url).connectors("ours")] == [("a/b", set())]


@pytest.mark.parametrize(
    ("routes", "said"),
    [
        ({"/": {"kafka_cluster_id": "theirs"}}, "another Kafka cluster"),
        ({"/": 401}, "with 401: check --connect-user"),
        ({"/connectors": 500}, "with 500"),
        ({"/connectors": 404}, "with 404"),
        ({"/connectors": 302}, "with 302"),
        ({"/connectors": {"a": {"info": {"config": "hunter2"}}}}, "as Connect does"),
    ],
)
def test_an_error_names_its_cause_and_quotes_no_answer(connect, routes, said):
    connect.routes |= routes
    with pytest.raises(StreamlineageError, match=said) as raised:
        ConnectClient(connect.url, "me", "hunter2").connectors("ours")
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    "url", ["connect:8083", "http://me:1/hunter2@{}", "http://{}?password=hunter2", "http://me:hunter2@{}"]
)
def test_a_wrong_address_is_told_without_its_password(connect, url):
    with pytest.raises(StreamlineageError, match="--connect") as raised:
        ConnectClient(url.format(f"127.0.0.1:{free_port()}")).connectors(None)
    assert "hunter2" not in str(raised.value)


def test_tls_with_a_private_authority_and_a_client_certificate(connect, tmp_path):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.configure_trust(tls)
    tls.verify_mode = ssl.CERT_REQUIRED
    authority.cert_pem.write_to_path(trusted := tmp_path / "ca.pem")
    authority.issue_cert("harvester").private_key_and_cert_chain_pem.write_to_path(own := tmp_path / "own.pem")
    with answering(connect.routes, tls=tls) as service:
        assert len(ConnectClient(service.url, authority=trusted, certificate=own).connectors("ours")) == 1
        with pytest.raises(StreamlineageError, match="check --connect-ca"):
            ConnectClient(service.url, certificate=own).connectors("ours")
    with pytest.raises(StreamlineageError, match="cannot load"):
        ConnectClient(service.url, authority=tmp_path / "absent")
