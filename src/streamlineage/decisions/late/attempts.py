"""A run that should have written a dataset."""

from typing import NamedTuple

from streamlineage.elements.parts import Node
from streamlineage.records.decoded import Name, Record, name_of
from streamlineage.records.structs import Outcome
from streamlineage.records.times import micros


class LoadAttempt(NamedTuple):
    """A run, as it stood at the time that is judged."""

    time: int
    began: int
    job: Node
    run_id: str
    outcome: Outcome | None
    error: str | None
    inputs: list[Name]
    outputs: set[Name]
    parent: str | None
    is_stream: bool


def attempt_of(run: Record, at: int) -> LoadAttempt:
    began = micros(run["started_at"] or run["timeline"][0]["event_time"])
    time = micros(run["timeline"][-1]["event_time"])
    has_ended = time <= at
    return LoadAttempt(
        time if has_ended else began,
        began,
        Node("job", *name_of(run["job"])),
        run["run_id"],
        run["outcome"] if has_ended else None,
        run["error"] or run["outcome_reason"] if has_ended else None,
        list(map(name_of, run["inputs"])),
        set(map(name_of, run["outputs"])),
        run["parent"] and run["parent"]["run_id"],
        run["streaming"],
    )
