"""Idle and stalled clients, on loopback, beside ones that behave."""

import asyncio
import gzip
import resource
import socket
import sys
from contextlib import ExitStack

import httpx
import pytest
from prometheus_client import CollectorRegistry

from streamlineage.kafka.topics import ensure_topics
from streamlineage.local.broker import free_port
from streamlineage.processor import probes
from streamlineage.server import connections
from streamlineage.server.push.bodies import Bodies
from tests.server.test_push import EVENT, GZIP, LIMIT, Pushing
from tests.support.events import complete
from tests.support.serving import Served
from tests.support.waiting import wait_for

GET = b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n"
WITH_1024_FILES = ["sh", "-c", 'ulimit -n 1024 && exec "$@"', "sh", sys.executable, "-m", "streamlineage"]


@pytest.fixture
def connect():
    """Opens a connection, sends the bytes, and leaves it open until the test ends."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 4096), hard))
    with ExitStack() as held:

        def connect(port, data=b""):
            client = held.enter_context(socket.create_connection(("127.0.0.1", port), timeout=30))
            client.sendall(data)
            return client

        yield connect
    resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


def is_closed(client, trickle=b""):
    client.setblocking(False)
    try:
        client.send(trickle)
        while client.recv(1 << 16):
            pass
    except BlockingIOError:
        return False
    except ConnectionError:
        pass
    return True


def unfinished_push(body, *headers):
    lines = ["POST /api/v1/lineage HTTP/1.1", "Host: localhost", f"Content-Length: {len(body) + 1}", *headers, "", ""]
    return "\r\n".join(lines).encode() + body


def test_serve_answers_among_more_idle_and_stalled_clients_than_it_may_open_files(lineage, connect):
    ensure_topics(lineage.settings)
    serve = lineage.server("serve", "serve", "--push-timeout", "20s", program=WITH_1024_FILES).ready()
    url = f"http://127.0.0.1:{serve.port}/api/v1"
    stream = connect(serve.port, b"GET /api/v1/changes HTTP/1.1\r\nHost: localhost\r\n\r\n")
    assert b"200 OK" in stream.recv(1000)

    def assert_served():
        assert serve.get("/healthz")[0] == serve.get("/api/v1/search?q=a")[0] == 200
        assert httpx.post(f"{url}/lineage", content=EVENT.ljust(2_000_000), timeout=30).status_code == 200
        assert not is_closed(stream)

    for opening in b"", GET, GET + b"\r\n", unfinished_push(b"{"):
        idle = [connect(serve.port, opening) for _ in range(1100)]
        assert_served()
        assert sum(not is_closed(client) for client in idle) <= 512
        for client in idle:
            client.close()

    # Either pair would fill the 64 MiB that bodies may hold.
    spaces = b" " * (32 * 1024 * 1024 - 64 * 1024)
    for push in unfinished_push(gzip.compress(spaces, 1), "Content-Encoding: gzip"), unfinished_push(spaces):
        for _ in range(2):
            connect(serve.port, push)
        assert_served()
    assert "Too many open files" not in serve.log
    assert "Traceback" not in serve.log


def test_a_client_that_keeps_serve_waiting_is_closed_and_a_stream_is_not(tmp_path, monkeypatch, connect):
    for name in "HEADER_SECONDS", "BODY_SECONDS", "UNREAD_SECONDS", "_REPLY_SECONDS", "_LOOK_SECONDS":
        monkeypatch.setattr(connections, name, 0.2)
    with Served(tmp_path) as served:
        served.app.get("/large")(lambda: "x" * 20_000_000)
        port = int(served.listen().rpartition(":")[2])
        stream = connect(port, b"GET /api/v1/changes HTTP/1.1\r\nHost: localhost\r\n\r\n")
        kept_alive = connect(port, GET + b"\r\n")
        unread = connect(port, b"GET /large HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n")
        unread.recv(1)
        late = {
            "nothing": (connect(port), b""),
            "headers": (connect(port, GET + b"X: "), b"x"),
            "a second request's headers": (connect(port, GET + b"\r\n" + GET + b"X: "), b"x"),
            "a body that no route reads": (connect(port, GET + b"Content-Length: 100000\r\n\r\n"), b"x"),
        }
        for what, (client, trickle) in late.items():
            wait_for(lambda client=client, trickle=trickle: is_closed(client, trickle), f"a cut after {what}", 20)
        wait_for(lambda: len(served._server.server_state.connections) == 2, "the unread reply to be dropped", 20)

        assert not is_closed(kept_alive)
        served.send([complete("r1", outputs=["b"])])
        heard = b""
        while b"event: edge" not in heard:
            more = stream.recv(1 << 16)
            assert more
            heard += more


@pytest.mark.parametrize(
    ("start", "headers", "statuses"),
    [(b" " * 900_000, None, [503, 408]), (gzip.compress(b" " * 900_000), GZIP, [408, 408])],
    ids=["plain", "gzip"],
)
def test_stalled_bodies_leave_room_for_one_that_arrives(start, headers, statuses):
    server = Pushing(Bodies(LIMIT, held_bytes=2_000_000, seconds=1))

    async def stalled(begun):
        yield start
        begun.set()
        await asyncio.sleep(60)

    async def crowd():
        waiting = []
        for _ in range(2):
            waiting.append(asyncio.create_task(server.request(stalled(begun := asyncio.Event()), headers=headers)))
            await begun.wait()
        good = await server.request(EVENT.ljust(500_000))
        return [reply.status_code for reply in (good, *await asyncio.gather(*waiting))]

    assert asyncio.run(crowd()) == [200, *statuses]


def test_a_worker_s_port_bounds_its_connections_and_their_time(monkeypatch, connect, capfd):
    with probes.serving_probes("127.0.0.1", port := free_port(), CollectorRegistry(), {"/healthz": lambda: None}):
        idle = [connect(port) for _ in range(300)]
        assert httpx.get(f"http://127.0.0.1:{port}/healthz", timeout=30).status_code == 200
        assert sum(not is_closed(client) for client in idle) <= probes.MOST_CONNECTIONS
        for client in idle:
            client.close()
        monkeypatch.setattr(probes, "CONNECTION_SECONDS", 0.2)
        trickling = connect(port, GET + b"X: ")
        wait_for(lambda: is_closed(trickling, b"x"), "the slow client to be cut", 20)
    assert "Traceback" not in capfd.readouterr().err
