"""Commands that run and look after the processor."""

from datetime import timedelta

import click

from streamlineage.cli.options import (
    COMPLETENESS,
    KAFKA,
    NEW_TOPICS,
    RULES,
    Length,
    Port,
    format_option,
    option,
    with_settings,
)
from streamlineage.cli.output import counted, note, print_json_lines, progress
from streamlineage.cli.views import status_lines
from streamlineage.errors import StreamlineageError
from streamlineage.health.status import read_status
from streamlineage.processor.rebuild import expired_input, reset_graph
from streamlineage.settings import Settings

http_host_option = option("--http-host", default="127.0.0.1", show_default=True, help="The address to listen on.")


@click.command()
@option(
    "--http-port",
    type=Port(lowest=0),
    help="The port of /metrics, /healthz and /readyz.  [default: 9464, or a free one if that is taken]",
)
@http_host_option
@option(
    "--stuck-after",
    type=Length(),
    default="90s",
    show_default=True,
    help="After a stall this long, /healthz fails and the other workers get this one's partitions.",
)
@with_settings(
    *KAFKA,
    "state_dir",
    *RULES,
    "run_retention",
    "value_format",
    "avro_schemas",
    "commit_interval",
    *NEW_TOPICS,
    log_level="info",
)
def run(settings: Settings, http_port: int | None, http_host: str, stuck_after: timedelta) -> None:
    """Run the processor. Start more, each with its own --state-dir, to share the work.

    It creates the topics that are missing, and waits out a Kafka that is down. SIGTERM commits and exits with 0.
    """
    # Quix Streams takes half a second to import, which no other command should pay.
    from streamlineage.processor.worker import Worker

    Worker(settings, stuck_after.total_seconds()).run(http_host, http_port)


@click.command()
@format_option("table", "json", "jsonl")
@with_settings(*KAFKA, *COMPLETENESS, "run_retention")
def status(settings: Settings, format: str) -> None:
    """Print lag and completeness. It asks only Kafka, so it works while every worker is down."""
    with progress("reading runs: {} records to go") as show:
        found = read_status(settings, show)
    if format == "table":
        click.echo("\n".join(status_lines(found)))
    else:
        print_json_lines([found])


@click.command(short_help="Empty the graph, to have it computed again.")
@option("--yes", is_flag=True, help="Do not ask first.")
@option("--accept-loss", is_flag=True, help="Go ahead even though the input topic no longer holds every event.")
@with_settings(*KAFKA, *RULES, "run_retention", *NEW_TOPICS, log_level="info")
def rebuild(settings: Settings, yes: bool, accept_loss: bool) -> None:
    """Empty the graph, so that the workers compute it again from the input topic.

    Use it after a change of the name rules or of the partition count. Stop every worker, run this with the new
    settings, then start the workers with them. Subscribers see every edge removed, then those that hold added.
    """
    cluster = settings.cluster
    if (expired := expired_input(cluster)) and not accept_loss:
        raise StreamlineageError(
            f"{cluster.topic('events')} no longer holds its first {counted(expired, 'event')}, and edges that only "
            "they gave would stay away until their jobs run again: pass --accept-loss to go ahead"
        )
    if not yes:
        click.confirm(f"Withdraw the whole graph under the prefix {cluster.prefix}?", abort=True, err=True)
    note(f"withdrew {counted(reset_graph(settings), 'record')}; start the workers to compute the graph again")
