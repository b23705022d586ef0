"""Joins the edges and column steps on both sides of the nodes that a picture leaves out."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence

from streamlineage.elements.parts import Neighbour, Node
from streamlineage.elements.qualities import joined
from streamlineage.graph.column_neighbourhood import ColumnStep
from streamlineage.rules.events.columns import WHOLE_DATASET

Ends = tuple[Node, Node]
"""A source and a target."""


def bridged_edges(edges: Mapping[Ends, Neighbour], hidden: Collection[Node]) -> dict[Ends, Neighbour]:
    """The edges between the other nodes. One that leads through hidden nodes has the evidence of its last step."""
    onward = defaultdict(list)
    for (source, target), neighbour in sorted(edges.items(), key=lambda each: each[0]):
        onward[source].append((target, neighbour))
    found = {ends: neighbour for ends, neighbour in edges.items() if not (ends[0] in hidden or ends[1] in hidden)}
    for source in [node for node in onward if node not in hidden]:
        pending, seen = [each for each in onward[source] if each[0] in hidden], set[Ends]()
        for node, entry in pending:
            for target, neighbour in onward.get(node, ()):
                if (node, target) in seen or (node.type == "job" and not entry.edge.feeds(neighbour.edge)):
                    continue
                seen.add((node, target))
                if target in hidden:
                    pending.append((target, neighbour))
                elif target != source:
                    found.setdefault((source, target), neighbour)
    return found


def bridged_steps(steps: Sequence[ColumnStep], hidden: Collection[Node]) -> Iterator[ColumnStep]:
    """The steps between the other datasets. One that leads through hidden datasets names its last job."""
    onward = defaultdict(list)
    for step in steps:
        onward[step.source[0]].append(step)
    pending = [step for step in steps if step.source[0] not in hidden]
    seen = set(pending)
    for step in pending:
        dataset, column = step.target
        if dataset not in hidden:
            yield step
            continue
        for following in onward.get(dataset, ()):
            if column in (None, WHOLE_DATASET) or following.source[1] in (None, WHOLE_DATASET, column):
                longer = following._replace(source=step.source, qualities=joined(step.qualities, following.qualities))
                if longer not in seen:
                    seen.add(longer)
                    pending.append(longer)
