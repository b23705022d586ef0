"""Chooses what a rebuild carries over: what the state knows and the input no longer says."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress

from msgspec.msgpack import Decoder
from msgspec.structs import replace

from streamlineage.processor.rebuilding.renaming import Renaming
from streamlineage.processor.rebuilding.respelling import Respelling
from streamlineage.processor.rebuilding.scratch import DiskTable
from streamlineage.reading.problems import UnreadableError
from streamlineage.reading.settled import has_settled_names
from streamlineage.records.decoded import Name
from streamlineage.records.keys import encode_key
from streamlineage.records.times import LATEST, NEVER
from streamlineage.rules.datasets.reports import DatasetReport
from streamlineage.rules.dumping import FoldItem, ItemGroup
from streamlineage.rules.events.observation import Observation
from streamlineage.rules.events.signals import Denials, JobSignal, JobSummary, RetractionSignal, Unretirement
from streamlineage.rules.limits import TooLargeError
from streamlineage.rules.stamps import stamp_of, time_of
from streamlineage.rules.storage.entries import encode

_Seen = tuple[int, Name | None, list[Name], list[Name]]
"""An event's stamp, its job under the new rules, and its inputs and outputs under the old."""
_seen_decoder = Decoder(_Seen)


class CarryOver:
    """Decides which dumped items a rebuild must keep. Call `note` for each event of the input, then `of_group`."""

    def __init__(self, renaming: Renaming, index: DiskTable) -> None:
        self.renaming = renaming
        self.carried: Counter[str] = Counter()
        """How many runs, jobs and datasets had something carried."""
        self.still_joined: set[tuple[str, Name]] = set()
        """The type and name of each job or dataset that the new rules split, but whose old state was carried whole."""
        self._respelling = Respelling(renaming)
        self._index = index
        self._first_seen: dict[tuple[bool, Name], int] = {}
        self._corrected: set[tuple[Name, bool]] = set()
        self._count = 0
        self._last_run: tuple[Name, Name | None] | None = None
        """The old and the new job of the last run that was carried."""

    def note(self, payload: bytes | None, record_time: int) -> None:
        """Notes an event that the input still holds, so that what it says is not carried over too."""
        with suppress(UnreadableError, TooLargeError):
            event = self.renaming.old_reader.read(payload, record_time, [])
            if isinstance(event, Observation) and payload:
                job = self.renaming.learn_job(event, payload, record_time)
                self._note_times(True, [event.job], event.time)
                self._note_times(False, [*event.inputs, *event.outputs, *event.drops], event.time)
                self._corrected.update(_taken_back(event))
                if event.run_id:
                    self._count += 1
                    seen = stamp_of(event.time, event.rank), job, list(event.inputs), list(event.outputs)
                    self._index[_run_key(event.job, event.run_id) + b"%d" % self._count] = encode(seen)
            elif (
                isinstance(event, list)
                and isinstance(report := event[0], DatasetReport)
                and report.event_time is not None
            ):
                self._note_times(False, [report.dataset], report.event_time)

    def of_group(self, group: ItemGroup) -> list[FoldItem]:
        """Returns the items of a group that must be carried over, under their new names."""
        kind = "job" if group.is_job else "dataset"
        items = self._of_run(group, group.run_id) if group.run_id else list(self._of_subject(group))
        if items:
            self.carried["run" if group.run_id else kind] += 1
        return items

    def of_settled(self, payload: bytes | None, record_time: int) -> list[FoldItem]:
        """Renames the items of an event that has the old graph's names, and that the old graph had yet to apply."""
        found = []
        for item in self.as_it_was_read(payload, record_time):
            jobs: Sequence[Name | None] = [None]
            if isinstance(item, Observation | JobSignal):
                jobs = self._jobs_of(item.job) if any(_taken_back(item)) else [self.renaming.job(item.job)]
            found += [new for job in jobs for new in self._respelling.items(item, job)]
        return found

    def as_it_was_read(self, payload: bytes | None, record_time: int) -> list[FoldItem]:
        with suppress(UnreadableError, TooLargeError):
            read = self.renaming.plain_reader.read(payload, record_time, [])
            return read if isinstance(read, list) else [read] if read else []
        return []

    def would_miss(self, payload: bytes, record_time: int) -> bool:
        """Whether a retraction, read under the new rules, would miss the job or dataset that it was about."""
        renaming = self.renaming
        return has_settled_names(payload) or any(
            renaming.outcomes(name, is_job)
            not in ([], [renaming.new_names.job(name) if is_job else renaming.new_names.dataset(name)])
            for item in self.as_it_was_read(payload, record_time)
            for name, is_job in _taken_back(item)
        )

    def parts_corrected_names(self) -> bool:
        """Whether the new rules part a name in a denial or a plain retirement from that in the runs."""
        return any(self.renaming.is_parted(*each) for each in self._corrected)

    def _jobs_of(self, old: Name) -> Sequence[Name | None]:
        return self.renaming.outcomes(old, True) or [self.renaming.job(old)]

    def _of_run(self, group: ItemGroup, run_id: str) -> list[FoldItem]:
        old, events = group.subject, [item for item in group.items if isinstance(item, Observation)]
        seen = [_seen_decoder.decode(value) for _, value in self._index.under(_run_key(old, run_id))]
        if seen and _is_covered(events, seen):
            return []
        known = {job for _, job, _, _ in seen if job}
        is_parted = not known and self.renaming.is_parted(old, True)
        if is_parted and not group.counts:
            # Left behind by the newer runs, it would come to decide a job of its own.
            return []
        is_internal = any(event.is_internal for event in events)
        job = min(known) if known else old if is_internal else self.renaming.job(old, events[-1] if events else None)
        if not is_internal:
            self._last_run = old, job
        if is_parted:
            self.still_joined.add(("job", old))
        for event in events if group.counts else ():
            parted = (name for name in (*event.inputs, *event.outputs) if self.renaming.is_parted(name, False))
            self.still_joined.update(("dataset", name) for name in parted)
        return [respelled for item in group.items for respelled in self._respelling.items(item, job)]

    def _of_subject(self, group: ItemGroup) -> Iterator[FoldItem]:
        """Yields the items of a job or a dataset, other than runs, that must be carried over.

        Folding one twice is harmless, so it is left out only if the input may now put it elsewhere.
        """
        old, is_job, renaming = group.subject, group.is_job, self.renaming
        is_parted = renaming.is_parted(old, is_job)
        until = self._first_seen.get((is_job, old), LATEST) if is_parted or renaming.reads_otherwise else LATEST
        job = renaming.job(old) if is_job else None
        if is_job and self._last_run and self._last_run[0] == old and not is_parted:
            job = self._last_run[1]
        for item in group.items:
            # What a person took back holds for each job that this one becomes.
            jobs = self._jobs_of(old) if is_parted else [job]
            if isinstance(item, RetractionSignal | Denials | Unretirement):
                yield from (new for each in jobs for new in self._respelling.items(item, each))
                continue
            if isinstance(item, JobSummary) and item.retired >= until:
                retirement = JobSummary(old, [], NEVER, NEVER, item.retired, NEVER, (NEVER, []))
                yield from (new for each in jobs for new in self._respelling.items(retirement, each))
            if older := item if until == LATEST else _before(item, until):
                if is_parted:
                    self.still_joined.add(("job" if is_job else "dataset", old))
                yield from self._respelling.items(older, job)

    def _note_times(self, is_job: bool, names: list[Name], time: int) -> None:
        for name in names:
            if time < self._first_seen.get((is_job, name), LATEST):
                self._first_seen[is_job, name] = time


def _taken_back(item: FoldItem) -> Iterator[tuple[Name, bool]]:
    """Lists the names that a retirement, a retraction or a denial is about, each with whether it is a job's."""
    if isinstance(item, DatasetReport) and item.erasure:
        yield item.dataset, False
    if not isinstance(item, Observation):
        return
    if item.retires:
        yield item.job, True
    for signal in item.hints.signals if item.hints else ():
        for each in signal.denied if isinstance(signal, Denials) else [signal]:
            if isinstance(each, RetractionSignal | Unretirement):
                yield each.job, True
            if isinstance(each, RetractionSignal):
                datasets = each.subject.dataset, each.subject.read, each.subject.write
                yield from ((name, False) for name in datasets if name)


def _is_covered(events: list[Observation], seen: list[_Seen]) -> bool:
    """Whether the input still holds all the events and datasets of a dumped run."""
    stamps = {stamp for stamp, _, _, _ in seen}
    inputs, outputs = {name for each in seen for name in each[2]}, {name for each in seen for name in each[3]}
    times = set(map(time_of, stamps))
    return all(
        (event.time in times if event.hinted().is_expired else stamp_of(event.time, event.rank) in stamps)
        and inputs >= event.inputs.keys()
        and outputs >= event.outputs.keys()
        for event in events
    )


def _before(item: FoldItem, until: int) -> FoldItem | None:
    """Returns the part of an item that is older than `until`, the time of the input's first event on its subject."""

    def older(time: int) -> int:
        return time if time < until else NEVER

    if isinstance(item, Observation):
        return item if item.time < until else None
    if not isinstance(item, JobSummary | DatasetReport):
        return item
    metadata = [each for each in item.metadata if time_of(each[1]) < until]
    if isinstance(item, JobSummary):
        times = older(item.active), older(item.completed), older(item.retired)
        gaps = item.gaps if item.gaps[0] < until else (NEVER, [])
        return JobSummary(item.job, metadata, *times, item.forgotten, gaps) if metadata or max(times) != NEVER else None
    written, dropped = older(item.written), older(item.dropped)
    renamed_to = item.renamed_to if item.renamed_to and item.renamed_to[0] < until else None
    report = replace(item, metadata=metadata, written=written, dropped=dropped, renamed_to=renamed_to)
    report.renamed_from = item.renamed_from if written != NEVER else []
    return report if metadata or renamed_to or item.erasure or max(written, dropped) != NEVER else None


def _run_key(job: Name, run_id: str) -> bytes:
    return encode_key(*job, run_id)
