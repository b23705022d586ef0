"""Reads and writes one partition's state during one batch, and expires its entries.

Quix can expire keys, but that keeps an index entry for each, reads a key again on each write, and cost a tenth of the
worker's time. Here each value ends in the time at which it expires, and each batch appends one entry to a queue,
listing the expiring keys that it wrote. Later batches take entries off the queue when they are due.
"""

import json
from collections.abc import Iterator
from functools import partial
from itertools import islice, takewhile

from msgspec.msgpack import Decoder

from streamlineage.errors import StreamlineageError
from streamlineage.processor.backends.interface import StateChanges, Stored
from streamlineage.processor.stages import ReadState
from streamlineage.rules.forgetting import wants_reminder
from streamlineage.rules.storage.entries import REMINDER, pack, unpack

_NEVER = bytes(8)
_STEPS = 64
"""Expiry times are rounded up to this part of the retention, so a busy run joins the queue only that often."""
_ENTRY_BYTES = 16 * 1024
_SWEPT_PER_BATCH = 2000
_ENDS = b"expiry"
_SEARCHED = b"searched"
_FORMAT_WITHOUT_REMINDERS = 1

_ends_decoder = Decoder(tuple[int, int, bytes])
_entry_decoder = Decoder(tuple[bytes, list[bytes]])
_searched_decoder: Decoder[bytes | None] = Decoder(bytes | None)
_owner_decoder = json.JSONDecoder()


class StoreError(StreamlineageError):
    """RocksDB failed on a read."""


class PartitionStore:
    """One partition's committed state, with the uncommitted `changes` over it."""

    def __init__(self, stored: Stored, changes: StateChanges, now_ms: int, retention_ms: int | None) -> None:
        """`now_ms` is the worker's clock, never a record's timestamp: one from the future would expire every run."""
        self._stored = stored
        self._changes = changes
        self._now = self._expiry = _NEVER
        if retention_ms is not None:
            step = max(1, retention_ms // _STEPS)
            # Big-endian, so that times compare as bytes.
            self._now = now_ms.to_bytes(8)
            self._expiry = (-((now_ms + retention_ms) // -step) * step).to_bytes(8)
        self._queued: set[bytes] = set()
        self._to_queue: list[bytes] = []

    def reader(self, owner: bytes) -> ReadState:
        """Returns a function that reads one owner's entries.

        `owner` is a job's or a dataset's key, which is a whole JSON array, so none is the start of another.
        """
        return partial(self._read, owner)

    def write(self, owner: bytes, writes: dict[bytes, tuple[bytes | None, bool]]) -> None:
        for name, (value, expires) in writes.items():
            key = owner + name
            self._changes[key] = value and value + (self._expiry if expires else _NEVER)
            if expires and key not in self._queued:
                self._queued.add(key)
                self._to_queue.append(key)

    def expire(self) -> list[bytes]:
        """Deletes some of the entries that are due, always more than a batch adds.

        Returns the owners whose reminders were due.
        """
        if self._expiry == _NEVER:
            return []
        ends = first, end, due = self._ends()
        budget, deleted = _SWEPT_PER_BATCH + 2 * len(self._to_queue), []
        while first < end and due <= self._now and budget > 0:
            entry = b"%b %d" % (_ENDS, first)
            stored = self._get(entry)
            due, keys = unpack(stored, _entry_decoder) if stored else (due, [])
            if due <= self._now:
                deleted += self._delete_expired(keys)
                self._changes[entry] = None
                first, budget = first + 1, budget - len(keys) - 1
        if (first, end, due) != ends:
            self._changes[_ENDS] = pack((first, end, due))
        reminders = [_split(key) for key in deleted if key.endswith(REMINDER)]
        return [owner for owner, name in reminders if name == REMINDER]

    def finish(self) -> None:
        """Queues the expiring keys that the batch wrote."""
        if not self._to_queue or self._expiry == _NEVER:
            return
        first, end, due = self._ends()
        for keys in _in_parts(self._to_queue):
            self._changes[b"%b %d" % (_ENDS, end)] = pack((self._expiry, keys))
            end += 1
        self._changes[_ENDS] = pack((first, end, due))

    def add_missing_reminders(self) -> None:
        """Sets reminders for the jobs and datasets that ended under state format 1.

        It goes through the state once, a part at each call.
        """
        noted = self._get(_SEARCHED)
        if (last := unpack(noted, _searched_decoder) if noted else b"") is None:
            return
        try:
            items = list(islice(self._stored.after(last), _SWEPT_PER_BATCH))
        except Exception as error:
            raise StoreError(str(error)) from error
        for key, value in items:
            if value[0] == _FORMAT_WITHOUT_REMINDERS and key.startswith(b"[") and value.endswith(_NEVER):
                owner, name = _split(key)
                if wants_reminder(name, value[:-8]) and not self._read(owner, REMINDER):
                    self.write(owner, {REMINDER: (pack(None), True)})
        if items or noted:
            self._changes[_SEARCHED] = pack(items[-1][0] if len(items) == _SWEPT_PER_BATCH else None)

    def _ends(self) -> tuple[int, int, bytes]:
        """Returns the number of the queue's first entry, that of the next, and a time before which none is due."""
        stored = self._get(_ENDS)
        return unpack(stored, _ends_decoder) if stored else (0, 0, self._expiry)

    def _read(self, owner: bytes, name: bytes) -> bytes | None:
        key = owner + name
        stored = self._get(key)
        if stored is None:
            return None
        expiry = stored[-8:]
        if expiry == self._expiry:
            self._queued.add(key)
        return None if _NEVER < expiry <= self._now else stored[:-8]

    def _get(self, key: bytes) -> bytes | None:
        if key in self._changes:
            return self._changes[key]
        try:
            return self._stored.get(key)
        except Exception as error:
            raise StoreError(str(error)) from error

    def _delete_expired(self, keys: list[bytes]) -> list[bytes]:
        # A key that was written again has a later time, and is further back in the queue.
        due = [key for key in keys if (stored := self._get(key)) and _NEVER < stored[-8:] <= self._now]
        self._changes.update(dict.fromkeys(due))
        return due


def owners_in(stored: Stored) -> Iterator[tuple[bytes, list[bytes], ReadState]]:
    """Yields each key that owns state in a partition, with the names of its entries and a function that reads them."""
    store, owner, names = PartitionStore(stored, {}, 0, None), b"", list[bytes]()
    for key, _ in takewhile(lambda item: item[0].startswith(b"["), stored.after(b"[")):
        if not (owner and key.startswith(owner)):
            if owner:
                yield owner, names, store.reader(owner)
            owner, names = _split(key)[0], []
        names.append(key[len(owner) :])
    if owner:
        yield owner, names, store.reader(owner)


def _split(key: bytes) -> tuple[bytes, bytes]:
    """Splits a stored key into its owner and the entry's name."""
    end = _owner_decoder.raw_decode(key.decode("latin-1"))[1]
    return key[:end], key[end:]


def _in_parts(keys: list[bytes]) -> list[list[bytes]]:
    """Splits a list of keys into parts that each fit any topic's message limit."""
    parts: list[list[bytes]] = []
    room = 0
    for key in keys:
        if len(key) > room:
            parts.append([])
            room = _ENTRY_BYTES
        parts[-1].append(key)
        room -= len(key) + 3
    return parts
