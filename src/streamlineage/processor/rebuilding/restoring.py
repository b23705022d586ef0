"""Gives a prefix the rules of a backup that is about to be published into it."""

from streamlineage.errors import StreamlineageError
from streamlineage.kafka.history import writable_history
from streamlineage.kafka.meta import LAYOUT, read_meta, write_meta
from streamlineage.kafka.offsets import end_offsets
from streamlineage.kafka.topics import INPUT, ensure_topics
from streamlineage.processor.layout import encoders_of, layout_record, rules_of
from streamlineage.processor.rebuilding.switching import rebuild
from streamlineage.processor.recording import note_gaps
from streamlineage.records.keys import CHANGES
from streamlineage.settings import Settings


def adopt_rules(settings: Settings) -> None:
    """Gives the prefix the backup's rules, which `settings` has. Raises if it has other rules and any event."""
    _adopt(settings)
    if writable_history(settings):
        encode = encoders_of(settings, read_meta(settings.cluster)[LAYOUT])[CHANGES]
        note_gaps(settings, encode, is_recording=True, is_restoring=True)


def _adopt(settings: Settings) -> None:
    cluster = settings.cluster
    if not (recorded := read_meta(cluster).get(LAYOUT)):
        layout = layout_record(settings, ensure_topics(settings), {"avro_schemas": "newest"})
        write_meta(cluster, LAYOUT, layout)
        return
    live = rules_of(settings, recorded)
    if live and (live.graph_rules(), live.names.generation) == (settings.graph_rules(), settings.names.generation):
        return
    topic = cluster.topic(INPUT)
    if any(end_offsets(cluster, [(topic, number) for number in cluster.partitions(topic)]).values()):
        raise StreamlineageError(
            f"the graph under the prefix {settings.prefix} has other rules than the backup, so their names would not "
            "meet: restore it under a new --prefix, and change its rules there with `streamlineage rebuild`"
        )
    # Workers have started on the empty prefix. A rebuild makes them all change rules together.
    rebuild(settings, False, lambda doing, left: None, settings.names.generation)
