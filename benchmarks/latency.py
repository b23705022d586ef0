"""How soon a subscriber sees an edge: in steady work, and after a worker dies."""

import shutil
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import orjson
import psutil

from benchmarks.rig import check_graph, drain, load, report
from benchmarks.workload import events
from streamlineage import EdgeSubscriber
from streamlineage.kafka.follow import Follower
from streamlineage.kafka.publish import Publisher
from tests.support.events import complete, encode

RATE = 500
SECONDS = 40
WARM_UP_SECONDS = 10
"""Not counted: the broker compiles its code, and the clients find their topics."""
BACKLOG = 100_000
PROBE_JOBS = 24


def latency(rig):
    """From publishing an event to a subscriber seeing its edge, at 500 events/s."""
    payloads = list(events(RATE * SECONDS))
    # A run's edges first appear with its COMPLETE.
    runs = [
        event["run"]["runId"] if event["eventType"] == "COMPLETE" else None for event in map(orjson.loads, payloads)
    ]
    sent, seen = {}, {}
    with rig.installation() as lineage:
        worker = psutil.Process(lineage.worker().ready().process.pid)
        cpu_before = sum(worker.cpu_times()[:2])

        def publish():
            with Publisher(lineage.cluster) as publisher:
                began = time.monotonic()
                for number, (payload, run) in enumerate(zip(payloads, runs, strict=True)):
                    time.sleep(max(0, began + number / RATE - time.monotonic()))
                    sent.setdefault(run, time.monotonic())
                    publisher.send_event(payload, "the benchmark")

        with (
            EdgeSubscriber(lineage.cluster.brokers, prefix=lineage.cluster.prefix) as graph,
            ThreadPoolExecutor() as pool,
        ):
            publishing = pool.submit(publish)
            deadline = time.monotonic() + SECONDS + 60
            while len(seen) < len(set(runs) - {None}):
                assert time.monotonic() < deadline, "some edges never came"
                for change in graph.changes(timeout=1):
                    if change.edge:
                        seen.setdefault(change.edge.observed.run_id, time.monotonic())
            publishing.result()
        cpu_seconds = sum(worker.cpu_times()[:2]) - cpu_before
        check_graph(lineage, payloads)
    warm = min(sent.values()) + WARM_UP_SECONDS
    cuts = statistics.quantiles([seen[run] - at for run, at in sent.items() if run and at > warm], n=100)
    report("publish to subscriber, median", f"{cuts[49] * 1000:.0f} ms")
    report("publish to subscriber, p99", f"{cuts[98] * 1000:.0f} ms", "under 250 ms", cuts[98] < 0.25)
    report("the worker's CPU for one event", f"{cpu_seconds / len(payloads) * 1e6:.0f} µs")


def recovery(rig):
    """From kill -9, in the middle of a transaction, until every partition publishes again."""
    with rig.installation() as lineage:
        load(lineage, events(BACKLOG))
        worker = lineage.worker(name="first")
        drain(lineage, [worker], BACKLOG)
        probes = Probes(lineage)

        restart = probes.outage(worker, lambda: lineage.worker(name="first"))
        worker = lineage.servers[-1]
        worker.stop()
        # The worker's id stays, so that the time is the restore's and not the old session's.
        shutil.rmtree(worker.state_dir / lineage.cluster.group)
        began = time.monotonic()
        worker = lineage.worker(name="first")
        probes.await_all()
        rebuild = time.monotonic() - began

        lineage.worker(name="second").ready()
        probes.await_all()
        takeover = probes.outage(worker, lambda: None)
        lineage.settle()
        check_graph(lineage, [*events(BACKLOG), *probes.sent])
    report("a restarted worker publishes again after", f"{restart:.1f} s", "within 10 s", restart < 10)
    report("another worker takes over after", f"{takeover:.1f} s", "within 35 s", takeover < 35)
    report(f"start with no state, from the changelog of {BACKLOG:,} events", f"{rebuild:.1f} s")


class Probes:
    """Rounds of small events, of enough jobs to reach every partition."""

    def __init__(self, lineage):
        self.sent = []
        self._lineage = lineage
        self._rounds = count()
        self._positions = None
        self.await_all()

    def send(self):
        number = next(self._rounds)
        batch = [
            encode(complete(f"probe{number}", number, job=f"probe{job}", inputs=["a"])) for job in range(PROBE_JOBS)
        ]
        self.sent += batch
        self._lineage.publish(batch)
        return f'"probe{number}"'.encode()

    def await_all(self):
        with Follower(self._lineage.cluster, ["edges"], self._positions) as follower:
            run, seen, deadline = self.send(), set(), time.monotonic() + 180
            while len(seen) < PROBE_JOBS:
                assert time.monotonic() < deadline, "the workers did not recover"
                seen |= {record.key for record in follower.poll() if b'"run_id":' + run in (record.value or b"")}
            self._positions = follower.positions

    def outage(self, victim, remedy):
        with ThreadPoolExecutor() as pool:
            # Steady traffic keeps a transaction open for the kill to land in.
            busy = pool.submit(self._keep_busy, time.monotonic() + 2)
            time.sleep(1.5)
            victim.kill()
            killed = time.monotonic()
            remedy()
            busy.result()
        self.await_all()
        return time.monotonic() - killed

    def _keep_busy(self, until):
        while time.monotonic() < until:
            self.send()
