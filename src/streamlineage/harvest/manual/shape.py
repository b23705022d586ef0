"""The fields of the file, and what to tell a person who gets one wrong."""

import unicodedata
from collections.abc import Collection, Iterator
from difflib import get_close_matches
from typing import Annotated, Any, Literal, Self, TypeVar, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    StringConstraints,
    ValidationError,
    model_validator,
)

from streamlineage.durations import checked_expectation
from streamlineage.harvest.manual.document import FieldPath
from streamlineage.records.models import Status
from streamlineage.rules import limits

T = TypeVar("T")

Direct = Literal["identity", "transformation", "aggregation"]
Indirect = Literal["join", "group_by", "filter", "sort", "window", "conditional"]

_OTHER_WORDS = {
    "description": "definition",
    "inputs": "reads",
    "outputs": "writes",
    "glossary": "terms",
    "glossary_terms": "terms",
    "certified": "status",
    "deprecated": "status",
    "note": "status_note",
    "freshness": "expect_every",
    "sla": "expect_every",
    "columns": "column_lineage",
    "dataset": "from",
    "reads": "read",
    "writes": "write",
}
_EXPECTED = {"string_type": "text", "bool_parsing": "true or false", "bool_type": "true or false"}


def did_you_mean(word: str, known: Collection[str]) -> str:
    """Returns advice for an unknown word: a question if one of `known` is close, else a list of them."""
    close = [other] if (other := _OTHER_WORDS.get(word.lower(), "")) in known else get_close_matches(word, known, n=1)
    return f"did you mean {close[0]}?" if close else f"expected one of {', '.join(known)}"


def _one_of(*choices: str) -> BeforeValidator:
    def check(value: Any) -> str:
        if not isinstance(value, str):
            raise ValueError(f"expected one of {', '.join(choices)}")
        if (word := value.strip().lower()) not in choices:
            raise ValueError(f"{value[:80]!r} is not known: {did_you_mean(word, choices)}")
        return word

    return BeforeValidator(check)


def _label(text: str) -> str:
    """Checks a classification. One that is slightly off would hide personal data from every search for it."""
    label = unicodedata.normalize("NFKC", text)
    if "," in label or label.endswith("."):
        raise ValueError(f"{text[:80]!r} is no single label: write it as pii, or several as [pii, financial]")
    return label


ShortText = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=limits.NAME_CHARACTERS)]
Prose = Annotated[str, StringConstraints(strip_whitespace=True, max_length=limits.DESCRIPTION_CHARACTERS)]
OneOrList = Annotated[list[T], BeforeValidator(lambda value: value if isinstance(value, list) else [value])]
"""A list, or its only item."""


class FileEntry(BaseModel):
    model_config = ConfigDict(extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _as_typed(cls, value: Any) -> Any:
        """Prepares a mapping for validation.

        Field names are taken in any letter case, and an empty field is left out.
        """
        if value is None:
            return {}
        if not isinstance(value, dict):
            return value
        fields, given = cls.fields(), {}
        for key, each in value.items():
            name = key.lower() if key.lower() in fields else key
            if name in given:
                raise ValueError(f"{name} is given twice")
            # The value of an unknown field is replaced by the advice, which is what its error then carries.
            given[name] = each if name in fields else did_you_mean(key.lower(), fields)
        return {name: each for name, each in given.items() if each is not None}

    @classmethod
    def fields(cls) -> list[str]:
        return [field.alias or name for name, field in cls.model_fields.items()]


class Labelled(FileEntry):
    definition: Prose = ""
    classification: OneOrList[Annotated[ShortText, AfterValidator(_label)]] = []
    terms: OneOrList[ShortText] = []
    tags: dict[ShortText, OneOrList[ShortText]] = {}


class ColumnEntry(Labelled):
    @model_validator(mode="before")
    @classmethod
    def _text_is_the_definition(cls, value: Any) -> Any:
        return {"definition": value} if isinstance(value, str) else value


class Governed(Labelled):
    type: ShortText | None = None
    owner: OneOrList[ShortText] = []
    steward: OneOrList[ShortText] = []
    status: Annotated[Status, _one_of(*get_args(Status))] | None = None
    status_note: Prose = ""
    access: Prose = ""


class DatasetEntry(Governed):
    expect_every: Annotated[ShortText, AfterValidator(checked_expectation)] | None = None
    columns: dict[ShortText, ColumnEntry] = {}


class OriginEntry(FileEntry):
    """An input of an output column."""

    model_config = ConfigDict(alias_generator=lambda name: name.rstrip("_"))

    from_: ShortText | None = None
    column: ShortText
    how: Annotated[str, _one_of(*get_args(Direct), *get_args(Indirect))] | None = None
    masked: bool = False

    @model_validator(mode="before")
    @classmethod
    def _text_is_the_column(cls, value: Any) -> Any:
        return {"column": value} if isinstance(value, str) else value


class DenialEntry(FileEntry):
    read: ShortText | None = None
    write: ShortText | None = None
    column: ShortText | None = None
    source_column: ShortText | None = None
    by: ShortText | None = None
    reason: Prose = ""

    @model_validator(mode="after")
    def _names_something(self) -> Self:
        if not (self.read or self.write):
            raise ValueError("give read or write for an edge, or both for a pair")
        if (self.column or self.source_column) and not (self.column and self.read and self.write):
            raise ValueError("a column's source needs write and column, and read")
        return self


class JobEntry(Governed):
    reads: OneOrList[ShortText] = []
    writes: OneOrList[ShortText] = []
    column_lineage: dict[ShortText, dict[ShortText, OneOrList[OriginEntry]]] = {}
    deny: OneOrList[DenialEntry] = []


class File(FileEntry):
    version: Annotated[str, _one_of("1")] = "1"
    namespaces: dict[ShortText, ShortText] = {}
    templates: Any = None
    """A place for anchors. It is not read."""
    datasets: dict[ShortText, DatasetEntry] = {}
    jobs: dict[ShortText, JobEntry] = {}


def complaints(error: ValidationError) -> Iterator[tuple[FieldPath, str]]:
    """Yields each validation error as its field and a message for the file's author."""
    for each in error.errors(include_url=False):
        kind, found = each["type"], each["input"]
        field = tuple(step for step in each["loc"] if step != "[key]")
        if kind == "extra_forbidden":
            yield field, f"unknown field: {found}"
        elif kind == "value_error":
            yield field, str(each["ctx"]["error"])
        elif kind == "missing":
            yield field, "missing"
        elif kind == "string_too_short":
            yield field, "is empty"
        elif kind == "string_too_long":
            yield field, f"{len(found):,} characters is past the limit of {each['ctx']['max_length']:,}"
        else:
            hint = "; if the text holds ': ', quote it" if kind == "string_type" and isinstance(found, dict) else ""
            yield field, f"expected {_EXPECTED.get(kind, 'keys with values')}, found {_kind_of(found)}{hint}"


def _kind_of(value: object) -> str:
    if isinstance(value, list | dict):
        return "a list" if isinstance(value, list) else "keys with values"
    return "nothing" if value is None else "other text"
