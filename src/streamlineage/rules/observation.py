"""What the rules are told of one event: its identity and the allow-listed facts, with every name normalised."""

from msgspec import Struct

from streamlineage.records.decoded import Name
from streamlineage.rules.hints import Hints
from streamlineage.rules.statements import Statements, voice_for

Value = int | str | tuple[str, ...]

EVENT_TYPES = ("START", "OTHER", "RUNNING", "COMPLETE", "ABORT", "FAIL")
"""In their order at equal times. An event's rank is its place here."""
START, OTHER, RUNNING, COMPLETE, ABORT, FAIL = range(6)


class Declaration(Struct, array_like=True, gc=False):
    method: str
    complete: bool = False
    """An empty side means none, rather than not reported."""


class Observation(Struct, array_like=True, gc=False):
    """Equal events give equal encodings, so every mapping here is filled in a fixed order."""

    job: Name
    time: int
    inputs: dict[Name, dict[str, Value]]
    outputs: dict[Name, dict[str, Value]]
    facts: dict[str, Value]
    run_id: str | None = None
    rank: int = OTHER
    parents: tuple[str, ...] = ()
    streaming: bool = False
    tags: dict[str, Value] = {}
    columns: dict[Name, bytes] = {}
    """A column layer for each output that has lineage."""
    declares: Declaration | None = None
    retires: bool = False
    said_of_job: Statements = {}
    said_of_inputs: dict[Name, Statements] = {}
    said_of_outputs: dict[Name, Statements] = {}
    """Dropped ones too."""
    drops: list[Name] = []
    renames: list[tuple[Name, Name]] = []
    """The former name and the new."""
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
        """Its hints, to be added to."""
        if self.hints is None:
            self.hints = Hints()
        return self.hints


def voice_of(event: Observation, usual: str) -> str:
    return voice_for(event.declares.method, usual) if event.declares else usual
