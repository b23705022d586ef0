"""The part of a dataset's state that a writing run can bear on, and so that a claim's end may change."""

from msgspec import Struct

from streamlineage.records.decoded import Name
from streamlineage.records.times import NEVER
from streamlineage.rules import limits
from streamlineage.rules.reports import Report
from streamlineage.rules.statements import WRITER, Heard, hear, keep_newest_items


class Writings(Struct, array_like=True, gc=False):
    heard: Heard = {}
    """Only the writers' voice."""
    written: int = NEVER
    dropped: int = NEVER
    renamed_from: dict[Name, int] = {}
    renamed_to: tuple[int, Name] | None = None
    is_named: bool = False
    """Whether any report gives the dataset a record."""

    def add(self, report: Report) -> None:
        for voice, stamp, statements in report.said:
            if voice == WRITER:
                hear(self.heard, voice, stamp, statements)
        if len(self.heard) > limits.STATEMENTS_PER_DATASET:
            keep_newest_items(self.heard, limits.STATEMENTS_PER_DATASET)
        self.written = max(self.written, report.written)
        self.dropped = max(self.dropped, report.dropped)
        self.renamed_from, self.renamed_to = renames_after(self.renamed_from, self.renamed_to, report)
        self.is_named |= not report.is_aside


def renames_after(
    former: dict[Name, int], renamed_to: tuple[int, Name] | None, report: Report
) -> tuple[dict[Name, int], tuple[int, Name] | None]:
    for name in report.renamed_from:
        former[name] = max(report.written, former.get(name, NEVER))
    if len(former) > limits.FORMER_NAMES:
        newest = sorted((time, name) for name, time in former.items())[-limits.FORMER_NAMES :]
        former = {name: time for time, name in newest}
    is_newer = report.renamed_to and (renamed_to is None or report.renamed_to > renamed_to)
    return former, report.renamed_to if is_newer else renamed_to
