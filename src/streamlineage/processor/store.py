"""One partition's state during one batch, and the forgetting of runs.

Quix can expire keys, but that keeps an index entry for each, reads a key again on each write, and cost a tenth of the
worker's time. Here each value ends in the time at which it expires, and each batch appends one entry to a queue,
listing the expiring keys that it wrote. Later batches take entries off the queue when they are due.
"""

from functools import partial

from msgspec.msgpack import Decoder

from streamlineage.errors import StreamlineageError
from streamlineage.processor.engine import Transaction
from streamlineage.processor.stages import ReadState
from streamlineage.rules.entries import pack, unpack

_NEVER = bytes(8)
_STEPS = 64
"""Expiry times are rounded up to this part of the retention, so a busy run joins the queue only that often."""
_ENTRY_BYTES = 16 * 1024
_SWEPT_PER_BATCH = 2000
_ENDS = b"expiry"

_ends_decoder = Decoder(tuple[int, int, bytes])
_entry_decoder = Decoder(tuple[bytes, list[bytes]])


class StoreError(StreamlineageError):
    """RocksDB failed on a read."""


class Store:
    def __init__(self, transaction: Transaction, now_ms: int, retention_ms: int) -> None:
        """`now_ms` is the worker's clock, never a record's timestamp: one from the future would expire every run."""
        self._transaction = transaction
        step = max(1, retention_ms // _STEPS)
        # Big-endian, so that times compare as bytes.
        self._now = now_ms.to_bytes(8)
        self._expiry = (-((now_ms + retention_ms) // -step) * step).to_bytes(8)
        self._queued: set[bytes] = set()
        self._to_queue: list[bytes] = []

    def reader(self, owner: bytes) -> ReadState:
        """`owner` is a job's or a dataset's key. It is a whole JSON array, so none is the start of another."""
        return partial(self._read, owner)

    def write(self, owner: bytes, writes: dict[bytes, tuple[bytes | None, bool]]) -> None:
        for name, (value, expires) in writes.items():
            key = owner + name
            if value is None:
                self._transaction.delete(key)
            else:
                self._transaction.set(key, value + (self._expiry if expires else _NEVER))
                if expires and key not in self._queued:
                    self._queued.add(key)
                    self._to_queue.append(key)

    def finish(self) -> None:
        """Queues what the batch wrote, and deletes some of what is due: always more than a batch adds."""
        stored = self._get(_ENDS)
        ends = first, end, due = unpack(stored, _ends_decoder) if stored else (0, 0, self._expiry)
        for keys in _in_parts(self._to_queue):
            self._transaction.set(b"%b %d" % (_ENDS, end), pack((self._expiry, keys)))
            end += 1
        budget = _SWEPT_PER_BATCH + 2 * len(self._to_queue)
        while first < end and due <= self._now and budget > 0:
            entry = b"%b %d" % (_ENDS, first)
            stored = self._get(entry)
            due, keys = unpack(stored, _entry_decoder) if stored else (due, [])
            if due <= self._now:
                self._delete_expired(keys)
                self._transaction.delete(entry)
                first, budget = first + 1, budget - len(keys) - 1
        if (first, end, due) != ends:
            self._transaction.set(_ENDS, pack((first, end, due)))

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
        try:
            return self._transaction.get(key)
        except Exception as error:
            raise StoreError(str(error)) from error

    def _delete_expired(self, keys: list[bytes]) -> None:
        for key in keys:
            # A key that was written again has a later time, and is further back in the queue.
            if (stored := self._get(key)) and _NEVER < stored[-8:] <= self._now:
                self._transaction.delete(key)


def _in_parts(keys: list[bytes]) -> list[list[bytes]]:
    """Each part fits any topic's message limit."""
    parts: list[list[bytes]] = []
    room = 0
    for key in keys:
        if len(key) > room:
            parts.append([])
            room = _ENTRY_BYTES
        parts[-1].append(key)
        room -= len(key) + 3
    return parts
