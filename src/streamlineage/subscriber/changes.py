"""What a subscriber is told about one edge."""

from dataclasses import dataclass

from pydantic import ValidationError

from streamlineage.errors import StreamlineageError
from streamlineage.records.codecs import decode
from streamlineage.records.keys import Change, EdgeKey, decode_edge_key
from streamlineage.records.models import Edge


@dataclass(frozen=True, slots=True)
class EdgeChange:
    """An edge was added, updated or removed."""

    kind: Change
    key: EdgeKey
    edge: Edge | None
    """None when it was removed."""
    previous: Edge | None
    """What the subscriber held before. None when it was added, and always in a Faust app, which holds nothing."""


def change_between(key: EdgeKey, previous: Edge | None, edge: Edge | None) -> EdgeChange | None:
    """Returns the change from one value to the next, if any.

    Its kind comes from the values and not from the header, since compaction drops the records between them.
    """
    if edge == previous:
        return None
    kind: Change = "removed" if edge is None else "added" if previous is None else "updated"
    return EdgeChange(kind, key, edge, previous)


def read_edge(key: bytes, value: bytes | None, where: str) -> tuple[EdgeKey, Edge | None]:
    """Decodes a record of the edges topic. `where` names it in an error."""
    advice = "check what else writes to this topic"
    try:
        edge_key = decode_edge_key(key)
    except (TypeError, ValueError):
        edge_key = None
    if edge_key is None or not all(isinstance(part, str) for part in edge_key):
        raise StreamlineageError(f"{where}: the key is not an array of six strings: {advice}")
    try:
        return edge_key, None if value is None else Edge.model_validate(decode(value))
    except StreamlineageError as failure:
        raise type(failure)(f"{where}: {failure}") from None
    except ValidationError as failure:
        first = failure.errors()[0]
        field = ".".join(map(str, first["loc"]))
        raise StreamlineageError(f"{where}: the value is not an edge ({field}: {first['msg']}): {advice}") from None
