"""How to reach one installation: its brokers, its topic prefix and its librdkafka settings."""

import logging
import os
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, TypeVar

from confluent_kafka import Consumer, KafkaError, KafkaException, Producer
from confluent_kafka.admin import AdminClient

from streamlineage.errors import KafkaUnavailableError, StreamlineageError
from streamlineage.records.keys import BY_DATASET, BY_JOB

CONNECT_SECONDS = 6.0
REQUEST_SECONDS = 15.0
MAX_RECORD_BYTES = 32 * 1024 * 1024
MAX_BATCH_BYTES = MAX_RECORD_BYTES + 64 * 1024
"""The largest record with its key, headers and framing, which Kafka's limits count too."""

_REFUSALS = {
    KafkaError.TOPIC_AUTHORIZATION_FAILED,
    KafkaError.GROUP_AUTHORIZATION_FAILED,
    KafkaError.CLUSTER_AUTHORIZATION_FAILED,
    KafkaError.TRANSACTIONAL_ID_AUTHORIZATION_FAILED,
    KafkaError.POLICY_VIOLATION,
    KafkaError.INVALID_CONFIG,
    KafkaError.INVALID_REPLICATION_FACTOR,
    KafkaError.TOPIC_EXCEPTION,
}

client_log = logging.getLogger("streamlineage.librdkafka")
client_log.addHandler(logging.NullHandler())

Client = TypeVar("Client")
_Answer = TypeVar("_Answer")


def kafka_variables(table: str = "kafka") -> dict[str, str]:
    """Returns a client's settings in the environment: STREAMLINEAGE_KAFKA_SASL_PASSWORD is sasl.password."""
    start = f"STREAMLINEAGE_{table.upper()}_"
    given = {name.removeprefix(start): text for name, text in os.environ.items() if name.startswith(start)}
    return {name.lower().replace("_", "."): text for name, text in given.items()}


@dataclass(frozen=True)
class Cluster:
    """Names one installation's topics, and makes Kafka clients for it."""

    brokers: str = "localhost:9092"
    prefix: str = "lineage"
    settings: Mapping[str, str] = field(default_factory=dict, repr=False)
    """librdkafka settings for every client. They may hold passwords."""
    on_error: Callable[[KafkaError], None] | None = field(default=None, repr=False, compare=False)
    """A callback for trouble with connections, called while a client is polled."""
    _failed_login: list[KafkaError] = field(default_factory=list, repr=False, compare=False)
    """The last failed login, kept until Kafka answers: librdkafka reports a repeated error only every 30 s."""

    epoch: int = 0
    """How many times the graph has been rebuilt. Each time, its state goes into internal topics of its own."""

    def topic(self, name: str) -> str:
        """Returns a topic's whole name, given its name after the prefix."""
        suffix = f"-{self.epoch}" if self.epoch and name in (BY_JOB, BY_DATASET) else ""
        return f"{self.prefix}.{name}{suffix}"

    @property
    def group(self) -> str:
        """The workers' consumer group."""
        return f"{self.prefix}.processor"

    @cached_property
    def admin(self) -> AdminClient:
        return self._client(AdminClient, {}, {})

    def producer(self, **fixed: Any) -> Producer:
        """Returns an idempotent producer that places keys as Java's does. Write librdkafka's dots as underscores."""
        defaults = {"compression.type": "lz4", "linger.ms": 20, "message.max.bytes": MAX_BATCH_BYTES}
        return self._client(Producer, defaults, {"enable_idempotence": True, "partitioner": "murmur2_random", **fixed})

    def reader(self, **fixed: Any) -> Consumer:
        """Returns a consumer of committed records that is assigned its partitions by hand and stores no offsets."""
        defaults = {"fetch.wait.max.ms": 100, "fetch.queue.backoff.ms": 10, "queued.max.messages.kbytes": 16384}
        # The client unpacks each fetch whole, and records shrink to a twentieth when they are compressed.
        defaults["max.partition.fetch.bytes"] = 128 * 1024
        always = {
            "group_id": f"{self.prefix}.reader.{uuid.uuid4().hex}",
            "isolation_level": "read_committed",
            "enable_auto_commit": False,
            "enable_partition_eof": True,
            "auto_offset_reset": "earliest",
        }
        return self._client(Consumer, defaults, always | fixed)

    def partition_counts(self) -> dict[str, int]:
        """Returns the partition count of every visible topic.

        It doubles as the check that Kafka answers, and says why if it does not.
        """
        deadline = time.monotonic() + CONNECT_SECONDS
        while True:
            try:
                topics = self.admin.list_topics(timeout=CONNECT_SECONDS / 2).topics
                self._failed_login.clear()
                return {name: len(topic.partitions) for name, topic in topics.items()}
            except KafkaException:
                self.admin.poll(0)
                if time.monotonic() > deadline - 0.5:
                    raise self._unreachable() from None

    def partitions(self, topic: str) -> range:
        """Returns the partition numbers of a topic, and raises if it does not exist."""
        count = self.partition_counts().get(topic)
        if not count:
            raise StreamlineageError(
                f"there is no topic {topic} at {self.brokers}: start `streamlineage run` once, or check --prefix"
            )
        return range(count)

    def ask(self, purpose: str, request: Callable[[], _Answer]) -> _Answer:
        """Makes a request, and retries it for a few seconds.

        A new topic, a new leader and a loading coordinator all refuse for a moment.
        """
        deadline = time.monotonic() + CONNECT_SECONDS
        with self.asking(purpose):
            while True:
                try:
                    return request()
                except KafkaException as failure:
                    if failure.args[0].code() in _REFUSALS or time.monotonic() >= deadline:
                        raise
                    time.sleep(0.2)

    @contextmanager
    def asking(self, purpose: str) -> Iterator[None]:
        """Turns the client's exceptions into ours: a refusal is final, anything else may pass."""
        try:
            yield
        except KafkaException as failure:
            error = failure.args[0]
            if error.code() in _REFUSALS:
                raise StreamlineageError(f"Kafka at {self.brokers} refused to {purpose}: {error.str()}") from None
            raise KafkaUnavailableError(
                f"could not {purpose} at {self.brokers}: {error.str()}; check the brokers and try again"
            ) from None

    def _unreachable(self) -> KafkaUnavailableError:
        for error in self._failed_login:
            return KafkaUnavailableError(
                f"cannot log in to Kafka at {self.brokers}: {error.str()}; check the sasl.* and ssl.* settings"
            )
        return KafkaUnavailableError(
            f"cannot reach Kafka at {self.brokers}: check --brokers and security.protocol, "
            "or start a local one with `streamlineage broker`"
        )

    def _note(self, error: KafkaError) -> None:
        if error.code() in (KafkaError._AUTHENTICATION, KafkaError._SSL):
            self._failed_login[:] = [error]
        if self.on_error:
            self.on_error(error)

    def _client(self, kind: type[Client], defaults: Mapping[str, Any], fixed: Mapping[str, Any]) -> Client:
        config = {
            "client.id": "streamlineage",
            **defaults,
            **self.settings,
            **{name.replace("_", "."): value for name, value in fixed.items()},
            "bootstrap.servers": self.brokers,
            "allow.auto.create.topics": False,
            "error_cb": self._note,
            "logger": client_log,
        }
        try:
            return kind(config)  # type: ignore[call-arg]
        except KafkaException as failure:
            raise StreamlineageError(f"a Kafka setting is wrong: {failure.args[0].str()}") from None
