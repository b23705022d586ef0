"""What the benchmarks on a broker share."""

import io
import re
import subprocess
import sys
import tarfile
import time
import uuid
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import orjson
import psutil
from confluent_kafka.admin import NewTopic
from xxhash import xxh3_64_intdigest

from streamlineage.kafka.cluster import Cluster
from streamlineage.kafka.follow import Follower
from streamlineage.kafka.lag import measure_backlog
from streamlineage.kafka.sizes import SMALL_BATCH_BYTES
from streamlineage.kafka.topics import INPUT, ensure_topics
from streamlineage.processor.replay import Replay
from streamlineage.records.keys import GRAPH
from streamlineage.settings import Settings
from tests.support.installation import COMMAND, Installation
from tests.support.records import without_observed_time
from tests.support.waiting import wait_for

MEGABYTE = 1_000_000
RELEASE = "a8a7b31"
PIPELINE = re.compile(rb'pipeline\d+|"(?:airflow|dbt|spark)\d+"')


class Drained(NamedTuple):
    cpu_seconds: float
    wall_seconds: float
    peak_bytes: int


class Rig:
    def __init__(self, brokers, directory):
        self._brokers = brokers
        self._directory = directory

    @cached_property
    def release(self):
        """The command that runs the last release."""
        (directory := self._directory / RELEASE).mkdir(exist_ok=True)
        return released_program(directory)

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


def released_program(folder):
    """Unpacks the last release from git into a folder, and returns the command that runs it."""
    packed = subprocess.run(["git", "archive", RELEASE, "src"], cwd=Path(__file__).parents[1], capture_output=True)
    if packed.returncode:
        raise SystemExit(f"the baseline needs the commit {RELEASE} of a full clone: {packed.stderr.decode()}")
    with tarfile.open(fileobj=io.BytesIO(packed.stdout)) as archive:
        archive.extractall(folder, filter="data")
    return ["env", f"PYTHONPATH={folder}/src", *COMMAND]


def report(what, figure, target=None, met=None):
    verdict = "" if target is None else f"   target {target}: {'met' if met else 'MISSED'}"
    print(f"  {what:<76}{figure:>16}{verdict}", flush=True)


def load(lineage, payloads, keyed=True):
    with loading(lineage, payloads, keyed):
        pass


@contextmanager
def loading(lineage, payloads, keyed=True):
    """Sends events in one transaction, so that they all appear at once as the block ends.

    They are keyed by pipeline, as OpenLineage's clients do it. Otherwise each goes to the next partition in turn.
    """
    topic = lineage.cluster.topic(INPUT)
    partitions = len(lineage.cluster.partitions(topic))
    producer = lineage.cluster.producer(
        batch_size=SMALL_BATCH_BYTES, transactional_id=topic, transaction_timeout_ms=900_000
    )
    producer.init_transactions()
    producer.begin_transaction()
    for number, payload in enumerate(payloads):
        place = {"key": PIPELINE.search(payload)[0]} if keyed else {"partition": number % partitions}
        producer.produce(topic, payload, **place)
        if len(producer) > 10_000:
            producer.flush()
    producer.flush()
    yield
    producer.commit_transaction()


def floor_rate(lineage, total):
    cluster, target = lineage.cluster, lineage.cluster.topic(f"floor-{uuid.uuid4().hex[:8]}")
    cluster.admin.create_topics([NewTopic(target, 4)])[target].result()
    command = [sys.executable, "-m", "benchmarks.floor", cluster.brokers, cluster.topic(INPUT), target, str(total)]
    return float(subprocess.run(command, check=True, stdout=subprocess.PIPE, timeout=1800).stdout)


def drain(lineage, workers, total):
    """Measures from now until the workers have counted `total` events and nothing is left."""
    processes = [psutil.Process(worker.process.pid) for worker in workers]

    def sample():
        assert all(worker.process.poll() is None for worker in workers), "a worker stopped"
        return sum(sum(process.cpu_times()[:2]) for process in processes), time.monotonic()

    def counted():
        return sum(worker.metric("events_total") or 0 for worker in workers)

    first = sample()
    # A scrape costs the worker time too, so the wait asks Kafka, which may not show the events at once.
    wait_for(counted, "the workers' first commit", 180)
    while sample() and measure_backlog(lineage.cluster).total:
        time.sleep(0.5)
    last = sample()
    wait_for(lambda: counted() == total, "the workers to count every event")
    return Drained(last[0] - first[0], last[1] - first[1], max(map(peak_bytes, workers)))


def process(lineage, payloads, total, keyed=True, workers=1, program=COMMAND, together=None):
    """Times workers on a backlog that appears once they are ready, so that starting up does not count.

    `together` is a barrier, for runs that start at the same moment.
    """
    with loading(lineage, payloads, keyed):
        started = [lineage.worker(name=f"worker{number}", program=program) for number in range(workers)]
        for worker in started:
            worker.ready()
        wait_for(lambda: all(worker.metric("consumer_lag_records") == 0 for worker in started), "a share for each")
        for worker in started:
            worker.ready()
        if together:
            together.wait(600)
    drained = drain(lineage, started, total)
    for worker in started:
        worker.stop()
    return drained


def peak_bytes(worker=None):
    """The kernel's own high-water mark of resident memory, of this process by default. Linux only."""
    status = Path(f"/proc/{worker.process.pid if worker else 'self'}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024


def check_graph(lineage, payloads, **settings):
    """No figure is worth reporting unless every topic equals a replay."""
    compare(lineage, replayed_digests(payloads, **settings))


def replayed_digests(payloads, **settings):
    """Digests keep a million records small."""
    replay, digests = Replay(Settings(**settings), topics=()), {}
    for payload in payloads:
        for output in replay.apply(payload):
            _note(digests, output.topic, output.key, output.decoded())
    return digests


def compare(lineage, expected):
    found = {}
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
