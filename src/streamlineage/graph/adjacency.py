"""A node's neighbours, at a cost that does not grow with a hub's size unless all of them are wanted."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from heapq import nsmallest
from itertools import chain

from streamlineage.graph.identity import Identity, best_first
from streamlineage.graph.parts import Hop, Link, Node
from streamlineage.graph.spellings import Spellings
from streamlineage.graph.store import Store
from streamlineage.graph.vertices import Vertex

EXACT_UP_TO = 1000
_MOST_CITING = 200


class Adjacency:
    def __init__(self, store: Store, identity: Identity) -> None:
        self.store, self.identity = store, identity

    def links(self, name: Node, downstream: bool) -> dict[Vertex, Link]:
        """Under one name, unresolved. They are the store's own."""
        vertex = self.store.at(name)
        return vertex.out_of if downstream else vertex.into

    def count(self, node: Node, downstream: bool) -> int:
        """Past EXACT_UP_TO it counts edges under any of the names, which is more where two join the same nodes."""
        if self._is_simple(node):
            return len(self.links(node, downstream))
        found: set[Node] = set()
        for hop in self.hops(node, downstream):
            found.add(hop.node)
            if len(found) > EXACT_UP_TO:
                return sum(len(self.links(name, downstream)) for name in self.identity.history(node))
        return len(found)

    def hops(self, node: Node, downstream: bool) -> Iterator[Hop]:
        """Those of `Identity.hops`, one by one and in no order."""
        datasets_of = self.identity.datasets_of
        links = (link for name in self.identity.history(node) for link in self.links(name, downstream).values())
        if node.type == "job":
            return chain.from_iterable(map(datasets_of, links))
        if self._is_simple(node):
            return (Hop(link.job, link) for link in links)
        return (Hop(link.job, link, hop.superseded) for link in links for hop in datasets_of(link) if hop.node == node)

    def resolved(self, links: Iterable[Link]) -> list[Hop]:
        """Some of a job's edges, as `Identity.hops` has them."""
        return sorted(chain.from_iterable(map(self.identity.datasets_of, links)), key=best_first)

    def among(self, nodes: Collection[Node]) -> Iterator[Hop]:
        """Every edge with both ends among the nodes, seen from its job. Between two nodes, the best comes first."""
        datasets = (node for node in nodes if node.type == "dataset")
        names = {self.store.at(name) for node in datasets for name in self.identity.history(node)}
        for job in (node for node in nodes if node.type == "job"):
            for links in self.links(job, False), self.links(job, True):
                yield from (
                    hop for hop in self.resolved(map(links.__getitem__, links.keys() & names)) if hop.node in nodes
                )

    def page(self, node: Node, downstream: bool, text: str, after: Node | None, most: int) -> tuple[list[Hop], int]:
        """The next neighbours in order, of those with every word in their name, and how many have them in all."""
        best: dict[Node, Hop] = {}
        links = self.links(node, downstream)
        if is_simple := self._is_simple(node):
            found: Collection[Node] = [job.name for job in links]
        else:
            for hop in self.hops(node, downstream):
                if (known := best.setdefault(hop.node, hop)) is not hop and best_first(hop) < best_first(known):
                    best[hop.node] = hop
            found = best
        for word in set(text.casefold().split()):
            found = [each for each in found if word in f"{each.namespace}/{each.name}".casefold()]
        chosen = nsmallest(most, found if after is None else filter(after.__lt__, found))
        hops = [Hop(each, links[self.store.at(each)]) if is_simple else best[each] for each in chosen]
        return hops, len(found)

    def spellings(self) -> Spellings:
        return _HubSpellings(self.store, self.identity)

    def _is_simple(self, node: Node) -> bool:
        return node.type == "dataset" and self.identity.has_one_name(node)


class _HubSpellings(Spellings):
    """Takes the columns that a hub's readers cite from the store's tally, and visits no reader."""

    def _sources(self, dataset: Node) -> Iterator[Sequence[str]]:
        names = list(map(self._store.at, self._identity.history(dataset)))
        if sum(len(name.cited_by) + len(name.into) for name in names) <= _MOST_CITING:
            yield from super()._sources(dataset)
            return
        yield self._schema(dataset)
        if sum(len(name.into) for name in names) <= _MOST_CITING:
            for write in self._identity.hops(dataset, downstream=False):
                yield sorted(self._store.lineage(write.node, write.edge.dataset))
        yield sorted({column for name in names for column in name.columns})
