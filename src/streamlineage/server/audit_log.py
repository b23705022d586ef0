"""Who read what, and who was refused, as JSON Lines."""

import json
import logging
import os
import sys
from pathlib import Path
from typing import Any, Self

from streamlineage.errors import StreamlineageError
from streamlineage.records.times import format_time, now_micros

FORMAT_VERSION = 1
STANDARD_OUTPUT = Path("-")
_DEFAULT_BYTES = 100 * 2**20

log = logging.getLogger(__name__)


class AuditLog:
    """Appends to the audit log, on one thread. The file is opened for each line, so it may be moved at any time."""

    def __init__(self, path: Path, rotate_at_bytes: int | None = None) -> None:
        self.path = path
        self._rotate_at_bytes = rotate_at_bytes
        self._failing = self._torn = False
        try:
            self._append(b"")
        except OSError as error:
            raise StreamlineageError(self._problem(error)) from None

    @classmethod
    def at(cls, path: Path | None, state_folder: Path) -> Self:
        """The log at a path, or else in the state folder. That one rotates itself, since no one is expected to."""
        return cls(path) if path else cls(state_folder / "audit.jsonl", _DEFAULT_BYTES)

    def write(self, entry: dict[str, Any]) -> bool:
        """Appends an entry, and says whether that worked. It is ASCII, so no name can end it or steer a terminal."""
        line = json.dumps({"format_version": FORMAT_VERSION, "time": format_time(now_micros()), **entry})
        try:
            self._append(line.encode() + b"\n")
        except OSError as error:
            if not self._failing:
                log.error("%s (reads get a 503 until it can be written)", self._problem(error))
            self._failing = True
            return False
        if self._failing:
            log.warning("the audit log can be written again")
        self._failing = False
        return True

    def _append(self, line: bytes) -> None:
        if self.path == STANDARD_OUTPUT:
            sys.stdout.write(line.decode())
            sys.stdout.flush()
            return
        with open(self.path, "ab", buffering=0, opener=lambda path, flags: os.open(path, flags, 0o640)) as file:
            # A full disk may have taken half of the last line.
            rest = b"\n" + line if self._torn else line
            while rest:
                rest = rest[file.write(rest) :]
                self._torn = bool(rest)
            if self._rotate_at_bytes and file.tell() >= self._rotate_at_bytes:
                self.path.replace(f"{self.path}.1")

    def _problem(self, error: OSError) -> str:
        return f"cannot write the audit log {self.path}: {error.strerror}; check --audit-log"
