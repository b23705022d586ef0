"""Commands that bring their own Kafka."""

import shlex
import shutil
import signal
import sys
from contextlib import suppress
from pathlib import Path

import click
import orjson

from streamlineage.cli.options import Port, option, with_settings
from streamlineage.cli.output import note, print_json_lines
from streamlineage.cli.subscribe import print_change, subscriber
from streamlineage.cli.views import print_records, status_lines
from streamlineage.errors import StreamlineageError
from streamlineage.health.status.report import read_status
from streamlineage.kafka.follow import snapshot
from streamlineage.kafka.meta import read_meta
from streamlineage.kafka.publish import Publisher
from streamlineage.local.broker import LocalBroker, require_free
from streamlineage.local.company import company_events, live_events, unusable_event
from streamlineage.local.sample import DemoScene, clearing_away, scenes
from streamlineage.local.stack import LocalStack, is_free, local_stack
from streamlineage.records.decoded import name_of
from streamlineage.records.keys import encode_key
from streamlineage.records.openlineage import EventJson
from streamlineage.settings import Settings
from streamlineage.subscriber.changes import change_between

_DECISION = "impact shop.orders --column amount"
_PAGE_PORT = 8080
# A week's events arrive at once. By default, coverage would miss them for minutes, and a lost run look open for a day.
_IMPATIENT = ("--coverage-every", "5s", "--run-timeout", "5s")
_IDEAS = (
    "Search for marts.revenue, and follow its column euros back to the shop's database.",
    "Find ingest.rates, whose last run failed, and staging.orders, which failed a check.",
    "Watch count_sales: its edge from shop.refunds comes and goes, about every 15 seconds.",
    "Look at the health view, for a run that never ended and an event that could not be read.",
)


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
@option("--keep", is_flag=True, help="Afterwards, serve a company's graph as a web page, until Ctrl-C.")
@option("--port", type=Port(), help="Kafka's port, on 127.0.0.1.  [default: a free one]")
@option(
    "--http-port",
    type=Port(lowest=0),
    help=f"The page's port under --keep, on 127.0.0.1.  [default: {_PAGE_PORT}, or a free one if that is taken]",
)
@option("--events", "only_events", is_flag=True, help="Start nothing: print the company's events, for --from.")
@with_settings(log_level="info")
def demo(_: Settings, keep: bool, port: int | None, http_port: int | None, only_events: bool) -> None:
    """Start a local Kafka and the processor, send disordered events, and show the graph changing."""
    if only_events:
        print_json_lines(company_events())
        return
    if keep and http_port:
        if http_port == port:
            raise StreamlineageError(f"Kafka and the page cannot share port {port}: change --port or --http-port")
        require_free(http_port)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    note("Starting Apache Kafka and the processor...")
    with local_stack(port) as stack:
        stack.start("run")
        if http_port is None and keep and is_free(_PAGE_PORT):
            http_port = _PAGE_PORT
        page = stack.start("serve", *_IMPATIENT, port=http_port) if keep else None
        stack.wait_until(lambda: read_meta(stack.settings.cluster), "the processor to create its topics")
        _tell_story(stack)
        _show_company(stack)
        if page:
            _keep_serving(stack, page)
        else:
            _say_what_next()


def _tell_story(stack: LocalStack) -> None:
    story, settings = scenes(), stack.settings
    for number, given in enumerate(story, 1):
        _heading(f"{number}. {given.title}")
        _play(given, stack)
    for topic in "edges", "runs":
        _heading(f"The {topic} topic now holds")
        print_records(topic, (record for _, record in sorted(snapshot(settings.cluster, topic).items())), "table")
    _heading("Status")
    click.echo("\n".join(status_lines(read_status(settings))))
    _process(clearing_away(story), stack)


def _heading(text: str) -> None:
    click.secho(f"\n{text}", bold=True)


def _process(events: list[EventJson], stack: LocalStack) -> None:
    with Publisher(stack.settings.cluster) as publisher:
        for event in events:
            # The key keeps a job's events in order, without which its history would be dated wrongly.
            subject = event.get("job") or event["dataset"]
            publisher.send_event(orjson.dumps(event), "the sample", key=encode_key(*name_of(subject)))
    stack.settle()


def _show_company(stack: LocalStack) -> None:
    _heading("In its place, a larger graph: five nights of Flink, Spark, Airflow and dbt at an online shop")
    events = company_events()
    _process(events, stack)
    click.echo(f"   {len(events)} events made {len(snapshot(stack.settings.cluster, 'edges'))} edges.")


def _say_what_next() -> None:
    program = _program()
    _heading("To ask it what a change would break, with no Kafka")
    click.echo(f"   {program} demo --events > demo.jsonl")
    click.echo(f"   {program} {_DECISION} --from demo.jsonl")
    _heading("To see it in your browser")
    click.echo(f"   {program} demo --keep")


def _keep_serving(stack: LocalStack, page: str) -> None:
    _process([unusable_event()], stack)
    stack.wait_for_ready(page)
    with suppress(KeyboardInterrupt):
        _heading("In another terminal, try")
        for command in _DECISION, "copies --tag pii", "watch", "dead-letters":
            click.echo(f"   {_program()} {command} --brokers {stack.settings.brokers}")
        click.echo(f"   curl '{page}/api/v1/search?q=revenue'")
        _heading("On the page, try")
        for idea in _IDEAS:
            click.echo(f"   {idea}")
        _heading(f"Open {click.style(page, fg='cyan', bold=True, underline=True)}")
        click.echo("   Ctrl-C stops it and cleans up.")
        for events, seconds in live_events():
            _process(events, stack)
            stack.idle(seconds)


def _program() -> str:
    """Returns this program's name as the user can type it. `make demo` runs one that is not on their PATH."""
    if shutil.which("streamlineage"):
        return "streamlineage"
    is_script = Path(sys.argv[0]).name == "streamlineage"
    return shlex.join(sys.argv[:1] if is_script else [sys.executable, "-m", "streamlineage"])


def _play(scene: DemoScene, stack: LocalStack) -> None:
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
