"""Confluent's framing, read by Confluent's own deserializers. The registry is a stand-in, and Kafka is real."""

import json
import ssl
from contextlib import closing

import pytest
import trustme
from confluent_kafka.schema_registry import Schema
from confluent_kafka.schema_registry.avro import AvroDeserializer
from confluent_kafka.schema_registry.json_schema import JSONDeserializer
from confluent_kafka.serialization import MessageField, SerializationContext
from pydantic import ValidationError

from streamlineage import EdgeSubscriber, StreamlineageError, UnknownFormatError
from streamlineage.errors import RegistryUnavailableError
from streamlineage.kafka.cluster import Cluster
from streamlineage.kafka.follow import snapshot
from streamlineage.kafka.offsets import first_offsets, stable_offsets
from streamlineage.kafka.peek import records_between
from streamlineage.kafka.registry import Registry
from streamlineage.processor.layout import prepare_layout
from streamlineage.records.codecs import decode
from streamlineage.records.keys import GRAPH, MODELLED
from streamlineage.settings import Settings
from tests.notify.receiver import LocalWebhook
from tests.notify.test_on_kafka import Notifier, configure
from tests.subscriber.test_examples import FAUST, running
from tests.support.events import complete, dataset, encode, input_field
from tests.support.installation import replayed
from tests.support.provider import ENGINE, SECRET, StandInProvider
from tests.support.registry import LOGIN, StandInRegistry
from tests.support.waiting import wait_for

CLIENT = {"basic.auth.user.info": LOGIN, "retries.wait.ms": "1"}
EVENTS = [complete("r1", inputs=["a"], outputs=[dataset("b", schema=["y"], columns={"y": [input_field("a", "x")]})])]
FRAMED_EVENT = b"\0\0\0\0\x07" + encode(EVENTS[0])


@pytest.fixture
def registry():
    with StandInRegistry() as stand_in:
        yield stand_in


def as_confluent_reads(cluster, topic, deserialize):
    """The current values of a topic, as a consumer with no code of ours gets them."""
    name = cluster.topic(topic)
    partitions = [(name, number) for number in cluster.partitions(name)]
    with closing(cluster.reader()) as reader:
        messages = records_between(reader, first_offsets(cluster, partitions), stable_offsets(cluster, partitions))
        latest = {message.key(): message.value() for message in messages}
    context = SerializationContext(name, MessageField.VALUE)
    return {key: deserialize(value, context) for key, value in latest.items() if value}


def test_a_worker_waits_for_the_registry_and_then_every_reader_takes_its_framing(lineage, registry, tmp_path):
    registry.is_down, cluster = True, lineage.cluster
    lineage.environment["STREAMLINEAGE_REGISTRY_BASIC_AUTH_USER_INFO"] = LOGIN
    worker = lineage.worker(
        "--schema-registry", registry.url, "--registry", "retries.wait.ms=1", "--log-level", "debug"
    )
    wait_for(lambda: f"the Schema Registry at {registry.url}" in worker.get("/readyz")[1], "the worker to wait")
    lineage.publish([*EVENTS, FRAMED_EVENT])
    assert (worker.get("/healthz")[0], lineage.records("edges")) == (200, {})
    registry.is_down = False
    lineage.settle()

    assert registry.subjects.keys() == {f"{cluster.topic(topic)}-value" for topic in MODELLED}
    deserialize = AvroDeserializer(Registry(registry.url, CLIENT).client)
    theirs = {topic: as_confluent_reads(cluster, topic, deserialize) for topic in (*GRAPH, "dead-letters")}
    assert all(theirs.values())
    [letter] = theirs["dead-letters"].values()
    assert (letter["reason"], "a Schema Registry's framing (schema id 7)" in letter["message"]) == ("not-json", True)

    # From here on nobody needs the registry: neither a worker that has started, nor any reader of ours.
    registry.is_down = True
    assert {topic: snapshot(cluster, topic) for topic in theirs} == theirs
    assert lineage.graph() == replayed(EVENTS)
    with EdgeSubscriber(cluster.brokers, prefix=cluster.prefix) as subscriber:
        assert len(subscriber.snapshot()) == 2
    with LocalWebhook() as webhook, running(FAUST, cluster, tmp_path) as example:
        configure(lineage, only=webhook.url)
        Notifier(lineage, "--settle", "0").ready()
        lineage.process([complete("r2", 5, inputs=["a", "later"], outputs=["b"])])
        example.wait_for("added 'later'")
        wait_for(lambda: webhook.taken, "the notification")
    assert "later" in json.dumps(webhook.taken)
    assert "hush-hush" not in lineage.logs() + worker.get("/metrics")[1]


def test_a_rebuild_frames_a_graph_and_takes_the_framing_off_only_when_told(lineage, registry):
    lineage.publish(EVENTS)
    lineage.rebuild()
    count, given = sum(map(len, lineage.graph().values())), {"schema_registry": registry.url, "registry": CLIENT}
    client = Registry(registry.url, CLIENT).client
    # Its deserializer of JSON checks each value against the schema.
    for value_format, deserialize in (
        ("json", JSONDeserializer(None, schema_registry_client=client)),
        ("avro", AvroDeserializer(client)),
    ):
        assert lineage.rebuild(value_format=value_format, **given).changes.total() == count
        for topic in GRAPH:
            assert as_confluent_reads(lineage.cluster, topic, deserialize) == snapshot(lineage.cluster, topic)
        assert lineage.rebuild(**given).changes.total() == 0
    with pytest.raises(StreamlineageError, match="framed for a Schema Registry: give --schema-registry"):
        lineage.rebuild()
    assert lineage.rebuild(value_format="json").changes.total() == count
    assert as_confluent_reads(lineage.cluster, "edges", lambda value, _: json.loads(value))
    assert lineage.graph() == replayed(EVENTS)


def test_schemas_that_are_registered_need_no_right_to_write_and_an_id_never_changes_its_meaning(cluster, registry):
    def start(**more):
        given = {"schema_registry": registry.url, "registry": CLIENT, "partitions": 1}
        return prepare_layout(Settings(brokers=cluster.brokers, prefix=cluster.prefix, **given, **more))

    registry.is_read_only = True
    with pytest.raises(StreamlineageError, match=r"refused to register \S+-value: 403 User is denied") as refusal:
        start()
    assert not isinstance(refusal.value, RegistryUnavailableError)
    registry.is_read_only = False
    start()
    registry.is_read_only = True
    assert start().encoders.keys() == set(MODELLED)

    registry.schemas, registry.subjects, registry.is_read_only = {}, {}, False
    with pytest.raises(StreamlineageError, match="if the registry was replaced"):
        start(avro_schemas="first")


def test_an_id_is_of_one_installation_alone():
    value = b"\0\0\0\0\x09\x02"
    assert Cluster().schema_ids.lacks_any([("edges", value)])
    with pytest.raises(UnknownFormatError, match="Schema Registry id 9, which was not found in the schemas topic"):
        decode(Cluster().schema_ids.unframed("edges", value))


def test_tls_and_a_wrong_password_are_explained_without_it(tmp_path):
    def register(**settings):
        schema = Schema('"string"', "AVRO")
        return Registry(secure.url, CLIENT | settings).ask(
            "register", lambda client: client.register_schema("a", schema)
        )

    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    trusting = {"ssl.ca.location": str(tmp_path / "ca.pem")}
    with StandInRegistry(tls) as secure:
        assert register(**trusting) == 1
        with pytest.raises(RegistryUnavailableError, match=r"certificate verify failed.*ssl\.\* settings"):
            register()
        # The stand-in quotes the header, as a proxy might.
        with pytest.raises(StreamlineageError, match=r"401 Unauthorized: Basic \*\*\*; check its basic"):
            register(**trusting, **{"basic.auth.user.info": "lineage:typo"})
        for settings, problem in [
            ({"ssl.ca.location": str(tmp_path / "absent")}, "cannot load"),
            ({"timeout": "soon"}, "timeout must be a whole number"),
            ({"pasword": "x"}, "Unrecognized properties: pasword"),
        ]:
            with pytest.raises(StreamlineageError, match=problem):
                register(**settings)


def test_a_registry_takes_a_provider_s_token(registry):
    def register(secret):
        client = {"client.id": ENGINE, "client.secret": secret, "scope": "schemas", "credentials.source": "OAUTHBEARER"}
        settings = {f"bearer.auth.{name}": value for name, value in client.items()}
        settings |= {"bearer.auth.issuer.endpoint.url": f"{provider.url}/token", "max.retries": "0"}
        schema = Schema('"string"', "AVRO")
        return Registry(registry.url, settings).ask("register", lambda client: client.register_schema("a", schema))

    with StandInProvider() as provider:
        assert register(SECRET) == 1
        with pytest.raises(RegistryUnavailableError, match="invalid_client"):
            register("typo")


@pytest.mark.parametrize("url", ["https://lineage:hush-hush@registry", "registry:8081"])
def test_an_address_with_a_password_or_without_a_scheme_is_refused(url):
    with pytest.raises(ValidationError, match="give") as caught:
        Settings(schema_registry=url)
    assert "hush-hush" not in str(caught.value)
