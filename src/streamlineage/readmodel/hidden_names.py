"""What the graph knows of the names that a role may not: its hidden tables, and the jobs that are named after them.

Patterns cannot tell that `write.hr_pay` is named after `shop.hr.pay`, nor that "pay" in an error is a table.
"""

from threading import Lock

import orjson

from streamlineage.access.grants import Grants
from streamlineage.access.table_names import TableNames, tail_of
from streamlineage.readmodel.database import Connection, Database
from streamlineage.records.decoded import Name, name_of

_NAMED_BY_ENGINES = ("TEST", "MODEL", "SQL_JOB")
"""The types of the jobs that dbt and Spark name after tables."""
_NEWEST_RUNS = 3

_learning = Lock()


class HiddenNames:
    """For one Reader. Making it takes in the datasets that are new since the last one of these grants."""

    def __init__(self, database: Database, connection: Connection, grants: Grants) -> None:
        self._db, self._grants = connection, grants
        self._judged: dict[Name, bool] = {}
        newest = connection.value("SELECT max(id) FROM nodes") or 0
        self.tables, learnt = database.table_names.setdefault(grants.patterns, (TableNames(), 0))
        if newest > learnt:
            with _learning:
                self._learn(database, newest)

    def masked(self, text: str) -> str:
        return self.tables.masked(text)

    def hides_job(self, namespace: str, name: str) -> bool:
        """Whether the job is named after a hidden table."""
        if (verdict := self._judged.get((namespace, name))) is None:
            verdict = self.tables.may_mention(name) and self._is_named_after_one(namespace, name)
            self._judged[namespace, name] = verdict
        return verdict

    def _learn(self, database: Database, newest: int) -> None:
        patterns, has_grown = self._grants.patterns, False
        if newest <= (learnt := database.table_names[patterns][1]):
            return
        query = "SELECT namespace, name FROM nodes WHERE id > ? AND id <= ? AND +type = 'dataset'"
        for namespace, name in self._db.iterate(query, learnt, newest):
            if self._grants.level("dataset", namespace, name):
                self.tables.add_visible(name)
            else:
                has_grown |= self.tables.add_hidden(name)
        if has_grown:
            database.levels.pop(patterns, None)
        database.table_names[patterns] = self.tables, newest

    def _is_named_after_one(self, namespace: str, name: str) -> bool:
        """Goes by the job's own tables, since any other may share a word with it by chance."""
        job = self._db.value("SELECT id FROM nodes WHERE type = 'job' AND namespace = ? AND name = ?", namespace, name)
        reads, writes, kind = self._known_of(job)
        hidden = {each for each in reads | writes if not self._grants.level("dataset", *each)}
        # A job is named after what it writes, even where it reads a visible table of the same name.
        written = {tail_of(table) for _, table in writes & hidden}
        visible = [table for _, table in reads - hidden if tail_of(table) not in written]
        visible += [table for _, table in writes - hidden]
        if TableNames.of((table for _, table in hidden), visible).mentions(name):
            return True
        # A test is named after tables that it does not report, and a run may name its output only at its end.
        return not writes and kind.upper() in _NAMED_BY_ENGINES and self.tables.mentions(name)

    def _known_of(self, job: int | None) -> tuple[set[Name], set[Name], str]:
        """What a job reads and writes by its edges and its newest runs, and its type."""
        query = "SELECT namespace, name FROM edges CROSS JOIN nodes ON nodes.id = {} WHERE {} = ?"
        reads = set(self._db.rows(query.format("source", "target"), job))
        writes = set(self._db.rows(query.format("target", "source"), job))
        described = self._db.value("SELECT value FROM descriptions WHERE id = ?", job)
        kind = described and orjson.loads(described)["type"]
        for (value,) in self._db.rows(
            "SELECT value FROM runs WHERE job = ? ORDER BY ended DESC LIMIT ?", job, _NEWEST_RUNS
        ):
            run = orjson.loads(value)
            reads.update(map(name_of, run["inputs"]))
            writes.update(map(name_of, run["outputs"]))
            kind = kind or run["job_type"]
        return reads, writes, kind or ""
