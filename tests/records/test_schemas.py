import json
import subprocess
import sys
from pathlib import Path
from typing import Literal

import fastavro
import pytest
from jsonschema import Draft202012Validator
from pydantic import BaseModel, create_model

from streamlineage.records.avro import fingerprint, schema_of
from streamlineage.records.generate import fields_by_path, generated_files
from streamlineage.records.keys import MODELLED
from streamlineage.records.models import MODELS, Declared, Edge, Named, Time
from streamlineage.records.schemas import avro_schema, json_schema
from tests.support.edge_writer import edge_value

SCHEMAS = Path(__file__).parents[2] / "schemas"

FIRST_FINGERPRINTS = {
    "edges": "330827bc20a94366",
    "columns": "ac847d826dcbf755",
    "runs": "72c6fbdd4c5f7a2f",
    "datasets": "dad6b240c496ec99",
    "jobs": "f99967592a08381c",
    "dead-letters": "5858da5e0853354a",
    "changes": "fd979aa325015f2c",
}


BORN_WITH = {
    "edges": {"declared.fed_by.namespace", "declared.fed_by.name"},
    "jobs": {
        *(f"retractions.{name}" for name in ("kind", "event_time", "by", "reason", "run_id", "producer")),
        *(f"retractions.{name}" for name in ("since", "until", "column", "source_column")),
        *(f"retractions.{end}{part}" for end in ("dataset", "read", "write") for part in ("", ".namespace", ".name")),
    },
}
"""By topic, the paths of the fields without a default in a part that the first schemas lack, such as `gaps.name`."""


def schemas_in(directory):
    return {
        path.name: json.loads(path.read_text()) for pattern in ("*.avsc", "*.json") for path in directory.glob(pattern)
    }


def test_the_committed_schemas_are_those_of_the_models(tmp_path):
    subprocess.run([sys.executable, "-m", "streamlineage.records.schemas", tmp_path], check=True)
    assert len(schemas_in(tmp_path)) == 2 * len(MODELS)
    assert schemas_in(SCHEMAS) == schemas_in(tmp_path), "run: make schemas"


def test_the_committed_structs_and_defaults_are_those_of_the_models():
    assert set(MODELLED) == set(MODELS)
    for path, text in generated_files().items():
        assert path.read_text() == text, "run: make schemas"


@pytest.mark.parametrize("topic", MODELS)
def test_the_first_schemas_never_change(topic):
    assert fingerprint(schema_of(topic, "first")).hex() == FIRST_FINGERPRINTS[topic]


def required_paths(schema, definitions, within=""):
    """From the JSON Schema, since Avro gives every field that may be null a default."""
    if "$ref" in schema:
        schema = definitions[schema["$ref"].rpartition("/")[2]]
    yield from (within + name for name in schema.get("required", ()))
    for name, field in schema.get("properties", {}).items():
        yield from required_paths(field, definitions, f"{within}{name}.")
    for inner in [*schema.get("anyOf", ()), *([schema["items"]] if "items" in schema else ())]:
        yield from required_paths(inner, definitions, within)


def outline(kind):
    """An Avro type, without what its records hold."""
    match kind:
        case list():
            return [outline(branch) for branch in kind]
        case {"items": items}:
            return {"items": outline(items)}
        case {"name": name}:
            return name
    return kind


def breaks(topic, model):
    """The fields of a model that an older writer's records, or the first schemas, could not do with."""
    first, now = fields_by_path(schema_of(topic, "first")), fields_by_path(avro_schema(model))
    described = json_schema(model)
    undefaulted = set(required_paths(described, described.get("$defs"))) - first.keys() - {*BORN_WITH.get(topic, ())}
    changed = {path for path in first if path not in now or outline(now[path]["type"]) != outline(first[path]["type"])}
    return undefaulted | changed


@pytest.mark.parametrize("topic", MODELS)
def test_a_model_only_gains_fields_and_each_has_a_default(topic):
    assert not breaks(topic, MODELS[topic]), "see 'Adding a field' in docs/development.md"


def test_a_field_without_a_default_or_with_another_type_is_caught():
    declared = create_model("Declared", __base__=Declared, by=(str | None, ...), note=(str, ""))
    grown = create_model(
        "Edge", __base__=Edge, weight=(int, ...), tags=(list[str], []), kind=(int, ...), declared=(list[declared], ...)
    )
    assert breaks("edges", grown) == {"weight", "declared.by", "kind"}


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
