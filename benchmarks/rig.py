"""What the benchmarks on a broker share."""

import re
import subprocess
import sys
import time
import uuid
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import orjson
import psutil
from confluent_kafka.admin import NewTopic
from xxhash import xxh3_64_intdigest

from streamlineage.kafka.cluster import Cluster
from streamlineage.kafka.follow import Follower
from streamlineage.kafka.lag import measure_backlog
from streamlineage.kafka.publish import Publisher
from streamlineage.kafka.topics import INPUT, ensure_topics
from streamlineage.processor.replay import Replay
from streamlineage.records.keys import GRAPH
from streamlineage.settings import Settings
from tests.support.installation import Installation
from tests.support.records import without_observed_time
from tests.support.waiting import wait_for

MEGABYTE = 1_000_000
PIPELINE = re.compile(rb"pipeline\d+")


class Drained(NamedTuple):
    cpu_seconds: float
    wall_seconds: float
    peak_bytes: int


class Rig:
    def __init__(self, brokers, directory):
        self._brokers = brokers
        self._directory = directory

    @contextmanager
    def installation(self):
        prefix = f"bench-{uuid.uuid4().hex[:8]}"
        (directory := self._directory / prefix).mkdir()
        with Installation(Cluster(self._brokers, prefix), directory) as lineage:
            ensure_topics(lineage.settings)
            try:
                yield lineage
            except BaseException:
                print(lineage.logs(), file=sys.stderr)
                raise
        admin = lineage.cluster.admin
        for answer in admin.delete_topics([t for t in lineage.cluster.partition_counts() if prefix in t]).values():
            answer.result()


def report(what, figure, target=None, met=None):
    verdict = "" if target is None else f"   target {target}: {'met' if met else 'MISSED'}"
    print(f"  {what:<76}{figure:>16}{verdict}", flush=True)


def load(lineage, payloads, keyed=True):
    """Keyed by pipeline, as OpenLineage's clients do it. Otherwise each event goes to the next partition in turn."""
    topic = lineage.cluster.topic(INPUT)
    partitions = len(lineage.cluster.partitions(topic))
    with Publisher(lineage.cluster) as publisher:
        for number, payload in enumerate(payloads):
            place = {"key": PIPELINE.search(payload)[0]} if keyed else {"partition": number % partitions}
            publisher.send(topic, payload, "the benchmark", **place)


def floor_rate(lineage, total):
    cluster, target = lineage.cluster, lineage.cluster.topic(f"floor-{uuid.uuid4().hex[:8]}")
    cluster.admin.create_topics([NewTopic(target, 4)])[target].result()
    command = [sys.executable, "-m", "benchmarks.floor", cluster.brokers, cluster.topic(INPUT), target, str(total)]
    return float(subprocess.run(command, check=True, stdout=subprocess.PIPE, timeout=1800).stdout)


def drain(lineage, workers, total):
    """Measures from the first commit until nothing is left, and scales that to `total`: start-up does not count."""
    processes = [psutil.Process(worker.process.pid) for worker in workers]

    def sample():
        assert all(worker.process.poll() is None for worker in workers), "a worker stopped"
        done = sum(worker.metric("events_total") or 0 for worker in workers)
        return done, sum(sum(process.cpu_times()[:2]) for process in processes), time.monotonic()

    while not (first := sample())[0]:
        time.sleep(0.02)
    # A scrape costs the worker time too, so the wait asks Kafka.
    while measure_backlog(lineage.cluster).total:
        time.sleep(0.5)
    _, cpu, now = sample()
    wait_for(lambda: sample()[0] == total, "the workers to count every event")
    scale = total / max(1, total - first[0])
    return Drained((cpu - first[1]) * scale, (now - first[2]) * scale, max(map(peak_bytes, workers)))


def peak_bytes(worker=None):
    """The kernel's own high-water mark of resident memory, of this process by default. Linux only."""
    status = Path(f"/proc/{worker.process.pid if worker else 'self'}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024


def check_graph(lineage, payloads, **settings):
    """No figure is worth reporting unless every topic equals a replay. Digests keep a million records small."""
    replay, expected, found = Replay(Settings(**settings), topics=()), {}, {}
    for payload in payloads:
        for output in replay.apply(payload):
            _note(expected, output.topic, output.key, output.decoded())
    with Follower(lineage.cluster, [*GRAPH, "dead-letters"]) as follower:
        for record in follower.until_caught_up():
            _note(found, record.topic, record.key, record.decoded())
    wrong = {key for key, _ in expected.items() ^ found.items()}
    if wrong or not expected:
        raise SystemExit(f"{len(wrong):,} of {len(expected):,} records differ from a replay: {sorted(wrong)[:3]}")


def _note(digests, topic, key, value):
    if value is None:
        digests.pop((topic, key), None)
    else:
        digests[topic, key] = xxh3_64_intdigest(orjson.dumps(without_observed_time(value)))
