"""Forgets a retired job or a dropped dataset once it has had no event for `run_retention`.

Its state shrinks to the time at which it ended, which keeps older events from reviving it, and its record gets a
tombstone unless an answer still needs it. The rules ask for the call by saving a REMINDER. It is safe on any state.
"""

from streamlineage.records.decoded import Name
from streamlineage.records.outputs import Output
from streamlineage.rules.datasets import merge
from streamlineage.rules.fold import KeepEdgesFor
from streamlineage.rules.jobs import updating
from streamlineage.rules.storage.entries import Entries


def forget_job(job: Name, entries: Entries, now: int, keep_edges_for: KeepEdgesFor = lambda _: 0) -> list[Output]:
    """Prunes a job whose reminder is due, or forgets it if it is retired. Returns the records that change."""
    return updating.forget(job, entries, keep_edges_for(job))


def forget_dataset(dataset: Name, entries: Entries, now: int) -> list[Output]:
    """Forgets a dataset whose reminder is due, if it is dropped. Returns the records that change."""
    return merge.forget(dataset, entries)


def wants_reminder(name: bytes, stored: bytes) -> bool:
    """Whether an entry, perhaps from a release that set no reminders, is a retired job's or a dropped dataset's."""
    return (name == updating.KEY and updating.is_retired(stored)) or (name == merge.KEY and merge.is_dropped(stored))
