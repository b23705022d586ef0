"""The command that compares declarations with runs."""

import sys
from collections.abc import Collection
from datetime import timedelta
from typing import get_args

import click

from streamlineage.cli.decisions import AFFECTED_STATUS
from streamlineage.cli.options import Length, format_option, option, with_settings
from streamlineage.cli.output import counted, note, print_json_lines, print_table
from streamlineage.cli.sources import SOURCE, for_source, from_option, open_reader
from streamlineage.cli.views import short_time
from streamlineage.errors import StreamlineageError
from streamlineage.health.drift.comparison import DRIFT, DriftKind, EdgeComparison
from streamlineage.health.drift.selection import NO_DECLARATION, NOT_COMPARED, compare_jobs, wanted_rows
from streamlineage.reading.naming.names import Names
from streamlineage.records.times import now_micros
from streamlineage.settings import Settings


@click.command(short_help="Print where declarations and runs disagree.")
@click.argument("given", metavar="[JOB]...", nargs=-1)
@option("--namespace", metavar="TEXT", help="Look only at the jobs of this namespace.")
@option(
    "--kind",
    "kinds",
    type=click.Choice(get_args(DriftKind)),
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

    A job, namespace or method that fits nothing is an error, so that a slip cannot pass for a clean result. So is
    --fail-on-drift when no chosen job has a declaration.
    """
    settings = for_source(settings, files)
    reader = open_reader(settings, files, ["edges", "runs", "datasets", "jobs"])
    compared = compare_jobs(reader, given, namespace, methods, Names(settings.names))
    if fail_on_drift and not compared:
        raise StreamlineageError(NO_DECLARATION)
    rows = wanted_rows(compared, kinds, dormant_for, now_micros())
    if format != "table":
        print_json_lines(row.as_json() for row in rows)
    elif rows:
        print_table(["job", "kind", "side", "dataset", "declared by", "last ran", "detail"], map(_cells, rows))
    if format == "table" or not any(row.kind in (*DRIFT, "agreed") for row in compared):
        _summarise(compared, rows, kinds)
    if fail_on_drift and any(row.kind != "agreed" for row in rows):
        sys.exit(AFFECTED_STATUS)


def _cells(row: EdgeComparison) -> list[str]:
    last_ran = short_time(row.last_ran.time if row.last_ran else None)
    return ["/".join(row.job), row.kind, row.side, "/".join(row.dataset), ", ".join(row.methods), last_ran, row.detail]


def _summarise(compared: list[EdgeComparison], listed: list[EdgeComparison], kinds: Collection[str]) -> None:
    def jobs_with(*wanted: str) -> int:
        return len({row.job for row in compared if row.kind in wanted})

    if not compared:
        note(NO_DECLARATION)
        return
    found = ", ".join(f"{sum(row.kind == kind for row in listed):,} {kind}" for kind in kinds or DRIFT)
    note(f"compared {counted(jobs_with(*DRIFT, 'agreed'), 'job')}: {found}")
    for kind, meaning in NOT_COMPARED.items():
        if kind not in kinds and (count := jobs_with(kind)):
            note(f"not compared: {counted(count, 'job')} {meaning} (--kind {kind})")
