"""Sizes are counted before they are multiplied, and alike on every worker."""

import json
import subprocess
import sys
from pathlib import Path
from random import Random

import pytest

from streamlineage.reading.parsing import json_text
from streamlineage.reading.parsing.json_text import as_strict_json, count_values
from streamlineage.rules import limits
from tests.reading.oversized import lineage, links, names, nested_schema, output, tags
from tests.reading.sending import records, send
from tests.support.events import complete, dataset, encode, retirement, running

# The words of the refusal, or None where the event is taken.
UNDER_A_CAP = {
    "nested schema": "nested column's name",
    "nested schema in escapes": "characters in the full names",
    "long dataset names": "characters in the full names",
    "list as producer": None,
    "list as facets": None,
    "list in a facet": "JSON values in the airflow facet",
    "list in a short event": "JSON values in a short event",
    "NaN beside a list": None,
    "tiny datasets": "datasets in inputs",
    "one description on many columns": "repeated column names",
    "long job name": "bytes of lineage",
    "long citations, sent apart": "bytes of lineage",
    "long method": "characters in the full names",
    "long names in fed_by": "bytes of lineage",
}


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit on memory")
def test_no_event_takes_a_gigabyte():
    command = [sys.executable, "-m", "tests.reading.oversized", *UNDER_A_CAP]
    done = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[2], check=True)
    outcomes = {outcome["name"]: outcome.get("letters") for outcome in map(json.loads, done.stdout.splitlines())}
    for name, words in UNDER_A_CAP.items():
        assert outcomes[name] is not None, done.stderr
        assert [(reason, words in text) for reason, text in outcomes[name]] == [("too-large", True)] * bool(words), name


def columns_of(run_id, name, count, **more):
    return complete(run_id, outputs=[dataset(name, columns=lineage(names(count)))], **more)


def layer_of(letter):
    return running("r", outputs=[dataset("b", columns=lineage(names(5, letter), source="a" * 400))])


# Each builds events that grow with `n`. Under the limit given, the last one passes at 1 and is refused at 40.
CASES = [
    ("VALUES_PER_FACET", 50, "JSON values in the tags facet", lambda n: [output(tags=tags(n))]),
    ("VALUES_PER_FACET", 30, "a short event", lambda n: [{"job": "j", "inputs": names(n)}]),
    ("VALUES_PER_EVENT", 50, "JSON values in the facets", lambda n: [output(version={"x": [[]] * n})]),
    ("OBJECTS_PER_EVENT", 30, "JSON objects", lambda n: [output(ownership={"owners": [{"name": "o"}] * n})]),
    ("OBJECTS_PER_EVENT", 30, "JSON objects", lambda n: [complete("r", inputs=[dataset("a", schema="c")] * n)]),
    ("SYMLINKS_PER_EVENT", 30, "symlinks", lambda n: [output(symlinks=links(n))]),
    ("TEXT_PER_EVENT", 100, "descriptions", lambda n: [output(documentation={"description": "words " * n})]),
    ("TEXT_PER_EVENT", 100, "tags", lambda n: [complete("r", tags=[("k", "v")] * n)]),
    ("NAME_CHARACTERS", 50, "nested column", lambda n: [output(schema=nested_schema(n, "x", 1))]),
    ("NAME_CHARACTERS_PER_EVENT", 99, "full names", lambda n: [output(schema=nested_schema(1, "parent", n))]),
    ("NAME_CHARACTERS_PER_EVENT", 99, "full names", lambda n: [columns_of("r", "b", n)]),
    ("REPEATED_COLUMNS", 30, "repeated column", lambda n: [complete("r", inputs=[dataset("a", schema="c" * n)])]),
    ("ITEMS_PER_STEP", 50, "items of lineage", lambda n: [columns_of("r", "b", n)]),
    ("BYTES_PER_STEP", 9000, "bytes of lineage", lambda n: [complete("r", job="j" * 200, inputs=names(n))]),
    ("BYTES_PER_STEP", 30_000, "bytes of lineage", lambda n: [*map(layer_of, names(n)), complete("r")]),
    ("BYTES_PER_SIDE", 16_000, "current edges and columns", lambda n: [columns_of("r", "b", n)]),
]


@pytest.mark.parametrize(("limit", "value", "words", "build"), CASES, ids=[case[2] for case in CASES])
def test_past_a_counted_size_an_event_is_refused_whether_or_not_it_was_seen(limit, value, words, build, monkeypatch):
    monkeypatch.setattr(limits, limit, value)
    if limit != "NAME_CHARACTERS_PER_EVENT":
        monkeypatch.setattr(limits, "SMALL_EVENT_BYTES", 0)
    assert records(send(*build(1)), "dead-letters") == []
    events = build(40)
    replay = send(*events, events[-1])
    first, second = records(replay, "dead-letters")
    assert first["reason"] == "too-large"
    assert words in first["message"]
    assert first["message"].endswith(f"is past the limit of {value:,}")
    assert second["message"] == first["message"]
    assert records(replay, "edges") == []


def test_a_job_can_always_shed_what_it_gathered(monkeypatch):
    monkeypatch.setattr(limits, "ITEMS_PER_STEP", 30)
    gathered = [columns_of(name, name, 5, parent="p") for name in names(40)]
    assert len(records(send(*gathered), "columns")) == 200
    replay = send(*gathered, retirement(5))
    assert records(replay, "dead-letters") == records(replay, "columns") == []


def test_a_rewrite_cannot_make_a_name_too_long():
    rewrites = {"dataset_rewrites": [{"pattern": ".", "replacement": "x" * 100}] * 5}
    [letter] = records(send(complete("r", inputs=["abc"]), names=rewrites), "dead-letters")
    assert letter["message"].endswith("30,000 is past the limit of 4,096")


def random_json(random, depth=0):
    """A value, and the same with null for what is not JSON."""
    kind = random.randrange(5 if depth < 4 else 3)
    if kind == 0:
        return random.choice([float("nan"), float("inf"), -float("inf")]), None
    if kind < 3:
        text = "".join(random.choices(["NaN", "-Infinity", '"', "\\", ",", "[", "{", "\\ud800", "\U0001f600", ""], k=3))
        return text, text
    pairs = [random_json(random, depth + 1) for _ in range(random.randint(1, 4))]
    if kind == 3:
        return [pair[0] for pair in pairs], [pair[1] for pair in pairs]
    return tuple({f'"NaN,{n}\\': pair[side] for n, pair in enumerate(pairs)} for side in (0, 1))


def counted(value):
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    counts = [counted(each) for each in inner]
    return 1 + sum(count[0] for count in counts), isinstance(value, dict) + sum(count[1] for count in counts)


@pytest.mark.parametrize("part_bytes", [1, 7, 1000])
def test_json_is_counted_and_mended_outside_its_strings(part_bytes, monkeypatch):
    monkeypatch.setattr(json_text, "_PART_BYTES", part_bytes)
    random = Random(part_bytes)
    for _ in range(300):
        sent, strict = random_json(random)
        assert as_strict_json(encode(sent)) == encode(strict)
        assert count_values(encode(sent), 10**6) == counted(sent)


@pytest.mark.parametrize("text", [r"\ud83d", r"\uDE00", r"\ud83d\ud83d\ude00", r"\ud83d\ude00\ude00", r"\\ud83d\ude00"])
def test_half_a_surrogate_pair_costs_only_its_facet(text):
    event = encode(output(documentation={"description": "RAW"}, datasetType={"datasetType": "\U0001f600"}))
    [record] = records(send(event.replace(b"RAW", text.encode())), "datasets")
    assert (record["description"], record["type"]) == (None, "\U0001f600")
