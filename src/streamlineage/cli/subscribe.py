"""Commands that print the edges topic."""

import signal
from contextlib import suppress

import click

from streamlineage.cli.options import KAFKA, format_option, with_settings
from streamlineage.cli.output import counted, note, print_json_lines, printable
from streamlineage.cli.sources import open_records
from streamlineage.cli.views import evidence, print_records
from streamlineage.readmodel.records import key_of
from streamlineage.records.models import Edge
from streamlineage.settings import Settings
from streamlineage.subscriber.changes import EdgeChange
from streamlineage.subscriber.edges import EdgeSubscriber

_COLOURS = {"added": "green", "updated": "yellow", "removed": "red"}


def subscriber(settings: Settings) -> EdgeSubscriber:
    return EdgeSubscriber(settings.brokers, prefix=settings.prefix, kafka=settings.kafka)


def print_change(change: EdgeChange, indent: str = "") -> None:
    key = change.key
    text = f"{key.source_namespace}/{key.source_name} -> {key.target_namespace}/{key.target_name}"
    if change.edge:
        text += f"  [{evidence(change.edge.model_dump(mode='json'))}]"
    click.echo(f"{indent}{click.style(f'{change.kind:<8}', fg=_COLOURS[change.kind])} {printable(text)}")


@click.command()
@format_option()
@with_settings(*KAFKA)
def edges(settings: Settings, format: str) -> None:
    """Print the graph's current edges."""
    current = sorted(open_records(settings, (), ["edges"])("edges"), key=lambda edge: key_of("edges", edge))
    print_records("edges", (Edge.model_validate(edge).model_dump(mode="json") for edge in current), format)


@click.command()
@format_option()
@with_settings(*KAFKA)
def watch(settings: Settings, format: str) -> None:
    """Print the current edges, then each change, until stopped.

    The current edges come first, as `added`. As JSON Lines, each line has `change`, `key` and `edge`.
    """

    def show(change: EdgeChange) -> None:
        if format == "table":
            print_change(change)
        else:
            edge = change.edge and change.edge.model_dump(mode="json")
            print_json_lines([{"change": change.kind, "key": list(change.key), "edge": edge}])

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), subscriber(settings) as graph:
        current = graph.snapshot()
        for key in sorted(current):
            show(EdgeChange("added", key, current[key], None))
        note(f"caught up with {counted(len(current), 'edge')}; watching for changes (Ctrl-C stops)")
        for change in graph.changes():
            show(change)
