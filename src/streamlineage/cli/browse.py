"""Commands that look things up in the graph."""

from collections.abc import Iterator, Sequence
from datetime import timedelta
from itertools import islice, takewhile
from typing import get_args

import click

from streamlineage.cli.options import Length, format_option, option, with_settings
from streamlineage.cli.output import note, print_json_lines, print_table, printable
from streamlineage.cli.sources import SOURCE, for_source, from_option, open_graph, open_records
from streamlineage.cli.traverse import (
    exclude_option,
    include_dropped_option,
    namespace_option,
    stale_after_option,
    type_option,
)
from streamlineage.cli.views import named, print_records, short_time
from streamlineage.durations import format_duration
from streamlineage.elements.parts import NodeType
from streamlineage.graph import search as finding
from streamlineage.graph.aliases import alias_setting, suggest_aliases
from streamlineage.graph.descriptions import describe, ended, governance, owned
from streamlineage.graph.runs import newest_runs
from streamlineage.reading.naming.names import Names, NameSettings
from streamlineage.records.decoded import Record, Row, check_label
from streamlineage.records.structs import Outcome
from streamlineage.records.tags import CLASSIFICATION, TagFilter
from streamlineage.records.times import MICROSECOND, NEVER, micros, now_micros
from streamlineage.settings import Settings

_STATES = ["UNKNOWN", "RUNNING", "COMPLETE", "ABORT", "FAIL"]
_MOST_TABLES = 3
_LONGEST_MATCH = 80

_limit_option = option(
    "--limit", type=click.IntRange(min=1), metavar="N", default=50, show_default=True, help="The most to print."
)


def ago(time: str | None) -> str:
    return f"{format_duration(max(0, now_micros() - micros(time)) / 1e6)} ago" if time else "never seen"


def owners(row: Record) -> str:
    return ", ".join(row["owners"]) + ("" if row["owners_from"] in ("own", None) else f" ({row['owners_from']})")


@click.command()
@click.argument("name")
@namespace_option
@type_option
@stale_after_option
@from_option
@format_option("table", "json", "jsonl")
@with_settings(*SOURCE)
def show(
    settings: Settings,
    name: str,
    namespace: str | None,
    type: NodeType | None,
    stale_after: timedelta,
    files: tuple[str, ...],
    format: str,
) -> None:
    """Print all that is known of a dataset or job."""
    graph = open_graph(settings, files, stale_after)
    described = describe(graph, graph.find(name, namespace, type))
    if format != "table":
        print_json_lines([described])
        return
    for label, texts in _details(described):
        for number, text in enumerate(filter(None, texts)):
            click.echo(f"{'' if number else label:<13}{printable(text)}")


def _details(node: Row) -> Iterator[tuple[str, Sequence[object]]]:
    is_job = node["type"] == "job"
    yield node["type"], [named(node) + "".join(f" ({state})" for state in ("dropped", "retired") if node.get(state))]
    yield "also called", node.get("other_names", ())
    yield "recreated", [node.get("incarnation") and f"after {short_time(node['incarnation'])}"]
    yield "kind", [" ".join(filter(None, [node.get("integration"), node["kind"]]))]
    yield "status", ": ".join(filter(None, [node["status"], node["status_note"]])).splitlines()
    yield "description", (node["description"] or "").splitlines()
    yield "owners", [owners(node)]
    yield "stewards", [", ".join(node["stewards"])]
    yield "classified", [", ".join(node["classifications"])]
    yield "terms", [", ".join(node["terms"])]
    yield "access", (node["access"] or "").splitlines()
    yield "expected", [node.get("expect_every") and f"every {node['expect_every']}"]
    yield "tags", [_tag(tag) for tag in node["tags"] if not tag["column"] and tag["key"] != CLASSIFICATION]
    yield "pipeline", [node.get("pipeline") and named(node["pipeline"])]
    yield "code", [" ".join(filter(None, (node.get("code_location") or {}).values()))]
    yield "not known", node.get("gaps", ())
    yield "taken back", list(map(_retraction, node.get("retractions", ())))
    yield "last used", [ago(node["last_used"])]
    yield "columns", list(_columns(node))
    yield "checks", list(map(_check, node.get("checks", ())))
    yield "reads" if is_job else "written by", list(map(_neighbour, node["upstream"]))
    yield "writes" if is_job else "read by", list(map(_neighbour, node["downstream"]))


def _columns(node: Row) -> Iterator[str]:
    columns = {column["name"]: column for column in node.get("columns", ())}
    spellings = {name.casefold(): name for name in columns} | {name: name for name in columns}
    tags: dict[str, list[str]] = {name: [] for name in columns}
    for tag in node["tags"]:
        if name := tag["column"]:
            tags.setdefault(spellings.get(name) or spellings.get(name.casefold(), name), []).append(_tag(tag))
    for name, own in tags.items():
        known = columns.get(name, {})
        terms = [f"[{term}]" for term in known.get("terms", ())]
        description = " ".join((known.get("description") or "").split())
        yield "  ".join(filter(None, [name, known.get("type"), *own, *terms, description]))


def _retraction(taken: Row) -> str:
    read, write = (taken[end] and named(taken[end]) for end in ("read", "write"))
    if taken["kind"] == "void":
        times = "".join(f" {word} {short_time(taken[word])}" for word in ("since", "until") if taken[word])
        runs = f"runs of {taken['producer']}" if taken["producer"] else "what is dated"
        what = f"voided run {taken['run_id']}" if taken["run_id"] else f"voided {runs}{times}"
    elif taken["kind"] == "forget":
        what = f"forgot {named(taken['dataset'])}"
    elif taken["column"]:
        what = f"denied that {read}.{taken['source_column'] or '*'} feeds {write}.{taken['column']}"
    elif read and write:
        what = f"denied that {read} feeds {write}"
    else:
        what = f"denied that it reads {read}" if read else f"denied that it writes {write}"
    why = f": {taken['reason']}" if taken["reason"] else ""
    return f"{taken['by'] or 'someone'} {what} ({ago(taken['event_time'])}){why}"


def _tag(tag: Row) -> str:
    return f"{tag['key']}={tag['value']}"


def _check(check: Row) -> str:
    return f"{check_label(check)} {'passed' if check['success'] else 'FAILED'} {ago(check['event_time'])}"


def _neighbour(other: Row) -> str:
    doubt = "" if other["confidence"] in ("observed", "declared") else f"{other['confidence']}: "
    return f"{named(other)}  ({doubt}{other['reason']})"


@click.command(short_help="Find datasets and jobs by name, column, owner or tag.")
@click.argument("words", metavar="[WORD]...", nargs=-1)
@option("--namespace", metavar="TEXT", help="Only in this namespace.")
@option("--type", type=click.Choice(["dataset", "job"]), help="Only datasets, or only jobs.")
@option("--tag", metavar="KEY[=VALUE]", help="Only those with this tag, on a column too.")
@include_dropped_option
@exclude_option
@_limit_option
@from_option
@format_option()
@with_settings(*SOURCE)
def search(
    settings: Settings,
    words: tuple[str, ...],
    namespace: str | None,
    type: NodeType | None,
    tag: str | None,
    include_dropped: bool,
    exclude: tuple[str, ...],
    limit: int,
    files: tuple[str, ...],
    format: str,
) -> None:
    """Find datasets and jobs by name, column, owner, steward, glossary term, tag, status or description."""
    filters = finding.Filters(
        type, namespace, None if tag is None else TagFilter.parse(tag), None, include_dropped, exclude
    )
    graph = open_graph(settings, files, searchable=True)
    rows: list[Row] = [
        {
            **owned(graph, node),
            **governance(graph.records(node)),
            **ended(graph, node, graph.records(node)),
            "matches": [{"field": field, "text": text} for field, text in matches],
        }
        for _, node, matches in finding.search(graph, " ".join(words), filters, limit + 1)
    ]
    if not rows and namespace is not None:
        finding.require_namespace(graph.namespace(namespace), graph.reader.namespaces(), "dataset or job")
    if format != "table":
        print_json_lines(rows[:limit])
    elif rows:
        table = (
            [row["type"], _with_status(row), owners(row), "; ".join(map(_match, row["matches"]))]
            for row in rows[:limit]
        )
        print_table(["type", "name", "owners", "found in"], table)
    else:
        note("nothing matches")
    _say_if_more(rows, limit)


def _with_status(row: Row) -> str:
    marks = filter(None, [row["status"], *(state for state in ("dropped", "retired") if row[state])])
    return named(row) + "".join(f" ({mark})" for mark in marks)


def _match(match: Row) -> str:
    text = match["text"]
    return f"{match['field']} {text[:_LONGEST_MATCH]}{'...' if text[_LONGEST_MATCH:] else ''}"


def _say_if_more(rows: Sequence[object], limit: int) -> None:
    if len(rows) > limit:
        note(f"there are more than {limit:,}: raise --limit to see them")


@click.command(short_help="Print the newest runs, of all jobs or of one node.")
@click.argument("name", required=False)
@option("--namespace", metavar="TEXT", help="The namespace of NAME or, without one, of the jobs.")
@type_option
@option(
    "--state", "states", type=click.Choice(_STATES, case_sensitive=False), multiple=True, help="Only in this state."
)
@option(
    "--outcome",
    "outcomes",
    type=click.Choice(get_args(Outcome), case_sensitive=False),
    multiple=True,
    help="Only with this outcome.",
)
@option("--within", type=Length(), help="Only those with an event within this time.")
@_limit_option
@from_option
@format_option()
@with_settings(*SOURCE)
def runs(
    settings: Settings,
    name: str | None,
    namespace: str | None,
    type: NodeType | None,
    states: tuple[str, ...],
    outcomes: tuple[str, ...],
    within: timedelta | None,
    limit: int,
    files: tuple[str, ...],
    format: str,
) -> None:
    """Print the newest runs: all, a job's, or those that read or wrote a dataset."""
    since = NEVER if within is None else now_micros() - within // MICROSECOND
    graph = open_graph(settings, files, runs=True)
    newest = newest_runs(graph, None if name is None else graph.find(name, namespace, type), states, outcomes)
    recent = (run for _, run in takewhile(lambda each: each[0][0] >= since, newest))
    found = list(islice((run for run in recent if name or namespace in (None, run["job"]["namespace"])), limit + 1))
    if not (found or name):
        finding.require_namespace(namespace, {job.namespace for job in graph.jobs()}, "job")
    print_records("runs", found[:limit], format)
    _say_if_more(found, limit)


@click.group()
def aliases() -> None:
    """Find one table under two names."""


@aliases.command()
@from_option
@format_option("toml", "jsonl")
@with_settings(*SOURCE)
def suggest(settings: Settings, files: tuple[str, ...], format: str) -> None:
    """Find one table under two spellings of a host, and print the setting that would join them."""
    records = open_records(settings, files, ["datasets", "edges"])
    suggestions = suggest_aliases(records("datasets"), records("edges"))
    if format == "jsonl":
        print_json_lines(suggestions)
    elif not suggestions:
        note("no table is known under two spellings of a host")
    else:
        for found in suggestions:
            tables = ", ".join(found["tables"][:_MOST_TABLES])
            more = f" and {rest:,} more" if (rest := len(found["tables"][_MOST_TABLES:])) else ""
            pair = f"{found['namespace']} and {found['same_as']}"
            click.echo(printable(f"# {found['confidence']}: {pair} both have {tables}{more}"))
        click.echo(alias_setting(suggestions, _aliases_in_force(for_source(settings, files).names)))
        note("make this the table in the workers' settings file, then run `streamlineage rebuild`")


def _aliases_in_force(settings: NameSettings) -> dict[str, str]:
    """Returns the configured aliases as the graph spells them, which also keeps a password off the screen."""
    names = Names(NameSettings(disable=settings.disable, generation=settings.generation))

    def spelled(namespace: str) -> str:
        return (names.dataset((namespace, "any")) or (namespace,))[0]

    return {spelled(old): spelled(new) for old, new in settings.namespace_aliases.items()}
