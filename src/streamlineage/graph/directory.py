"""A kept index of names and words, so that a search decodes only the records that it returns.

Nodes lie in order, in blocks. Each node has its names and its other words as folded text, and each block has all of its
nodes' text once more, without repeats. A rare word passes over most blocks, and a common one fills a page from the
first few. The index only proposes: `search.matched` decides, as it does for the command.
"""

import time
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Collection, Iterator
from functools import lru_cache
from itertools import islice
from typing import Any, NamedTuple

from msgspec import Struct

from streamlineage.graph.identity import Identity
from streamlineage.graph.parts import Node
from streamlineage.graph.search import EXACT, IN_NAME, RANKS, Field, fields_of, matched
from streamlineage.graph.store import Store
from streamlineage.records.tags import TagFilter

_BLOCK = 512
_MOST_ALIKE = 100

Mark = tuple[str, object]
"""What a search can be confined to: a type, a namespace, a TagFilter or an owner in folded case."""


class Hit(NamedTuple):
    rank: int
    node: Node
    matches: list[Field]


class _Entry(Struct, gc=False):
    node: Node
    names: str
    """Each between two line feeds."""
    words: str
    marks: frozenset[Mark]


_Test = Callable[[_Entry], bool]


class _Block:
    def __init__(self, nodes: list[Node], entries: list[_Entry]) -> None:
        self.nodes, self.entries = nodes, entries
        self.whole: _Entry | None = None
        """All its entries as one. It may hold more than they do, and is None while it might hold less."""


class Directory:
    def __init__(self, store: Store, identity: Identity) -> None:
        self._store, self._identity = store, identity
        self._blocks = [_Block([], [])]
        self._starts: list[Node] = []
        """Where each block but the first starts."""
        self._untidy: set[_Block] = set()
        self._touched: set[Node] = set()
        self._listed_under: dict[Node, Node] = {}
        """Only for names that identity has a say in."""

    def touch(self, name: Node) -> None:
        """Its record, its existence or what it stands for may have changed."""
        self._touched.add(name)

    def settle(self) -> None:
        identity, stale, covered = self._identity, set[Node](), set[Node]()
        for touched in self._touched:
            if touched not in covered:
                covered.update(identity.history(touched))
        self._touched = set()
        for name in covered:
            stale.update((name, self._listed_under.pop(name, name)))
            if name in identity:
                stale.add(self._listed_under.setdefault(name, identity.resolve(name)))
        for node in stale:
            is_listed = (node in self._store or node in identity) and identity.resolve(node) == node
            self._put(node, self._entry(node) if is_listed else None)

    def tidy(self, deadline: float) -> None:
        """Until `time.monotonic` passes the deadline. A search is right without it, but slower."""
        while self._untidy and time.monotonic() < deadline:
            block = self._untidy.pop()
            if entries := block.entries:
                block.whole = _Entry(
                    entries[0].node,
                    "".join([entry.names for entry in entries]),
                    " ".join({word for words in {entry.words for entry in entries} for word in words.split()}),
                    frozenset().union(*{entry.marks for entry in entries}),
                )

    def search(
        self, text: str, marks: Collection[Mark] = (), after: tuple[int, Node] | None = None, dropped: bool = False
    ) -> Iterator[Hit]:
        """In the order of `search.search`, from just past a rank and node. Do not change the graph meanwhile."""
        self.settle()
        words, needed = set(text.casefold().split()), frozenset(marks)
        bare, full = (f"{start}{text.strip().casefold()}\n" for start in "/\n")

        def fits(entry: _Entry) -> bool:
            if not needed <= entry.marks:
                return False
            if rank == EXACT:
                return bare in entry.names or ("/" in text and full in entry.names)
            if rank == IN_NAME:
                return all(word in entry.names for word in words)
            return all(word in entry.words or word in entry.names for word in words)

        in_names: dict[tuple[int, str], bool] = {}

        def may_hold(whole: _Entry) -> bool:
            """Names are most of the text, so a block's are searched once for all ranks."""
            for word in words:
                if rank > IN_NAME and word in whole.words:
                    continue
                if (place := (id(whole), word)) not in in_names:
                    in_names[place] = word in whole.names
                if not in_names[place]:
                    return False
            return fits(whole)

        for rank in RANKS if words else [IN_NAME]:
            if after is None or rank >= after[0]:
                for entry in self._scan(fits, after[1] if after and after[0] == rank else None, may_hold):
                    if rank > IN_NAME and all(word in entry.names for word in words):
                        continue
                    if dropped or not self._identity.is_dropped(entry.node):
                        found = matched(text, *self._names_and_records(entry.node))
                        if found and found[0] == rank:
                            yield Hit(rank, entry.node, found[1])

    def page(self, after: Node | None, most: int) -> list[Node]:
        """The next nodes in order, dropped datasets too."""
        self.settle()
        return [entry.node for entry in islice(self._scan(lambda _: True, after), most)]

    def alike(self, name: str) -> set[Node]:
        """A few names among which to look for what a slip meant: those that share its longest start, or end."""
        self.settle()
        wanted = name.casefold()
        if sum(len(block.nodes) for block in self._blocks) <= _BLOCK:
            return {*self._store, *self._identity}
        lengths = range(1, len(wanted) + 1)
        start = bisect_left(lengths, True, key=lambda length: not self._named(wanted[:length], 1))
        end = bisect_left(lengths, True, key=lambda length: not self._named(wanted[-length:], 1))
        parts = filter(None, [wanted[:start], wanted[len(wanted) - end :]])
        found = (node for part in parts for node in self._named(part, _MOST_ALIKE))
        return {name for node in found for name in self._identity.names(node)}

    def _named(self, part: str, most: int) -> list[Node]:
        return [entry.node for entry in islice(self._scan(lambda entry: part in entry.names, None), most)]

    def _scan(self, fits: _Test, after: Node | None, may_hold: _Test | None = None) -> Iterator[_Entry]:
        for block in self._blocks[0 if after is None else bisect_right(self._starts, after) :]:
            if block.whole is None or (may_hold or fits)(block.whole):
                yield from filter(fits, block.entries[0 if after is None else bisect_right(block.nodes, after) :])

    def _names_and_records(self, node: Node) -> tuple[list[Node], list[dict[str, Any]]]:
        names = self._identity.names(node)
        return names, [record for name in names if (record := self._store.record(name))]

    def _entry(self, node: Node) -> _Entry:
        names, records = self._names_and_records(node)
        marks: list[Mark] = [("type", node.type), *(("namespace", name.namespace) for name in names)]
        texts = []
        for field, text in fields_of(names, records):
            if field in ("owner", "steward"):
                marks.append(("owner", text.casefold()))
            if field not in ("name", "alias"):
                texts.append(text)
        for tag in (tag for record in records for tag in record["tags"]):
            key, value = tag["key"].casefold(), tag["value"].casefold()
            filters = TagFilter(key), TagFilter(value), TagFilter(key, value)
            marks += [("tag", each) for each in filters if each.matches(tag)]
        words = " ".join(dict.fromkeys(" ".join(texts).casefold().split()))
        return _Entry(node, "".join([f"\n{name}\n" for name in names]).casefold(), words, _shared(frozenset(marks)))

    def _put(self, node: Node, entry: _Entry | None) -> None:
        number = bisect_right(self._starts, node)
        block = self._blocks[number]
        at = bisect_left(block.nodes, node)
        if block.nodes[at : at + 1] == [node]:
            if block.entries[at] == entry:
                return
            del block.nodes[at], block.entries[at]
        if entry is not None:
            block.nodes.insert(at, node)
            block.entries.insert(at, entry)
            block.whole = None
            self._untidy.add(block)
        if len(block.nodes) > _BLOCK:
            half = _BLOCK // 2
            rest = _Block(block.nodes[half:], block.entries[half:])
            del block.nodes[half:], block.entries[half:]
            self._blocks.insert(number + 1, rest)
            self._starts.insert(number, rest.nodes[0])
            self._untidy.add(rest)
        elif number and not block.nodes:
            del self._blocks[number], self._starts[number - 1]


@lru_cache(maxsize=4096)
def _shared(marks: frozenset[Mark]) -> frozenset[Mark]:
    return marks
