"""The published graph is a function of the set of events: the fold is held to a whole-set version of the rules."""

from datetime import timedelta

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from streamlineage.processor.forwarding import grouped
from streamlineage.processor.replay import Replay
from streamlineage.processor.stages import Stages
from streamlineage.records.models import MODELS
from streamlineage.records.times import now_micros
from streamlineage.settings import Settings
from tests.rules import naive
from tests.rules.histories import histories
from tests.support.bounds import TIMELINE_EARLIEST, TIMELINE_NEWEST, shrunk_bounds
from tests.support.events import encode
from tests.support.records import without_observed_time
from tests.support.sizes import sized

KEEP_MINUTES = st.sampled_from([0, 0, 1, 3])
seeded = settings(derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow])


def deliver(topics, output):
    """Applies one output as a subscriber would, and checks it against what the topic held."""
    if output.topic not in topics:
        return
    held = topics[output.topic].pop(output.key, None)
    if output.value is None:
        assert held is not None, "a tombstone for nothing"
        assert output.change == "removed"
        return
    assert MODELS[output.topic].model_validate(output.decoded()).model_dump(mode="json") == output.decoded()
    value = topics[output.topic][output.key] = without_observed_time(output.decoded())
    if output.topic == "runs":
        # Run records carry no `change` header.
        assert output.change is None
    else:
        assert output.change == ("added" if held is None else "updated")
        assert value != held, "published again unchanged"


def check_the_law(history, keep_minutes, **bounds):
    replay = Replay(Settings(keep_edges_for={"fan*": f"{keep_minutes}m"}))
    keep = {"fan": timedelta(minutes=keep_minutes), "load": timedelta(0)}
    topics = {"edges": {}, "columns": {}, "runs": {}}
    received = []
    for event in history:
        outputs = replay.apply(encode(event))
        if event in received:
            assert outputs == []
            continue
        received.append(event)
        assert len({(output.topic, output.key) for output in outputs}) == len(outputs), "a key published twice"
        for output in outputs:
            deliver(topics, output)
        assert topics == naive.records(received, keep.get, **bounds)

    for event in history:
        assert replay.apply(encode(event)) == []
    assert {topic: without_observed_time(replay.records(topic)) for topic in topics} == topics


@settings(seeded, max_examples=sized(60, full=300))
@given(histories(), KEEP_MINUTES)
@pytest.mark.sized
def test_after_each_event_the_topics_hold_what_the_set_so_far_gives(history, keep_minutes):
    check_the_law(history, keep_minutes)


@settings(seeded, max_examples=sized(20, full=100))
@given(histories(), KEEP_MINUTES)
@pytest.mark.sized
@pytest.mark.slow
def test_the_law_holds_past_every_bound(history, keep_minutes):
    with shrunk_bounds():
        check_the_law(history, keep_minutes, timeline=(TIMELINE_EARLIEST, TIMELINE_NEWEST))


@settings(seeded, max_examples=sized(50, full=150))
@given(histories(), KEEP_MINUTES, st.integers(2, 40))
@pytest.mark.sized
@pytest.mark.slow
def test_the_law_holds_for_any_batch_size(history, keep_minutes, size):
    stages, now = Stages(Settings(keep_edges_for=f"{keep_minutes}m")), now_micros()
    steps = [stages.read(encode(event), now, ("", 0, 0), now) for event in history]
    arrived = [record for step in steps for record in step.forwarded]
    topics, states = {"edges": {}, "columns": {}, "runs": {}}, {}
    for first in range(0, len(arrived), size):
        for group in grouped(arrived[first : first + size]):
            state = states.setdefault(group[0].key, {})
            step = stages.fold(group, state.get, now)
            state.update({name: value for name, (value, _) in step.writes.items()})
            for output, _ in step.records:
                deliver(topics, output)
    assert topics == naive.records(history, lambda job: timedelta(minutes=keep_minutes))
    assert stages.tally.outcomes.total() == len(history)
