"""Reads and writes the stored state of one job or dataset, which is a few named entries.

Writes are only collected here. The caller applies them after the whole event has gone through,
so an event that fails half-way leaves nothing behind.
"""

from collections.abc import Callable
from typing import TypeVar

from msgspec.msgpack import Decoder, Encoder

from streamlineage.errors import UnknownFormatError

STATE_FORMAT = 2
"""The first byte of every value. It stays within 1 to 254: the engine takes 0 and 255 for the start of a timestamp.

An older format is read as it stands, because a format only adds fields, with defaults, at the end of a struct. The
number stops older releases, which would drop those fields without a word.
"""
_PREFIX = bytes([STATE_FORMAT])
REMINDER = b"reminder"
"""The name of an entry that is only a timer. When it expires, its job or dataset is handed to `rules.forgetting`."""

T = TypeVar("T")
encode = Encoder().encode


def pack(value: object) -> bytes:
    """Encodes a value for storage, behind the number of the state format."""
    return _PREFIX + encode(value)


def unpack(stored: bytes, decoder: Decoder[T]) -> T:
    """Decodes a stored value. Raises UnknownFormatError if a newer release wrote it."""
    if not 1 <= stored[0] <= STATE_FORMAT:
        raise UnknownFormatError(
            f"found state in format {stored[0]}, and this release reads format {STATE_FORMAT} and older: "
            "upgrade streamlineage, or recompute the graph with `streamlineage rebuild`"
        )
    return decoder.decode(stored[1:])


class Entries:
    """The entries of one job or dataset. Reads see the writes so far, which are collected in `writes`."""

    __slots__ = ("_read", "writes")

    def __init__(self, read: Callable[[bytes], bytes | None]) -> None:
        self._read = read
        self.writes: dict[bytes, tuple[bytes | None, bool]] = {}
        """Each key's new value (None deletes it), and whether it expires after `run_retention`."""

    def load(self, key: bytes, decoder: Decoder[T]) -> T | None:
        stored = self.writes[key][0] if key in self.writes else self._read(key)
        return None if stored is None else unpack(stored, decoder)

    def has(self, key: bytes) -> bool:
        return (self.writes[key][0] if key in self.writes else self._read(key)) is not None

    def save(self, key: bytes, packed: bytes, *, expires: bool) -> None:
        self.writes[key] = (packed, expires)

    def delete(self, key: bytes) -> None:
        self.writes[key] = (None, False)
