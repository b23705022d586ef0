"""Keeps Python itself from stalling requests: with a large graph, its defaults cost seconds."""

import gc
import sys
from collections.abc import Callable

_SWITCH_SECONDS = 0.0005
_GROWTH = 10_000


def share_finely() -> None:
    """A request gives up the GIL dozens of times, and by default waits 5 ms for each while another thread works."""
    sys.setswitchinterval(_SWITCH_SECONDS)


class Freezer:
    """A full collection stops every thread while it walks the graph, which has no cycles. So we exempt the graph.

    What is frozen is still freed when its last reference goes.
    """

    def __init__(self, size: Callable[[], int]) -> None:
        self._size = size
        self._frozen_at = -_GROWTH

    def freeze_growth(self) -> None:
        if abs((size := self._size()) - self._frozen_at) >= _GROWTH:
            gc.collect()
            gc.freeze()
            self._frozen_at = size
