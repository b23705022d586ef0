"""Masks the names in free text that a role may not know.

It goes by the role's patterns, not by the names that exist, so a mask proves nothing and no order of records matters.
"""

import re
from collections.abc import Collection, Iterable, Iterator
from fnmatch import translate
from functools import cached_property, lru_cache

from streamlineage.reading.naming.spelling import matcher, split

MASK = "[hidden]"

_LONGEST_WORD = 500
"""A longer one is masked unread, as searching it takes quadratic time."""
_CACHED = 10_000
_QUOTES = str.maketrans("", "", '"`[]\\')
_WORD = re.compile(r"""[^\s,;()<>{}'=|]+""")
_EDGES = '.:!?"`[]*'
_QUALIFIED = re.compile(r"\w[./]+\w")
_HARMLESS = re.compile(r"v?[\d.:+/TZ-]+|\w(?:\.\w)+|[\w.+-]+@[\w.-]+|[\w.]+\.[A-Z]\w*(?:Exception|Error)")
"""Numbers and times, abbreviations, mail addresses and classes of errors."""
_PART, _CORE = re.compile(r"[^\W_]+"), re.compile(r"[^\W_](?:.*[^\W_])?", re.DOTALL)
_START, _END = r"(?<![^\W_])", r"(?![^\W_])"
"""An underscore parts words too: dbt builds a check's name from its tables'."""


class Context:
    """The visible and the hidden names in the record that a text belongs to. There may be thousands."""

    def __init__(self, seen: Collection[str] = (), hidden: Collection[str] = ()) -> None:
        self._seen, self.hidden = seen, hidden

    @cached_property
    def shown(self) -> set[str]:
        return {tail for name in self._seen for tail in _tails(name.casefold())}

    def hides(self, word: str) -> bool:
        """Whether a hidden name, or the end of one, is a part of the word."""
        if not self.hidden:
            return False
        parts = list(_PART.finditer(word))
        ends = {part.end() for part in parts}
        return any(
            part.start() + length in ends and word[part.start() : part.start() + length] in self._known
            for part in parts
            for length in self._lengths
        )

    def without_phrases(self, text: str) -> str:
        return self._phrases.sub(MASK, text) if self.hidden else text

    @cached_property
    def _known(self) -> set[str]:
        tails = {tail for name in self.hidden for tail in _tails(name.casefold())} - self.shown
        return {core[0] for tail in tails if (core := _CORE.search(tail))}

    @cached_property
    def _lengths(self) -> set[int]:
        return set(map(len, self._known))

    @cached_property
    def _phrases(self) -> re.Pattern[str]:
        phrases = sorted((name for name in self._known if not _WORD.fullmatch(name)), key=len, reverse=True)
        return re.compile("|".join(map(re.escape, phrases)) or "(?!)", re.IGNORECASE)


class Mentions:
    """Masks the names that a role may not know, wherever free text mentions them."""

    def __init__(self, granted: Collection[str], denied: Collection[str]) -> None:
        tails = {tail for pattern in denied for tail in (pattern, *_tails(_name_in(pattern))) if _says_much(tail)}
        self._denied = _finder(tail for tail in tails if " " not in tail)
        self._denied_phrases = _finder(tail for tail in tails if " " in tail)
        # Text seldom gives a namespace, so where one is denied whole, any name may be in it.
        trusted = [] if any(not _says_much(_name_in(pattern)) for pattern in denied) else granted
        self._granted = matcher(
            each.casefold() for pattern in trusted for each in (pattern, *filter(_says_much, [_name_in(pattern)]))
        )
        self._judged = lru_cache(_CACHED)(self._judge)
        self._is_plain = lru_cache(_CACHED)(lambda text, wary: self._masked(text, Context(), wary) == text)

    def masked(self, text: str, context: Context | None = None, wary: bool = True) -> str:
        """The text with hidden names masked. If `wary`, so are words that look like a name which no grant covers."""
        if not (context and context.hidden) and len(text) <= _LONGEST_WORD and self._is_plain(text, wary):
            return text
        return self._masked(text, context or Context(), wary)

    def _masked(self, text: str, context: Context, wary: bool) -> str:
        def mask(found: re.Match[str]) -> str:
            word = found[0].strip(_EDGES)
            plain = word.translate(_QUOTES)
            denied, doubtful = self._judged(plain) if len(plain) <= _LONGEST_WORD else (True, True)
            folded = plain.casefold()
            if denied or context.hides(folded) or (wary and doubtful and folded not in context.shown):
                return found[0].replace(word, MASK)
            return found[0]

        return _WORD.sub(mask, self._denied_phrases.sub(MASK, context.without_phrases(text)))

    def _judge(self, word: str) -> tuple[bool, bool]:
        """Whether a denial fits part of it, and whether it looks like a name that is not granted."""
        folded = word.casefold()
        doubtful = _QUALIFIED.search(word) and not _HARMLESS.fullmatch(word) and not self._granted(folded)
        return bool(self._denied.search(folded)), bool(doubtful)


def _name_in(pattern: str) -> str:
    namespace, name = split(pattern)
    return name if name or "://" in namespace else pattern


def _tails(name: str) -> Iterator[str]:
    """The shorter ways to write a name: `shop.hr.pay` is also `hr.pay` and `pay`."""
    yield name
    yield from (name[found.end() :] for found in re.finditer(r"[./]", name))


def _says_much(pattern: str) -> bool:
    return any(map(str.isalnum, pattern))


def _finder(patterns: Iterable[str]) -> re.Pattern[str]:
    """Finds what fits one of the patterns, anywhere in a text."""
    found = [
        ("" if pattern.startswith("*") else _START)
        + re.sub(r"\\[Zz]$", "", translate(pattern.strip("*")))
        + (r"\S*" if pattern.endswith("*") else _END)
        for pattern in sorted(patterns, reverse=True)
    ]
    return re.compile("|".join(found) or "(?!)", re.IGNORECASE)
