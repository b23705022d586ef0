"""Who wrote and read each dataset, and when, from one pass over the runs.

The graph knows only the present, so a trace walks the runs themselves. Symlinks are one dataset at all times. A rename
is not: until it happens, the two names hold different data. So it counts as a run that reads the former name.

Times stay in the records' one spelling, which sorts as they do.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from operator import attrgetter
from sys import intern
from typing import Any, NamedTuple, TypeVar

from streamlineage.decisions.naming import Naming
from streamlineage.records.decoded import Name, Record, name_of
from streamlineage.records.outcomes import outcome_of
from streamlineage.records.structs import Outcome

T = TypeVar("T")
_BEGAN, _AVAILABLE = attrgetter("began"), attrgetter("available")


class Use(NamedTuple):
    dataset: Name
    version: str | None = None
    row_count: int | None = None
    operation: str | None = None
    failed_checks: tuple[str, ...] = ()


class PastRun(NamedTuple):
    """As little of a run as a trace needs: there may be a million."""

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
        """It neither updated its outputs nor failed to."""
        return self.outcome in ("skipped", "moved_nothing")

    @property
    def key(self) -> tuple[object, ...]:
        return (self.job, self.run_id) if self.job else (self.began, self.inputs, self.outputs)


class History:
    earliest: str | None = None
    _naming: Naming

    def __init__(self, datasets: Iterable[Record], runs: Iterable[Record]) -> None:
        self._prepare(Naming(datasets))
        for record in runs:
            run = self._add_record(record)
            self.earliest = min(self.earliest or run.began, run.began)
        for name in self._naming.renames:
            self._add_renames_without_run(name)
        for index in self._reads, self._attempts, self._bare_failures:
            for found in index.values():
                found.sort(key=_in_order)
        for found in *self._writes.values(), *self._versions.values():
            found.sort(key=_as_written)

    def _prepare(self, naming: Naming) -> None:
        self.identity = naming.identity
        self._naming = naming
        self._shared: dict[Any, Any] = {}
        self._writes: defaultdict[Name, list[PastRun]] = defaultdict(list)
        self._versions: defaultdict[tuple[Name, str], list[PastRun]] = defaultdict(list)
        self._reads: defaultdict[Name, list[PastRun]] = defaultdict(list)
        self._attempts: defaultdict[Name, list[PastRun]] = defaultdict(list)
        self._bare_failures: defaultdict[Name | None, list[PastRun]] = defaultdict(list)
        self._streams: defaultdict[Name, list[PastRun]] = defaultdict(list)
        self._version_reads: defaultdict[tuple[Name, str], list[PastRun]] = defaultdict(list)
        self._checked: set[Name] = set()
        """The datasets that failed a reader's check."""
        self._claimed: set[tuple[str, Name, Name]] = set()
        """The renames that a run made."""

    def use_of(self, uses: Iterable[Use], name: Name) -> Use | None:
        return next((use for use in uses if self.identity(use.dataset) == self.identity(name)), None)

    def wrote_or_tried(self, name: Name, run_id: str) -> list[PastRun]:
        """Runs that named it as an output: at least the newest few, and those with this id."""
        return [*self._writes_of(name), *self._attempts.get(self.identity(name), ())]

    def former_names(self, name: Name) -> list[Name]:
        """The name itself, then those that were renamed to it, however indirectly."""
        names = [name]
        for each in names:
            names += sorted(
                {former for _, former in self._naming.renames.get(self.identity(each), ())}.difference(names)
            )
        return names

    def name_at(self, name: Name, time: str) -> Name:
        """What the dataset was called then, if it had not yet got this name."""
        seen = set()
        while name not in seen and not self.writer_at(name, time):
            seen.add(name)
            later = [rename for rename in self._naming.renames.get(self.identity(name), ()) if rename[0] > time]
            name = min(later)[1] if later else name
        return name

    def writer_at(self, name: Name, time: str, reader: PastRun | None = None) -> PastRun | None:
        """The last write until then, unless the name was dropped or renamed away after it."""
        writes = self._writes_of(name)
        end = bisect_right(writes, time, key=_AVAILABLE)
        run = next((run for run in reversed(writes[max(0, end - 2) : end]) if run is not reader), None)
        if run and any(run.ended < gone < time for gone in self._naming.ends.get(self.identity(name), ())):
            return None
        written = run and self.use_of(run.outputs, name)
        return None if run and written and self._naming.has_left(name, written.dataset, run.ended) else run

    def next_writer(self, name: Name, writer: PastRun) -> PastRun | None:
        following = self._next_write(name, writer)
        return self.writer_at(name, following) if following else None

    def source_of(self, reader: PastRun, use: Use, time: str | None = None) -> tuple[PastRun | None, str]:
        """The run whose output this read saw, and whether that is known by `version` or by `time`."""
        time = time or reader.began
        same = self._versions.get((self.identity(use.dataset), use.version or ""), ())
        if others := [run for run in same if run is not reader]:
            # A label such as `latest` is given again and again.
            return others[max(0, bisect_right(others, time, key=_AVAILABLE) - 1)], "version"
        return self.writer_at(use.dataset, time, reader), "time"

    def consumers(self, writer: PastRun | None, name: Name) -> Iterator[tuple[PastRun, Use, str]]:
        """The runs that saw this write or, with None, no write."""
        return self._consumers(writer, name)

    def _consumers(self, writer: PastRun | None, name: Name) -> Iterator[tuple[PastRun, Use, str]]:
        reads = self._reads.get(self.identity(name), [])
        if writer:
            # Apart from streams and reads of its version, only a run that began before the next write can have seen it.
            following = self._next_write(name, writer)
            last = bisect_right(reads, following, key=_BEGAN) if following else None
            version = (self.use_of(writer.outputs, name) or Use(name)).version or ""
            candidates = [
                *reads[bisect_left(reads, writer.available, key=_BEGAN) : last],
                *self._streams.get(self.identity(name), ()),
                *self._version_reads.get((self.identity(name), version), ()),
            ]
            reads = sorted({run.key: run for run in candidates}.values(), key=_in_order)
        for run in reads.copy():
            if run is not writer and (use := self.use_of(run.inputs, name)):
                source, matched_by = self.source_of(run, use)
                if source is writer or (writer and _flows_into(writer, run)):
                    yield run, use, matched_by

    def failures(self, name: Name, writer: PastRun | None, until: str) -> list[PastRun]:
        """Runs that should have replaced that write by then. A failed run often names no output, so its job counts."""
        found = []
        for runs in (
            self._attempts.get(self.identity(name), []),
            self._bare_failures.get(writer.job, []) if writer else [],
        ):
            first = bisect_right(runs, writer.began, key=_BEGAN) if writer else 0
            found += runs[first : bisect_left(runs, until, key=_BEGAN)]
        return sorted(found, key=_BEGAN, reverse=True)

    def failed_checks(self, name: Name, writer: PastRun | None, until: str) -> list[str]:
        """Those that this write failed, whoever ran them and however much later. For a source, those until then."""
        written = writer and self.use_of(writer.outputs, name)
        failed = set(written.failed_checks if written else ())
        if self.identity(name) in self._checked:
            for run, use, _ in self._consumers(writer, name):
                failed.update(use.failed_checks if writer or run.began <= until else ())
        return sorted(failed)

    def written_during(self, reader: PastRun, name: Name) -> bool:
        writes = self._writes_of(name)
        first, last = (bisect_right(writes, time, key=_AVAILABLE) for time in (reader.began, reader.ended))
        return any(run is not reader for run in writes[first:last])

    def _writes_of(self, name: Name) -> list[PastRun]:
        return self._writes.get(self.identity(name), [])

    def _next_write(self, name: Name, writer: PastRun) -> str | None:
        writes = self._writes_of(name)
        following = bisect_right(writes, writer.available, key=_AVAILABLE)
        return writes[following].available if following < len(writes) else None

    def _add_record(self, record: Record) -> PastRun:
        run = self._with_former_names(self._slim(record))
        self._add(run)
        return run

    def _add_renames_without_run(self, name: Name) -> None:
        for time, former in set(self._naming.renames[name]):
            if (time, former, name) not in self._claimed:
                renamed = Use(name, None, None, "RENAME")
                self._add(PastRun(None, None, "COMPLETE", time, time, time, (Use(former),), (renamed,)))

    def _slim(self, run: Record) -> PastRun:
        began, ended = run["timeline"][0]["event_time"], run["timeline"][-1]["event_time"]
        began, evidence = run["started_at"] or began, run["evidence_time"] or ""
        return PastRun(
            self._share(name_of(run["job"])),
            run["run_id"],
            intern(run["state"]),
            began,
            ended,
            began if evidence and run["streaming"] else ended if evidence == ended else evidence,
            self._uses(run["inputs"]),
            self._uses(run["outputs"]),
            run["started_at"] is not None,
            run["streaming"],
            run["conflicting_outcomes"],
            self._share(run["job_type"]),
            self._share(run["code_version"]),
            run["error"],
            self._share(outcome_of(run)),
            self._share(run["outcome_reason"]),
        )

    def _uses(self, uses: Iterable[Record]) -> tuple[Use, ...]:
        slim = tuple(
            Use(
                self._share(name_of(use)),
                use["version"],
                use["row_count"],
                use["operation"],
                tuple(use["failed_checks"]),
            )
            for use in uses
        )
        return slim if any(use.version or use.row_count for use in slim) else self._share(slim)

    def _share(self, value: T) -> T:
        return self._shared.setdefault(value, value)  # type: ignore[no-any-return]

    def _with_former_names(self, run: PastRun) -> PastRun:
        """A dataset keeps only the newest rename from each name, so an earlier run takes the first one after it."""
        for output in run.outputs:
            if output.operation == "RENAME" and run.available:
                name = self.identity(output.dataset)
                if later := [rename for rename in self._naming.renames.get(name, ()) if rename[0] >= run.began]:
                    time, former = min(later)
                    if time <= run.ended:
                        self._claimed.add((time, former, name))
                    if not self.use_of(run.inputs, former):
                        run = run._replace(inputs=(*run.inputs, Use(former)))
        return run

    def _add(self, run: PastRun) -> None:
        if run.outcome == "skipped":
            return
        for name, use in {self.identity(use.dataset): use for use in run.inputs}.items():
            self._file(self._reads[name], run, _in_order)
            if run.streaming:
                self._streams[name].append(run)
            if use.version:
                self._version_reads[name, use.version].append(run)
            if use.failed_checks:
                self._checked.add(name)
        if run.is_idle:
            return
        for name, use in {self.identity(use.dataset): use for use in run.outputs}.items():
            if not run.available:
                self._file(self._attempts[name], run, _in_order)
                continue
            self._file(self._writes[name], run, _as_written)
            if use.version:
                self._file(self._versions[name, use.version], run, _as_written)
        if not run.outputs and run.outcome == "failed":
            self._file(self._bare_failures[run.job], run, _in_order)

    @staticmethod
    def _file(runs: list[PastRun], run: PastRun, order: Callable[[PastRun], Any]) -> None:
        """They are sorted once all are in."""
        runs.append(run)


def _in_order(run: PastRun) -> tuple[object, ...]:
    return run.began, run.run_id or "", run.job or (), None if run.job else run.key


def _as_written(run: PastRun) -> tuple[object, ...]:
    return run.available, run.run_id or "", run.job or (), None if run.job else run.key


def _flows_into(writer: PastRun, reader: PastRun) -> bool:
    """A stream reads all that is written while it is open."""
    return (
        reader.streaming
        and reader.began <= writer.available
        and (reader.state == "RUNNING" or writer.available <= reader.ended)
    )
