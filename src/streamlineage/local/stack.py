"""A broker, a worker and a server on this machine, in a folder that goes when they do."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from streamlineage.errors import StreamlineageError
from streamlineage.kafka.lag import measure_backlog
from streamlineage.local.broker import HOST, LocalBroker, free_port, require_free
from streamlineage.local.process import TetheredProcess
from streamlineage.settings import Settings

_PATIENCE_SECONDS = 120


class LocalStack:
    """Starts and watches the demo's processes, against a local broker."""

    def __init__(self, directory: Path, broker: LocalBroker, running: ExitStack) -> None:
        self.settings = Settings(brokers=broker.address)
        self._directory = directory
        self._running = running
        self._processes: dict[str, TetheredProcess] = {}

    def start(self, command: str, *flags: str, port: int | None = None) -> str:
        """Starts one of our own servers, and returns its address."""
        port = port or free_port()
        arguments = [command, "--brokers", self.settings.brokers, "--state-dir", command, "--http-port", str(port)]
        # The user's own settings are for their own Kafka.
        unset = [part for name in os.environ if name.startswith("STREAMLINEAGE_") for part in ("-u", name)]
        process = TetheredProcess(
            ["env", *unset, sys.executable, "-m", "streamlineage", *arguments, *flags],
            directory=self._directory,
            log_path=self._directory / f"{command}.log",
        )
        self._running.callback(process.end, 15)
        self._processes[command] = process
        return f"http://{HOST}:{port}"

    def check(self) -> None:
        for command, process in self._processes.items():
            if process.wait(0) is not None:
                last_words = (self._directory / f"{command}.log").read_text().strip().rpartition("\n")[2]
                raise StreamlineageError(f"`streamlineage {command}` stopped: {last_words}")

    def wait_until(self, condition: Callable[[], object], what: str) -> None:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not condition():
            self.check()
            if time.monotonic() > deadline:
                raise StreamlineageError(f"gave up waiting for {what} after {_PATIENCE_SECONDS} s")
            time.sleep(0.1)

    def wait_for_ready(self, address: str) -> None:
        import httpx  # It is slow to import, and `--help` loads this module.

        def is_ready() -> bool:
            try:
                return httpx.get(f"{address}/readyz", trust_env=False).is_success
            except httpx.TransportError:
                return False

        self.wait_until(is_ready, address)

    def idle(self, seconds: float) -> None:
        """Sleeps, but notices a process that stops."""
        until = time.monotonic() + seconds
        self.wait_until(lambda: time.monotonic() >= until, "the time to pass")

    def settle(self) -> None:
        """Waits until all that was published has been processed."""
        self.wait_until(lambda: not measure_backlog(self.settings.cluster).total, "the processor")


def is_free(port: int) -> bool:
    try:
        require_free(port)
    except StreamlineageError:
        return False
    return True


@contextmanager
def local_stack(port: int | None) -> Iterator[LocalStack]:
    with ExitStack() as running:
        directory = Path(running.enter_context(TemporaryDirectory(prefix="streamlineage-demo-")))
        broker = LocalBroker(directory / "kafka", port)
        running.callback(broker.kill)
        broker.start()
        yield LocalStack(directory, broker, running)
