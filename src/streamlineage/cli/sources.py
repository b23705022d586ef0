"""Where a reading command gets its read model: from Kafka, or from files of events with `--from`."""

from collections.abc import Callable, Collection, Iterator, Sequence
from datetime import timedelta
from itertools import chain
from typing import Any

from streamlineage.access.grants import UNRESTRICTED, Grants
from streamlineage.cli.events import Complaints, EventsInOrder, replay_files
from streamlineage.cli.options import KAFKA, RULES, option
from streamlineage.cli.output import note, progress
from streamlineage.decisions.past import graph_at, is_run, time_of
from streamlineage.graph.model import STALE_AFTER, TOPICS, Graph
from streamlineage.graph.rules import ReaderRules
from streamlineage.kafka.meta import for_live_graph, read_meta_if_allowed
from streamlineage.processor.replay import Replay
from streamlineage.readmodel.cache import read_from_kafka
from streamlineage.readmodel.database import Database
from streamlineage.readmodel.reader import Reader
from streamlineage.readmodel.writer import in_memory
from streamlineage.records import codecs
from streamlineage.records.keys import CHANGES
from streamlineage.records.times import format_time
from streamlineage.settings import Settings

SOURCE = (*KAFKA, *RULES)
"""The fields for `with_settings` of a command that has `from_option`."""

from_option = option(
    "--from", "files", metavar="FILE", multiple=True, help="Read a file of events instead of Kafka. May be repeated."
)

Records = Callable[[str], Iterator[dict[str, Any]]]
"""From a topic's name after the prefix to its current records, decoded, in no particular order."""


def for_source(settings: Settings, files: Sequence[str]) -> Settings:
    """Returns the settings that spell names as the graph does, which may be by an earlier release's rules."""
    return settings if files else for_live_graph(settings)


def replay(settings: Settings, files: Sequence[str], topics: Collection[str]) -> Replay:
    """Replays files of events. Those that cannot be used are named on standard error, and the rest count."""
    complaints = Complaints()
    replayed = replay_files(settings, files, topics, complaints)
    complaints.conclude(strict=False)
    return replayed


def open_reader(settings: Settings, files: Sequence[str], topics: Collection[str]) -> Reader:
    """Returns a reader in which these topics are up to date. Do not ask it about others."""
    database = _database(settings, files, topics, False)[0]
    return Reader(database, database.writing)


def open_records(settings: Settings, files: Sequence[str], topics: Collection[str]) -> Records:
    return open_reader(settings, files, topics).records


def open_graph(
    settings: Settings,
    files: Sequence[str],
    stale_after: timedelta = STALE_AFTER,
    *,
    runs: bool = False,
    searchable: bool = False,
    grants: Grants = UNRESTRICTED,
    history: bool = False,
    at: str | None = None,
) -> Graph:
    """Returns the graph, or with `at` that of a moment.

    Its runs, its history and its search index are brought up to date only if they are asked for.
    """
    topics = [*TOPICS, *["runs"] * (runs or at is not None), *[CHANGES] * (history or at is not None)]

    def over(database: Database, settings: Settings) -> Graph:
        rules = ReaderRules.of(settings.names, {} if files else read_meta_if_allowed(settings.cluster))
        return Graph.over(Reader(database, database.writing, grants), rules, stale_after)

    if at is None:
        return over(*_database(settings, files, topics, searchable))
    if not files:
        graph = over(*_database(settings, files, topics, searchable))
        return graph_at(graph, _told(time_of(graph.reader, at)))
    # Files hold more than history does, so they are replayed only up to then.
    events = EventsInOrder(settings, files)
    runs_so_far = _stored(events.replay(["runs"], quiet=True), ["runs"], False) if is_run(at) else Database()
    time = _told(time_of(Reader(runs_so_far, runs_so_far.writing), at))
    graph = over(_stored(events.replay(topics, time), topics, searchable), events.settings)
    return graph.as_of(time, graph.reader)


def _told(time: int) -> int:
    note(f"as of {format_time(time)}")
    return time


def _stored(replayed: Replay, topics: Collection[str], searchable: bool) -> Database:
    records = ((topic, key, record) for topic in topics for key, record in replayed.records(topic).items())
    changes = ((CHANGES, key, codecs.decode(value)) for key, value in replayed.changes)
    database = in_memory(chain(records, changes), searchable)
    database.has_history = CHANGES in topics
    return database


def _database(
    settings: Settings, files: Sequence[str], topics: Collection[str], searchable: bool
) -> tuple[Database, Settings]:
    """Returns the read model and the settings in force, since a backup among the files brings its own rules."""
    if files:
        replayed = (
            EventsInOrder(settings, files).replay(topics) if CHANGES in topics else replay(settings, files, topics)
        )
        return _stored(replayed, topics, searchable), replayed.settings
    with progress("reading the graph: {} left") as show:
        return read_from_kafka(settings.cluster, topics, settings.cache_dir, show, searchable), settings
