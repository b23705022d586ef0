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
        self._masked: set[ColumnRef] = set()
        self._is_start_masked = False
        for walk in walks:
            if not walk.downstream:
                self._masked = _masked_by_then(walk)
                self._is_start_masked = self._masked.issuperset(walk.starts)

    def of(self, reached: Reached, downstream: bool) -> Masking:
        if downstream:
            is_masked = reached.masked or (self._is_start_masked and not reached.may_be_affected)
        else:
            is_masked = (reached.node, reached.column) in self._masked
        return "masked" if is_masked else "unknown" if reached.masked is None else "clear"


def _masked_by_then(upstream: ColumnWalk) -> set[ColumnRef]:
    """The columns into which every step that carries a value masks it, or comes from such a column."""
    unmasking: dict[ColumnRef, set[ColumnRef]] = {}
    for step in upstream.steps:
        transformation, masked, _ = summed_up(step.qualities)
        if transformation != "INDIRECT" and step.target[0] not in upstream.cuts:
            unmasking.setdefault(step.target, set()).update([] if masked else [step.source])
    onward = defaultdict(list)
    for target, sources in unmasking.items():
        for source in sources:
            onward[source].append(target)
    found = [target for target, sources in unmasking.items() if not sources]
    for source in found:
        for target in onward[source]:
            unmasking[target].remove(source)
            found += [] if unmasking[target] else [target]
    return set(found)
