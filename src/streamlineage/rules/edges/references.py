"""Tells each dataset how many current edges and column records name it, so that it knows when its record may go."""

from collections import Counter

from streamlineage.records.decoded import Name
from streamlineage.records.keys import decode_edge_key
from streamlineage.records.outputs import Output
from streamlineage.rules.datasets.reports import DatasetReport
from streamlineage.rules.edges.column_records import ColumnChange


def reference_reports(outputs: list[Output]) -> list[DatasetReport]:
    """Returns a report for each dataset whose reference count these records change.

    The counts must take effect exactly once, so they travel apart from reports that may be refused or sent again.
    """
    changing = [output for output in outputs if output.change in ("added", "removed") or output.topic == "columns"]
    if not changing:
        return []
    counts: Counter[Name] = Counter()
    for output in changing:
        if isinstance(output, ColumnChange):
            counts.update(output.references)
        elif output.topic == "edges":
            key = decode_edge_key(output.key)
            counts[key[1:3] if key.source_type == "dataset" else key[4:]] += 1 if output.change == "added" else -1
    return [
        DatasetReport(dataset, references=count, is_bookkeeping=True)
        for dataset, count in sorted(counts.items())
        if count
    ]
