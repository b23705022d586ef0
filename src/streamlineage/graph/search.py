"""Finding datasets, jobs and runs."""

from collections.abc import Collection, Iterable, Iterator
from difflib import get_close_matches
from heapq import nlargest

from streamlineage.errors import StreamlineageError
from streamlineage.graph.facts import ended, governance, named, ownership, tags_of
from streamlineage.graph.lookup import AmbiguousNameError, UnknownNameError
from streamlineage.graph.model import Graph
from streamlineage.graph.parts import Node, NodeType
from streamlineage.graph.store import micros
from streamlineage.records.decoded import Record, Row, name_of
from streamlineage.records.keys import encode_key
from streamlineage.records.outcomes import outcome_of
from streamlineage.records.tags import TagFilter

RANKS = EXACT, IN_NAME, ELSEWHERE = range(3)
Field = tuple[str, str]
"""What kind of text it is, and the text."""


def require_namespace(namespace: str | None, known: Collection[str], of: str) -> None:
    """A slip in the namespace must not pass for an empty answer."""
    if namespace is not None and namespace not in known:
        close = get_close_matches(namespace, sorted(known))
        hint = f": did you mean {', '.join(close)}?" if close else ""
        raise StreamlineageError(f"there is no {of} in the namespace {namespace!r}{hint}")


def respelled(graph: Graph, text: str) -> str | None:
    """For a search that found nothing: the graph's name for what the text is another spelling of."""
    try:
        name = str(graph.find(text.strip()))
    except (UnknownNameError, AmbiguousNameError):
        return None
    return name if name != text else None


def search(
    graph: Graph,
    text: str,
    *,
    type: NodeType | None = None,
    namespace: str | None = None,
    tag: TagFilter | None = None,
    include_dropped: bool = False,
    exclude: Collection[str] = (),
    limit: int | None = None,
) -> list[Row]:
    """The nodes in which every word occurs, in any letter case. Exact names come first, then other names."""
    found, unlisted = [], graph.tidying().unlisted(exclude)
    namespace = namespace and graph.namespace(namespace)
    for node in *graph.datasets(include_dropped=include_dropped), *graph.jobs():
        if type not in (None, node.type) or unlisted.fits(node):
            continue
        names, records = graph.names(node), graph.records(node)
        if namespace not in (None, *(name.namespace for name in names)):
            continue
        if tag and not any(map(tag.matches, tags_of(records))):
            continue
        if match := matched(text, names, records):
            found.append((match[0], node, match[1]))
    if not found and (name := respelled(graph, text)):
        return search(
            graph,
            name,
            type=type,
            namespace=namespace,
            tag=tag,
            include_dropped=include_dropped,
            exclude=exclude,
            limit=limit,
        )
    return [
        named(node)
        | ownership(graph, node)
        | governance(graph.records(node))
        | ended(graph, node, graph.records(node))
        | {"matches": [{"field": field, "text": said} for field, said in hits]}
        for _, node, hits in sorted(found)[:limit]
    ]


def matched(text: str, names: list[Node], records: list[Row]) -> tuple[int, list[Field]] | None:
    """If every word occurs in a node: its rank, and the fields other than its own name in which they were found."""
    fields = list(fields_of(names, records))
    hits = [next((field for field in fields if word in field[1].casefold()), None) for word in text.casefold().split()]
    if not all(hits):
        return None
    elsewhere = list(dict.fromkeys(hit for hit in hits if hit and hit != fields[0]))
    if any(text.strip().casefold() in (name.name.casefold(), str(name).casefold()) for name in names):
        return EXACT, elsewhere
    return ELSEWHERE if any(field != "alias" for field, _ in elsewhere) else IN_NAME, elsewhere


def fields_of(names: list[Node], records: list[Row]) -> Iterator[Field]:
    yield "name", str(names[0])
    yield from (("alias", str(name)) for name in names[1:])
    for record in records:
        columns = [*record.get("columns", ()), *record.get("column_notes", ())]
        yield from (("column", column["name"]) for column in columns)
        yield from (("owner", owner["name"]) for owner in record["owners"])
        yield from (("steward", steward) for steward in record.get("stewards", ()))
        yield from (
            ("term", term) for each in (record, *record.get("column_notes", ())) for term in each.get("terms", ())
        )
        yield from (("tag", f"{tag['key']}={tag['value']}") for tag in record["tags"])
        yield "status", record.get("status") or ""
        yield "description", record["description"] or ""
        yield from (("description", column["description"] or "") for column in columns)


def newest_runs(
    runs: Iterable[Record],
    limit: int,
    *,
    of: tuple[Graph, Node] | None = None,
    states: Collection[str] = (),
    outcomes: Collection[str] = (),
    since: str = "",
) -> list[Record]:
    """By their last events. `of` keeps a job's runs, or those that named a dataset by any name. Holds `limit` runs."""
    kept = (
        run
        for run in runs
        if (not states or run["state"] in states) and (not outcomes or outcome_of(run) in outcomes)
        if _last_event(run) >= since and (not of or concerns(run, *of))
    )
    return nlargest(limit, kept, key=lambda run: (_last_event(run), encode_key(*name_of(run["job"]), run["run_id"])))


def _last_event(run: Record) -> str:
    return str(run["timeline"][-1]["event_time"])


def concerns(run: Record, graph: Graph, node: Node) -> bool:
    if node.type == "job":
        return (run["job"]["namespace"], run["job"]["name"]) == (node.namespace, node.name)
    time = micros(_last_event(run))
    datasets = (graph.resolve("dataset", use["namespace"], use["name"], time) for use in run["inputs"] + run["outputs"])
    return any((each.namespace, each.name) == (node.namespace, node.name) for each in datasets)
