"""Splits files into events: JSON Lines, pretty-printed JSON, arrays, and Marquez's `{"events": [...]}`.

An event's bytes are passed on as they are, broken ones too, so that the one reader judges them all.
"""

import codecs
import gzip
import json
import re
import sys
import zlib
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from itertools import chain
from typing import IO, NamedTuple

from streamlineage.errors import StreamlineageError

_ARRAY_START = r"\[(?=\s*(?:[{\[\]]|$))"
_EXPORT_START = r'\{\s*(?:"totalCount"\s*:\s*\d+\s*,\s*)?"events"\s*:\s*\['
_BETWEEN_EVENTS = re.compile(rf"(?:[\s\ufeff,\]]|{_ARRAY_START}|{_EXPORT_START})*")
_EXPORT_END = re.compile(r'(?:"totalCount"\s*:\s*\d+\s*)?\}')
_OPENS_A_LIST = re.compile(rb'\[\s*(?:[{\]]|$)|\{\s*"(?:events|totalCount)"\s*:')
_SIDE_BY_SIDE = re.compile(rb"\}\s*\{")
_LINES_SAMPLED = 6
_decoder = json.JSONDecoder(parse_int=str)


class FileEvent(NamedTuple):
    file: str
    line: int
    payload: bytes


def read_events(path: str) -> Iterator[FileEvent]:
    """Yields the events of a file. `-` is standard input, and a name that ends in `.gz` is unzipped."""
    line = 0
    try:
        with nullcontext(sys.stdin.buffer) if path == "-" else _open(path) as stream:
            for line, payload in _split(stream, path):
                yield FileEvent(path, line, payload)
    except (OSError, EOFError, zlib.error) as error:
        where = f"{path} past line {line}" if line else path
        raise StreamlineageError(f"cannot read {where}: {getattr(error, 'strerror', None) or error}") from None


def _open(path: str) -> IO[bytes]:
    return gzip.open(path) if path.lower().endswith(".gz") else open(path, "rb")  # type: ignore[return-value]


def _split(stream: IO[bytes], path: str) -> Iterator[tuple[int, bytes]]:
    first = stream.readline().removeprefix(codecs.BOM_UTF8)
    if first.startswith(b"\x1f\x8b"):
        if path == "-":
            raise StreamlineageError("standard input is gzip data: pipe it through gunzip, or name the .gz file")
        raise StreamlineageError(f"{path} is gzip data: give it a name that ends in .gz, or unzip it")
    if first.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or b"\0" in first[:4]:
        raise StreamlineageError(f"{path} is not UTF-8 text: save it again as UTF-8")
    head, one_a_line = _look_ahead(chain([first], stream))
    if not one_a_line:
        yield from _split_document(b"".join(head) + stream.read(), 1)
        return
    for number, line in _lines_and_blocks(chain(head, stream)):
        if _OPENS_A_LIST.match(line) or line.endswith(b"},") or _SIDE_BY_SIDE.search(line):
            yield from _split_document(line, number)
        elif line:
            yield number, line


def _lines_and_blocks(lines: Iterable[bytes]) -> Iterator[tuple[int, bytes]]:
    """Yields each line with its number, and each block of indented JSON as one.

    Files that were joined with `cat` have such blocks after JSON Lines, and byte-order marks in the middle.
    """
    start, block = 0, bytearray()
    for number, whole in enumerate(lines, 1):
        line = whole.removeprefix(codecs.BOM_UTF8)
        if block:
            closes = line.startswith((b"}", b"]"))
            if closes or line[:1].isspace():
                block += line
                if not closes:
                    continue
                line = b""
            yield start, bytes(block).strip()
            block.clear()
        if line.rstrip() in (b"{", b"["):
            start, block = number, bytearray(line)
        else:
            yield number, line.strip()
    if block:
        yield start, bytes(block).strip()


def _look_ahead(lines: Iterator[bytes]) -> tuple[list[bytes], bool]:
    """Returns the first few lines, and whether they are JSON Lines.

    Those are streamed, and anything else is read whole.
    """
    head, filled = [], 0
    for line in lines:
        head.append(line)
        if not (text := line.strip()):
            continue
        filled += 1
        if filled > _LINES_SAMPLED or (filled == 1 and (text == b"{" or _OPENS_A_LIST.match(text))):
            break
        if line.startswith(b"{") and text.endswith(b"}") and text.count(b"{") <= text.count(b"}"):
            return head, True
    return head, False


def _split_document(document: bytes, line: int) -> Iterator[tuple[int, bytes]]:
    text = document.decode(errors="surrogateescape")
    end = counted = open_arrays = 0
    while True:
        gap = _BETWEEN_EVENTS.match(text, end)
        assert gap is not None
        open_arrays += gap[0].count("[") - gap[0].count("]")
        start = gap.end()
        if "]" in gap[0] and (closing := _EXPORT_END.match(text, start)):
            end = closing.end()
            continue
        line += text.count("\n", counted, start)
        counted = start
        if start == len(text):
            break
        try:
            is_value = text[start] == "{" or open_arrays > 0
            end = _decoder.raw_decode(text, start)[1] if is_value else _next_event(text, start)
        except (ValueError, RecursionError):
            end = _next_event(text, start)
            if end == len(text):
                open_arrays = 0
        yield line, text[start:end].strip().encode(errors="surrogateescape")
    if open_arrays > 0:
        # The file was cut between two events. What is left of the array is passed on, and reported, as broken.
        yield line, b"["


def _next_event(text: str, broken: int) -> int:
    """Returns where the next line begins that opens an object or array no deeper than the broken one."""
    indent = min(broken - text.rfind("\n", 0, broken) - 1, 100)
    found = re.compile(rf"\n[ \t]{{0,{indent}}}(?:\{{|{_ARRAY_START})").search(text, broken)
    return found.start() if found else len(text)
