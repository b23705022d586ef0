"""Works out from files of events the records that a subscriber would have received."""

import logging
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from streamlineage.processor.replay import Replay
from streamlineage.reading.files.event_files import EventFiles
from streamlineage.records.structs import DeadLetter
from streamlineage.settings import Settings

log = logging.getLogger(__name__)


def replayed_records(
    files: Iterable[str], topics: Sequence[str], settings: Settings | None
) -> Iterator[tuple[str, bytes, dict[str, Any]]]:
    """Yields the topic, key and value of each current record."""
    events = EventFiles(list(files))
    replay = Replay((settings or Settings()).with_backup_rules(events.rules), topics)
    for event in events:
        for output in replay.apply(event.payload, (event.file, 0, event.line)):
            if isinstance(output.value, DeadLetter):
                log.warning("%s:%d is left out: %s", event.file, event.line, output.value.message)
    for topic in topics:
        for key, record in replay.records(topic).items():
            yield topic, key, record
