"""What is said about a job or a dataset: its description, owners, schema and the like.

A statement is a name and a JSON value. The name is a facet, or a facet and one of its items, such as one check.
Each *voice* keeps its newest statement under each name, and a higher voice outranks a lower one whatever the times.
"""

from typing import Any

import orjson

MANUAL, WRITER, READER = "012"
"""The voices, highest first. A dataset event speaks as a writer, and so does a job of itself."""
DELETED = b"null"

Statements = dict[str, bytes]
Heard = dict[str, tuple[int, bytes]]
"""The stamp and value of the newest statement, by voice and name."""
Standing = dict[str, list[tuple[str, int, bytes]]]
"""For each facet, the item, stamp and value of what stands, highest voice first."""


def hear(heard: Heard, voice: str, stamp: int, statements: Statements) -> bool:
    """False if nothing but stamps changed."""
    differs = False
    for name, value in statements.items():
        offered, known = (stamp, value), heard.get(voice + name)
        if known is None or offered > known:
            heard[voice + name] = offered
            differs |= known is None or value != known[1]
    return differs


def stamps_matter(heard: Heard) -> bool:
    """Whether saying the same again can change a record: it can outdate a deletion, and a check shows its time."""
    return any(value == DELETED or key.startswith("checks", 1) for key, (_, value) in heard.items())


def standing(heard: Heard, void_until: int | None = None) -> Standing:
    """A deletion removes its facet, and what lower voices had said of it. Manual statements never go void."""
    found: Standing = {}
    deleted: dict[str, int] = {}
    for key in sorted(heard):
        stamp, value = heard[key]
        facet, _, item = key[1:].partition(" ")
        if void_until is not None and stamp >> 3 <= void_until and key[0] != MANUAL:
            continue
        if value == DELETED:
            deleted[facet] = max(stamp, deleted.get(facet, stamp))
        elif facet not in deleted or stamp > deleted[facet]:
            found.setdefault(facet, []).append((item, stamp, value))
    return found


def highest(found: Standing, facet: str, default: Any = None) -> Any:
    return orjson.loads(found[facet][0][2]) if facet in found else default


def merged_tags(found: Standing) -> list[dict[str, Any]]:
    """Every voice's tags. Where two give one key on one column, the higher voice's values stand."""
    tags: dict[tuple[str, str], list[dict[str, Any]]] = {}
    for _, _, value in reversed(found.get("tags", [])):
        own: dict[tuple[str, str], list[dict[str, Any]]] = {}
        for tag in orjson.loads(value):
            own.setdefault((tag["column"] or "", tag["key"]), []).append(tag)
        tags |= own
    return [tag for key in sorted(tags) for tag in tags[key]]
