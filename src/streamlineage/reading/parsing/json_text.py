"""Inspects and repairs JSON as bytes, where parsing it whole could take a hundred times its size in memory."""

import codecs
import re
from collections.abc import Iterator

_PART_BYTES = 128 * 1024
_HEX = rb"[0-9a-f]{2}"
_LONE_SURROGATE = re.compile(
    rb"\\u(?i:d[89ab]%b(?!\\ud[c-f])|d[c-f](?<!\\ud[89ab]..\\ud.)%b)" % (_HEX, _HEX),
)
_NO_UTF_8 = b"\xed\xa0\x80"
_MOST_SURROGATES = 100_000
"""Text with more lone surrogates than this is not repaired."""


def count_values(text: bytes, most: int) -> tuple[int, int]:
    """Returns the number of values in some JSON, and of objects among them.

    An empty array or object counts as two values. It stops soon after `most` values.
    """
    values, objects = 1, 0
    for part, first_outside in _parts(_hide_escapes(text)):
        outside = b"".join(part.split(b'"')[first_outside::2])
        opened = outside.count(b"{")
        values, objects = values + opened + outside.count(b"[") + outside.count(b","), objects + opened
        if values > most:
            break
    return values, objects


def as_strict_json(payload: bytes) -> bytes:
    """Repairs what clients send that is not quite JSON.

    Python's clients write NaN in quality metrics, and Java's cut text inside a surrogate pair.

    Neither is JSON, but neither should cost an event when it sits in a facet. NaN becomes null, and a lone surrogate
    becomes bytes that only fail where they are read. A byte-order mark is dropped.
    """
    if b"\0" in payload or b"\1" in payload:
        return payload
    text = _LONE_SURROGATE.sub(_NO_UTF_8, _hide_escapes(payload.removeprefix(codecs.BOM_UTF8)), _MOST_SURROGATES)
    text = b"".join(_without_constants(*part) for part in _parts(text))
    return text.replace(b"\0", b"\\\\").replace(b"\1", b'\\"')


def _without_constants(part: bytes, first_outside: int) -> bytes:
    if b"NaN" not in part and b"Infinity" not in part:
        return part
    pieces = part.split(b'"')
    outside = b'"'.join(pieces[first_outside::2])
    for constant in b"NaN", b"-Infinity", b"Infinity":
        outside = outside.replace(constant, b"null")
    pieces[first_outside::2] = outside.split(b'"')[: len(pieces) - first_outside]
    return b'"'.join(pieces)


def _hide_escapes(text: bytes) -> bytes:
    """Replaces escaped quotes and backslashes by bytes that occur in no JSON, so that each quote opens or closes a
    string.
    """
    return text.replace(b"\\\\", b"\0").replace(b'\\"', b"\1") if b"\\" in text else text


def _parts(text: bytes) -> Iterator[tuple[bytes, int]]:
    """Splits JSON into parts of bounded size, each with 1 if it begins inside a string and 0 if not."""
    start = inside = 0
    while start < len(text):
        end = text.find(b'"', start + _PART_BYTES) + 1 or len(text)
        part = text[start:end]
        yield part, inside
        start, inside = end, (inside + part.count(b'"')) % 2
