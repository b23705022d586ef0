"""What the graph says of one node: whom to ask about it, and when it was last used."""

from collections.abc import Iterable, Sequence
from typing import Any, Literal

from typing_extensions import TypedDict

from streamlineage.elements.parts import Neighbour, Node, NodeType
from streamlineage.graph.model import Graph
from streamlineage.records.decoded import Record, Row, check_label, has_failed
from streamlineage.records.times import format_time


class NameFields(TypedDict):
    namespace: str
    name: str


class NodeFields(NameFields):
    type: NodeType


class OwnerFields(TypedDict):
    owners: list[str]
    owners_from: Literal["own", "writer", "pipeline"] | None


class Owned(NodeFields, OwnerFields):
    """A dataset or job, and whom to ask about it."""


def owned(graph: Graph, node: Node) -> Owned:
    return {"type": node.type, "namespace": node.namespace, "name": node.name, **ownership(graph, node)}


def named(node: Node) -> Row:
    return {"type": node.type, "namespace": node.namespace, "name": node.name}


def untyped(node: Node) -> Row:
    """Its namespace and name alone."""
    return {"namespace": node.namespace, "name": node.name}


def ownership(graph: Graph, node: Node) -> OwnerFields:
    """Its own owners, else its writers', else their pipelines'. `owners_from` says which."""
    origin: Literal["own", "writer", "pipeline"] = "own"
    nodes, seen = [node], {node}
    while nodes:
        owners = {owner["name"] for each in nodes for record in graph.records(each) for owner in record["owners"]}
        if owners:
            return {"owners": sorted(owners), "owners_from": origin}
        if origin == "own" and node.type == "dataset":
            origin, nodes = "writer", [neighbour.node for neighbour in graph.edges_into(node)]
        else:
            seen.update(nodes)
            origin, nodes = "pipeline", [each for each in _pipelines(graph, nodes) if each not in seen]
    return {"owners": [], "owners_from": None}


def _pipelines(graph: Graph, jobs: Iterable[Node]) -> set[Node]:
    records = (record["pipeline"] for job in jobs for record in graph.records(job))
    return {Node("job", pipeline["namespace"], pipeline["name"]) for pipeline in records if pipeline}


def is_test(graph: Graph, job: Node) -> bool:
    return any((record["type"] or "").upper() == "TEST" for record in graph.records(job))


def ended(graph: Graph, node: Node, records: Iterable[Record]) -> Row:
    """Whether it is a dropped dataset, or a retired job."""
    return {"dropped": graph.is_dropped(node), "retired": any(record.get("retired") for record in records)}


def real_reads(graph: Graph, dataset: Node) -> list[Neighbour]:
    """Its reads, but not those of a test, nor of a job that reads the dataset only to write it again."""
    return [
        neighbour
        for neighbour in graph.edges_from(dataset)
        if not is_test(graph, neighbour.node)
        and {write.node for write in graph.edges_from(neighbour.node)} != {dataset}
    ]


def newest_evidence(neighbours: Iterable[Neighbour]) -> str | None:
    times = [neighbour.edge.event_time for neighbour in neighbours if neighbour.edge.event_time is not None]
    return format_time(max(times)) if times else None


def last_use(graph: Graph, node: Node) -> str | None:
    """When a dataset was last really read, or a job last ran, as far as the current edges prove."""
    is_job = node.type == "job"
    return newest_evidence([*graph.edges_into(node), *graph.edges_from(node)] if is_job else real_reads(graph, node))


def first(records: Iterable[Record], field: str) -> Any:
    """The field's value in the first of a node's records that has one."""
    return next((record[field] for record in records if record.get(field)), None)


def tags_of(records: Iterable[Record]) -> list[Row]:
    tags = {(tag.get("column") or "", tag["key"], tag["value"]) for record in records for tag in record["tags"]}
    return [{"key": key, "value": value, "column": column or None} for column, key, value in sorted(tags)]


def failed_checks(records: Iterable[Record]) -> list[str]:
    failed = (check for record in records for check in record.get("checks", ()) if has_failed(check))
    return sorted(set(map(check_label, failed)))


def governance(records: Sequence[Record]) -> Row:
    """The fields that people maintain: stewards, classifications, terms, status and access."""
    with_status: Record = next((record for record in records if record.get("status")), {})
    return {
        "stewards": _joined(records, "stewards"),
        "classifications": _joined(records, "classifications"),
        "terms": _joined(records, "terms"),
        "status": with_status.get("status"),
        "status_note": with_status.get("status_note"),
        "access": first(records, "access"),
    }


def _joined(records: Iterable[Record], field: str) -> list[str]:
    return sorted({each for record in records for each in record.get(field, ())})


def described_columns(names: list[str], records: Sequence[Record]) -> list[Row]:
    """The named columns, then those that only a note knows. A note fits its column in any letter case."""
    schema: list[Row] = next((record["columns"] for record in records if record["columns"]), [])
    declared = {column["name"]: column for column in schema}
    spellings = {name.casefold(): name for name in names} | {name: name for name in names}
    notes: dict[str, list[Record]] = {name: [] for name in names}
    for record in records:
        for note in record.get("column_notes", ()):
            name = spellings.get(note["name"]) or spellings.setdefault(note["name"].casefold(), note["name"])
            # A record has already weighed its own notes against its own schema.
            is_weighed = record["columns"] is schema and name in declared
            notes.setdefault(name, []).append({**note, "description": None} if is_weighed else note)
    return [
        {
            "name": name,
            "type": declared.get(name, {}).get("type"),
            "description": next(
                filter(None, (each.get("description") for each in [*own, declared.get(name, {})])), None
            ),
            "classifications": _joined(own, "classifications"),
            "terms": _joined(own, "terms"),
        }
        for name, own in notes.items()
    ]


def describe(graph: Graph, node: Node) -> Row:
    """All that is known of a node, under any of its names."""
    records = graph.records(node)

    def listed(neighbours: Iterable[Neighbour]) -> list[Row]:
        trusted = ((neighbour, *graph.confidence(neighbour)) for neighbour in neighbours)
        return [
            named(neighbour.node) | {"confidence": confidence, "reason": reason}
            for neighbour, confidence, reason in trusted
        ]

    described = named(node) | {"kind": first(records, "type"), "description": first(records, "description")}
    described |= ownership(graph, node)
    described |= {"tags": tags_of(records), "last_used": last_use(graph, node)}
    described |= governance(records)
    if node.type == "job":
        described |= {field: first(records, field) for field in ("integration", "pipeline", "code_location")}
        described |= {"retired": bool(first(records, "retired")), "gaps": first(records, "gaps") or []}
        described |= {"retractions": first(records, "retractions") or []}
    else:
        described |= {
            "other_names": [str(name) for name in graph.names(node)[1:]],
            "dropped": graph.is_dropped(node),
            "incarnation": first(records, "incarnation"),
            "expect_every": first(records, "expect_every"),
            "columns": described_columns(graph.columns(node), records),
            "checks": [check for record in records for check in record["checks"]],
        }
    return described | {
        "upstream": listed(graph.edges_into(node)),
        "downstream": listed(graph.edges_from(node)),
    }
