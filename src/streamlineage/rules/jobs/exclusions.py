"""Keeps what must not count in a job's lineage: retractions, denials, roster removals and input filters.

Each can be undone, so runs and declarations are stored whole, and filtered as they are read.
"""

from msgspec import Struct

from streamlineage.records import structs
from streamlineage.records.decoded import Name
from streamlineage.records.times import NEVER, format_time
from streamlineage.rules import limits
from streamlineage.rules.edges.retractions import Retractions
from streamlineage.rules.events.signals import (
    Denials,
    ExclusionSignal,
    InputFilter,
    JobUnlisted,
    RetractionSignal,
    Unretirement,
)
from streamlineage.rules.limits import TooLargeError
from streamlineage.rules.runs.input_filters import within
from streamlineage.rules.runs.lineage import RunLineage
from streamlineage.rules.storage.entries import encode


class Exclusions(Struct, omit_defaults=True, gc=False):
    """The newest exclusion of each kind that one job has been sent."""

    rosters: dict[str, tuple[int, int, str]] = {}
    """The revision, time and site of the newest signal from each roster."""
    input_filter: InputFilter | None = None
    retractions: dict[bytes, RetractionSignal] = {}
    """The newest retraction, or undoing of one, for each subject."""
    denials: Denials | None = None
    unretired: int = NEVER
    """Retirements up to this time are undone."""

    @property
    def unlisted(self) -> int:
        """The time up to which runs do not count because a roster no longer lists the job, or NEVER."""
        return max((until for _, until, _ in self.rosters.values()), default=NEVER)

    def in_force(self) -> list[RetractionSignal]:
        """Returns the retractions and denials that are in force."""
        kept = [self.retractions[key] for key in sorted(self.retractions) if not self.retractions[key].is_undone]
        return kept + (self.denials.denied if self.denials else [])

    def add(self, signal: ExclusionSignal) -> bool:
        """Merges a signal in. Returns True if that may change what counts."""
        before = self._effect()
        if isinstance(signal, JobUnlisted):
            offered = signal.revision, signal.until, signal.site
            self.rosters[signal.roster] = max(offered, self.rosters.get(signal.roster, offered))
        elif isinstance(signal, InputFilter):
            self.input_filter = max(signal, self.input_filter or signal, key=_recency)
        elif isinstance(signal, Denials):
            self.denials = max(signal, self.denials or signal, key=_recency)
        elif isinstance(signal, Unretirement):
            self.unretired = max(self.unretired, signal.time)
        else:
            key = encode(signal.subject)
            self.retractions[key] = max(signal, self.retractions.get(key, signal), key=_recency)
        if (count := len(self.retractions) + len(self.denials.denied if self.denials else ())) > limits.RETRACTIONS:
            raise TooLargeError("retractions and denials of the job", count, limits.RETRACTIONS)
        return self._effect() != before

    def view(self, lineage: RunLineage) -> RunLineage | None:
        """Returns the part of a run's lineage that counts, or None if none does. It is the same object if all does."""
        for _, until, site in self.rosters.values():
            if lineage.time <= until and not (site and lineage.site and site != lineage.site):
                return None
        lineage = within(self.input_filter, lineage)
        if (self.retractions or self.denials) and (lineage.inputs or lineage.outputs):
            return self.at(lineage.time).of_run(lineage)
        return lineage

    def at(self, time: int, method: str | None = None) -> Retractions:
        """Returns the retractions that apply to a run or a declaration of that time.

        Denials do not apply to the method `manual`, since the person can edit those declarations.
        """
        in_force = self.in_force() if method != "manual" else [each for each in self.in_force() if not _denies(each)]
        return Retractions((each.subject for each in in_force), time)

    def voids_runs(self) -> bool:
        return any(_kind(each) == "void" for each in self.in_force())

    def records(self) -> list[structs.Retraction]:
        return list(map(_record, self.in_force()))

    def _effect(self) -> object:
        input_filter = self.input_filter and (self.input_filter.include, self.input_filter.exclude)
        unlisted = {listing[1:] for listing in self.rosters.values()}
        return unlisted, input_filter, [each.subject for each in self.in_force()], self.unretired


def _recency(signal: InputFilter | Denials | RetractionSignal) -> tuple[int, object]:
    return signal.time, (signal.include, signal.exclude) if isinstance(signal, InputFilter) else encode(signal)


def _denies(retraction: RetractionSignal) -> bool:
    return bool(retraction.subject.read or retraction.subject.write)


def _kind(retraction: RetractionSignal) -> str:
    return "deny" if _denies(retraction) else "forget" if retraction.subject.dataset else "void"


def _record(retraction: RetractionSignal) -> structs.Retraction:
    subject = retraction.subject
    return structs.Retraction(
        kind=_kind(retraction),
        event_time=format_time(retraction.time),
        by=retraction.by,
        reason=retraction.reason,
        run_id=subject.run_id,
        producer=subject.producer,
        since=None if subject.since is None else format_time(subject.since),
        until=None if subject.until is None else format_time(subject.until),
        dataset=_named(subject.dataset),
        read=_named(subject.read),
        write=_named(subject.write),
        column=subject.column,
        source_column=subject.source_column,
    )


def _named(name: Name | None) -> structs.Named | None:
    return structs.Named(namespace=name[0], name=name[1]) if name else None
