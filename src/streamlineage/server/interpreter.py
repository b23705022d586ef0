"""Keeps Python itself from stalling requests: with a large graph, its defaults cost seconds."""

import gc
import sys
from collections.abc import Callable

_SWITCH_SECONDS = 0.0005
_GROWTH = 10_000
_FULL_COLLECTION_EVERY = 1000
"""In collections of the middle generation. At the default of 10, a survey's own tables are walked again and again."""


def shorten_pauses() -> None:
    # A request gives up the GIL dozens of times, and by default waits 5 ms for each while another thread works.
    sys.setswitchinterval(_SWITCH_SECONDS)
    gc.set_threshold(*gc.get_threshold()[:2], _FULL_COLLECTION_EVERY)


class Freezer:
    """A full collection stops every thread while it walks the graph, which has no cycles. So we exempt the graph.

    What is frozen is still freed when its last reference goes.
    """

    def __init__(self, size: Callable[[], int]) -> None:
        self._size = size
        self._frozen_at = -_GROWTH

    def freeze_growth(self) -> None:
        if abs((size := self._size()) - self._frozen_at) >= _GROWTH:
            gc.collect(1)  # Garbage cycles are young, and a full collection would walk a survey that is under way.
            gc.freeze()
            self._frozen_at = size
