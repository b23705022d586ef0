"""Reads the database as one caller may see it. Every question is answered through a Reader.

Grants are applied here and nowhere else. Each stored value passes through `redact` on its way out, and each name that
comes from an index passes through `_visible`. So what is built on a Reader needs no filter of its own: matches, ranks,
counts and joined names come only from what the caller may see. The short forms of edges and column lineage, which are
stored for walks, are read only for a caller from whom `redact` would take nothing.

A walk says which nodes it will ask about next, with the `prefetch_*` methods, so that one query serves a whole level.
They change no answer.

Names are as the records spell them. Joining symlinks and renames is for `graph.identity`.
"""

from bisect import bisect_left
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from heapq import nsmallest
from itertools import islice
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple, TypeVar

import msgspec
import orjson
from msgspec import Struct

from streamlineage.access.grants import UNRESTRICTED, Grants, Level
from streamlineage.access.redaction import redact
from streamlineage.elements.decoding import ColumnFields, EdgeDetails, EdgeFields, SchemaFields, details_of
from streamlineage.elements.parts import EdgeRecord, Neighbour, Node, NodeType, SourcesByColumn
from streamlineage.elements.summaries import ColumnSummary, decode_links, decode_summary
from streamlineage.readmodel import lateness
from streamlineage.readmodel.database import Connection, Database
from streamlineage.readmodel.hidden_names import HiddenNames
from streamlineage.readmodel.records import UseFlag, UseKind
from streamlineage.readmodel.search_index import Term, candidates
from streamlineage.records.changes import START
from streamlineage.records.decoded import Name, Row, name_of
from streamlineage.records.keys import CHANGES, to_json
from streamlineage.records.outcomes import RunProgress
from streamlineage.records.times import HOUR_MICROS, LATEST, NEVER, format_time, micros

T = TypeVar("T")

_MOST_CACHED = 150_000
"""Nodes, edges and columns. A pass over the whole graph would otherwise end up holding it all."""
_MOST_PREFETCHED = 5000
"""Nodes at a time. Many more could push each other out of the cache before they are used."""
_MOST_SORTED = 10_000
"""Of a dataset with more neighbours, going through all jobs in order fills a page sooner."""
_PAGE = 1000
_CANDIDATES = 64
_DOUBTED = 8
"""Added to the cached level of a job that may be named after a hidden table, which each Reader judges afresh."""
_EDGE_FIELDS, _COLUMN_FIELDS = msgspec.json.Decoder(EdgeFields), msgspec.json.Decoder(ColumnFields)
_EdgeRow = tuple[int, int, EdgeDetails]
"""An edge's source and target, and the rest."""
_EDGE_ROWS = msgspec.json.Decoder(list[_EdgeRow])
_SCHEMA_FIELDS = msgspec.json.Decoder(SchemaFields)
_TABLES = {"edges": "edges", "columns": "columns", "runs": "runs", "datasets": "descriptions", "jobs": "descriptions"}
_OWNERS = {
    "edges": ("target", Level.DETAILS),
    "columns": ("job", Level.DETAILS),
    "runs": ("job", Level.DETAILS),
    "datasets": ("id", Level.EXISTS),
    "jobs": ("id", Level.EXISTS),
}
"""By topic: the column with the node that a record belongs to, and what `redact` requires of that node."""
_ENDS = {True: ("source", "target"), False: ("target", "source")}
"""By whether it is downstream: the near end of an edge, and the far one."""
_IS_ALIASED = "+nodes.type = 'dataset' AND EXISTS (SELECT 1 FROM aliases WHERE node = nodes.id)"
_AMONG = "IN (SELECT value FROM json_each(?))"
_NODES = f"""
SELECT json_group_array(json_array(nodes.id, nodes.type, namespace, name, {_IS_ALIASED}))
FROM json_each(?) CROSS JOIN nodes ON nodes.id = value
"""
_IS_USED = """
SELECT 1 WHERE EXISTS (SELECT 1 FROM edges WHERE source = ?1) OR EXISTS (SELECT 1 FROM edges WHERE target = ?1)
    OR EXISTS (SELECT 1 FROM citations WHERE dataset = ?1)
"""
_HAS_ONLY_UNUSED_SYMLINKS = """
SELECT 1 FROM aliases WHERE node = ?1 AND record = ?1 AND NOT has_end AND NOT EXISTS (
    SELECT 1 FROM aliases AS own WHERE record = ?1 AND (
        EXISTS (SELECT 1 FROM aliases WHERE node = own.node AND record != ?1)
        OR node != ?1 AND (
            EXISTS (SELECT 1 FROM descriptions WHERE id = node) OR EXISTS (SELECT 1 FROM citations WHERE dataset = node)
            OR EXISTS (SELECT 1 FROM edges WHERE source = node) OR EXISTS (SELECT 1 FROM edges WHERE target = node)
        )
    )
)
"""
_other_end = attrgetter("node")


class DatasetWrite(NamedTuple):
    """A run's update of a dataset."""

    time: int
    """The run's evidence time."""
    began: int
    job: Node
    run: int
    is_stream: bool


class _Cached(Struct, gc=False):
    """What has been read of one node."""

    node: Node
    id: int
    """0 if no record names it."""
    is_aliased: bool
    stands_alone: bool | None = None
    into: list[Neighbour] | None = None
    out_of: list[Neighbour] | None = None
    description: bytes | None = None
    """Empty if it has none."""
    exact_width: int | None = None
    is_cited_unread: bool | None = None


@contextmanager
def reading(database: Database, grants: Grants = UNRESTRICTED, snapshot: bool = True) -> Iterator["Reader"]:
    """A Reader of the database as it is now. Later commits do not show in it, and do not wait for it.

    SQLite cannot shorten its log while a snapshot lasts. So a pass that may take minutes should do without one.
    """
    with database.reading() as connection:
        if snapshot and database.path:
            connection.hold_snapshot()
        yield Reader(database, connection, grants)


class Reader:
    """One caller's view of the database, for one thread. It caches, so do not change the lists that it returns."""

    def __init__(self, database: Database, connection: Connection, grants: Grants = UNRESTRICTED) -> None:
        self._database, self._db = database, connection
        self._is_restricted = not grants.is_unrestricted
        if self._is_restricted:
            self._hidden = HiddenNames(database, connection, grants)
        self.grants = grants.knowing(self._hidden) if self._is_restricted else grants
        self._levels = database.levels.setdefault(grants.patterns, bytearray())
        self._nodes: dict[Node, _Cached] = {}
        self._by_id: dict[int, Node] = {}
        self._lineage: dict[tuple[Node, Node], SourcesByColumn] = {}
        self._summaries: dict[tuple[Node, Node], ColumnSummary] = {}
        self._degrees: dict[tuple[Node, bool], int] = {}
        self._cached = 0

    # Whole records

    def records(self, topic: str, containing: bytes = b"") -> Iterator[Row]:
        """A topic's current records, in no particular order. `containing` skips those whose JSON lacks that text."""
        table, (owner, needed) = _TABLES[topic], _OWNERS[topic]
        query = f"SELECT id, {owner}, value FROM {table} WHERE id > ?1 AND id <= ?2 AND instr(value, ?3)"
        if table == "descriptions":
            query += f" AND (SELECT type FROM nodes WHERE id = descriptions.id) = '{topic.removesuffix('s')}'"
        after, last = 0, self._db.value(f"SELECT max(id) FROM {table}") or 0
        while page := self._db.rows(f"{query} ORDER BY id LIMIT {_PAGE}", after, last, containing):
            # Hidden records are not even decoded, so a role that sees little costs little.
            visible = set(self._visible([row[1] for row in page], needed))
            yield from self._decoded_all(topic, (value for _, id, value in page if id in visible))
            after = page[-1][0]

    def records_of_job(self, topic: str, job: Name) -> Iterator[Row]:
        """A job's edges, or its runs."""
        where = "source = ?1 OR target = ?1" if topic == "edges" else "job = ?1"
        rows = self._db.iterate(f"SELECT value FROM {_TABLES[topic]} WHERE {where}", self._id(Node("job", *job)))
        return self._decoded_all(topic, (value for (value,) in rows))

    def record_at(self, topic: str, key: Sequence[Any]) -> Row | None:
        """The record under a key, given as its parts."""
        if topic == "edges":
            where, values = "source = ? AND target = ?", [self._id(Node(*key[:3])), self._id(Node(*key[3:]))]
        elif topic == "columns":
            where = "job = ? AND output = ? AND name = ?"
            values = [self._id(Node("job", *key[:2])), self._id(Node("dataset", *key[2:4])), key[4]]
        elif topic == "runs":
            where, values = "job = ? AND run_id = ?", [self._id(Node("job", *key[:2])), key[2]]
        else:
            where, values = "id = ?", [self._id(Node("job" if topic == "jobs" else "dataset", *key))]
        return self._decoded(topic, self._db.value(f"SELECT value FROM {_TABLES[topic]} WHERE {where}", *values))

    def description(self, node: Node) -> Row | None:
        """Its record from the datasets or jobs topic. The caller may change it."""
        return self._loaded(value) if (value := self._description(node)) else None

    def prefetch_descriptions(self, nodes: Iterable[Node]) -> None:
        """Reads the `description` of many nodes."""
        unread = {each.id: each for each in self._entries(nodes) if each.description is None}
        values = dict(self._db.rows(f"SELECT id, value FROM descriptions WHERE id {_AMONG}", _as_json(unread)))
        for id, cached in unread.items():
            self._keep_description(cached, values.get(id))

    def schema(self, dataset: Node) -> list[str]:
        """The names of the columns in its `description`."""
        fields = self._database.decoded(_SCHEMA_FIELDS.decode, self._description(dataset) or b"{}")
        return [each.name for each in fields.columns or ()]

    def count_edges(self) -> int:
        """How many edges there are. Only for unrestricted grants."""
        assert not self._is_restricted
        return int(self._db.value("SELECT count(*) FROM edges"))

    def holds_more_than(self, records: int) -> bool:
        """Whether there are more records than that. Only for unrestricted grants."""
        assert not self._is_restricted
        indexes = "edges INDEXED BY edges_by_target", "columns", "runs INDEXED BY runs_by_start", "descriptions"
        for source in indexes:
            records -= self._db.value(f"SELECT count(*) FROM (SELECT 1 FROM {source} LIMIT ?)", records + 1)
            if records < 0:
                return True
        return False

    # Names

    def exists(self, node: Node) -> bool:
        """Whether it has a record or an edge, or column lineage cites it."""
        cached = self._entry(node)
        if not (cached.id and self._level(cached.id, node.namespace, node.name)):
            return False
        if cached.description or self._db.value("SELECT 1 FROM descriptions WHERE id = ?", cached.id):
            return True
        if not ((is_used := self._db.value(_IS_USED, cached.id)) and self._is_restricted):
            return bool(is_used)
        return bool(self.degree(node, True) or self.degree(node, False) or self.citing(node))

    def nodes(self, type: NodeType) -> Iterator[Node]:
        """In order, each node of a type that `exists` or `may_be_aliased`."""
        query = (
            f"SELECT id, namespace, name, {_IS_ALIASED}, EXISTS (SELECT 1 FROM descriptions WHERE id = nodes.id) "
            f"FROM nodes WHERE type = ? AND (namespace, name) > (?, ?) ORDER BY namespace, name LIMIT {_PAGE}"
        )
        after = ("", "")
        while page := self._db.rows(query, type, *after):
            visible = set(self._visible([row[0] for row in page], Level.EXISTS))
            for id, namespace, name, is_aliased, is_described in page:
                if id in visible:
                    node = self._remember(Node(type, namespace, name), id, is_aliased).node
                    if is_described or is_aliased or self.exists(node):
                        yield node
            after = page[-1][1:3]

    def named(self, name: str) -> list[Node]:
        """The nodes of this name in any namespace. Check that each `exists`."""
        rows = self._db.rows("SELECT id, type, namespace FROM nodes WHERE name = ?", name)
        visible = set(self._visible([row[0] for row in rows], Level.EXISTS))
        return [Node(type, namespace, name) for id, type, namespace in rows if id in visible]

    def namespaces(self) -> list[str]:
        """The namespaces of the datasets and jobs that the caller may know of."""
        found = set()
        for type in "dataset", "job":
            query = "SELECT min(namespace) FROM nodes WHERE type = ? AND namespace {} ?"
            namespace = self._db.value(query.format(">="), type, "")
            while namespace is not None:
                found.add(namespace)
                namespace = self._db.value(query.format(">"), type, namespace)
        return sorted(filter(self.has_namespace, found))

    def has_namespace(self, namespace: str) -> bool:
        rows = self._db.iterate(
            "SELECT id, type, name FROM nodes WHERE type IN ('dataset', 'job') AND namespace = ?", namespace
        )
        nodes = (Node(type, namespace, name) for id, type, name in rows if self._level(id, namespace, name))
        return any(self.exists(node) or self._is_alias(node) for node in nodes)

    def may_be_aliased(self, node: Node) -> bool:
        """False if `alias_owners` is surely empty, as it is for most names. It costs no query after the first."""
        return (self._nodes.get(node) or self._entry(node)).is_aliased

    def stands_alone(self, node: Node) -> bool:
        """True if a name was never renamed or dropped, and has no symlink that any other record uses. Most are such."""
        if (cached := self._nodes.get(node) or self._entry(node)).stands_alone is None:
            cached.stands_alone = bool(self._db.value(_HAS_ONLY_UNUSED_SYMLINKS, cached.id))
        return bool(cached.stands_alone)

    def alias_owners(self, node: Node) -> list[Node]:
        """The datasets whose records may tie this name to another, or drop it. Their `description` decides."""
        query = "SELECT id, namespace, name FROM aliases CROSS JOIN nodes ON id = record WHERE node = ?"
        rows = self._db.rows(query, self._id(node)) if self.may_be_aliased(node) else ()
        return [self._remember(Node("dataset", *row[1:]), row[0], True).node for row in rows if self._level(*row)]

    def jobs_of_pipeline(self, pipeline: Node) -> list[Node]:
        """The jobs whose records name it as their pipeline."""
        rows = self._db.rows(
            "SELECT value FROM descriptions INDEXED BY descriptions_by_pipeline WHERE instr(value, '\"pipeline\":{') "
            "AND json_extract(CAST(value AS TEXT), '$.pipeline') = json_object('namespace', ?, 'name', ?)",
            *(pipeline.namespace, pipeline.name),
        )
        jobs = self._decoded_all("jobs", (value for (value,) in rows))
        return [Node("job", job["namespace"], job["name"]) for job in jobs if job["pipeline"]]

    def is_searchable(self) -> bool:
        """Whether the search index is up to date."""
        return not self._db.value("SELECT 1 FROM unindexed LIMIT 1")

    def candidates(
        self, terms: Sequence[Term], type: NodeType | None = None, after: Node | None = None
    ) -> Iterator[Node]:
        """In order, the nodes that may hold the terms. The index covers hidden text too, so each must be checked."""
        rows = candidates(self._db, terms, type, (after.type, after.namespace, after.name) if after else None)
        visible = (row[0] for row in rows if self._level(row[0], *row[2:]))
        while page := list(islice(visible, _CANDIDATES)):
            yield from filter(None, map(self._with_ids(set(page)).get, page))

    # Edges

    def edges(self, node: Node, downstream: bool) -> list[Neighbour]:
        """Those that leave a node, or that lead into it, in order of their other ends."""
        cached = self._nodes.get(node) or self._entry(node)
        found = cached.out_of if downstream else cached.into
        if found is None:
            found = self._read_edges({cached.id: cached}, downstream)
        return found

    def prefetch_edges(self, nodes: Iterable[Node], downstream: bool) -> list[Neighbour]:
        """Reads the `edges` of many nodes, and returns those that had not been read before."""
        unread = {each.id: each for each in self._entries(nodes) if (each.out_of if downstream else each.into) is None}
        return self._read_edges(unread, downstream) if unread else []

    def iterate_edges(self, node: Node, downstream: bool) -> Iterator[Neighbour]:
        """A node's `edges` a few at a time and in no order, for a caller that may stop early at a hub."""
        (near, far), cached, after = _ENDS[downstream], self._entry(node), 0
        query = f"SELECT max({far}) FROM (SELECT {far} FROM edges WHERE {near} = ? AND {far} > ? ORDER BY 1 LIMIT 100)"
        while last := self._db.value(query, cached.id, after):
            rows = self._edge_rows(f"{near} = ? AND {far} > ? AND {far} <= ?", cached.id, after, last)
            yield from self._neighbours({cached.id: cached}, downstream, rows)[cached.id]
            after = last

    def edge(self, source: Node, target: Node) -> EdgeRecord | None:
        start, end = self._entry(source), self._entry(target)
        if start.out_of is not None:
            edges, other = start.out_of, target
        elif end.into is not None:
            edges, other = end.into, source
        else:
            rows = self._edge_rows("source = ? AND target = ?", start.id, end.id)
            edges, other = self._neighbours({start.id: start}, True, rows)[start.id], target
        at = bisect_left(edges, other, key=_other_end)
        return edges[at].edge if at < len(edges) and edges[at].node == other else None

    def degree(self, node: Node, downstream: bool) -> int:
        """How many `edges` it has on a side. None is decoded."""
        cached = self._entry(node)
        if (edges := cached.out_of if downstream else cached.into) is not None:
            return len(edges)
        if (count := self._degrees.get((node, downstream))) is None:
            (count,) = self._read_degrees([cached], downstream)
        return count

    def prefetch_degrees(self, nodes: Iterable[Node], downstream: bool) -> None:
        """Reads the `degree` of many nodes."""
        unread = [each for each in self._entries(nodes) if (each.out_of if downstream else each.into) is None]
        self._read_degrees([each for each in unread if (each.node, downstream) not in self._degrees], downstream)

    def neighbour_names(self, node: Node, downstream: bool) -> list[Name]:
        """The other ends of its `edges`, in no order. None is decoded."""
        query = (
            "SELECT json_group_array(json_array(namespace, name)) FROM nodes "
            "WHERE id IN (SELECT value FROM json_each(?))"
        )
        (ids,) = self._far_ends([self._id(node)], downstream)
        return list(map(tuple, self._loaded(self._db.value(query, _as_json(ids)))))

    def first_jobs(self, dataset: Node, downstream: bool, after: Node | None, most: int) -> list[Node]:
        """In order, the first of a dataset's readers or writers that come after a node."""
        if self.degree(dataset, downstream) <= _MOST_SORTED:
            return first_jobs_among(self.neighbour_names(dataset, downstream), after, most)
        near, far = _ENDS[downstream]
        if after and after.type != "job":
            after = None  # Every job comes after every dataset.
        rows = self._db.iterate(
            "SELECT id, namespace, name FROM nodes INDEXED BY nodes_in_order "
            f"WHERE type = 'job' AND (namespace, name) {'>' if after else '>='} (?, ?) "
            f"AND EXISTS (SELECT 1 FROM edges WHERE {near} = ? AND {far} = nodes.id) ORDER BY namespace, name",
            *((after.namespace, after.name) if after else ("", "")),
            self._id(dataset),
        )
        needed = Level.DETAILS if downstream else Level.EXISTS
        return list(islice((Node("job", *row[1:]) for row in rows if self._level(*row) >= needed), most))

    def jobs_with_declarations(self) -> set[Name]:
        """The jobs that may have a declared edge."""
        rows = self._db.rows(
            "SELECT DISTINCT nodes.id, namespace, name FROM edges INDEXED BY edges_declared "
            "CROSS JOIN nodes ON nodes.id IN (source, target) WHERE is_declared AND +type = 'job'"
        )
        return {(namespace, name) for id, namespace, name in rows if self._level(id, namespace, name)}

    # Column lineage

    def column_lineage(self, job: Node, output: Node) -> SourcesByColumn:
        if (lineage := self._lineage.get((job, output))) is None:
            query = "SELECT name, value FROM columns WHERE job = ? AND output = ? ORDER BY name"
            lineage = {}
            for column, value in self._db.rows(query, self._id(job), self._id(output)):
                if fields := self._fields("columns", value, _COLUMN_FIELDS):
                    lineage[column] = fields.sources(column)
            self._lineage[job, output] = lineage
            self._cached += 2 * len(lineage)
        return lineage

    def column_summary(self, job: Node, output: Node) -> ColumnSummary:
        """What a walk needs of `column_lineage`."""
        if (summary := self._summaries.get((job, output))) is None:
            if self._is_restricted:
                return ColumnSummary.of(self.column_lineage(job, output))
            (summary,) = self._read_summaries([(job, output)])
        return summary

    def prefetch_summaries(self, writes: Iterable[EdgeRecord]) -> None:
        """Reads the `column_summary` of many writes."""
        if not self._is_restricted:
            ends = ((write.job, write.dataset) for write in islice(writes, _MOST_PREFETCHED))
            self._read_summaries([each for each in ends if each not in self._summaries])

    def exact_width(self, dataset: Node) -> int:
        """How many columns its `schema` has, if no lineage names any other and none is a struct's field. Else 0."""
        if (cached := self._nodes.get(dataset) or self._entry(dataset)).exact_width is None:
            self._read_widths([cached])
        return cached.exact_width or 0

    def prefetch_widths(self, datasets: Iterable[Node]) -> None:
        """Reads the `exact_width` of many datasets."""
        self._read_widths([each for each in self._entries(datasets) if each.exact_width is None])

    def may_be_cited_unread(self, dataset: Node) -> bool:
        """False if each job `citing` the dataset has an edge from it too, as nearly all do."""
        if (cached := self._nodes.get(dataset) or self._entry(dataset)).is_cited_unread is None:
            self._read_citations([cached])
        return bool(cached.is_cited_unread)

    def prefetch_citations(self, datasets: Iterable[Node]) -> None:
        """Reads what `may_be_cited_unread` needs of many datasets."""
        self._read_citations([each for each in self._entries(datasets) if each.is_cited_unread is None])

    def citing(self, dataset: Node) -> list[tuple[Node, Node]]:
        """In order, each job and output whose column lineage has the dataset as an input."""
        id = self._id(dataset)
        rows = self._db.rows(
            "SELECT job, j.namespace, j.name, output, o.namespace, o.name "
            "FROM citations CROSS JOIN nodes j ON j.id = job CROSS JOIN nodes o ON o.id = output "
            "WHERE dataset = ? ORDER BY 2, 3, 5, 6",
            id,
        )
        return [
            (Node("job", *row[1:3]), Node("dataset", *row[4:]))
            for row in rows
            if not self._is_restricted or self._has_details(id, row[0], row[3])
        ]

    def cited_columns(self, dataset: Node) -> list[str]:
        """In order, the columns of it that some lineage has as an input."""
        id = self._id(dataset)
        found = self._loaded(
            self._db.value(
                """
                WITH RECURSIVE cited (name) AS (
                    SELECT min(name) FROM column_inputs WHERE dataset = ?1
                    UNION ALL SELECT (SELECT min(name) FROM column_inputs WHERE dataset = ?1 AND name > cited.name)
                    FROM cited WHERE name IS NOT NULL
                )
                SELECT json_group_array(name) FROM cited WHERE name IS NOT NULL
                """,
                id,
            )
        )
        if not self._is_restricted:
            return list(found)
        query = "SELECT job, output FROM column_inputs WHERE dataset = ? AND name = ?"
        return [name for name in found if any(self._has_details(id, *row) for row in self._db.iterate(query, id, name))]

    # Runs. Each is known by a number, which lasts as long as the snapshot.

    def run(self, number: int, states: Collection[str] = (), outcomes: Collection[str] = ()) -> Row | None:
        """The run with this number, if it is in one of the states and has one of the outcomes. Empty stands for any."""
        for state, outcome, value in self._db.rows("SELECT state, outcome, value FROM runs WHERE id = ?", number):
            if (not states or state in states) and (not outcomes or outcome in outcomes):
                return self._decoded("runs", value)
        return None

    def runs_by_end(self, node: Node | None, until: int = LATEST) -> Iterator[tuple[int, int]]:
        """The time of the last event, and the number, of a job's runs, of those that may name a dataset, or of all.

        The newest comes first. One that is hidden may be among them, and `run` then gives None.
        """
        if node is None:
            return self._db.iterate(
                "SELECT ended, id FROM runs INDEXED BY runs_by_end WHERE ended <= ? ORDER BY 1 DESC", until
            )
        source = "ended, id FROM runs WHERE job" if node.type == "job" else "ended, run FROM run_datasets WHERE dataset"
        if node.type == "job" and not self._has_details(self._id(node)):
            return iter(())
        return self._db.iterate(f"SELECT {source} = ? AND ended <= ? ORDER BY ended DESC", self._id(node), until)

    def reads_by_end(self, dataset: Node) -> Iterator[tuple[int, int]]:
        """As `runs_by_end`, of the runs that were not skipped and have the dataset as an input."""
        return self._db.iterate(
            "SELECT ended, run FROM run_datasets INDEXED BY run_datasets_by_end WHERE dataset = ? AND kind = ? "
            "ORDER BY ended DESC",
            *(self._id(dataset), UseKind.READ),
        )

    def last_failed_reads(self, dataset: Node) -> list[tuple[int, int]]:
        """For each job that has one, the start and the number of its newest failed run with the dataset as an input."""
        return self._db.rows(
            "SELECT max(time), run FROM run_datasets INDEXED BY run_datasets_flagged CROSS JOIN runs ON runs.id = run "
            f"WHERE dataset = ? AND kind = ? AND flags != 0 AND flags & {UseFlag.FAILED_RUN:d} GROUP BY job",
            *(self._id(dataset), UseKind.READ),
        )

    def uses(
        self,
        dataset: Name,
        kind: UseKind,
        since: int = NEVER,
        until: int = LATEST,
        *,
        newest_first: bool = False,
        version: str | None = None,
        flag: UseFlag | None = None,
        run_id: str | None = None,
    ) -> Iterator[tuple[int, int]]:
        """The time and the number of each run that used a dataset so, in order of time. Both bounds are included.

        The index is made from whole runs, so check that what `run` gives still names the dataset.
        """
        source, where = "run_datasets", "dataset = ? AND kind = ? AND time BETWEEN ? AND ?"
        values: list[object] = [self._id(Node("dataset", *dataset)), kind, since, until]
        if flag:
            source, where = (
                "run_datasets INDEXED BY run_datasets_flagged",
                f"{where} AND flags != 0 AND flags & {flag:d}",
            )
        if version:
            source, where = "run_datasets INDEXED BY run_datasets_by_version", f"{where} AND version = ?"
            values.append(version)
        if run_id is not None:
            where += " AND (SELECT run_id FROM runs WHERE id = run) = ?"
            values.append(run_id)
        return self._db.iterate(
            f"SELECT time, run FROM {source} WHERE {where} ORDER BY time{' DESC' * newest_first}", *values
        )

    def failed_runs(self, job: Name, since: int, until: int) -> Iterator[tuple[int, int]]:
        """The start and the number of each failed run of a job that began within the bounds, newest first."""
        return self._db.iterate(
            "SELECT began, id FROM runs INDEXED BY runs_by_end "
            "WHERE job = ?1 AND ended >= ?2 AND began BETWEEN ?2 AND ?3 AND outcome = 'failed' ORDER BY began DESC",
            *(self._id(Node("job", *job)), since, until),
        )

    def runs_with_id(self, run_id: str) -> Iterator[Row]:
        """Those of any job. It takes a pass over an index of the runs."""
        found = self._db.rows("SELECT id FROM runs INDEXED BY runs_by_id WHERE run_id = ?", run_id)
        return filter(None, (self.run(number) for (number,) in found))

    def failed_by_end(self, until: int = LATEST) -> Iterator[tuple[int, int]]:
        """As `runs_by_end` of all jobs, for the runs that failed."""
        return self._db.iterate(
            "SELECT ended, id FROM runs INDEXED BY runs_failed WHERE outcome = 'failed' AND ended <= ? ORDER BY 1 DESC",
            until,
        )

    def failed_jobs(self) -> dict[Node, set[Node]]:
        """Each job that has a failed run, with the datasets that such runs name as outputs."""
        found: dict[Node, set[Node]] = {}
        for run in filter(None, (self.run(number) for _, number in self.failed_by_end())):
            outputs = found.setdefault(Node("job", *name_of(run["job"])), set())
            outputs.update(Node("dataset", *name_of(output)) for output in run["outputs"])
        return found

    def partial_runs(self, since: int) -> list[tuple[Name, RunProgress, int]]:
        """The job, progress and number of each run that lacks a start or an end, of those heard from since then."""
        rows = self._db.rows(
            "SELECT job, namespace, name, observed, progress, runs.id FROM runs INDEXED BY runs_by_age "
            "CROSS JOIN nodes ON nodes.id = job WHERE observed >= ? AND progress & 3 != 3",
            since,
        )
        return [
            ((namespace, name), RunProgress.from_bits(observed, progress), number)
            for job, namespace, name, observed, progress, number in rows
            if self._level(job, namespace, name) == Level.DETAILS
        ]

    def first_run_time(self) -> int | None:
        """When the oldest retained run began."""
        rows = self._db.iterate("SELECT began, job FROM runs ORDER BY began")
        return next((began for began, job in rows if self._has_details(job)), None)

    def run_counts(self, since: int) -> Counter[tuple[str, int]]:
        """By the job's namespace and `RunProgress.bits`, how many runs a worker has had news of since then.

        It is quick for a caller who sees everything. For any other it takes a pass over an index of the runs.
        """
        counts: Counter[tuple[str, int]] = Counter()
        next_hour = LATEST // HOUR_MICROS + 1 if self._is_restricted else since // HOUR_MICROS + 1
        for job, namespace, name, progress, runs in self._db.rows(
            "SELECT job, namespace, name, progress, runs FROM (SELECT job, progress, count(*) AS runs FROM runs "
            "INDEXED BY runs_by_age WHERE observed >= ? AND observed < ? GROUP BY 1, 2) CROSS JOIN nodes ON id = job",
            *(since, next_hour * HOUR_MICROS),
        ):
            if self._level(job, namespace, name) == Level.DETAILS:
                counts[namespace, progress] += runs
        query = "SELECT namespace, progress, sum(runs) FROM run_counts WHERE hour >= ? GROUP BY 1, 2"
        for namespace, progress, runs in self._db.rows(query, next_hour):
            counts[namespace, progress] += runs
        return counts

    # Lateness

    def writes(self, dataset: Node, until: int) -> list[DatasetWrite]:
        """In order, those by then. A stream that had begun is among them, whatever its time."""
        if not self._has_details(id := self._id(dataset)):
            return []
        return [
            DatasetWrite(time, began, Node("job", namespace, name), run, bool(is_stream))
            for time, began, run, is_stream, job, namespace, name in self._db.rows(lateness.WRITES, id, until)
            if not self._is_restricted or self._level(job, namespace, name) == Level.DETAILS
        ]

    def unsuccessful_runs(self, job: Node, since: int, until: int) -> list[int]:
        """The numbers of a job's runs that had begun and not succeeded by `until`, and had an event after `since`."""
        query = (
            "SELECT id FROM runs INDEXED BY runs_by_end "
            "WHERE job = ?1 AND ended > ?2 AND began <= ?3 AND (outcome IS NOT 'succeeded' OR ended > ?3)"
        )
        return [number for (number,) in self._db.rows(query, self._id(job), since, until)]

    def has_runs(self, since: int, until: int) -> bool:
        """Whether any retained run began within the bounds."""
        rows = self._db.iterate("SELECT job FROM runs WHERE began BETWEEN ? AND ?", since, until)
        return any(self._has_details(job) for (job,) in rows)

    def screen_for_lateness(self, screen: lateness.Screen) -> Iterator[tuple[Node, bool]]:
        """Each name that may be late or may have been, with True, and each other with too few writes to tell."""
        hidden: list[int] = []
        if self._is_restricted:
            jobs = self._loaded(self._db.value("SELECT json_group_array(id) FROM nodes WHERE type = 'job'"))
            hidden = list(set(jobs).difference(self._visible(jobs, Level.DETAILS)))
        query = lateness.screening(bool(hidden))
        for id, namespace, name, is_aliased, is_suspect in self._db.rows(query, *screen, _as_json(hidden)):
            if self._level(id, namespace, name) == Level.DETAILS:
                yield self._remember(Node("dataset", namespace, name), id, is_aliased).node, bool(is_suspect)

    # History. A change comes with its `offset`, the `time` from which it counts, and whether it `is_undone`.

    @property
    def has_history(self) -> bool:
        """If not, what the next methods give may be out of date."""
        return self._database.has_history

    def changes(
        self,
        node: Node | None = None,
        after: int = NEVER,
        until: int = LATEST,
        kinds: Sequence[str] = (),
        mentioning: bool = False,
    ) -> Iterator[Row]:
        """In order of time, all changes or those of one job or dataset. Empty `kinds` stand for all.

        With `mentioning`, it gives instead those that name the dataset as a column's source or as another name.
        """
        source, where, values = "changes INDEXED BY changes_by_time", "", list[object]()
        if node:
            if not (id := self._id(node)):
                return iter(())
            values = [id]
            if mentioning:
                source, where = "change_mentions CROSS JOIN changes ON id = change", "node = ? AND "
            else:
                index = "changes_by_aspect" if node.type == "job" else "changes_by_dataset"
                source, where = f"changes INDEXED BY {index}", f"{node.type} = ? AND "
        where += f"kind IN ({', '.join('?' * len(kinds))})" if kinds else "kind != ?"
        return self._changes(
            f"{source} WHERE {where} AND time > ? AND time <= ? ORDER BY time, id",
            *values,
            *kinds or [START],
            after,
            until,
        )

    def changes_by_run(self, run_id: str) -> Iterator[Row]:
        """In order, those that a run with this id caused. Check that the cause still has the id."""
        return self._changes("changes WHERE run_id = ? ORDER BY id", run_id)

    def last_change_time(self, kind: str, job: Node, dataset: Node, until: int) -> int | None:
        """When an edge last changed, up to that time."""
        where = "job = ? AND dataset = ? AND kind = ? AND name = '' AND time <= ? ORDER BY time DESC"
        last = next(self._changes(f"changes WHERE {where}", self._id(job), self._id(dataset), kind, until), None)
        return micros(last["time"]) if last else None

    def history_start(self) -> Row | None:
        """The newest `start` record, before which changes may be missing."""
        return next(self._changes("changes WHERE job = 0 AND dataset = 0 AND kind = ? ORDER BY time DESC", START), None)

    def _changes(self, source: str, *values: object) -> Iterator[Row]:
        for offset, time, is_undone, value in self._db.iterate(
            f"SELECT id, time, is_undone, value FROM {source}", *values
        ):
            if change := self._decoded(CHANGES, value):
                change["offset"], change["time"], change["is_undone"] = offset, format_time(time), bool(is_undone)
                yield change

    # The filter

    def _decoded(self, topic: str, value: bytes | None) -> Row | None:
        return None if value is None else redact(self.grants, topic, self._loaded(value))

    def _decoded_all(self, topic: str, values: Iterable[bytes]) -> Iterator[Row]:
        return (record for value in values if (record := self._decoded(topic, value)) is not None)

    def _fields(self, topic: str, value: bytes, decoder: msgspec.json.Decoder[T]) -> T | None:
        if not self._is_restricted:
            return self._database.decoded(decoder.decode, value)
        record = self._decoded(topic, value)
        return None if record is None else self._database.decoded(partial(msgspec.convert, type=decoder.type), record)

    def _redacted_details(self, edge: bytes) -> EdgeDetails | None:
        fields = self._fields("edges", edge, _EDGE_FIELDS)
        return None if fields is None else details_of(fields)

    def _description(self, node: Node) -> bytes | None:
        if (cached := self._nodes.get(node) or self._entry(node)).description is None:
            self._keep_description(cached, self._db.value("SELECT value FROM descriptions WHERE id = ?", cached.id))
        return cached.description

    def _keep_description(self, cached: _Cached, value: bytes | None) -> None:
        if self._is_restricted and value:
            value = to_json(record) if (record := self._decoded(f"{cached.node.type}s", value)) else None
        cached.description = value or b""
        self._cached += len(cached.description) // 256

    def _visible(self, ids: list[int], needed: Level) -> list[int]:
        """Those of the nodes of which the caller may know that much."""
        if not (self._is_restricted and ids):
            return ids
        levels = self._levels
        if (missing := max(ids) + 1 - len(levels)) > 0:
            levels.extend(bytes(missing))
        found = {}
        if unknown := [id for id in ids if not 0 < levels[id] < _DOUBTED]:
            query = f"SELECT json_group_array(json_array(id, namespace, name, type)) FROM nodes WHERE id {_AMONG}"
            rows = self._loaded(self._db.value(query, _as_json(unknown)))
            self._hidden.judge([tuple(row[:3]) for row in rows if self._cached_level(*row) >= _DOUBTED])
            found = {row[0]: self._level(*row[:3]) for row in rows}
        least = int(needed)
        return [id for id in ids if least < levels[id] < _DOUBTED or found.get(id, 0) >= least]

    def _level(self, id: int, namespace: str, name: str) -> int:
        if not self._is_restricted:
            return Level.DETAILS
        level = self._cached_level(id, namespace, name)
        return level - 1 if level < _DOUBTED else self.grants.level("job", namespace, name)

    def _cached_level(self, id: int, namespace: str, name: str, type: NodeType | None = None) -> int:
        """A node's entry in `Database.levels`."""
        levels = self._levels
        if id >= len(levels):
            levels.extend(bytes(id + 1 - len(levels) + _PAGE))
        if not levels[id]:
            level = self.grants.level("", namespace, name)
            is_doubted = bool(level) and self._hidden.tables.may_mention(name)
            is_doubted = is_doubted and (type == "job" if type else self._id(Node("job", namespace, name)) == id)
            levels[id] = level + 1 + _DOUBTED * is_doubted
        return levels[id]

    def _has_details(self, *ids: int) -> bool:
        return len(self._visible(list(ids), Level.DETAILS)) == len(ids)

    def _far_ends(self, ids: list[int], downstream: bool) -> list[list[int]]:
        """Of each node, the other ends of its visible edges. As in `redact`, a target needs details."""
        own, other = (Level.EXISTS, Level.DETAILS) if downstream else (Level.DETAILS, Level.EXISTS)
        shown = set(self._visible(ids, own))
        ends = self._of_each_side("json_group_array({})", [id if id in shown else 0 for id in ids], downstream)
        if not self._is_restricted:
            return ends
        visible = set(self._visible(list(set().union(*ends)), other))
        return [list(filter(visible.__contains__, each)) for each in ends]

    def _of_each_side(self, aggregate: str, ids: list[int], downstream: bool) -> list[Any]:
        """For each node, an SQL aggregate over its edges on one side. `{}` in it stands for their other end."""
        near, far = _ENDS[downstream]
        of_one = f"SELECT {aggregate.format(far)} FROM edges WHERE {near} = wanted.value"
        query = f"SELECT '[' || group_concat(({of_one})) || ']' FROM json_each(?) wanted"
        return list(self._loaded(self._db.value(query, _as_json(ids)))) if ids else []

    def _is_alias(self, node: Node) -> bool:
        records = filter(None, map(self.description, self.alias_owners(node)))
        told = (each for record in records for each in (*record["aliases"], record["renamed_to"]))
        return any(each and (each["namespace"], each["name"]) == (node.namespace, node.name) for each in told)

    # Rows as objects

    def _read_degrees(self, nodes: list[_Cached], downstream: bool) -> list[int]:
        ids = [each.id for each in nodes]
        if self._is_restricted:
            counts = list(map(len, self._far_ends(ids, downstream)))
        else:
            counts = self._of_each_side("count(*)", ids, downstream)
        self._degrees.update(zip([(each.node, downstream) for each in nodes], counts, strict=True))
        return counts

    def _read_edges(self, nodes: dict[int, _Cached], downstream: bool) -> list[Neighbour]:
        """Reads and caches the edges on one side of some nodes, given by id, and returns them all."""
        near = _ENDS[downstream][0]
        if len(nodes) == 1:  # As along a chain, where the plain query is quicker.
            rows = self._edge_rows(f"{near} = ?", *nodes)
        else:
            rows = self._edge_rows(f"{near} {_AMONG}", _as_json(nodes))
        every = []
        for id, found in self._neighbours(nodes, downstream, rows).items():
            if len(found) > 1:
                found.sort(key=_other_end)
            if downstream:
                nodes[id].out_of = found
            else:
                nodes[id].into = found
            every += found
        self._cached += len(every)
        return every

    def _edge_rows(self, where: str, *values: object) -> list[_EdgeRow]:
        if self._is_restricted:
            rows = self._db.rows(f"SELECT source, target, value FROM edges WHERE {where}", *values)
            return [(*ends, details) for *ends, value in rows if (details := self._redacted_details(value))]  # type: ignore[misc]
        # One value for all rows, since each row that Python fetches costs more than decoding it.
        joined = self._db.value(f"SELECT CAST(group_concat(details) AS BLOB) FROM edge_details WHERE {where}", *values)
        return self._database.decoded(_EDGE_ROWS.decode, b"[%b]" % (joined or b""))

    def _neighbours(
        self, nodes: dict[int, _Cached], downstream: bool, rows: list[_EdgeRow]
    ) -> dict[int, list[Neighbour]]:
        found: dict[int, list[Neighbour]] = {id: [] for id in nodes}
        others = self._with_ids(set(map(itemgetter(downstream), rows)))
        for source, target, details in rows:
            near, far = (source, target) if downstream else (target, source)
            # Without a snapshot, a node may have gone between the two queries.
            if other := others.get(far):
                node = nodes[near].node
                if other.type == "job":
                    edge = EdgeRecord("read" if downstream else "write", other, node, *details)
                else:
                    edge = EdgeRecord("write" if downstream else "read", node, other, *details)
                found[near].append(Neighbour(other, edge))
        return found

    def _read_summaries(self, writes: list[tuple[Node, Node]]) -> list[ColumnSummary]:
        """Each write is a job and an output. Only for unrestricted grants."""
        ids = [(self._id(job), self._id(output)) for job, output in writes]
        query = "SELECT job, output, summary FROM column_summaries WHERE job"
        if len(ids) == 1:
            rows = self._db.rows(f"{query} = ? AND output = ?", *ids[0])
        else:
            rows = self._db.rows(f"{query} {_AMONG}", _as_json(job for job, _ in ids))
        stored = {(job, output): self._database.decoded(decode_summary, summary) for job, output, summary in rows}
        names = self._with_ids(set().union(*map(itemgetter(0), stored.values())))
        links = partial(self._database.decoded, decode_links)
        summaries = []
        for write, key in zip(writes, ids, strict=True):
            inputs, sources, uses = stored.get(key) or ([], {}, {})
            try:
                summaries.append(ColumnSummary(list(map(names.__getitem__, inputs)), sources, uses, links))
            except KeyError:  # Without a snapshot, a node may have gone between the two queries.
                summaries.append(ColumnSummary.of(self.column_lineage(*write)))
            self._cached += len(sources) // 4 + 1
        self._summaries.update(zip(writes, summaries, strict=True))
        return summaries

    def _with_ids(self, ids: set[int]) -> dict[int, Node]:
        known = self._by_id
        found = {id: known[id] for id in ids & known.keys()}
        if len(found) < len(ids):
            rows = self._db.value(_NODES, _as_json(sorted(ids.difference(found))))
            for id, type, namespace, name, is_aliased in self._loaded(rows):
                found[id] = known[id] = self._remember(Node(type, namespace, name), id, is_aliased).node
        return found

    def _read_widths(self, datasets: list[_Cached]) -> None:
        ids = _as_json(self._visible([each.id for each in datasets], Level.DETAILS))
        found = dict(self._db.rows(f"SELECT dataset, width FROM schemas WHERE dataset {_AMONG}", ids))
        for cached in datasets:
            cached.exact_width = found.get(cached.id, 0)

    def _read_citations(self, datasets: list[_Cached]) -> None:
        rows = self._db.rows(
            "SELECT EXISTS (SELECT 1 FROM citations WHERE dataset = wanted.value AND NOT EXISTS "
            "(SELECT 1 FROM edges WHERE source = dataset AND target = job)) FROM json_each(?) wanted",
            _as_json([each.id for each in datasets]),
        )
        for cached, (is_cited_unread,) in zip(datasets, rows, strict=True):
            cached.is_cited_unread = is_cited_unread

    def _entries(self, nodes: Iterable[Node]) -> list[_Cached]:
        """The entries of as many of the nodes as are worth prefetching, each once."""
        known = self._nodes
        return [known.get(node) or self._entry(node) for node in islice(dict.fromkeys(nodes), _MOST_PREFETCHED)]

    def _id(self, node: Node) -> int:
        return (self._nodes.get(node) or self._entry(node)).id

    def _entry(self, node: Node) -> _Cached:
        if cached := self._nodes.get(node):
            return cached
        query = f"SELECT id, {_IS_ALIASED} FROM nodes WHERE type = ? AND namespace = ? AND name = ?"
        rows = [] if node.until else self._db.rows(query, node.type, node.namespace, node.name)
        return self._remember(node, *(rows[0] if rows else (0, False)))

    def _remember(self, node: Node, id: int, is_aliased: bool) -> _Cached:
        if cached := self._nodes.get(node):
            return cached
        self._cached += 1
        if self._cached > _MOST_CACHED:
            for kept in self._nodes, self._by_id, self._lineage, self._summaries, self._degrees:
                kept.clear()
            self._cached = 0
        cached = self._nodes[node] = _Cached(node, id, is_aliased, None if is_aliased else True)
        return cached

    def _loaded(self, value: bytes | str) -> Any:
        return self._database.decoded(orjson.loads, value)


def first_jobs_among(names: Iterable[Name], after: Node | None, most: int) -> list[Node]:
    """In order, the first jobs with these names that come after a node."""
    jobs = (Node("job", *name) for name in names)
    return nsmallest(most, jobs if after is None else filter(after.__lt__, jobs))


def _as_json(ids: Iterable[int]) -> str:
    return orjson.dumps(list(ids)).decode()
