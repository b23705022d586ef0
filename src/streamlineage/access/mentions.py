"""Masks the names in free text that a role may not know.

It goes by the role's patterns, not by the names that exist, so a mask proves nothing and no order of records matters.
"""

import re
from collections.abc import Collection, Iterable, Iterator
from fnmatch import translate
from functools import lru_cache

from streamlineage.access.patterns import matcher, split

MASK = "[hidden]"

_LONGEST_WORD = 500
"""A longer one is masked unread, as searching it takes quadratic time."""
_QUOTES = str.maketrans("", "", '"`[]\\')
_WORD = re.compile(r"""[^\s,;()<>{}'=|]+""")
_EDGES = '.:!?"`[]*'
_QUALIFIED = re.compile(r"\w[./]+\w")
_HARMLESS = re.compile(r"v?[\d.:+/TZ-]+|\w(?:\.\w)+|[\w.+-]+@[\w.-]+|[\w.]+\.[A-Z]\w*(?:Exception|Error)")
"""Numbers and times, abbreviations, mail addresses and classes of errors."""
_START, _END = r"(?<![^\W_])", r"(?![^\W_])"
"""An underscore parts words too: dbt builds a check's name from its tables'."""


class Mentions:
    def __init__(self, granted: Collection[str], denied: Collection[str]) -> None:
        tails = {tail for pattern in denied for tail in (pattern, *_tails(_name_in(pattern))) if _says_much(tail)}
        self._denied = _finder(tail for tail in tails if " " not in tail)
        self._denied_phrases = _finder(tail for tail in tails if " " in tail)
        # Text seldom gives a namespace, so where one is denied whole, any name may be in it.
        trusted = [] if any(not _says_much(_name_in(pattern)) for pattern in denied) else granted
        self._granted = matcher(
            each.casefold() for pattern in trusted for each in (pattern, *filter(_says_much, [_name_in(pattern)]))
        )
        self._judged = lru_cache(10_000)(self._judge)

    def masked(self, text: str, seen: Collection[str] = (), hidden: Collection[str] = (), wary: bool = True) -> str:
        """`seen` and `hidden` are the names in the text's own record.

        Unless `wary`, a word is not masked merely for looking like a name that no grant covers.
        """
        shown = {tail for name in seen for tail in _tails(name.casefold())}
        known = {tail for name in hidden for tail in _tails(name.casefold()) if _says_much(tail)} - shown
        for phrase in sorted((name for name in known if not _WORD.fullmatch(name)), key=len, reverse=True):
            text = re.sub(re.escape(phrase), MASK, text, flags=re.IGNORECASE)
        text = self._denied_phrases.sub(MASK, text)

        def mask(found: re.Match[str]) -> str:
            word = found[0].strip(_EDGES)
            plain = word.translate(_QUOTES)
            folded = plain.casefold()
            denied, doubtful = self._judged(plain) if len(plain) <= _LONGEST_WORD else (True, True)
            denied = denied or any(_holds(folded, name) for name in known)
            return found[0].replace(word, MASK) if denied or (wary and doubtful and folded not in shown) else found[0]

        return _WORD.sub(mask, text)

    def _judge(self, word: str) -> tuple[bool, bool]:
        """Whether a denial fits part of it, and whether it looks like a name that is not granted."""
        folded = word.casefold()
        doubtful = _QUALIFIED.search(word) and not _HARMLESS.fullmatch(word) and not self._granted(folded)
        return bool(self._denied.search(folded)), bool(doubtful)


def _name_in(pattern: str) -> str:
    namespace, name = split(pattern)
    return name if name or "://" in namespace else pattern


def _tails(name: str) -> Iterator[str]:
    """`shop.hr.pay` is also written `hr.pay` and `pay`."""
    yield name
    yield from (name[found.end() :] for found in re.finditer(r"[./]", name))


def _says_much(pattern: str) -> bool:
    return any(map(str.isalnum, pattern))


def _holds(word: str, name: str) -> bool:
    return name in word and bool(re.search(_START + re.escape(name) + _END, word))


def _finder(patterns: Iterable[str]) -> re.Pattern[str]:
    """Finds what fits one of the patterns, anywhere in a text."""
    found = [
        ("" if pattern.startswith("*") else _START)
        + re.sub(r"\\[Zz]$", "", translate(pattern.strip("*")))
        + (r"\S*" if pattern.endswith("*") else _END)
        for pattern in sorted(patterns, reverse=True)
    ]
    return re.compile("|".join(found) or "(?!)", re.IGNORECASE)
