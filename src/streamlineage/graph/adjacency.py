"""A node's neighbours, at a cost that does not grow with a hub's size unless all of them are wanted."""

from collections.abc import Collection, Iterator
from heapq import nsmallest
from itertools import chain

from streamlineage.elements.parts import Neighbour, Node
from streamlineage.graph.identity import Identity, best_first
from streamlineage.readmodel.folding import folded
from streamlineage.readmodel.reader import first_jobs_among
from streamlineage.records.decoded import Name

EXACT_UP_TO = 1000


class Adjacency:
    """Counts and pages of a node's neighbours, with their names joined."""

    def __init__(self, identity: Identity) -> None:
        self.identity, self._reader = identity, identity.reader

    def count(self, node: Node, downstream: bool) -> int:
        """How many neighbours it has on a side.

        Past EXACT_UP_TO it counts the edges under all its names, which is more where two join the same nodes.
        """
        if self._is_simple(node):
            return self._reader.degree(node, downstream)
        edges = sum(self._reader.degree(name, downstream) for name in self.identity.history(node))
        found: set[Node] = set()
        for neighbour in (
            self.identity.neighbours(node, downstream) if edges <= EXACT_UP_TO else self.neighbours(node, downstream)
        ):
            found.add(neighbour.node)
            if len(found) > EXACT_UP_TO:
                return edges
        return len(found)

    def prefetch(self, nodes: Collection[Node], downstream: bool, most: int) -> None:
        """Reads in a few queries how many neighbours the nodes have, and the edges of those with at most `most`."""
        reader = self._reader
        reader.prefetch_degrees(nodes, downstream)
        reader.prefetch_edges([node for node in nodes if reader.degree(node, downstream) <= most], downstream)

    def neighbours(self, node: Node, downstream: bool) -> Iterator[Neighbour]:
        """Yields a node's neighbours on one side in no order, for a caller that may stop early."""
        datasets_of, names = self.identity.datasets_of, self.identity.history(node)
        edges = (neighbour.edge for name in names for neighbour in self._reader.iterate_edges(name, downstream))
        if node.type == "job":
            return chain.from_iterable(map(datasets_of, edges))
        return (
            Neighbour(edge.job, edge, neighbour.superseded)
            for edge in edges
            for neighbour in datasets_of(edge)
            if neighbour.node == node
        )

    def among(self, nodes: Collection[Node]) -> Iterator[Neighbour]:
        """Every edge with both ends among the nodes, seen from its job. Between two nodes, the best comes first."""
        jobs = [node for node in nodes if node.type == "job"]
        for downstream in False, True:
            self._reader.prefetch_edges(jobs, downstream)
        for job in jobs:
            for downstream in False, True:
                yield from (
                    neighbour for neighbour in self.identity.neighbours(job, downstream) if neighbour.node in nodes
                )

    def page(
        self, node: Node, downstream: bool, text: str, after: Node | None, most: int
    ) -> tuple[list[Neighbour], int]:
        """The next neighbours in order, of those with every word in their name, and how many have them in all."""
        words, reader = set(folded(text).split()), self._reader
        if self._is_simple(node):
            if words:
                names = _with_words(reader.neighbour_names(node, downstream), words)
                jobs, total = first_jobs_among(names, after, most), len(names)
            else:
                jobs, total = reader.first_jobs(node, downstream, after, most), reader.degree(node, downstream)
            return [self._stored(node, job, downstream) for job in jobs], total
        best: dict[Node, Neighbour] = {}
        for neighbour in self.neighbours(node, downstream):
            known = best.setdefault(neighbour.node, neighbour)
            if known is not neighbour and best_first(neighbour) < best_first(known):
                best[neighbour.node] = neighbour
        fitting = set(_with_words([(each.namespace, each.name) for each in best], words))
        found = [each for each in best if (each.namespace, each.name) in fitting]
        chosen = nsmallest(most, found if after is None else filter(after.__lt__, found))
        return [best[each] for each in chosen], len(found)

    def _stored(self, dataset: Node, job: Node, downstream: bool) -> Neighbour:
        edge = self._reader.edge(dataset, job) if downstream else self._reader.edge(job, dataset)
        assert edge
        return Neighbour(job, edge)

    def _is_simple(self, node: Node) -> bool:
        return node.type == "dataset" and self.identity.has_one_name(node)


def _with_words(names: list[Name], words: Collection[str]) -> list[Name]:
    for word in words:
        names = [name for name in names if word in folded("/".join(name))]
    return names
