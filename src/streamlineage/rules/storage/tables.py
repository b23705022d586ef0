"""A sorted map that is stored in pages, so that a change costs a page and not the whole map.

It is a B-tree. The root lives inside its owner's state entry, and for most jobs it is the only node.
Nodes grow freely during an event, and are split by their encoded size when the table is saved.
A page that has expired reads as empty.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from typing import Any, Generic, TypeVar

from msgspec import Struct
from msgspec.msgpack import Decoder

from streamlineage.rules.storage.entries import Entries, pack

PAGE_BYTES = 2048
_INLINE_PAGES = 4
"""A table stays whole inside its owner's entry until it would fill this many pages."""

K = TypeVar("K", bound=tuple[Any, ...])
V = TypeVar("V")
Bound = tuple[Any, ...]


class Page(Struct, Generic[K, V], array_like=True, gc=False):
    """A node of the tree: a leaf with values, or a branch with children."""

    keys: list[K] = []
    """In a branch, the lower bound of each child. The first child has none, and its key means nothing."""
    values: list[V] = []
    children: list[tuple[int, int]] = []
    """The page number and item count of each child."""
    last_page: int = 0
    """In the root, the highest page number given out."""


class PagedTable(Generic[K, V]):
    """A sorted map over a root page that its owner stores. `save_entry` writes the owner and the changed pages."""

    __slots__ = ("_changed_pages", "_counts", "_decoder", "_entries", "_expires", "_name", "_pages", "changed", "root")

    def __init__(
        self, root: Page[K, V], name: bytes, entries: Entries, decoder: Decoder[Page[K, V]], expires: bool = False
    ) -> None:
        self.root = root
        self.changed = False
        self._name = name
        self._entries = entries
        self._decoder = decoder
        self._expires = expires
        self._pages: dict[int, Page[K, V]] = {}
        self._changed_pages: set[int] = set()
        self._counts: dict[int, int] = {}
        """The items under each changed page, as far as they have been counted since."""

    def get(self, key: K) -> V | None:
        node = self.root
        while node.children:
            node = self._page(node.children[bisect_right(node.keys, key, 1) - 1][0])
        keys = node.keys
        at = bisect_left(keys, key)
        return node.values[at] if at < len(keys) and keys[at] == key else None

    def put(self, key: K, value: V) -> None:
        leaf = self._leaf_to_change(key)
        keys = leaf.keys
        at = bisect_left(keys, key)
        if at < len(keys) and keys[at] == key:
            leaf.values[at] = value
        else:
            keys.insert(at, key)
            leaf.values.insert(at, value)

    def remove(self, key: K) -> None:
        leaf = self._leaf_to_change(key)
        at = bisect_left(leaf.keys, key)
        if at < len(leaf.keys) and leaf.keys[at] == key:
            del leaf.keys[at], leaf.values[at]

    def fill(self, keys: list[K], values: list[V]) -> None:
        """Loads an empty table from sorted keys."""
        self.root.keys, self.root.values = keys[:], values[:]
        self.changed = True

    def clear(self) -> None:
        if self.root.children:
            self._drop_pages(self.root)
        self.root.children = []
        self.fill([], [])

    def items(self, low: Bound = (), high: Bound | None = None, node: Page[K, V] | None = None) -> list[tuple[K, V]]:
        """Returns the items from `low` up to but not including `high`, in order."""
        node = node or self.root
        keys = node.keys
        if not node.children:
            start, end = bisect_left(keys, low), len(keys) if high is None else bisect_left(keys, high)
            return list(zip(keys[start:end], node.values[start:end], strict=True)) if start < end else []
        start, end = bisect_right(keys, low, 1) - 1, len(keys) if high is None else bisect_left(keys, high, 1)
        return [item for page, _ in node.children[start:end] for item in self.items(low, high, self._page(page))]

    def onwards(self, low: Bound, high: Bound, node: Page[K, V] | None = None) -> Iterator[tuple[K, V]]:
        """Yields what `items` returns, but reads a page only when it is reached.

        The table must not change meanwhile.
        """
        node = node or self.root
        if not node.children:
            yield from self.items(low, high, node)
        for page, _ in node.children[bisect_right(node.keys, low, 1) - 1 : bisect_left(node.keys, high, 1)]:
            yield from self.onwards(low, high, self._page(page))

    def backwards(self, low: Bound, high: Bound, node: Page[K, V] | None = None) -> Iterator[tuple[K, V]]:
        """Yields what `onwards` does, in reverse order."""
        node = node or self.root
        keys = node.keys
        if not node.children:
            for at in reversed(range(bisect_left(keys, low), bisect_left(keys, high))):
                yield keys[at], node.values[at]
        for page, _ in reversed(node.children[bisect_right(keys, low, 1) - 1 : bisect_left(keys, high, 1)]):
            yield from self.backwards(low, high, self._page(page))

    def scan(self, node: Page[K, V] | None = None) -> Iterator[tuple[K, V]]:
        """Yields every item in order, without holding on to the pages. The table must not change meanwhile."""
        node = node or self.root
        if not node.children:
            yield from zip(node.keys, node.values, strict=True)
        for number, _ in node.children:
            yield from self.scan(self._peek(number))

    def count(self, low: Bound, high: Bound, node: Page[K, V] | None = None) -> int:
        """Returns how many items `items` would give. It reads only the pages at the two ends."""
        node = node or self.root
        keys, children = node.keys, node.children
        if not children:
            return bisect_left(keys, high) - bisect_left(keys, low)
        first, last = bisect_right(keys, low, 1) - 1, bisect_right(keys, high, 1) - 1
        ends = sum(self.count(low, high, self._page(children[at][0])) for at in {first, last})
        return ends + self._size(children[first + 1 : last])

    def save_pages(self) -> None:
        """Splits the nodes that have grown too large, and saves the changed pages. The owner saves the root."""
        if not self.changed:
            return
        root = self.root
        if root.children:
            self._save_children(root)
        while len(pack(root)) > PAGE_BYTES * (1 if root.children else _INLINE_PAGES) and not 0 < len(root.children) < 4:
            root.keys, root.children = self._write(Page(root.keys, root.values, root.children), self._new_page())
            root.values = []

    def _page(self, number: int) -> Page[K, V]:
        node = self._pages.get(number)
        if node is None:
            node = self._pages[number] = self._peek(number)
        return node

    def _peek(self, number: int) -> Page[K, V]:
        return self._pages.get(number) or self._entries.load(self._page_key(number), self._decoder) or Page()

    def _page_key(self, number: int) -> bytes:
        return b"%d#%b" % (number, self._name)

    def _new_page(self) -> int:
        self.root.last_page += 1
        return self.root.last_page

    def _leaf_to_change(self, key: K) -> Page[K, V]:
        self.changed = True
        node = self.root
        while node.children:
            number = node.children[bisect_right(node.keys, key, 1) - 1][0]
            self._changed_pages.add(number)
            self._counts.pop(number, None)
            node = self._page(number)
        return node

    def _size(self, children: list[tuple[int, int]]) -> int:
        size = 0
        for number, count in children:
            if number in self._changed_pages:
                if number not in self._counts:
                    page = self._pages[number]
                    self._counts[number] = len(page.values) + self._size(page.children)
                count = self._counts[number]
            size += count
        return size

    def _drop_pages(self, branch: Page[K, V]) -> None:
        for number, _ in branch.children:
            self._drop_pages(self._peek(number))
            self._entries.delete(self._page_key(number))

    def _save_children(self, branch: Page[K, V]) -> None:
        for at in reversed(range(len(branch.children))):
            number = branch.children[at][0]
            if number not in self._changed_pages:
                continue
            child = self._pages[number]
            self._save_children(child)
            if child.keys:
                bounds, branch.children[at : at + 1] = self._write(child, number)
                branch.keys[at + 1 : at + 1] = bounds[1:]
            else:
                self._entries.delete(self._page_key(number))
                del branch.keys[at], branch.children[at]

    def _write(self, node: Page[K, V], number: int) -> tuple[list[K], list[tuple[int, int]]]:
        """Stores a node as one page or several, and returns what its parent keeps of them."""
        packed = pack(node)
        # A branch keeps two children or more, so that the tree narrows toward its root whatever a key's size.
        if len(packed) <= PAGE_BYTES or len(node.keys) < (4 if node.children else 2):
            self._entries.save(self._page_key(number), packed, expires=self._expires)
            return node.keys[:1], [(number, len(node.values) + sum(count for _, count in node.children))]
        half = len(node.keys) // 2
        left = self._write(Page(node.keys[:half], node.values[:half], node.children[:half]), number)
        right = self._write(Page(node.keys[half:], node.values[half:], node.children[half:]), self._new_page())
        return left[0] + right[0], left[1] + right[1]


def save_entry(
    entries: Entries, key: bytes, state: object, tables: list[PagedTable[Any, Any]], *, expires: bool
) -> None:
    """Writes an entry that holds the roots of these tables, and their changed pages."""
    packed = pack(state)
    if len(packed) > PAGE_BYTES * _INLINE_PAGES or any(table.root.children for table in tables):
        for table in tables:
            table.save_pages()
        packed = pack(state)
    entries.save(key, packed, expires=expires)
