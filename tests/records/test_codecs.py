import random
import subprocess
import sys

import avro.schema
import orjson
import pytest
from jsonschema import Draft202012Validator

from streamlineage.errors import StreamlineageError, UnknownFormatError
from streamlineage.records.avro import learn
from streamlineage.records.codecs import decode, encoder
from streamlineage.records.models import MODELS
from streamlineage.records.schemas import json_schema, schema_files
from tests.support.edge_writer import edge_value

AVRO_EDGE = encoder("edges", "avro")(edge_value("orders"))


def sample(schema, definitions, chance):
    """A value made from the JSON Schema, so that it owes nothing to the Avro one."""
    match schema:
        case {"$ref": reference}:
            return sample(definitions[reference.rpartition("/")[2]], definitions, chance)
        case {"anyOf": branches}:
            return sample(chance.choice(branches), definitions, chance)
        case {"enum": values}:
            return chance.choice(values)
        case {"const": value}:
            return value
        case {"properties": fields}:
            return {name: sample(field, definitions, chance) for name, field in fields.items()}
        case {"additionalProperties": values}:
            return {"name": sample(values, definitions, chance)}
        case {"items": items}:
            return [sample(items, definitions, chance) for _ in range(chance.randrange(3))]
        case {"format": "date-time"}:
            return "2026-01-05T10:05:00.000001Z"
    choices = {
        "null": [None],
        "boolean": [False, True],
        "integer": [0, -1, 2**63 - 1],
        "number": [0.1, 1e300],
        "string": ["", 'a "b"\n', "注文🙂"],
    }
    return chance.choice(choices[schema["type"]])


@pytest.mark.parametrize("value_format", ["json", "avro"])
@pytest.mark.parametrize("topic", MODELS)
def test_either_format_gives_back_what_the_model_describes(topic, value_format):
    schema, chance = json_schema(MODELS[topic]), random.Random(7)
    for _ in range(40):
        record = sample(schema, schema.get("$defs"), chance) | {"format_version": 1}
        decoded = decode(encoder(topic, value_format)(record))
        assert decoded == record
        Draft202012Validator(schema).validate(decoded)
        assert MODELS[topic].model_validate(decoded).model_dump(mode="json") == record


def test_the_avro_header_is_the_one_that_the_apache_library_expects():
    assert AVRO_EDGE[:10] == b"\xc3\x01" + avro.schema.parse(schema_files()["edges.avsc"]).fingerprint()


@pytest.mark.parametrize("value_format", ["json", "avro"])
def test_an_unknown_format_version_is_named(value_format):
    with pytest.raises(UnknownFormatError, match="format_version 99"):
        decode(encoder("edges", value_format)(edge_value("orders") | {"format_version": 99}))


@pytest.mark.parametrize("value", [None, b"", b"[]", b"{}", b'{"schema": 5}', b'{"schema": {"type": "record"}}'])
def test_a_stray_record_in_the_schemas_topic_is_passed_over(value):
    learn(value)
    assert decode(AVRO_EDGE) == edge_value("orders")


def test_an_unknown_fingerprint_is_named():
    with pytest.raises(UnknownFormatError, match="0102030405060708"):
        decode(b"\xc3\x01" + bytes(range(1, 9)) + AVRO_EDGE[10:])


def test_a_field_from_a_later_release_is_kept():
    assert decode(orjson.dumps(edge_value("orders") | {"later": 1}))["later"] == 1


@pytest.mark.parametrize("value", [b"", b"{", b"\xff\xfe", b"[1]", b"null", AVRO_EDGE + b"\x00"])
def test_garbage_gets_a_clear_error(value):
    with pytest.raises(StreamlineageError, match="what else writes to this topic"):
        decode(value)


def test_an_avro_value_cut_anywhere_gets_a_clear_error():
    for length in range(len(AVRO_EDGE)):
        with pytest.raises(StreamlineageError, match="what else writes to this topic"):
            decode(AVRO_EDGE[:length])


def test_noise_after_an_avro_header_gets_a_clear_error():
    chance = random.Random(7)
    for _ in range(2000):
        with pytest.raises(StreamlineageError):
            decode(AVRO_EDGE[: chance.randrange(10, len(AVRO_EDGE) - 30)] + chance.randbytes(12))


def test_an_unknown_value_format_is_named():
    with pytest.raises(StreamlineageError, match="'xml'"):
        encoder("edges", "xml")


def test_json_needs_neither_fastavro_nor_pydantic():
    program = (
        "import sys; from streamlineage.records.codecs import decode, encoder;"
        "decode(encoder('edges', 'json')({}), 'edges');"
        "print({'fastavro', 'pydantic', 'confluent_kafka'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"
