"""`fed_by`: which of a job's current reads feed each of its writes."""

from collections.abc import Callable, Iterable

from msgspec import Struct

from streamlineage.records.decoded import Name
from streamlineage.rules import limits
from streamlineage.rules.evidence import FEEDS, FEEDS_BUNDLE, IN_BUNDLE, PAIRED, FactTable, about
from streamlineage.rules.limits import TooLargeError
from streamlineage.rules.sides import Side, SideState
from streamlineage.rules.tables import Bound
from streamlineage.rules.work import Work

Range = tuple[Bound, Bound]
_JOINED_PER_ITEM = 50
"""Adding a name to a set is that much less work than an item of lineage."""


class Fed(Struct, gc=False):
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
    """Answers for one event, once the reads are settled."""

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

    def __init__(self, reads: Side, writes: Side, read_count: int, is_read: Callable[[Name], bool], work: Work) -> None:
        self._reads = reads
        self._read_names: set[Name] | None = None
        self._work = work
        self._tables = writes.tables
        self._read_count = read_count
        self._all_current = in_step(reads.state, writes.state)
        self._is_read = is_read
        self._found: dict[Range, set[Name]] = {}
        self._joined: dict[tuple[bool, tuple[Range, ...]], Fed] = {}
        self._has_pairs = writes.has(PAIRED)
        self._listed = 0

    def of(self, output: Name) -> Fed:
        everything = Fed(self._read_count, None)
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

    def _join(self, parts: list[set[Name]], is_paired: bool) -> Fed:
        if not is_paired and any(len(part) == self._read_count for part in parts):
            return Fed(self._read_count, None)
        self._work.count(sum(map(len, parts)) // _JOINED_PER_ITEM, 0)
        reads = set[Name]().union(*parts)
        return Fed(len(reads), sorted(reads) if is_paired or 0 < len(reads) < self._read_count else None)

    def _is_everything(self, span: Range) -> bool:
        """Thousands of mapped tasks that load one table are settled by a count, without reading their inputs."""
        return self._all_current and any(table.count(*span) == self._read_count for table in self._tables)

    def _current_reads(self, span: Range) -> set[Name]:
        found = self._found.get(span)
        if found is None:
            found = self._found[span] = set().union(*(self._current_in(table, span) for table in self._tables))
        return found

    def _current_in(self, table: FactTable, span: Range) -> Iterable[Name]:
        """It goes through the reads or through the feeds, whichever are fewer."""
        if table.root.children and not self._all_current and table.count(*span) > self._read_count:
            if self._read_names is None:
                self._read_names = {key[1:3] for key in self._reads.fact_keys()}
            kind, namespace, subject = span[0]
            return [name for name in self._read_names if table.get((kind, namespace, subject, *name))]
        named = [key[3:] for key, _ in table.items(*span)]
        return named if self._all_current else filter(self._is_read, named)
