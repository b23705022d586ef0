"""`streamlineage late`."""

import click

from streamlineage.cli.browse import owners
from streamlineage.cli.decisions import print_blind_spots
from streamlineage.cli.options import format_option, option, with_settings
from streamlineage.cli.output import print_json_lines, print_table, printable
from streamlineage.cli.sources import SOURCE, from_option, open_graph
from streamlineage.cli.views import named, short_time
from streamlineage.decisions.late.answer import late as find_late
from streamlineage.decisions.late.wording import describe_cause
from streamlineage.decisions.past import MOMENT, time_of
from streamlineage.decisions.results import LateDataset, RootCause
from streamlineage.health.status.processor import measure_processor
from streamlineage.records.times import now_micros
from streamlineage.settings import Settings

_MOST_LISTED = 50


@click.command(short_help="Print the datasets that are late, under their root causes.")
@option("--at", metavar="TIME", help=f"What was late then: {MOMENT}.  [default: now]")
@from_option
@format_option("table", "json", "jsonl")
@with_settings(*SOURCE, "max_lag")
def late(settings: Settings, at: str | None, files: tuple[str, ...], format: str) -> None:
    """Print the datasets that are overdue, failed to load or were built from old data, under their root causes.

    While no worker runs, or the workers are more than --max-lag behind, it says so and judges nothing.
    """
    processor = None if files else measure_processor(settings.cluster, settings.max_lag)
    graph = open_graph(settings, files, runs=True)
    answer = find_late(graph, now_micros(), None if at is None else time_of(graph.reader, at), processor)
    if format == "json":
        print_json_lines([answer])
        return
    if format == "jsonl":
        print_json_lines(answer["rows"])
    elif not answer["rows"]:
        click.echo("Nothing is known to be late." if answer["subject"]["at"] else "Lateness cannot be judged just now.")
    else:
        for number, cause in enumerate(answer["rows"]):
            click.echo("\n" * bool(number), nl=False)
            _print_cause(cause)
    print_blind_spots(answer["blind_spots"], format)


def _print_cause(cause: RootCause) -> None:
    click.secho(printable(describe_cause(cause, named, str)), bold=True)
    for label, text in ("error" if cause["kind"] == "failed" else "why", cause["error"]), ("owners", owners(cause)):
        if text := _first_line(text):
            click.echo(f"  {label}: {printable(text)}")
    rows, more = cause["datasets"][:_MOST_LISTED], len(cause["datasets"][_MOST_LISTED:])
    print_table(
        ["status", "dataset", "last updated", "owners", "remarks"],
        ([row["status"], named(row), short_time(row["last_updated"]), owners(row), _remarks(row)] for row in rows),
        indent="  ",
    )
    if more:
        click.echo(f"  and {more:,} more: --format json has them all")


def _remarks(row: LateDataset) -> str:
    said = []
    if row["status"] == "overdue":
        said.append(f"since {short_time(row['due_at'])}, by its {row['judged_by']}")
    if input := row["because_of"]:
        said.append(f"{'built from' if row['status'] == 'stale' else 'held up by'} {input['name']}")
        said.append(_first_line(row["error"]))
    return "; ".join(filter(None, said))


def _first_line(text: str | None) -> str:
    return "".join((text or "").strip().splitlines()[:1])
