"""What the graph knows of the names that a role may not: its hidden tables, and the jobs that are named after them.

Patterns cannot tell that `write.hr_pay` is named after `shop.hr.pay`, nor that "pay" in an error is a table.
"""

from collections.abc import Iterable
from threading import Lock

from msgspec import Struct
from msgspec.json import Decoder

from streamlineage.access.grants import Grants
from streamlineage.access.table_names import TableNames, tail_of
from streamlineage.readmodel.database import Connection, Database
from streamlineage.records.decoded import Name
from streamlineage.records.keys import to_json
from streamlineage.records.structs import Named

_NAMED_BY_ENGINES = ("TEST", "MODEL", "SQL_JOB")
"""The types of the jobs that dbt and Spark name after tables."""
_NEWEST_RUNS = 3
_ENDS = """
SELECT json_group_array(json_array(namespace, name)) FROM edges CROSS JOIN nodes ON nodes.id = {} WHERE {} = job.value
"""
_KNOWN_OF_JOBS = f"""
SELECT CAST(printf('[%s,%s,%s,[%s]]',
    ({_ENDS.format("source", "target")}),
    ({_ENDS.format("target", "source")}),
    coalesce((SELECT value FROM descriptions WHERE id = job.value), 'null'),
    (SELECT group_concat(value) FROM (
        SELECT value FROM runs WHERE runs.job = job.value ORDER BY ended DESC LIMIT {_NEWEST_RUNS}
    ))
) AS BLOB) FROM json_each(?) job
"""

_learning = Lock()


class _JobKind(Struct, gc=False):
    type: str | None


class _RunDatasets(Struct, gc=False):
    inputs: list[Named]
    outputs: list[Named]
    job_type: str | None


_decode_known = Decoder(tuple[set[Name], set[Name], _JobKind | None, list[_RunDatasets]]).decode


class HiddenNames:
    """For one Reader. Making it takes in the datasets that are new since the last one of these grants."""

    def __init__(self, database: Database, connection: Connection, grants: Grants) -> None:
        self._database, self._db, self._grants = database, connection, grants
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
        if (job := (namespace, name)) not in self._judged:
            if self.tables.may_mention(name):
                query = "SELECT id FROM nodes WHERE type = 'job' AND namespace = ? AND name = ?"
                self.judge([(self._db.value(query, *job) or 0, *job)])
            else:
                self._judged[job] = False
        return self._judged[job]

    def judge(self, jobs: Iterable[tuple[int, str, str]]) -> None:
        """Works out `hides_job` in one query for jobs, each with its id, whose names may mention a hidden table."""
        if new := [job for job in jobs if job[1:] not in self._judged]:
            rows = self._db.rows(_KNOWN_OF_JOBS, to_json([job[0] for job in new]).decode())
            for job, (known,) in zip(new, rows, strict=True):
                self._judged[job[1:]] = self._is_named_after_one(job[2], *self._database.decoded(_decode_known, known))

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

    def _is_named_after_one(
        self, name: str, reads: set[Name], writes: set[Name], record: _JobKind | None, runs: list[_RunDatasets]
    ) -> bool:
        """Goes by the tables of the job's edges and newest runs, since any other may share a word with it by chance."""
        kind = record and record.type
        for run in runs:
            reads.update([(each.namespace, each.name) for each in run.inputs])
            writes.update([(each.namespace, each.name) for each in run.outputs])
            kind = kind or run.job_type
        hidden = {each for each in reads | writes if not self._grants.level("dataset", *each)}
        if hidden and (own := TableNames.of((table for _, table in hidden), ())).may_mention(name):
            # A job is named after what it writes, even where it reads a visible table of the same name.
            written = {tail_of(table) for _, table in writes & hidden}
            for dataset in (reads | writes) - hidden:
                if dataset in writes or tail_of(dataset[1]) not in written:
                    own.add_visible(dataset[1])
            if own.mentions(name):
                return True
        # A test is named after tables that it does not report, and a run may name its output only at its end.
        return not writes and (kind or "").upper() in _NAMED_BY_ENGINES and self.tables.mentions(name)
