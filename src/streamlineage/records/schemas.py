"""The JSON Schema and the Avro schema of each published record, derived from its model.

`python -m streamlineage.records.schemas DIR` writes them.
"""

import inspect
import json
import sys
from datetime import datetime
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from streamlineage.records.models import MODELS

# Times are strings, so that both formats decode to the same value.
_AVRO_PRIMITIVES: dict[Any, str] = {
    NoneType: "null",
    bool: "boolean",
    int: "long",
    float: "double",
    str: "string",
    datetime: "string",
}


def json_schema(model: type[BaseModel]) -> dict[str, Any]:
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **model.model_json_schema()}


def registry_json_schema(model: type[BaseModel]) -> dict[str, Any]:
    """Returns the JSON Schema that goes into a Schema Registry.

    It is draft 7, which every registry knows. Its objects are closed, since a registry takes a property that is added
    to an open one for an incompatible change.
    """
    schema = model.model_json_schema(ref_template="#/definitions/{model}")
    definitions = schema.pop("$defs", {})
    for each in schema, *definitions.values():
        if "properties" in each:
            each["additionalProperties"] = False
    return {"$schema": "http://json-schema.org/draft-07/schema#", **schema, "definitions": definitions}


def avro_schema(model: type[BaseModel]) -> dict[str, Any]:
    return _avro_record(model, defined=set())


def schema_files() -> dict[str, str]:
    """Returns the text of every schema, by file name."""
    schemas = {}
    for topic, model in MODELS.items():
        schemas[f"{topic}.schema.json"] = json_schema(model)
        schemas[f"{topic}.avsc"] = avro_schema(model)
    return {name: json.dumps(schema, indent=2) + "\n" for name, schema in schemas.items()}


def write_schemas(directory: Path) -> None:
    directory.mkdir(parents=True, exist_ok=True)
    for name, text in schema_files().items():
        (directory / name).write_text(text, encoding="utf-8")


def _avro_record(model: type[BaseModel], defined: set[type]) -> dict[str, Any]:
    defined.add(model)
    return {
        "type": "record",
        "name": _avro_name(model),
        **({"doc": inspect.cleandoc(model.__doc__)} if model.__doc__ else {}),
        "fields": [_avro_field(name, field, defined) for name, field in model.model_fields.items()],
    }


def _avro_name(model: type[BaseModel]) -> str:
    return f"streamlineage.{model.__name__}"


def _avro_field(name: str, field: FieldInfo, defined: set[type]) -> dict[str, Any]:
    kind = _avro_type(field.annotation, defined)
    entry = {"name": name, "type": kind}
    if field.description:
        entry["doc"] = field.description
    # Defaults let a reader with this schema resolve records from before the field existed.
    if isinstance(kind, list) and kind[0] == "null":
        entry["default"] = None
    elif not field.is_required():
        entry["default"] = field.get_default(call_default_factory=True)
    return entry


def _avro_type(annotation: Any, defined: set[type]) -> Any:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _avro_type(arguments[0], defined)
    if origin is Literal:
        # Not an enum: its symbols cannot hold a hyphen, and a new one would change the fingerprint.
        return _avro_union([_AVRO_PRIMITIVES[type(value)] for value in arguments])
    if origin in (Union, UnionType):
        return _avro_union([_avro_type(argument, defined) for argument in arguments])
    if origin is list:
        return {"type": "array", "items": _avro_type(arguments[0], defined)}
    if origin is dict and arguments[0] is str:
        return {"type": "map", "values": _avro_type(arguments[1], defined)}
    if annotation in _AVRO_PRIMITIVES:
        return _AVRO_PRIMITIVES[annotation]
    if origin is None and isinstance(annotation, type) and issubclass(annotation, BaseModel):
        # Avro defines a record once, and refers to it by name after that.
        return _avro_name(annotation) if annotation in defined else _avro_record(annotation, defined)
    raise TypeError(f"{annotation!r} has no Avro type: add one to {__name__}")


def _avro_union(branches: list[Any]) -> Any:
    """Returns the union of some types, with null first because a default must be of the first branch."""
    distinct = [branch for index, branch in enumerate(branches) if branch not in branches[:index]]
    return distinct[0] if len(distinct) == 1 else sorted(distinct, key=lambda branch: branch != "null")


if __name__ == "__main__":
    if len(sys.argv) != 2 or sys.argv[1].startswith("-"):
        sys.exit("usage: python -m streamlineage.records.schemas DIR")
    write_schemas(Path(sys.argv[1]))
