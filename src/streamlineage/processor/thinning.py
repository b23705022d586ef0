"""Leaves out records of the edges topic that only cite a newer run, as `refresh_every` asks."""

from datetime import timedelta

from msgspec.structs import replace

from streamlineage.records.outputs import Output
from streamlineage.records.structs import Edge
from streamlineage.records.times import MICROSECOND, micros
from streamlineage.rules.storage.entries import encode

_EDGES_REMEMBERED = 500_000


class Thinner:
    """Lets through one such record for each edge and period of event time.

    It knows only what it has seen itself, so forgetting is always safe: the edge's next record is then published.
    """

    def __init__(self, period: timedelta) -> None:
        self._period = period // MICROSECOND
        self._published: dict[int, tuple[int, int]] = {}
        """By the hash of an edge's key: a hash of its period and all that must not differ, and its newest time."""

    def forget(self) -> None:
        """Call it whenever records may have been lost, or another worker may have published some."""
        self._published.clear()

    def leaves_out(self, output: Output) -> bool:
        """Whether a record of the edges topic need not be published. It must be asked about every one, in order."""
        edge, key = output.value, hash(output.key)
        known = self._published.pop(key, None)
        if not (isinstance(edge, Edge) and edge.observed):
            return False
        time, lasting = micros(edge.observed.event_time), replace(edge.observed, run_id="", event_time="")
        lasting.observed_time = ""
        digest = hash((output.key, time // self._period, encode((lasting, edge.declared))))
        if len(self._published) >= _EDGES_REMEMBERED:
            self.forget()
        self._published[key] = digest, time
        # An edge that falls back to an older run is always published, since the newer one has stopped counting.
        return known is not None and known[0] == digest and time > known[1]
