"""The events of a trial, and a thread that keeps publishing them."""

import random
import threading
import time
from itertools import count, islice
from typing import NamedTuple

from benchmarks.workload import events
from streamlineage.kafka.topics import INPUT
from tests.support.events import complete, encode, fail, job_event, retirement, running, start

EVENTS_PER_SECOND = 50
JOBS = 60
MOST_EVENTS = 100_000
SIBLINGS = 150
"""Enough to make the tables in a job's state spill into pages."""
BAD_RECORDS = (b"", None, b"\xff\xfe", b'{"job": ', b"[1]", b'{"run": {}, "job": {"name": 7}}')


class Sent(NamedTuple):
    partition: int
    offset: int
    payload: bytes | None


def payloads(seed):
    """The benchmark's stream, with an awkward event after every two of its own."""
    usual, awkward = events(MOST_EVENTS, JOBS, seed), _awkward(random.Random(seed))
    while pair := list(islice(usual, 2)):
        yield from pair
        yield next(awkward)


def _awkward(chance):
    """Rounds do not overlap in event time, so the rules never make an edge cite an older run than it did."""
    for number in count():
        minute, tables = number * 10, [f"table{n}" for n in chance.sample(range(8), 4)]
        mapped = {"job": "mapped", "parent": f"parent{number}"}
        batch = [
            complete(f"{number}.{n}", minute + n / SIBLINGS, inputs=[f"in{n % 7}"], outputs=[f"out{n}"], **mapped)
            for n in chance.sample(range(SIBLINGS + 20), SIBLINGS if number % 4 == 1 else 10)
        ]
        batch += [
            running("endless", minute + n / 2, job="stream", processing="STREAMING", inputs=["feed"], outputs=["sink"])
            for n in range(15)
        ]
        batch += [
            job_event(minute, job="model", method="manifest", inputs=tables[:2], outputs=tables[2:3]),
            job_event(minute, job="model", method="sql", complete=True, inputs=tables[: number % 3]),
            complete(f"model{number}", minute + 1, job="model", inputs=tables[1:2], outputs=tables[3:]),
            complete(f"seasonal{number}", minute, job="seasonal", inputs=tables[:1], outputs=tables[1:2]),
            retirement(minute + chance.choice((-5, 5)), job="seasonal"),
            start(f"retried{number}", minute, job="retried", inputs=tables[:1]),
            fail(f"retried{number}", minute + 1, job="retried"),
            start(f"retried{number}", minute + 2, job="retried", inputs=tables[1:2]),
            complete(f"retried{number}", minute + 3, job="retried", outputs=tables[2:]),
            complete("early", "2999-01-01T00:00:00Z", job="retried", outputs=["never"]),
        ]
        encoded = [*map(encode, batch), *chance.sample(BAD_RECORDS, 2)]
        encoded += chance.sample(encoded, 3)
        chance.shuffle(encoded)
        yield from encoded


class Stream:
    """`sent` is what Kafka has acknowledged. Through an outage the rest waits in the producer."""

    def __init__(self, cluster, seed):
        self.sent = []
        self.failures = []
        self._topic = cluster.topic(INPUT)
        self._producer = cluster.producer(message_timeout_ms=0, topic_metadata_refresh_interval_ms=1000)
        self._payloads = enumerate(payloads(seed))
        self._sending = threading.Lock()
        self._held = self._closed = False
        self._thread = threading.Thread(target=self._publish, daemon=True)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._closed = True
        self._thread.join()
        self._producer.purge()

    def hold(self):
        """Returns once all that was handed to the producer is in `sent`."""
        with self._sending:
            self._held = True
            assert not self._producer.flush(90), "Kafka did not acknowledge the stream"

    def release(self):
        self._held = False

    def resend(self, most):
        """Repeats events from all over the past, which makes the workers read old state."""
        with self._sending:
            for sent in self.sent[:: len(self.sent) // most + 1]:
                self._producer.produce(self._topic, sent.payload, on_delivery=self._delivered)

    def burst(self, events):
        """Sends the next events at once."""
        with self._sending:
            self._send(events)
            assert not self._producer.flush(90), "Kafka did not acknowledge the burst"

    def _publish(self):
        while not self._closed and not self.failures:
            time.sleep(1 / EVENTS_PER_SECOND)
            with self._sending:
                if not self._held:
                    self._send(1)

    def _send(self, events):
        batch = list(islice(self._payloads, events))
        if len(batch) < events:
            self.failures.append("the stream ran out of events")
        for number, payload in batch:
            self._producer.produce(self._topic, payload, b"%d" % number, on_delivery=self._delivered)
        self._producer.poll(0)

    def _delivered(self, error, message):
        if error:
            self.failures.append(f"an event was not published: {error.str()}")
        else:
            self.sent.append(Sent(message.partition(), message.offset(), message.value()))
