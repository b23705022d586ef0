"""Finding datasets and jobs by any of their words."""

from collections.abc import Collection, Iterable, Iterator
from difflib import get_close_matches
from itertools import islice
from typing import NamedTuple

from streamlineage.access.mentions import MASK
from streamlineage.elements.parts import Node, NodeType
from streamlineage.errors import StreamlineageError
from streamlineage.graph.descriptions import ownership, tags_of
from streamlineage.graph.lookup import meanings
from streamlineage.graph.model import Graph
from streamlineage.graph.pipelines import members
from streamlineage.readmodel.folding import folded
from streamlineage.readmodel.search_index import SearchField, Term, searchable_fields
from streamlineage.records.decoded import Row
from streamlineage.records.tags import TagFilter

RANKS = EXACT, IN_NAME, ELSEWHERE = range(3)
_PREFETCHED = 64


class Filters(NamedTuple):
    """What a search is confined to."""

    type: NodeType | None = None
    namespace: str | None = None
    tag: TagFilter | None = None
    owner: str | None = None
    """The whole name of a steward, or of an owner, who may be inherited."""
    include_dropped: bool = False
    exclude: Collection[str] = ()
    among: Collection[Node] | None = None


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
    """The nodes in which every word occurs, as `folded` compares them. Exact names come first, then other names.

    `after` is the rank and the node of the last hit on the page before. The search index must be up to date.
    """
    filters = filters._replace(namespace=filters.namespace and graph.namespace(filters.namespace))
    if filters.owner and filters.among is None:
        filters = filters._replace(among=_may_be_owned(graph, filters.owner))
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
    texts = [folded(said) for _, said in fields[: len(names)]]
    texts += [folded(said.replace(mask, " ")) for _, said in fields[len(names) :]]
    found = [next((at for at, said in enumerate(texts) if word in said), -1) for word in folded(text).split()]
    if -1 in found or not _passes(graph, node, names, records, filters):
        return None
    if filters.owner:
        people = [*ownership(graph, node)["owners"], *(said for kind, said in fields if kind == "steward")]
        if folded(filters.owner) not in (folded(each.replace(mask, " ")) for each in people):
            return None
    elsewhere = list(dict.fromkeys(fields[at] for at in found if at))
    if any(folded(text.strip()) in (folded(name.name), folded(str(name))) for name in names):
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


def _may_be_owned(graph: Graph, owner: str) -> set[Node]:
    """The nodes that may name this owner, and all that could inherit from those."""
    terms = [Term(word, ("words",)) for word in folded(owner).split()]
    found = set(map(graph.identity.resolve, graph.reader.candidates(terms)))
    found.update(*[members(graph, node) for node in found])
    return found.union(*[[write.node for write in graph.edges_from(job)] for job in found if job.type == "job"])


def _hits(graph: Graph, text: str, filters: Filters, after: tuple[int, Node] | None) -> Iterator[Hit]:
    words = set(folded(text).split())
    always = [Term(folded(f"\n{filters.namespace}/"), ("names",))] if filters.namespace else []
    always += [Term(word, ("words",)) for word in folded(" ".join(filter(None, filters.tag or ()))).split()]
    terms = {
        EXACT: [Term(folded(text.strip()) + "\n", ("names",))],
        IN_NAME: [Term(word, ("names",)) for word in words],
        ELSEWHERE: [Term(word, ("names", "words") if len(words) > 1 else ("words",)) for word in words],
    }
    for rank in RANKS if words else [IN_NAME]:
        if after is None or rank >= after[0]:
            start = after[1] if after and after[0] == rank else None
            nodes: Iterable[Node] = graph.reader.candidates([*terms[rank], *always], filters.type, start)
            if (among := filters.among) is not None:
                in_order = (node for node in sorted(among) if start is None or node > start)
                nodes = filter(among.__contains__, nodes) if words else in_order
            likely = (node for node in nodes if _may_rank(graph, node, rank, text, words))
            while page := list(islice(likely, _PREFETCHED)):
                graph.reader.prefetch_descriptions(page)
                hits = (judged(graph, node, text, filters) for node in page)
                yield from (hit for hit in hits if hit and hit.rank == rank)


def _may_rank(graph: Graph, node: Node, rank: int, text: str, words: Collection[str]) -> bool:
    """Whether a node may have this rank, judged by its names, so that most need no record read."""
    whole = folded(str(node))
    if rank == ELSEWHERE:
        return not all(word in whole for word in words)
    return rank == IN_NAME or folded(text.strip()) in (whole, folded(node.name)) or len(graph.names(node)) > 1
