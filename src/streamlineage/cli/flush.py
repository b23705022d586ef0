"""The command that sends what the emitter left on disk."""

from contextlib import closing
from pathlib import Path

import click

from streamlineage.cli.options import KAFKA, NEW_TOPICS, option, with_settings
from streamlineage.cli.output import counted, note
from streamlineage.emitter.delivery import SpoolProducer
from streamlineage.emitter.spool import PendingEvent, Spool, default_root
from streamlineage.errors import KafkaUnavailableError, StreamlineageError, UnknownFormatError
from streamlineage.kafka.topics import INPUT, ensure_topics
from streamlineage.settings import Settings


@click.command(short_help="Send the events that scripts have spooled.")
@option(
    "--spool-dir",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="DIR",
    help="The emitter's spool.  [default: ~/.local/state/streamlineage/spool]",
)
@option("--any-destination", is_flag=True, help="Also send what was meant for other brokers or another prefix.")
@with_settings(*KAFKA, *NEW_TOPICS)
def flush(settings: Settings, spool_dir: Path | None, any_destination: bool) -> None:
    """Send the events that the emitter spooled while Kafka was away.

    It is safe while scripts run, and exits with 0 only when Kafka has acknowledged every event.
    """
    root = (spool_dir or default_root()).expanduser()
    spool = Spool(root, settings.cluster)
    try:
        own, others, unreadable = spool.waiting(), spool.waiting_elsewhere(), spool.other_formats()
    except OSError as error:
        raise StreamlineageError(f"cannot read the spool {root}: {error.strerror}") from None
    if others and not any_destination:
        note(
            f"left in {spool.folder.parent}: {counted(len(others), 'event')} for other brokers or another prefix; "
            "--any-destination sends those here too"
        )
    if events := own + others if any_destination else own:
        _send(settings, events)
    else:
        hint = "" if root.exists() else ", which does not exist: check --spool-dir, and run as the job's user"
        note(f"nothing to send from {root}{hint}")
    if unreadable:
        raise UnknownFormatError(f"{unreadable[0]} is the spool of another release: flush it with that release")


def _send(settings: Settings, events: list[PendingEvent]) -> None:
    cluster = settings.cluster
    topic = cluster.topic(INPUT)
    if topic not in cluster.partition_counts():
        ensure_topics(settings, [topic])
    with closing(SpoolProducer(cluster)) as producer:
        producer.deliver(events)
    note(f"sent {counted(producer.sent, 'event')} to {topic}")
    if producer.failure:
        raise KafkaUnavailableError(
            f"Kafka at {cluster.brokers} did not take the rest ({producer.failure}); they stay in the spool"
        )
    if producer.set_aside:
        raise StreamlineageError(
            f"set aside {counted(producer.set_aside, 'event')} as .refused: "
            "once the cause is mended, `streamlineage publish` takes those files"
        )
