"""A dataset is told how many current edges and column records name it, so that it knows when its record may go."""

from collections import Counter

from streamlineage.records.decoded import Name
from streamlineage.records.keys import Output, decode_edge_key
from streamlineage.rules.column_records import ColumnChange
from streamlineage.rules.reports import Report


def mention_reports(outputs: list[Output]) -> list[Report]:
    """They must take effect exactly once, so they travel apart from reports that may be refused or sent again."""
    counts: Counter[Name] = Counter()
    for output in outputs:
        if isinstance(output, ColumnChange):
            counts.update(output.mentions)
        elif output.topic == "edges" and output.change != "updated":
            key = decode_edge_key(output.key)
            counts[key[1:3] if key.source_type == "dataset" else key[4:]] += 1 if output.change == "added" else -1
    return [Report(dataset, mentions=count, is_aside=True) for dataset, count in sorted(counts.items()) if count]
