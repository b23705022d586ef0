"""Finds the names of hidden tables inside other text: an error, a check's name, or a job's.

Engines join a table's name to other words, as in `unique_pay_id` and `write.hr_pay`, so names are compared word by
word, whatever parts them. The longest name wins: `stg_orders` may be visible where `orders` is hidden.
"""

import re
from collections.abc import Iterable, Iterator
from typing import Self

from streamlineage.access.mentions import MASK

_WORD = re.compile(r"[^\W_]+")
_FILE_TYPE = re.compile(r"(?:\.(?:avro|csv|gz|json|jsonl|orc|parquet|tsv|txt|xlsx))+$")
_MOST_WORDS = 12
_FEWEST_LETTERS = 3


class TableNames:
    """Some hidden and some visible datasets, by the last parts of their names. One thread may add while others read."""

    def __init__(self) -> None:
        self._hidden: set[str] = set()
        self._visible: set[str] = set()
        self._first_words: set[str] = set()

    @classmethod
    def of(cls, hidden: Iterable[str], visible: Iterable[str]) -> Self:
        names = cls()
        for name in hidden:
            names.add_hidden(name)
        for name in visible:
            names.add_visible(name)
        return names

    def add_hidden(self, name: str) -> bool:
        """Says whether text that `may_mention` passed before may now have to be masked."""
        # With its schema it is unmistakable, even where a visible table has the same last part.
        tails = [tail for tail in (tail_of(name), tail_of(name, 2)) if sum(map(str.isalpha, tail)) >= _FEWEST_LETTERS]
        known = len(self._first_words)
        self._hidden.update(tails)
        self._first_words.update(tail.partition("_")[0] for tail in tails)
        return len(self._first_words) > known

    def add_visible(self, name: str) -> None:
        self._visible.add(tail_of(name))

    def may_mention(self, text: str) -> bool:
        """A quick test, which most text fails."""
        return bool(self._hidden) and not self._first_words.isdisjoint(_WORD.findall(text.casefold()))

    def mentions(self, text: str) -> bool:
        return any(self._spans(text))

    def masked(self, text: str) -> str:
        for start, end in reversed([*self._spans(text)]):
            text = text[:start] + MASK + text[end:]
        return text

    def _spans(self, text: str) -> Iterator[tuple[int, int]]:
        found = list(_WORD.finditer(text)) if self.may_mention(text.replace(MASK, " ")) else []
        words, at = [each[0].casefold() for each in found], 0
        while at < len(words):
            for end in range(min(at + _MOST_WORDS, len(words)), at, -1):
                if (phrase := "_".join(words[at:end])) in self._visible:
                    break
                if phrase in self._hidden:
                    yield found[at].start(), found[end - 1].end()
                    break
            at = end


def tail_of(name: str, parts: int = 1) -> str:
    """The words of the last parts of a table's name or a path, without a file's type."""
    name = _FILE_TYPE.sub("", name.casefold()).strip("/")
    last = name.rsplit("/" if "/" in name else ".", parts)[-parts:]
    return "_".join(_WORD.findall(" ".join(last))[:_MOST_WORDS])
