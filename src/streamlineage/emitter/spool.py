"""Events on disk, until Kafka has acknowledged them.

    ROOT/v1/DESTINATION/NANOSECONDS-KEY-BYTES-RANDOM.json

A file is one event, and gets its name only once it is whole. There are no locks, so a process that is killed or frozen
holds up nobody. Two processes may send the same file, which is harmless. Until then a file ends in `.partial`, and one
that Kafka will never take ends in `.refused`. Each pair of brokers and prefix has its own folder, so that the events of
a trial do not go to production.
"""

import logging
import os
import re
import secrets
import time
from contextlib import suppress
from hashlib import blake2b
from pathlib import Path
from typing import NamedTuple

from streamlineage.kafka.cluster import Cluster

FORMAT = "v1"
MOST_BYTES = 64 * 1024 * 1024
_BLOCK_BYTES = 4096
_FILE = re.compile(r"\d{20}-(?P<key>[0-9a-f]{16})-(?P<bytes>\d+)-[0-9a-f]{16}\.(?P<state>json|partial|refused)")

log = logging.getLogger(__name__)


class PendingEvent(NamedTuple):
    """An event that Kafka has yet to acknowledge."""

    key: str
    """The record's key. It is the same for all the events of a job, which keeps them in one partition."""
    content: Path | bytes
    """The event's file, or the event itself where no file could be written."""


def default_root() -> Path:
    state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    # A user with no home, as in some containers, gets no spool rather than a folder named ~.
    return Path(state, "streamlineage", "spool") if os.path.isabs(state) else Path(os.devnull)


def digest(text: str) -> str:
    return blake2b(text.encode(errors="replace"), digest_size=8).hexdigest()


class Spool:
    """The folder of the events for one cluster and prefix."""

    def __init__(self, root: Path, cluster: Cluster, most_bytes: int = MOST_BYTES) -> None:
        destination = f"{cluster.prefix}@{','.join(sorted(cluster.brokers.replace(' ', '').split(',')))}"
        legible = re.sub(r"[^A-Za-z0-9@._-]", "_", destination)[:100]
        self.folder = root / FORMAT / f"{legible}-{digest(destination)}"
        self.most_bytes = most_bytes
        self._unchecked_bytes = most_bytes

    def add(self, key: str, event: bytes) -> None:
        """Writes an event's file, or raises OSError.

        It does not wait for the disk, so a power cut may take the newest events.
        """
        if len(event) > self.most_bytes:
            raise OSError(f"an event of {len(event):,} bytes is larger than the whole spool")
        self.folder.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.folder.mkdir(mode=0o700, exist_ok=True)
        self._make_room(_on_disk(len(event)))
        partial = self.folder / f"{time.time_ns():020}-{key}-{len(event)}-{secrets.token_hex(8)}.partial"
        try:
            partial.write_bytes(event)
            partial.replace(partial.with_suffix(".json"))
        finally:
            partial.unlink(missing_ok=True)

    def waiting(self) -> list[PendingEvent]:
        """Returns the spooled events, oldest first. Raises OSError."""
        return _pending_events(self.folder)

    def waiting_elsewhere(self) -> list[PendingEvent]:
        """Returns the events that were meant for other brokers or another prefix."""
        return [pending for folder in self._folders() if folder != self.folder for pending in _pending_events(folder)]

    def other_formats(self) -> list[Path]:
        return [path for path in self.folder.parent.parent.glob("v[0-9]*") if path.name != FORMAT]

    def _folders(self) -> list[Path]:
        return sorted(path for path in self.folder.parent.glob("*") if path.is_dir())

    def _make_room(self, needed: int) -> None:
        """Deletes the oldest files if the spool is full, as the newest decide the graph.

        A listing is dear, so it frees room for many events.
        """
        slack = self.most_bytes // 16
        self._unchecked_bytes += needed
        if self._unchecked_bytes <= slack:
            return
        self._unchecked_bytes = 0
        files = [
            (file[0], folder, _on_disk(int(file["bytes"]))) for folder in self._folders() for file in _files(folder)
        ]
        excess, dropped = sum(size for _, _, size in files) + needed + slack - self.most_bytes, 0
        for name, folder, size in sorted(files):
            if excess <= 0:
                break
            (folder / name).unlink(missing_ok=True)
            excess, dropped = excess - size, dropped + 1
        if dropped:
            log.warning("the lineage spool %s is full: dropped its %d oldest events", self.folder.parent, dropped)


def _on_disk(size: int) -> int:
    return -(-size // _BLOCK_BYTES) * _BLOCK_BYTES


def _files(folder: Path) -> list[re.Match[str]]:
    """Returns the spool's own files in a folder. Whatever else lies there is neither sent nor deleted."""
    with suppress(FileNotFoundError):
        return [found for name in sorted(os.listdir(folder)) if (found := _FILE.fullmatch(name))]
    return []


def _pending_events(folder: Path) -> list[PendingEvent]:
    return [PendingEvent(file["key"], folder / file[0]) for file in _files(folder) if file["state"] == "json"]
