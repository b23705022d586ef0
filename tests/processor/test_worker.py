import pytest

from streamlineage.errors import StreamlineageError
from streamlineage.processor.backends.quix import PartitionsLostError
from streamlineage.processor.worker import _passing_cause, _underlying


def tripped_over(cause):
    """What the client raises when it runs a second callback after one has raised."""
    error = SystemError("<class 'logging.LogRecord'> returned a result with an exception set")
    error.__cause__ = cause
    return error


@pytest.mark.parametrize("cause", [PartitionsLostError("lost"), None])
def test_a_callback_that_trips_over_a_passing_failure_does_not_end_the_worker(cause):
    assert _passing_cause(_underlying(tripped_over(cause))) == "kafka"


def test_nor_does_it_hide_one_that_a_person_must_mend():
    with pytest.raises(StreamlineageError, match="was deleted"):
        _passing_cause(_underlying(tripped_over(StreamlineageError("the topic was deleted"))))
