"""Where do copies of this personal data live?"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import get_args

from streamlineage.decisions import blind_spots
from streamlineage.decisions.activity import Activity
from streamlineage.decisions.results import (
    Answer,
    BlindSpot,
    CopiesSubject,
    Copy,
    CopyRelation,
    TaggedColumn,
    blind_spot,
    blind_spot_at,
)
from streamlineage.elements.parts import Node
from streamlineage.graph.adjacency import Adjacency
from streamlineage.graph.descriptions import is_test, owned, tags_of
from streamlineage.graph.model import Graph
from streamlineage.graph.results import ColumnRef, Reached
from streamlineage.records.decoded import Record, Row, name_of
from streamlineage.records.tags import TagFilter
from streamlineage.rules.events.columns import WHOLE_DATASET

_RELATIONS = get_args(CopyRelation)


def copies(graph: Graph, tag: TagFilter, *, activity: Activity | None = None) -> Answer[CopiesSubject, Copy]:
    """Returns a row for each tagged column, each column that one flows to, and each job that may copy one."""
    tags, displaced = {}, set()
    for dataset in graph.datasets(include_dropped=True):
        records = graph.records(dataset)
        tags[dataset] = tags_of(records)
        if _has_lost_a_name(graph, dataset, records):
            displaced.add(dataset)
    tagged = {
        (dataset, found["column"] or WHOLE_DATASET) for dataset in tags for found in tags[dataset] if tag.matches(found)
    }
    flows: dict[ColumnRef, list[Reached]] = {place: [] for place in tagged}
    sources: defaultdict[ColumnRef, list[TaggedColumn]] = defaultdict(list)
    results = []
    for dataset, column in sorted(tagged):
        reached = graph.downstream(dataset, column=column, include_dropped=True, include_collapsed=True)
        results += reached
        for each in reached:
            if each.type == "dataset" or not (graph.edges_from(each.node) or is_test(graph, each.node)):
                flows.setdefault((each.node, each.column), []).append(each)
                sources[each.node, each.column].append(
                    TaggedColumn(type="dataset", namespace=dataset.namespace, name=dataset.name, column=column)
                )
    dropped = {node for node, _ in flows if node.until or graph.is_dropped(node)}
    rows = [
        _row(graph, place, reached, place in tagged, sources[place])
        for place, reached in flows.items()
        if place[0] not in dropped
    ]
    rows.sort(key=lambda row: (_RELATIONS.index(row["relation"]), row["namespace"], row["name"], row["column"] or ""))
    datasets = {node for node, _ in flows if node.type == "dataset"} - dropped
    spots = [
        *_untagged(tag, tags, bool(tagged)),
        *blind_spots.missing_column_lineage(graph, results),
        *blind_spot_at(
            "dropped", "These held copies until they were dropped, and backups may still", map(str, dropped)
        ),
        *blind_spot_at(
            "reused_names",
            "These had a name that another dataset has now, and may have lost the tags and sources known under it",
            map(str, displaced - datasets),
        ),
        *blind_spots.weak_edges(results),
        *blind_spots.former_readers(graph, datasets),
        *blind_spots.other_spellings(graph, datasets),
        *blind_spots.unreported_readers(graph, datasets),
        *blind_spots.job_gaps(graph, (each.node for each in results), activity),
        *blind_spots.ignored_jobs(graph, (each.node for each in results)),
        *blind_spots.silent_jobs(activity),
    ]
    sources_without_tags = (
        each
        for each in tags
        if not (tags[each] or Adjacency(graph.identity).count(each, False) or graph.is_dropped(each))
    )
    spots += blind_spot_at("untagged_sources", "These sources have no tags at all", map(str, sources_without_tags))
    spots += blind_spot("earlier_copies", "Copies made along edges that have since gone are not listed")
    return {"subject": {"tag": str(tag)}, "rows": rows, "blind_spots": spots}


def _row(graph: Graph, place: ColumnRef, reached: Sequence[Reached], tagged: bool, sources: list[TaggedColumn]) -> Copy:
    relation: CopyRelation
    sure = [each for each in reached if not each.may_be_affected]
    if tagged:
        relation = "tagged"
    elif any(each.transformation != "INDIRECT" for each in sure):
        relation = "copy"
    else:
        # Where the value may arrive through a gap, that matters more than a filter that surely uses it.
        relation = "influenced" if sure and all(each.transformation == "INDIRECT" for each in reached) else "possible"
    carried = [each for each in reached if each.transformation != "INDIRECT"]
    maskings = {each.masked for each in carried or reached}
    masked = False if False in maskings else True if maskings == {True} else None
    return {**owned(graph, place[0]), "column": place[1], "relation": relation, "masked": masked, "sources": sources}


def _has_lost_a_name(graph: Graph, dataset: Node, records: Iterable[Record]) -> bool:
    """Whether another dataset has taken one of its former names, and with that the records under the name."""
    former = (alias for record in records for alias in record["aliases"] if alias["renamed_at"])
    is_taken = any(graph.resolve("dataset", *name_of(alias)) != dataset for alias in former)
    return is_taken and not graph.is_dropped(dataset)


def _untagged(tag: TagFilter, tags: dict[Node, list[Row]], found_any: bool) -> list[BlindSpot]:
    if found_any:
        return []
    used = [f"{found['key']}={found['value']}" for each in tags.values() for found in each]
    said = blind_spot_at("no_such_tag", f"Nothing has the tag {tag}. The tags in use are", used)
    return said or blind_spot("no_such_tag", "No dataset has any tag")
