"""Commands that walk the graph, and what other commands on the graph share with them."""

import sys
from collections.abc import Iterable, Sequence
from datetime import timedelta
from typing import Any

import click

from streamlineage.cli.options import Length, all_of, format_option, option, with_settings
from streamlineage.cli.output import note, print_json_lines, print_table, printable
from streamlineage.cli.sources import SOURCE, from_option, open_graph
from streamlineage.decisions.past import MOMENT, past_gaps
from streamlineage.elements.parts import Node, NodeType
from streamlineage.errors import StreamlineageError
from streamlineage.graph import render
from streamlineage.graph.lookup import doubt_about_column
from streamlineage.graph.model import Graph
from streamlineage.graph.results import Reached
from streamlineage.health.spreadsheets import write_rows
from streamlineage.settings import Settings

namespace_option = option("--namespace", metavar="TEXT", help="The namespace of the name, where several have it.")
type_option = option("--type", type=click.Choice(["dataset", "job"]), help="Which it is, where both have the name.")
column_option = option("--column", metavar="NAME", help="Follow this column of the dataset.")
depth_option = option(
    "--depth",
    type=click.IntRange(min=1),
    metavar="N",
    help="The most edges to follow: a dataset's jobs are at 1, their datasets at 2.  [default: no limit]",
)
active_within_option = option("--active-within", type=Length(), help="Only edges that a run showed within this time.")
stale_after_option = option(
    "--stale-after", type=Length(), default="30d", show_default=True, help="Call older evidence stale."
)
include_dropped_option = option("--include-dropped", is_flag=True, help="List dropped datasets too.")
exclude_option = option(
    "--exclude", metavar="PATTERN", multiple=True, help="Do not list what fits this shell pattern. May be repeated."
)
at_option = option("--at", metavar="TIME", help=f"The graph as it was then: {MOMENT}.")
results_format_option = format_option("tree", "table", "jsonl", "csv", "mermaid", "dot")


def print_results(
    start: Node, results: Sequence[Reached], format: str, *, column: str | None = None, downstream: bool = True
) -> None:
    """Prints a walk's results in any format of `results_format_option`."""
    header = render.fields(column is not None)
    records = (render.as_record(each, column is not None) for each in results)
    if format == "jsonl":
        paths = zip(records, results, strict=True)
        print_json_lines(record | {"path_confidence": each.path_confidence} for record, each in paths)
    elif format == "csv":
        write_rows(sys.stdout, header, ([_cell(value) for value in record.values()] for record in records))
    elif format == "table":
        shown = header[: 4 if column is None else 5]
        rows = ([*(getattr(each, field) for field in shown), "; ".join(render.remarks(each))] for each in results)
        print_table([*shown, "remarks"], rows)
    elif format == "tree":
        _print_lines(map(printable, render.tree((start, column), results)))
    else:
        _print_lines((render.dot if format == "dot" else render.mermaid)((start, column), results, downstream))


def _cell(value: object) -> object:
    return str(value).lower() if isinstance(value, bool) else value


def _print_lines(lines: Iterable[str]) -> None:
    sys.stdout.writelines(line + "\n" for line in lines)
    sys.stdout.flush()


_graph_options = all_of(active_within_option, stale_after_option, from_option, results_format_option)
_traversal_options = all_of(
    click.argument("name"),
    namespace_option,
    type_option,
    column_option,
    depth_option,
    include_dropped_option,
    exclude_option,
    at_option,
)


@click.command()
@_traversal_options
@_graph_options
@with_settings(*SOURCE)
def upstream(settings: Settings, /, **flags: Any) -> None:
    """Print what a dataset or job depends on.

    NAME is a bare name or NAMESPACE/NAME, and may be an alias or a former name.
    """
    _traverse(settings, False, **flags)


@click.command()
@_traversal_options
@_graph_options
@with_settings(*SOURCE)
def downstream(settings: Settings, /, **flags: Any) -> None:
    """Print what depends on a dataset or job.

    NAME is a bare name or NAMESPACE/NAME, and may be an alias or a former name.
    """
    _traverse(settings, True, **flags)


def _traverse(
    settings: Settings,
    forward: bool,
    *,
    name: str,
    namespace: str | None,
    type: NodeType | None,
    column: str | None,
    files: tuple[str, ...],
    stale_after: timedelta,
    format: str,
    at: str | None,
    **limits: Any,
) -> None:
    graph = open_graph(settings, files, stale_after, at=at)
    start = graph.find(name, namespace, type or (None if column is None else "dataset"))
    results = (graph.downstream if forward else graph.upstream)(start, column=column, **limits)
    if column is not None:
        _doubt_column(graph, start, column, refuse=not results)
    print_results(start, results, format, column=column, downstream=forward)
    if graph.is_dropped(start):
        note(f"{start} has been dropped")
    if not results:
        note(f"nothing is known {'downstream' if forward else 'upstream'} of {start}")
    for spot in past_gaps(graph) if at else ():
        note(spot["message"] + (f": {', '.join(spot['names'])}" if spot["names"] else ""))


def _doubt_column(graph: Graph, dataset: Node, column: str, refuse: bool) -> None:
    """Warns of a column that the dataset is not known to have. With `refuse` it raises, since that may be a slip."""
    if doubt := doubt_about_column(dataset, column, graph.columns(dataset)):
        if refuse:
            raise StreamlineageError(doubt)
        note(doubt)


@click.command()
@click.argument("source")
@click.argument("target")
@_graph_options
@with_settings(*SOURCE)
def path(
    settings: Settings,
    source: str,
    target: str,
    active_within: timedelta | None,
    stale_after: timedelta,
    files: tuple[str, ...],
    format: str,
) -> None:
    """Print a shortest way that data takes from SOURCE to TARGET.

    Each is a bare name or NAMESPACE/NAME. Dropped datasets are listed. It exits with 1 if there is no way.
    """
    graph = open_graph(settings, files, stale_after)
    start, goal = graph.find(source), graph.find(target)
    steps = graph.path(start, goal, active_within=active_within)
    if not steps and start == goal:
        raise StreamlineageError(f"{source!r} and {target!r} are both {start}")
    if not steps:
        hint = ", but there is one the other way" if graph.path(goal, start, active_within=active_within) else ""
        raise StreamlineageError(f"no path is known from {start} to {goal}{hint}")
    if format == "tree":
        _print_lines(map(printable, render.chain(start, steps)))
    else:
        print_results(start, steps, format)
