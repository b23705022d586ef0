"""What to do about a dead letter, by its reason."""

from streamlineage.processor.failures import FAILURES_IN_A_ROW

ADVICE = {
    "not-json": "the record is empty, or is not JSON in UTF-8. Mend the sender; a retry would fail again.",
    "invalid-event": "the field that the message names is missing or wrong. Mend the sender, and send the event anew.",
    "future-event": "its time is over 24 hours after its record's. Mend the sender's clock. "
    "--retry takes it once its time is less than a day away.",
    "too-large": "it is past the limit that the message names. If that is in bytes and a topic's max.message.bytes "
    "set it, raise that, restart the workers and --retry, which also supplies a part that was left out. "
    "Otherwise have the sender split the event.",
    "internal-error": "streamlineage failed on it, and the worker's log has the traceback. Upgrade or roll back before "
    f"you --retry: {FAILURES_IN_A_ROW} such failures in a row stop a worker.",
}
