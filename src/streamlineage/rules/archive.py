"""The proofs of a job's runs, kept so that its edges can fall back when a run turns out to count for nothing.

Runs mostly repeat each other, so what they share, their *shape*, is stored once, in the entry `shape HASH`. One table
has the rest:

    READS_ONLY, WRITES_ONLY, BOTH, PARTIAL   a row for each run, in order of time
    SIBLING                                  the same row by parent and shape, if the parent has more than one run
    SHAPE                                    how many runs have a shape

A row goes some time after its run has expired, unless it might count were every retained run taken away.
"""

from collections.abc import Callable, Iterable, Iterator
from heapq import merge
from itertools import islice

from msgspec import Struct, field
from msgspec.msgpack import Decoder
from xxhash import xxh3_128_hexdigest

from streamlineage.records.times import NEVER
from streamlineage.rules.entries import REMINDER, Entries, pack
from streamlineage.rules.evidence import READS, WRITES
from streamlineage.rules.proofs import Proof, joined, with_versions, without_versions
from streamlineage.rules.runs import run_key
from streamlineage.rules.tables import Node, Table, save_entry

_KEY = b"archive"
_READS_ONLY, _WRITES_ONLY, _BOTH, _PARTIAL, _SIBLING, _SHAPE = range(6)
_RUNS = (_READS_ONLY, _WRITES_ONLY, _BOTH, _PARTIAL)
_DECIDING = {READS: (_READS_ONLY, _BOTH), WRITES: (_WRITES_ONLY, _BOTH)}
_LEAST_GROWTH = 16
_MOST_PRUNED = 20_000
_RETAINED_IN_A_ROW = 8
"""Runs expire in about the order of their times. After so many that have not, the rest are taken not to have."""

RowKey = tuple[int, str, str, int, str]
"""The kind, a parent, a shape, an evidence time and a run id. What a kind has no use for is empty."""
View = Callable[[Proof], Proof | None]
"""Gives what counts of a proof under the job's exclusions."""


class Row(Struct, array_like=True, gc=False):
    shape: str
    parents: tuple[str, ...] = ()
    versions: dict[int, str] = {}
    """By the dataset's place among the inputs and outputs."""
    uses: int = 0


class ArchiveState(Struct, array_like=True, gc=False):
    rows: Node[RowKey, Row] = field(default_factory=Node)
    runs: int = 0
    added: int = 0
    """Since it was last pruned."""
    outliving: int = 0
    """The rows of expired runs that were kept then."""
    sites: list[str] = []
    """The first two that its runs had, which tell whether there are several."""


class Counting(Struct, gc=False):
    """The runs that count on one side. Of those with one shape, the newest stands for all."""

    decider: Proof | None
    siblings: list[Proof]
    """The decider too, and the newest run of each other site."""
    window: list[Proof]
    """Partial runs, and those that `keep_edges_for` keeps."""


_decoder = Decoder(ArchiveState)
_page_decoder = Decoder(Node[RowKey, Row])
_shape_decoder = Decoder(Proof)


class Archive:
    def __init__(self, entries: Entries, retired: int, keep: int, view: View) -> None:
        self._entries, self.retired, self._keep, self._view = entries, retired, keep, view
        self._state = entries.load(_KEY, _decoder) or ArchiveState()
        self._table = Table(self._state.rows, _KEY, entries, _page_decoder)
        self._shapes: dict[str, Proof] = {}

    @property
    def has_sites(self) -> bool:
        """Whether a run may count for being the newest of its site. Only `counting` knows which do."""
        return bool(self._state.sites[1:])

    def add(self, proof: Proof) -> None:
        """If the run's time or sides have changed, it must be removed first."""
        key = _kind_of(proof), "", "", proof.time, proof.run_id
        if known := self._table.get(key):
            self._remove(key, known)
        shape, versions = without_versions(proof)
        packed = pack(shape)
        row = Row(xxh3_128_hexdigest(packed), proof.parents, versions)
        self._shapes[row.shape] = shape
        if self._count_use(row.shape, 1) == 1:
            self._entries.save(_shape_key(row.shape), packed, expires=False)
        self._table.put(key, row)
        if proof.site not in self._state.sites and not self.has_sites:
            self._state.sites.append(proof.site)
        self._state.runs += 1
        self._state.added += 1

    def remove(self, time: int, run_id: str) -> Proof | None:
        if found := self._find(time, run_id):
            proof = self._proof(*found)
            self._remove(*found)
            return proof
        return None

    def adopt(self, proof: Proof) -> None:
        """For a part of a run's proof, of which another part may be here."""
        known = self.remove(proof.time, proof.run_id)
        self.add(proof := joined(known, proof) if known else proof)
        for parent in proof.parents:
            self.enrol(parent, proof.time, proof.run_id)

    def enrol(self, parent: str, time: int, run_id: str) -> bool:
        """Lets a run be found by its parent. False if it is not here."""
        if found := self._find(time, run_id):
            self._table.put((_SIBLING, parent, found[1].shape, time, run_id), found[1])
        return found is not None

    def siblings(self, parent: str) -> Iterator[Proof]:
        """The newest that counts of each shape."""
        high: tuple[int, str] | tuple[int, str, str] = (_SIBLING, parent + "\0")
        while newest := next(self._table.backwards((_SIBLING, parent), high), None):
            low = newest[0][:3]
            if proof := next(self._viewed(self._table.backwards((*low, self.retired + 1), high)), None):
                yield proof
            high = low

    def counting(self, side: int) -> Counting:
        def named(proofs: Iterable[Proof]) -> Iterator[Proof]:
            return (proof for proof in proofs if proof.names(side))

        decider = next(named(self._viewed(self._newest_first(_DECIDING[side], NEVER))), None)
        siblings = [decider, *named(each for p in decider.parents for each in self.siblings(p))] if decider else []
        if self.has_sites:
            newest: dict[str, Proof] = {}
            for key, row in self._newest_first(_DECIDING[side], NEVER):
                site = self._shape(row.shape).site
                if site and site not in newest and (proof := next(named(self._viewed([(key, row)])), None)):
                    newest[site] = proof
            siblings += newest.values()
        kinds = (_PARTIAL, *_DECIDING[side]) if self._keep else (_PARTIAL,)
        window: dict[str, Proof] = {}
        for key, row in self._newest_first(kinds, decider.time - self._keep if decider else NEVER):
            if row.shape not in window and (proof := self._view(self._proof(key, row))):
                window[row.shape] = proof
        return Counting(decider, siblings, list(named(window.values())))

    def proofs(self, only_needed: bool) -> Iterator[Proof]:
        """Whole, whatever is excluded. `only_needed` leaves out what would go if every run had expired."""
        rows = sorted(self._table.items((_RUNS[0],), (_RUNS[-1] + 1,)), key=_age, reverse=True)
        needed = self._needed(rows) if only_needed else None
        return (self._proof(key, row) for key, row in rows if needed is None or key in needed)

    def save(self, is_silent: bool = False) -> None:
        """`is_silent` says that the job's reminder has come due, so that most of its runs have expired."""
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
        """True if it left some of the work."""
        state, most = self._state, self._state.outliving + _MOST_PRUNED
        expired = sorted((each for kind in _RUNS for each in self._expired(kind, most)), key=_age, reverse=True)
        needed = self._needed(expired) if expired else set()
        for key, row in expired:
            if key not in needed:
                self._remove(key, row)
        state.added, state.outliving = 0, len(needed)
        return len(expired) >= most

    def _expired(self, kind: int, most: int) -> Iterator[tuple[RowKey, Row]]:
        retained = 0
        for key, row in self._table.onwards((kind,), (kind + 1,)):
            if not self._entries.has(run_key(key[4])):
                yield key, row
                retained, most = 0, most - 1
            else:
                retained += 1
            if retained == _RETAINED_IN_A_ROW or not most:
                return

    def _needed(self, rows: list[tuple[RowKey, Row]]) -> set[RowKey]:
        """Of these rows, newest first, the ones that count among themselves, or as siblings of a deciding run.

        So that a person can still void a decider or undo an exclusion, it keeps the one before, and any excluded above.
        """
        needed: set[RowKey] = set()
        parents: set[str] = set()
        times = []
        for kinds in _DECIDING.values():
            rivals = [(key, row) for key, row in rows if key[0] in kinds]
            counting = (each for each in rivals if self._view(self._proof(*each)))
            deciders = [*islice(counting, 2), *rivals[:2]]
            for _, row in filter(None, (*deciders, next(self._newest_first(kinds, NEVER), None))):
                parents.update(row.parents)
            needed.update(key for key, _ in deciders)
            if self.has_sites:
                needed.update({self._shape(row.shape).site: key for key, row in reversed(rivals)}.values())
            has_whole = any(self._view(self._proof(*each)) for each in deciders)
            times.append(min(key[3] for key, _ in deciders) - self._keep if has_whole else NEVER)
        newest: dict[tuple[str | None, str, bool], RowKey] = {}
        for key, row in rows:
            is_excluded = self._view(self._proof(key, row)) is None
            for parent in parents.intersection(row.parents):
                newest.setdefault((parent, row.shape, is_excluded), key)
            shape = self._shape(row.shape)
            in_window = (shape.inputs and key[3] >= times[READS]) or (shape.outputs and key[3] >= times[WRITES])
            if in_window and (self._keep or key[0] == _PARTIAL):
                newest.setdefault((None, row.shape, is_excluded), key)
        return needed.union(newest.values())

    def _newest_first(self, kinds: tuple[int, ...], oldest: int) -> Iterator[tuple[RowKey, Row]]:
        oldest = max(oldest, self.retired + 1)
        rows = [self._table.backwards((kind, "", "", oldest), (kind + 1,)) for kind in kinds]
        return merge(*rows, key=_age, reverse=True)

    def _viewed(self, rows: Iterable[tuple[RowKey, Row]]) -> Iterator[Proof]:
        return (proof for key, row in rows if (proof := self._view(self._proof(key, row))))

    def _find(self, time: int, run_id: str) -> tuple[RowKey, Row] | None:
        for kind in _BOTH, _READS_ONLY, _WRITES_ONLY, _PARTIAL:
            if row := self._table.get(key := (kind, "", "", time, run_id)):
                return key, row
        return None

    def _remove(self, key: RowKey, row: Row) -> None:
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
            self._table.put(key, Row("", uses=uses))
        else:
            self._table.remove(key)
        return uses

    def _proof(self, key: RowKey, row: Row) -> Proof:
        return with_versions(self._shape(row.shape), key[3], key[4], row.parents, row.versions)

    def _shape(self, digest: str) -> Proof:
        if (shape := self._shapes.get(digest)) is None:
            shape = self._entries.load(_shape_key(digest), _shape_decoder)
            assert shape is not None
            self._shapes[digest] = shape
        return shape


def _kind_of(proof: Proof) -> int:
    if proof.is_partial:
        return _PARTIAL
    return _BOTH if proof.inputs and proof.outputs else _READS_ONLY if proof.inputs else _WRITES_ONLY


def _age(item: tuple[RowKey, Row]) -> tuple[int, str]:
    return item[0][3:]


def _shape_key(digest: str) -> bytes:
    return b"shape " + digest.encode()
