"""The clients' settings in the docs carry a 5 MB event."""

import random
import uuid

import pytest
from confluent_kafka import KafkaException
from openlineage.client import OpenLineageClient
from openlineage.client.event_v2 import Job, OutputDataset, Run, RunEvent, RunState
from openlineage.client.facet_v2 import sql_job
from openlineage.client.serde import Serde

from streamlineage.kafka.follow import Follower
from streamlineage.kafka.topics import INPUT, ensure_topics
from tests.support.documented import java_properties, python_transport
from tests.support.events import PRODUCER, at
from tests.support.installation import replayed
from tests.support.jvm import run_java

PYTHON_PAGES = "docs/send/engines/airflow.md", "docs/send/engines/dbt.md"
JAVA_PAGES = "docs/send/engines/spark.md", "examples/spark/kafka.conf", "docs/send/engines/flink.md"


@pytest.fixture
def topic(lineage):
    [name] = ensure_topics(lineage.settings, [lineage.cluster.topic(INPUT)])
    return name


@pytest.fixture(scope="module")
def event():
    """Random, so that it is well past 1 MB when compressed too."""
    job = Job("sched", "load", {"sql": sql_job.SQLJobFacet(random.Random(1).randbytes(2_500_000).hex())})
    facts = {"run": Run(str(uuid.uuid4())), "job": job, "outputs": [OutputDataset("db://wh", "b")]}
    return RunEvent(eventType=RunState.COMPLETE, eventTime=at(0), producer=PRODUCER, **facts)


def assert_arrived(lineage, count):
    with Follower(lineage.cluster, [INPUT]) as follower:
        values = [record.value for record in follower.until_caught_up()]
    assert [len(value) > 5_000_000 for value in values] == [True] * count
    assert len(replayed(values)["edges"]) == 1


def test_openlineage_s_python_client(lineage, topic, event):
    transports = [python_transport(page, lineage.cluster.brokers, topic) for page in PYTHON_PAGES]
    for transport in transports:
        OpenLineageClient(config={"transport": transport}).emit(event)
    defaults = transports[0] | {"config": {"bootstrap.servers": lineage.cluster.brokers}}
    with pytest.raises(KafkaException, match="MSG_SIZE_TOO_LARGE"):
        OpenLineageClient(config={"transport": defaults}).emit(event)
    assert_arrived(lineage, len(PYTHON_PAGES))


def test_kafka_s_java_producer(lineage, topic, event, tmp_path):
    (file := tmp_path / "event.json").write_text(Serde.to_json(event))
    sets = [java_properties(page, lineage.cluster.brokers) for page in JAVA_PAGES]
    sets.append({name: value for name, value in sets[0].items() if name != "max.request.size"})
    texts = ["\n".join(f"{name}={value}" for name, value in properties.items()) for properties in sets]
    outcomes = run_java("SendFile", tmp_path, topic, file, *texts).split()
    assert outcomes == ["sent"] * len(JAVA_PAGES) + ["RecordTooLargeException"]
    assert_arrived(lineage, len(JAVA_PAGES))
