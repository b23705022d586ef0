"""Reports: what a job's events tell the datasets that they name. They merge by maximum, so a repeat is harmless."""

import orjson
from msgspec import Struct

from streamlineage.records.decoded import Name
from streamlineage.records.times import NEVER
from streamlineage.rules.events.observation import COMPLETE, RUNNING, Observation, author_of
from streamlineage.rules.metadata.merging import READER, WRITER, Metadata, only_checks
from streamlineage.rules.runs.merging import MergedRun
from streamlineage.rules.stamps import DAY, day_of, stamp_of

_READINGS_REMEMBERED = 200_000
_NOTHING: Metadata = {}


class DatasetReport(Struct, array_like=True, omit_defaults=True, gc=False):
    """What one event or run tells one dataset."""

    dataset: Name
    metadata: list[tuple[str, int, Metadata]] = []
    """Each item is an author, a stamp, and the metadata given then."""
    written: int = NEVER
    dropped: int = NEVER
    renamed_from: list[Name] = []
    """The names that were renamed to this one, at the time `written`."""
    renamed_to: tuple[int, Name] | None = None
    event_time: int | None = None
    """Set where the report is a dataset event of its own."""
    references: int | None = None
    """The change in how many edges and column records name the dataset, or None if that was not counted.

    It is the one field that adds up.
    """
    is_linked: bool = False
    """The name was given as a symlink."""
    is_bookkeeping: bool = False
    """Whether it carries only a reference count or a symlink, and so gives the name no record."""
    provisional: tuple[str, int, int] | None = None
    """Marks a provisional write, by its run, revision and evidence time. It replaces that run's earlier reports."""
    erasure: tuple[int, bool] | None = None
    """The time at which a person erased the dataset, and whether this undoes that."""
    forgotten: int = NEVER
    """In a backup or a rebuild, the drop after which the dataset was forgotten."""


class Reports(dict[Name, DatasetReport]):
    """Reports under construction, by dataset. Looking one up creates it."""

    def __missing__(self, dataset: Name) -> DatasetReport:
        report = self[dataset] = DatasetReport(dataset)
        return report

    def add_metadata(self, dataset: Name, author: str, stamp: int, values: Metadata) -> None:
        """Adds metadata to a dataset's report, and a report for each name that the metadata gives as a symlink."""
        report = self[dataset]
        metadata, report.is_bookkeeping = report.metadata, False
        for name in values:
            if name.startswith("symlinks "):
                link = tuple(orjson.loads(name.removeprefix("symlinks ")))
                self.setdefault(link, DatasetReport(link, is_bookkeeping=True)).is_linked = True
        for name in values:
            if name.startswith("checks"):
                # The latest check wins, whoever made it.
                checks = only_checks(values)
                metadata.append((WRITER, stamp, checks))
                values = {name: value for name, value in values.items() if name not in checks}
                break
        if values:
            metadata.append((author, stamp, values))

    def rename(self, former: Name, dataset: Name, time: int) -> None:
        self[dataset].renamed_from.append(former)
        self[dataset].written = max(time, self[dataset].written)
        self[former].renamed_to = max((time, dataset), self[former].renamed_to or (time, dataset))


class Reporter:
    """Makes the reports of a job's events.

    It remembers the reads and symlinks that it has reported, only to leave out repeats, so forgetting is always safe.
    """

    def __init__(self) -> None:
        self._readings: dict[int, int] = {}

    def forget(self) -> None:
        """Forgets what was reported. Call it whenever reports may not have been delivered."""
        self._readings.clear()

    def reports(
        self, events: list[Observation], run: MergedRun | None, again: bool = False
    ) -> list[tuple[int, DatasetReport]]:
        """Returns the reports of one job event, or of events of one run, each with the index of its event.

        `again` includes the reads that were reported before.
        """
        stamps = sorted([(stamp_of(event.time, event.rank), place) for place, event in enumerate(events)])
        by_event = [Reports() for _ in events]
        # Each event reports for itself, so that history has a schema from the moment at which it was first given.
        named: set[Name] = set()
        for stamp, place in reversed(stamps):
            event, reports = events[place], by_event[place]
            author = author_of(event, WRITER)
            for dataset in *event.outputs, *event.drops:
                values = event.output_metadata.get(dataset, _NOTHING)
                if event.is_revocable and not (values := only_checks(values)):
                    continue
                if values or dataset not in named:
                    named.add(dataset)
                    reports.add_metadata(dataset, author, stamp, values)
        for stamp, place in stamps:
            self._add_reads(by_event[place], events[place], stamp, again)
            if (hints := events[place].hints) and hints.is_snapshot and events[place].rank in (RUNNING, COMPLETE):
                for dataset in events[place].outputs:
                    by_event[place][dataset].written = events[place].time
        if run and (time := run.completed_time()) != NEVER and not (run.hints and run.hints.is_revocable):
            reports = by_event[stamps[-1][1]]
            for dataset in run.outputs:
                reports[dataset].written = max(time, reports[dataset].written)
            for dataset, dropped in run.drops.items():
                reports[dataset].dropped = dropped
            for former, dataset in run.renames:
                reports.rename(former, dataset, time)
        placed = []
        for place, reports in enumerate(by_event):
            for report in reports.values():
                report.references = 0
                if not (report.is_bookkeeping and self._repeats_link(report)):
                    placed.append((place, report))
        return placed

    def _repeats_link(self, report: DatasetReport) -> bool:
        reading = hash((report.dataset, "link"))
        is_known = reading in self._readings
        self._remember(reading, 0, _NOTHING)
        return is_known and report == DatasetReport(report.dataset, references=0, is_linked=True, is_bookkeeping=True)

    def _add_reads(self, reports: Reports, event: Observation, stamp: int, again: bool) -> None:
        author = author_of(event, READER)
        # A read must be reported if it is on a later day, or at an earlier time on the same day.
        rank = stamp - stamp % DAY * 2 + DAY - 1
        for dataset in event.inputs:
            if event.hints and dataset in event.hints.temporary:
                continue
            values = event.input_metadata.get(dataset, _NOTHING)
            if author != READER:
                reports.add_metadata(dataset, author, stamp, values)
            elif self._readings.get(reading := hash((dataset, *values.items())), rank - 1) < rank:
                self._remember(reading, rank, values)
                self._report_read(reports, dataset, stamp, values)
            elif again:
                self._report_read(reports, dataset, stamp, values)

    def _remember(self, reading: int, rank: int, values: Metadata) -> None:
        """Remembers a read that has only a schema and symlinks, so that it is reported daily.

        Any other is reported each time.
        """
        if all(name == "schema" or name.startswith("symlinks ") for name in values):
            if len(self._readings) >= _READINGS_REMEMBERED:
                self._readings.clear()
            self._readings[reading] = rank

    @staticmethod
    def _report_read(reports: Reports, dataset: Name, stamp: int, values: Metadata) -> None:
        symlinks = {name: value for name, value in values.items() if name.startswith("symlinks ")}
        reports.add_metadata(dataset, READER, day_of(stamp) * DAY, symlinks)
        reports.add_metadata(
            dataset, READER, stamp, {name: value for name, value in values.items() if name not in symlinks}
        )
