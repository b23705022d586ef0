"""The subscriber's checks have to be able to fail."""

import orjson
import pytest

from streamlineage.kafka.follow import Received
from streamlineage.processor.replay import Replay
from streamlineage.settings import Settings
from tests.chaos.history import History
from tests.support.events import complete, dataset, encode, input_field, start


def copy(run_id, minute, source):
    output = dataset("b", columns={"id": [input_field(source, "id")]})
    return encode(complete(run_id, minute, inputs=[source], outputs=[output]))


BEGUN, FIRST, SECOND = encode(start("r1", 0)), copy("r1", 1, "old"), copy("r2", 2, "new")


def violations(topic, *lives):
    """Each life is a list of events, processed from empty state, as by a worker that has lost it."""
    history = History()
    for payloads in lives:
        replay = Replay(Settings())
        for output in (output for payload in payloads for output in replay.apply(payload) if output.topic == topic):
            value = output.value and orjson.dumps(output.decoded())
            history.add(Received(topic, 0, 0, output.key, value, output.change, 0))
    history.check_columns(Settings(), [FIRST, SECOND])
    return "\n".join(history.violations)


@pytest.mark.parametrize(
    ("topic", "first", "again", "complaint"),
    [
        ("runs", [BEGUN], [FIRST], "the timeline lost"),
        ("runs", [FIRST], [BEGUN], "the outcomes went from ['COMPLETE'] to []"),
        ("edges", [SECOND], [FIRST], "the cited run went back"),
        ("edges", [FIRST], [SECOND], "it is `added`, and the key was present"),
        ("edges", [FIRST, SECOND], [FIRST], "was withdrawn, and came back"),
        ("columns", [SECOND], [FIRST], "a mapping came after a newer one"),
    ],
)
def test_lost_state_is_noticed(topic, first, again, complaint):
    assert not violations(topic, first + again)
    assert complaint in violations(topic, first, again)


def test_a_dead_letter_may_come_only_once():
    assert not violations("dead-letters", [b"x", b"x"])
    assert "came twice" in violations("dead-letters", [b"x"], [b"x"])


@pytest.mark.parametrize(("outcome", "is_explained"), [("skipped", True), ("succeeded", False)])
def test_an_edge_may_fall_back_only_when_a_run_moved_no_data(outcome, is_explained):
    first, second = ({output.topic: output for output in Replay(Settings()).apply(each)} for each in (FIRST, SECOND))
    history = History()

    def add(output, **changes):
        history.add(Received(output.topic, 0, 0, output.key, orjson.dumps(output.decoded() | changes), None, 0))

    add(second["edges"])
    add(first["edges"])
    add(second["runs"], outcome=outcome)
    assert (not history.violations) == is_explained
