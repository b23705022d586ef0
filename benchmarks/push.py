"""Events pushed to `serve` over HTTP, against a bare server that takes the same requests and does nothing.

Run as a module, with a port, it is that bare server.
"""

import asyncio
import re
import statistics
import subprocess
import sys
import time
from collections import Counter
from contextlib import contextmanager
from itertools import islice

import psutil
import uvicorn

from benchmarks.rig import MEGABYTE, peak_bytes, report
from benchmarks.workload import events
from streamlineage.kafka.follow import Follower
from streamlineage.kafka.topics import INPUT
from streamlineage.local.broker import free_port
from streamlineage.server.app import listen

EVENTS = 20_000
WARM_UP = 5_000
CONNECTIONS = 8
BATCH = 100
LEAST_RATE = 1000
_LENGTH = re.compile(rb"content-length: (\d+)", re.IGNORECASE)


def push(rig):
    """Single events of 4.8 KB from 8 connections, each waiting for its reply. No worker runs."""
    payloads = list(events(EVENTS))
    singles = [_request("/api/v1/lineage", payload) for payload in payloads]
    groups = (payloads[start : start + BATCH] for start in range(0, EVENTS, BATCH))
    batches = [_request("/api/v1/lineage/batch", b"[%b]" % b",".join(group)) for group in groups]
    with rig.installation() as lineage, _bare_server() as (floor_port, floor_pid):
        server = lineage.server("serve", "serve").ready()
        for port in floor_port, server.port:
            asyncio.run(_send(port, singles[:WARM_UP]))
        floor_rate, floor_cpu, _ = _measure(floor_port, floor_pid, singles)
        rate, cpu, waits = _measure(server.port, server.process.pid, singles)
        batch_rate, _, _ = _measure(server.port, server.process.pid, batches)
        peak = peak_bytes(server)
        with Follower(lineage.cluster, [INPUT]) as follower:
            held = Counter(hash(record.value) for record in follower.until_caught_up())
        if held != Counter(map(hash, [*islice(payloads, WARM_UP), *payloads, *payloads])):
            raise SystemExit(f"the input topic's {held.total():,} records are not the events that were accepted")
    report("the floor", f"{floor_rate:,.0f} /s")
    report("single events", f"{rate:,.0f} /s", f"at least {LEAST_RATE:,}", rate >= LEAST_RATE)
    report("single events against the floor, per second", f"{rate / floor_rate:.2f}")
    report("single events against the floor, per CPU second of the server", f"{floor_cpu / cpu:.2f}")
    report("the server's CPU for one event", f"{cpu / EVENTS * 1e6:.0f} µs")
    report("wait for a reply: median", f"{statistics.median(waits) * 1000:.1f} ms")
    report("wait for a reply: p99", f"{statistics.quantiles(waits, n=100)[98] * 1000:.1f} ms")
    report(f"batches of {BATCH}", f"{batch_rate:,.0f} /s")
    report("the server's peak memory", f"{peak / MEGABYTE:.0f} MB")


def _request(path, body):
    head = f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: {len(body)}"
    return head.encode() + b"\r\n\r\n" + body


def _measure(port, pid, requests):
    process = psutil.Process(pid)
    began, cpu = time.monotonic(), sum(process.cpu_times()[:2])
    waits = asyncio.run(_send(port, requests))
    return EVENTS / (time.monotonic() - began), sum(process.cpu_times()[:2]) - cpu, waits


async def _send(port, requests):
    """On bare sockets: an HTTP library would cost more than the server, on the same cores."""
    waiting, waits = iter(requests), []

    async def connection():
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for request in waiting:
            began = time.monotonic()
            writer.write(request)
            head = await reader.readuntil(b"\r\n\r\n")
            body = await reader.readexactly(int(_LENGTH.search(head)[1]))
            waits.append(time.monotonic() - began)
            if not head.startswith(b"HTTP/1.1 200"):
                raise SystemExit(f"a push was refused: {head.splitlines()[0]} {body[:300]}")
        writer.close()

    await asyncio.gather(*(connection() for _ in range(CONNECTIONS)))
    return waits


@contextmanager
def _bare_server():
    port = free_port()
    with subprocess.Popen([sys.executable, "-m", "benchmarks.push", str(port)], stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            yield port, process.pid
        finally:
            process.kill()


async def _discard(scope, receive, send):
    while (await receive()).get("more_body"):
        pass
    await send({"type": "http.response.start", "status": 200, "headers": [(b"content-length", b"0")]})
    await send({"type": "http.response.body"})


if __name__ == "__main__":
    listener = listen("127.0.0.1", int(sys.argv[1]))
    print("listening", flush=True)
    uvicorn.Server(uvicorn.Config(_discard, http="h11", lifespan="off", log_level="error")).run([listener])
