"""Commands that take files of events."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from operator import itemgetter

import click

from streamlineage.cli.options import KAFKA, NEW_TOPICS, RULES, format_option, option, with_settings
from streamlineage.cli.output import counted, note, progress
from streamlineage.cli.views import print_records
from streamlineage.errors import StreamlineageError
from streamlineage.kafka.publish import Publisher
from streamlineage.kafka.topics import DEAD_LETTERS, INPUT, ensure_topics
from streamlineage.processor.replay import Replay
from streamlineage.processor.stages import Stages
from streamlineage.processor.tally import Tally
from streamlineage.reading.files.event_files import EventFiles
from streamlineage.reading.files.splitting import FileEvent
from streamlineage.records.changes import start_change
from streamlineage.records.keys import GRAPH, to_json
from streamlineage.records.outputs import Output
from streamlineage.records.structs import DeadLetter
from streamlineage.records.times import LATEST, NEVER, now_micros
from streamlineage.settings import Settings

_MOST_NAMED = 20

files_argument = click.argument("files", metavar="FILE...", nargs=-1, required=True)
strict_option = option("--strict", is_flag=True, help="Exit with 1 if any event is a dead letter.")


class Complaints:
    """Names the first events that cannot be used, by file and line, and counts the rest."""

    def __init__(self, quiet: bool = False) -> None:
        self.count = 0
        self._quiet = quiet

    def add(self, event: FileEvent, output: Output) -> None:
        if isinstance(output.value, DeadLetter):
            self.count += 1
            if self.count <= _MOST_NAMED and not self._quiet:
                note(f"{event.file}:{event.line}: {output.value.reason}: {output.value.message}")

    def conclude(self, strict: bool) -> None:
        if self.count > _MOST_NAMED and not self._quiet:
            note(f"and {self.count - _MOST_NAMED:,} more: `streamlineage replay --show dead-letters` lists them all")
        if self.count and strict:
            raise StreamlineageError(f"{counted(self.count, 'event')} could not be used")


def replay_files(settings: Settings, files: Sequence[str], topics: Collection[str], complaints: Complaints) -> Replay:
    events = EventFiles(files)
    replayed = Replay(_with_rules_of(events, settings), topics)
    for event in _counted(events, "replayed {} events"):
        for output in replayed.apply(event.payload, (event.file, 0, event.line)):
            complaints.add(event, output)
    return replayed


class EventsInOrder:
    """The events of some files, held in memory in order of event time, so that their history has no late event."""

    def __init__(self, settings: Settings, files: Sequence[str]) -> None:
        events = EventFiles(files)
        self.settings, self._has_backup = _with_rules_of(events, settings), events.rules is not None
        stages, self._timed = Stages(self.settings), list[tuple[int, FileEvent]]()
        for event in _counted(events, "sorted {} events"):
            now, stages.tally = now_micros(), Tally()
            records = stages.read(event.payload, now, (event.file, 0, event.line), now).forwarded
            self._timed.append((records[0].time if records else NEVER, event))
        self._timed.sort(key=itemgetter(0))

    def replay(self, topics: Collection[str], until: int = LATEST, quiet: bool = False) -> Replay:
        """Replays the events up to that time. Those that cannot be used are named on standard error."""
        replayed, complaints = Replay(self.settings, topics), Complaints(quiet)
        for event in _counted((event for time, event in self._timed if time <= until), "replayed {} events"):
            for output in replayed.apply(event.payload, (event.file, 0, event.line)):
                complaints.add(event, output)
        complaints.conclude(strict=False)
        if self._has_backup:
            start = start_change("restore", now_micros())
            replayed.changes.append((start.key, to_json(start.value)))
        return replayed


def _with_rules_of(events: EventFiles, settings: Settings) -> Settings:
    adopted = settings.with_backup_rules(events.rules)
    if settings.graph_rules() not in ({}, adopted.graph_rules()):
        note("the backup's own rules are used, in place of those in the settings")
    return adopted


def _counted(events: Iterable[FileEvent], template: str) -> Iterator[FileEvent]:
    with progress(template) as show:
        for count, event in enumerate(events, 1):
            show(count)
            yield event


@click.command()
@files_argument
@strict_option
@with_settings(*KAFKA, *NEW_TOPICS)
def publish(settings: Settings, files: tuple[str, ...], strict: bool) -> None:
    """Send files of events to the input topic.

    A file is UTF-8, and holds JSON Lines, indented events, an array of them or a Marquez export. A name that ends in
    .gz is unzipped, and `-` is standard input. JSON Lines is streamed, and the other forms are read whole. A backup is
    restored, with its rules.

    It exits with 0 only when Kafka has acknowledged every event. One that cannot be used is named by file and line,
    and is sent all the same, to become a dead letter: check with `replay --strict` if nothing bad may be sent. A file
    that cannot be read to its end stops it, and sending the events before that line again is harmless.
    """
    events, cluster = EventFiles(files), settings.cluster
    topic = cluster.topic(INPUT)
    if events.rules:
        from streamlineage.processor.rebuilding.restoring import adopt_rules

        adopt_rules(settings := _with_rules_of(events, settings))
    elif topic not in cluster.partition_counts():
        ensure_topics(settings, [topic])
    stages, complaints = Stages(settings), Complaints()
    with Publisher(cluster) as publisher:
        for event in _counted(events, "sent {} events"):
            now, stages.tally = now_micros(), Tally()
            # Keyed by job, a job's events stay in the order of their file.
            read = stages.read(event.payload, now, (event.file, 0, event.line), now)
            for letter, _ in read.records:
                complaints.add(event, letter)
            key = read.forwarded[-1].key if read.forwarded else None
            publisher.send_event(event.payload, f"{event.file}:{event.line}", key=key)
    note(f"published {counted(publisher.acknowledged, 'event')} to {topic}")
    complaints.conclude(strict)


@click.command()
@files_argument
@option("--show", type=click.Choice([*GRAPH, DEAD_LETTERS]), default="edges", show_default=True, help="The topic.")
@format_option()
@strict_option
@with_settings(*RULES)
def replay(settings: Settings, files: tuple[str, ...], show: str, format: str, strict: bool) -> None:
    """Apply the rules to files of events, with no broker.

    It prints the records that a topic would hold. Files are read as `publish` reads them.
    """
    complaints = Complaints(quiet=show == DEAD_LETTERS)
    replayed = replay_files(settings, files, [show], complaints)
    records = replayed.records(show)
    print_records(show, (records[key] for key in (records if show == DEAD_LETTERS else sorted(records))), format)
    if format == "table":
        outcomes = ", ".join(f"{count:,} {name.replace('_', ' ')}" for name, count in replayed.outcomes.most_common())
        note(f"read {counted(replayed.outcomes.total(), 'event')}" + (f": {outcomes}" if outcomes else ""))
    complaints.conclude(strict)
