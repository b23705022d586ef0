"""Finding datasets and jobs by any of their words."""

from collections.abc import Collection, Iterator
from difflib import get_close_matches
from itertools import islice
from typing import NamedTuple

from streamlineage.access.mentions import MASK
from streamlineage.elements.parts import Node, NodeType
from streamlineage.errors import StreamlineageError
from streamlineage.graph.descriptions import tags_of
from streamlineage.graph.lookup import meanings
from streamlineage.graph.model import Graph
from streamlineage.readmodel.search_index import SearchField, Term, searchable_fields
from streamlineage.records.decoded import Row
from streamlineage.records.tags import TagFilter

RANKS = EXACT, IN_NAME, ELSEWHERE = range(3)


class Filters(NamedTuple):
    """What a search is confined to."""

    type: NodeType | None = None
    namespace: str | None = None
    tag: TagFilter | None = None
    owner: str | None = None
    """The whole name of one of a node's own owners or stewards."""
    include_dropped: bool = False
    exclude: Collection[str] = ()


_NO_FILTERS = Filters()


class Hit(NamedTuple):
    rank: int
    node: Node
    matches: list[SearchField]
    """Where the words were found, other than in its own name."""


def search(
    graph: Graph,
    text: str,
    filters: Filters = _NO_FILTERS,
    limit: int | None = None,
    after: tuple[int, Node] | None = None,
) -> list[Hit]:
    """The nodes in which every word occurs, in any letter case. Exact names come first, then other names.

    `after` is the rank and the node of the last hit on the page before. The search index must be up to date.
    """
    filters = filters._replace(namespace=filters.namespace and graph.namespace(filters.namespace))
    if hits := list(islice(_hits(graph, text, filters, after), limit)):
        return hits
    # The text may be another spelling of a name.
    meant = [str(node) for node in meanings(graph.identity, text.strip(), None, None, graph.rules.spelling)]
    return list(islice(_hits(graph, meant[0], filters, after), limit)) if len(meant) == 1 and meant != [text] else []


def require_namespace(namespace: str | None, known: Collection[str], of: str) -> None:
    """Raises if the namespace is none of the known ones, so that a slip does not pass for an empty answer."""
    if namespace is not None and namespace not in known:
        close = get_close_matches(namespace, sorted(known))
        hint = f": did you mean {', '.join(close)}?" if close else ""
        raise StreamlineageError(f"there is no {of} in the namespace {namespace!r}{hint}")


def judged(graph: Graph, node: Node, text: str, filters: Filters) -> Hit | None:
    """The node as a hit, if it is one. This goes by its records alone, and needs no index."""
    identity = graph.identity
    if identity.resolve(node) != node or not identity.knows(node) or graph.rules.unlisted(filters.exclude).fits(node):
        return None
    names, records = graph.names(node), graph.records(node)
    fields = [("name", str(node)), *(("alias", str(name)) for name in names[1:])]
    fields += [field for record in records for field in searchable_fields(record)]
    # What stands in for a masked word must not match, or a hit would tell what the index holds in its place.
    mask = " " if graph.reader.grants.is_unrestricted else MASK
    texts = [said.casefold() for _, said in fields[: len(names)]]
    texts += [said.replace(mask, " ").casefold() for _, said in fields[len(names) :]]
    found = [next((at for at, said in enumerate(texts) if word in said), -1) for word in text.casefold().split()]
    if -1 in found or not _passes(graph, node, names, records, filters):
        return None
    if filters.owner and not any(
        kind in ("owner", "steward") and said == filters.owner.casefold()
        for (kind, _), said in zip(fields, texts, strict=True)
    ):
        return None
    elsewhere = list(dict.fromkeys(fields[at] for at in found if at))
    if any(text.strip().casefold() in (name.name.casefold(), str(name).casefold()) for name in names):
        return Hit(EXACT, node, elsewhere)
    return Hit(ELSEWHERE if any(kind != "alias" for kind, _ in elsewhere) else IN_NAME, node, elsewhere)


def _passes(graph: Graph, node: Node, names: list[Node], records: list[Row], filters: Filters) -> bool:
    if filters.type not in (None, node.type) or (graph.is_dropped(node) and not filters.include_dropped):
        return False
    if filters.namespace and all(name.namespace != filters.namespace for name in names):
        return False
    if filters.tag and not graph.reader.grants.is_unrestricted and MASK in str(filters.tag):
        return False
    return not filters.tag or any(map(filters.tag.matches, tags_of(records)))


def _hits(graph: Graph, text: str, filters: Filters, after: tuple[int, Node] | None) -> Iterator[Hit]:
    words = set(text.casefold().split())
    always = [Term(f"\n{filters.namespace}/".casefold(), ("names",))] if filters.namespace else []
    asked = " ".join(filter(None, [*(filters.tag or ()), filters.owner]))
    always += [Term(word, ("words",)) for word in asked.casefold().split()]
    terms = {
        EXACT: [Term(text.strip().casefold() + "\n", ("names",))],
        IN_NAME: [Term(word, ("names",)) for word in words],
        ELSEWHERE: [Term(word, ("names", "words") if len(words) > 1 else ("words",)) for word in words],
    }
    for rank in RANKS if words else [IN_NAME]:
        if after is None or rank >= after[0]:
            start = after[1] if after and after[0] == rank else None
            for node in graph.reader.candidates([*terms[rank], *always], filters.type, start):
                if _may_rank(graph, node, rank, text, words) and (hit := judged(graph, node, text, filters)):
                    yield from [hit] if hit.rank == rank else []


def _may_rank(graph: Graph, node: Node, rank: int, text: str, words: Collection[str]) -> bool:
    """Whether a node may have this rank, judged by its names, so that most need no record read."""
    whole = str(node).casefold()
    if rank == ELSEWHERE:
        return not all(word in whole for word in words)
    return rank == IN_NAME or text.strip().casefold() in (whole, node.name.casefold()) or len(graph.names(node)) > 1
