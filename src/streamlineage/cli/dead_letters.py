"""The command that lists dead letters and sends them again."""

from collections import Counter
from typing import get_args

import click

from streamlineage.cli.options import KAFKA, format_option, option, with_settings
from streamlineage.cli.output import counted, note, print_json_lines, print_table
from streamlineage.cli.views import short_time
from streamlineage.errors import StreamlineageError
from streamlineage.kafka.dead_letters import DeadLetterQueue, Letter, senders_at
from streamlineage.kafka.topics import INPUT
from streamlineage.processor.advice import ADVICE
from streamlineage.reading.problems import Reason
from streamlineage.reading.senders import Sender, sender_of
from streamlineage.settings import Settings

_MOST_NAMED = 20


@click.command("dead-letters", short_help="List the events that could not be used, or send them again.")
@option("--reason", type=click.Choice(get_args(Reason)), multiple=True, help="Only this reason. May be repeated.")
@option("--retry", is_flag=True, help="Send them to the events topic again, each once.")
@format_option()
@with_settings(*KAFKA)
def dead_letters(settings: Settings, reason: tuple[str, ...], retry: bool, format: str) -> None:
    """List the events that could not be used, and say what to do about each reason.

    --retry reads each from its offset in its input topic and sends it to the events topic. One that fails again gets a
    new letter, which the next --retry takes. A copy keeps its record's timestamp, except for a `future-event`, which is
    judged against the time of the retry.

    A letter's `retry` is `possible`, `sent`, or `expired` if Kafka no longer holds its source. The first --retry that
    meets an expired one says so, sends the rest and exits with 1.
    """
    found = DeadLetterQueue(settings.cluster, reason)
    if retry:
        _retry(found)
        return
    try:
        known = senders_at(settings.cluster, [letter.source for letter in found.letters])
    except StreamlineageError as failure:
        # A login may read the dead letters, and not the input.
        note(f"the senders are known only from the letters' payloads: {failure}")
        known = {}
    senders = [known.get(letter.source) or sender_of(letter.record["payload"].encode()) for letter in found.letters]
    if format != "table":
        print_json_lines(
            letter.record | {"retry": found.retry_state(letter), "sender": sender}
            for letter, sender in zip(found.letters, senders, strict=True)
        )
    elif found.letters:
        _explain(found, senders, settings.cluster.topic(INPUT))
    else:
        note("no dead letters")


def _explain(found: DeadLetterQueue, senders: list[Sender], events: str) -> None:
    skipped = int(all(letter.source[0] == events for letter in found.letters))
    rows = []
    for letter, sender in zip(found.letters, senders, strict=True):
        time, reason, message = (letter.record[name] for name in ("observed_time", "reason", "message"))
        sent_by = ", ".join(f"{field} {value}" for field, value in sender.items() if value)
        rows.append((short_time(time), *letter.source[skipped:], reason, found.retry_state(letter), sent_by, message))
    print_table(("time", *("topic", "partition", "offset")[skipped:], "reason", "retry", "sender", "message"), rows)
    note("")
    for reason, count in Counter(letter.record["reason"] for letter in found.letters).most_common():
        note(f"{count:,} {reason}: {ADVICE.get(reason, 'a newer release of streamlineage gave this reason.')}")


def _retry(found: DeadLetterQueue) -> None:
    sent, expired = found.retry()
    note(f"sent {counted(sent, 'record')} again" if sent or expired else "no dead letters are waiting for a retry")
    for letter in expired[:_MOST_NAMED]:
        note(f"expired: {_source(letter)}")
    if expired:
        raise StreamlineageError(
            f"Kafka no longer holds the source of {counted(len(expired), 'dead letter')}: only the senders can repeat "
            "them; `streamlineage dead-letters` lists them as expired"
        )


def _source(letter: Letter) -> str:
    return "{}[{}] offset {} ({})".format(*letter.source, letter.record["reason"])
