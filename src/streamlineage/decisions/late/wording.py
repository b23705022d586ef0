"""A root cause in one sentence, for the command and for a chat."""

from collections.abc import Callable
from typing import Any

from streamlineage.records.decoded import Record

_SENTENCES = {
    "failed": "{job} failed at {time} (run {run})",
    "skipped": "{job} was skipped at {time} (run {run})",
    "moved_nothing": "{job} moved nothing at {time} (run {run})",
    "unfinished": "{job} has not finished, and last reported at {time} (run {run})",
    "left_out": "{job} ran at {time} without writing {dataset} (run {run})",
    "never_came": "{job} never came: it was expected by {time}",
}


def describe_cause(cause: Record, name: Callable[[Any], str], text: Callable[[str], str]) -> str:
    """`name` spells a job or a dataset, and `text` makes what a producer sent fit to show."""
    said = _SENTENCES[cause["kind"]].format(
        job=name(cause["job"]),
        dataset=name(cause["dataset"]),
        run=text(cause["run_id"] or ""),
        time=f"{cause['time'][:19]}Z",
    )
    return said + (f", and made up for it at {repaired[:19]}Z" if (repaired := cause["repaired_at"]) else "")
