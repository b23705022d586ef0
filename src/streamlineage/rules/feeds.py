"""`fed_by`: which of a job's current reads feed each of its writes."""

from collections.abc import Callable

from msgspec import Struct

from streamlineage.records.decoded import Name
from streamlineage.rules import limits
from streamlineage.rules.evidence import FEEDS, FEEDS_BUNDLE, IN_BUNDLE, about
from streamlineage.rules.limits import TooLargeError
from streamlineage.rules.sides import Side, SideState
from streamlineage.rules.tables import Bound

Range = tuple[Bound, Bound]


class Fed(Struct, gc=False):
    size: int
    listed: list[Name] | None
    """None where it is none or all of the reads."""


def in_step(reads: SideState, writes: SideState) -> bool:
    """Whether every run that counts for the outputs surely counts for the inputs. Then every feed is a current read."""
    if reads.decider is None or writes.decider is None or reads.decider == writes.decider:
        return True
    same_siblings = bool(writes.parents) and set(writes.parents) <= set(reads.parents)
    return same_siblings and (writes.window is None or writes.decider[0] >= reads.decider[0])


class Feeds:
    """Answers for one event, once the reads are settled."""

    __slots__ = ("_all_current", "_found", "_is_read", "_listed", "_read_count", "_tables")

    def __init__(self, writes: Side, read_count: int, all_current: bool, is_read: Callable[[Name], bool]) -> None:
        self._tables = writes.tables
        self._read_count = read_count
        self._all_current = all_current
        self._is_read = is_read
        self._found: dict[Range, set[Name]] = {}
        self._listed = 0

    def of(self, output: Name) -> Fed:
        everything = Fed(self._read_count, None)
        ranges = [about(FEEDS, output)]
        if not self._read_count or self._is_everything(ranges[0]):
            return everything
        bundles = {key[3] for table in self._tables for key, _ in table.items(*about(IN_BUNDLE, output))}
        ranges += [about(FEEDS_BUNDLE, (bundle, "")) for bundle in bundles]
        parts = [self._current_reads(span) for span in ranges]
        if any(len(part) == self._read_count for part in parts):
            return everything
        reads = sorted(set().union(*parts))
        if len(reads) in (0, self._read_count):
            return Fed(len(reads), None)
        self._listed += len(reads)
        if self._listed > limits.FED_BY_PER_EVENT:
            raise TooLargeError("fed_by entries in the changed edges", self._listed, limits.FED_BY_PER_EVENT)
        return Fed(len(reads), reads)

    def _is_everything(self, span: Range) -> bool:
        """Thousands of mapped tasks that load one table are settled by a count, without reading their inputs."""
        return self._all_current and any(table.count(*span) == self._read_count for table in self._tables)

    def _current_reads(self, span: Range) -> set[Name]:
        found = self._found.get(span)
        if found is None:
            named = {key[3:] for table in self._tables for key, _ in table.items(*span)}
            found = self._found[span] = named if self._all_current else set(filter(self._is_read, named))
        return found
