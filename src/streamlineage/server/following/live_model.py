"""The server's read model: the feed writes it, and each request reads a snapshot of it."""

import logging
import shutil
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from threading import Event, Lock

from streamlineage.access.grants import UNRESTRICTED, Grants
from streamlineage.access.redaction import may_know
from streamlineage.errors import StreamlineageError, UnknownFormatError
from streamlineage.graph.model import Graph
from streamlineage.graph.rules import ReaderRules
from streamlineage.kafka.follow import Received
from streamlineage.kafka.meta import LAYOUT, with_layout
from streamlineage.kafka.offsets import Partition
from streamlineage.kafka.topics import DEAD_LETTERS, META, FoundTopic
from streamlineage.reading.naming.names import NameSettings
from streamlineage.readmodel.database import Database, DatabaseUnavailableError
from streamlineage.readmodel.reader import reading
from streamlineage.readmodel.records import RecordChange, change_of, received_change
from streamlineage.readmodel.writer import Writer
from streamlineage.records.decoded import Row
from streamlineage.records.keys import CHANGES, GRAPH, encode_key
from streamlineage.server.following.changes import ChangeLogs, event_for
from streamlineage.server.following.dead_letters import RecentDeadLetters
from streamlineage.server.following.feed import Feed
from streamlineage.settings import Settings

FILE_NAME = "graph.sqlite"
_STORED = (*GRAPH, CHANGES)

log = logging.getLogger(__name__)


class NotReadyError(StreamlineageError):
    """Only part of the graph has been read. It passes."""


class LiveModel:
    """The feed's sink. Any thread may call `graph`, and read the attributes."""

    topics: Sequence[str] = (*_STORED, META, DEAD_LETTERS)

    def __init__(self, settings: Settings, folder: Path, stuck_after_seconds: float, stop: Event) -> None:
        self.database = Database(folder.absolute() / FILE_NAME)
        self.all_grants = [UNRESTRICTED]
        """Those that callers have. The list is replaced, and never changed."""
        self._spelling = Lock()
        self.meta: dict[bytes, Row] = {}
        """The meta topic. It stays in memory: it is small, and its name rules may hold an address with a password."""
        self.names: NameSettings = settings.names
        """The name rules of the graph as it is now. A rebuild may change them."""
        self.dead_letters = RecentDeadLetters()
        self.changes = ChangeLogs()
        self.versions: Counter[Grants] = Counter()
        """Each rises with the changes that those grants may know of."""
        self.current_at: float | None = None
        """When it last held all that the topics did, in seconds."""
        self.restarts = 0
        """Rises when what was worked out from earlier answers no longer holds."""
        self.feed = Feed(settings.cluster, self, stuck_after_seconds, stop)
        self._settings, self._folder = settings, folder
        self._rules = ReaderRules(settings.names)
        self._has_caught_up = False

    def follow(self, grants: Grants) -> Grants:
        """Returns the one object for these grants, whose patterns follow the graph's name rules from now on."""
        with self._spelling:
            if grants not in self.all_grants:
                grants.spell_by(self.names)
                # Nothing was counted for them meanwhile, if they were followed before.
                self.versions[grants] += 1
                self.all_grants = [*self.all_grants, grants]
            return self.all_grants[self.all_grants.index(grants)]

    def follow_only(self, wanted: Collection[Grants]) -> None:
        with self._spelling:
            self.all_grants = [grants for grants in self.all_grants if grants is UNRESTRICTED or grants in wanted]
        self.changes.keep_only(self.all_grants)

    def ready(self) -> bool:
        return self.feed.not_ready() is None

    def check_ready(self) -> None:
        if problem := self.feed.not_ready():
            raise NotReadyError(problem)

    @contextmanager
    def graph(self, grants: Grants = UNRESTRICTED, snapshot: bool = True) -> Iterator[Graph]:
        """The whole graph as these grants see it. It waits for nothing, and raises NotReadyError."""
        restarts = self.restarts
        self.check_ready()
        with reading(self.database, grants, snapshot) as reader:
            yield Graph.over(reader, self._rules)
        if self.restarts != restarts:
            raise NotReadyError("the topics are being read again")

    def begin(self, topics: Mapping[str, FoundTopic], ends: Mapping[Partition, int]) -> Mapping[Partition, int]:
        self._restart()
        self.meta, self._has_caught_up = {}, False
        # The first release kept its copy of the runs here.
        shutil.rmtree(self._folder / "runs", ignore_errors=True)
        self._writer = Writer(self.database, self._settings.run_retention.total_seconds())
        try:
            start = self._writer.resume({name: topics[name] for name in _STORED if name in topics}, ends)
        finally:
            self.database = self._writer.database
        return {**start, **self.dead_letters.begin(topics[DEAD_LETTERS], ends)}

    def apply(self, records: Sequence[Received], positions: Mapping[Partition, int], caught_up: bool) -> bool:
        if self.database.damage or self.database.is_replaced():
            raise DatabaseUnavailableError(
                f"the read model {self.database.path} {self.database.damage or 'was deleted'}"
            )
        self._apply_meta([record for record in records if record.topic == META])
        self.dead_letters.apply([record for record in records if record.topic == DEAD_LETTERS])
        changes = [change for record in records if record.topic in _STORED and (change := _readable(record))]
        positions = {partition: at for partition, at in positions.items() if partition[0] in _STORED}
        if self._has_caught_up:
            self._apply_live(changes, positions)
            return True
        writer = self._writer
        writer.write(changes, positions)
        # Indexing for search comes last, so that each node is indexed once.
        if caught_up and not (writer.expire_runs() or writer.index_for_search()):
            writer.commit()
            writer.release_memory()
            self._has_caught_up = True
        writer.commit_if_due()
        return self._has_caught_up

    def expire_history(self, first_offset: int) -> None:
        self._writer.expire_history(first_offset)

    def mark_current(self, seconds: float) -> None:
        self._writer.mark_current(GRAPH, seconds)
        self._writer.commit()
        self.current_at = seconds

    def _apply_live(self, changes: list[RecordChange], positions: Mapping[Partition, int]) -> None:
        """Commits the batch whole, and then tells the streams how a snapshot after it differs from one before."""
        writer = self._writer
        keys = list(dict.fromkeys((change.topic, change.key) for change in changes if change.topic != CHANGES))
        with ExitStack() as stack:
            with self.changes.writing:
                logs = self.changes.in_use() if keys else {}
                before = {grants: stack.enter_context(reading(self.database, grants)) for grants in logs}
                writer.write(changes, positions)
                writer.expire_runs()
                while writer.index_for_search():
                    pass
                writer.commit()
            for grants in self.all_grants:
                self.versions[grants] += any(may_know(grants, topic, encode_key(*key)) for topic, key in keys)
            for grants, change_log in logs.items():
                with reading(self.database, grants) as after:
                    graph = Graph.over(after, self._rules)
                    for topic, key in keys:
                        records = before[grants].record_at(topic, key), after.record_at(topic, key)
                        if event := event_for(graph, topic, key, *records):
                            change_log.add(event)

    def _apply_meta(self, records: Sequence[Received]) -> None:
        if not records:
            return
        meta = self.meta | {record.key: _readable_meta(record) for record in records}
        self.meta = {key: value for key, value in meta.items() if value}
        self._rules = ReaderRules.of(self._settings.names, self.meta)
        if (names := with_layout(self._settings, self.meta.get(LAYOUT)).names) != self.names:
            with self._spelling:
                self.names = names
                # So a denial follows a table through a rebuild.
                respelled = sum(grants.spell_by(names) for grants in self.all_grants if not grants.is_unrestricted)
            if respelled:
                self._restart()

    def _restart(self) -> None:
        self.restarts += 1
        self.changes.drop_all()


def _readable(record: Received) -> RecordChange | None:
    """Returns a record's change. An unreadable one must not stop the rest, so it is a tombstone, or None."""
    try:
        return received_change(record)
    except UnknownFormatError:
        raise
    except StreamlineageError as failure:
        log.error("skipped %s", failure)
    with suppress(ValueError):
        return change_of(record.topic, record.key, None)
    return None


def _readable_meta(record: Received) -> Row:
    try:
        return record.decoded() or {}
    except UnknownFormatError:
        raise
    except StreamlineageError as failure:
        log.error("skipped %s", failure)
        return {}
