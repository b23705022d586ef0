"""Whether each column on a followed column's way holds the value masked or in the clear.

A walk says whether the way between two columns masks. Upstream that is a fact about the way, and the column at its far
end is the clear one.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import Literal

from streamlineage.elements.qualities import summed_up
from streamlineage.graph.column_neighbourhood import ColumnWalk
from streamlineage.graph.results import ColumnRef, Reached

Masking = Literal["masked", "clear", "unknown"]


class Maskings:
    def __init__(self, walks: Iterable[ColumnWalk]) -> None:
        self._upstream: dict[ColumnRef, Masking] = {}
        self.start: Masking = "clear"
        """Of the followed column itself."""
        for walk in walks:
            if not walk.downstream:
                self._upstream = _maskings_by_then(walk)
                starts = {self._upstream[start] for start in walk.starts}
                self.start = "masked" if starts == {"masked"} else "clear" if "clear" in starts else "unknown"

    def of(self, reached: Reached, downstream: bool) -> Masking:
        if not downstream:
            return self._upstream.get((reached.node, reached.column), "unknown")
        if reached.masked or (self.start == "masked" and not reached.may_be_affected):
            return "masked"
        return "unknown" if reached.masked is None else self.start


def _maskings_by_then(upstream: ColumnWalk) -> dict[ColumnRef, Masking]:
    """Of each column of the walk. One into which no step carries a value is clear, unless the walk was cut short there.

    Any other is masked if every such step masks, or comes from a masked column. It is clear if one step is reported not
    to mask, and comes from a clear column.
    """
    cut = {each.node for each in upstream.neighbours if each.edge.kind == "write" and each.edge.job in upstream.cuts}
    cut.update(upstream.cuts)
    unmasking: dict[ColumnRef, set[ColumnRef]] = {}
    plain = defaultdict(list)
    for step in upstream.steps:
        transformation, masked, _ = summed_up(step.qualities)
        if transformation != "INDIRECT" and step.target[0] not in cut:
            unmasking.setdefault(step.target, set()).update([] if masked else [step.source])
            if masked is False:
                plain[step.source].append(step.target)
    columns = [*upstream.starts, *(step.source for step in upstream.steps)]
    maskings: dict[ColumnRef, Masking] = dict.fromkeys(columns, "unknown")
    clear = [each for each in maskings if each[1] and each[0] not in cut and each not in unmasking]
    for source in clear:
        maskings[source] = "clear"
        clear += plain.pop(source, ())
    for column in _masked(unmasking):
        maskings[column] = "masked"
    return maskings


def _masked(unmasking: dict[ColumnRef, set[ColumnRef]]) -> list[ColumnRef]:
    """`unmasking` has, for each column, the sources that may reach it unmasked. It is used up."""
    onward = defaultdict(list)
    for target, sources in unmasking.items():
        for source in sources:
            onward[source].append(target)
    found = [target for target, sources in unmasking.items() if not sources]
    for source in found:
        for target in onward[source]:
            unmasking[target].remove(source)
            found += [] if unmasking[target] else [target]
    return found
