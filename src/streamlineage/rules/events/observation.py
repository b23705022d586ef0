"""The observation: what the rules are given of one event. It holds only allow-listed facts, under normalised names."""

from msgspec import Struct

from streamlineage.records.decoded import Name
from streamlineage.rules.events.hints import Hints
from streamlineage.rules.metadata.merging import Metadata, author_for

FactValue = int | str | tuple[str, ...]
"""The value of a *fact*: a small detail of a run, such as its producer or the number of rows that it wrote."""

EVENT_TYPES = ("START", "OTHER", "RUNNING", "COMPLETE", "ABORT", "FAIL")
"""In their order at equal times. An event's rank is its place here."""
START, OTHER, RUNNING, COMPLETE, ABORT, FAIL = range(6)


class DeclaredBy(Struct, array_like=True, gc=False):
    """Marks an event as one that declares edges, and names its capture method."""

    method: str
    complete: bool = False
    """Whether an empty side means that there are no datasets, rather than that none were reported."""


class Observation(Struct, array_like=True, gc=False):
    """One run event or job event.

    Equal events must give equal encodings, so every mapping here is filled in a fixed order.
    """

    job: Name
    time: int
    inputs: dict[Name, dict[str, FactValue]]
    outputs: dict[Name, dict[str, FactValue]]
    facts: dict[str, FactValue]
    run_id: str | None = None
    rank: int = OTHER
    parents: tuple[str, ...] = ()
    streaming: bool = False
    tags: dict[str, FactValue] = {}
    columns: dict[Name, bytes] = {}
    """A column layer for each output that has lineage."""
    declares: DeclaredBy | None = None
    retires: bool = False
    job_metadata: Metadata = {}
    input_metadata: dict[Name, Metadata] = {}
    output_metadata: dict[Name, Metadata] = {}
    """It covers the dropped datasets too."""
    drops: list[Name] = []
    renames: list[tuple[Name, Name]] = []
    """Each former name with its new one."""
    hints: Hints | None = None
    derived: "list[Observation] | None" = None
    """What the event shows of other jobs, as if they had sent it. Each has the hint `is_derived`."""

    @property
    def is_internal(self) -> bool:
        return self.hints is not None and self.hints.is_internal

    @property
    def is_revocable(self) -> bool:
        return self.hints is not None and self.hints.is_revocable

    def hinted(self) -> Hints:
        """Returns the hints for changing, and creates them if there are none."""
        if self.hints is None:
            self.hints = Hints()
        return self.hints


def author_of(event: Observation, usual: str) -> str:
    """Returns the author of an event's metadata. `usual` is WRITER or READER."""
    return author_for(event.declares.method, usual) if event.declares else usual
