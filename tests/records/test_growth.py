"""Records between releases. first_values.jsonl holds values that a8a7b31 wrote, each in both formats."""

import json
from pathlib import Path

import msgspec
import pytest

from streamlineage.records import structs
from streamlineage.records.codecs import decode, encoder
from streamlineage.records.keys import OUTPUTS
from streamlineage.records.models import MODELS
from streamlineage.records.outcomes import outcome_of

VALUES_FILE = Path(__file__).with_name("first_values.jsonl")
VALUES = [json.loads(line) for line in VALUES_FILE.read_text().splitlines()]

READ_AND_WRITE_AGAIN = """
import json, sys
from streamlineage.records.codecs import decode, encoder
for value in map(json.loads, sys.stdin):
    topic = value["topic"]
    read = [decode(value["json"].encode(), topic), decode(bytes.fromhex(value["avro"]), topic)]
    print(json.dumps([*read, *(encoder(topic, "avro", which)(read[0]).hex() for which in ("first", "newest"))]))
"""


def cut_to(record, older):
    """Without the fields that `older` lacks, in the record's own order."""
    if isinstance(record, dict):
        return {name: cut_to(part, older[name]) for name, part in record.items() if name in older}
    if isinstance(record, list):
        return [cut_to(*pair) for pair in zip(record, older, strict=True)]
    return record


@pytest.mark.parametrize("topic", OUTPUTS)
def test_the_first_releases_values_are_read_whole_and_written_as_it_wrote_them(topic):
    values = [value for value in VALUES if value["topic"] == topic]
    assert values
    for value in values:
        as_avro, written = bytes.fromhex(value["avro"]), json.loads(value["json"])
        read = decode(as_avro, topic)
        assert read == decode(value["json"].encode(), topic)
        derived = {"outcome": outcome_of(written)} if topic == "runs" else {}
        assert read == MODELS[topic].model_validate(written).model_dump(mode="json") | derived
        record = msgspec.convert(read, getattr(structs, MODELS[topic].__name__))
        assert encoder(topic, "avro", "first")(record) == as_avro
        assert (
            msgspec.json.encode(cut_to(json.loads(encoder(topic, "json")(record)), written)).decode() == value["json"]
        )


def test_a_later_release_fills_in_its_new_fields_and_leaves_them_out_of_the_first_schemas(later):
    answers = map(json.loads, later.python("-c", READ_AND_WRITE_AGAIN, input=VALUES_FILE.read_text()).splitlines())
    filled = set()
    for value, (from_json, from_avro, first, newest) in zip(VALUES, answers, strict=True):
        expected = decode(value["json"].encode(), value["topic"])
        if value["topic"] == "edges":
            parts = [(expected, "later_weight", None), (expected["observed"], "later_attempt", None)]
            parts += [(expected[end], "later_labels", []) for end in ("source", "target")]
            parts += [(declared, "later_note", "") for declared in expected["declared"]]
        elif value["topic"] == "runs":
            parts = [(each, "later_shards", None) for each in expected["inputs"] + expected["outputs"]]
            parts += [(expected, "later_verdict", None)]
        else:
            parts = []
        for part, name, default in parts:
            if part:
                part[name] = default
                filled.add(name)
        assert from_json == from_avro == expected
        assert first == value["avro"]
        assert newest != first or not parts
    assert filled == {"later_weight", "later_attempt", "later_labels", "later_note", "later_verdict", "later_shards"}
