"""Commands that bring their own Kafka."""

import signal
import time
from contextlib import suppress
from pathlib import Path

import click
import orjson

from streamlineage.cli.options import Port, option, with_settings
from streamlineage.cli.output import note, print_json_lines
from streamlineage.cli.subscribe import print_change, subscriber
from streamlineage.cli.views import print_records, status_lines
from streamlineage.health.status import read_status
from streamlineage.kafka.follow import snapshot
from streamlineage.kafka.meta import read_meta
from streamlineage.kafka.publish import Publisher
from streamlineage.local.broker import LocalBroker
from streamlineage.local.company import company_events
from streamlineage.local.sample import Event, Scene, scenes
from streamlineage.local.stack import LocalStack, local_stack
from streamlineage.settings import Settings
from streamlineage.subscriber.changes import change_between

_DECISION = "impact shop.orders --column amount"


@click.command()
@option("--port", type=Port(), default=9092, show_default=True, help="The port, on 127.0.0.1.")
@option(
    "--dir",
    "directory",
    type=click.Path(file_okay=False, path_type=Path),
    default=".streamlineage/broker",
    show_default=True,
    help="Where its data and log are kept.",
)
@with_settings(log_level="info")
def broker(_: Settings, port: int, directory: Path) -> None:
    """Run a single-node Apache Kafka on loopback, until stopped.

    It needs no Docker. Kafka is fetched on first use, and kept in the user's cache.
    """
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt), LocalBroker(directory, port) as kafka:
        click.echo(f"Kafka is listening on {kafka.address}, with its data in {kafka.directory} (Ctrl-C stops)")
        kafka.wait()


@click.command(short_help="Show the graph changing, on a Kafka of its own.")
@option("--keep", is_flag=True, help="Leave Kafka and the processor running afterwards, until Ctrl-C.")
@option("--port", type=Port(), help="Kafka's port, on 127.0.0.1.  [default: a free one]")
@option("--events", "only_events", is_flag=True, help="Start nothing: print the small company's events, for --from.")
@with_settings(log_level="info")
def demo(_: Settings, keep: bool, port: int | None, only_events: bool) -> None:
    """Start a local Kafka and the processor, send disordered events, and show the graph changing."""
    if only_events:
        print_json_lines(company_events())
        return
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    note("Starting Apache Kafka and the processor...")
    with local_stack(port) as stack:
        worker = stack.start("run")
        settings = stack.settings
        stack.wait_until(lambda: read_meta(settings.cluster), "the processor to create its topics")
        for number, scene in enumerate(scenes(), 1):
            _heading(f"{number}. {scene.title}")
            _play(scene, stack)
        for topic in "edges", "runs":
            _heading(f"The {topic} topic now holds")
            print_records(topic, (record for _, record in sorted(snapshot(settings.cluster, topic).items())), "table")
        _heading("Status")
        click.echo("\n".join(status_lines(read_status(settings))))
        _show_company(stack, keep)
        if keep:
            _heading("Still running (Ctrl-C stops it and cleans up). In another terminal, try")
            for command in _DECISION, "copies --tag pii", "watch", "publish FILE", "status":
                click.echo(f"  streamlineage {command} --brokers {settings.brokers}")
            click.echo(f"  curl {worker}/metrics")
            with suppress(KeyboardInterrupt):
                while True:
                    stack.check()
                    time.sleep(0.5)


def _heading(text: str) -> None:
    click.secho(f"\n{text}", bold=True)


def _process(events: list[Event], stack: LocalStack) -> None:
    with Publisher(stack.settings.cluster) as publisher:
        for event in events:
            publisher.send_event(orjson.dumps(event), "the sample")
    stack.settle()


def _show_company(stack: LocalStack, keep: bool) -> None:
    _heading("A larger graph: two nights of Airflow, Spark and dbt at a small company")
    events, cluster = company_events(), stack.settings.cluster
    before = len(snapshot(cluster, "edges"))
    _process(events, stack)
    click.echo(f"   {len(events)} events added {len(snapshot(cluster, 'edges')) - before} edges.")
    if not keep:
        click.echo("   To ask it what a change would break, run `demo --keep` or, with no Kafka,")
        click.echo("     streamlineage demo --events > demo.jsonl")
        click.echo(f"     streamlineage {_DECISION} --from demo.jsonl")


def _play(scene: Scene, stack: LocalStack) -> None:
    with subscriber(stack.settings) as graph:
        before = graph.snapshot()
    _process(scene.events, stack)
    with subscriber(stack.settings) as graph:
        after = graph.snapshot()
    changes = [
        change for key in sorted(before | after) if (change := change_between(key, before.get(key), after.get(key)))
    ]
    for change in changes:
        print_change(change, indent="   ")
    click.echo(f"   {'' if changes else 'No change. '}{scene.moral}")
