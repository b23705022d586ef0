"""Asks `late` of a read model in the notifier's own folder."""

from collections.abc import Iterable
from contextlib import closing
from pathlib import Path
from threading import Event

from streamlineage.decisions.late.answer import late
from streamlineage.decisions.late.delays import Loads
from streamlineage.errors import StreamlineageError
from streamlineage.graph.model import TOPICS, Graph
from streamlineage.graph.rules import ReaderRules
from streamlineage.health.status.processor import describe_processor, measure_processor
from streamlineage.kafka.meta import read_meta_if_allowed
from streamlineage.notify.lateness import LateLook
from streamlineage.readmodel.cache import discard, read_from_kafka
from streamlineage.readmodel.database import DamagedDatabaseError
from streamlineage.readmodel.reader import Reader
from streamlineage.records.decoded import Name
from streamlineage.records.times import format_time, now_micros
from streamlineage.settings import Settings


def look_for_late(settings: Settings, folder: Path, watched: Iterable[Name], stop: Event) -> LateLook:
    """It blocks. Raises StreamlineageError where nothing can be judged, and soon after `stop` is set."""

    def check_stop(_: int) -> None:
        if stop.is_set():
            raise StreamlineageError("the notifier is stopping")

    cluster, now = settings.cluster, now_micros()
    processor = measure_processor(cluster, settings.max_lag)
    if problem := describe_processor(processor):
        raise StreamlineageError(problem)
    rules = ReaderRules.of(settings.names, read_meta_if_allowed(cluster))
    try:
        with closing(read_from_kafka(cluster, [*TOPICS, "runs"], folder, check_stop)) as database:
            graph = Graph.over(Reader(database, database.writing), rules)
            causes, loads = late(graph, now, processor=processor)["rows"], Loads(graph, now)
            writes = {name: loads.of(graph.resolve("dataset", *name)).writes for name in watched}
    except DamagedDatabaseError as damage:
        discard(damage.database)
        raise
    return LateLook(now, causes, {name: format_time(own[-1].time) if own else None for name, own in writes.items()})
