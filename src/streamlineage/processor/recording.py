"""Records history: encodes the changes that the rules find, and tells readers where some are missing."""

import logging
from collections.abc import Callable, Iterable, Iterator
from functools import cache

from streamlineage.kafka.meta import read_meta, write_meta
from streamlineage.kafka.offsets import end_offsets
from streamlineage.kafka.publish import Publisher
from streamlineage.kafka.topics import META
from streamlineage.records.changes import Changed, start_change
from streamlineage.records.codecs import Encoder
from streamlineage.records.keys import CHANGES, HISTORY_OFF
from streamlineage.records.outputs import Output
from streamlineage.records.structs import Cause
from streamlineage.records.times import format_time, now_micros
from streamlineage.settings import Settings

CauseOf = Callable[[int], Cause]
"""Returns the cause of a change, given its `place`."""

_WHOLE_BYTES = 64 * 1024 * 1024
"""Once one event's changes have taken this much, the rest are cut, so that they still fit in one transaction."""

log = logging.getLogger(__name__)


def change_records(
    changes: Iterable[Changed], cause_of: CauseOf, encode: Encoder, limit: int
) -> Iterator[tuple[Output, bytes]]:
    """Yields the records of one event's changes, each encoded. None is too large, since history must cost no event."""
    cause_of, room = cache(cause_of), _WHOLE_BYTES
    for change in changes:
        for is_cut in (False, True) if room > 0 else (True,):
            output = change.published(cause_of(change.place), is_cut)
            assert output.value is not None
            if len(value := encode(output.value)) + len(output.key) <= limit:
                room -= len(value)
                yield output, value
                break
        else:
            log.warning("history lacks a change whose names alone are too long for a record: %.200r", change.key)


def note_gaps(settings: Settings, encode: Encoder, is_recording: bool, is_restoring: bool = False) -> None:
    """Tells readers what history lacks. Call it before the graph is written to.

    While Kafka refuses the changes topic, the meta topic says so. Where the graph has changed without the topic's
    knowing, or a backup is about to fill it, a `start` record says so.
    """
    cluster = settings.cluster
    was_off = HISTORY_OFF in read_meta(cluster)
    if not is_recording:
        if not was_off:
            write_meta(cluster, HISTORY_OFF, {"since": format_time(now_micros())})
    elif is_restoring or was_off or _graph_is_older(settings):
        start, name = start_change("restore" if is_restoring else "unknown", now_micros()), cluster.topic(CHANGES)
        assert start.value is not None
        with Publisher(cluster) as publisher:
            publisher.send(name, encode(start.value), name, key=start.key, partition=0)
        if was_off:
            with Publisher(cluster) as publisher:
                publisher.send(cluster.topic(META), None, cluster.topic(META), key=HISTORY_OFF)


def _graph_is_older(settings: Settings) -> bool:
    """Whether there are edges, and there has never been a change. Edges are asked first, as a worker may be writing."""
    cluster = settings.cluster
    edges = cluster.topic("edges")
    has_edges = any(end_offsets(cluster, [(edges, number) for number in cluster.partitions(edges)]).values())
    return has_edges and not any(end_offsets(cluster, [(cluster.topic(CHANGES), 0)]).values())
