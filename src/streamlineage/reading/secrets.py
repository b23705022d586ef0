"""Masks credentials in the little free text that leaves the reader: errors, tags and the start of a bad record."""

import re

MASK = "***"

_WORDS = (
    r"pass(?:word|wd|phrase)|pwd|secret|token|credential|(?:api|access|private|account)[-_.]?key|authorization|jaas"
)
SECRET_NAME = re.compile(_WORDS, re.IGNORECASE)

# Each pattern also matches up to the end of the text, because the text may have been cut inside a secret.
_IN_URL = re.compile(r"""(:\\?/\\?/)[^\s/:@"]*:(?:[^\s"]*(?=@)|(?!\d+(?:[/?;]|$))[^\s"]*$)""")
_ASSIGNED = re.compile(
    rf"""((?:(?:{_WORDS})[\w.-]{{0,40}}|\bsig(?:nature)?|\bpass)\\*["']?\s*[:=]\s*
      | \b(?:password|identified\ by)\s+(?=['"\\]))
    (?: "(?:[^"\\]|\\.)*"? | \\".*?(?:\\"|$) | '[^']*'? | \[[^\]]*\]? | \{{[^}}]*\}}?
      | (?:bearer\s+|basic\s+)?[^\s,;&"'}}]+ )""",
    re.IGNORECASE | re.VERBOSE,
)
_NAMED_PAIR = re.compile(
    rf"""("(?:key|name)"\s*:\s*"[^"]{{0,60}}(?:{_WORDS})[^"]{{0,60}}"\s*,\s*"value"\s*:\s*)"(?:[^"\\]|\\.)*"?""",
    re.IGNORECASE,
)
_BEARER = re.compile(r"\b(bearer\s+)[\w.~+/=-]{8,}", re.IGNORECASE)


def masked(text: str, limit: int) -> str:
    """The first `limit` characters, without what looks like a credential."""
    text = text[:limit]
    for pattern in _IN_URL, _NAMED_PAIR, _ASSIGNED, _BEARER:
        text = pattern.sub(rf"\1{MASK}", text)
    return text
