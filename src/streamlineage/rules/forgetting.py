"""What becomes of a retired job or a dropped dataset once nothing has been heard of it for `run_retention`.

Its state shrinks to the time at which it ended, which keeps older events from reviving it, and its record gets a
tombstone unless an answer still needs it. The rules ask for the call by saving a REMINDER. It is safe on any state.
"""

from streamlineage.records.decoded import Name
from streamlineage.records.keys import Output
from streamlineage.rules import datasets, jobs
from streamlineage.rules.entries import Entries
from streamlineage.rules.fold import KeepEdgesFor


def forget_job(job: Name, entries: Entries, now: int, keep_edges_for: KeepEdgesFor = lambda _: 0) -> list[Output]:
    return jobs.forget(job, entries, keep_edges_for(job))


def forget_dataset(dataset: Name, entries: Entries, now: int) -> list[Output]:
    return datasets.forget(dataset, entries)


def wants_reminder(name: bytes, stored: bytes) -> bool:
    """Whether an entry, perhaps from a release that set no reminders, is a retired job's or a dropped dataset's."""
    return (name == jobs.KEY and jobs.is_retired(stored)) or (name == datasets.KEY and datasets.is_dropped(stored))
