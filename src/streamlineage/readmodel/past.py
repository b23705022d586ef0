"""Reads the graph as it was at some time: the present, with the changes since then taken back.

History holds no run that only repeated an edge, so the run that an edge cited then is looked up among the runs.
It matters beyond the citation, since its time says which dataset the edge's name meant.
"""

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from operator import attrgetter

import msgspec
from msgspec.structs import replace

from streamlineage.elements.decoding import ColumnFields, EdgeFields
from streamlineage.elements.parts import EdgeRecord, Neighbour, Node, SourcesByColumn
from streamlineage.elements.summaries import ColumnSummary
from streamlineage.readmodel.reader import Reader, first_jobs_among
from streamlineage.records.changes import COLUMN, LIFECYCLE, OWNERS, READ, SCHEMA, WRITE, Aspect, with_state
from streamlineage.records.decoded import Name, Row, name_of
from streamlineage.records.times import LATEST, micros

UNKNOWN_RUN = "unknown"
_MOST_RUNS_SEARCHED = 5000
"""Of one job, for the runs that its edges cited."""

StatesThen = dict[Aspect, Row | None]
_RunsBehind = dict[tuple[str, Name], tuple[Row, Row]]
"""By the kind of an edge and its dataset: the run, and its use of the dataset."""


class PastReader(Reader):
    """Edges, column lineage, schemas, owners and lifecycles are those of `time`. Other metadata is the present's.

    It sees only what the present reader gives it, so it needs no filter of its own.
    """

    def __init__(self, present: Reader, time: int) -> None:
        super().__init__(present._database, present._db, present.grants)
        self.time = time
        self.estimated: set[Node] = set()
        """The jobs of which an edge was met whose run of that time is not retained."""
        self._present = present
        self._states: dict[tuple[Node, str, bool], StatesThen] = {}
        self._sides: dict[tuple[Node, bool], list[Neighbour]] = {}
        self._evidence: dict[Node, tuple[_RunsBehind, Iterator[tuple[int, int]]]] = {}
        self._outputs: dict[Node, dict[Name, StatesThen]] = {}

    # Records and names

    def description(self, node: Node) -> Row | None:
        record = self._present.description(node)
        for kind in (OWNERS,) if node.type == "job" else (OWNERS, SCHEMA, LIFECYCLE):
            for aspect, state in self._then(node, kind).items():
                record = with_state(aspect, state, record)
        return record

    def prefetch_descriptions(self, nodes: Iterable[Node]) -> None:
        self._present.prefetch_descriptions(nodes)

    def schema(self, dataset: Node) -> list[str]:
        return [column["name"] for column in (self.description(dataset) or {}).get("columns") or ()]

    def exists(self, node: Node) -> bool:
        return self.description(node) is not None or super().exists(node)

    def may_be_aliased(self, node: Node) -> bool:
        return self._present.may_be_aliased(node) or bool(self._former_alias_owners(node))

    def stands_alone(self, node: Node) -> bool:
        return not self.may_be_aliased(node)

    def alias_owners(self, node: Node) -> list[Node]:
        return list({*self._present.alias_owners(node), *self._former_alias_owners(node)})

    # Edges

    def edges(self, node: Node, downstream: bool) -> list[Neighbour]:
        if (node, downstream) not in self._sides:
            self._sides[node, downstream] = sorted(self.iterate_edges(node, downstream), key=attrgetter("node"))
        return self._sides[node, downstream]

    def prefetch_edges(self, nodes: Iterable[Node], downstream: bool) -> list[Neighbour]:
        return []  # Each node's changes take a query of their own anyway.

    def iterate_edges(self, node: Node, downstream: bool) -> Iterator[Neighbour]:
        changed = self._changed_edges(node, downstream)
        same = (each for each in self._present.iterate_edges(node, downstream) if each.node not in changed)
        former = (Neighbour(other, _edge(aspect, state)) for other, (aspect, state) in changed.items() if state)
        return (Neighbour(each.node, self._dated(each.edge)) for each in chain(same, former))

    def edge(self, source: Node, target: Node) -> EdgeRecord | None:
        job, dataset, kind = (source, target, WRITE) if source.type == "job" else (target, source, READ)
        aspect = Aspect(kind, (job.namespace, job.name), (dataset.namespace, dataset.name))
        if aspect not in (states := self._then(job, kind)):
            edge = self._present.edge(source, target)
            return edge and self._dated(edge)
        return self._dated(_edge(aspect, state)) if (state := states[aspect]) else None

    def degree(self, node: Node, downstream: bool) -> int:
        if self._then(node, _kind(node, downstream)):
            return len(self.neighbour_names(node, downstream))
        return self._present.degree(node, downstream)

    def prefetch_degrees(self, nodes: Iterable[Node], downstream: bool) -> None:
        self._present.prefetch_degrees(nodes, downstream)

    def neighbour_names(self, node: Node, downstream: bool) -> list[Name]:
        changed = {
            (end.namespace, end.name): state for end, (_, state) in self._changed_edges(node, downstream).items()
        }
        same = [name for name in self._present.neighbour_names(node, downstream) if name not in changed]
        return same + [name for name, state in changed.items() if state]

    def first_jobs(self, dataset: Node, downstream: bool, after: Node | None, most: int) -> list[Node]:
        return first_jobs_among(self.neighbour_names(dataset, downstream), after, most)

    # Column lineage

    def column_lineage(self, job: Node, output: Node) -> SourcesByColumn:
        if (lineage := self._lineage.get((job, output))) is None:
            if job not in self._outputs:
                outputs = self._outputs[job] = {}
                for aspect, state in self._then(job, COLUMN).items():
                    outputs.setdefault(aspect.dataset, {})[aspect] = state
            lineage = dict(self._present.column_lineage(job, output))
            for aspect, state in self._outputs[job].get((output.namespace, output.name), {}).items():
                lineage.pop(aspect.column, None)
                if state:
                    lineage[aspect.column] = msgspec.convert(state, ColumnFields).sources(aspect.column)
            lineage = self._lineage[job, output] = dict(sorted(lineage.items()))
        return lineage

    def column_summary(self, job: Node, output: Node) -> ColumnSummary:
        return ColumnSummary.of(self.column_lineage(job, output))

    def exact_width(self, dataset: Node) -> int:
        return 0

    def may_be_cited_unread(self, dataset: Node) -> bool:
        return True

    def citing(self, dataset: Node) -> list[tuple[Node, Node]]:
        changed = {
            (Node("job", *aspect.job), Node("dataset", *aspect.dataset))
            for aspect in self._then(dataset, COLUMN, mentioning=True)
        }
        return sorted(
            {*self._present.citing(dataset)} - changed | {pair for pair in changed if self._cited(dataset, [pair])}
        )

    def cited_columns(self, dataset: Node) -> list[str]:
        if self._then(dataset, COLUMN, mentioning=True):
            return sorted(self._cited(dataset, self.citing(dataset)))
        return self._present.cited_columns(dataset)

    # Runs

    def runs_by_end(self, node: Node | None, until: int = LATEST) -> Iterator[tuple[int, int]]:
        return self._present.runs_by_end(node, min(until, self.time))

    def reads_by_end(self, dataset: Node) -> Iterator[tuple[int, int]]:
        return (each for each in self._present.reads_by_end(dataset) if each[0] <= self.time)

    # What has changed

    def _then(self, node: Node, kind: str, mentioning: bool = False) -> StatesThen:
        """The state at that time of each of a node's aspects of one kind that has changed since."""
        if (states := self._states.get((node, kind, mentioning))) is None:
            states = self._states[node, kind, mentioning] = {}
            for change in self._present.changes(node, self.time, kinds=[kind], mentioning=mentioning):
                if kind in (READ, WRITE) or not change["is_cut"]:
                    states.setdefault(Aspect.of(change), change["before"])
        return states

    def _changed_edges(self, node: Node, downstream: bool) -> dict[Node, tuple[Aspect, Row | None]]:
        return {
            Node("dataset", *aspect.dataset) if node.type == "job" else Node("job", *aspect.job): (aspect, state)
            for aspect, state in self._then(node, _kind(node, downstream)).items()
        }

    def _former_alias_owners(self, node: Node) -> list[Node]:
        if node.type == "job" or node.until:
            return []
        aspects = chain(self._then(node, LIFECYCLE), self._then(node, LIFECYCLE, mentioning=True))
        return [Node("dataset", *aspect.dataset) for aspect in aspects]

    def _cited(self, dataset: Node, lineages: Iterable[tuple[Node, Node]]) -> set[str]:
        by_column = (sources for pair in lineages for sources in self.column_lineage(*pair).values())
        return {source.column for sources in by_column for source in sources if source.dataset == dataset}

    # What an edge cited

    def _dated(self, edge: EdgeRecord) -> EdgeRecord:
        """The edge with the run and the declarations that it cited then, as far as they are known."""
        if any(time > self.time for _, time in edge.declared):
            changed = self._present.last_change_time(edge.kind, edge.job, edge.dataset, self.time)
            since = self.time if changed is None else changed
            edge = replace(
                edge, declared=tuple((method, since if at > self.time else at) for method, at in edge.declared)
            )
        if edge.event_time is None or edge.event_time <= self.time:
            return edge
        if found := self._run_behind(edge):
            run, use = found
            return replace(
                edge,
                event_time=micros(run["evidence_time"]),
                run_id=run["run_id"],
                conflicting_outcomes=run["conflicting_outcomes"],
                operation=use["operation"],
                dataset_version=use["version"],
                code_version=run["code_version"],
                producer=run["producer"],
            )
        self.estimated.add(edge.job)
        time, record = self.time, self.description(edge.dataset)
        if record and record["lifecycle"] != "active":
            # A later write would have brought it back.
            time = micros(max(record["dropped_at"] or "", (record["renamed_to"] or {}).get("renamed_at", "")))
        unknown = dict.fromkeys(("operation", "dataset_version", "code_version"))
        return replace(edge, event_time=min(time, self.time), run_id=UNKNOWN_RUN, conflicting_outcomes=False, **unknown)

    def _run_behind(self, edge: EdgeRecord) -> tuple[Row, Row] | None:
        """The newest retained run until then that is evidence and names the edge's dataset, with its use of that."""
        if edge.job not in self._evidence:
            self._evidence[edge.job] = {}, islice(self.runs_by_end(edge.job), _MOST_RUNS_SEARCHED)
        (found, older), wanted = self._evidence[edge.job], (edge.kind, (edge.dataset.namespace, edge.dataset.name))
        while wanted not in found and (listed := next(older, None)):
            if (run := self._present.run(listed[1])) and run["evidence_time"]:
                for kind, side in (READ, "inputs"), (WRITE, "outputs"):
                    for use in run[side]:
                        found.setdefault((kind, name_of(use)), (run, use))
        return found.get(wanted)


def _kind(node: Node, downstream: bool) -> str:
    return WRITE if (node.type == "job") == downstream else READ


def _edge(aspect: Aspect, state: Row) -> EdgeRecord:
    job, dataset = Node("job", *aspect.job), Node("dataset", *aspect.dataset)
    fields = msgspec.convert(with_state(aspect, state), EdgeFields)
    return fields.edge(job, dataset) if aspect.kind == WRITE else fields.edge(dataset, job)
