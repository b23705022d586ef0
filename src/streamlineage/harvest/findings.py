"""What a harvester found in one source. Names are as an engine's own events would send them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Literal, NamedTuple

from streamlineage.records.decoded import Name
from streamlineage.sql.flows import SqlLineage as SqlLineage
from streamlineage.sql.flows import SqlTransformation as SqlTransformation


class FoundColumn(NamedTuple):
    name: str
    type: str | None = None
    description: str | None = None


class FoundOwner(NamedTuple):
    name: str
    type: str | None = None


class FoundTag(NamedTuple):
    key: str
    value: str
    column: str | None = None


class Unknown(NamedTuple):
    """Something whose lineage could not be told."""

    where: str
    """A file and line, a model or a view."""
    reason: str


class FoundColumnNote(NamedTuple):
    """Describes a column without saying which columns there are."""

    name: str
    description: str | None = None
    terms: tuple[str, ...] = ()


@dataclass
class FoundGovernance:
    """What no standard facet has a place for."""

    terms: list[str] = field(default_factory=list)
    status: Literal["certified", "deprecated"] | None = None
    status_note: str | None = None
    access: str | None = None
    columns: list[FoundColumnNote] = field(default_factory=list)
    expect_every: str | None = None


class Denial(NamedTuple):
    """An edge, a pair or a column's source that is reported and is not true."""

    read: Name | None
    write: Name | None
    column: str | None
    source_column: str | None
    by: str
    reason: str | None


@dataclass
class FoundJob:
    """A job that a harvester found, with its edges, column lineage and metadata."""

    inputs: set[Name] = field(default_factory=set)
    outputs: dict[Name, SqlLineage] = field(default_factory=dict)
    type: str | None = None
    """OpenLineage's jobType, such as MODEL, VIEW or DASHBOARD."""
    integration: str | None = None
    description: str | None = None
    owners: list[FoundOwner] = field(default_factory=list)
    tags: list[FoundTag] = field(default_factory=list)
    path: str | None = None
    """Where its code is."""
    is_whole: bool = True
    """False if part of it could not be understood. What it declared before is then not withdrawn."""
    governance: FoundGovernance = field(default_factory=FoundGovernance)
    denials: list[Denial] = field(default_factory=list)
    is_streaming: bool = False
    pairs: dict[Name, set[Name]] = field(default_factory=dict)
    """The inputs that feed each output. It holds every output, or is empty if any input may feed any."""
    gaps: list[str] | None = None
    """What the source cannot show of its lineage, each in a sentence. None leaves the job's gaps as they are."""
    seen_reading: set[Name] | None = None
    """The inputs that it has really read since the last round, or None if the source cannot tell."""


@dataclass
class FoundDataset:
    """A dataset that a harvester found, with its metadata."""

    type: str | None = None
    description: str | None = None
    columns: list[FoundColumn] = field(default_factory=list)
    owners: list[FoundOwner] = field(default_factory=list)
    tags: list[FoundTag] = field(default_factory=list)
    symlinks: list[Name] = field(default_factory=list)
    is_whole: bool = True
    """False if it could not be read in full. What was said of it before is then not withdrawn."""
    governance: FoundGovernance = field(default_factory=FoundGovernance)


class Roster(NamedTuple):
    """Says that a source lists every job that exists. The runs of one that has left it then stop counting too."""

    time: int
    """When the source was written. Newer runs still count."""
    namespace: str
    """The namespace of its datasets. Runs of the same jobs on another server still count."""
    spellings: set[Name]
    """The other names that its jobs may have had. A job that leaves under one of these was only renamed."""
    allows_many: bool = False
    """Whether more than a fifth of its jobs may leave at once."""


@dataclass
class Findings:
    """All that one source holds. A harvester that cannot read its source raises instead."""

    method: str
    source: str
    """Tells this source from others of its method, and is the same at each harvest. It holds no secret."""
    time: int | None = None
    """When the source was written, in microseconds, if it says."""
    jobs: dict[Name, FoundJob] = field(default_factory=dict)
    datasets: dict[Name, FoundDataset] = field(default_factory=dict)
    unknown: list[Unknown] = field(default_factory=list)
    withdraws: bool = True
    """False if it shows only a part, as a day's query log does. What it lacks is then left alone."""
    roster: Roster | None = None
    notes: dict[Name, bytes] | None = None
    """What the next round must know of each job. The ledger keeps them, in place of the source's earlier notes."""


class EarlierRounds(NamedTuple):
    """What earlier rounds left for one source."""

    notes: Mapping[Name, bytes] = MappingProxyType({})
    is_first: bool = True
    """Whether the source has never been harvested."""
