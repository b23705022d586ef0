"""The types in which the company's tables and jobs are written down."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from streamlineage.records.openlineage import Facets

CompanyLineage = Mapping[str, list[Facets]]

_STEPS = {
    "copy": ("DIRECT", "IDENTITY"),
    "calc": ("DIRECT", "TRANSFORMATION"),
    "hash": ("DIRECT", "TRANSFORMATION"),
    "sum": ("DIRECT", "AGGREGATION"),
    "filter": ("INDIRECT", "FILTER"),
    "join": ("INDIRECT", "JOIN"),
}


@dataclass(frozen=True, eq=False)
class CompanyTable:
    namespace: str
    name: str
    columns: Sequence[str] = ()
    """Each is a name, a type and perhaps a description, with spaces between."""
    rows: int = 0
    kind: str = "TABLE"
    description: str = ""
    owner: str = ""
    steward: str = ""
    pii: Sequence[str] = ()
    governance: Facets = field(default_factory=dict)

    def named(self) -> Facets:
        return {"namespace": self.namespace, "name": self.name}

    def schema(self) -> list[Facets]:
        parts = ("name", "type", "description")
        return [dict(zip(parts, column.split(maxsplit=2), strict=False)) for column in self.columns]

    def step(self, column: str, how: str = "copy") -> Facets:
        kind, subtype = _STEPS[how]
        transformation = {"type": kind, "subtype": subtype, "masking": how == "hash"}
        return self.named() | {"field": column, "transformations": [transformation]}

    def copied(self, *columns: str) -> dict[str, list[Facets]]:
        return {column: [self.step(column)] for column in columns}


@dataclass(frozen=True, eq=False)
class CompanyJob:
    engine: str
    name: str
    reads: Sequence[CompanyTable] = ()
    writes: CompanyTable | None = None
    lineage: CompanyLineage = field(default_factory=dict)
    minute: int = 0
    """When it starts, counted from the start of the night."""
    kind: str = "JOB"
    description: str = ""
    owner: str = ""
    path: str = ""
    """The path of its code, in the engine's repository."""
    checks: Sequence[tuple[str, str]] = ()
    """Each is an assertion, and the column that it tests."""

    @property
    def pipeline(self) -> str | None:
        return self.name.partition(".")[0] if self.kind == "TASK" else None
