"""Which tags a person means by `pii` or `class=secret`."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

from streamlineage.errors import StreamlineageError

CLASSIFICATION = "classification"
"""The key of the tags that classify data. Being tags, they are found wherever `--tag` is taken."""
_DENIALS = {"false", "no", "none", "0"}


class TagFilter(NamedTuple):
    """Matches tags, in any letter case.

    A bare word is a key that is not denied (`pii=false`), or a value (`class=pii`).
    """

    key: str
    value: str | None = None

    @classmethod
    def parse(cls, text: str) -> Self:
        key, equals, value = (part.strip() for part in text.casefold().partition("="))
        if not key:
            raise StreamlineageError(f"the tag {text!r} has no key: write it as pii or as class=secret")
        return cls(key, value if equals else None)

    def __str__(self) -> str:
        return self.key if self.value is None else f"{self.key}={self.value}"

    def matches(self, tag: Mapping[str, Any]) -> bool:
        key, value = tag["key"].casefold(), tag["value"].casefold()
        if self.value is not None:
            return (key, value) == self
        return value not in _DENIALS if key == self.key else value == self.key


PII = TagFilter("pii")


def classifying_label(tag: Mapping[str, Any]) -> str | None:
    """Returns `pii`, or a classification other than `public`, if the tag gives one."""
    if tag["key"].casefold() == CLASSIFICATION and tag["value"].casefold() not in {"public", *_DENIALS}:
        return str(tag["value"])
    return PII.key if PII.matches(tag) else None
