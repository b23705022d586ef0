"""Says in a few words how the states before and after a change differ."""

from collections.abc import Callable, Iterator, Mapping
from itertools import islice

from streamlineage.records.changes import COLUMN, LIFECYCLE, OWNERS, READ, SCHEMA, WRITE
from streamlineage.records.decoded import Record

_MOST_SAID = 8


def in_words(change: Record) -> str:
    """Such as `+email text, -name`. It is empty for an edge that a run simply added or removed."""
    kind, before, after = change["kind"], change["before"], change["after"]
    if kind in (READ, WRITE):
        parts = _edge(before and before["edge"], after and after["edge"])
    elif change["is_cut"]:
        return "too large to record"
    elif kind == LIFECYCLE:
        parts = _lifecycle((before or {}).get("lifecycle") or {}, (after or {}).get("lifecycle") or {})
    elif kind in _ITEMS:
        parts = _differences(*(_ITEMS[kind](state) if state else {} for state in (before, after)))
    else:
        return ""
    said, more = list(islice(parts, _MOST_SAID)), sum(1 for _ in parts)
    if not said and before and after and kind in _ITEMS:
        return "how it is made or who reports it" if kind == COLUMN else "order"
    return ", ".join(said) + (f" and {more:,} more" if more else "")


def _differences(old: Mapping[str, str | None], new: Mapping[str, str | None]) -> Iterator[str]:
    """Compares two sets of names, each with a detail such as its type."""
    yield from (f"-{name}" for name in old if name not in new)
    for name, detail in new.items():
        if name not in old:
            yield f"+{name} {detail}" if detail else f"+{name}"
        elif detail != old[name]:
            yield f"{name}: {old[name] or 'none'} -> {detail or 'none'}"


def _sources(state: Record) -> dict[str, str | None]:
    return {
        f"{each['name']}.{each['column']}": "masked"
        if any(step["masking"] for step in each["transformations"])
        else None
        for each in state["inputs"]
    }


_ITEMS: dict[str, Callable[[Record], Mapping[str, str | None]]] = {
    COLUMN: _sources,
    SCHEMA: lambda state: {column["name"]: column["type"] for column in state["columns"]},
    OWNERS: lambda state: {owner["name"]: owner["type"] for owner in state["owners"]},
}


def _edge(old: Record | None, new: Record | None) -> Iterator[str]:
    def methods(edge: Record | None) -> dict[str, None]:
        return {
            "inferred" if each["reason"] else f"declared ({each['method']})": None
            for each in (edge["declared"] if edge else ())
        }

    def feeds(edge: Record) -> dict[str, None] | None:
        lists = [each["fed_by"] for each in (edge, *edge["declared"]) if each["fed_by"] is not None]
        return {read["name"]: None for reads in lists for read in reads} if lists else None

    if not (old and new):
        yield from methods(old or new)
        return
    if old["observed"] != new["observed"]:
        yield "now seen in a run" if new["observed"] else "no longer seen in a run"
    yield from _differences(methods(old), methods(new))
    if (was := feeds(old)) != (now := feeds(new)):
        if now is None:
            yield "fed by every read"
        else:
            yield from (f"fed by {part}" for part in (now or ["nothing"] if was is None else _differences(was, now)))


def _lifecycle(old: Record, new: Record) -> Iterator[str]:
    if not new:
        yield "its drop, rename or symlinks no longer count"
        return
    if new["dropped_at"] and new["dropped_at"] != old.get("dropped_at"):
        yield "dropped"
    if new["renamed_to"] and new["renamed_to"] != old.get("renamed_to"):
        yield f"renamed to {new['renamed_to']['name']}"
    if new["lifecycle"] == "active" and (
        new["incarnation"] != old.get("incarnation") or old.get("lifecycle", "active") != "active"
    ):
        yield "made again"
    for alias in new["aliases"]:
        if alias not in old.get("aliases", ()):
            yield f"renamed from {alias['name']}" if alias["renamed_at"] else f"+symlink {alias['name']}"
    kept = {(alias["namespace"], alias["name"]) for alias in new["aliases"]}
    yield from (
        f"-name {each['name']}" for each in old.get("aliases", ()) if (each["namespace"], each["name"]) not in kept
    )
