"""What `check` returns. The docstrings are the API's reference."""

from typing import Literal

from typing_extensions import TypedDict

from streamlineage.graph.descriptions import NameFields, Owned

Certainty = Literal["certain", "possible"]
BranchChangeKind = Literal[
    "removed_table",
    "renamed_table",
    "removed_column",
    "renamed_column",
    "changed_type",
    "widened_type",
    "classified_flow",
    "cycle",
]


class CheckSubject(TypedDict):
    tables: int
    """How many the branch defines, alters or drops."""
    compared: int
    """How many of those the graph has."""


class Dependant(Owned):
    depth: int
    """1 for a job that uses the table itself."""
    certainty: Certainty
    """Certain if lineage or the branch's own SQL says that it depends on what changes, with no gap or guess."""
    in_branch: bool
    """Whether it is one of the branch's own jobs, which the branch has not adapted."""
    last_used: str | None


class ClassifiedSource(NameFields):
    column: str
    labels: list[str]
    masked: bool


class BranchChange(Owned):
    """A change to a table or one of its columns. The table is named as the graph names it."""

    kind: BranchChangeKind
    column: str | None
    before: str | None
    """The old type."""
    after: str | None
    """The new name, or the new type."""
    breaks: Certainty | None
    """That of its surest dependant. Null if none is known."""
    dependants: list[Dependant]
    """The certain ones first, and of those the nearest."""
    more_dependants: int
    """How many are left out of `dependants`."""
    sources: list[ClassifiedSource]
    """Of a `classified_flow`: the classified columns that newly reach it."""
    cycle: list[NameFields]
    """Of a `cycle`: the tables that data passes through before it is back at this one."""
