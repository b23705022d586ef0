"""Commands that print what changed."""

import click

from streamlineage.cli.decisions import Table, print_answer
from streamlineage.cli.options import format_option, option, with_settings
from streamlineage.cli.sources import SOURCE, from_option, open_graph
from streamlineage.cli.traverse import namespace_option, type_option
from streamlineage.cli.views import named, short_time
from streamlineage.decisions import changes
from streamlineage.decisions.past import MOMENT, is_run, time_of
from streamlineage.elements.parts import NodeType
from streamlineage.graph.model import Graph
from streamlineage.records.changes import COLUMN
from streamlineage.records.decoded import Row
from streamlineage.records.times import LATEST, NEVER
from streamlineage.settings import Settings

_SINCE = f"Only changes after then: {MOMENT}."
_until_option = option("--until", metavar="TIME", help="Only changes up to then, given as --since is.  [default: now]")
_format_option = format_option("table", "json", "jsonl")


@click.command(short_help="Print the net changes since a time.")
@click.argument("name", required=False)
@option("--since", metavar="TIME", default="1d", show_default=True, help=_SINCE)
@_until_option
@namespace_option
@type_option
@from_option
@_format_option
@with_settings(*SOURCE)
def diff(
    settings: Settings,
    name: str | None,
    since: str,
    until: str | None,
    namespace: str | None,
    type: NodeType | None,
    files: tuple[str, ...],
    format: str,
) -> None:
    """Print the net changes of edges, columns' sources, schemas, owners, drops and renames, each with its cause.

    With NAME, it prints those of that job, or those of that dataset and of what its writers read.
    """
    if name is None and (namespace or type):
        raise click.UsageError("--namespace and --type go with a NAME", click.get_current_context())
    graph, start, end = _open(settings, files, since, until)
    node = changes.find_with_history(graph, name, namespace, type) if name is not None else None
    print_answer(changes.diff(graph, start, end, node), _TABLE, format, "Nothing is known to have changed.")


@click.command(short_help="Print each change of a dataset or job, in order.")
@click.argument("name")
@option("--since", metavar="TIME", help=_SINCE)
@_until_option
@namespace_option
@type_option
@from_option
@_format_option
@with_settings(*SOURCE)
def history(
    settings: Settings,
    name: str,
    since: str | None,
    until: str | None,
    namespace: str | None,
    type: NodeType | None,
    files: tuple[str, ...],
    format: str,
) -> None:
    """Print each change of a job, or of a dataset and of what its writers read, oldest first."""
    graph, start, end = _open(settings, files, since, until)
    node = changes.find_with_history(graph, name, namespace, type)
    print_answer(changes.history(graph, node, start, end), _TABLE, format, "No change is on record.")


def _open(settings: Settings, files: tuple[str, ...], since: str | None, until: str | None) -> tuple[Graph, int, int]:
    names_run = any(is_run(moment) for moment in (since, until) if moment is not None)
    graph = open_graph(settings, files, runs=names_run, history=True)
    start = NEVER if since is None else time_of(graph.reader, since)
    return graph, start, LATEST if until is None else time_of(graph.reader, until)


def _what(row: Row) -> str:
    action = "changed" if row["action"] == "updated" or row["kind"] == "lifecycle" else row["action"]
    return f"column {row['column']} {action}" if row["kind"] == COLUMN else f"{row['kind']} {action}"


def _cause(row: Row) -> str:
    cause = row["cause"]
    kind = "no data moved in run" if cause["kind"] == "outcome" else cause["kind"]
    said = [" ".join(str(part) for part in (kind, cause["run_id"] or cause["method"] or cause["rebuild"]) if part)]
    if cause["job"] and not row["job"]:
        said[0] += f" of {named(cause['job'])}"
    if cause["code_version"]:
        said.append(f"code {cause['code_version']}")
    return ", ".join([*said, "undone"] if row["is_undone"] and cause["kind"] != "outcome" else said)


_TABLE: Table[Row] = {
    "time": lambda row: short_time(row["time"]),
    "change": _what,
    "job": lambda row: row["job"] and named(row["job"]),
    "dataset": lambda row: row["dataset"] and named(row["dataset"]),
    "detail": lambda row: row["detail"],
    "cause": _cause,
}
