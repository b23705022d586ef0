"""`streamlineage topics`."""

import shlex

import click
import orjson

from streamlineage.cli.options import NEW_TOPICS, format_option, option, with_settings
from streamlineage.cli.output import print_table
from streamlineage.kafka.cluster import MAX_BATCH_BYTES
from streamlineage.kafka.creation import TopicPlan
from streamlineage.kafka.topics import DEFAULT_PARTITIONS, DEFAULT_REPLICAS, planned_topics
from streamlineage.settings import Settings


@click.command(short_help="Print the topics for an administrator to create.")
@format_option("table", "commands", "json")
@option(
    "--max-message-bytes",
    type=click.IntRange(1, MAX_BATCH_BYTES),
    metavar="N",
    default=MAX_BATCH_BYTES,
    show_default=True,
    help="The cluster's cap on max.message.bytes, if it has a lower one.",
)
@option(
    "--rebuilds",
    type=click.IntRange(min=0),
    metavar="N",
    default=0,
    help="For the graph's Nth rebuild, which needs internal topics of its own.",
)
@with_settings("brokers", "prefix", *NEW_TOPICS, "run_retention")
def topics(settings: Settings, format: str, max_message_bytes: int, rebuilds: int) -> None:
    """Print the topics and their settings, for a cluster where only an administrator creates them.

    It connects to nothing, and so takes the cluster to have three brokers unless --replication-factor says otherwise.
    `--format commands` is a shell script, which passes its own arguments on to each kafka-topics.sh. `--format json`
    gives `name`, `partitions`, `replication_factor`, `config`, and in `required` the keys of `config` without which
    workers refuse the topic.
    """
    partitions, replicas = settings.partitions or DEFAULT_PARTITIONS, settings.replication_factor or DEFAULT_REPLICAS
    plans = [
        plan._replace(config=plan.config | {"max.message.bytes": str(max_message_bytes)})
        for plan in planned_topics(settings.at_epoch(rebuilds), partitions, replicas)
    ]
    if format == "json":
        click.echo(orjson.dumps([_described(plan) for plan in plans], option=orjson.OPT_INDENT_2))
    elif format == "commands":
        click.echo("\n".join(_command(plan, settings.brokers) for plan in plans))
    else:
        print_table(("topic", "partitions", "replicas", "required", "advised"), map(_row, plans))


def _described(plan: TopicPlan) -> dict[str, object]:
    return {
        "name": plan.name,
        "partitions": plan.partitions,
        "replication_factor": plan.replication_factor,
        "config": plan.config,
        "required": plan.binding,
    }


def _command(plan: TopicPlan, brokers: str) -> str:
    words = ["kafka-topics.sh", "--bootstrap-server", brokers, "--create", "--if-not-exists", "--topic", plan.name]
    words += ["--partitions", str(plan.partitions), "--replication-factor", str(plan.replication_factor)]
    for setting, value in plan.config.items():
        words += ["--config", f"{setting}={value}"]
    return f'{shlex.join(words)} "$@"'


def _row(plan: TopicPlan) -> tuple[object, ...]:
    required = " ".join(f"{name}={value}" for name, value in plan.config.items() if name in plan.binding)
    advised = " ".join(f"{name}={value}" for name, value in plan.config.items() if name not in plan.binding)
    return plan.name, plan.partitions, plan.replication_factor, required, advised
