"""Which jobs and comparisons a question about drift means. The command and the API share it."""

from collections.abc import Collection, Iterable, Mapping
from datetime import timedelta

from streamlineage.errors import StreamlineageError
from streamlineage.graph.search import require_namespace
from streamlineage.health.choosing import find_job
from streamlineage.health.drift import DRIFT, Comparison
from streamlineage.health.survey import JobFacts
from streamlineage.reading.naming.names import Names, matches
from streamlineage.records.decoded import Name
from streamlineage.records.times import EARLIEST, MICROSECOND, format_time

NO_DECLARATION = "nothing to compare: no job here has a declaration; `streamlineage harvest` makes them"
NOT_COMPARED = {
    "never_ran": "declared, but never seen to complete a run",
    "side_unreported": "with declared reads or writes, of which the runs report none",
    "side_undeclared": "with observed reads or writes, of which none is declared",
}


def chosen_jobs(
    jobs: Mapping[Name, JobFacts], given: Collection[str], namespace: str | None, names: Names
) -> dict[Name, JobFacts]:
    """A name that fits nothing is an error, or a slip would pass every check."""
    require_namespace(namespace, {space for space, _ in jobs}, "job")
    within = [name for name in jobs if namespace in (None, name[0])]
    chosen: list[Name] = []
    for text in given:
        chosen += [name for name in within if matches(text, name)] or [find_job(jobs, text, namespace, names)]
    return {name: jobs[name] for name in (chosen if given else within)}


def require_methods(jobs: Mapping[Name, JobFacts], methods: Collection[str]) -> None:
    known = {method for job in jobs.values() for declared in job.declared.values() for method in declared}
    for method in methods:
        if method not in known:
            there_are = ", ".join(sorted(known)) or "none"
            raise StreamlineageError(f"these jobs declare nothing by the method {method} (their methods: {there_are})")


def wanted_rows(
    compared: Iterable[Comparison], kinds: Collection[str], dormant_for: timedelta | None, now: int
) -> list[Comparison]:
    rows = [row for row in compared if row.kind in (kinds or DRIFT)]
    if dormant_for is None:
        return rows
    since = format_time(max(EARLIEST, now - dormant_for // MICROSECOND))
    return [row for row in rows if not (row.kind == "dormant" and row.last_ran and row.last_ran.time > since)]
