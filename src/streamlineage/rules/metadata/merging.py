"""Merges the metadata of a job or a dataset: its description, owners, schema and the like.

Metadata is a set of named JSON values. A name is a facet, or a facet and one of its items, such as one check. Each
*author* keeps its newest value under each name. Authors rank in three tiers: manual, writers, readers. A higher tier
outranks a lower one whatever the times, and within a tier the newer value wins.

Runs share two authors, WRITER and READER. Each capture method is an author of its own, because a harvester sends only
when its source changes: what a run wrote over would never be sent again, and a withdrawal must take back that method's
values alone. What has been withdrawn, deleted or voided is not erased but told from the stamps, so order cannot matter.
"""

from collections.abc import Container
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

import orjson

from streamlineage.rules.stamps import time_of

MANUAL, WRITER, READER = "0:manual|", "1|", "2|"
"""An author is spelled as its tier, its method if it has one, and a bar.

A dataset event counts as a writer, and so does a job's event about the job itself.
"""
OF_RUNS = (WRITER, READER)
DELETED = b"null"

Metadata = dict[str, bytes]
"""The JSON values that one event gives, by name."""
StoredMetadata = dict[str, tuple[int, bytes]]
"""The stamp and value of the newest metadata, by author and name, which are joined into one key."""

_COMPLETE = "complete"
NOTHING_ELSE: Metadata = {_COMPLETE: b"true"}
"""Added to a complete event's metadata, it withdraws all that the method gave before, in any tier."""


class MetadataValue(NamedTuple):
    """One stored value, with its author, the item of the facet that it is about, and its stamp."""

    author: str
    item: str
    stamp: int
    value: bytes

    @property
    def tier(self) -> int:
        """The author's tier. 0 is the highest."""
        return int(self.author[0])


@lru_cache(maxsize=256)
def author_for(method: str | None, usual: str) -> str:
    """Returns the author for a capture method.

    `usual` is WRITER or READER, which also serves for the methods that stand in for a missing capture facet.
    """
    if not method or method in ("job-event", "start"):
        return usual
    return MANUAL if method == "manual" else f"{usual[0]}:{quote(method, safe='')}|"


def merge_metadata(stored_metadata: StoredMetadata, author: str, stamp: int, values: Metadata) -> bool:
    """Merges an author's values into the stored ones, keeping the newest under each name.

    Returns False if a run only repeated known values, which can change a record only while
    `CurrentMetadata.is_unsettled`.
    """
    differs = author not in OF_RUNS
    for name, value in values.items():
        offered, known = (stamp, value), stored_metadata.get(author + name)
        if known is None or offered > known:
            stored_metadata[author + name] = offered
            differs |= known is None or value != known[1]
    return differs


def keep_newest_items(stored_metadata: StoredMetadata, most: int) -> None:
    """Drops all but the `most` newest items of each facet.

    Facets are counted apart, so that checks cannot push out a symlink.
    """
    items: dict[str, list[tuple[int, str]]] = {}
    for key, (stamp, _) in stored_metadata.items():
        facet, has_item, _ = key.partition("|")[2].partition(" ")
        if has_item:
            items.setdefault(facet, []).append((stamp, key))
    for found in items.values():
        for _, key in sorted(found)[:-most]:
            del stored_metadata[key]


def of_facets(values: Metadata, facets: Container[str]) -> Metadata:
    return {name: value for name, value in values.items() if name.partition(" ")[0] in facets}


def only_checks(values: Metadata) -> Metadata:
    return of_facets(values, ("checks",))


def shrunk(stored_metadata: StoredMetadata, lasting: Container[str] = ()) -> StoredMetadata | None:
    """Returns what a forgotten job or dataset keeps: the withdrawals, and what runs gave of the `lasting` facets.

    Returns None if a person or a harvest gave a value and has not withdrawn it. Then nothing may be dropped, since a
    run's deletion may apply to that value.
    """
    kept: StoredMetadata = {}
    for key, (stamp, value) in stored_metadata.items():
        author, name = _author_and_name(key)
        if name == _COMPLETE or (author in OF_RUNS and name.partition(" ")[0] in lasting):
            kept[key] = stamp, value
        elif author not in OF_RUNS and not _is_withdrawn(stored_metadata, author, stamp):
            return None
    return kept


def without_runs_until(stored_metadata: StoredMetadata, time: int, lasting: Container[str] = ()) -> StoredMetadata:
    """Returns the stored metadata without what runs gave up to that time, but for the `lasting` facets."""

    def is_kept(key: str, stamp: int) -> bool:
        author, name = _author_and_name(key)
        return time_of(stamp) > time or author not in OF_RUNS or name.partition(" ")[0] in lasting

    return {key: stored for key, stored in stored_metadata.items() if is_kept(key, stored[0])}


def grouped_by_author(stored_metadata: StoredMetadata) -> list[tuple[str, int, Metadata]]:
    """Groups stored metadata by author and stamp, which is the form that `merge_metadata` takes."""
    grouped: dict[tuple[str, int], Metadata] = {}
    for key, (stamp, value) in sorted(stored_metadata.items()):
        author, name = _author_and_name(key)
        grouped.setdefault((author, stamp), {})[name] = value
    return [(author, stamp, values) for (author, stamp), values in grouped.items()]


def methods_in(stored_metadata: StoredMetadata) -> set[str]:
    """Returns the capture methods that have given metadata."""
    return {method for author, _ in map(_author_and_name, stored_metadata) if (method := method_of(author))}


def method_of(author: str) -> str | None:
    return None if author in OF_RUNS else unquote(author[2:-1])


class CurrentMetadata(dict[str, list[MetadataValue]]):
    """The values in force for each facet, the winning one first. Withdrawn and deleted values are left out."""

    is_unsettled = False
    """Whether a run that only repeats itself can change the result: by outdating a deletion or a harvest, or with a
    check.
    """

    def __init__(self, stored_metadata: StoredMetadata, void_until: int | None = None) -> None:
        """What runs gave up to the time `void_until` is left out."""
        deleted: dict[str, int] = {}
        has_methods = False
        for key in sorted(stored_metadata):
            stamp, value = stored_metadata[key]
            author = key[: key.index("|") + 1]
            facet, _, item = key[len(author) :].partition(" ")
            if author not in OF_RUNS:
                has_methods = True
                if facet == _COMPLETE or _is_taken_back(stored_metadata, author, facet, stamp):
                    continue
                if value == DELETED and author != MANUAL:
                    continue
            elif void_until is not None and time_of(stamp) <= void_until:
                continue
            if value == DELETED:
                # The order of keys brings a deletion after the tiers above it, and after the methods of its own.
                deleted[facet] = max(stamp, deleted.get(facet, stamp))
            elif facet not in deleted or stamp > deleted[facet]:
                self.setdefault(facet, []).append(MetadataValue(author, item, stamp, value))
        self.is_unsettled = bool(deleted) or "checks" in self
        if has_methods:
            self._rank()

    def highest(self, facet: str, default: Any = None) -> Any:
        """Returns the decoded winning value of a facet."""
        return orjson.loads(self[facet][0].value) if facet in self else default

    def tags(self) -> list[dict[str, Any]]:
        """Returns the tags of every author. Where two give one key on one column, the higher author's values win."""
        tags: dict[tuple[str, str], list[dict[str, Any]]] = {}
        for given in reversed(self.get("tags", [])):
            own: dict[tuple[str, str], list[dict[str, Any]]] = {}
            for tag in orjson.loads(given.value):
                own.setdefault((tag["column"] or "", tag["key"]), []).append(tag)
            tags |= own
        return [tag for key in sorted(tags) for tag in tags[key]]

    def _rank(self) -> None:
        for rivals in self.values():
            rivals.sort(key=_precedence, reverse=True)
            for winner, loser in pairwise(rivals):
                if loser.author in OF_RUNS and winner.author not in OF_RUNS and winner.tier == loser.tier:
                    self.is_unsettled = True


def _precedence(given: MetadataValue) -> tuple[int, int, bytes]:
    """Returns a sort key by which the winning value is the greatest."""
    return -given.tier, given.stamp, given.value


def _is_taken_back(stored_metadata: StoredMetadata, author: str, facet: str, stamp: int) -> bool:
    """Whether a value's own method has since withdrawn or deleted it.

    Values of the same time as a complete event are joined with it, as edges are.
    """
    if _is_withdrawn(stored_metadata, author, stamp):
        return True
    if author == MANUAL:
        return False
    deletions = (stored_metadata.get(each + facet) for each in {_as_writer(author), author})
    return any(found and found[1] == DELETED and stamp <= found[0] for found in deletions)


def _is_withdrawn(stored_metadata: StoredMetadata, author: str, stamp: int) -> bool:
    complete = stored_metadata.get(_as_writer(author) + _COMPLETE)
    return complete is not None and stamp < complete[0]


def _as_writer(author: str) -> str:
    return author if author == MANUAL else WRITER[0] + author[1:]


def _author_and_name(key: str) -> tuple[str, str]:
    author, bar, name = key.partition("|")
    return author + bar, name
