"""Where a branch makes classified data flow that did not flow there before, or no longer masks it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping

from streamlineage.decisions.check.comparing import FoldedColumn, TableComparison
from streamlineage.decisions.check.placing import PlacedBranch
from streamlineage.decisions.check.results import ClassifiedSource
from streamlineage.elements.parts import Node
from streamlineage.graph.descriptions import tags_of
from streamlineage.graph.results import Reached
from streamlineage.records.tags import classifying_label
from streamlineage.rules.events.columns import WHOLE_DATASET

_ClassifiedColumn = tuple[Node, str]
"""A classified column, as its tag spells it."""
_LiveFlows = Mapping[tuple[Node, str | None], list[Reached]]


def new_classified_flows(
    branch: PlacedBranch, compared: Mapping[Node, TableComparison], gone: Mapping[Node, Node | None]
) -> dict[FoldedColumn, list[ClassifiedSource]]:
    """By column of the branch, the classified columns whose values are new to it."""
    former = {new: old for old, new in gone.items() if new}
    found: defaultdict[FoldedColumn, list[ClassifiedSource]] = defaultdict(list)
    uses: defaultdict[Node, list[tuple[str, FoldedColumn, bool]]] = defaultdict(list)
    for table, comparison in compared.items():
        for column, sources in comparison.sources.items():
            for (source, name), carriage in sources.items():
                uses[source].append((name, (table, column), carriage == "masked"))
    for origin, labels in sorted(_classified_columns(branch, uses).items()):
        live: defaultdict[tuple[Node, str | None], list[Reached]] = defaultdict(list)
        if branch.is_live(origin[0]):
            for each in branch.graph.downstream(origin[0], column=origin[1], include_collapsed=True):
                if each.type == "dataset" and each.transformation != "INDIRECT":
                    live[each.node, each.column and each.column.casefold()].append(each)
        for (table, column), is_masked in _carried(branch, origin, live, uses):
            before = former.get(table, table), compared[table].former_name(column)
            is_ephemeral = table in branch.tables and branch.tables[table].is_ephemeral
            if not is_ephemeral and table != origin[0] and _is_new(live, before, compared[table], is_masked):
                found[table, column].append(
                    {
                        "namespace": origin[0].namespace,
                        "name": origin[0].name,
                        "column": origin[1],
                        "labels": sorted(labels),
                        "masked": is_masked,
                    }
                )
    return found


def _classified_columns(branch: PlacedBranch, sources: Iterable[Node]) -> dict[_ClassifiedColumn, set[str]]:
    """Those in or upstream of the tables that the branch takes values from, each with its labels."""
    graph, labels = branch.graph, defaultdict[_ClassifiedColumn, set[str]](set)
    pending = list(sources)
    seen, spellings = set(pending), dict[FoldedColumn, str]()

    def add(table: Node, column: str, label: str) -> None:
        labels[table, spellings.setdefault((table, column.casefold()), column)].add(label)

    while pending:
        node = pending.pop()
        for tag in tags_of(graph.records(node)) if node.type == "dataset" else ():
            if label := classifying_label(tag):
                add(node, tag["column"] or WHOLE_DATASET, label)
        new = {each.node for each in graph.edges_into(node)} - seen
        seen |= new
        pending += new
    for each in branch.proposal.labels:
        add(branch.node(each.table), each.column, each.label)
    return labels


def _carried(
    branch: PlacedBranch,
    origin: _ClassifiedColumn,
    live: _LiveFlows,
    uses: Mapping[Node, list[tuple[str, FoldedColumn, bool]]],
) -> Iterator[tuple[FoldedColumn, bool]]:
    """The branch's columns that the origin's values reach, and whether every way there masks them."""
    pending = [((origin[0], origin[1].casefold()), False)]
    for (table, column), reached in live.items():
        # What the branch makes anew holds only what the branch puts there.
        is_remade = any(write.replaces and job.is_understood for job, write in branch.builders.get(table, ()))
        if column and not is_remade and not all(each.may_be_affected for each in reached):
            pending.append(((table, column), all(each.masked for each in reached)))
    masked: dict[FoldedColumn, bool] = {}
    while pending:
        (table, column), is_masked = pending.pop()
        for name, target, masks in uses.get(table, ()):
            if column in (name, WHOLE_DATASET) and masked.get(target) not in (False, is_masked or masks):
                masked[target] = is_masked or masks
                pending.append((target, masked[target]))
    return iter(masked.items())


def _is_new(live: _LiveFlows, column: FoldedColumn, table: TableComparison, is_masked: bool) -> bool:
    if reached := live.get(column):
        return not is_masked and all(each.masked for each in reached)
    # Past a job without column lineage, it may have been in any column that the table had.
    return (column[0], None) not in live or (table.is_listed and column[1] not in table.live)
