"""Tracks whether a job has several evidence runs under one parent run. Such runs are *siblings*, and count together.

Most parents never get a second. Until one does, the entry `parent ID` holds the first run's id, and the archive does
not list that run by its parent.
"""

from msgspec.msgpack import Decoder

from streamlineage.rules.edges.archive import Archive
from streamlineage.rules.edges.rows import RowPage, lineages_in, row_decoder
from streamlineage.rules.runs.lineage import lineage_of
from streamlineage.rules.runs.merging import load_run
from streamlineage.rules.storage.entries import Entries, pack
from streamlineage.rules.storage.tables import Page, PagedTable

_decoder: Decoder[str | bool | RowPage] = Decoder(str | bool | RowPage)


class SiblingGroup:
    """The runs of one job under one parent run, as seen from one of them."""

    __slots__ = ("_entries", "_key", "_parent", "_run_id", "_stored", "has_others")

    def __init__(self, entries: Entries, parent: str, run_id: str) -> None:
        """`run_id` is the run that is being folded."""
        self._entries, self._parent, self._run_id = entries, parent, run_id
        self._key = b"parent " + parent.encode()
        self._stored = entries.load(self._key, _decoder)
        self.has_others = self._stored is not None and self._stored != run_id

    def gather(self, archive: Archive, known: list[tuple[int, str]]) -> None:
        """Indexes the other runs under their parent in the archive.

        `known` are the times and ids of some that count, which may have outlived the entry.
        """
        entries, stored = self._entries, self._stored
        if isinstance(stored, Page):
            # State format 1 kept the runs' rows here.
            table = PagedTable(stored, self._key, entries, row_decoder, expires=True)
            for lineage in lineages_in(table.scan(), (self._parent,)):
                archive.adopt(lineage)
            table.clear()
        elif isinstance(stored, str) and self.has_others and (first := load_run(entries, stored)):
            is_archived = archive.index_by_parent(self._parent, first.evidence_time(), stored)
            # Under state format 1 there was no archive.
            if not is_archived and (missing := lineage_of(first, stored)):
                archive.adopt(missing)
        for time, run_id in known:
            if run_id != self._run_id:
                self.has_others |= archive.index_by_parent(self._parent, time, run_id)

    def save(self) -> None:
        self._entries.save(self._key, pack(self.has_others or self._run_id), expires=True)
