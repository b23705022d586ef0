"""The command that says what is missing from the graph."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import click

from streamlineage.cli.options import format_option, option, with_settings
from streamlineage.cli.output import note, print_json_lines, print_table
from streamlineage.cli.reconcile import SourceFlags, build_source, source_options
from streamlineage.cli.sources import SOURCE, for_source, from_option, open_reader
from streamlineage.health.coverage.checks import CHECKS, CoverageRow
from streamlineage.health.coverage.expected_jobs import read_expected_jobs
from streamlineage.health.coverage.measurement import measure
from streamlineage.reading.naming.names import Names, matches
from streamlineage.records.decoded import Record, job_and_dataset
from streamlineage.records.keys import GRAPH
from streamlineage.records.tags import TagFilter
from streamlineage.records.times import now_micros
from streamlineage.settings import Settings

_MOST_NAMED = 10

tag_option = option(
    "--tag", default="pii", show_default=True, metavar="KEY[=VALUE]", help="For the coverage check tagged_columns."
)
expected_jobs_option = option(
    "--expected-jobs",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="The jobs that should report: CSV, JSON Lines, or one name a line.",
)


@click.command(short_help="Print what is missing from the graph.")
@expected_jobs_option
@source_options
@option("--check", "checks", type=click.Choice(list(CHECKS)), multiple=True, help="Only this one, with every name.")
@tag_option
@from_option
@format_option()
@with_settings(*SOURCE, "run_retention")
def coverage(
    settings: Settings,
    source_flags: SourceFlags,
    expected_jobs: Path | None,
    checks: tuple[str, ...],
    tag: str,
    files: tuple[str, ...],
    format: str,
) -> None:
    """Print what is missing from the graph, by namespace and producer, with the names behind each figure."""
    wanted = TagFilter.parse(tag)
    ignored = settings.names.ignore_jobs
    settings = for_source(settings, files)
    ignored = tuple(dict.fromkeys((*ignored, *settings.names.ignore_jobs)))
    expected = read_expected_jobs(expected_jobs, Names(settings.names)) if expected_jobs else set()
    if scheduler := build_source(settings, source_flags, retained_only=not files):
        expected.update(scheduler.jobs(now_micros()))
    reader = open_reader(settings, files, GRAPH)
    measured = measure(reader, now_micros(), expected, wanted).coverage
    rows = [row for row in measured.rows if not checks or row.check in checks]
    if format != "table":
        print_json_lines(row.as_json() for row in rows)
    elif rows:
        _print_tables(rows, most_named=None if checks else _MOST_NAMED)
    else:
        note("nothing to check yet")
    if ignored:
        _note_ignored_jobs(ignored, reader.records("edges"))
    if format == "table" and not expected:
        note("jobs that never reported cannot be seen here: give --expected-jobs, --expected-runs or --airflow-url")


def _note_ignored_jobs(patterns: Sequence[str], edges: Iterable[Record]) -> None:
    note(f"ignore_jobs leaves out {', '.join(patterns)}, which cuts any path through those jobs")
    jobs = {job_and_dataset(edge)[0] for edge in edges}
    if left := sorted("/".join(job) for job in jobs if any(matches(pattern, job) for pattern in patterns)):
        more = f" and {len(left) - _MOST_NAMED:,} more" if left[_MOST_NAMED:] else ""
        note(f"these keep their old edges until `streamlineage rebuild`: {', '.join(left[:_MOST_NAMED])}{more}")


def _print_tables(rows: list[CoverageRow], most_named: int | None) -> None:
    # Rounded down, so that 100% means that nothing is missing.
    print_table(
        ["check", "namespace", "producer", "checked", "missing", "covered"],
        ([*row[:5], f"{100 * (row.checked - row.missing) // row.checked}%"] for row in rows),
    )
    gaps = []
    for row in rows:
        shown = list(row.gaps.items())[:most_named]
        if more := len(row.gaps) - len(shown):
            shown.append((f"and {more:,} more", f"--check {row.check} lists them all"))
        gaps += [[*row[:3], *gap] for gap in shown]
    if gaps:
        click.echo()
        print_table(["check", "namespace", "producer", "name", "problem"], gaps)
