"""Real Apache Kafka on loopback, without Docker: one broker, or several as one KRaft cluster."""

import base64
import fcntl
import os
import socket
import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Self

from streamlineage.errors import StreamlineageError
from streamlineage.local.process import TetheredProcess
from streamlineage.local.runtime import java_with_kafka

__all__ = ["LocalBroker", "free_port", "local_cluster"]

HOST = "127.0.0.1"
START_SECONDS = 120.0
STOP_SECONDS = 15.0

_STARTED = b"Kafka Server started"
_JVM_OPTIONS = (
    "-Xms128m",
    "-Xmx768m",
    "-XX:+UseSerialGC",
    "-XX:TieredStopAtLevel=1",  # The optimising compiler would keep a core busy for minutes.
    "-XX:+ExitOnOutOfMemoryError",
    "-XX:-UsePerfData",
    "-Djava.net.preferIPv4Stack=true",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
    "-Dorg.slf4j.simpleLogger.log.kafka.server.KafkaRaftServer=info",  # It writes _STARTED.
    "-Dorg.slf4j.simpleLogger.showDateTime=true",
    "-Dorg.slf4j.simpleLogger.dateTimeFormat=yyyy-MM-dd'T'HH:mm:ss.SSSXXX",
)


class LocalBroker:
    """A Kafka broker that keeps its data and its log in `directory`. It can be started again after a stop or a kill.

    `properties` are Kafka's own broker settings, and win over ours. `plugins` are jars or folders of the classes that
    they name.
    """

    def __init__(
        self,
        directory: Path,
        port: int | None = None,
        *,
        properties: Mapping[str, str] | None = None,
        plugins: Sequence[Path] = (),
        _quorum: "_Quorum | None" = None,
        _node_id: int = 1,
    ) -> None:
        if port is not None and not 0 < port < 65536:
            raise StreamlineageError(f"the broker's port must be from 1 to 65535, not {port}")
        self.directory = directory.absolute()
        self.log_path = self.directory / "broker.log"
        self._quorum = _quorum or _Quorum(self.directory, size=1)
        self._node_id = _node_id
        self.port = port or self._quorum.spare_ports[_node_id]
        self.address = f"{HOST}:{self.port}"
        self._properties = dict(properties or {})
        self._plugins = [str(path.absolute()) for path in plugins]
        self._process: TetheredProcess | None = None
        self._held = ExitStack()

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    @property
    def pid(self) -> int | None:
        """The JVM's process id, or None while it is not running."""
        process = self._process
        return process.pid if process and process.wait(0) is None else None

    def start(self) -> None:
        """Starts the broker, and returns when it takes requests.

        A member of a cluster waits for a majority to be up.
        """
        if self.pid:
            return
        self.kill()
        try:
            self._claim_directory()
            require_free(self.port)
            require_free(self._quorum.controller_ports[self._node_id])
            (self.directory / "server.properties").write_text(_properties_file(self._settings()))
            if not (self.directory / "data" / "meta.properties").exists():
                self._format_storage()
            self._serve()
        except BaseException as failure:
            self.kill()
            if isinstance(failure, OSError):
                raise StreamlineageError(f"cannot run a broker in {self.directory}: {failure}") from failure
            raise

    def stop(self) -> None:
        """Shuts down cleanly, and returns when the JVM is gone."""
        self._end(STOP_SECONDS)

    def kill(self) -> None:
        """Sends SIGKILL, and returns when the JVM is gone."""
        self._end(0)

    def wait(self, seconds: float | None = None) -> None:
        """Blocks while the broker runs, for `seconds` at most. Raises if it ends without `stop` or `kill`."""
        process = self._process
        if process and (status := process.wait(seconds)) is not None and self._process is process:
            raise self._failure(f"exited with status {status}")

    def _end(self, grace_seconds: float) -> None:
        process, self._process = self._process, None
        with self._held:
            if process:
                process.end(grace_seconds)

    def _claim_directory(self) -> None:
        self.directory.mkdir(parents=True, exist_ok=True)
        lock = self._held.enter_context((self.directory / "broker.lock").open("a"))
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise StreamlineageError(
                f"another broker is using {self.directory}: stop it, or choose another directory"
            ) from None

    def _format_storage(self) -> None:
        arguments = ("format", f"--cluster-id={self._quorum.cluster_id}", "--config=server.properties")
        if self._launch("kafka.tools.StorageTool", *arguments).wait(START_SECONDS) != 0:
            raise self._failure("could not format its storage")

    def _serve(self) -> None:
        deadline = time.monotonic() + START_SECONDS
        self.log_path.touch()
        earlier_bytes = self.log_path.stat().st_size
        self._launch("kafka.Kafka", "server.properties")
        with self.log_path.open("rb") as log:
            while time.monotonic() < deadline:
                self.wait(0.05)
                log.seek(earlier_bytes)
                if _STARTED in log.read():
                    return
        raise self._failure(f"did not start within {START_SECONDS:.0f} s")

    def _launch(self, main_class: str, *arguments: str) -> TetheredProcess:
        *java, classpath = java_with_kafka()
        command = (*java, os.pathsep.join([classpath, *self._plugins]), *_JVM_OPTIONS, main_class, *arguments)
        self._process = TetheredProcess(command, directory=self.directory, log_path=self.log_path)
        return self._process

    def _failure(self, what: str) -> StreamlineageError:
        return StreamlineageError(f"the local broker at {self.address} {what}: see {self.log_path}")

    def _settings(self) -> dict[str, object]:
        controllers = self._quorum.controller_ports
        replicas = min(3, len(controllers))
        in_sync = replicas // 2 + 1
        return {
            "process.roles": "broker,controller",
            "node.id": self._node_id,
            "controller.quorum.voters": ",".join(f"{node}@{HOST}:{port}" for node, port in controllers.items()),
            "listeners": f"PLAINTEXT://{self.address},CONTROLLER://{HOST}:{controllers[self._node_id]}",
            "controller.listener.names": "CONTROLLER",
            # Relative, because Kafka would split a full path at any comma in it.
            "log.dirs": "data",
            "auto.create.topics.enable": "false",
            "default.replication.factor": replicas,
            "min.insync.replicas": in_sync,
            "offsets.topic.replication.factor": replicas,
            "offsets.topic.num.partitions": replicas,
            "transaction.state.log.replication.factor": replicas,
            "transaction.state.log.min.isr": in_sync,
            "transaction.state.log.num.partitions": replicas,
            "share.coordinator.state.topic.replication.factor": replicas,
            "share.coordinator.state.topic.min.isr": in_sync,
            "group.initial.rebalance.delay.ms": 0,
            "log.cleaner.dedupe.buffer.size": 32 * 1024 * 1024,
            **self._properties,
        }


class _Quorum:
    """What the nodes of one cluster must agree on. Ports are picked together, so that they differ."""

    def __init__(self, directory: Path, size: int) -> None:
        # Derived, so that a node whose data was wiped can rejoin the others.
        identity = uuid.uuid5(uuid.NAMESPACE_URL, directory.absolute().as_uri())
        self.cluster_id = base64.urlsafe_b64encode(identity.bytes).decode().rstrip("=")
        ports = _free_ports(2 * size)
        self.controller_ports = dict(enumerate(ports[:size], start=1))
        self.spare_ports = dict(enumerate(ports[size:], start=1))


@contextmanager
def local_cluster(
    directory: Path, size: int = 3, *, properties: Mapping[str, str] | None = None
) -> Iterator[list[LocalBroker]]:
    """Runs brokers as one cluster for the `with` block. Of three, any one may be down: topics have three replicas."""
    quorum = _Quorum(directory, size)
    brokers = [
        LocalBroker(directory / f"broker-{node}", properties=properties, _quorum=quorum, _node_id=node)
        for node in quorum.controller_ports
    ]
    # No node finishes starting before a majority is up, so they start side by side.
    with ThreadPoolExecutor(size) as pool, ExitStack() as running:
        for broker in brokers:
            # A clean stop needs a majority too, so the last node would wait in vain.
            running.callback(broker.kill)
        list(pool.map(LocalBroker.start, brokers))
        yield brokers


def free_port() -> int:
    """Returns a loopback port that nothing is using at this moment."""
    return _free_ports(1)[0]


def _free_ports(count: int) -> list[int]:
    with ExitStack() as held:
        return [held.enter_context(socket.create_server((HOST, 0))).getsockname()[1] for _ in range(count)]


def require_free(port: int) -> None:
    try:
        socket.create_server((HOST, port)).close()
    except PermissionError:
        raise StreamlineageError(f"this user may not listen on port {port}: choose one above 1023") from None
    except OSError:
        raise StreamlineageError(
            f"port {port} on {HOST} is in use: stop what is listening there, or choose another port"
        ) from None


def _properties_file(settings: Mapping[str, object]) -> str:
    escapes = str.maketrans({"\\": r"\\", "\n": r"\n", "\r": r"\r"})
    return "".join(f"{name}={str(value).translate(escapes)}\n" for name, value in settings.items())
