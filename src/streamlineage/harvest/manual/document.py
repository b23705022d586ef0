"""Parses YAML into text, lists and mappings that know their lines.

Every scalar stays the text that was typed, so `no`, `1.10` and `2026-01-05` mean what they look like.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import yaml

MOST_CHARACTERS = 16_000_000
"""The most characters in the file, and also once its aliases are written out."""
_DEEPEST = 20
_CHARACTERS_OF_A_NODE = 8
_NULLS = ("", "~", "null", "Null", "NULL")
_HASH_WORD = re.compile(r" #\w")
_LIKELY_SLIPS = {
    "```": "remove the lines with ```",
    "\t": "indent with spaces, not tabs",
    "\xa0": "retype the no-break space on or just above this line",
    "": "check the indentation, and quote text that holds ': ' or starts with a sign such as @",
}
_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)

FieldPath = tuple[str | int, ...]
"""The keys and indexes that lead to a value."""


class FileProblem(NamedTuple):
    line: int
    field: FieldPath
    message: str


class MalformedError(Exception):
    def __init__(self, line: int, field: FieldPath, message: str) -> None:
        self.problem = FileProblem(line, field, message)


class YamlMapping(dict[str, Any]):
    """A mapping that knows the line of each key."""

    def __init__(self) -> None:
        self.lines: dict[str, int] = {}


class YamlList(list[Any]):
    """A list that knows the line of each item."""

    def __init__(self) -> None:
        self.lines: list[int] = []


def parse(text: str) -> Any:
    """Returns the document, or None if the text holds nothing. Raises MalformedError."""
    try:
        return _Builder(text).document()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        began = f" ({error.context} from line {error.context_mark.line + 1})" if error.context_mark else ""
        near = "\n".join(text.split("\n")[max(0, line - 4) : line])
        hint = next(advice for sign, advice in _LIKELY_SLIPS.items() if sign in near)
        raise MalformedError(line, (), f"not YAML: {error.problem}{began}; {hint}") from None
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, text.find(chr(error.character))) + 1
        raise MalformedError(line, (), f"not YAML: it holds the control character U+{error.character:04X}") from None


def locate(document: Any, field: FieldPath, message: str) -> FileProblem:
    """Returns a problem at the line of the field or, if that is missing, of what should hold it.

    The field is spelled as it was typed.
    """
    line, found, typed = 1, document, []
    for step in field:
        if isinstance(found, YamlMapping) and isinstance(step, str):
            step = step if step in found else next((key for key in found if key.lower() == step), step)
            line, found = found.lines.get(step, line), found.get(step)
        elif isinstance(found, YamlList) and isinstance(step, int):
            line, found = found.lines[step], found[step]
        elif found is not None:
            # One value stood for a list of one, or for its long form.
            continue
        typed.append(step)
    return FileProblem(line, tuple(typed), message)


class _Builder:
    """Builds a document from the parser's events.

    A loader would hide repeated keys, and follow any nesting or alias.
    """

    def __init__(self, text: str) -> None:
        self._events: Iterator[Any] = yaml.parse(text, _LOADER)
        self._lines = re.split("\r\n|[\n\r\x85\u2028\u2029]", text)
        self._anchors: dict[str, tuple[Any, int]] = {}
        self._size = 0

    def document(self) -> Any:
        found = None
        for event in self._events:
            if (
                isinstance(event, yaml.DocumentStartEvent)
                and (value := self._value(next(self._events), ())) is not None
            ):
                if found is not None:
                    raise MalformedError(_line(event), (), "a second document starts here: remove the ---")
                found = value
        return found

    def _value(self, event: Any, field: FieldPath) -> Any:
        before = self._size
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                message = f"*{event.anchor} is no anchor that ends above it; if it is text, quote it"
                raise MalformedError(_line(event), field, message)
            value, size = self._anchors[event.anchor]
            self._grow(size, event, field)
            return value
        if event.tag not in (None, "tag:yaml.org,2002:str"):
            raise MalformedError(_line(event), field, "YAML tags are not read; if the text starts with !, quote it")
        if len(field) > _DEEPEST:
            raise MalformedError(_line(event), field[:3], f"nested deeper than the limit of {_DEEPEST} levels")
        self._grow(_CHARACTERS_OF_A_NODE + len(getattr(event, "value", "")), event, field)
        if isinstance(event, yaml.ScalarEvent):
            value = self._scalar(event, field)
        else:
            value = self._mapping(field) if isinstance(event, yaml.MappingStartEvent) else self._list(field)
        if event.anchor:
            self._anchors[event.anchor] = value, self._size - before
        return value

    def _grow(self, size: int, event: Any, field: FieldPath) -> None:
        self._size += size
        if self._size > MOST_CHARACTERS:
            message = f"with its aliases written out, the file passes the limit of {MOST_CHARACTERS:,} characters"
            raise MalformedError(_line(event), field, message)

    def _scalar(self, event: Any, field: FieldPath) -> str | None:
        if event.style or event.tag:
            return str(event.value)
        end = event.end_mark
        if end.line < len(self._lines) and _HASH_WORD.match(self._lines[end.line], end.column):
            message = "YAML drops the text from # on: quote the value or, if that is a comment, put a space after the #"
            raise MalformedError(end.line + 1, field, message)
        return None if event.value in _NULLS else str(event.value)

    def _list(self, field: FieldPath) -> YamlList:
        items = YamlList()
        while not isinstance(event := next(self._events), yaml.SequenceEndEvent):
            items.lines.append(_line(event))
            items.append(self._value(event, (*field, len(items))))
        return items

    def _mapping(self, field: FieldPath) -> YamlMapping:
        own = YamlMapping()
        while not isinstance(event := next(self._events), yaml.MappingEndEvent):
            if not isinstance(event, yaml.ScalarEvent):
                raise MalformedError(_line(event), field, "a key must be text; if it starts with *, [ or {, quote it")
            key = event.value
            self._grow(len(key), event, field)
            if key in own:
                raise MalformedError(_line(event), (*field, key), f"given twice: also on line {own.lines[key]}")
            own.lines[key] = _line(event)
            own[key] = self._value(next(self._events), (*field, key))
        if "<<" in own:
            merged = own.pop("<<")
            for other in merged if isinstance(merged, list) else [merged]:
                if not isinstance(other, YamlMapping):
                    raise MalformedError(own.lines["<<"], (*field, "<<"), "expected the alias of a mapping")
                own.update({key: value for key, value in other.items() if key not in own})
                own.lines = other.lines | own.lines
        return own


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1
