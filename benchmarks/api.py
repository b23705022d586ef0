"""The HTTP API on a large graph while events arrive. `python -m benchmarks.api --edges N` runs it at another size.

The graph is benchmarks/graph.py's with a hub added, written straight to the topics. The events go through a worker.
"""

import os
import random
import statistics
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event

import click
import httpx
import orjson
import psutil

from benchmarks import graph as made
from benchmarks.rig import MEGABYTE, Rig, peak_bytes, report
from benchmarks.workload import events
from streamlineage.kafka.follow import Follower
from streamlineage.kafka.publish import Publisher
from streamlineage.local.broker import LocalBroker
from streamlineage.records.times import format_time
from tests.support.waiting import wait_for

EDGES = 1_000_000
DOMAIN_EDGES = made.JOBS * (made.READS + 1)
HUB = "reference.calendar"
"""It has a tenth of the edges."""
RATE = 200
DEPTH, REQUESTS, TARGET_MS = 5, 1000, 100


def api(rig, edges=EDGES):
    """Depth-5 lineage and search over HTTP on 1,000,000 edges, while a worker takes 200 events/s."""
    domains, chance = max(1, round(edges * 0.9 / DOMAIN_EDGES)), random.Random(1)
    with rig.installation() as lineage:
        written, arrows = _write_graph(lineage, domains, edges // 10, chance)
        began, server = time.monotonic(), lineage.server("serve", "serve")
        wait_for(lambda: server.get("/readyz")[0] == 200 or server.process.poll() is not None, "serve", 1800)
        report(f"{written:,} edges: from start to ready", f"{time.monotonic() - began:.0f} s")
        report("CPU used by then", f"{sum(psutil.Process(server.process.pid).cpu_times()[:2]):.0f} s")
        report("memory by then", f"{peak_bytes(server) / MEGABYTE:,.0f} MB")
        assert server.metric("edges") == written
        stop, url = Event(), f"http://127.0.0.1:{server.port}/api/v1/"
        with httpx.Client(base_url=url, timeout=120, trust_env=False) as client, ThreadPoolExecutor() as pool:
            lineage.worker().ready()
            try:
                publishing, listening = pool.submit(_publish, lineage, stop), pool.submit(_listen, url, stop)
                wait_for(lambda: server.metric("edges") > written, "the events to reach serve")
                # Coverage is a pass over every record, at the start and then on a timer.
                during = []
                while server.metric("coverage_checked") is None:
                    during += _walks(client, arrows, domains, chance, 200)
                if during:
                    _report("depth-5 lineage while coverage is measured", during, TARGET_MS)
                _report("depth-5 lineage", _walks(client, arrows, domains, chance, REQUESTS), TARGET_MS)
                _others(client, domains, edges // 10, chance)
            finally:
                stop.set()
            (sent, published), heard = publishing.result(), listening.result()
        lineage.settle()
        current = _count_edges(lineage)
        wait_for(lambda: server.metric("edges") == current, "serve to have every edge")
        assert heard["edge"], heard
        assert not heard["reload"], heard
        report("meanwhile: events published", f"{sent / published:.0f} a second")
        report("meanwhile: changes that a stream received", f"{heard.total() / published:.0f} a second")
        report("meanwhile: load average", f"{os.getloadavg()[1]:.1f}")
        report("peak memory, coverage included", f"{peak_bytes(server) / MEGABYTE:,.0f} MB")
        report("memory at the end", f"{psutil.Process(server.process.pid).memory_info().rss / MEGABYTE:,.0f} MB")


def _write_graph(lineage, domains, hub_readers, chance):
    """Returns the number of edges, and each name's neighbours by whether they are downstream."""
    arrows, written = {False: defaultdict(list), True: defaultdict(list)}, 0
    jobs = [made.job_name(domain, number) for domain in range(domains) for number in range(1, made.JOBS + 1)]
    parts = [made.domain_records(domain, chance) for domain in range(domains)]
    parts.append(made.edge_record("read", job, HUB, chance) for job in chance.sample(jobs, min(hub_readers, len(jobs))))
    with Publisher(lineage.cluster) as publisher:
        for topic, key, record in (each for part in parts for each in part):
            names = orjson.loads(key)
            publisher.send(
                lineage.cluster.topic(topic), orjson.dumps(_whole(topic, names, record)), "a record", key=key
            )
            if topic == "edges":
                source, target = (name.removesuffix("_tmp") for name in names[2::3])
                arrows[True][source].append(target)
                arrows[False][target].append(source)
                written += 1
    return written, arrows


def _whole(topic, key, record):
    """With the fields that a Graph does not read, since serve keeps them."""
    if topic == "edges":
        ends = [dict(zip(("type", "namespace", "name"), part, strict=True)) for part in (key[:3], key[3:])]
        more = {"observed_time": format_time(made.NOW), "spec_version": "2-0-2", "job_type": "TASK"}
        record = record | {"source": ends[0], "target": ends[1], "observed": record["observed"] | more}
    elif topic == "columns":
        job, dataset = ({"namespace": namespace, "name": name} for namespace, name in (key[:2], key[2:4]))
        inputs = [each | {"observed": True, "declared": []} for each in record["inputs"]]
        record = {"job": job, "dataset": dataset, "column": key[4], "inputs": inputs}
    return {"format_version": 1} | record


def _count_edges(lineage):
    with Follower(lineage.cluster, ["edges"]) as follower:
        return sum({hash(record.key): record.value is not None for record in follower.until_caught_up()}.values())


def _publish(lineage, stop):
    with Publisher(lineage.cluster) as publisher:
        began = time.monotonic()
        for number, payload in enumerate(events(RATE * 3600)):
            if stop.wait(max(0, began + number / RATE - time.monotonic())):
                break
            publisher.send_event(payload, "the benchmark")
        return number, time.monotonic() - began


def _listen(url, stop):
    heard = Counter()
    with httpx.stream("GET", url + "changes", timeout=60, trust_env=False) as reply:
        for line in reply.iter_lines():
            if stop.is_set():
                break
            if line.startswith("event: "):
                heard[line.removeprefix("event: ")] += 1
    return heard


def _timed(client, route, status=200, **parameters):
    began = time.perf_counter()
    reply = client.get(route, params=parameters)
    milliseconds = (time.perf_counter() - began) * 1000
    assert reply.status_code == status, reply.text
    return milliseconds, orjson.loads(reply.content)


def _walks(client, arrows, domains, chance, count):
    """Both ways from any table or job, with the default limit and fold. Each reply is checked."""
    timings = []
    for _ in range(count):
        start = chance.choice([made.table_name, made.job_name])(chance.randrange(domains), chance.randint(1, made.JOBS))
        milliseconds, reply = _timed(client, "lineage", name=start, depth=DEPTH)
        names, expected = {node["name"] for node in reply["nodes"]}, _within(arrows, start)
        assert names <= expected, start
        assert names == expected or len(names) == 200 or "fold" in reply["truncated_by"], start
        timings.append((milliseconds, len(names)))
    return timings


def _within(arrows, start):
    found = {start}
    for neighbours in arrows.values():
        level = {start}
        for _ in range(DEPTH):
            level = {other for name in level for other in neighbours.get(name, ())}
            found |= level
    return found


def _others(client, domains, hub_readers, chance):
    def table(domain=None):
        return made.table_name(chance.randrange(domains) if domain is None else domain, chance.randint(1, made.JOBS))

    asked = {
        "lineage that fills the limit of 200 nodes": lambda: ("lineage", {"name": table(), "depth": 100}),
        "the same, with columns=true": lambda: ("lineage", {"name": table(0), "depth": 100, "columns": True}),
        "depth-5 lineage of a column": lambda: ("lineage", {"name": table(0), "depth": DEPTH, "column": "column_0"}),
        f"lineage of a hub with {hub_readers:,} readers": lambda: ("lineage", {"name": HUB}),
        "a page of its neighbours": lambda: ("neighbours", {"name": HUB, "direction": "downstream"}),
        "search for one name": lambda: ("search", {"q": table()}),
        "search for a column that every table has": lambda: ("search", {"q": "column_3"}),
        "search that finds nothing": lambda: ("search", {"q": "invoices"}),
        "a misspelt name, with suggestions": lambda: (
            "dataset",
            {"name": table().replace("ble", "lbe"), "status": 404},
        ),
    }
    for title, request in asked.items():
        timings = []
        for _ in range(50):
            route, parameters = request()
            milliseconds, reply = _timed(client, route, **parameters)
            found = next(reply[field] for field in ("nodes", "items", "candidates") if field in reply)
            assert bool(found) != ("nothing" in title), reply
            timings.append((milliseconds, len(found)))
        _report(title, timings)


def _report(title, timings, target=None):
    times, sizes = zip(*timings, strict=True)
    median, p95 = statistics.median(times), statistics.quantiles(times, n=20, method="inclusive")[18]
    what = f"{title} ({len(times)} x {statistics.mean(sizes):.0f} results)"
    goal = (f"p95 under {target} ms", p95 < target) if target else ()
    report(what, f"median {median:.0f} ms, p95 {p95:.0f}, most {max(times):.0f}", *goal)


@click.command(help=__doc__)
@click.option("--edges", type=click.IntRange(min=DOMAIN_EDGES), default=EDGES, show_default=True)
def main(edges):
    with TemporaryDirectory(prefix="streamlineage-bench-") as folder, LocalBroker(Path(folder) / "kafka") as broker:
        api(Rig(broker.address, Path(folder)), edges)


if __name__ == "__main__":
    main()
