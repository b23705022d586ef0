"""`impact`, `trace`, `copies` and `unused`, and how a decision is printed."""

import sys
from collections.abc import Callable, Mapping, Sequence
from datetime import timedelta
from typing import Any

import click

from streamlineage.cli.browse import ago, owners
from streamlineage.cli.options import Length, format_option, option, with_settings
from streamlineage.cli.output import counted, note, print_json_lines, print_table, printable
from streamlineage.cli.remote import ask_server, server_option
from streamlineage.cli.sources import SOURCE, from_option, open_graph
from streamlineage.cli.traverse import (
    active_within_option,
    at_option,
    column_option,
    exclude_option,
    namespace_option,
    stale_after_option,
)
from streamlineage.cli.views import named, short_time
from streamlineage.decisions.activity import Activity
from streamlineage.decisions.changed_steps import add_changes
from streamlineage.decisions.copies import copies as find_copies
from streamlineage.decisions.history import History
from streamlineage.decisions.impact import impact as find_impact
from streamlineage.decisions.impact import is_certain
from streamlineage.decisions.past import past_gaps
from streamlineage.decisions.results import Affected, Answer, BlindSpot, Copy, ResultRow, TraceStep, UnusedDataset
from streamlineage.decisions.trace import add_job_gaps, read_moment, traced_name
from streamlineage.decisions.trace import trace as find_trace
from streamlineage.decisions.unused import unused as find_unused
from streamlineage.graph.model import Graph
from streamlineage.health.coverage.measurement import measure
from streamlineage.records.tags import TagFilter
from streamlineage.records.times import now_micros
from streamlineage.settings import Settings

AFFECTED_STATUS = 3
"""The exit status for a finding. It is not 1 or 2, so that a check in CI can tell an answer from a failure."""
_MOST_NAMED = 10
_ENDINGS = {"failed": "FAILED", "skipped": "skipped", "moved_nothing": "moved nothing", None: "not finished"}
_DEEPEST_INDENT = 12

Table = Mapping[str, Callable[[ResultRow], object]]
"""How a decision's rows are shown: each column's title, and its cell for a row."""

_format_option = format_option("table", "json", "jsonl")
skip_runs_option = option("--skip-runs", is_flag=True, help="Be quicker: do not read the runs to look for silent jobs.")


@click.command(short_help="Print who is affected by a change to a dataset or column.")
@click.argument("dataset")
@namespace_option
@column_option
@option(
    "--fail-on",
    type=click.Choice(["certain", "possible"]),
    help=f"Exit with {AFFECTED_STATUS} if anything is known to be affected or, with `possible`, if it may be.",
)
@option("--fail-if-affected", is_flag=True, help="The same as --fail-on possible, unless that flag is given.")
@active_within_option
@exclude_option
@at_option
@stale_after_option
@skip_runs_option
@server_option
@from_option
@_format_option
@with_settings(*SOURCE)
def impact(
    settings: Settings,
    dataset: str,
    namespace: str | None,
    column: str | None,
    fail_on: str | None,
    fail_if_affected: bool,
    active_within: timedelta | None,
    exclude: tuple[str, ...],
    at: str | None,
    stale_after: timedelta,
    skip_runs: bool,
    server: str | None,
    files: tuple[str, ...],
    format: str,
) -> None:
    """Print who is affected by a change to a dataset or column, with their owners and last real use."""
    answer: Answer[Any, Affected]
    if server:
        within = None if active_within is None else f"{active_within.total_seconds():.3f}s"
        asked = {"name": dataset, "namespace": namespace, "column": column, "active_within": within, "exclude": exclude}
        answer = ask_server(server, "impact", asked | {"at": at, "limit": 1000})
        if time := answer["subject"].pop("at", None):
            note(f"as of {time}")
    else:
        graph = open_graph(settings, files, stale_after, runs=not skip_runs, at=at)
        start = graph.find(dataset, namespace, "dataset")
        activity = None if skip_runs or at else activity_in(graph)
        answer = find_impact(graph, start, column, active_within=active_within, activity=activity, exclude=exclude)
        answer["blind_spots"] += past_gaps(graph) if at else []
    has_effects = column is not None or any(row["may_be_affected"] for row in answer["rows"])
    table: Table[Affected] = {
        "type": lambda row: row["type"],
        "name": named,
        **({"effect": _effect} if has_effects else {}),
        "owners": owners,
        "last used": lambda row: ago(row["last_used"]),
    }
    print_answer(answer, table, format, "Nothing is known to be affected.")
    if (fail_on or fail_if_affected) and any(fail_on != "certain" or is_certain(row) for row in answer["rows"]):
        sys.exit(AFFECTED_STATUS)


def _effect(row: Affected) -> str:
    if row["may_be_affected"]:
        return "may be affected"
    remarks = {"INDIRECT": " (indirect)"}
    columns = [
        (column["name"] or "others")
        + (" (maybe)" if column["may_be_affected"] else remarks.get(column["transformation"], ""))
        for column in row["columns"]
    ]
    return ", ".join(columns) or "affected"


@click.command(short_help="Print the runs behind a dataset, back to its sources.")
@click.argument("dataset")
@namespace_option
@option("--at", metavar="TIME", help="The data as it was then: a time, or an age such as 12h.  [default: the newest]")
@option("--run", "run_id", metavar="ID", help="The data as this run wrote it.")
@option("--forward", is_flag=True, help="Print the runs that consumed it instead.")
@option("--depth", type=click.IntRange(min=1), metavar="N", help="The most runs in a chain after the first.")
@from_option
@_format_option
@with_settings(*SOURCE)
def trace(
    settings: Settings,
    dataset: str,
    namespace: str | None,
    at: str | None,
    run_id: str | None,
    forward: bool,
    depth: int | None,
    files: tuple[str, ...],
    format: str,
) -> None:
    """Print the run that wrote a dataset, and those behind its inputs, with failed runs and checks marked."""
    if at is not None and run_id is not None:
        raise click.UsageError("give --at or --run, not both", click.get_current_context())
    time = None if at is None else _moment(at)
    graph = open_graph(settings, files, runs=True, history=True)
    start = traced_name(graph, dataset, namespace)
    history = History(graph.reader)
    answer = find_trace(history, start, at=time, run_id=run_id, forward=forward, depth=depth)
    add_job_gaps(graph, answer)
    add_changes(graph, answer)
    table: Table[TraceStep] = {
        "dataset": lambda row: "  " * min(row["depth"], _DEEPEST_INDENT) + named(row),
        "version": lambda row: row["version"],
        "job": lambda row: row["run"] and named(row["run"]["job"]),
        "run": lambda row: row["run"] and row["run"]["run_id"],
        "last event": lambda row: row["run"] and short_time(row["run"]["last_event_time"]),
        "code": lambda row: row["run"] and row["run"]["code_version"],
        "remarks": lambda row: "; ".join(_remarks(graph, row)),
    }
    print_answer(answer, table, format, "")


def _moment(text: str) -> int:
    try:
        return read_moment(text, now_micros())
    except ValueError as problem:
        raise click.UsageError(f"--at is wrong: {problem}", click.get_current_context()) from None


def _remarks(graph: Graph, row: TraceStep) -> list[str]:
    run = row["run"]
    said: list[str] = [row["relation"]] if row["relation"] in ("source", "read") else []
    if said == ["source"] and graph.edges_into(graph.resolve("dataset", row["namespace"], row["name"])):
        said = ["no write is known by then"]
    if row["operation"] == "RENAME":
        said.append("renamed")
    if row["relation"] == "read" and run and run["outputs"]:
        said[0] += f", to write {', '.join(output['name'] for output in run['outputs'])}"
    if run and run["outcome"] != "succeeded":
        is_aborted = run["state"] == "ABORT"
        why = run["error"] or ("" if is_aborted else run["outcome_reason"]) or ""
        ending = "ABORTED" if is_aborted else _ENDINGS[run["outcome"]]
        said.append(ending + "".join(f": {line}" for line in why.splitlines()[:1]))
    if run and run["conflicting_outcomes"]:
        said.append("reported both FAILURE and success")
    if row["failed_checks"]:
        said.append(f"FAILED CHECK {', '.join(row['failed_checks'])}")
    said += [f"CHANGED {change['kind']} ({change['detail']})" for change in row["changes"]]
    if row["row_count"] is not None:
        said.append(counted(row["row_count"], "row"))
    return [*said, "followed elsewhere"] if row["repeated"] else said


@click.command(short_help="Print everywhere that tagged columns flow.")
@option("--tag", default="pii", show_default=True, metavar="KEY[=VALUE]", help="The tag, on a column or a dataset.")
@stale_after_option
@skip_runs_option
@from_option
@_format_option
@with_settings(*SOURCE)
def copies(
    settings: Settings, tag: str, stale_after: timedelta, skip_runs: bool, files: tuple[str, ...], format: str
) -> None:
    """Print everywhere that tagged columns flow, masked or not."""
    wanted = TagFilter.parse(tag)
    graph = open_graph(settings, files, stale_after, runs=not skip_runs)
    answer = find_copies(graph, wanted, activity=None if skip_runs else activity_in(graph))
    table: Table[Copy] = {
        "relation": lambda row: row["relation"],
        "name": lambda row: ("job " if row["type"] == "job" else "") + named(row),
        "column": lambda row: row["column"],
        "masked": lambda row: {True: "yes", False: "no", None: "unknown" if row["sources"] else ""}[row["masked"]],
        "from": lambda row: _some([f"{source['name']}.{source['column']}" for source in row["sources"]]),
        "owners": owners,
    }
    print_answer(answer, table, format, "No column has that tag.")


@click.command(short_help="Print the datasets that nothing reads.")
@option("--for", "period", type=Length(), default="90d", show_default=True, help="How long nothing has read them.")
@option("--namespace", metavar="TEXT", help="Only in this namespace.")
@from_option
@_format_option
@with_settings(*SOURCE)
def unused(settings: Settings, period: timedelta, namespace: str | None, files: tuple[str, ...], format: str) -> None:
    """Print candidates for retirement: the datasets that nothing but a test has read for a time."""
    graph = open_graph(settings, files, runs=True)
    answer = find_unused(graph, activity_in(graph), period, now_micros(), namespace)
    table: Table[UnusedDataset] = {
        "dataset": named,
        "last read": lambda row: ago(row["last_read"]),
        "by": lambda row: row["last_reader"],
        "last written": lambda row: ago(row["last_written"]),
        "owners": owners,
        "declared readers": lambda row: _some(row["declared_readers"]),
    }
    print_answer(answer, table, format, "No dataset is known to be unused.")


def activity_in(graph: Graph) -> Activity:
    return Activity.of(measure(graph.reader, now_micros()))


def _some(names: Sequence[str], most: int = 3) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def print_answer(answer: Answer[Any, ResultRow], table: Table[ResultRow], format: str, if_empty: str) -> None:
    """Prints any decision. JSON Lines has the rows alone, and its blind spots go to standard error."""
    if format == "json":
        print_json_lines([answer])
        return
    if format == "jsonl":
        print_json_lines(answer["rows"])
    elif answer["rows"]:
        print_table(list(table), ([cell(row) for cell in table.values()] for row in answer["rows"]))
    else:
        click.echo(if_empty)
    print_blind_spots(answer["blind_spots"], format)


def print_blind_spots(spots: Sequence[BlindSpot], format: str) -> None:
    lines = blind_spot_lines(spots)
    for line in "", "Blind spots", *(lines or ["- None was found, but readers that never report cannot be seen"]):
        if format == "table":
            click.echo(printable(line))
        else:
            note(line)


def blind_spot_lines(spots: Sequence[BlindSpot]) -> list[str]:
    return [line for spot in spots for line in _lines(spot)]


def _lines(spot: BlindSpot) -> list[str]:
    names, more = spot["names"][:_MOST_NAMED], len(spot["names"][_MOST_NAMED:])
    names += [f"and {more:,} more: --format json has them all"] if more else []
    return [f"- {spot['message']}{':' if names else ''}", *(f"    {name}" for name in names)]
