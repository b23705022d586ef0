"""`serve` on a large runs topic. The records are written straight to the topic, as no worker is being measured."""

import random
import time
import uuid
from collections import Counter

import orjson
import psutil

from benchmarks.rig import MEGABYTE, peak_bytes, report
from streamlineage.kafka.publish import Publisher
from streamlineage.processor.replay import Replay
from streamlineage.records.keys import encode_key
from streamlineage.records.times import format_time, now_micros
from streamlineage.settings import Settings
from tests.support.events import complete, encode, start
from tests.support.waiting import wait_for

RUNS = 1_000_000
JOBS = 10_000
NAMESPACES = 20
SPAN_MICROS = 6 * 24 * 3600 * 1_000_000
MOST_MEGABYTES = 500


def serve(rig):
    """A million runs of 10,000 jobs with 30,000 edges over six days, indexed by `serve`."""
    with rig.installation() as lineage:
        expected = _write_runs(lineage)
        peak = 0
        for what in "first reading", "restart after kill -9":
            began = time.monotonic()
            server = lineage.server("serve", "serve")
            wait_for(lambda server=server: server.get("/readyz")[0] == 200, "serve to be ready", 1800)
            ready, cpu = time.monotonic(), _cpu_seconds(server)
            server.get("/metrics")
            scrape_seconds = time.monotonic() - ready
            if (found := {name: server.metric("runs", completeness=name) for name in expected}) != expected:
                raise SystemExit(f"serve counts {found}, and the topic holds {dict(expected)}")
            report(f"{what}: from start to ready", f"{ready - began:.1f} s")
            report(f"{what}: CPU used by then", f"{cpu:.1f} s")
            report(f"{what}: peak memory by then", f"{peak_bytes(server) / MEGABYTE:.0f} MB")
            report(f"{what}: one scrape", f"{scrape_seconds * 1000:.0f} ms")
            wait_for(lambda server=server: server.metric("coverage_checked"), "coverage to be measured", 600)
            report(f"{what}: CPU to measure coverage", f"{_cpu_seconds(server) - cpu:.1f} s")
            _ask(server, what)
            peak = max(peak, peak_bytes(server) / MEGABYTE)
            server.kill()
        report("peak memory, coverage included", f"{peak:.0f} MB", f"under {MOST_MEGABYTES} MB", peak < MOST_MEGABYTES)
        disk = sum(file.stat().st_size for file in server.state_dir.rglob("*"))
        report("the index on disk", f"{disk / MEGABYTE:.0f} MB")


def _ask(server, what):
    """Every run reads `a` and `b` and writes `c`, so a request that read a dataset's runs would read them all."""
    for route in "runs?name=pipeline.task7", "runs?name=c", "trace?name=c", "trace?name=c&at=3d", "unused", "status":
        began = time.monotonic()
        status, body = server.get(f"/api/v1/{route}")
        if status != 200 or orjson.loads(body).get("items") == []:
            raise SystemExit(f"{route} gave {status}: {body}")
        report(f"{what}: {route}", f"{(time.monotonic() - began) * 1000:.0f} ms")


def _cpu_seconds(server):
    return sum(psutil.Process(server.process.pid).cpu_times()[:2])


def _write_runs(lineage):
    """One run in 50 lacks its START."""
    replay, chance, counts = Replay(Settings()), random.Random(1), Counter()
    for event in start("r", parent="p"), complete("r", 5, inputs=["a", "b"], outputs=["c"]):
        replay.apply(encode(event))
    [model] = replay.records("runs").values()
    topic, first = lineage.cluster.topic("runs"), now_micros() - SPAN_MICROS
    with Publisher(lineage.cluster) as publisher:
        for number in range(RUNS):
            job = {"namespace": f"team{number % NAMESPACES}", "name": f"pipeline.task{number % JOBS}"}
            run_id, whole = str(uuid.UUID(int=chance.getrandbits(128))), chance.randrange(50) > 0
            when = format_time(first + number * SPAN_MICROS // RUNS)
            timeline = [entry | {"event_time": when} for entry in model["timeline"]]
            times = {"started_at": when if whole else None, "ended_at": when, "evidence_time": when}
            run = model | times | {"job": job, "run_id": run_id, "observed_time": when, "timeline": timeline}
            publisher.send(topic, orjson.dumps(run), "the benchmark", key=encode_key(*job.values(), run_id))
            counts["whole" if whole else "no_start"] += 1
            for edge in replay.records("edges").values() if number < JOBS else ():
                end = {"target" if edge["kind"] == "read" else "source": {"type": "job", **job}}
                ends = [(edge | end)[side][part] for side in ("source", "target") for part in ("type", *job)]
                publisher.send(
                    lineage.cluster.topic("edges"), orjson.dumps(edge | end), "an edge", key=encode_key(*ends)
                )
    return counts
