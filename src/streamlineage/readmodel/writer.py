"""Writes records, and the offsets that they were read at, into the database."""

import math
import time
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from functools import partial
from itertools import islice
from operator import itemgetter
from typing import Any

import orjson

from streamlineage.elements.qualities import rated
from streamlineage.elements.summaries import ColumnLink, encode_summary, sources_in
from streamlineage.kafka.follow import BATCH_RECORDS
from streamlineage.kafka.offsets import Partition
from streamlineage.kafka.topics import FoundTopic
from streamlineage.kafka.trust import staleness_of
from streamlineage.readmodel.changes import expire_changes, write_changes
from streamlineage.readmodel.database import DamagedDatabaseError, Database
from streamlineage.readmodel.records import IndexedRun, NodeKey, RecordChange, change_of, indexed_by
from streamlineage.readmodel.search_index import index_some
from streamlineage.records.decoded import Record
from streamlineage.records.keys import CHANGES
from streamlineage.records.times import HOUR_MICROS, NEVER, now_micros
from streamlineage.rules.events.columns import WHOLE_DATASET

COMMIT_SECONDS = 10.0
"""While catching up. A commit writes each page that it has touched, so frequent ones would write the indexes again
and again."""
_CATCHING_UP_CACHE_KIB = 64 * 1024
"""For the busy pages of the indexes. More would be quicker, but a process seldom gives freed memory back."""
_IDS_CACHED = 100_000
_EXPIRED_AT_ONCE = 2000

# A run may name a dataset twice, in two versions.
_INSERT_USE = "INSERT OR IGNORE INTO run_datasets VALUES (?, ?, ?, ?, ?, ?, nullif(?, ''))"
_JUDGE_SCHEMAS = """
UPDATE schemas SET width = json_array_length(names) * (NOT (
    instr(names, '.') OR EXISTS (
        SELECT 1 FROM named_columns WHERE dataset = schemas.dataset AND name != ?2
            AND name NOT IN (SELECT value FROM json_each(names))
    )
)) WHERE dataset IN (SELECT value FROM json_each(?1))
"""
_DELETE_IF_UNUSED = """
DELETE FROM nodes WHERE id = ?1
    AND NOT EXISTS (SELECT 1 FROM descriptions WHERE id = ?1) AND NOT EXISTS (SELECT 1 FROM aliases WHERE node = ?1)
    AND NOT EXISTS (SELECT 1 FROM edges WHERE source = ?1) AND NOT EXISTS (SELECT 1 FROM edges WHERE target = ?1)
    AND NOT EXISTS (SELECT 1 FROM columns WHERE job = ?1) AND NOT EXISTS (SELECT 1 FROM columns WHERE output = ?1)
    AND NOT EXISTS (SELECT 1 FROM column_inputs WHERE dataset = ?1) AND NOT EXISTS (SELECT 1 FROM runs WHERE job = ?1)
    AND NOT EXISTS (SELECT 1 FROM run_datasets WHERE dataset = ?1)
    AND NOT EXISTS (SELECT 1 FROM changes WHERE job = ?1) AND NOT EXISTS (SELECT 1 FROM changes WHERE dataset = ?1)
    AND NOT EXISTS (SELECT 1 FROM change_mentions WHERE node = ?1)
"""


def in_memory(records: Iterable[tuple[str, bytes, Record]], searchable: bool = False) -> Database:
    """A database of these records, each with its topic and key."""
    writer, changes = Writer(Database()), (change_of(*record, offset) for offset, record in enumerate(records))
    while batch := list(islice(changes, BATCH_RECORDS)):
        writer.write(batch)
    while searchable and writer.index_for_search():
        pass
    writer.commit()
    return writer.database


class Writer:
    """The only writer of a database. Use it on one thread, and discard it after any failure.

    Nothing is visible to readers, or survives a crash, until `commit`.
    """

    def __init__(self, database: Database, run_retention_seconds: float = math.inf) -> None:
        self.database = database
        self._run_retention_seconds = run_retention_seconds
        self._positions: dict[Partition, int] = {}
        self._committed_at = time.monotonic()
        self._ids: dict[NodeKey, int] = {}
        self._to_index: set[int] = set()
        """Nodes whose text for search may have changed in this batch."""
        self._to_judge: set[int] = set()
        """Datasets whose schema or named columns may have changed in this batch."""
        self._released: dict[int, NodeKey | None] = {}
        """Nodes that a record has stopped naming in this batch."""

    def resume(self, topics: Mapping[str, FoundTopic], ends: Mapping[Partition, int]) -> dict[Partition, int]:
        """Where to go on reading these topics. If the database cannot be trusted, an empty one takes its place."""
        try:
            doubt = self.database.damage or self._doubt(topics, ends)
        except DamagedDatabaseError:
            doubt = self.database.damage
        if doubt:
            self.database = self.database.remade(doubt)
        self.database.has_history = CHANGES in topics
        db = self.database.writing
        db.set_cache(_CATCHING_UP_CACHE_KIB)
        db.begin("IMMEDIATE")
        for name, topic in topics.items():
            db.rows(
                "INSERT INTO topics VALUES (?1, ?2, ?3, ?4) ON CONFLICT (name) DO UPDATE SET run_retention = ?4",
                *(name, topic.id, time.time(), self._run_retention_seconds),
            )
        self._positions = {(topic, number): at for topic, number, at in db.rows("SELECT * FROM positions")}
        self.commit()
        return {partition: at for partition, at in self._positions.items() if partition[0] in topics}

    def write(self, changes: Iterable[RecordChange], positions: Mapping[Partition, int] | None = None) -> None:
        """Writes a batch, and the `positions` after it. Of several changes to one key, the last counts."""
        by_topic: defaultdict[str, dict[tuple[str, ...], RecordChange]] = defaultdict(dict)
        history = []
        for change in changes:
            if change.topic != CHANGES:
                by_topic[change.topic][change.key] = change
            elif change.value:
                history.append((change.offset, change.indexed, change.value))
        moved = {where: at for where, at in (positions or {}).items() if self._positions.get(where) != at}
        if not (by_topic or history or moved):
            return
        db = self.database.writing
        db.begin("IMMEDIATE")
        self._write_edges(by_topic["edges"].values())
        self._write_columns(by_topic["columns"].values())
        self._write_descriptions("dataset", by_topic["datasets"].values())
        self._write_descriptions("job", by_topic["jobs"].values())
        self._write_runs(by_topic["runs"].values())
        write_changes(db, history, self._id)
        self._finish_batch()
        db.run_many("REPLACE INTO positions VALUES (?, ?, ?)", ((*where, at) for where, at in moved.items()))
        self._positions |= moved

    def expire_runs(self) -> bool:
        """Deletes some of the runs that are past their retention. Says whether more may be left."""
        keys = self.database.writing.rows(
            "SELECT namespace, name, run_id FROM runs JOIN nodes ON nodes.id = job WHERE observed < ? LIMIT ?",
            *(self._expired_before(), _EXPIRED_AT_ONCE),
        )
        self.write(RecordChange("runs", key) for key in keys)
        return len(keys) == _EXPIRED_AT_ONCE

    def expire_history(self, first_offset: int) -> None:
        """Deletes the changes before the first offset that their topic still has."""
        if named := expire_changes(self.database.writing, first_offset):
            self._released |= dict.fromkeys(named)
            self._finish_batch()

    def index_for_search(self) -> bool:
        """Brings part of the search index up to date, and says whether more may be left. Only search needs it."""
        return index_some(self.database)

    def mark_current(self, topics: Collection[str], seconds: float) -> None:
        """Notes that the database holds all that these topics held at that time."""
        self.database.writing.begin("IMMEDIATE")
        self.database.writing.run_many(
            "UPDATE topics SET current_at = ? WHERE name = ?", ((seconds, name) for name in topics)
        )

    def commit(self) -> None:
        self.database.writing.commit()
        self._committed_at = time.monotonic()

    def release_memory(self) -> None:
        """Gives up the caches that made catching up quick. Call it after a commit."""
        self.database.writing.set_cache()
        self._ids = {}

    def commit_if_due(self) -> None:
        if time.monotonic() - self._committed_at >= COMMIT_SECONDS:
            self.commit()

    def _doubt(self, topics: Mapping[str, FoundTopic], ends: Mapping[Partition, int]) -> str | None:
        db = self.database.writing
        db.reset()
        if self.database.is_replaced():
            return "was deleted"
        for name, id, current_at, run_retention in db.rows("SELECT * FROM topics"):
            # The changes topic has no tombstone to miss.
            age = -math.inf if name == CHANGES else time.time() - current_at
            if name in topics and (doubt := staleness_of(topics[name], id, age)):
                return doubt
            if name == "runs" and name in topics and run_retention < self._run_retention_seconds:
                return "was kept under a shorter run_retention"
        for topic, number, at in db.rows("SELECT * FROM positions"):
            if topic in topics and at > ends.get((topic, number), 0):
                return "is ahead of its topic"
        return None

    def _write_edges(self, changes: Iterable[RecordChange]) -> None:
        kept, details, removed = [], [], []
        for change in changes:
            source, target = change.key[:3], change.key[3:]
            if change.value is None:
                removed.append((self._release(source), self._release(target)))
            else:
                ends = self._id(source), self._id(target)
                kept.append((*ends, change.indexed[0], change.value))
                details.append((*ends, b"[%d,%d,%b]" % (*ends, change.indexed[1])))
        db = self.database.writing
        for table in "edges", "edge_details":
            db.run_many(f"DELETE FROM {table} WHERE source = ? AND target = ?", removed)
        db.run_many(
            "INSERT INTO edges VALUES (NULL, ?1, ?2, ?3, ?4) "
            "ON CONFLICT (source, target) DO UPDATE SET is_declared = ?3, value = ?4",
            kept,
        )
        db.run_many(
            "INSERT INTO edge_details VALUES (?1, ?2, ?3) ON CONFLICT (source, target) DO UPDATE SET details = ?3",
            details,
        )

    def _write_columns(self, changes: Iterable[RecordChange]) -> None:
        db, kept, removed = self.database.writing, [], []
        links: defaultdict[tuple[int, int], dict[str, list[ColumnLink] | None]] = defaultdict(dict)
        cited: list[tuple[Any, ...]] = []
        uncited: list[tuple[Any, ...]] = []
        named: Counter[tuple[Any, ...]] = Counter()
        for change in changes:
            find, name, inputs = self._id if change.value else self._release, change.key[4], change.indexed or ()
            key = find(("job", *change.key[:2])), find(("dataset", *change.key[2:4])), name
            old = db.value("SELECT value FROM columns WHERE job = ? AND output = ? AND name = ?", *key)
            before, after = {each[:2] for each in self._indexed("columns", old) or ()}, {each[:2] for each in inputs}
            uncited += [(self._release(dataset), column, *key) for dataset, column in before - after]
            cited += [(self._id(dataset), column, *key) for dataset, column in after - before]
            named[key[1:]] += bool(change.value) - bool(old)
            if change.value is None:
                removed.append(key)
                links[key[:2]][name] = None
            else:
                kept.append((*key, change.value))
                links[key[:2]][name] = [
                    (self._id(dataset), column, rated(steps, name == WHOLE_DATASET))
                    for dataset, column, steps in inputs
                ]
        db.run_many("DELETE FROM columns WHERE job = ? AND output = ? AND name = ?", removed)
        db.run_many(
            "INSERT INTO columns VALUES (NULL, ?1, ?2, ?3, ?4) "
            "ON CONFLICT (job, output, name) DO UPDATE SET value = ?4",
            kept,
        )
        self._write_summaries(links)
        db.run_many(
            "DELETE FROM column_inputs WHERE dataset = ? AND name = ? AND job = ? AND output = ? AND output_column = ?",
            uncited,
        )
        db.run_many("INSERT INTO column_inputs VALUES (?, ?, ?, ?, ?)", cited)
        citations: Counter[tuple[Any, ...]] = Counter()
        for rows, step in (cited, 1), (uncited, -1):
            for dataset, column, job, output, _ in rows:
                named[dataset, column] += step
                citations[dataset, job, output] += step
        self._add_counts("citations", ("dataset", "job", "output"), "uses", citations)
        self._add_counts("named_columns", ("dataset", "name"), "uses", named)
        self._to_judge.update(dataset for (dataset, _), step in named.items() if step)

    def _write_summaries(self, changed: Mapping[tuple[int, int], Mapping[str, list[ColumnLink] | None]]) -> None:
        """Takes by job and output the columns that have changed, with None for one that has gone."""
        db, kept, removed = self.database.writing, [], []
        for write, columns in changed.items():
            stored = db.value("SELECT summary FROM column_summaries WHERE job = ? AND output = ?", *write)
            before = self.database.decoded(sources_in, stored) if stored else {}
            if sources := {name: links for name, links in {**before, **columns}.items() if links is not None}:
                kept.append((*write, encode_summary(sources)))
            else:
                removed.append(write)
        db.run_many("DELETE FROM column_summaries WHERE job = ? AND output = ?", removed)
        db.run_many(
            "INSERT INTO column_summaries VALUES (NULL, ?1, ?2, ?3) "
            "ON CONFLICT (job, output) DO UPDATE SET summary = ?3",
            kept,
        )

    def _write_descriptions(self, type: str, changes: Collection[RecordChange]) -> None:
        db = self.database.writing
        by_id = {(self._id if change.value else self._release)((type, *change.key)): change for change in changes}
        self._to_index.update(by_id)
        db.run_many("DELETE FROM descriptions WHERE id = ?", ((id,) for id, each in by_id.items() if not each.value))
        db.run_many(
            "REPLACE INTO descriptions VALUES (?, ?)", ((id, each.value) for id, each in by_id.items() if each.value)
        )
        if type != "dataset" or not by_id:
            return
        ids = orjson.dumps(list(by_id)).decode()
        before = set(db.rows("SELECT * FROM aliases WHERE record IN (SELECT value FROM json_each(?))", ids))
        after = {
            (self._id(name), id, change.indexed.has_end)
            for id, change in by_id.items()
            if change.indexed and change.indexed.other_names is not None
            for name in ((type, *change.key), *change.indexed.other_names)
        }
        schemas = {id: each.indexed and each.indexed.schema for id, each in by_id.items()}
        db.run_many("DELETE FROM schemas WHERE dataset = ?", ((id,) for id, names in schemas.items() if not names))
        db.run_many("REPLACE INTO schemas VALUES (?, 0, ?)", (each for each in schemas.items() if each[1]))
        self._to_judge.update(by_id)
        db.run_many("DELETE FROM aliases WHERE node = ? AND record = ? AND has_end = ?", before - after)
        db.run_many("INSERT INTO aliases VALUES (?, ?, ?)", after - before)
        self._to_index.update(node for node, _, _ in before ^ after)
        for node, _, _ in before - after:
            self._released.setdefault(node, None)

    def _write_runs(self, changes: Collection[RecordChange]) -> None:
        if not changes:
            return
        db, expired_before = self.database.writing, self._expired_before()
        last_id = db.value("SELECT max(id) FROM runs") or 0
        kept, removed = [], []
        uses: list[tuple[Any, ...]] = []
        old_uses: list[tuple[Any, ...]] = []
        writes: list[tuple[int, ...]] = []
        old_writes: list[tuple[int, ...]] = []
        counts: Counter[tuple[int, str, int]] = Counter()
        for change in changes:
            namespace, name, run_id = change.key
            run: IndexedRun | None = change.indexed
            if run and run.observed < expired_before:
                run = None
            job = (self._id if run else self._release)(("job", namespace, name))
            if found := db.rows("SELECT id, value FROM runs WHERE job = ? AND run_id = ?", job, run_id):
                id, old = found[0][0], self._indexed("runs", found[0][1])
                counts[old.observed // HOUR_MICROS, namespace, old.progress] -= 1
                names = {use[0] for use in run.uses} if run else ()
                for dataset, kind, at, *_ in old.uses:
                    old_uses.append(((self._id if dataset in names else self._release)(dataset), kind, at, id))
                old_writes += [(self._id(dataset), old.written_at, id) for dataset in old.written]
                removed.append((id,))
            else:
                id = last_id = last_id + 1
            if run:
                kept.append((id, job, run_id, *run[:6], change.value))
                counts[run.observed // HOUR_MICROS, namespace, run.progress] += 1
                for dataset, kind, at, flags, version in run.uses:
                    uses.append((self._id(dataset), kind, at, id, run.ended, flags, version))
                for dataset in run.written:
                    writes.append((self._id(dataset), run.written_at, id, job, run.began, run.is_stream))
        db.run_many("DELETE FROM runs WHERE id = ?", removed)
        db.run_many("DELETE FROM run_datasets WHERE dataset = ? AND kind = ? AND time = ? AND run = ?", old_uses)
        db.run_many("INSERT INTO runs VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", kept)
        # In order, since neighbouring rows share pages.
        uses.sort(key=itemgetter(0))
        db.run_many(_INSERT_USE, uses)
        db.run_many("DELETE FROM writes WHERE dataset = ? AND time = ? AND run = ?", old_writes)
        db.run_many("INSERT OR IGNORE INTO writes VALUES (?, ?, ?, ?, ?, ?)", sorted(writes))
        self._add_counts("run_counts", ("hour", "namespace", "progress"), "runs", counts)

    def _add_counts(self, table: str, key: tuple[str, ...], total: str, counts: Mapping[Any, int]) -> None:
        """Adds to a table of counts, and deletes the rows that reach 0."""
        db, fields, values = self.database.writing, ", ".join(key), ", ".join("?" * len(key))
        db.run_many(
            f"INSERT INTO {table} VALUES ({values}, ?) "
            f"ON CONFLICT ({fields}) DO UPDATE SET {total} = {total} + excluded.{total}",
            ((*row, count) for row, count in counts.items() if count),
        )
        db.run_many(
            f"DELETE FROM {table} WHERE ({fields}) = ({values}) AND {total} = 0",
            (row for row, count in counts.items() if count < 0),
        )

    def _finish_batch(self) -> None:
        """Judges the schemas, deletes the nodes that nothing names, and notes what search has to look at again."""
        db, released = self.database.writing, self._released
        if self._to_judge:
            db.rows(_JUDGE_SCHEMAS, orjson.dumps(list(self._to_judge)).decode(), WHOLE_DATASET)
            self._to_judge.clear()
        db.run_many(_DELETE_IF_UNUSED, ((id,) for id in released))
        db.run_many(
            "INSERT OR IGNORE INTO unindexed VALUES (?)", ((id,) for id in sorted({*self._to_index, *released}))
        )
        if len(self._ids) > _IDS_CACHED or None in released.values():
            self._ids.clear()
        for key in filter(None, released.values()):
            self._ids.pop(key, None)
        self._to_index, self._released = set(), {}

    def _id(self, key: NodeKey) -> int:
        """The node's id. It is added if it is new."""
        if (id := self._ids.get(key)) is None:
            db = self.database.writing
            if (id := db.value("SELECT id FROM nodes WHERE type = ? AND namespace = ? AND name = ?", *key)) is None:
                id = db.insert("INSERT INTO nodes (type, namespace, name) VALUES (?, ?, ?)", *key)
                self._to_index.add(id)
            self._ids[key] = id
        return id

    def _release(self, key: NodeKey) -> int:
        """As `_id`, for a node that is losing a record."""
        self._released[id := self._id(key)] = key
        return id

    def _indexed(self, topic: str, stored: bytes | None) -> Any:
        return stored and self.database.decoded(partial(indexed_by, topic), stored)

    def _expired_before(self) -> int:
        return int(max(NEVER, now_micros() - self._run_retention_seconds * 1e6))
