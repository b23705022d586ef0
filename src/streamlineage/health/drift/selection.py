"""Which jobs and comparisons a question about drift means. The command and the API share it."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from datetime import timedelta
from itertools import chain

from streamlineage.errors import StreamlineageError
from streamlineage.graph.search import require_namespace
from streamlineage.health.drift.comparison import DRIFT, EdgeComparison, compare
from streamlineage.health.jobs.choosing import find_job
from streamlineage.health.jobs.summaries import JobOverview, summarise_datasets, summarise_jobs
from streamlineage.reading.naming.names import Names, matches
from streamlineage.readmodel.reader import Reader
from streamlineage.records.decoded import Name, Record
from streamlineage.records.tags import PII
from streamlineage.records.times import EARLIEST, MICROSECOND, format_time

_MARKS = b'"renamed_at"', b'"EPHEMERAL"'
NO_DECLARATION = "nothing to compare: no job here has a declaration; `streamlineage harvest` makes them"
NOT_COMPARED = {
    "never_ran": "declared, but never seen to complete a run",
    "side_unreported": "with declared reads or writes, of which the runs report none",
    "side_undeclared": "with observed reads or writes, of which none is declared",
}


def compare_jobs(
    reader: Reader, given: Collection[str], namespace: str | None, methods: Collection[str], names: Names
) -> list[EdgeComparison]:
    """In order, the comparisons of the jobs that `given` names, or of all. Only jobs with declarations are read."""
    chosen = reader.jobs_with_declarations()
    if given or namespace is not None:
        chosen &= _chosen_jobs({(job.namespace, job.name) for job in reader.nodes("job")}, given, namespace, names)

    def records(topic: str, jobs: Iterable[Name]) -> Iterator[Record]:
        return (record for job in jobs for record in reader.records_of_job(topic, job))

    jobs = summarise_jobs(records("edges", chosen), (), ())
    _require_methods(jobs, methods)
    # Drift needs only the datasets that have other names, or are never stored.
    datasets = summarise_datasets(chain(*(reader.records("datasets", mark) for mark in _MARKS)) if jobs else (), PII)
    # Runs only say more of an edge that is declared and not observed.
    unobserved = {row.job for row in compare(jobs, datasets, methods) if row.methods and row.kind != "agreed"}
    jobs |= summarise_jobs(records("edges", unobserved), (), records("runs", unobserved))
    return sorted(compare(jobs, datasets, methods))


def wanted_rows(
    compared: Iterable[EdgeComparison], kinds: Collection[str], dormant_for: timedelta | None, now: int
) -> list[EdgeComparison]:
    rows = [row for row in compared if row.kind in (kinds or DRIFT)]
    if dormant_for is None:
        return rows
    since = format_time(max(EARLIEST, now - dormant_for // MICROSECOND))
    return [row for row in rows if not (row.kind == "dormant" and row.last_ran and row.last_ran.time > since)]


def _chosen_jobs(jobs: Collection[Name], given: Collection[str], namespace: str | None, names: Names) -> set[Name]:
    """The jobs that the names and patterns mean.

    One that fits nothing is an error, or a slip would pass every check.
    """
    require_namespace(namespace, {space for space, _ in jobs}, "job")
    within = [name for name in jobs if namespace in (None, name[0])]
    chosen: list[Name] = []
    for text in given:
        chosen += [name for name in within if matches(text, name)] or [find_job(jobs, text, namespace, names)]
    return set(chosen if given else within)


def _require_methods(jobs: Mapping[Name, JobOverview], methods: Collection[str]) -> None:
    known = {method for job in jobs.values() for declared in job.uses.declared.values() for method in declared}
    for method in methods:
        if method not in known:
            there_are = ", ".join(sorted(known)) or "none"
            raise StreamlineageError(f"these jobs declare nothing by the method {method} (their methods: {there_are})")
