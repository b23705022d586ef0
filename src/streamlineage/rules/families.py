"""Whether a job has several evidence runs under one parent run.

Most parents never get a second. Until one does, the entry `parent ID` holds the first run's id, and the archive does
not list that run by its parent.
"""

from msgspec.msgpack import Decoder

from streamlineage.rules.archive import Archive
from streamlineage.rules.entries import Entries, pack
from streamlineage.rules.evidence import FactNode, fact_decoder, proofs_in
from streamlineage.rules.proofs import proof_of
from streamlineage.rules.runs import load_run
from streamlineage.rules.tables import Node, Table

_decoder: Decoder[str | bool | FactNode] = Decoder(str | bool | FactNode)


class Family:
    __slots__ = ("_entries", "_key", "_parent", "_run_id", "_stored", "has_others")

    def __init__(self, entries: Entries, parent: str, run_id: str) -> None:
        """`run_id` is the run in hand."""
        self._entries, self._parent, self._run_id = entries, parent, run_id
        self._key = b"parent " + parent.encode()
        self._stored = entries.load(self._key, _decoder)
        self.has_others = self._stored is not None and self._stored != run_id

    def gather(self, archive: Archive, known: list[tuple[int, str]]) -> None:
        """Lists the other runs by their parent. `known` are some that count, and may have outlived the entry."""
        entries, stored = self._entries, self._stored
        if isinstance(stored, Node):
            # State format 1 kept the runs' facts here.
            table = Table(stored, self._key, entries, fact_decoder, expires=True)
            for proof in proofs_in(table.scan(), (self._parent,)):
                archive.adopt(proof)
            table.clear()
        elif isinstance(stored, str) and self.has_others and (first := load_run(entries, stored)):
            is_archived = archive.enrol(self._parent, first.evidence_time(), stored)
            # Under state format 1 there was no archive.
            if not is_archived and (missing := proof_of(first, stored)):
                archive.adopt(missing)
        for time, run_id in known:
            if run_id != self._run_id:
                self.has_others |= archive.enrol(self._parent, time, run_id)

    def save(self) -> None:
        self._entries.save(self._key, pack(self.has_others or self._run_id), expires=True)
