"""Puts the answer of `check` together: a row for each change, and the blind spots."""

from collections.abc import Iterator, Mapping, Sequence
from typing import get_args

from streamlineage.decisions import blind_spots
from streamlineage.decisions.activity import Activity
from streamlineage.decisions.check.classified import new_classified_flows
from streamlineage.decisions.check.comparing import TableComparison, compare_tables, renamed_tables
from streamlineage.decisions.check.cycles import new_cycles
from streamlineage.decisions.check.dependants import ChangedPlace, Dependants
from streamlineage.decisions.check.placing import PlacedBranch
from streamlineage.decisions.check.proposal import Proposal
from streamlineage.decisions.check.results import BranchChange, BranchChangeKind, CheckSubject
from streamlineage.decisions.failed_readers import failed_readers_spot
from streamlineage.decisions.results import Answer, BlindSpot, blind_spot_at
from streamlineage.elements.parts import Node
from streamlineage.errors import StreamlineageError
from streamlineage.graph.descriptions import owned
from streamlineage.graph.model import Graph

_KINDS = get_args(BranchChangeKind)
_WORST_FIRST = ("certain", "possible", None)


def check(
    graph: Graph,
    proposal: Proposal,
    *,
    production: Sequence[str] = (),
    exclude: Sequence[str] = (),
    activity: Activity | None = None,
) -> Answer[CheckSubject, BranchChange]:
    """A row for each change, those that break something first."""
    branch = PlacedBranch(graph, proposal, production)
    known = {*filter(branch.is_live, branch.tables), *branch.gone}
    if not known:
        _refuse_if_unrelated(branch)
    compared = compare_tables(branch)
    gone = renamed_tables(branch, compared)
    dependants = Dependants(branch, compared, exclude, has_runs=activity is not None)
    rows, changed = [], list[ChangedPlace]()
    for row, place in _changes(branch, compared, gone):
        row["dependants"], row["more_dependants"] = dependants.of(place)
        row["breaks"] = row["dependants"][0]["certainty"] if row["dependants"] else None
        if _is_worth_a_row(branch, compared, row, place):
            rows.append(row)
            changed.append(place)
    for (table, column), sources in new_classified_flows(branch, compared, gone).items():
        spelled = compared[table].columns.get(column)
        rows.append(_row(graph, "classified_flow", table, spelled.name if spelled else column))
        rows[-1]["sources"] = sources
    for table, *others in new_cycles(branch):
        rows.append(_row(graph, "cycle", table))
        rows[-1]["cycle"] = [{"namespace": each.namespace, "name": each.name} for each in others]
    rows.sort(key=_order)
    spots = [*branch.blind_spots, *_not_compared(branch, compared)]
    if changed:
        spots += _unseen_dependants(branch, changed, dependants, activity)
    subject = CheckSubject(tables=len({*branch.tables, *branch.gone}), compared=len(known))
    return {"subject": subject, "rows": rows, "blind_spots": spots}


def _refuse_if_unrelated(branch: PlacedBranch) -> None:
    """A wrong namespace or database would otherwise pass every check."""
    graph, proposal = branch.graph, branch.proposal
    if not (proposal.jobs or proposal.tables):
        raise StreamlineageError("; ".join(["the branch has no model or script", *proposal.unknown[:1]]))
    own = [table.name for table in proposal.tables]
    if proposal.project:
        names, advice = own, "run `harvest dbt` for production first, or give production's --namespace"
    else:
        advice = "give --namespace, --database and --default-schema as production's engines send them"
        used = [name for job in proposal.jobs for name in (*job.inputs, *(write.table for write in job.writes))]
        made = {table.name for table in proposal.tables if table.name not in table.passed_on}
        # A script that only makes new tables needs nothing but their namespace.
        names = [name for name in (*own, *used) if name not in made]
        names = names or [name for name in own if not graph.reader.has_namespace(branch.node(name).namespace)]
    if names and not any(graph.identity.knows(branch.node(name)) for name in names):
        raise StreamlineageError(f"the graph has none of the branch's tables, such as {'/'.join(names[0])}: {advice}")


def _changes(
    branch: PlacedBranch, compared: Mapping[Node, TableComparison], gone: Mapping[Node, Node | None]
) -> Iterator[tuple[BranchChange, ChangedPlace]]:
    graph = branch.graph
    for table, new in gone.items():
        kind: BranchChangeKind = "renamed_table" if new else "removed_table"
        yield _row(graph, kind, table, after=new.name if new else None), ChangedPlace(table)
    for table, found in compared.items():
        if table in branch.tables and branch.tables[table].is_ephemeral and branch.is_live(table):
            yield _row(graph, "removed_table", table), ChangedPlace(table, how="ephemeral")
        for column, name in found.lost.items():
            after = found.columns[found.renamed[column]].name if column in found.renamed else None
            kind = "renamed_column" if after else "removed_column"
            yield _row(graph, kind, table, name, after=after), ChangedPlace(table, name)
        for column, (before, after, change) in found.retyped.items():
            kind = "widened_type" if change == "widened" else "changed_type"
            place = ChangedPlace(table, found.live[column], "widened" if change == "widened" else "changed")
            yield _row(graph, kind, table, place.column, before, after), place


def _is_worth_a_row(
    branch: PlacedBranch, compared: Mapping[Node, TableComparison], row: BranchChange, place: ChangedPlace
) -> bool:
    """No person can query an ephemeral model, and a column that only a reader names may never have existed."""
    if place.column and place.column.casefold() in compared[place.table].only_cited:
        return bool(row["breaks"])
    return bool(row["breaks"]) or not (place.table in branch.tables and branch.tables[place.table].is_ephemeral)


def _row(
    graph: Graph,
    kind: BranchChangeKind,
    table: Node,
    column: str | None = None,
    before: str | None = None,
    after: str | None = None,
) -> BranchChange:
    return {
        "kind": kind,
        **owned(graph, table),
        "column": column,
        "before": before,
        "after": after,
        "breaks": None,
        "dependants": [],
        "more_dependants": 0,
        "sources": [],
        "cycle": [],
    }


def _order(row: BranchChange) -> tuple[int, int, str, str, str]:
    rank = _WORST_FIRST.index(row["breaks"]), _KINDS.index(row["kind"])
    return *rank, row["namespace"], row["name"], row["column"] or ""


def _not_compared(branch: PlacedBranch, compared: Mapping[Node, TableComparison]) -> list[BlindSpot]:
    stored = {table: compared[table] for table, proposed in branch.tables.items() if not proposed.is_ephemeral}
    remedy = " (`dbt docs generate` writes a catalog)" if branch.proposal.project else ""
    return [
        *blind_spot_at("not_understood", "Part of the branch could not be read", branch.proposal.unknown),
        *blind_spot_at(
            "missing_columns",
            "These jobs of the branch name a column that their tables lack, and that the graph does not know either",
            _unexplained_columns(branch, compared),
        ),
        *blind_spot_at(
            "unknown_names",
            "The branch drops or renames these, but the graph does not have them: check their spelling",
            _unknown_removals(branch, compared),
        ),
        *blind_spot_at(
            "new_tables",
            "The graph does not have these tables, so they are taken to be new",
            (str(table) for table in stored if not branch.is_live(table)),
        ),
        *blind_spot_at(
            "unknown_columns",
            f"The branch or the graph does not list all the columns of these, so one may go unseen{remedy}",
            (str(table) for table, found in stored.items() if not found.has_all_columns),
        ),
        *blind_spot_at(
            "unknown_types",
            f"The branch or the graph does not give all the types of these, so one may change unseen{remedy}",
            (str(table) for table, found in stored.items() if not found.has_all_types),
        ),
    ]


def _unknown_removals(branch: PlacedBranch, compared: Mapping[Node, TableComparison]) -> Iterator[str]:
    """These break nothing, so a slip in a name would otherwise pass without a word."""
    if branch.graph.reader.grants.is_unrestricted:
        yield from map("/".join, branch.unknown_schemas)
    for proposed in branch.proposal.tables:
        table = branch.node(proposed.name)
        # A restricted role cannot tell a misspelt name from a hidden one.
        if proposed.is_gone and branch.graph.reader.grants.is_unrestricted and not branch.graph.identity.knows(table):
            yield str(table)
        elif not proposed.is_gone and proposed.name in proposed.passed_on and compared[table].is_listed:
            yield from (f"{table} ({column})" for column in proposed.without if column not in compared[table].live)


def _unexplained_columns(branch: PlacedBranch, compared: Mapping[Node, TableComparison]) -> Iterator[str]:
    lost = {column for found in compared.values() for column in found.lost}
    for job in branch.proposal.jobs:
        if missing := set(job.missing) - lost:
            yield f"{job.name[1]} ({', '.join(sorted(missing))})"


def _unseen_dependants(
    branch: PlacedBranch, changed: Sequence[ChangedPlace], dependants: Dependants, activity: Activity | None
) -> list[BlindSpot]:
    graph, reached = branch.graph, list(dependants.walked.values())
    by_column = [each for (_, _, follows_columns), each in dependants.walked.items() if follows_columns]
    nodes, tables = {each.node for each in reached}, {place.table for place in changed}
    datasets = tables | {node for node in nodes if node.type == "dataset"}
    with_columns = {place.table for place in changed if place.column}
    return [
        *blind_spot_at(
            "taken_as_replaced",
            "These jobs write what the branch builds, so they are taken to run the branch's SQL",
            map(str, dependants.taken_as_replaced),
        ),
        *blind_spot_at(
            "new_types",
            "These jobs of the branch compute with a column whose type changes, so only a build shows their types",
            map(str, dependants.given_new_types),
        ),
        *blind_spot_at("unlisted", "Collapsed or excluded, and so not listed", map(str, dependants.left_out)),
        *failed_readers_spot(dependants.failed),
        *blind_spots.missing_column_lineage(graph, by_column),
        *blind_spots.unreported_filters(graph, with_columns, {*nodes, *branch.replaced, *dependants.taken_as_replaced}),
        *blind_spots.weak_edges(reached),
        *blind_spots.former_readers(graph, datasets),
        *blind_spots.other_spellings(graph, datasets),
        *blind_spots.unreported_readers(graph, datasets),
        *blind_spots.job_gaps(graph, nodes, activity),
        *blind_spots.ignored_jobs(graph, nodes),
        *blind_spots.silent_jobs(activity),
    ]
