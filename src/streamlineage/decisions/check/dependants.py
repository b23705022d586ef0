"""What depends on a table or column that a branch changes.

The graph says who uses it today. For the branch's own jobs that is out of date, so their new SQL decides instead.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Literal, NamedTuple

from streamlineage.decisions.check.comparing import TableComparison
from streamlineage.decisions.check.placing import PlacedBranch
from streamlineage.decisions.check.proposal import ProposedJob
from streamlineage.decisions.check.results import Dependant
from streamlineage.decisions.failed_readers import failed_readers
from streamlineage.elements.parts import Neighbour, Node
from streamlineage.graph.column_names import ColumnSpellings
from streamlineage.graph.columns import follow_flows
from streamlineage.graph.descriptions import last_use, owned
from streamlineage.graph.flows import Flow, Flows
from streamlineage.graph.results import Reached
from streamlineage.graph.traversal import walk

MOST_LISTED = 1000

_UseAfter = Literal["none", "unread", "ambiguous", "certain"]
"""Whether a job uses it after the branch: it does not, its SQL is not known, it may mean another table's, it does."""
_SUREST_LAST: tuple[_UseAfter, ...] = ("none", "unread", "ambiguous", "certain")
_Admits = Callable[[Node, Node | None], bool]
"""Whether to follow a first step, by its job and the output that it leads to."""


class ChangedPlace(NamedTuple):
    table: Node
    column: str | None = None
    how: Literal["lost", "changed", "widened", "ephemeral"] = "lost"
    """`ephemeral` is a table that only the branch's own models can go on reading."""


class _Placed(NamedTuple):
    depth: int
    is_certain: bool
    in_branch: ProposedJob | None = None


class Dependants:
    """Make one for each check. It keeps what its walks met, for the blind spots."""

    def __init__(
        self, branch: PlacedBranch, compared: Mapping[Node, TableComparison], exclude: Sequence[str], has_runs: bool
    ) -> None:
        self._branch, self._graph, self._compared, self._has_runs = branch, branch.graph, compared, has_runs
        self._unlisted = branch.graph.rules.unlisted(exclude)
        self._spellings = ColumnSpellings(branch.graph.identity)
        self._flows: Flows | None = None
        self._users: defaultdict[Node, dict[int, ProposedJob]] = defaultdict(dict)
        """By table, the branch's jobs that read it or add to it."""
        for job in branch.proposal.jobs:
            used = [*job.inputs, *(write.table for write in job.writes if not write.replaces)]
            for table in set(map(branch.node, used)).difference(map(branch.node, job.alters)):
                self._users[table][id(job)] = job
        self._live_names = {id(job): node for node, job in sorted(branch.replaced.items(), key=lambda each: each[0])}
        self.walked: dict[tuple[Node, str | None, bool], Reached] = {}
        """What the walks reached. The key's last part tells a walk of columns from one of tables."""
        self.failed: set[Node] = set()
        self.left_out: set[Node] = set()
        self.taken_as_replaced: set[Node] = set()
        self.given_new_types: set[Node] = set()

    def of(self, change: ChangedPlace) -> tuple[list[Dependant], int]:
        """The first dependants, and how many more there are."""
        found = self._in_graph(change)
        listed = {id(each.in_branch) for each in found.values()}
        for job in self._users[change.table].values():
            use, live = self._use_by(job, change), self._live_names.get(id(job))
            # Where its SQL is not known, the lineage that the graph has of it decides.
            is_cleared = use == "unread" and live and self._reads(live, change.table)
            if id(job) not in listed and use != "none" and not is_cleared:
                found[live or Node("job", *job.name)] = _Placed(1, use == "certain", job)
            elif use == "none" and change.how == "changed" and self._computes_with(job, change):
                self.given_new_types.add(live or Node("job", *job.name))
        found = self._writers(change) | found
        for node in failed_readers(self._graph, change.table) if self._has_runs else ():
            if node not in found and node not in self._branch.replaced:
                found[node] = _Placed(1, False)
                self.failed.add(node)
        if change.how == "widened":
            found = {node: each._replace(is_certain=False) for node, each in found.items()}
        self.left_out.update(filter(self._unlisted.fits, found))
        nodes = sorted(found.keys() - self.left_out, key=lambda n: (not found[n].is_certain, found[n].depth, n))
        return [self._row(node, found[node]) for node in nodes[:MOST_LISTED]], len(nodes[MOST_LISTED:])

    def _in_graph(self, change: ChangedPlace) -> dict[Node, _Placed]:
        """What the graph has downstream, but not by way of a job that the branch adapts."""
        verdicts: dict[tuple[Node, Node | None], tuple[_UseAfter, ProposedJob | None]] = {}

        def use(job: Node, output: Node | None) -> _UseAfter:
            if (job, output) not in verdicts:
                verdicts[job, output] = self._verdict(job, output, change)
            return verdicts[job, output][0]

        reached = sure = self._walk(change, lambda *step: use(*step) != "none")
        if any(verdict == "unread" for verdict, _ in verdicts.values()):
            sure = self._walk(change, lambda *step: use(*step) not in ("none", "unread"))
        certain = {each.node for each in sure if not each.may_be_affected and each.path_confidence != "inferred"}
        certain |= {job for (job, _), (verdict, own) in verdicts.items() if verdict == "certain" and own}
        in_branch = {job: own for (job, _), (verdict, own) in verdicts.items() if verdict != "none"}
        found: dict[Node, _Placed] = {}
        for each in reached:
            self.walked.setdefault((each.node, each.column, change.column is not None), each)
            goes = each.node in self._branch.gone or self._branch.replaced.get(each.node, True) is None
            if not (goes or each.dropped or each.node == change.table):
                found.setdefault(each.node, _Placed(each.depth, each.node in certain, in_branch.get(each.node)))
        return found

    def _verdict(self, job: Node, output: Node | None, change: ChangedPlace) -> tuple[_UseAfter, ProposedJob | None]:
        """Whether a live job still uses what changes to make an output, and the branch's job that decides it."""
        if job in self._branch.replaced:
            own = self._branch.replaced[job]
            return (self._use_by(own, change), own) if own else ("none", None)
        builders = self._branch.builders.get(output, ()) if output else ()
        if not builders:
            return ("none" if output in self._branch.gone else "certain"), None
        # A scheduler reports the branch's SQL under a job of its own.
        own = max((each for each, _ in builders), key=lambda each: _SUREST_LAST.index(self._use_by(each, change)))
        if (use := self._use_by(own, change)) != "none":
            return use, own
        if any(write.replaces for _, write in builders):
            self.taken_as_replaced.add(job)
            return "none", own
        return "unread", None

    def _use_by(self, job: ProposedJob, change: ChangedPlace) -> _UseAfter:
        if id(job) not in self._users[change.table] or change.how == "ephemeral":
            return "none"
        if change.column is None:
            return "certain"
        if not job.is_understood:
            return "unread"
        if change.how != "lost":
            return "none"
        column = change.column.casefold()
        tables = {self._branch.node(table) for table, name in job.columns if name == column}
        if column in job.missing or change.table in tables:
            return "certain"
        # A name goes to the one table whose columns the SQL does not tell, which may not have it either.
        is_guessed = any(not self._has(table, column) for table in tables)
        return "ambiguous" if is_guessed or column in job.unplaced else "none"

    def _reads(self, job: Node, table: Node) -> bool:
        return any(read.node == table for read in self._graph.edges_into(job))

    def _computes_with(self, job: ProposedJob, change: ChangedPlace) -> bool:
        flows = (flow for write in job.writes for flow in write.flows if flow.carriage != "copy")
        column = change.table, (change.column or "").casefold()
        return any((self._branch.node(flow.source), flow.source_column.casefold()) == column for flow in flows)

    def _has(self, table: Node, column: str) -> bool:
        if (compared := self._compared.get(table)) and compared.columns:
            return column in compared.columns
        return column in map(str.casefold, self._spellings.of(table))

    def _walk(self, change: ChangedPlace, admits: _Admits) -> list[Reached]:
        start, column, _ = change
        query = self._graph.walk_options(start)
        if column is None:

            def goes_on(read: Neighbour) -> bool:
                outputs = [write.node for write in query.neighbours(read.node, True) if read.edge.feeds(write.edge)]
                return any(admits(read.node, output) for output in outputs) if outputs else admits(read.node, None)

            reads = list(filter(goes_on, query.neighbours(start, True)))
            return walk(query._replace(neighbours=lambda at, way: reads if at == start else query.neighbours(at, way)))
        flows = self._flows = self._flows or Flows(query, self._graph.identity, self._spellings)

        def flows_of(table: Node, name: str | None) -> list[Flow]:
            found = flows.of(table, name)
            if table != start:
                return found
            return [flow for flow in found if admits(flow[0].node, flow[1].node if flow[1] else None)]

        self._spellings.assume(start, column)
        return follow_flows(query, self._spellings.match(start, column), flows_of)

    def _writers(self, change: ChangedPlace) -> dict[Node, _Placed]:
        """The jobs outside the branch that load a table which the branch only alters or drops."""
        branch, found = self._branch, {}
        if branch.proposal.project or any(write.replaces for _, write in branch.builders.get(change.table, ())):
            return {}
        for write in self._graph.edges_into(change.table):
            if write.node not in branch.replaced:
                written = map(str.casefold, self._graph.column_lineage(write.edge))
                found[write.node] = _Placed(1, change.column is None or change.column.casefold() in written)
        return found

    def _row(self, node: Node, placed: _Placed) -> Dependant:
        row: Dependant = {
            **owned(self._graph, node),
            "depth": placed.depth,
            "certainty": "certain" if placed.is_certain else "possible",
            "in_branch": placed.in_branch is not None,
            "last_used": last_use(self._graph, node),
        }
        if placed.in_branch and placed.in_branch.owners and not row["owners"]:
            row["owners"], row["owners_from"] = sorted(placed.in_branch.owners), "own"
        return row
