"""A job's evidence runs under one parent run. A family is forgotten with its last run.

Most families never get a second run. Until one does, its entry holds only the first run's id.
"""

from msgspec.msgpack import Decoder

from streamlineage.rules.entries import Entries, pack
from streamlineage.rules.evidence import (
    READS,
    WRITES,
    Evidence,
    FactNode,
    Facts,
    FactTable,
    evidence_of,
    fact_decoder,
    merge,
)
from streamlineage.rules.proofs import proof_of
from streamlineage.rules.runs import load_run
from streamlineage.rules.tables import Node, Table, save_entry

_decoder: Decoder[str | FactNode] = Decoder(str | FactNode)


class Family:
    __slots__ = ("_entries", "_key", "_table", "is_new")

    def __init__(self, entries: Entries, parent: str, run_id: str) -> None:
        """`run_id` is the run in hand."""
        self._entries = entries
        self._key = b"parent " + parent.encode()
        self._table: FactTable | None = None
        stored = entries.load(self._key, _decoder)
        if isinstance(stored, Node):
            self._table = self._open(stored)
        elif stored and stored != run_id and (first := load_run(entries, stored)):
            self._table = self._open(Node())
            _add(self._table, evidence_of(proof_of(first, stored, first.evidence_time())))
        self.is_new = self._table is None and stored != run_id

    @property
    def has_others(self) -> bool:
        return self._table is not None

    def facts(self, side: int, newer_than: int) -> Facts:
        """Those of the run in hand may be left out."""
        if self._table is None:
            return Facts([], [])
        items = self._table.items((READS,), (WRITES,)) if side == READS else self._table.items((WRITES,))
        current = [item for item in items if item[1][0] > newer_than]
        return Facts([key for key, _ in current], [fact for _, fact in current])

    def add_first(self, run_id: str) -> None:
        self._entries.save(self._key, pack(run_id), expires=True)

    def add(self, evidence: Evidence) -> None:
        if self._table is None:
            self.add_first(evidence.run_id)
        else:
            _add(self._table, evidence)
            save_entry(self._entries, self._key, self._table.root, [self._table], expires=True)

    def _open(self, root: FactNode) -> FactTable:
        return Table(root, self._key, self._entries, fact_decoder, expires=True)


def _add(table: FactTable, evidence: Evidence) -> None:
    reads, writes = evidence.reads, evidence.writes
    merge(table, Facts(reads.keys + writes.keys, reads.values + writes.values))
