"""For engines whose runs get a better job name than they were sent with, often from what they write."""

from msgspec.structs import replace

from streamlineage.reading.names import Names
from streamlineage.records.decoded import Name
from streamlineage.rules.entries import encode
from streamlineage.rules.observation import OTHER, RUNNING, Observation
from streamlineage.rules.signals import Placement, Unplaced


def preferred(names: Names, sent: Name, better: Name) -> Name:
    """The better name, unless a rule of the user's was written for the other."""
    return sent if better != sent and names.has_job_rule(sent) and not names.has_job_rule(better) else better


def place(event: Observation, run_id: str) -> None:
    """The event shows the run's job, so the run's events that did not are sent there too."""
    event.hinted().signals.append(Placement(event.job[0], run_id, event.job))


def leave_unplaced(event: Observation, run_id: str) -> None:
    """The event counts for no job until another event of its run is placed."""
    hints = event.hinted()
    # A stream sends these without end, and its other events say the same.
    if event.rank not in (OTHER, RUNNING):
        alone = replace(event, hints=replace(hints, signals=[]), derived=None)
        hints.signals.append(Unplaced(event.job[0], run_id, encode(alone)))
    hints.is_internal, hints.is_wrapper, hints.is_borrower = True, False, False
