"""Writes the changes topic into the database.

The changes of one aspect form a chain in the topic's order: each one's `before` is the `after` of the last. So a change
*counts from* its event time, or from that of the change before it if that is later, as it is after a late event. Then
order of time is order in the chain, and the state at any time is the `before` of the first change after it.
"""

from collections.abc import Callable, Sequence
from itertools import islice
from typing import NamedTuple

import orjson

from streamlineage.readmodel.database import Connection
from streamlineage.records import structs
from streamlineage.records.changes import EXPIRY, OUTCOME, RUN, START, Aspect, check_states, start_change
from streamlineage.records.decoded import Name
from streamlineage.records.keys import to_json
from streamlineage.records.times import NEVER, micros, now_micros

NodeId = Callable[[tuple[str, ...]], int]
"""Gives the id of a type, a namespace and a name."""

_OF_ASPECT = "job = ?1 AND dataset = ?2 AND kind = ?3 AND name = ?4"
_INSERT = f"""
REPLACE INTO changes (job, dataset, kind, name, id, time, run_id, is_undone, value)
VALUES (?1, ?2, ?3, ?4, ?5, max(?6, coalesce((SELECT max(time) FROM changes WHERE {_OF_ASPECT}), {NEVER})), ?7, 0, ?8)
"""
_MOST_UNDONE = 10_000


class IndexedChange(NamedTuple):
    aspect: Aspect
    event_time: int
    cause: str
    run_id: str | None
    mentioned: set[Name]
    """The datasets that its states name as a column's source, or as another name."""

    @classmethod
    def of(cls, change: structs.GraphChange) -> "IndexedChange":
        """Raises ValueError for a flaw that would otherwise show in a query."""
        check_states(change)
        named: list[structs.InputColumn | structs.Alias] = []
        for state in filter(None, (change.before, change.after)):
            named += state.inputs or ()
            if life := state.lifecycle:
                named += filter(None, [*life.aliases, life.renamed_to])
        cause, mentioned = change.cause, {(each.namespace, each.name) for each in named}
        micros(cause.observed_time)
        return cls(Aspect.of_struct(change), micros(cause.event_time), cause.kind, cause.run_id, mentioned)


def write_changes(db: Connection, changes: Sequence[tuple[int, IndexedChange, bytes]], id_of: NodeId) -> None:
    """Appends changes, each given with its offset and its JSON."""
    rows, mentions, undoing = [], [], []
    for offset, (aspect, time, cause, run_id, mentioned), value in changes:
        job = id_of(("job", *aspect.job)) if any(aspect.job) else 0
        dataset = id_of(("dataset", *aspect.dataset)) if any(aspect.dataset) else 0
        rows.append((job, dataset, aspect.kind, aspect.column, offset, time, run_id, value))
        mentions += [(id_of(("dataset", *name)), offset) for name in mentioned]
        if cause == OUTCOME:
            undoing.append(rows[-1][:5])
    db.run_many(_INSERT, rows)
    db.run_many("INSERT OR IGNORE INTO change_mentions VALUES (?, ?)", mentions)
    for place in undoing:
        _mark_undone(db, place)


def _mark_undone(db: Connection, place: tuple[object, ...]) -> None:
    """Marks a change that only takes back those of runs which turned out to have moved no data, and marks those."""
    query = (
        f"SELECT id, value FROM changes WHERE {_OF_ASPECT} AND id <= ?5 AND NOT is_undone ORDER BY time DESC, id DESC"
    )
    chain = ((id, orjson.loads(value)) for id, value in islice(db.iterate(query, *place), _MOST_UNDONE))
    restored = next(chain)[1]["after"]
    for id, change in chain:
        if change["cause"]["kind"] not in (RUN, OUTCOME, "inference") or change["is_cut"]:
            return
        if change["before"] == restored:
            db.rows(f"UPDATE changes SET is_undone = 1 WHERE {_OF_ASPECT} AND id BETWEEN ?6 AND ?5", *place, id)
            return


def expire_changes(db: Connection, first_offset: int) -> set[int]:
    """Deletes the changes that Kafka no longer holds, and puts a `start` record in their place.

    Returns the ids of the nodes that they named.
    """
    is_done = db.rows("SELECT 1 FROM changes WHERE id = ? AND kind = ? AND is_undone", first_offset - 1, START)
    if is_done or not first_offset:
        return set()
    db.begin("IMMEDIATE")
    named = db.rows(
        "SELECT job FROM changes WHERE id < ?1 UNION SELECT dataset FROM changes WHERE id < ?1 "
        "UNION SELECT node FROM change_mentions WHERE change < ?1",
        first_offset,
    )
    db.rows("DELETE FROM changes WHERE id < ?", first_offset)
    db.rows("DELETE FROM change_mentions WHERE change < ?", first_offset)
    # What is lost was seen before the oldest that is left, and so happened before then too.
    oldest = db.value("SELECT value FROM changes ORDER BY id LIMIT 1")
    time = micros(orjson.loads(oldest)["cause"]["observed_time"]) if oldest else now_micros()
    value = to_json(start_change(EXPIRY, time).value)
    db.rows("INSERT INTO changes VALUES (?, 0, 0, ?, '', ?, NULL, 1, ?)", first_offset - 1, START, time, value)
    return {id for (id,) in named if id}
