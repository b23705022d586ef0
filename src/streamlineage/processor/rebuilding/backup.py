"""A backup: all that decides a live graph, as the lines of a file of events."""

from collections.abc import Iterator

from streamlineage.errors import StreamlineageError
from streamlineage.kafka.meta import LAYOUT, is_half_reset, read_meta
from streamlineage.processor.layout import REBUILD, check_unchanged, rules_of
from streamlineage.processor.rebuilding.incremental import ShowStep
from streamlineage.processor.rebuilding.scratch import Scratch, dump_state
from streamlineage.processor.rebuilding.snapshot import take_snapshot
from streamlineage.reading.files.backups import BackupRules, backup_lines
from streamlineage.records.times import now_micros
from streamlineage.settings import Settings


def back_up(given: Settings, all_runs: bool, progress: ShowStep) -> Iterator[bytes]:
    """Yields the lines of a backup of the live graph, without line ends."""
    recorded = read_meta(given.cluster).get(LAYOUT)
    if not recorded:
        raise StreamlineageError(
            f"there is no graph under the prefix {given.prefix} at {given.brokers}: check --prefix"
        )
    if is_half_reset(recorded):
        raise StreamlineageError(f"a rebuild has begun and not ended, so there is no graph to back up: {REBUILD}")
    if (settings := rules_of(given, recorded)) is None:
        raise StreamlineageError(
            "Kafka does not have this graph's rules yet, and these settings are not they: "
            "give the --config of the workers that built it"
        )
    check_unchanged(settings, recorded["topics"])
    with Scratch() as scratch:
        local = take_snapshot(settings, scratch, progress).processor
        if read_meta(given.cluster)[LAYOUT].get("epoch") != recorded.get("epoch"):
            raise StreamlineageError("the graph was rebuilt while its state was being read: run this again")
        rules = BackupRules(settings.graph_rules(), settings.names.generation)
        yield from backup_lines(rules, dump_state(local.states, settings.kept_micros, all_runs), now_micros())
