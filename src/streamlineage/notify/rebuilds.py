"""Sums up the records that a rebuild wrote, so that they make one notification."""

from collections.abc import Sequence

from msgspec import Struct

from streamlineage.kafka.follow import Received
from streamlineage.notify.config import NotificationKind, Rule, addressees
from streamlineage.notify.news import News, news_id
from streamlineage.records.keys import decode_edge_key

_COUNTS = "edges_added", "edges_removed", "datasets_added", "datasets_removed"


class RebuildSummary(Struct, array_like=True):
    noticed: int
    counts: dict[str, int]
    webhooks: list[str]
    """The webhooks that asked for rebuilds, or would have been told of one of its edges."""

    def add(self, record: Received, rules: Sequence[Rule]) -> None:
        told = [webhook for rule in rules if "graph.rebuilt" in rule.on for webhook in rule.to]
        if (count := f"{record.topic}_{record.change}") in _COUNTS:
            self.counts[count] = self.counts.get(count, 0) + 1
            if record.topic == "edges":
                ends = decode_edge_key(record.key)
                kind: NotificationKind = "edge.removed" if record.value is None else "edge.added"
                told += addressees(rules, kind, [(ends[1], ends[2]), (ends[4], ends[5])])
        self.webhooks = sorted({*self.webhooks, *told})

    def news(self, number: bytes, prefix: str) -> News:
        details = {"rebuild": {"number": int(number), **dict.fromkeys(_COUNTS, 0), **self.counts}}
        return News(news_id("graph.rebuilt", number, prefix), "graph.rebuilt", self.noticed, [], details)
