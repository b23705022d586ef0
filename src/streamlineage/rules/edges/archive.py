"""Keeps the lineage of each of a job's runs, so that its edges can fall back when a run stops counting.

Runs mostly repeat each other, so what they share, their *shape*, is stored once, in the entry `shape HASH`. One table
has the rest:

    READS_ONLY, WRITES_ONLY, BOTH, PARTIAL   a row for each run, in order of time
    SIBLING                                  the same row by parent and shape, if the parent has more than one run
    SHAPE                                    how many runs have a shape

A row is pruned some time after its run has expired, unless it might count were every retained run taken away.
"""

from collections.abc import Callable, Iterable, Iterator
from heapq import merge
from itertools import islice

from msgspec import Struct, field
from msgspec.msgpack import Decoder
from xxhash import xxh3_128_hexdigest

from streamlineage.records.times import NEVER
from streamlineage.rules.edges.rows import READS, WRITES
from streamlineage.rules.runs.lineage import RunLineage, joined, with_versions, without_versions
from streamlineage.rules.runs.merging import run_key
from streamlineage.rules.storage.entries import REMINDER, Entries, pack
from streamlineage.rules.storage.tables import Page, PagedTable, save_entry

_KEY = b"archive"
_READS_ONLY, _WRITES_ONLY, _BOTH, _PARTIAL, _SIBLING, _SHAPE = range(6)
_RUNS = (_READS_ONLY, _WRITES_ONLY, _BOTH, _PARTIAL)
_DECIDING = {READS: (_READS_ONLY, _BOTH), WRITES: (_WRITES_ONLY, _BOTH)}
_LEAST_GROWTH = 16
_MOST_PRUNED = 20_000
_RETAINED_IN_A_ROW = 8
"""Pruning stops after this many consecutive runs that have not expired, as runs expire in about time order."""

ArchiveKey = tuple[int, str, str, int, str]
"""A row's kind, parent, shape, evidence time and run id. The parts that a kind does not use are empty."""
LineageFilter = Callable[[RunLineage], RunLineage | None]
"""Returns the part of a run's lineage that counts under the job's exclusions, or None if none of it does."""


class ArchiveRow(Struct, array_like=True, gc=False):
    """One archived run: the hash of its shape, and what it does not share. A SHAPE row has only `uses`."""

    shape: str
    parents: tuple[str, ...] = ()
    versions: dict[int, str] = {}
    """The datasets' versions, by their positions among the inputs and outputs."""
    uses: int = 0


class ArchiveState(Struct, array_like=True, gc=False):
    rows: Page[ArchiveKey, ArchiveRow] = field(default_factory=Page)
    runs: int = 0
    added: int = 0
    """How many runs were added since the archive was last pruned."""
    outliving: int = 0
    """How many rows of expired runs the last pruning kept."""
    sites: list[str] = []
    """The first two `Hints.site` values that its runs had, which is enough to tell whether there are several."""


class CountingRuns(Struct, gc=False):
    """The runs that count on one side. Of those with one shape, the newest stands for all."""

    decider: RunLineage | None
    siblings: list[RunLineage]
    """The deciding run, the other runs of its parents, and the newest run of each other site."""
    window: list[RunLineage]
    """Partial runs, and those that `keep_edges_for` keeps."""


_decoder = Decoder(ArchiveState)
_page_decoder = Decoder(Page[ArchiveKey, ArchiveRow])
_shape_decoder = Decoder(RunLineage)


class Archive:
    """One job's archive, opened for one event. Call `save` to store the changes."""

    def __init__(self, entries: Entries, retired: int, keep: int, view: LineageFilter) -> None:
        self._entries, self.retired, self._keep, self._view = entries, retired, keep, view
        self._state = entries.load(_KEY, _decoder) or ArchiveState()
        self._table = PagedTable(self._state.rows, _KEY, entries, _page_decoder)
        self._shapes: dict[str, RunLineage] = {}

    @property
    def has_sites(self) -> bool:
        """Whether the runs come from several sites, so that one may count for being the newest of its site."""
        return bool(self._state.sites[1:])

    def add(self, lineage: RunLineage) -> None:
        """Adds a run's lineage, or replaces it. If the run's time or sides have changed, remove it first."""
        key = _kind_of(lineage), "", "", lineage.time, lineage.run_id
        if known := self._table.get(key):
            self._remove(key, known)
        shape, versions = without_versions(lineage)
        packed = pack(shape)
        row = ArchiveRow(xxh3_128_hexdigest(packed), lineage.parents, versions)
        self._shapes[row.shape] = shape
        if self._count_use(row.shape, 1) == 1:
            self._entries.save(_shape_key(row.shape), packed, expires=False)
        self._table.put(key, row)
        if lineage.site not in self._state.sites and not self.has_sites:
            self._state.sites.append(lineage.site)
        self._state.runs += 1
        self._state.added += 1

    def remove(self, time: int, run_id: str) -> RunLineage | None:
        """Removes a run, and returns its lineage if it was here."""
        if found := self._find(time, run_id):
            lineage = self._lineage(*found)
            self._remove(*found)
            return lineage
        return None

    def adopt(self, lineage: RunLineage) -> None:
        """Adds part of a run's lineage, joined with any part that is here, and indexes the run by its parents."""
        known = self.remove(lineage.time, lineage.run_id)
        self.add(lineage := joined(known, lineage) if known else lineage)
        for parent in lineage.parents:
            self.index_by_parent(parent, lineage.time, lineage.run_id)

    def index_by_parent(self, parent: str, time: int, run_id: str) -> bool:
        """Indexes a run under its parent, for `siblings`. Returns False if the run is not in the archive."""
        if found := self._find(time, run_id):
            self._table.put((_SIBLING, parent, found[1].shape, time, run_id), found[1])
        return found is not None

    def siblings(self, parent: str) -> Iterator[RunLineage]:
        """Yields the runs of one parent that count. Of those with one shape, it yields only the newest."""
        high: tuple[int, str] | tuple[int, str, str] = (_SIBLING, parent + "\0")
        while newest := next(self._table.backwards((_SIBLING, parent), high), None):
            low = newest[0][:3]
            if lineage := next(self._viewed(self._table.backwards((*low, self.retired + 1), high)), None):
                yield lineage
            high = low

    def counting(self, side: int) -> CountingRuns:
        """Works out which runs count on one side of the job, from the archive alone."""

        def named(lineages: Iterable[RunLineage]) -> Iterator[RunLineage]:
            return (lineage for lineage in lineages if lineage.names(side))

        decider = next(named(self._viewed(self._newest_first(_DECIDING[side], NEVER))), None)
        siblings = [decider, *named(each for p in decider.parents for each in self.siblings(p))] if decider else []
        if self.has_sites:
            newest: dict[str, RunLineage] = {}
            for key, row in self._newest_first(_DECIDING[side], NEVER):
                site = self._shape(row.shape).site
                if site and site not in newest and (lineage := next(named(self._viewed([(key, row)])), None)):
                    newest[site] = lineage
            siblings += newest.values()
        kinds = (_PARTIAL, *_DECIDING[side]) if self._keep else (_PARTIAL,)
        window: dict[str, RunLineage] = {}
        for key, row in self._newest_first(kinds, decider.time - self._keep if decider else NEVER):
            if row.shape not in window and (lineage := self._view(self._lineage(key, row))):
                window[row.shape] = lineage
        return CountingRuns(decider, siblings, list(named(window.values())))

    def lineages(self, only_needed: bool) -> Iterator[RunLineage]:
        """Yields each run's whole lineage, newest first, whatever is excluded.

        `only_needed` leaves out the runs that pruning would remove if all had expired.
        """
        rows = sorted(self._table.items((_RUNS[0],), (_RUNS[-1] + 1,)), key=_age, reverse=True)
        needed = self._needed(rows) if only_needed else None
        return (self._lineage(key, row) for key, row in rows if needed is None or key in needed)

    def save(self, is_silent: bool = False) -> None:
        """Stores the archive, and prunes it first if enough was added.

        `is_silent` forces the pruning: the job's reminder has come due, so most of its runs have expired.
        """
        state, is_left = self._state, not is_silent
        # Pruning looks again at the rows that it kept, so it waits for about as many new ones.
        if is_silent or state.added >= min(_LEAST_GROWTH + state.outliving, _MOST_PRUNED // 2):
            is_left |= self._prune()
        if self._table.changed:
            if is_left and state.runs > 1:
                self._entries.save(REMINDER, pack(None), expires=True)
            save_entry(self._entries, _KEY, state, [self._table], expires=False)

    def clear(self) -> None:
        for key, _ in self._table.items((_SHAPE,)):
            self._entries.delete(_shape_key(key[2]))
        self._table.clear()
        self._entries.delete(_KEY)

    def _prune(self) -> bool:
        """Removes the rows of expired runs that are no longer needed. Returns True if there may be more to remove."""
        state, most = self._state, self._state.outliving + _MOST_PRUNED
        expired = sorted((each for kind in _RUNS for each in self._expired(kind, most)), key=_age, reverse=True)
        needed = self._needed(expired) if expired else set()
        for key, row in expired:
            if key not in needed:
                self._remove(key, row)
        state.added, state.outliving = 0, len(needed)
        return len(expired) >= most

    def _expired(self, kind: int, most: int) -> Iterator[tuple[ArchiveKey, ArchiveRow]]:
        retained = 0
        for key, row in self._table.onwards((kind,), (kind + 1,)):
            if not self._entries.has(run_key(key[4])):
                yield key, row
                retained, most = 0, most - 1
            else:
                retained += 1
            if retained == _RETAINED_IN_A_ROW or not most:
                return

    def _needed(self, rows: list[tuple[ArchiveKey, ArchiveRow]]) -> set[ArchiveKey]:
        """Returns the keys of those rows that pruning must keep. `rows` are newest first.

        It keeps the runs that would count if there were no others, and the siblings of a deciding run. So that a person
        can still void the deciding run or undo an exclusion, it also keeps the run before that, and newer excluded
        ones.
        """
        needed: set[ArchiveKey] = set()
        parents: set[str] = set()
        times = []
        for kinds in _DECIDING.values():
            rivals = [(key, row) for key, row in rows if key[0] in kinds]
            counting = (each for each in rivals if self._view(self._lineage(*each)))
            deciders = [*islice(counting, 2), *rivals[:2]]
            for _, row in filter(None, (*deciders, next(self._newest_first(kinds, NEVER), None))):
                parents.update(row.parents)
            needed.update(key for key, _ in deciders)
            if self.has_sites:
                needed.update({self._shape(row.shape).site: key for key, row in reversed(rivals)}.values())
            has_whole = any(self._view(self._lineage(*each)) for each in deciders)
            times.append(min(key[3] for key, _ in deciders) - self._keep if has_whole else NEVER)
        newest: dict[tuple[str | None, str, bool], ArchiveKey] = {}
        for key, row in rows:
            is_excluded = self._view(self._lineage(key, row)) is None
            for parent in parents.intersection(row.parents):
                newest.setdefault((parent, row.shape, is_excluded), key)
            shape = self._shape(row.shape)
            in_window = (shape.inputs and key[3] >= times[READS]) or (shape.outputs and key[3] >= times[WRITES])
            if in_window and (self._keep or key[0] == _PARTIAL):
                newest.setdefault((None, row.shape, is_excluded), key)
        return needed.union(newest.values())

    def _newest_first(self, kinds: tuple[int, ...], oldest: int) -> Iterator[tuple[ArchiveKey, ArchiveRow]]:
        oldest = max(oldest, self.retired + 1)
        rows = [self._table.backwards((kind, "", "", oldest), (kind + 1,)) for kind in kinds]
        return merge(*rows, key=_age, reverse=True)

    def _viewed(self, rows: Iterable[tuple[ArchiveKey, ArchiveRow]]) -> Iterator[RunLineage]:
        return (lineage for key, row in rows if (lineage := self._view(self._lineage(key, row))))

    def _find(self, time: int, run_id: str) -> tuple[ArchiveKey, ArchiveRow] | None:
        for kind in _BOTH, _READS_ONLY, _WRITES_ONLY, _PARTIAL:
            if row := self._table.get(key := (kind, "", "", time, run_id)):
                return key, row
        return None

    def _remove(self, key: ArchiveKey, row: ArchiveRow) -> None:
        self._table.remove(key)
        for parent in row.parents:
            if self._table.get(sibling := (_SIBLING, parent, row.shape, key[3], key[4])):
                self._table.remove(sibling)
        if not self._count_use(row.shape, -1):
            self._entries.delete(_shape_key(row.shape))
        self._state.runs -= 1

    def _count_use(self, shape: str, step: int) -> int:
        known = self._table.get(key := (_SHAPE, "", shape, 0, ""))
        if uses := step + (known.uses if known else 0):
            self._table.put(key, ArchiveRow("", uses=uses))
        else:
            self._table.remove(key)
        return uses

    def _lineage(self, key: ArchiveKey, row: ArchiveRow) -> RunLineage:
        return with_versions(self._shape(row.shape), key[3], key[4], row.parents, row.versions)

    def _shape(self, digest: str) -> RunLineage:
        if (shape := self._shapes.get(digest)) is None:
            shape = self._entries.load(_shape_key(digest), _shape_decoder)
            assert shape is not None
            self._shapes[digest] = shape
        return shape


def _kind_of(lineage: RunLineage) -> int:
    if lineage.is_partial:
        return _PARTIAL
    return _BOTH if lineage.inputs and lineage.outputs else _READS_ONLY if lineage.inputs else _WRITES_ONLY


def _age(item: tuple[ArchiveKey, ArchiveRow]) -> tuple[int, str]:
    return item[0][3:]


def _shape_key(digest: str) -> bytes:
    return b"shape " + digest.encode()
