from types import SimpleNamespace
from unittest.mock import MagicMock

import pytest
from quixstreams.exceptions import QuixException

from streamlineage.processor.backends.quix import QuixBackend


def poll_one_record(restoring):
    """Kafka cannot be made to deliver from a paused partition, so the consumer is a stand-in."""
    message = MagicMock(**{"error.return_value": None, "topic.return_value": "t", "timestamp.return_value": (1, 0)})
    consumer = MagicMock(**{"poll.side_effect": [message, None]})
    backend = SimpleNamespace(_sender=MagicMock(), _consumer=consumer, _read={"t": "by-job"}, restoring=restoring)
    return QuixBackend.poll(backend, 10)[0]


def test_a_record_that_comes_before_its_state_is_restored_never_reaches_the_loop():
    assert len(poll_one_record(restoring=False)) == 1
    with pytest.raises(QuixException, match="before their state was restored"):
        poll_one_record(restoring=True)
