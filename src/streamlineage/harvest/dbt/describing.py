"""What people wrote about a resource: owners, tags and descriptions."""

from collections.abc import Iterator, Sequence
from typing import Any

from streamlineage.harvest.dbt.artifacts import CatalogColumn, DbtNode, Described
from streamlineage.harvest.findings import FoundColumn, FoundOwner, FoundTag
from streamlineage.reading.secrets import SECRET_NAME, masked
from streamlineage.rules import limits


def owners_of(node: DbtNode, groups: dict[str, DbtNode]) -> list[FoundOwner]:
    group = groups.get(node.config.group or "")
    named = dict.fromkeys(_names([node.owner, _meta(node).get("owner")]))
    by_group = dict.fromkeys(_names(group.owner if group else None))
    return [*map(FoundOwner, named), *(FoundOwner(name, "group") for name in by_group if name not in named)]


def tags_of(described: Described, column: str | None = None) -> list[FoundTag]:
    """Returns the tags as dbt-ol has them on a run: a tag's value is `true`, and each plain `meta` entry is a tag."""
    configured = described.config.tags or []
    words = [*(described.tags or []), *([configured] if isinstance(configured, str) else configured)]
    values = dict.fromkeys(words, "true")
    own = {"url": described.url, "maturity": described.maturity} if isinstance(described, DbtNode) else {}
    for key, value in (own | _meta(described)).items():
        if key != "owner" and isinstance(value, str | int | float) and not SECRET_NAME.search(key):
            values[key] = str(value).lower() if isinstance(value, bool) else str(value)
    # One tag past the limit would cost the dataset all of them.
    most = limits.NAME_CHARACTERS
    return [FoundTag(key[:most], masked(value, most)[:most], column) for key, value in values.items() if key]


def tags_of_test(node: DbtNode) -> list[FoundTag]:
    """Returns tags that say what kind of test it is, of which column, and whether its failure stops a build."""
    test = node.test_metadata
    values = {
        "test": test.name if test else "singular",
        "column": (node.column_name or "").strip('"`'),
        "to_column": str(test.kwargs.get("field", "")).strip('"`') if test and test.name == "relationships" else "",
        "severity": (node.config.severity or "error").lower(),
    }
    return [FoundTag(key, value[: limits.NAME_CHARACTERS]) for key, value in values.items() if value]


def describe_columns(
    node: DbtNode, catalogued: Sequence[CatalogColumn], known: Sequence[str] | None
) -> tuple[list[FoundColumn], list[FoundTag]]:
    """Returns a node's columns and their tags: the columns that are `known`, else those that are documented.

    People document in any letter case.
    """
    documented = {column.name.strip('"`').casefold(): column for column in node.columns.values()}
    stored = {column.name.casefold(): column for column in catalogued}
    spelled = {name.casefold(): name for name in known or [column.name for column in documented.values()]}
    columns = []
    for key, name in spelled.items():
        written, seen = documented.get(key), stored.get(key)
        data_type = (seen.type if seen else None) or (written.data_type if written else None)
        description = (written.description if written else None) or (seen.comment if seen else None)
        columns.append(FoundColumn(name, data_type, description or None))
    tags = [tag for key, column in documented.items() for tag in tags_of(column, spelled.get(key, column.name))]
    return columns, tags


def _meta(described: Described) -> dict[str, Any]:
    inherited = described.source_meta if isinstance(described, DbtNode) else None
    return (inherited or {}) | (described.meta or {}) | (described.config.meta or {})


def _names(owner: object) -> Iterator[str]:
    if isinstance(owner, dict):
        yield from _names(owner.get("name") or owner.get("email"))
    elif isinstance(owner, list):
        for each in owner:
            yield from _names(each)
    elif isinstance(owner, str) and owner:
        yield owner
