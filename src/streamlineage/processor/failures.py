"""Turns an event that a stage cannot take into a dead letter, or stops the worker if the fault is ours."""

import logging
from collections import defaultdict

from streamlineage.errors import StreamlineageError
from streamlineage.kafka.offsets import RecordSource
from streamlineage.reading.problems import Reason, UnreadableError
from streamlineage.reading.secrets import masked
from streamlineage.records.keys import encode_key
from streamlineage.records.outputs import Output
from streamlineage.records.structs import DeadLetter
from streamlineage.records.times import format_time
from streamlineage.rules.limits import TooLargeError

FAILURES_IN_A_ROW = 10
_PAYLOAD_CHARACTERS = 1000

log = logging.getLogger(__name__)


class BrokenBuildError(StreamlineageError):
    """Event after event fails for a reason that is ours."""


class Failures:
    """Makes dead letters, and counts the unexpected failures in a row."""

    def __init__(self) -> None:
        self.in_a_row: dict[str, set[object]] = defaultdict(set)
        """What has failed unexpectedly since each stage last succeeded. A stage clears its own set."""

    def dead_letter(
        self,
        stage: str,
        culprit: object,
        error: Exception,
        source: RecordSource,
        payload: bytes,
        now: int,
        missing: str = "",
    ) -> Output:
        """Returns the dead letter for a failure, or raises if the fault is not the event's.

        `missing` names what is left out, if that is not the whole event.
        """
        reason, message = self._judge(stage, culprit, error, source)
        record = DeadLetter(
            reason=reason,
            message=masked(f"{message}; {missing}" if missing else message, _PAYLOAD_CHARACTERS),
            topic=source[0],
            partition=source[1],
            offset=source[2],
            payload=masked(payload[:_PAYLOAD_CHARACTERS].decode(errors="replace"), _PAYLOAD_CHARACTERS),
            observed_time=format_time(now),
        )
        return Output("dead-letters", encode_key(*source), record)

    def _judge(self, stage: str, culprit: object, error: Exception, source: RecordSource) -> tuple[Reason, str]:
        if isinstance(error, UnreadableError):
            return error.reason, str(error)
        if isinstance(error, TooLargeError):
            return "too-large", str(error)
        if isinstance(error, StreamlineageError):
            # Damaged or unreadable state is no fault of the event's.
            raise error
        where = "{}[{}] at offset {}".format(*source)
        log.error("unexpected failure on the event from %s", where, exc_info=error)
        self.in_a_row[stage].add(culprit)
        if len(self.in_a_row[stage]) >= FAILURES_IN_A_ROW:
            raise BrokenBuildError(
                f"{FAILURES_IN_A_ROW} events in a row failed unexpectedly, the last from {where}: stopping rather than "
                "making dead letters of them all; roll back the last change, and report the traceback above"
            ) from error
        return "internal-error", f"streamlineage failed on this event with {type(error).__name__}; see the worker's log"
