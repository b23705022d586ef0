"""Commands that run and look after the processor."""

import sys
from datetime import timedelta

import click

from streamlineage.cli.decisions import AFFECTED_STATUS
from streamlineage.cli.options import (
    COMPLETENESS,
    KAFKA,
    NEW_TOPICS,
    REGISTRY,
    RULES,
    Length,
    Port,
    format_option,
    option,
    with_settings,
)
from streamlineage.cli.output import note, print_json_lines, progress
from streamlineage.cli.views import status_lines
from streamlineage.health.status.processor import describe_processor, processor_health
from streamlineage.health.status.report import read_status
from streamlineage.kafka import input_topics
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
    "input_topic",
    "state_dir",
    *RULES,
    "run_retention",
    "value_format",
    "avro_schemas",
    *REGISTRY,
    "commit_interval",
    "refresh_every",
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


@click.command("drop-input")
@click.argument("name")
@with_settings(*KAFKA)
def drop_input(settings: Settings, name: str) -> None:
    """Stop reading a topic that --input-topic added.

    What its events showed stays in the graph. Take it out of the workers' settings first, or they add it again.
    """
    input_topics.drop_input_topic(settings.cluster, name)
    note(f"workers stop reading {name}, unless their settings still name it")


@click.command()
@option("--check", is_flag=True, help=f"Exit with {AFFECTED_STATUS} if no worker runs, or the lag is over --max-lag.")
@format_option("table", "json", "jsonl")
@with_settings(*KAFKA, "input_topic", *COMPLETENESS, "run_retention", "max_lag")
def status(settings: Settings, check: bool, format: str) -> None:
    """Print lag, completeness and who sends the most. It asks only Kafka, so it works while every worker is down."""
    with progress("reading runs: {} records to go") as show:
        found = read_status(settings, show)
    if format == "table":
        click.echo("\n".join(status_lines(found)))
    else:
        print_json_lines([found])
    problem = describe_processor(processor_health(found["workers"], found["backlog_age_seconds"], settings.max_lag))
    if check and problem:
        note(problem)
        sys.exit(AFFECTED_STATUS)
