"""Helps engines whose runs get a better job name than they were sent with, often from what they write."""

from msgspec.structs import replace

from streamlineage.reading.naming.names import Names
from streamlineage.records.decoded import Name
from streamlineage.rules.events.observation import OTHER, RUNNING, Observation
from streamlineage.rules.events.signals import EventWithoutJob, JobOfRun
from streamlineage.rules.storage.entries import encode


def preferred(names: Names, sent: Name, better: Name) -> Name:
    """Returns the better name, unless a rule of the user's was written for the name that was sent."""
    return sent if better != sent and names.has_job_rule(sent) and not names.has_job_rule(better) else better


def assign_job(event: Observation, run_id: str) -> None:
    """Marks the event as one that shows its run's job, so that the run's other events are sent there too."""
    event.hinted().signals.append(JobOfRun(event.job[0], run_id, event.job))


def await_job(event: Observation, run_id: str) -> None:
    """Holds the event back from every job until another event of its run shows which job that is."""
    hints = event.hinted()
    # A stream sends these without end, and its other events say the same.
    if event.rank not in (OTHER, RUNNING):
        alone = replace(event, hints=replace(hints, signals=[]), derived=None)
        hints.signals.append(EventWithoutJob(event.job[0], run_id, encode(alone)))
    hints.is_internal, hints.is_wrapper, hints.is_borrower = True, False, False
