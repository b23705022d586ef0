"""Which of a run's inputs fed which of its outputs.

A run's record holds no pairs. A write edge does, but they are sure to hold only for the run that the edge cites.
"""

from collections.abc import Callable, Iterable
from functools import cache
from typing import NamedTuple

from streamlineage.decisions.history import PastRun, Use
from streamlineage.elements.parts import EdgeRecord, Node
from streamlineage.readmodel.reader import Reader
from streamlineage.records.decoded import Name


class FollowedUses(NamedTuple):
    """The inputs or the outputs of a run by which a trace goes on."""

    uses: tuple[Use, ...]
    may_be_unrelated: bool = False
    """Whether some are there only because the run's pairs are no longer known."""


class RunPairs:
    def __init__(self, reader: Reader, identity: Callable[[Name], Name]) -> None:
        self._identity = identity
        self._read = cache(lambda job, name: reader.edge(Node("dataset", *name), Node("job", *job)))
        self._write = cache(lambda job, name: reader.edge(Node("job", *job), Node("dataset", *name)))

    def inputs_behind(self, run: PastRun, output: Name) -> FollowedUses:
        return self._follow(output, run.outputs, run.inputs, lambda write, read: self._feeds(run, read, write))

    def outputs_from(self, run: PastRun, source: Name) -> FollowedUses:
        return self._follow(source, run.inputs, run.outputs, lambda read, write: self._feeds(run, read, write))

    def _follow(
        self, start: Name, near: Iterable[Use], far: tuple[Use, ...], is_paired: Callable[[Name, Name], bool | None]
    ) -> FollowedUses:
        """Also goes on through a dataset that is on both sides, as one statement may write what the next one reads."""
        spellings: dict[Name, list[Name]] = {}
        for use in near:
            spellings.setdefault(self._identity(use.dataset), []).append(use.dataset)
        pending = spellings.pop(self._identity(start), [])
        if not pending:
            return FollowedUses(far)
        left, is_doubtful = {use.dataset for use in far}, False
        for name in pending:
            for other in sorted(left):
                if (verdict := is_paired(name, other)) is not False:
                    left.remove(other)
                    is_doubtful |= verdict is None
                    pending += spellings.pop(self._identity(other), [])
        return FollowedUses(tuple(use for use in far if use.dataset not in left), is_doubtful)

    def _feeds(self, run: PastRun, source: Name, output: Name) -> bool | None:
        """Returns None where there is reason for doubt, and nothing to settle it."""
        if not run.job:
            return True
        write: EdgeRecord | None = self._write(run.job, output)
        if not write:
            return None if len(run.inputs) > 1 and len(run.outputs) > 1 else True
        if not write.has_pairs:
            return True
        read: EdgeRecord | None = self._read(run.job, source)
        # `fed_by` lists only the reads that are still observed.
        if not read or read.event_time is None:
            return None if len(run.outputs) > 1 else True
        if read.feeds(write):
            return True
        if write.run_id == run.run_id:
            return False
        return None if len(run.inputs) > 1 or len(run.outputs) > 1 else True
