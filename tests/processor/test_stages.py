import json

import pytest

from streamlineage.errors import UnknownFormatError
from streamlineage.processor import stages as module
from streamlineage.processor.failures import FAILURES_IN_A_ROW, BrokenBuildError
from streamlineage.processor.forwarding import unpacked
from streamlineage.processor.stages import Stages
from streamlineage.reading.events import EventReader
from streamlineage.records.times import now_micros
from streamlineage.settings import Settings
from tests.support.events import complete, encode, start
from tests.support.memory import InMemory

NOW = now_micros()


class Pipeline(InMemory):
    def send(self, *events):
        """One batch. Returns its dead letter, if there is one."""
        letters = [record.decoded() for record in self.process(events) if record.topic == "dead-letters"]
        assert len(letters) <= 1
        return letters[0] if letters else None


@pytest.fixture(params=[(EventReader, "read"), (module, "fold")], ids=["read", "fold"])
def pipeline(request, monkeypatch):
    """One stage has a bug, which strikes after it has done its work on any event that says "poison"."""
    real = getattr(*request.param)

    def with_a_bug(*arguments):
        result = real(*arguments)
        if "poison" in repr(arguments[:2]):
            raise ZeroDivisionError("hunter2")
        return result

    monkeypatch.setattr(*request.param, with_a_bug)
    return Pipeline()


def test_an_unexpected_exception_is_a_dead_letter_and_leaves_no_state(pipeline, caplog):
    letter = pipeline.send(complete("poison", inputs=["a"]))
    assert (letter["reason"], letter["partition"], letter["offset"]) == ("internal-error", 0, 0)
    assert "ZeroDivisionError" in letter["message"]
    assert "hunter2" not in json.dumps(letter)
    assert "Traceback" in caplog.text
    assert not pipeline.state


def test_the_other_events_of_its_run_go_through(pipeline):
    assert (
        pipeline.send(start("r1", inputs=["poison"]), complete("r1", 1, inputs=["fine"]))["reason"] == "internal-error"
    )
    state = b"".join(pipeline.state.values())
    assert b"fine" in state
    assert b"poison" not in state


def test_only_an_unbroken_streak_stops_the_worker(pipeline):
    for streak in range(2):
        assert pipeline.send(complete(f"good{streak}")) is None
        for n in range(FAILURES_IN_A_ROW - 1):
            assert pipeline.send(complete(f"poison{n}", job=f"job{n}"))["reason"] == "internal-error"
    with pytest.raises(BrokenBuildError, match=r"in a row failed unexpectedly, the last from events\[0\] at offset 20"):
        pipeline.send(complete("poison"))


def test_bad_input_makes_no_streak():
    pipeline = Pipeline()
    assert {pipeline.send({})["reason"] for _ in range(2 * FAILURES_IN_A_ROW)} == {"invalid-event"}


def test_state_in_an_unknown_format_is_no_fault_of_the_event():
    pipeline = Pipeline()
    pipeline.send(complete("r1", inputs=["a"]))
    pipeline.state.update({name: b"\x63" + value[1:] for name, value in pipeline.state.items()})
    with pytest.raises(UnknownFormatError, match="format 99"):
        pipeline.send(complete("r2", inputs=["a"]))


def test_an_observation_in_an_unknown_format_is_refused_by_name():
    stages = Stages(Settings())
    [record] = stages.read(encode(complete("r1")), NOW, ("events", 0, 0), NOW).forwarded
    with pytest.raises(UnknownFormatError, match="format 99"):
        unpacked(record.topic, record.key, b"\x63" + record.packed()[1:])


@pytest.mark.parametrize("pipeline", [(module, "fold")], indirect=True)
def test_one_bad_run_makes_no_streak(pipeline):
    assert all(pipeline.send(start("poison", minute)) for minute in range(2 * FAILURES_IN_A_ROW))
