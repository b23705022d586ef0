"""The command that holds declarations against runs."""

import sys
from collections.abc import Collection, Mapping
from datetime import timedelta
from typing import get_args

import click

from streamlineage.cli.decisions import AFFECTED_STATUS
from streamlineage.cli.options import Length, format_option, option, with_settings
from streamlineage.cli.output import counted, note, print_json_lines, print_table
from streamlineage.cli.sources import SOURCE, from_option, open_records
from streamlineage.cli.views import short_time
from streamlineage.errors import StreamlineageError
from streamlineage.graph.search import require_namespace
from streamlineage.health.drift import DRIFT, Comparison, Kind, compare
from streamlineage.health.retirement import find_job
from streamlineage.health.survey import JobFacts, survey_datasets, survey_jobs
from streamlineage.reading.names import Names, matches
from streamlineage.records.tags import PII
from streamlineage.records.times import EARLIEST, MICROSECOND, format_time, now_micros
from streamlineage.rules.observation import Name
from streamlineage.settings import Settings

_NO_DECLARATION = "nothing to compare: no job here has a declaration; `streamlineage harvest` makes them"
_NOT_COMPARED = {
    "never_ran": "declared, but never seen to complete a run",
    "side_unreported": "with declared reads or writes, of which the runs report none",
    "side_undeclared": "with observed reads or writes, of which none is declared",
}


@click.command(short_help="Print where declarations and runs disagree.")
@click.argument("given", metavar="[JOB]...", nargs=-1)
@option("--namespace", metavar="TEXT", help="Look only at the jobs of this namespace.")
@option(
    "--kind",
    "kinds",
    type=click.Choice(get_args(Kind)),
    multiple=True,
    help="List this kind. May be repeated.  [default: dormant, undeclared]",
)
@option(
    "--method", "methods", metavar="TEXT", multiple=True, help="Count only this method's declarations, such as sql."
)
@option("--dormant-for", type=Length(), help="Leave out dormant branches that ran within this time, such as 7d.")
@option("--fail-on-drift", is_flag=True, help=f"Exit with {AFFECTED_STATUS} if anything is listed.")
@from_option
@format_option()
@with_settings(*SOURCE)
def drift(
    settings: Settings,
    given: tuple[str, ...],
    namespace: str | None,
    kinds: tuple[str, ...],
    methods: tuple[str, ...],
    dormant_for: timedelta | None,
    fail_on_drift: bool,
    files: tuple[str, ...],
    format: str,
) -> None:
    """Print each job's dormant branches, and its undeclared reads and writes.

    A dormant branch is declared and not observed. JOB is a name, NAMESPACE/NAME, or a pattern such as 'shop.*'.
    """
    records = open_records(settings, files, ["edges", "runs", "datasets"])
    jobs = _chosen(survey_jobs(records("edges"), (), records("runs")), given, namespace, Names(settings.names))
    _require_methods(jobs, methods)
    compared = sorted(compare(jobs, survey_datasets(records("datasets"), PII), methods))
    if fail_on_drift and not compared:
        raise StreamlineageError(_NO_DECLARATION)
    rows = [row for row in compared if row.kind in (kinds or DRIFT)]
    if dormant_for is not None:
        since = format_time(max(EARLIEST, now_micros() - dormant_for // MICROSECOND))
        rows = [row for row in rows if not (row.kind == "dormant" and row.last_ran and row.last_ran.time > since)]
    if format != "table":
        print_json_lines(row.as_json() for row in rows)
    elif rows:
        print_table(["job", "kind", "side", "dataset", "declared by", "last ran", "detail"], map(_cells, rows))
    if format == "table" or not any(row.kind in (*DRIFT, "agreed") for row in compared):
        _summarise(compared, rows, kinds)
    if fail_on_drift and any(row.kind != "agreed" for row in rows):
        sys.exit(AFFECTED_STATUS)


def _chosen(
    jobs: Mapping[Name, JobFacts], given: Collection[str], namespace: str | None, names: Names
) -> dict[Name, JobFacts]:
    """A name that fits nothing is an error, or a slip would pass every check."""
    require_namespace(namespace, {space for space, _ in jobs}, "job")
    within = [name for name in jobs if namespace in (None, name[0])]
    chosen: list[Name] = []
    for text in given:
        chosen += [name for name in within if matches(text, name)] or [find_job(jobs, text, namespace, names)]
    return {name: jobs[name] for name in (chosen if given else within)}


def _require_methods(jobs: Mapping[Name, JobFacts], methods: Collection[str]) -> None:
    known = {method for job in jobs.values() for declared in job.declared.values() for method in declared}
    for method in methods:
        if method not in known:
            there_are = ", ".join(sorted(known)) or "none"
            raise StreamlineageError(f"these jobs declare nothing by the method {method} (their methods: {there_are})")


def _cells(row: Comparison) -> list[str]:
    last_ran = short_time(row.last_ran.time if row.last_ran else None)
    return ["/".join(row.job), row.kind, row.side, "/".join(row.dataset), ", ".join(row.methods), last_ran, row.detail]


def _summarise(compared: list[Comparison], listed: list[Comparison], kinds: Collection[str]) -> None:
    def jobs_with(*wanted: str) -> int:
        return len({row.job for row in compared if row.kind in wanted})

    if not compared:
        note(_NO_DECLARATION)
        return
    found = ", ".join(f"{sum(row.kind == kind for row in listed):,} {kind}" for kind in kinds or DRIFT)
    note(f"compared {counted(jobs_with(*DRIFT, 'agreed'), 'job')}: {found}")
    for kind, meaning in _NOT_COMPARED.items():
        if kind not in kinds and (count := jobs_with(kind)):
            note(f"not compared: {counted(count, 'job')} {meaning} (--kind {kind})")
