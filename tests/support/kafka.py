"""A real broker for the tests: in a container where Docker runs, and the local broker elsewhere."""

from contextlib import closing, contextmanager

from streamlineage.local.broker import LocalBroker

# Compaction, retention and timeouts happen soon enough for a test to see them.
BROKER_PROPERTIES = {
    "log.cleaner.backoff.ms": "500",
    "log.retention.check.interval.ms": "1000",
    "log.initial.task.delay.ms": "1000",
    "transaction.abort.timed.out.transaction.cleanup.interval.ms": "2000",
    "group.initial.rebalance.delay.ms": "0",
    "group.min.session.timeout.ms": "1000",
}

# What the local broker sets for itself, and the image does not.
_CONTAINER_PROPERTIES = {
    "auto.create.topics.enable": "false",
    "transaction.state.log.replication.factor": "1",
    "transaction.state.log.min.isr": "1",
    "transaction.state.log.num.partitions": "1",
}


@contextmanager
def running_kafka(directory):
    """Yields the bootstrap address."""
    if _docker_answers():
        with _container() as address:
            yield address
    else:
        with LocalBroker(directory, properties=BROKER_PROPERTIES) as broker:
            yield broker.address


def _docker_answers():
    import docker

    try:
        with closing(docker.from_env(timeout=5)) as client:
            return client.ping()
    except (docker.errors.DockerException, OSError):
        return False


@contextmanager
def _container():
    from testcontainers.community.kafka import KafkaContainer

    container = KafkaContainer().with_kraft()
    for name, value in (_CONTAINER_PROPERTIES | BROKER_PROPERTIES).items():
        container.with_env("KAFKA_" + name.upper().replace(".", "_"), value)
    try:
        # `with container` allows 30 s, too little while several brokers start at once.
        yield container.start(timeout=120).get_bootstrap_server()
    finally:
        container.stop()
