"""Prints what a rebuild would change."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import chain

import click

from streamlineage.cli.options import as_seen_by
from streamlineage.cli.output import note, print_json_lines, print_table, shown_progress
from streamlineage.cli.views import named
from streamlineage.records.decoded import Row
from streamlineage.settings import Settings

_MOST_SHOWN = 50
_TITLES = {
    "joined": "Names that would be joined",
    "parted": "Names that would be parted",
    "renamed": "Names that would change",
    "left_out": "Names that would leave the graph",
    "brought_in": "Names that would enter the graph",
    "edge_added": "Edges that would be added",
    "edge_removed": "Edges that would be removed",
    "path_cut": "Paths that would be cut",
    "pattern_unmatched": "Patterns that would stop matching",
    "newly_visible": "What roles would newly see",
    "rule_not_undone": "Withdrawn rules that stay applied to what has left the input",
    "still_joined": "Names that cannot be parted in full, because events have left the input",
}


def print_plan(settings: Settings, accept_loss: bool, format: str) -> None:
    from streamlineage.corrections.plan import RebuildPlan
    from streamlineage.processor.rebuilding.previewing import previewed

    roles = as_seen_by("serve", settings, "roles").roles
    rules = as_seen_by("notify", settings, "webhooks", "rules").rules
    patterns: dict[str, Iterable[str]] = {f"rule {n} of notify": rule.names for n, rule in enumerate(rules, 1)}
    patterns |= {"keep_edges_for": settings.keep_edges_for, **settings.names.collapse_patterns()}
    with shown_progress() as show, previewed(settings, accept_loss, show) as work:
        plan = RebuildPlan(work.records.before, work.records.after, work.carry_over)
    old_names = (work.old or settings).names
    rows = chain(plan.names(), plan.edges(), plan.cut_paths(), plan.patterns(patterns))
    rows = chain(rows, plan.roles(roles, old_names, settings.names), plan.not_undone())
    if format == "table":
        _print_tables(rows)
    else:
        print_json_lines(rows)
    if work.old is None:
        note("Kafka does not have the rules that built this graph, so a name that changes is shown to leave and enter")


def _print_tables(rows: Iterable[Row]) -> None:
    groups = defaultdict(list)
    for row in rows:
        groups[row.pop("change")].append(row)
    for change, title in _TITLES.items():
        if group := groups.get(change):
            click.secho(f"{title}: {len(group):,}", bold=True)
            columns = [column for column, value in group[0].items() if value]
            print_table(columns, ([_cell(row[column]) for column in columns] for row in group[:_MOST_SHOWN]), "  ")
            if len(group) > _MOST_SHOWN:
                click.echo(f"  and {len(group) - _MOST_SHOWN:,} more: --format jsonl lists them all")
            click.echo()
    note("nothing was changed" if groups else "a rebuild would change no name and no edge")


def _cell(value: str | Row | list[Row]) -> str:
    if isinstance(value, list):
        return ", ".join(map(named, value))
    return value if isinstance(value, str) else named(value)
