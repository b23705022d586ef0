"""examples/flink on a real Flink session cluster, Kafka and worker. `make e2e-flink` runs it."""

import json
import time
from pathlib import Path

import pytest
import yaml
from confluent_kafka import Consumer, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, NewTopic

from tests.e2e.flink import running_flink
from tests.e2e.receiving import Received, open_destination, sent_events
from tests.support.waiting import wait_for

EXAMPLE = Path(__file__).parents[2] / "examples" / "flink"
SECONDS = 300
ROWS = {
    "orders.web": {"id": 1, "customer_id": 7},
    "orders.till": {"id": 2, "customer_id": 7},
    "orders.all": {"id": 3, "customer_id": 7},
    "customers": {"id": 7, "country": "DE"},
}
SINKS = "orders.enriched", "order.ids", "customer.ids", "nothing", "unchecked"
ENRICHING = {"orders.web > orders.enriched", "orders.till > orders.enriched", "customers > orders.enriched"}


@pytest.fixture(scope="module")
def enriched(brokers):
    """Makes the topics, and gives a function that lists the example's results."""
    client = {"bootstrap.servers": brokers}
    admin, producer = AdminClient(client), Producer(client)
    for made in admin.create_topics([NewTopic(name, 1) for name in (*ROWS, *SINKS)]).values():
        made.result()
    for topic, row in ROWS.items():
        producer.produce(topic, json.dumps(row))
    assert producer.flush(SECONDS) == 0
    consumer = Consumer(client | {"group.id": "results"})
    consumer.assign([TopicPartition("orders.enriched", 0, 0)])
    yield lambda count: sorted(json.loads(record.value())["id"] for record in consumer.consume(count, SECONDS))
    consumer.close()


def script(name, sources, sinks, statement, has_checkpoints=True):
    """Each table is given by its option for topics."""
    text = f"SET 'pipeline.name' = '{name}';\n" + "SET 'execution.checkpointing.interval' = '2s';\n" * has_checkpoints
    common = "'connector' = 'kafka', 'properties.bootstrap.servers' = 'localhost:9092', 'format' = 'json'"
    for table, option in sources.items():
        text += f"CREATE TABLE {table} (id INT) WITH ({common}, {option}, 'scan.startup.mode' = 'earliest-offset');\n"
    for table, topic in sinks.items():
        text += f"CREATE TABLE {table} (id INT) WITH ({common}, 'topic' = '{topic}');\n"
    return text + statement


COPY = "INSERT INTO x SELECT id FROM a;"
OTHERS = (
    script("looping", {"a": "'topic' = 'absent'"}, {"x": "nothing"}, COPY),
    script("unchecked", {"a": "'topic' = 'customers'"}, {"x": "unchecked"}, COPY, has_checkpoints=False),
    script(
        "both",
        {"a": r"'topic-pattern' = 'orders\.(web|till)'", "b": "'topic' = 'customers'", "c": "'topic' = 'orders.all'"},
        {"x": "order.ids", "y": "customer.ids"},
        "EXECUTE STATEMENT SET BEGIN INSERT INTO x SELECT id FROM a UNION ALL SELECT id FROM c; "
        "INSERT INTO y SELECT id FROM b; END;",
    ),
)


def wait_for_reports(lineage, job, at_work=True, count=1):
    """Until Flink has reported that often on the checkpoints of the job with this id."""

    def have_come():
        time.sleep(1)
        facets = [event["run"]["facets"] for event in sent_events(lineage)]
        reports = [
            each["checkpoints"] for each in facets if "checkpoints" in each and each["flink_job"]["jobId"] == job
        ]
        return sum(bool(report["completed"]) == at_work for report in reports) >= count

    wait_for(have_come, f"the checkpoints of {job}", SECONDS)


def edges_of(lineage, job):
    """Each dataset of the job, and whether its edge is observed."""
    ends = [(edge["source"]["name"], edge["target"]["name"], edge) for edge in lineage.records("edges").values()]
    return {
        source if edge["kind"] == "read" else target: bool(edge["observed"])
        for source, target, edge in ends
        if job == (target if edge["kind"] == "read" else source)
    }


@pytest.mark.parametrize(("transport", "is_detached"), [("kafka", True), ("http", False)])
def test_the_graph_is_what_the_jobs_do(lineage, tmp_path, enriched, transport, is_detached):
    destination = open_destination(lineage, transport)
    here = destination.in_place_of_the_examples
    settings = yaml.safe_load((EXAMPLE / "config.yaml").read_text())
    settings |= {"openlineage.flink.enableDetachedJobTracking": str(is_detached).lower()}
    settings |= {"openlineage.trackingIntervalInSeconds": 3}
    shop = here((EXAMPLE / "shop.sql").read_text())
    with running_flink(tmp_path / "flink", settings, here((EXAMPLE / f"{transport}.yml").read_text())) as flink:
        first = flink.run(shop)
        wait_for_reports(lineage, first)
        assert enriched(2) == [1, 2]
        assert Received(lineage).steps() == ENRICHING
        assert set(edges_of(lineage, "enrich-orders").values()) == {True}

        flink.cancel(first)
        second = flink.run(shop.replace("orders.web;orders.till", "orders.all"))
        assert enriched(1) == [3]
        wait_for_reports(lineage, second, count=3)
        flink.cancel(second)
        assert Received(lineage).steps() == {"orders.all > orders.enriched", "customers > orders.enriched"}
        # The rest does not depend on the transport or the listener.
        if not is_detached:
            return

        looping, unchecked, both = (flink.run(here(each)) for each in OTHERS)
        for job in looping, unchecked:
            wait_for_reports(lineage, job, at_work=False)
        wait_for_reports(lineage, both, count=2)
    received = Received(lineage)
    assert received.dead_letters == []
    assert edges_of(lineage, "looping") == {"absent": False, "nothing": False}
    assert edges_of(lineage, "unchecked") == {"customers": False, "unchecked": False}
    assert edges_of(lineage, "both") == dict.fromkeys(["customers", "orders.all", "order.ids", "customer.ids"], True)
    unpaired, pattern = received.job("both")["gaps"]
    assert ("sources" in unpaired, "pattern" in pattern) == (True, True)
