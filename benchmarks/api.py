"""Requests to a `serve` that holds the large graph, while a worker takes 200 events/s. See benchmarks/serve.py."""

import os
import random
import statistics
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from threading import Event

import httpx
import orjson

from benchmarks.large_graph import HUB, JOBS, job_name, table_name
from benchmarks.rig import report
from benchmarks.workload import events
from streamlineage.kafka.follow import Follower
from streamlineage.kafka.publish import Publisher
from tests.support.waiting import wait_for

RATE = 200
DEPTH, REQUESTS, TARGET_MS = 5, 500, 100


def client_of(server, key=None):
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    return httpx.Client(
        base_url=f"http://127.0.0.1:{server.port}/api/v1/", headers=headers, timeout=120, trust_env=False
    )


def time_requests(lineage, server, graph):
    """Call it when the server has just started, so that the first requests meet the measuring of coverage."""
    chance, neighbours, stop, domains = random.Random(1), graph.neighbours(), Event(), range(graph.domains)
    with client_of(server) as client, ThreadPoolExecutor() as pool:
        timer, worker = _Timer(client, server), lineage.worker().ready()
        try:
            publishing, listening = pool.submit(_publish, lineage, stop), pool.submit(_listen, server, stop)
            walks, searches = [], []
            while server.metric("coverage_checked") is None:
                walks += _walks(timer, neighbours, domains, chance, 20)
                searches += _searches(timer, domains, chance, 20)
                time.sleep(2)
            if walks:
                _report("depth-5 lineage while coverage is measured", walks, TARGET_MS)
                _report("search while coverage is measured", searches, TARGET_MS)
            _report("depth-5 lineage", _walks(timer, neighbours, domains, chance, REQUESTS), TARGET_MS)
            _report("search", _searches(timer, domains, chance, REQUESTS), TARGET_MS)
            _others(timer, graph, chance)
        finally:
            stop.set()
        (sent, published), received = publishing.result(), listening.result()
    lineage.settle()
    worker.stop()
    current = _count_edges(lineage)
    wait_for(lambda: server.metric("edges") == current, "serve to have every edge")
    assert received["run"], received
    assert not received["reload"], received
    report("meanwhile: events published", f"{sent / published:.0f} a second")
    report("meanwhile: changes that a stream received", f"{received.total() / published:.0f} a second")
    report("meanwhile: load average", f"{os.getloadavg()[0]:.1f}")


def time_as_role(server, key, graph):
    """The key's role must see domain 0, and not the hub."""
    chance, neighbours = random.Random(1), graph.neighbours()
    for job in neighbours[True].pop(HUB):
        neighbours[False][job].remove(HUB)
    with client_of(server, key) as client:
        timer = _Timer(client, server)
        _report("depth-5 lineage for a restricted role", _walks(timer, neighbours, [0], chance, 200), TARGET_MS)
        _report("search for a restricted role", _searches(timer, [0], chance, 200), TARGET_MS)


class _Timer:
    def __init__(self, client, server):
        self._client = client
        # Linux's id of a process's CPU clock, which is finer than the ticks in /proc.
        self._cpu_clock = ~server.process.pid << 3 | 2

    def get(self, route, status=200, **parameters):
        """The reply; and the milliseconds that it took, and that the whole server used the CPU meanwhile."""
        began, cpu = time.perf_counter(), time.clock_gettime(self._cpu_clock)
        reply = self._client.get(route, params=parameters)
        times = (time.perf_counter() - began) * 1000, (time.clock_gettime(self._cpu_clock) - cpu) * 1000
        assert reply.status_code == status, reply.text
        return orjson.loads(reply.content), times


def _count_edges(lineage):
    with Follower(lineage.cluster, ["edges"]) as follower:
        return sum({hash(record.key): record.value is not None for record in follower.until_caught_up()}.values())


def _publish(lineage, stop):
    with Publisher(lineage.cluster) as publisher:
        began = time.monotonic()
        # Topics that were kept have had an earlier run's events, so these are of new jobs.
        namespace = b'"scheduler%d"' % time.time_ns()
        for number, payload in enumerate(events(RATE * 3600)):
            if stop.wait(max(0, began + number / RATE - time.monotonic())):
                break
            publisher.send_event(payload.replace(b'"scheduler"', namespace), "the benchmark")
        return number, time.monotonic() - began


def _listen(server, stop):
    received = Counter()
    with client_of(server) as client, client.stream("GET", "changes") as reply:
        for line in reply.iter_lines():
            if stop.is_set():
                break
            if line.startswith("event: "):
                received[line.removeprefix("event: ")] += 1
    return received


def _walks(timer, neighbours, domains, chance, count):
    """Both ways from any table or job, with the default limit and fold. Each reply is checked."""
    timings = []
    for _ in range(count):
        start = chance.choice([table_name, job_name])(chance.choice(domains), chance.randint(1, JOBS))
        reply, times = timer.get("lineage", name=start, depth=DEPTH)
        names, expected = {node["name"] for node in reply["nodes"]}, _within(neighbours, start)
        assert names <= expected, start
        assert names == expected or len(names) == 200 or "fold" in reply["truncated_by"], start
        timings.append((*times, len(names)))
    return timings


def _within(neighbours, start):
    found = {start}
    for side in neighbours.values():
        level = {start}
        for _ in range(DEPTH):
            level = {other for name in level for other in side.get(name, ())}
            found |= level
    return found


def _searches(timer, domains, chance, count):
    """In turn: a whole name, its last part, two words, a column that every table has, and a word that nothing has."""
    timings = []
    for number in range(count):
        name = table_name(chance.choice(domains), chance.randint(1, JOBS))
        _, domain, table = name.split(".")
        text = [name, table, f"{domain} {table[:-2]}", "column_3", "invoices"][number % 5]
        reply, times = timer.get("search", q=text)
        assert bool(reply["items"]) == (text != "invoices"), text
        timings.append((*times, len(reply["items"])))
    return timings


def _others(timer, graph, chance):
    def table(domain=None):
        return table_name(chance.randrange(graph.domains) if domain is None else domain, chance.randint(1, JOBS))

    asked = {
        "lineage that fills the limit of 200 nodes": lambda: ("lineage", {"name": table(), "depth": 100}),
        "the same, with columns=true": lambda: ("lineage", {"name": table(0), "depth": 100, "columns": True}),
        "depth-5 lineage of a column": lambda: ("lineage", {"name": table(0), "depth": DEPTH, "column": "column_0"}),
        f"lineage of a hub with {graph.hub_readers:,} readers": lambda: ("lineage", {"name": HUB}),
        "a page of its neighbours": lambda: ("neighbours", {"name": HUB, "direction": "downstream"}),
        "a page of its runs": lambda: ("runs", {"name": HUB}),
        "a trace to depth 3": lambda: ("trace", {"name": table(), "depth": 3}),
        "a misspelt name, with suggestions": lambda: (
            "dataset",
            {"name": table().replace("ble", "lbe"), "status": 404},
        ),
    }
    for title, request in asked.items():
        timings = []
        for _ in range(20):
            route, parameters = request()
            reply, times = timer.get(route, **parameters)
            found = next(reply[field] for field in ("nodes", "items", "candidates") if field in reply)
            assert found, reply
            timings.append((*times, len(found)))
        _report(title, timings)


def _report(title, timings, target=None):
    walls, cpus, sizes = zip(*timings, strict=True)
    wall, cpu = (statistics.quantiles(times, n=20, method="inclusive") for times in (walls, cpus))
    what = f"{title} ({len(walls)} x {statistics.mean(sizes):.0f} results)"
    goal = (f"p95 under {target} ms", wall[18] < target) if target else ()
    report(what, f"median {wall[9]:.0f} ms, p95 {wall[18]:.0f}; CPU {cpu[9]:.0f}, p95 {cpu[18]:.0f}", *goal)
