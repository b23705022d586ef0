"""Counts what one event costs to read. Each size is counted before the work that it causes, and never by the clock."""

from collections.abc import Iterable
from operator import sub

from msgspec import Struct

from streamlineage.reading.parsing.json_text import count_values
from streamlineage.reading.secrets import masked
from streamlineage.rules import limits
from streamlineage.rules.limits import TooLargeError
from streamlineage.rules.metadata.merging import Metadata

Cost = tuple[int, int, int, int, int]
_SHORTEST_TEXT = 16
"""Looking at a text at all costs as much as this many characters."""


class Budget(Struct, gc=False):
    """What one event has cost so far. Each `count_` method raises TooLargeError past its limit."""

    skipped: list[str]
    """The names of malformed facets."""
    is_small: bool
    name_characters: int = 0
    _values: int = 0
    _objects: int = 0
    _text: int = 0
    _symlinks: int = 0

    def count_facet(self, text: bytes) -> None:
        values, objects = count_values(text, limits.VALUES_PER_EVENT)
        self._values += values
        self._objects += objects or 1
        if self._values > limits.VALUES_PER_EVENT:
            raise TooLargeError("JSON values in the facets that are read", self._values, limits.VALUES_PER_EVENT)
        if self._objects > limits.OBJECTS_PER_EVENT:
            raise TooLargeError("JSON objects in the facets that are read", self._objects, limits.OBJECTS_PER_EVENT)

    def count_names(self, characters: int) -> None:
        """Counts names that can be longer than they were sent: the paths of nested columns, and what rules rewrite."""
        self.name_characters += characters
        if self.name_characters > limits.NAME_CHARACTERS_PER_EVENT:
            what = "characters in the full names that the event gives"
            raise TooLargeError(what, self.name_characters, limits.NAME_CHARACTERS_PER_EVENT)

    def count_author(self, author: str, metadata: Iterable[Metadata]) -> None:
        """Counts the author's name once for each value, since it is stored with each."""
        self.count_names(len(author) * sum(map(len, metadata)))

    def count_symlinks(self, count: int) -> None:
        self._symlinks += count
        if self._symlinks > limits.SYMLINKS_PER_EVENT:
            raise TooLargeError("symlinks in the event", self._symlinks, limits.SYMLINKS_PER_EVENT)

    def count_text(self, characters: int) -> None:
        self._text += max(characters, _SHORTEST_TEXT)
        if self._text > limits.TEXT_PER_EVENT:
            raise TooLargeError("characters of descriptions, tags and terms", self._text, limits.TEXT_PER_EVENT)

    def masked(self, text: str, limit: int) -> str:
        self.count_text(min(len(text), limit))
        return masked(text, limit)

    def spent(self) -> Cost:
        return self._values, self._objects, self._text, self.name_characters, self._symlinks

    def spent_since(self, before: Cost) -> Cost:
        return tuple(map(sub, self.spent(), before))

    def spend(self, cost: Cost) -> bool:
        """Spends a cost that was measured before. Returns False, and spends nothing, if that would pass a limit."""
        values, objects, text, names, symlinks = cost
        if (
            (values := values + self._values) > limits.VALUES_PER_EVENT
            or (objects := objects + self._objects) > limits.OBJECTS_PER_EVENT
            or (text := text + self._text) > limits.TEXT_PER_EVENT
            or (names := names + self.name_characters) > limits.NAME_CHARACTERS_PER_EVENT
            or (symlinks := symlinks + self._symlinks) > limits.SYMLINKS_PER_EVENT
        ):
            return False
        self._values, self._objects, self._text = values, objects, text
        self.name_characters, self._symlinks = names, symlinks
        return True


def weight_of(name: str) -> int:
    """Returns a name's length, with each character counted at the most bytes that it can come to.

    One outside ASCII can make each of the others take four in memory, and JSON spells a control character with six.
    """
    return len(name) * (6 if not name.isprintable() else 1 if name.isascii() else 4)


def check_values(text: bytes, where: str) -> None:
    """Raises TooLargeError if some JSON has too many values to be parsed whole, at up to 500 bytes a value."""
    most = limits.VALUES_PER_FACET
    if len(text) > most and (values := count_values(text, most)[0]) > most:
        raise TooLargeError(f"JSON values in {where}", values, most)
