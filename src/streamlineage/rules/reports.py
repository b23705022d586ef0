"""What a job's events tell the datasets that they name. Reports merge by maximum, so sending one again is harmless."""

import orjson
from msgspec import Struct

from streamlineage.records.decoded import Name
from streamlineage.records.times import NEVER
from streamlineage.rules.observation import COMPLETE, RUNNING, Observation, voice_of
from streamlineage.rules.runs import Run
from streamlineage.rules.stamps import DAY, day_of, stamp_of
from streamlineage.rules.statements import READER, WRITER, Statements, only_checks

_READINGS_REMEMBERED = 200_000
_NOTHING: Statements = {}


class Report(Struct, array_like=True, omit_defaults=True, gc=False):
    dataset: Name
    said: list[tuple[str, int, Statements]] = []
    """Voice, stamp and statements."""
    written: int = NEVER
    dropped: int = NEVER
    renamed_from: list[Name] = []
    """At the time of `written`."""
    renamed_to: tuple[int, Name] | None = None
    event_time: int | None = None
    """Set where the report is a dataset event of its own."""
    mentions: int | None = None
    """How many more edges and column records name the dataset: the one field that adds up. None if nobody counted."""
    is_linked: bool = False
    """The name was given as a symlink."""
    is_aside: bool = False
    """It tells only of mentions or of a link, and so gives the name no record."""
    claim: tuple[str, int, int] | None = None
    """A revocable run, a revision and its evidence time. The report replaces that run's earlier ones."""
    erasure: tuple[int, bool] | None = None
    """When a person removed the dataset or, with True, undid that."""
    forgotten: int = NEVER
    """In a backup or a rebuild, the drop after which the dataset was forgotten."""


class Reports(dict[Name, Report]):
    def __missing__(self, dataset: Name) -> Report:
        report = self[dataset] = Report(dataset)
        return report

    def say(self, dataset: Name, voice: str, stamp: int, statements: Statements) -> None:
        report = self[dataset]
        said, report.is_aside = report.said, False
        for name in statements:
            if name.startswith("symlinks "):
                link = tuple(orjson.loads(name.removeprefix("symlinks ")))
                self.setdefault(link, Report(link, is_aside=True)).is_linked = True
        for name in statements:
            if name.startswith("checks"):
                # The latest check stands, whoever made it.
                checks = only_checks(statements)
                said.append((WRITER, stamp, checks))
                statements = {name: value for name, value in statements.items() if name not in checks}
                break
        if statements:
            said.append((voice, stamp, statements))

    def rename(self, former: Name, dataset: Name, time: int) -> None:
        self[dataset].renamed_from.append(former)
        self[dataset].written = max(time, self[dataset].written)
        self[former].renamed_to = max((time, dataset), self[former].renamed_to or (time, dataset))


class Reporter:
    """Remembers the reads and links that it has reported, only to spare the repeats. Forgetting is always safe."""

    def __init__(self) -> None:
        self._readings: dict[int, int] = {}

    def forget(self) -> None:
        """Call it whenever reports that it gave may not have been delivered."""
        self._readings.clear()

    def reports(self, events: list[Observation], run: Run | None, again: bool = False) -> list[tuple[int, Report]]:
        """Each with the place in `events` of the one that would give it again. `again` spares no repeat of a read."""
        stamps = sorted([(stamp_of(event.time, event.rank), place) for place, event in enumerate(events)])
        by_event = [Reports() for _ in events]
        # A run's events mostly repeat each other, and of a writer's only the newest time counts.
        said: dict[Name, tuple[str, Statements]] = {}
        for stamp, place in reversed(stamps):
            event, reports = events[place], by_event[place]
            voice = voice_of(event, WRITER)
            for dataset in *event.outputs, *event.drops:
                statements = event.said_of_outputs.get(dataset, _NOTHING)
                if event.is_revocable and not (statements := only_checks(statements)):
                    continue
                if dataset not in said or (statements and said[dataset] != (voice, statements)):
                    said[dataset] = voice, statements
                    reports.say(dataset, voice, stamp, statements)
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
        placed = [(place, report) for place, reports in enumerate(by_event) for report in reports.values()]
        for _, report in placed:
            report.mentions = 0
        return [(place, report) for place, report in placed if not (report.is_aside and self._repeats_link(report))]

    def _repeats_link(self, report: Report) -> bool:
        reading = hash((report.dataset, "link"))
        is_known = reading in self._readings
        self._remember(reading, 0, _NOTHING)
        return is_known and report == Report(report.dataset, mentions=0, is_linked=True, is_aside=True)

    def _add_reads(self, reports: Reports, event: Observation, stamp: int, again: bool) -> None:
        voice = voice_of(event, READER)
        # A later day is news, and so is an earlier time on the same day.
        rank = stamp - stamp % DAY * 2 + DAY - 1
        for dataset in event.inputs:
            if event.hints and dataset in event.hints.temporary:
                continue
            statements = event.said_of_inputs.get(dataset, _NOTHING)
            if voice != READER:
                reports.say(dataset, voice, stamp, statements)
            elif self._readings.get(reading := hash((dataset, *statements.items())), rank - 1) < rank:
                self._remember(reading, rank, statements)
                self._report_read(reports, dataset, stamp, statements)
            elif again:
                self._report_read(reports, dataset, stamp, statements)

    def _remember(self, reading: int, rank: int, statements: Statements) -> None:
        """Schemas and symlinks come with every read, and are reported daily. Anything else is reported each time."""
        if all(name == "schema" or name.startswith("symlinks ") for name in statements):
            if len(self._readings) >= _READINGS_REMEMBERED:
                self._readings.clear()
            self._readings[reading] = rank

    @staticmethod
    def _report_read(reports: Reports, dataset: Name, stamp: int, statements: Statements) -> None:
        symlinks = {name: value for name, value in statements.items() if name.startswith("symlinks ")}
        reports.say(dataset, READER, day_of(stamp) * DAY, symlinks)
        reports.say(dataset, READER, stamp, {name: value for name, value in statements.items() if name not in symlinks})
