"""What is said about a job or a dataset: its description, owners, schema and the like.

A statement is a name and a JSON value. The name is a facet, or a facet and one of its items, such as one check.
Each *voice* keeps its newest statement under each name. Voices stand in three tiers: manual, writers, readers.
A higher tier outranks a lower one whatever the times, and within a tier the newer statement wins.

Runs share two voices, WRITER and READER. Each capture method has its own, because a harvester speaks only when its
source changes: what a run wrote over would never be said again, and a withdrawal must take back the method's alone.
What has been withdrawn, deleted or voided is not erased but told from the stamps, so order cannot matter.
"""

from collections.abc import Container
from functools import lru_cache
from itertools import pairwise
from typing import Any, NamedTuple
from urllib.parse import quote, unquote

import orjson

from streamlineage.rules.stamps import time_of

MANUAL, WRITER, READER = "0:manual|", "1|", "2|"
"""A voice is its tier, its method if it has one, and a bar. A dataset event is a writer, and so is a job of itself."""
OF_RUNS = (WRITER, READER)
DELETED = b"null"

Statements = dict[str, bytes]
Heard = dict[str, tuple[int, bytes]]
"""The stamp and value of the newest statement, by voice and name."""

_COMPLETE = "complete"
NOTHING_ELSE: Statements = {_COMPLETE: b"true"}
"""Withdraws all that its method said before, in any tier."""


class Said(NamedTuple):
    voice: str
    item: str
    stamp: int
    value: bytes

    @property
    def tier(self) -> int:
        """0 is the highest."""
        return int(self.voice[0])


@lru_cache(maxsize=256)
def voice_for(method: str | None, usual: str) -> str:
    """`usual` is WRITER or READER. The methods that stand in for a missing capture facet have no voice of their own."""
    if not method or method in ("job-event", "start"):
        return usual
    return MANUAL if method == "manual" else f"{usual[0]}:{quote(method, safe='')}|"


def hear(heard: Heard, voice: str, stamp: int, statements: Statements) -> bool:
    """False if runs only repeated themselves, which changes a record only while its standing `is_unsettled`."""
    differs = voice not in OF_RUNS
    for name, value in statements.items():
        offered, known = (stamp, value), heard.get(voice + name)
        if known is None or offered > known:
            heard[voice + name] = offered
            differs |= known is None or value != known[1]
    return differs


def keep_newest_items(heard: Heard, most: int) -> None:
    """Of each facet that has items. They are counted apart, so that checks cannot push out a symlink."""
    items: dict[str, list[tuple[int, str]]] = {}
    for key, (stamp, _) in heard.items():
        facet, has_item, _ = key.partition("|")[2].partition(" ")
        if has_item:
            items.setdefault(facet, []).append((stamp, key))
    for found in items.values():
        for _, key in sorted(found)[:-most]:
            del heard[key]


def of_facets(statements: Statements, facets: Container[str]) -> Statements:
    return {name: value for name, value in statements.items() if name.partition(" ")[0] in facets}


def only_checks(statements: Statements) -> Statements:
    return of_facets(statements, ("checks",))


def shrunk(heard: Heard, lasting: Container[str] = ()) -> Heard | None:
    """Only the withdrawals, and what runs said of the `lasting` facets.

    None if a person or a harvest said something that it has not withdrawn. Then nothing may go: a deletion by a run
    bears on it.
    """
    kept: Heard = {}
    for key, (stamp, value) in heard.items():
        voice, name = _voice_and_name(key)
        if name == _COMPLETE or (voice in OF_RUNS and name.partition(" ")[0] in lasting):
            kept[key] = stamp, value
        elif voice not in OF_RUNS and not _is_withdrawn(heard, voice, stamp):
            return None
    return kept


def without_runs_until(heard: Heard, time: int, lasting: Container[str] = ()) -> Heard:
    """Leaves out what runs said up to then, but for the `lasting` facets."""

    def is_kept(key: str, stamp: int) -> bool:
        voice, name = _voice_and_name(key)
        return time_of(stamp) > time or voice not in OF_RUNS or name.partition(" ")[0] in lasting

    return {key: said for key, said in heard.items() if is_kept(key, said[0])}


def as_said(heard: Heard) -> list[tuple[str, int, Statements]]:
    """By voice and stamp, as `hear` takes it."""
    grouped: dict[tuple[str, int], Statements] = {}
    for key, (stamp, value) in sorted(heard.items()):
        voice, name = _voice_and_name(key)
        grouped.setdefault((voice, stamp), {})[name] = value
    return [(voice, stamp, statements) for (voice, stamp), statements in grouped.items()]


def methods_in(heard: Heard) -> set[str]:
    return {unquote(voice[2:-1]) for voice, _ in map(_voice_and_name, heard) if voice not in OF_RUNS}


class Standing(dict[str, list[Said]]):
    """For each facet, the statements that stand, the winning one first."""

    is_unsettled = False
    """Whether a run that only repeats itself can change this: by outdating a deletion or a harvest, or with a check."""

    def __init__(self, heard: Heard, void_until: int | None = None) -> None:
        """What runs said up to the time `void_until` is left out."""
        deleted: dict[str, int] = {}
        has_methods = False
        for key in sorted(heard):
            stamp, value = heard[key]
            voice = key[: key.index("|") + 1]
            facet, _, item = key[len(voice) :].partition(" ")
            if voice not in OF_RUNS:
                has_methods = True
                if facet == _COMPLETE or _is_taken_back(heard, voice, facet, stamp):
                    continue
                if value == DELETED and voice != MANUAL:
                    continue
            elif void_until is not None and time_of(stamp) <= void_until:
                continue
            if value == DELETED:
                # The order of keys brings a deletion after the tiers above it, and after the methods of its own.
                deleted[facet] = max(stamp, deleted.get(facet, stamp))
            elif facet not in deleted or stamp > deleted[facet]:
                self.setdefault(facet, []).append(Said(voice, item, stamp, value))
        self.is_unsettled = bool(deleted) or "checks" in self
        if has_methods:
            self._rank()

    def highest(self, facet: str, default: Any = None) -> Any:
        return orjson.loads(self[facet][0].value) if facet in self else default

    def tags(self) -> list[dict[str, Any]]:
        """Every voice's tags. Where two give one key on one column, the winning voice's values stand."""
        tags: dict[tuple[str, str], list[dict[str, Any]]] = {}
        for said in reversed(self.get("tags", [])):
            own: dict[tuple[str, str], list[dict[str, Any]]] = {}
            for tag in orjson.loads(said.value):
                own.setdefault((tag["column"] or "", tag["key"]), []).append(tag)
            tags |= own
        return [tag for key in sorted(tags) for tag in tags[key]]

    def _rank(self) -> None:
        for rivals in self.values():
            rivals.sort(key=_precedence, reverse=True)
            for winner, loser in pairwise(rivals):
                if loser.voice in OF_RUNS and winner.voice not in OF_RUNS and winner.tier == loser.tier:
                    self.is_unsettled = True


def _precedence(said: Said) -> tuple[int, int, bytes]:
    """The greatest wins."""
    return -said.tier, said.stamp, said.value


def _is_taken_back(heard: Heard, voice: str, facet: str, stamp: int) -> bool:
    """By its own method. Statements of the same time as a complete event are joined with it, as edges are."""
    if _is_withdrawn(heard, voice, stamp):
        return True
    if voice == MANUAL:
        return False
    deletions = (heard.get(speaker + facet) for speaker in {_as_writer(voice), voice})
    return any(found and found[1] == DELETED and stamp <= found[0] for found in deletions)


def _is_withdrawn(heard: Heard, voice: str, stamp: int) -> bool:
    complete = heard.get(_as_writer(voice) + _COMPLETE)
    return complete is not None and stamp < complete[0]


def _as_writer(voice: str) -> str:
    return voice if voice == MANUAL else WRITER[0] + voice[1:]


def _voice_and_name(key: str) -> tuple[str, str]:
    voice, bar, name = key.partition("|")
    return voice + bar, name
