"""Who wrote and read each dataset, and when. It fetches only the runs that a question turns on.

The graph knows only the present, so a trace walks the runs themselves. Symlinks are one dataset at all times. A rename
is not: until it happens, the two names hold different data. So it counts as a run that reads the former name.

Times stay in the records' one spelling, which sorts as they do.
"""

from collections.abc import Iterable, Iterator
from heapq import merge
from itertools import groupby, islice
from operator import attrgetter, itemgetter
from typing import NamedTuple

from streamlineage.decisions.naming import Naming
from streamlineage.decisions.results import MatchedBy
from streamlineage.errors import StreamlineageError
from streamlineage.readmodel.reader import Reader
from streamlineage.readmodel.records import UseFlag, UseKind
from streamlineage.records.decoded import Name, Record, name_of
from streamlineage.records.structs import Outcome
from streamlineage.records.times import LATEST, NEVER, format_time, micros

_NEWEST_NAMED = 10
"""More than a trace shows of the failures, or suggests for an unknown run."""


class Use(NamedTuple):
    """An input or an output of a run."""

    dataset: Name
    version: str | None = None
    row_count: int | None = None
    operation: str | None = None
    failed_checks: tuple[str, ...] = ()


class PastRun(NamedTuple):
    """What a trace needs of a run."""

    job: Name | None
    """None for a rename that was reported without a run."""
    run_id: str | None
    state: str
    began: str
    """Its first event, which stands for the time of its reads."""
    ended: str
    """Its last event."""
    available: str
    """From when its outputs can be read. Empty if it is no evidence of a write."""
    inputs: tuple[Use, ...]
    outputs: tuple[Use, ...]
    has_start: bool = True
    streaming: bool = False
    conflicting_outcomes: bool = False
    job_type: str | None = None
    code_version: str | None = None
    error: str | None = None
    outcome: Outcome | None = None
    outcome_reason: str | None = None

    @property
    def is_idle(self) -> bool:
        """Whether it neither updated its outputs nor failed to."""
        return self.outcome in ("skipped", "moved_nothing")

    @property
    def key(self) -> tuple[object, ...]:
        return (self.job, self.run_id) if self.job else (self.began, self.inputs, self.outputs)


class History:
    """Looks runs up for one trace. Past `most_fetched` runs and their datasets, it raises StreamlineageError."""

    def __init__(self, reader: Reader, most_fetched: float = float("inf")) -> None:
        self._reader, self._left_to_fetch = reader, most_fetched
        self._naming = Naming(reader)
        self.identity = self._naming.identity
        self._runs: dict[int, PastRun | None] = {}
        self._renames: dict[Name, list[PastRun]] = {}

    @property
    def reader(self) -> Reader:
        return self._reader

    @property
    def earliest(self) -> str | None:
        """When the oldest retained run began. For a role that sees few runs, this takes a pass over them."""
        return None if (time := self._reader.first_run_time()) is None else format_time(time)

    def use_of(self, uses: Iterable[Use], name: Name) -> Use | None:
        return next((use for use in uses if self.identity(use.dataset) == self.identity(name)), None)

    def wrote_or_tried(self, name: Name, run_id: str) -> list[PastRun]:
        """The newest few runs that named it as an output, and those with this id."""
        found: list[PastRun] = []
        for kind in UseKind.WRITE, UseKind.ATTEMPT:
            found += islice(self._using(name, kind, newest_first=True), _NEWEST_NAMED)
            found += self._using(name, kind, run_id=run_id)
        return list({run.key: run for run in found}.values())

    def former_names(self, name: Name) -> list[Name]:
        """The name itself, then those that were renamed to it, however indirectly."""
        names = [name]
        for each in names:
            names += sorted({former for _, former in self._naming.of(each).renames}.difference(names))
        return names

    def name_at(self, name: Name, time: str) -> Name:
        """What the dataset was called then, if it had not yet got this name."""
        seen = set()
        while name not in seen and not self.writer_at(name, time):
            seen.add(name)
            later = [rename for rename in self._naming.of(name).renames if rename[0] > time]
            name = min(later)[1] if later else name
        return name

    def writer_at(self, name: Name, time: str, reader: PastRun | None = None) -> PastRun | None:
        """The last write until then other than the reader's own, unless the name was dropped or renamed since."""
        run = _first_but(reader, self._using(name, UseKind.WRITE, until=micros(time), newest_first=True))
        if not run or any(run.ended < gone < time for gone in self._naming.of(name).ends):
            return None
        written = self.use_of(run.outputs, name)
        return None if written and self._naming.has_left(name, written.dataset, run.ended) else run

    def next_writer(self, name: Name, writer: PastRun) -> PastRun | None:
        following = self._next_write(name, writer)
        return self.writer_at(name, following) if following else None

    def source_of(self, reader: PastRun, use: Use, time: str | None = None) -> tuple[PastRun | None, MatchedBy]:
        """The run whose output this read saw, and whether that is known by `version` or by `time`."""
        time, name, version = time or reader.began, use.dataset, use.version
        if version:
            # A label such as `latest` is given again and again.
            earlier = self._using(name, UseKind.WRITE, until=micros(time), newest_first=True, version=version)
            if run := _first_but(reader, earlier) or _first_but(
                reader, self._using(name, UseKind.WRITE, version=version)
            ):
                return run, "version"
        return self.writer_at(name, time, reader), "time"

    def consumers(
        self, writer: PastRun | None, name: Name, flag: UseFlag | None = None
    ) -> Iterator[tuple[PastRun, Use, MatchedBy]]:
        """The runs that saw this write or, with None, no write. Each comes with its use, and how that was matched."""
        reads: Iterable[PastRun] = self._using(name, UseKind.READ, flag=flag)
        if writer:
            # Apart from streams and reads of its version, only a run that began before the next write can have seen it.
            following = self._next_write(name, writer)
            since, until = micros(writer.available), micros(following) if following else LATEST
            found = [*self._using(name, UseKind.READ, since, until, flag=flag)]
            found += self._using(name, UseKind.READ, flag=UseFlag.STREAMING)
            if version := (self.use_of(writer.outputs, name) or Use(name)).version:
                found += self._using(name, UseKind.READ, version=version, flag=flag)
            reads = sorted({run.key: run for run in found}.values(), key=_in_order)
        for run in reads:
            if run is not writer and (use := self.use_of(run.inputs, name)):
                source, matched_by = self.source_of(run, use)
                if source is writer or (writer and _flows_into(writer, run)):
                    yield run, use, matched_by

    def failures(self, name: Name, writer: PastRun | None, until: str) -> list[PastRun]:
        """The newest runs that should have replaced that write by then.

        A failed run often names no output, so those of the writer's job count too.
        """
        bounds = micros(writer.began) + 1 if writer else NEVER, micros(until) - 1
        found = _newest_few(self._using(name, UseKind.ATTEMPT, *bounds, newest_first=True))
        if writer and writer.job:
            failed = (self._run(number) for _, number in self._reader.failed_runs(writer.job, *bounds))
            found += _newest_few(run for run in failed if run and not run.outputs)
        return sorted(found, key=attrgetter("began"), reverse=True)

    def failed_checks(self, name: Name, writer: PastRun | None, until: str) -> list[str]:
        """The checks that this write failed, whoever ran them and whenever. For a source, those until then."""
        written = writer and self.use_of(writer.outputs, name)
        failed = set(written.failed_checks if written else ())
        for run, use, _ in self.consumers(writer, name, UseFlag.FAILED_CHECK):
            failed.update(use.failed_checks if writer or run.began <= until else ())
        return sorted(failed)

    def written_during(self, reader: PastRun, name: Name) -> bool:
        return bool(
            _first_but(reader, self._using(name, UseKind.WRITE, micros(reader.began) + 1, micros(reader.ended)))
        )

    def _next_write(self, name: Name, writer: PastRun) -> str | None:
        return next((run.available for run in self._using(name, UseKind.WRITE, micros(writer.available) + 1)), None)

    def _using(
        self,
        name: Name,
        kind: UseKind,
        since: int = NEVER,
        until: int = LATEST,
        *,
        newest_first: bool = False,
        version: str | None = None,
        flag: UseFlag | None = None,
        run_id: str | None = None,
    ) -> Iterator[PastRun]:
        """The runs that used the dataset so, under any spelling and in order. Renames are among them."""
        listed: list[Iterable[tuple[int, int | PastRun]]] = [
            self._reader.uses(
                each, kind, since, until, newest_first=newest_first, version=version, flag=flag, run_id=run_id
            )
            for each in self._naming.of(name).spellings
        ]
        if flag in (None, UseFlag.STREAMING) and not (version or run_id):
            renames = ((micros(run.began), run) for run in self._unlisted_renames(name, kind))
            if within := [each for each in renames if since <= each[0] <= until]:
                listed.append(sorted(within, key=itemgetter(0), reverse=newest_first))
        in_order = merge(*listed, key=itemgetter(0), reverse=newest_first) if listed[1:] else listed[0]
        for _, tied in groupby(in_order, itemgetter(0)):
            runs = {run.key: run for _, each in tied if (run := each if isinstance(each, PastRun) else self._run(each))}
            for run in sorted(runs.values(), key=_tie_break, reverse=newest_first):
                # A role may see the run, and not that it named this dataset.
                use = self.use_of(run.inputs if kind is UseKind.READ else run.outputs, name)
                if use and version in (None, use.version):
                    yield run

    def _unlisted_renames(self, name: Name, kind: UseKind) -> list[PastRun]:
        """The renames that the index lacks: as a read of the former name, or as a write without a run."""
        if kind is UseKind.READ:
            return [run for new in self._naming.of(name).successors for run in self._renames_to(new)]
        return [run for run in self._renames_to(name) if not run.job] if kind is UseKind.WRITE else []

    def _renames_to(self, name: Name) -> list[PastRun]:
        renames, name = self._naming.of(name).renames, self.identity(name)
        if renames and name not in self._renames:
            runs = self._renames[name] = list(self._using(name, UseKind.WRITE, flag=UseFlag.RENAME))
            made = {rename for run in runs if (rename := self._rename_by(run, name)) and rename[0] <= run.ended}
            runs += [
                PastRun(None, None, "COMPLETE", time, time, time, (Use(former),), (Use(name, None, None, "RENAME"),))
                for time, former in renames - made
            ]
        return self._renames.get(name, [])

    def _rename_by(self, run: PastRun, name: Name) -> tuple[str, Name] | None:
        """The rename that a run made.

        Only the newest from each name is kept, so it is the first after the run began.
        """
        return min((rename for rename in self._naming.of(name).renames if rename[0] >= run.began), default=None)

    def _run(self, number: int) -> PastRun | None:
        if number not in self._runs:
            record = self._reader.run(number)
            self._runs[number] = run = None if record is None else self._with_former_names(_past_run(record))
            self._left_to_fetch -= 1 + len(run.inputs) + len(run.outputs) if run else 0
            if self._left_to_fetch < 0:
                raise StreamlineageError(
                    "this trace covers too many runs for one request: lower `depth`, or use `streamlineage trace`"
                )
        return self._runs[number]

    def _with_former_names(self, run: PastRun) -> PastRun:
        """The run, with the former name of each dataset that it renamed as one more input."""
        for output in run.outputs:
            rename = output.operation == "RENAME" and run.available and self._rename_by(run, output.dataset)
            if rename and not self.use_of(run.inputs, rename[1]):
                run = run._replace(inputs=(*run.inputs, Use(rename[1])))
        return run


def _past_run(run: Record) -> PastRun:
    began, ended = run["started_at"] or run["timeline"][0]["event_time"], run["timeline"][-1]["event_time"]
    inputs, outputs = (
        tuple(
            Use(name_of(use), use["version"], use["row_count"], use["operation"], tuple(use["failed_checks"]))
            for use in run[side]
        )
        for side in ("inputs", "outputs")
    )
    return PastRun(
        name_of(run["job"]),
        run["run_id"],
        run["state"],
        began,
        ended,
        began if run["evidence_time"] and run["streaming"] else run["evidence_time"] or "",
        inputs,
        outputs,
        run["started_at"] is not None,
        run["streaming"],
        run["conflicting_outcomes"],
        run["job_type"],
        run["code_version"],
        run["error"],
        run["outcome"],
        run["outcome_reason"],
    )


def _first_but(excluded: PastRun | None, runs: Iterable[PastRun]) -> PastRun | None:
    return next((run for run in runs if run is not excluded), None)


def _newest_few(newest_first: Iterable[PastRun]) -> list[PastRun]:
    """In order, the runs of the newest few moments."""
    moments = islice(groupby(newest_first, attrgetter("began")), _NEWEST_NAMED)
    return sorted((run for _, tied in moments for run in tied), key=_in_order)


def _in_order(run: PastRun) -> tuple[object, ...]:
    """A sort key for reads and attempts: by when they began."""
    return run.began, *_tie_break(run)


def _tie_break(run: PastRun) -> tuple[object, ...]:
    return run.run_id or "", run.job or (), None if run.job else run.key


def _flows_into(writer: PastRun, reader: PastRun) -> bool:
    """Whether the reader is a stream that was open at the write. It reads all that is written meanwhile."""
    return (
        reader.streaming
        and reader.began <= writer.available
        and (reader.state == "RUNNING" or writer.available <= reader.ended)
    )
