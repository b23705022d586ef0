"""What a branch would build, as its files say. It is the body of a request to `check`, and holds no SQL.

Names are as the branch spells them. The columns that a job names, and those in `without`, are in folded case.
"""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from streamlineage.records.decoded import Name

_TypeText = Annotated[str, Meta(max_length=20_000)]
Carriage = Literal["copy", "value", "masked"]
"""How a value reaches a column: as it is, through an expression, or through one that hides it."""


class ProposedColumn(Struct, omit_defaults=True, gc=False):
    name: str
    type: _TypeText | None = None
    """As a cast, a definition or a contract states it."""
    stored_type: _TypeText | None = None
    """As dbt's catalog has it. That is the old type unless the branch was built first."""
    former_name: str | None = None
    """Where ALTER TABLE gives it."""


class ProposedTable(Struct, omit_defaults=True):
    """A table or view that the branch defines, alters or drops."""

    name: Name
    columns: list[ProposedColumn] = []
    is_whole: bool = False
    """Whether it has no other column."""
    passed_on: list[Name] = []
    """The tables whose other columns it has too, as after `select *`. A table that is only altered has its own."""
    without: list[str] = []
    """The columns of those that it lacks."""
    is_ephemeral: bool = False
    is_gone: bool = False
    renamed_to: Name | None = None


class ProposedFlow(Struct, array_like=True, gc=False):
    column: str
    source: Name
    source_column: str
    carriage: Carriage


class ProposedWrite(Struct, omit_defaults=True):
    table: Name
    inputs: list[Name] = []
    flows: list[ProposedFlow] = []
    replaces: bool = False
    """Whether the job makes the whole table, rather than adding to it."""


class ProposedJob(Struct, omit_defaults=True):
    name: Name
    key: str | None = None
    """What a dbt node is called in every target: its id without the project, and without the kind of a relation."""
    owners: list[str] = []
    inputs: list[Name] = []
    writes: list[ProposedWrite] = []
    is_understood: bool = False
    """Whether its SQL was read, so that it names no columns but the following."""
    columns: list[tuple[Name, str]] = []
    """Those that it names, of the tables whose columns the branch does not list in full."""
    missing: list[str] = []
    """Those that it names, and that none of its tables has."""
    unplaced: list[str] = []
    """Those that it names, and whose table cannot be told."""
    alters: list[Name] = []
    """The tables that it alters or drops. What it does with them before that does not break."""


class ProposedLabel(Struct, array_like=True):
    """A tag that classifies a column, or with `*` a whole table."""

    table: Name
    column: str
    label: str


class ProposedProject(Struct):
    name: Annotated[str, Meta(min_length=1)]
    levels: Annotated[int, Meta(ge=0, le=9)]
    """How many parts of a table's name come before its own: two, for a database and a schema."""


class Proposal(Struct, omit_defaults=True):
    dialect: Annotated[str, Meta(pattern=r"^[a-z0-9]{1,30}$")]
    tables: list[ProposedTable] = []
    jobs: list[ProposedJob] = []
    labels: list[ProposedLabel] = []
    dropped_schemas: list[Name] = []
    """The start of the names of each one's tables, up to the dot. Those that are not in `tables` go."""
    project: ProposedProject | None = None
    """The dbt project, if it is one. Its models that are not here have been removed."""
    folders: list[Name] = []
    """The job namespace and the path of each folder of SQL. Its harvested files that are not here have been deleted."""
    files: list[str] = []
    unknown: list[str] = []
    """What could not be read, each with its place."""
