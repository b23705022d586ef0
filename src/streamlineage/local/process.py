"""A child process that the terminal cannot signal, and that cannot outlive this one."""

import subprocess
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path


class TetheredProcess:
    """A child process with a watchdog, which kills it when our end of a pipe closes.

    That happens however this process ends.
    """

    def __init__(self, command: Sequence[str], *, directory: Path, log_path: Path) -> None:
        with log_path.open("ab") as output:
            self._child = subprocess.Popen(
                command, cwd=directory, stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True
            )
        self.pid = self._child.pid
        self._watchdog = subprocess.Popen(
            ["/bin/sh", "-c", f"read -r line; kill -KILL {self.pid}"],
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def wait(self, seconds: float | None = None) -> int | None:
        """Waits for the child, and returns its exit status, or None if it is still running after that long."""
        try:
            status = self._child.wait(seconds)
        except subprocess.TimeoutExpired:
            return None
        # The child's process id is free for reuse now, so the watchdog must never fire.
        self._watchdog.kill()
        self._watchdog.wait()
        if self._watchdog.stdin:
            self._watchdog.stdin.close()
        return status

    def end(self, grace_seconds: float) -> None:
        """Sends SIGTERM, then SIGKILL once the grace is over or interrupted. Without grace, only SIGKILL."""
        try:
            if grace_seconds:
                self._child.terminate()
                with suppress(subprocess.TimeoutExpired):
                    self._child.wait(grace_seconds)
        finally:
            self._child.kill()
            self.wait()
