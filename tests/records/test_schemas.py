import json
import subprocess
import sys
from pathlib import Path
from typing import Literal

import fastavro
import pytest
from jsonschema import Draft202012Validator
from pydantic import BaseModel

from streamlineage.records import structs
from streamlineage.records.codecs import avro_fingerprint
from streamlineage.records.models import MODELS, Edge, Named, Time
from streamlineage.records.schemas import avro_schema, json_schema
from streamlineage.records.struct_source import struct_source
from tests.support.edge_writer import edge_value

SCHEMAS = Path(__file__).parents[2] / "schemas"

FINGERPRINTS = {
    "edges": "330827bc20a94366",
    "columns": "ac847d826dcbf755",
    "runs": "72c6fbdd4c5f7a2f",
    "datasets": "dad6b240c496ec99",
    "jobs": "f99967592a08381c",
    "dead-letters": "5858da5e0853354a",
}


def schemas_in(directory):
    return {
        path.name: json.loads(path.read_text()) for pattern in ("*.avsc", "*.json") for path in directory.glob(pattern)
    }


def test_the_committed_schemas_are_those_of_the_models(tmp_path):
    subprocess.run([sys.executable, "-m", "streamlineage.records.schemas", tmp_path], check=True)
    assert len(schemas_in(tmp_path)) == 2 * len(MODELS)
    assert schemas_in(SCHEMAS) == schemas_in(tmp_path), "run: make schemas"


def test_the_committed_structs_are_those_of_the_models():
    assert Path(structs.__file__).read_text() == struct_source(), "run: make schemas"


@pytest.mark.parametrize("topic", MODELS)
def test_an_avro_fingerprint_does_not_change_by_accident(topic):
    found = avro_fingerprint(topic).hex()
    assert found == FINGERPRINTS.get(topic), (
        f"the Avro schema of {topic} is now {found}. Topics keep old values, so a released schema must stay readable: "
        "if the old one was released, add it to _readable_schemas in records/codecs.py. Then pin the new one here."
    )


def test_the_json_schema_tells_an_edge_from_a_near_miss():
    Draft202012Validator.check_schema(json_schema(Edge))
    validator = Draft202012Validator(json_schema(Edge))
    assert validator.is_valid(edge_value("orders") | {"from_a_later_release": 1})
    assert not validator.is_valid(edge_value("orders") | {"kind": "copy"})
    assert not validator.is_valid(edge_value("orders") | {"declared": [{"method": "sql", "event_time": 5}]})


def test_avro_types_follow_the_annotations():
    class Sample(BaseModel):
        share: float
        reason: Literal["not-json", "too-large"] | None
        times: list[Time | None]
        counts: dict[str, int]
        first: Named
        second: Named | None

    schema = avro_schema(Sample)
    fastavro.parse_schema(schema)
    types = {field["name"]: field["type"] for field in schema["fields"]}
    assert types.pop("first")["name"] == "streamlineage.Named"
    assert types == {
        "share": "double",
        "reason": ["null", "string"],
        "times": {"type": "array", "items": ["null", "string"]},
        "counts": {"type": "map", "values": "long"},
        "second": ["null", "streamlineage.Named"],
    }


def test_a_type_without_an_avro_form_is_named():
    class Sample(BaseModel):
        names: set[str]

    with pytest.raises(TypeError, match=r"set\[str\] has no Avro type"):
        avro_schema(Sample)
