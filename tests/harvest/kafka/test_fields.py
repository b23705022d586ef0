"""Topics' fields, through confluent-kafka's client from a stand-in for a registry."""

import json

import pytest

from streamlineage.errors import StreamlineageError
from streamlineage.harvest.kafka.fields import MOST_FIELDS
from streamlineage.harvest.kafka.subjects import topic_fields
from streamlineage.kafka.registry import Registry
from tests.harvest.kafka.services import answering

NO_SUBJECT = {"error_code": 40401, "message": "Subject not found."}


def record(name, **fields):
    return {"type": "record", "name": name, "fields": [{"name": each, "type": kind} for each, kind in fields.items()]}


def registered(schema, kind="AVRO", **references):
    text = schema if isinstance(schema, str) else json.dumps(schema)
    cited = [{"name": name, "subject": subject, "version": 1} for subject, name in references.items()]
    return {"subject": "s", "id": 1, "version": 1, "schema": text, "schemaType": kind, "references": cited}


def fields_of(schema, **referred):
    routes = {f"/subjects/{subject}/versions/1": each for subject, each in referred.items()}
    with answering(routes | {"/subjects/t-value/versions/latest": schema}, NO_SUBJECT) as service:
        found = topic_fields(Registry(service.url), ["t", "bare"])
    assert found.keys() == {"t"}
    return found["t"] if isinstance(found["t"], str) else [f"{each.name} {each.type}" for each in found["t"]]


def test_avro():
    row = record("Value", id="int", day={"type": "int", "logicalType": "date"}, parent=["null", "Value"])
    lines = {"type": "array", "items": "money.Price"}
    envelope = record("cdc.Envelope", before=["null", row], after=["null", "Value"], lines=lines, op=["string", "int"])
    price = registered(record("Price", cents="long") | {"namespace": "money"})
    assert fields_of(registered(envelope, price="money.Price"), price=price) == [
        *(
            each
            for side in ("before", "after")
            for each in (f"{side} record", f"{side}.id int", f"{side}.day date", f"{side}.parent record")
        ),
        "lines array<record>",
        "lines.cents long",
        "op string|int",
    ]
    assert fields_of(registered('"string"')) == []


def test_json_schema():
    properties = {
        "id": {"oneOf": [{"type": "null"}, {"type": "integer"}]},
        "lines": {"type": "array", "items": {"$ref": "price.json#/$defs/Price"}},
        "parent": {"$ref": "#"},
        "remote": {"$ref": "http://127.0.0.1:1/never-fetched"},
        "any": True,
    }
    order = {"allOf": [{"properties": properties}, {"properties": {"note": {"type": ["string", "null"]}}}]}
    price = {"$defs": {"Price": {"properties": {"cents": {"$ref": "#/$defs/Cents"}}}, "Cents": {"type": "integer"}}}
    assert fields_of(registered(order, "JSON", price="price.json"), price=registered(price, "JSON")) == [
        "id integer",
        "lines array<object>",
        "lines.cents integer",
        "parent object",
        "remote None",
        "any None",
        "note string",
    ]


def test_protobuf():
    order = """syntax = "proto3"; package shop; import "price.proto";
    // message Commented { int32 no = 1; }
    message Order {
      int64 id = 1 [deprecated = true];
      repeated Line lines = 2;
      oneof payer { string card = 3; Order parent = 4; }
      map<string, .money.Price> fees = 5;
      message Line { money.Price price = 1; }
    }
    message Line { bool shadowed = 1; }"""
    price = registered('syntax = "proto3"; package money; message Price { int64 cents = 1; }', "PROTOBUF")
    assert fields_of(registered(order, "PROTOBUF", price="price.proto"), price=price) == [
        "id int64",
        "lines repeated Line",
        "lines.price money.Price",
        "lines.price.cents int64",
        "card string",
        "parent Order",
        "fees map<string, .money.Price>",
        "fees.cents int64",
    ]


@pytest.mark.parametrize(
    "schema",
    [
        registered("{"),
        registered({"type": "record", "name": "NoFields"}),
        registered("[" * 5000, "JSON"),
        registered("message { = }", "PROTOBUF"),
        registered("<schema/>", "XSD"),
        registered(record("A", b="B"), gone="B"),
    ],
)
def test_a_schema_that_cannot_be_read_is_unknown(schema):
    assert fields_of(schema).startswith("its schema cannot be read")


def test_a_schema_that_doubles_at_each_level_is_cut():
    schema = record("R0", leaf="int")
    for level in range(1, 40):
        schema = record(f"R{level}", left=schema, right=f"R{level - 1}")
    found = fields_of(registered(schema))
    assert (len(found), found[0], "right record" in found) == (MOST_FIELDS, "left record", True)


def test_a_wrong_address_does_not_pass_for_topics_without_schemas():
    with answering({}) as service, pytest.raises(StreamlineageError, match="404"):
        topic_fields(Registry(service.url), ["t"])
