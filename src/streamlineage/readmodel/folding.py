"""Text as search compares it."""

import unicodedata

_PLAINER = str.maketrans(
    {"ø": "o", "ł": "l", "đ": "d", "\N{LATIN SMALL LETTER DOTLESS I}": "i", "æ": "ae", "œ": "oe"}
    # Only these marks are accents. Those of other scripts are vowels, or make other letters.
    | dict.fromkeys(map(chr, range(0x300, 0x370)))
)


def folded(text: str) -> str:
    """Without letter case, accents, or the differences between Unicode's forms."""
    if text.isascii():
        return text.lower()
    return unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", text).casefold()).translate(_PLAINER)
