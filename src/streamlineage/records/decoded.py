"""Records as their readers hold them, and the names in them."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

Record = Mapping[str, Any]
Row = dict[str, Any]
"""A record, or a line of an answer, that its holder may change."""
RecordsOf = Callable[[str], Iterable[Record]]
"""Returns a topic's current records, given its name after the prefix."""
Name = tuple[str, str]
"""A namespace and a name."""


def name_of(node: Record) -> Name:
    return node["namespace"], node["name"]


def name_fields(name: Name) -> Row:
    return {"namespace": name[0], "name": name[1]}


def job_and_dataset(edge: Record) -> tuple[Name, Name]:
    source, target = name_of(edge["source"]), name_of(edge["target"])
    return (target, source) if edge["kind"] == "read" else (source, target)


def has_failed(check: Row) -> bool:
    """Whether a check failed. One that only warns has not."""
    return not check["success"] and check.get("severity") not in ("warn", "warning")


def check_label(check: Record) -> str:
    return f"{check['name']}({check['column']})" if check["column"] else str(check["name"])
