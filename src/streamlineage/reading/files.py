"""Splits files into events: JSON Lines, pretty-printed JSON, arrays, and Marquez's `{"events": [...]}`.

An event's bytes are passed on as they are, broken ones too, so that the one reader judges them all.
"""

import codecs
import gzip
import json
import re
import sys
import zlib
from collections.abc import Iterator
from contextlib import nullcontext
from itertools import chain, islice
from typing import IO, NamedTuple

from streamlineage.errors import StreamlineageError

_BETWEEN_EVENTS = re.compile(r'(?:[\s,\[\]]|\{\s*(?:"totalCount"\s*:\s*\d+\s*,\s*)?"events"\s*:\s*\[)*')
_EXPORT_END = re.compile(r'(?:"totalCount"\s*:\s*\d+\s*)?\}')
_HOLDS_SEVERAL = re.compile(rb'\s*(?:\[\s*[{\]]|\{\s*"(?:events|totalCount)"\s*:)')
_LINES_SAMPLED = 5
_decoder = json.JSONDecoder(parse_int=str)


class FileEvent(NamedTuple):
    file: str
    line: int
    payload: bytes


def read_events(path: str) -> Iterator[FileEvent]:
    """`-` is standard input, and a name that ends in `.gz` is unzipped."""
    try:
        with nullcontext(sys.stdin.buffer) if path == "-" else _open(path) as stream:
            for line, payload in _split(stream, path):
                yield FileEvent(path, line, payload)
    except (OSError, EOFError, zlib.error) as error:
        raise StreamlineageError(f"cannot read {path}: {getattr(error, 'strerror', None) or error}") from None


def _open(path: str) -> IO[bytes]:
    return gzip.open(path) if path.lower().endswith(".gz") else open(path, "rb")  # type: ignore[return-value]


def _split(stream: IO[bytes], path: str) -> Iterator[tuple[int, bytes]]:
    first = stream.readline().removeprefix(codecs.BOM_UTF8)
    if first.startswith(b"\x1f\x8b"):
        raise StreamlineageError(f"{path} is gzip data: give it a name that ends in .gz, or unzip it")
    if first.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or b"\0" in first[:4]:
        raise StreamlineageError(f"{path} is not UTF-8 text: save it again as UTF-8")
    lines = ((number, line) for number, line in enumerate(chain([first], stream), 1) if not line.isspace() and line)
    head = list(islice(lines, 1))
    if head and not _is_whole_line(head[0][1]):
        head += islice(lines, _LINES_SAMPLED)
    if head and head[0][1].strip() not in (b"{", b"[") and any(_is_whole_line(line) for _, line in head):
        for number, line in chain(head, lines):
            if _HOLDS_SEVERAL.match(line) or b"}\r{" in line:
                yield from _split_document(line, number)
            else:
                yield number, line.strip().removeprefix(codecs.BOM_UTF8)
    elif head:
        yield from _split_document(_with_blank_lines(chain(head, lines)), 1)


def _is_whole_line(line: bytes) -> bool:
    return line.startswith(b"{") and line.rstrip().endswith(b"}") and line.count(b"{") <= line.count(b"}")


def _with_blank_lines(lines: Iterator[tuple[int, bytes]]) -> bytes:
    document, last = bytearray(), 0
    for number, line in lines:
        document += b"\n" * (number - last - 1) + line
        last = number
    return bytes(document)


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
            end = _decoder.raw_decode(text, start)[1] if text[start] == "{" else _next_event(text, start)
        except (ValueError, RecursionError):
            end = _next_event(text, start)
            if end == len(text):
                open_arrays = 0
        yield line, text[start:end].strip().encode(errors="surrogateescape")
    if open_arrays > 0 and text[end:].strip(", \t\r\n") == "":
        # The file was cut between two events. What is left of the array is passed on, and reported, as broken.
        yield line, b"["


def _next_event(text: str, broken: int) -> int:
    """Where the next line begins that opens an object no deeper than the broken one."""
    indent = min(broken - text.rfind("\n", 0, broken) - 1, 100)
    found = re.compile(rf"\n[ \t]{{0,{indent}}}\{{").search(text, broken)
    return found.start() if found else len(text)
