"""Encodes and decodes the facet `streamlineage_settled`, in which a backup holds dumped state.

Its items are observations, signals and reports as JSON, under the names of their classes and fields. So those names
are part of the backup format, and a test pins them. No name rule or correction touches the items again.
"""

from functools import cache
from typing import Any, get_args

import msgspec
import orjson
from msgspec import Raw, Struct, inspect

from streamlineage.errors import UnknownFormatError
from streamlineage.reading.parsing.json_text import count_values
from streamlineage.reading.problems import invalid
from streamlineage.rules import limits
from streamlineage.rules.datasets.merge import merge
from streamlineage.rules.datasets.reports import DatasetReport
from streamlineage.rules.dumping import FoldItem
from streamlineage.rules.events.columns import Inputs, make_layer, read_layer
from streamlineage.rules.events.observation import Observation
from streamlineage.rules.events.signals import EventWithoutJob
from streamlineage.rules.fold import fold, fold_signal
from streamlineage.rules.limits import TooLargeError
from streamlineage.rules.storage.entries import Entries

BACKUP_FORMAT = 1
_KINDS: dict[str, Any] = {kind.__name__: kind for kind in get_args(FoldItem) if kind is not EventWithoutJob}
_LAYERS = "columns"
"""The one field whose bytes are column lineage. Any other bytes are metadata, which is JSON."""


def settled_item(item: FoldItem) -> dict[str, Any]:
    """Returns an item as the JSON object that a backup holds."""
    return {"kind": type(item).__name__, **_plain(item, "")}


def has_graph_names(payload: bytes) -> bool:
    """Whether an event took its names from some graph, and not from an engine: a backup's line, or a retraction."""
    return bool(_own_facets(payload))


def has_settled_names(payload: bytes) -> bool:
    """Whether it also keeps the name rules off them, as a backup's line does and a retraction may."""
    facets = _own_facets(payload)
    return "streamlineage_settled" in facets or any(each.get("settled") for each in facets.values())


def _own_facets(payload: bytes) -> dict[str, dict[str, Any]]:
    if b'"streamlineage_settled"' not in payload and b'"streamlineage_retraction"' not in payload:
        return {}
    try:
        event = orjson.loads(payload)
        facets = (event.get("job") or event["dataset"])["facets"]
        own = "streamlineage_settled", "streamlineage_retraction"
        return {name: facets[name] for name in own if isinstance(facets.get(name), dict)}
    except (ValueError, LookupError, TypeError, AttributeError):
        return {}


def read_settled(raw: Raw) -> list[FoldItem]:
    """Decodes the items of a backup's line.

    Each is tried on an empty state, since a file can be edited and no other check has seen it.
    """
    text = bytes(raw)
    if (values := count_values(text, limits.VALUES_PER_EVENT)[0]) > limits.VALUES_PER_EVENT:
        raise TooLargeError("JSON values in a line of a backup", values, limits.VALUES_PER_EVENT)
    try:
        facet = orjson.loads(text)
        if facet["format"] != BACKUP_FORMAT:
            raise UnknownFormatError(f"it has format {facet['format']!r:.20}, and this release reads {BACKUP_FORMAT}")
        items = [_item(plain) for plain in facet.get("items", ())]
        for item in items:
            _try(item)
    except TooLargeError:
        raise
    except Exception as error:
        cause = error if isinstance(error, UnknownFormatError | msgspec.ValidationError) else "it is damaged"
        raise invalid(f"streamlineage_settled: this line of a backup cannot be used: {cause}") from None
    return items


def _item(plain: dict[str, Any]) -> FoldItem:
    kind = _KINDS[plain["kind"]]
    item: FoldItem = msgspec.convert(_stored(plain, _type_of(kind), ""), kind)
    if isinstance(item, DatasetReport):
        item.references, item.event_time = 0, None
        item.provisional = item.provisional and (item.provisional[0], 0, item.provisional[2])
    elif isinstance(item, Observation):
        item.hinted().is_derived, item.hinted().signals, item.derived = True, [], None
    return item


def _try(item: FoldItem) -> None:
    entries = Entries(lambda _: None)
    if isinstance(item, DatasetReport):
        merge([(item, 0)], entries)
    elif isinstance(item, Observation):
        fold([(item, 0)], entries, 0, lambda _: 0)
    else:
        fold_signal(item, entries, 0, lambda _: 0)


def _plain(value: Any, field: str) -> Any:
    """Converts a value to JSON's types.

    A mapping whose keys are names becomes a list of pairs, and a field that has its default is left out.
    """
    if isinstance(value, Struct):
        given = ((each, getattr(value, each.name)) for each in _type_of(type(value)).fields)
        return {each.name: _plain(found, each.name) for each, found in given if not _is_default(each, found)}
    if isinstance(value, dict):
        pairs = [(key, _plain(found, field)) for key, found in value.items()]
        return dict(pairs) if pairs and isinstance(pairs[0][0], str) else pairs
    if isinstance(value, list | tuple):
        return [_plain(each, field) for each in value]
    if isinstance(value, bytes):
        return read_layer(value) if field == _LAYERS else orjson.loads(value)
    return value


def _stored(plain: Any, kind: inspect.Type, field: str) -> Any:
    """Reverses `_plain`, as far as the form from which msgspec checks and builds an item."""
    if isinstance(kind, inspect.BytesType):
        return make_layer(msgspec.convert(plain, dict[str, Inputs])) if field == _LAYERS else orjson.dumps(plain)
    if isinstance(kind, inspect.UnionType):
        choices = [each for each in kind.types if not isinstance(each, inspect.NoneType)]
        return _stored(plain, choices[0], field) if plain is not None and len(choices) == 1 else plain
    if isinstance(kind, inspect.StructType):
        if unknown := plain.keys() - {"kind", *(each.name for each in kind.fields)}:
            raise msgspec.ValidationError(f"this release knows no field {min(unknown)!r:.60}")
        given = {
            each.name: _stored(plain[each.name], each.type, each.name) for each in kind.fields if each.name in plain
        }
        if not kind.array_like:
            return {each.encode_name: given[each.name] for each in kind.fields if each.name in given}
        values = [given[each.name] if each.name in given else _default(each) for each in kind.fields]
        return [kind.tag, *values] if kind.tag else values
    if isinstance(kind, inspect.DictType):
        pairs = plain.items() if isinstance(plain, dict) else ((tuple(key), value) for key, value in plain)
        return {key: _stored(value, kind.value_type, field) for key, value in pairs}
    if isinstance(kind, inspect.ListType):
        return [_stored(each, kind.item_type, field) for each in plain]
    if isinstance(kind, inspect.TupleType):
        return [_stored(each, part, field) for each, part in zip(plain, kind.item_types, strict=True)]
    if isinstance(plain, str) and len(plain) > 4 * limits.NAME_CHARACTERS:
        raise TooLargeError("characters in a text of a backup", len(plain), 4 * limits.NAME_CHARACTERS)
    return plain


@cache
def _type_of(kind: type[Struct]) -> inspect.StructType:
    found = inspect.type_info(kind)
    assert isinstance(found, inspect.StructType)
    return found


def _default(field: inspect.Field) -> Any:
    if field.required:
        raise msgspec.ValidationError(f"an item lacks `{field.name}`")
    return field.default if field.default_factory is msgspec.NODEFAULT else field.default_factory()


def _is_default(field: inspect.Field, value: Any) -> bool:
    return not field.required and bool(value == _default(field))
