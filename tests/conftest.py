import signal
import uuid

import pytest

from streamlineage.kafka.cluster import Cluster
from tests.support.installation import Installation
from tests.support.kafka import running_kafka


def pytest_configure():
    # A shell starts background jobs with SIGINT ignored, which the commands that tests interrupt would inherit.
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def brokers(tmp_path_factory):
    """The address of a real Kafka. Each xdist worker has its own."""
    with running_kafka(tmp_path_factory.mktemp("kafka")) as address:
        yield address


@pytest.fixture
def cluster(brokers):
    """That Kafka, under a topic prefix that no other test uses."""
    return Cluster(brokers, prefix=f"test-{uuid.uuid4().hex[:12]}")


@pytest.fixture
def lineage(cluster, tmp_path):
    """Starts workers and runs commands on that prefix. Their logs are shown if the test fails."""
    with Installation(cluster, tmp_path) as installation:
        yield installation
    print(installation.logs())
