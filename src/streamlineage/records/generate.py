"""Writes the files of this package that are derived from the models: structs.py and defaults.json.

The rules need structs, which are several times faster than pydantic's models, and type checkers need both as source.
"""

import json
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from pydantic import BaseModel

from streamlineage.records import models
from streamlineage.records.avro import AvroSchema, schema_of
from streamlineage.records.defaults import DEFAULTS_FILE

_HEAD = '''"""The published records as the rules build them. Times are text, as `format_time` gives it.

Generated from models.py by `make schemas`: do not edit. No field has a default, so a rule cannot forget one.
"""

from typing import Literal

from msgspec import Struct

from streamlineage.records.keys import FORMAT_VERSION

{aliases}


class Record(Struct, kw_only=True, gc=False):
    format_version: int = FORMAT_VERSION
'''

_JSON_ORDER = {
    "Observed": "run_id event_time observed_time producer spec_version code_version job_type conflicting_outcomes"
}
"""The fields that come first in a JSON value, where the released order is not that of the model and of Avro."""

_ALIASES = {value: name for name, value in vars(models).items() if get_origin(value) is Literal}


def generated_files() -> dict[Path, str]:
    added = {topic: _added_defaults(topic) for topic in models.MODELS}
    return {Path(__file__).with_name("structs.py"): _struct_source(), DEFAULTS_FILE: json.dumps(added, indent=2) + "\n"}


def fields_by_path(schema: AvroSchema) -> dict[str, AvroSchema]:
    """Returns every field of an Avro schema, at any depth, by its dotted path."""
    return dict(_fields(schema, "", {}))


def _fields(kind: Any, within: str, records: dict[str, AvroSchema]) -> Iterator[tuple[str, AvroSchema]]:
    match kind:
        case list():
            for branch in kind:
                yield from _fields(branch, within, records)
        case str() if kind in records:
            yield from _fields(records[kind], within, records)
        case {"items": items}:
            yield from _fields(items, within, records)
        case {"values": values} if any(_fields(values, within, records)):
            raise TypeError(f"{within[:-1]} is a map of records, whose new fields would get no defaults: use a list")
        case {"fields": fields}:
            records[kind["name"]] = kind
            for field in fields:
                yield within + field["name"], field
                yield from _fields(field["type"], f"{within}{field['name']}.", records)


def _added_defaults(topic: str) -> dict[str, Any]:
    first, newest = fields_by_path(schema_of(topic, "first")), fields_by_path(schema_of(topic, "newest"))
    return {path: field["default"] for path, field in newest.items() if path not in first and "default" in field}


def _struct_source() -> str:
    classes: dict[type[BaseModel], str] = {}
    for model in models.MODELS.values():
        _spelled(model, classes)
    aliases = "\n".join(f"{name} = {_literal(value)}" for value, name in _ALIASES.items())
    return "\n\n".join([_HEAD.format(aliases=aliases), *classes.values()])


def _spelled(annotation: Any, classes: dict[type[BaseModel], str]) -> str:
    """Returns an annotation as source code.

    It adds to `classes` those that it names, each after the ones that it needs.
    """
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return _spelled(arguments[0], classes)
    if origin is Literal:
        return _ALIASES.get(annotation) or _literal(annotation)
    if origin in (Union, UnionType):
        return " | ".join(_spelled(argument, classes) for argument in arguments)
    if origin:
        return f"{origin.__name__}[{', '.join(_spelled(argument, classes) for argument in arguments)}]"
    if issubclass(annotation, BaseModel) and annotation not in classes:
        classes[annotation] = _class(annotation, classes)
    return {NoneType: "None", datetime: "str"}.get(annotation) or str(annotation.__name__)


def _class(model: type[BaseModel], classes: dict[type[BaseModel], str]) -> str:
    bases = "Record, kw_only=True" if issubclass(model, models.Record) else "Struct, kw_only=True, gc=False"
    names = dict.fromkeys([*_JSON_ORDER.get(model.__name__, "").split(), *model.model_fields])
    fields = [
        f"    {name}: {_spelled(model.model_fields[name].annotation, classes)}\n"
        for name in names
        if name != "format_version"
    ]
    return f"class {model.__name__}({bases}):\n{''.join(fields)}"


def _literal(annotation: Any) -> str:
    return f"Literal{json.dumps(get_args(annotation))}"


if __name__ == "__main__":
    for path, text in generated_files().items():
        path.write_text(text, encoding="utf-8")
