import gzip
import io
import json

import pytest

from streamlineage.errors import StreamlineageError
from streamlineage.reading.files.splitting import read_events

A, B, C = (f'{{"job": "{name}", "inputs": [{{"name": "é}} {{"}}]}}' for name in "abc")
CUT = '{"job": "x", "inp'


def pretty(text):
    return json.dumps(json.loads(text), indent=2)


def split(path):
    """Each event's line and job, with ! for what is no JSON object."""
    found = []
    for event in read_events(str(path)):
        try:
            found.append(f"{event.line}{json.loads(event.payload)['job']}")
        except (ValueError, TypeError):
            found.append(f"{event.line}!")
    return " ".join(found)


FILES = {
    "empty": ("", ""),
    "empty array": ("[]\n", ""),
    "lines": (f"{A}\n{B}\n{C}", "1a 2b 3c"),
    "blank lines": (f"\n{A}\n \n\n{B}\n\n", "2a 5b"),
    "indented lines": (f"  {A}\n  {B}\n", "1a 2b"),
    "lines with commas": (f"{A},\n{B},\n{C}\n", "1a 2b 3c"),
    "joined files": (f"{A}\n\ufeff{B}{C}\n", "1a 2b 2c"),
    "side by side": (f"{A}{B} {C}", "1a 1b 1c"),
    "pretty": (f"\n{pretty(A)}\n\n\ufeff{pretty(B)}{pretty(C)}", "2a 11b 18c"),
    "pretty among lines": (f"{A}\n{pretty(B)}\n{C}\n{pretty(A)}", "1a 2b 10c 11a"),
    "pretty array after a line": (f"{A}\n" + pretty(f"[{B},{C}]"), "1a 3b 11c"),
    "pretty marquez after a line": (f"{A}\n" + pretty(f'{{"events": [{B}], "totalCount": 1}}'), "1a 4b"),
    "line cut after its brace": (f"{A}\n{{\n{C}\n", "1a 2! 3c"),
    "cut pretty among lines": (f"{A}\n{pretty(B)[:-2]}\n{C}", "1a 2! 9c"),
    "array": (f"[{A},{B}]", "1a 1b"),
    "arrays": (f"[{A},{B}]\n[{C}]\n", "1a 1b 2c"),
    "array after a line": (f"{A}\n[{B},{C}]\n", "1a 2b 2c"),
    "array of lines": (f"[\n{A},\n{B}\n]", "2a 3b"),
    "array begun on its first line": (f"[{A},\n{B}\n]", "1a 2b"),
    "array with null": (f"[{A},null,{C}]", "1a 1! 1c"),
    "pretty array": (pretty(f"[{A},{B}]"), "2a 10b"),
    "marquez": (f'{{"events": [{A},{B}], "totalCount": 2}}', "1a 1b"),
    "marquez, count first": (f'{{"totalCount": 2, "events": [{A},{B}]}}', "1a 1b"),
    "marquez, in lines": (f'{{"events": [\n{A},\n{B}\n], "totalCount": 2}}', "2a 3b"),
    "marquez, pretty": (pretty(f'{{"events": [{A},{B}], "totalCount": 2}}'), "3a 11b"),
    "marquez, empty": ('{"events": [], "totalCount": 0}', ""),
    "broken first": (f"{CUT}\n{B}\n{C}\n", "1! 2b 3c"),
    "log line first": (f"[INFO] starting\n{B}\n", "1! 2b"),
    "comment before an array": ("// exported\n" + pretty(f"[{A},{B}]"), "1! 3a 11b"),
    "log line before pretty": (f"[INFO] starting\n{pretty(A)}", "1! 2a"),
    "broken middle": (f"{A}\n{CUT}\n{C}\n", "1a 2! 3c"),
    "broken last": (f"{A}\n{B}\n{CUT}", "1a 2b 3!"),
    "broken pretty": (f"{pretty(A)[:-2]}\n{pretty(B)}", "1! 8b"),
    "broken in array": (f"[\n  {A},\n  {CUT},\n  {C}\n]", "2a 3! 4c"),
    "array cut in an event": (f"[{A},\n{B},\n{CUT}", "1a 2b 3!"),
    "array cut between events": (f"[{A},\n{B},", "1a 2b 2!"),
}


@pytest.mark.parametrize("saved", ["plain", "windows", "gzip"])
@pytest.mark.parametrize(("text", "expected"), FILES.values(), ids=FILES)
def test_events_and_their_lines(text, expected, saved, tmp_path):
    path = tmp_path / ("events.gz" if saved == "gzip" else "events")
    content = text.replace("\n", "\r\n").encode("utf-8-sig") if saved == "windows" else text.encode()
    path.write_bytes(gzip.compress(content) if saved == "gzip" else content)
    assert split(path) == expected


@pytest.mark.parametrize("frame", [b"%s\n", b"[%s]"])
def test_standard_input_and_bytes_pass_unchanged(frame, monkeypatch):
    payload = b'{"job":  "caf\xe9", "n": 1.10}'
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(frame % payload)))
    assert list(read_events("-")) == [("-", 1, payload)]


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("a.json", None, "No such file"),
        ("a.json", A.encode("utf-16"), "save it again as UTF-8"),
        ("a.json", gzip.compress(b"{}", mtime=0), "ends in .gz"),
        ("a.gz", b"{}", "Not a gzipped file"),
        ("a.gz", gzip.compress(b"{}", mtime=0)[:-9], "ended before"),
        ("a.gz", gzip.compress(f"{A}\n{B}\n{CUT}".encode(), mtime=0)[:-8], "past line 2: .*ended before"),
    ],
)
def test_an_unreadable_file_is_named_with_the_cause(name, content, words, tmp_path):
    if content:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(StreamlineageError, match=f"{name}.*{words}"):
        split(tmp_path / name)


def test_gzip_on_standard_input_is_told_to_be_unzipped(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(b"{}"))))
    with pytest.raises(StreamlineageError, match="pipe it through gunzip"):
        list(read_events("-"))
