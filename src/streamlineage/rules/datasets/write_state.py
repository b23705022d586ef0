"""The part of a dataset's state that writing runs change, and so that undoing a provisional write must reset."""

from msgspec import Struct

from streamlineage.records.decoded import Name
from streamlineage.records.times import NEVER
from streamlineage.rules import limits
from streamlineage.rules.datasets.reports import DatasetReport
from streamlineage.rules.metadata.merging import WRITER, StoredMetadata, keep_newest_items, merge_metadata


class WriteState(Struct, array_like=True, gc=False):
    """A dataset's writes, drops, renames and writers' metadata."""

    stored_metadata: StoredMetadata = {}
    """Only the metadata whose author is WRITER."""
    written: int = NEVER
    dropped: int = NEVER
    renamed_from: dict[Name, int] = {}
    renamed_to: tuple[int, Name] | None = None
    is_named: bool = False
    """Whether any report gives the dataset a record."""

    def add(self, report: DatasetReport) -> None:
        for author, stamp, values in report.metadata:
            if author == WRITER:
                merge_metadata(self.stored_metadata, author, stamp, values)
        if len(self.stored_metadata) > limits.STATEMENTS_PER_DATASET:
            keep_newest_items(self.stored_metadata, limits.STATEMENTS_PER_DATASET)
        self.written = max(self.written, report.written)
        self.dropped = max(self.dropped, report.dropped)
        self.renamed_from, self.renamed_to = renames_after(self.renamed_from, self.renamed_to, report)
        self.is_named |= not report.is_bookkeeping


def renames_after(
    former: dict[Name, int], renamed_to: tuple[int, Name] | None, report: DatasetReport
) -> tuple[dict[Name, int], tuple[int, Name] | None]:
    """Returns a dataset's former names and its newest rename, with a report merged in."""
    for name in report.renamed_from:
        former[name] = max(report.written, former.get(name, NEVER))
    if len(former) > limits.FORMER_NAMES:
        newest = sorted((time, name) for name, time in former.items())[-limits.FORMER_NAMES :]
        former = {name: time for time, name in newest}
    is_newer = report.renamed_to and (renamed_to is None or report.renamed_to > renamed_to)
    return former, report.renamed_to if is_newer else renamed_to
