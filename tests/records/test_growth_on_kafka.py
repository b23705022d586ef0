"""A later release writes, and this one reads. Each reader is a process of its own, so none has learnt a schema yet."""

import json
from contextlib import ExitStack

import pytest

from streamlineage import EdgeSubscriber, KafkaUnavailableError, UnknownFormatError
from streamlineage.kafka.follow import Follower, snapshot
from streamlineage.kafka.meta import LAYOUT, read_meta, write_meta
from streamlineage.kafka.publish import Publisher
from streamlineage.processor.layout import prepare_layout
from streamlineage.processor.rebuilding.switching import rebuild
from streamlineage.records.keys import encode_key
from tests.notify.receiver import LocalWebhook
from tests.notify.test_on_kafka import Notifier, configure
from tests.records.test_schemas import FIRST_FINGERPRINTS
from tests.subscriber.test_examples import FAUST, PLAIN, running
from tests.support.edge_writer import EdgeWriter, edge_key, edge_value
from tests.support.events import SCHEDULER, complete
from tests.support.waiting import wait_for

EDGE_FINGERPRINTS = """
import json, sys
from streamlineage.processor.layout import prepare_layout
from streamlineage.records.codecs import decode
from streamlineage.settings import Settings
edge = decode(sys.stdin.buffer.read(), "edges")
for schemas in sys.argv[3:]:
    settings = Settings(brokers=sys.argv[1], prefix=sys.argv[2], value_format="avro", avro_schemas=schemas)
    print(prepare_layout(settings).encoders["edges"](edge)[2:10].hex())
"""


def test_every_reader_takes_a_schema_that_appears_while_it_runs(lineage, later, tmp_path):
    settings = lineage.settings.model_copy(update={"partitions": 1})
    prepare_layout(settings)
    with ExitStack() as stack:
        hook = stack.enter_context(LocalWebhook())
        configure(lineage, hook=hook.url)
        examples = []
        for name, arguments in ("plain", PLAIN), ("faust", FAUST):
            (tmp_path / name).mkdir()
            examples.append(stack.enter_context(running(arguments, lineage.cluster, tmp_path / name)))
        serve, notifier = lineage.server("serve", "serve"), Notifier(lineage, "--settle", "0s")
        serve.ready(), notifier.ready(), examples[0].wait_for("caught up")

        lineage.worker("--value-format", "avro", program=later.program)
        lineage.process([complete("r1", 5, inputs=["a"])])
        for example in examples:
            example.wait_for("added 'a'")
        wait_for(lambda: serve.metric("edges") == 1, "serve to see the edge")
        wait_for(lambda: len(hook.requests) == 1, "the notification")
        assert len(lineage.command("edges", "--format", "jsonl").stdout.splitlines()) == 1
        [edge] = snapshot(lineage.cluster, "edges").values()
        assert (edge["later_weight"], edge["source"]["later_labels"]) == (7, ["new"])

        # These two keep values on disk, in the later release's schemas.
        wait_for(lambda: serve.metric("runs") == 1, "serve to see the run")
        assert serve.stop() == notifier.stop() == 0
        serve, notifier = lineage.server("serve", "serve"), Notifier(lineage)
        status, text = serve.ready().get(f"/api/v1/runs?namespace={SCHEDULER}&name=load")
        assert (status, '"r1"' in text) == (200, True), text
        notifier.ready()


def test_a_graph_of_the_first_release_keeps_its_schemas_until_the_operator_chooses(lineage, later):
    cluster, first = lineage.cluster, FIRST_FINGERPRINTS["edges"]
    settings = lineage.settings.model_copy(update={"partitions": 1})

    def written(*choices):
        arguments = ("-c", EDGE_FINGERPRINTS, cluster.brokers, cluster.prefix, *choices)
        return later.python(*arguments, input=json.dumps(edge_value("a"))).split()

    assert prepare_layout(settings).generation == 2
    [newest, chosen] = written("auto", "first")
    assert newest != first == chosen
    assert {encode_key(first), encode_key(newest)} <= snapshot(cluster, "schemas").keys()

    # All that a8a7b31 records.
    write_meta(cluster, LAYOUT, {name: read_meta(cluster)[LAYOUT][name] for name in ("topics", "rules")})
    assert prepare_layout(settings).generation == 1
    assert written("auto", "newest") == [first, newest]
    rebuild(settings, False, lambda doing, left: None)
    assert prepare_layout(settings).generation == 2
    assert written("auto") == [first]

    # Without its layout, a graph may be any release's.
    with Publisher(cluster) as publisher:
        publisher.send(cluster.topic("edges"), None, "a test", key=encode_key(*edge_key("a")))
        publisher.send(cluster.topic("meta"), None, "a test", key=LAYOUT)
    assert prepare_layout(settings).generation == 1
    assert read_meta(cluster)[LAYOUT]["avro_schemas"] == "first"


def test_a_schema_that_kafka_does_not_hold_is_named(cluster):
    EdgeWriter(cluster, partitions=1).send(encode_key(*edge_key("a")), b"\xc3\x01" + bytes(range(1, 12))).commit()
    with (
        EdgeSubscriber(cluster.brokers, prefix=cluster.prefix) as subscriber,
        pytest.raises(UnknownFormatError, match=r"offset 0: .* 0102030405060708, which was not found in the schemas"),
    ):
        subscriber.snapshot()


def test_a_batch_waits_while_its_schema_cannot_be_fetched(cluster, monkeypatch):
    attempts = []

    def fetch(_):
        attempts.append(follower.positions)
        if len(attempts) < 3:
            raise KafkaUnavailableError("Kafka is away")

    monkeypatch.setattr("streamlineage.kafka.follow.fetch_schemas", fetch)
    writer = EdgeWriter(cluster, partitions=1)
    with Follower(cluster, ["edges"]) as follower:
        writer.send(b"key", b"\xc3\x01" + bytes(range(1, 12))).commit()
        assert [record.key for record in wait_for(follower.poll, "the record")] == [b"key"]
    assert attempts == [{("edges", 0): 0}] * 3
