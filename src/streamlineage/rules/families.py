"""A job's evidence runs under one parent run. A family is forgotten with its last run."""

from streamlineage.rules.entries import Entries
from streamlineage.rules.evidence import READS, WRITES, Evidence, Facts, FactTable, fact_decoder, merge
from streamlineage.rules.tables import Node, Table, save_entry


class Family:
    __slots__ = ("_entries", "_key", "_table", "is_new")

    def __init__(self, entries: Entries, parent: str) -> None:
        self._entries = entries
        self._key = b"parent " + parent.encode()
        root = entries.load(self._key, fact_decoder)
        self.is_new = root is None
        self._table: FactTable = Table(root or Node(), self._key, entries, fact_decoder, expires=True)

    def facts(self, side: int, newer_than: int) -> Facts:
        items = self._table.items((READS,), (WRITES,)) if side == READS else self._table.items((WRITES,))
        current = [item for item in items if item[1][0] > newer_than]
        return Facts([key for key, _ in current], [fact for _, fact in current])

    def add(self, evidence: Evidence) -> None:
        reads, writes = evidence.reads, evidence.writes
        merge(self._table, Facts(reads.keys + writes.keys, reads.values + writes.values))
        save_entry(self._entries, self._key, self._table.root, [self._table], expires=True)
