"""Works out `fed_by`: which of a job's current reads feed each of its writes."""

from collections.abc import Callable, Iterable

from msgspec import Struct

from streamlineage.records.decoded import Name
from streamlineage.rules import limits
from streamlineage.rules.edges.rows import FEEDS, FEEDS_BUNDLE, IN_BUNDLE, PAIRED, RowTable, about
from streamlineage.rules.edges.sides import JobSide, SideState
from streamlineage.rules.limits import TooLargeError
from streamlineage.rules.storage.tables import Bound
from streamlineage.rules.storage.work import WorkMeter

Range = tuple[Bound, Bound]
_JOINED_PER_ITEM = 50
"""Adding this many names to a set counts as one item of work."""


class FedBy(Struct, gc=False):
    """The reads that feed one write: how many they are and, where the record lists them, their names."""

    size: int
    listed: list[Name] | None
    """None where it is none or all of the reads, unless a run gave pairs."""


def in_step(reads: SideState, writes: SideState) -> bool:
    """Whether every run that counts for the outputs surely counts for the inputs. Then every feed is a current read."""
    if reads.decider is None or reads.decider == writes.decider:
        return True
    if writes.decider is None:
        return writes.window is None
    same_siblings = bool(writes.parents) and set(writes.parents) <= set(reads.parents)
    return same_siblings and (writes.window is None or writes.decider[0] >= reads.decider[0])


class Feeds:
    """Computes `fed_by` for the writes of one job, during one event. The reads must be final by then."""

    __slots__ = (
        "_all_current",
        "_found",
        "_has_pairs",
        "_is_read",
        "_joined",
        "_listed",
        "_read_count",
        "_read_names",
        "_reads",
        "_tables",
        "_work",
    )

    def __init__(
        self, reads: JobSide, writes: JobSide, read_count: int, is_read: Callable[[Name], bool], work: WorkMeter
    ) -> None:
        self._reads = reads
        self._read_names: set[Name] | None = None
        self._work = work
        self._tables = writes.tables
        self._read_count = read_count
        self._all_current = in_step(reads.state, writes.state)
        self._is_read = is_read
        self._found: dict[Range, set[Name]] = {}
        self._joined: dict[tuple[bool, tuple[Range, ...]], FedBy] = {}
        self._has_pairs = writes.has(PAIRED)
        self._listed = 0

    def of(self, output: Name) -> FedBy:
        """Returns the current reads that feed an output."""
        everything = FedBy(self._read_count, None)
        ranges = [about(FEEDS, output)]
        is_paired = self._has_pairs and any(table.get((PAIRED, *output, "", "")) for table in self._tables)
        if not is_paired and (not self._read_count or self._is_everything(ranges[0])):
            return everything
        bundles = {key[3] for table in self._tables for key, _ in table.items(*about(IN_BUNDLE, output))}
        ranges += [about(FEEDS_BUNDLE, (bundle, "")) for bundle in sorted(bundles)]
        # The outputs of one bundle mostly have no feeds of their own, and so one answer.
        feeding = tuple(span for span in ranges if self._current_reads(span))
        fed = self._joined.get((is_paired, feeding))
        if fed is None:
            fed = self._joined[is_paired, feeding] = self._join([self._found[span] for span in feeding], is_paired)
        self._listed += len(fed.listed or ())
        if self._listed > limits.FED_BY_PER_EVENT:
            raise TooLargeError("fed_by entries in the changed edges", self._listed, limits.FED_BY_PER_EVENT)
        return fed

    def _join(self, parts: list[set[Name]], is_paired: bool) -> FedBy:
        if not is_paired and any(len(part) == self._read_count for part in parts):
            return FedBy(self._read_count, None)
        self._work.count(sum(map(len, parts)) // _JOINED_PER_ITEM, 0)
        reads = set[Name]().union(*parts)
        return FedBy(len(reads), sorted(reads) if is_paired or 0 < len(reads) < self._read_count else None)

    def _is_everything(self, span: Range) -> bool:
        """Whether every current read has a row in this range.

        It only counts the rows, so thousands of mapped tasks that load one table are not read.
        """
        return self._all_current and any(table.count(*span) == self._read_count for table in self._tables)

    def _current_reads(self, span: Range) -> set[Name]:
        found = self._found.get(span)
        if found is None:
            found = self._found[span] = set().union(*(self._current_in(table, span) for table in self._tables))
        return found

    def _current_in(self, table: RowTable, span: Range) -> Iterable[Name]:
        """Returns the current reads that have a row in this range.

        It goes through the reads or the rows, whichever are fewer.
        """
        if table.root.children and not self._all_current and table.count(*span) > self._read_count:
            if self._read_names is None:
                self._read_names = {key[1:3] for key in self._reads.row_keys()}
            kind, namespace, subject = span[0]
            return [name for name in self._read_names if table.get((kind, namespace, subject, *name))]
        named = [key[3:] for key, _ in table.items(*span)]
        return named if self._all_current else filter(self._is_read, named)
