"""`harvest kafka`."""

from datetime import timedelta
from functools import partial

import click

from streamlineage.cli.harvest.common import harvester
from streamlineage.cli.options import REGISTRY, Length, option
from streamlineage.harvest.findings import EarlierRounds, Findings
from streamlineage.harvest.ledger import remembered
from streamlineage.harvest.publishing import read_ledger
from streamlineage.reading.naming.addresses import usual_namespace
from streamlineage.reading.naming.names import Names
from streamlineage.settings import Settings


@click.command(short_help="Declare Kafka's topics, consumer groups and connectors.")
@option(
    "--namespace", metavar="TEXT", help="The namespace that your engines give this cluster.  [default: from --brokers]"
)
@option("--connect", multiple=True, metavar="URL", help="A Kafka Connect cluster to read too. May be repeated.")
@option("--connect-user", metavar="NAME", help="The user for Connect's basic authentication.")
@option("--connect-password", metavar="TEXT", help="Its password. Prefer STREAMLINEAGE_CONNECT_PASSWORD.")
@option("--connect-ca", metavar="FILE", help="The certificates to trust for Connect, as PEM.  [default: the system's]")
@option("--connect-cert", metavar="FILE", help="A client certificate for Connect with its key, as PEM.")
@option("--include-topic", multiple=True, metavar="PATTERN", help="Take only these topics. May be repeated.")
@option("--exclude-topic", multiple=True, metavar="PATTERN", help="Leave these topics out. May be repeated.")
@option("--include-group", multiple=True, metavar="PATTERN", help="Take only these consumer groups. May be repeated.")
@option("--exclude-group", multiple=True, metavar="PATTERN", help="Leave these consumer groups out. May be repeated.")
@option(
    "--idle-after",
    type=Length(),
    default="30d",
    show_default=True,
    help="Leave out a group that has had no member, and has not moved, for this long.",
)
@partial(harvester, more_settings=REGISTRY)
def kafka(
    settings: Settings,
    namespace: str | None,
    connect: tuple[str, ...],
    connect_user: str | None,
    connect_password: str | None,
    connect_ca: str | None,
    connect_cert: str | None,
    include_topic: tuple[str, ...],
    exclude_topic: tuple[str, ...],
    include_group: tuple[str, ...],
    exclude_group: tuple[str, ...],
    idle_after: timedelta,
) -> list[Findings]:
    """Declare the topics at --brokers, the consumer groups that read them, and the connectors of --connect.

    It reads no record. With --schema-registry, topics get their fields. Run it with --every: a group counts as a real
    reader, as `unused` needs, when its offsets have moved since the round before.
    """
    from streamlineage.harvest.kafka.connect.client import ConnectClient
    from streamlineage.harvest.kafka.crawl import crawl_kafka
    from streamlineage.harvest.kafka.lineage import Choice, KafkaScope

    if not idle_after:
        raise click.UsageError("--idle-after needs a time above 0, such as 30d")
    clients = [ConnectClient(url, connect_user, connect_password, connect_ca, connect_cert) for url in connect]
    topics, groups = Choice(include_topic, exclude_topic), Choice(include_group, exclude_group)
    namespace = usual_namespace(namespace or f"kafka://{settings.brokers}")
    scope = KafkaScope(namespace, settings.prefix, Names(settings.names), idle_after, topics, groups)
    common = click.get_current_context().params
    ledger = {} if common["dry_run"] else read_ledger(settings.cluster)

    def recall(method: str, source: str) -> EarlierRounds:
        return remembered(ledger, method, common["source"] or source)

    return crawl_kafka(settings, scope, clients, recall)
