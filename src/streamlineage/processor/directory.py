"""A worker's state directory. It is only a cache of the changelogs, so whatever is in doubt is deleted."""

import fcntl
import json
import logging
import shutil
import time
import uuid
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path
from typing import Self

from streamlineage.errors import StreamlineageError
from streamlineage.kafka.offsets import KafkaPartition
from streamlineage.kafka.topics import FoundTopic
from streamlineage.kafka.trust import staleness_of

_ID_FILE = "worker-id"
_INPUTS_FILE = "input-topics"

log = logging.getLogger(__name__)


class StateDirectory:
    """A worker's folder of state. Entering it takes its lock, and sets `worker_id`."""

    def __init__(self, path: Path, group: str) -> None:
        self.path = path.absolute()
        self._group = group
        self._stores = self.path / group

    def __enter__(self) -> Self:
        self._token = self._claim(uuid.uuid4().hex.encode())
        # The same directory gives the same id, so a restart takes over at once. A copy elsewhere gives another.
        own = uuid.uuid5(uuid.NAMESPACE_URL, f"{self.path.as_uri()}#{self._token.hex()}")
        self.worker_id = f"{self._group}.{own.hex[:16]}"
        return self

    def __exit__(self, *_: object) -> None:
        self._lock.close()

    def reclaim(self) -> None:
        """Creates and locks the directory again, with the same id, if it was deleted under the worker."""
        if not (self.path / _ID_FILE).exists():
            self._lock.close()
            self._claim(self._token)

    def note_input_topics(self, names: Collection[str], on_change: Callable[[], None]) -> None:
        """Remembers the company's topics that the worker reads. If they were others before, it calls `on_change`."""
        file, text = self.path / _INPUTS_FILE, "\n".join(names).encode()
        if (file.read_bytes() if file.exists() else b"") != text:
            on_change()
            file.write_bytes(text)

    def holds(self, topic_partition: KafkaPartition) -> bool:
        return (self._store(topic_partition) / "CURRENT").exists()

    def _claim(self, token: bytes) -> bytes:
        """Locks the directory. Returns the token that it holds, which is this one if it had none."""
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            self._lock = (self.path / _ID_FILE).open("a+b")
        except OSError as error:
            raise StreamlineageError(f"cannot use {self.path} for state: {error.strerror}; check --state-dir") from None
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if not self._lock.tell():
                self._lock.write(token)
                self._lock.flush()
        except OSError as error:
            with suppress(OSError):
                self._lock.close()
            if isinstance(error, BlockingIOError):
                raise StreamlineageError(f"another worker uses {self.path}: give each its own --state-dir") from None
            raise StreamlineageError(f"cannot write to {self.path}: {error.strerror}") from None
        self._lock.seek(0)
        return self._lock.read(32)

    def drop_if_stale(self, topic_partition: KafkaPartition, changelog: FoundTopic) -> None:
        """Deletes a store that its changelog can no longer bring up to date."""
        try:
            mark = json.loads(self._mark(topic_partition).read_bytes())
            # Its age counts double, which leaves as long again for the restore to reach the tombstones.
            fresh = not staleness_of(changelog, mark["changelog"], 2 * (time.time() - mark["time"]))
        except (OSError, ValueError, KeyError, TypeError):
            fresh = False
        if not fresh:
            if self._store(topic_partition).exists():
                log.warning(
                    "the state on disk for %s[%d] is out of date: restoring it from the changelog", *topic_partition
                )
                shutil.rmtree(self._store(topic_partition))
            self.mark_current(topic_partition, changelog)

    def mark_current(self, topic_partition: KafkaPartition, changelog: FoundTopic) -> None:
        """Records that a store is up to date with its changelog now, for `drop_if_stale`."""
        # The time is in the file, not on it, so that a restored copy shows its true age.
        mark = self._mark(topic_partition)
        mark.parent.mkdir(parents=True, exist_ok=True)
        draft = mark.with_suffix(".new")
        draft.write_text(json.dumps({"changelog": changelog.id, "time": time.time()}))
        draft.replace(mark)

    def drop_others(self, topics: Collection[str]) -> None:
        """Deletes the stores of other topics, which a rebuild has replaced."""
        for folder in (self._stores / "default").glob("*"):
            if folder.name not in topics:
                shutil.rmtree(folder, ignore_errors=True)

    def drop_all(self) -> None:
        shutil.rmtree(self._stores, ignore_errors=True)

    def size_bytes(self) -> int:
        size = 0
        # RocksDB deletes files as it compacts.
        with suppress(FileNotFoundError):
            for file in self._stores.rglob("*"):
                with suppress(FileNotFoundError):
                    size += file.stat().st_size
        return size

    def _store(self, topic_partition: KafkaPartition) -> Path:
        """Returns the folder in which Quix Streams keeps a partition's store."""
        return self._stores / "default" / topic_partition[0] / str(topic_partition[1])

    def _mark(self, topic_partition: KafkaPartition) -> Path:
        return self._store(topic_partition).with_suffix(".current")
