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
from streamlineage.rules.work import Work

_decoder: Decoder[str | FactNode] = Decoder(str | FactNode)


class Family:
    __slots__ = ("_entries", "_first", "_key", "_table", "is_new")

    def __init__(self, entries: Entries, parent: str, run_id: str) -> None:
        """`run_id` is the run in hand."""
        self._entries = entries
        self._key = b"parent " + parent.encode()
        self._table: FactTable | None = None
        self._first: str | None = None
        """Another run that is all of the family so far. Its facts are worked out when they are needed."""
        stored = entries.load(self._key, _decoder)
        if isinstance(stored, Node):
            self._table = self._open(stored)
        elif stored and stored != run_id and load_run(entries, stored):
            self._first = stored
        self.is_new = not self.has_others and stored != run_id

    @property
    def has_others(self) -> bool:
        return self._table is not None or self._first is not None

    def facts(self, side: int, newer_than: int, work: Work) -> Facts:
        """Those of the run in hand may be left out."""
        table = self._filled(work)
        if table is None:
            return Facts([], [])
        items = table.items((READS,), (WRITES,)) if side == READS else table.items((WRITES,))
        current = [item for item in items if item[1][0] > newer_than]
        return Facts([key for key, _ in current], [fact for _, fact in current])

    def add_first(self, run_id: str) -> None:
        self._entries.save(self._key, pack(run_id), expires=True)

    def add(self, evidence: Evidence, work: Work) -> None:
        table = self._filled(work)
        if table is None:
            self.add_first(evidence.run_id)
        else:
            _add(table, evidence, work)
            save_entry(self._entries, self._key, table.root, [table], expires=True)

    def _filled(self, work: Work) -> FactTable | None:
        if self._table is None and self._first and (first := load_run(self._entries, self._first)):
            self._table = self._open(Node())
            _add(self._table, evidence_of(proof_of(first, self._first, first.evidence_time())), work)
        return self._table

    def _open(self, root: FactNode) -> FactTable:
        return Table(root, self._key, self._entries, fact_decoder, expires=True)


def _add(table: FactTable, evidence: Evidence, work: Work) -> None:
    reads, writes = evidence.reads, evidence.writes
    facts = Facts(reads.keys + writes.keys, reads.values + writes.values)
    work.store(facts.keys, facts.values)
    merge(table, facts)
