"""Which of the company's input topics one session reads."""

import logging
import time
from contextlib import suppress

from streamlineage.errors import StreamlineageError
from streamlineage.kafka.input_topics import add_input_topics, input_topics, why_missing
from streamlineage.kafka.meta import Meta
from streamlineage.settings import Settings

_LOOKING_SECONDS = 10

log = logging.getLogger(__name__)


class SessionInputs:
    """The input topics that exist, in `topics`. One that is missing does not hold up the others."""

    def __init__(self, settings: Settings) -> None:
        self._cluster = settings.cluster
        self._recorded = add_input_topics(settings)
        existing = self._cluster.partition_counts()
        self.topics = [name for name in self._recorded if name in existing]
        self._missing = [name for name in self._recorded if name not in existing]
        self._looked_at, self._has_returned = time.monotonic(), False
        if self.topics:
            log.info("also reading the input topics %s", ", ".join(self.topics))
        for name in self._missing:
            log.error("%s", why_missing(name))

    def is_outdated(self, meta: Meta | None) -> bool:
        """Whether a topic has been added or dropped, or a missing one is back. `meta` is None until it is known."""
        if self._missing and time.monotonic() - self._looked_at >= _LOOKING_SECONDS:
            self._looked_at = time.monotonic()
            with suppress(StreamlineageError):
                self._has_returned = not self._cluster.partition_counts().keys().isdisjoint(self._missing)
        return self._has_returned or (meta is not None and input_topics(meta) != self._recorded)
