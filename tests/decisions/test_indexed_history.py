"""The history that fetches from the run index, against the one that holds every run."""

import random
from datetime import timedelta
from itertools import product

import orjson
import pytest
from streamlineage.decisions.indexed_history import IndexedHistory
from streamlineage.health.run_index import RunIndex

from streamlineage.decisions import indexed_history
from streamlineage.decisions.history import History
from streamlineage.decisions.naming import Naming
from streamlineage.decisions.trace import trace
from streamlineage.errors import StreamlineageError
from streamlineage.kafka.follow import Received
from streamlineage.kafka.topics import FoundTopic
from streamlineage.processor.replay import Replay
from streamlineage.reading.parsing.times import read_time
from streamlineage.settings import Settings
from tests.support.events import WAREHOUSE, at, complete, dataset_event, described, encode, run_event, start

TABLES = "abcde"


def indexed(events, path):
    replay = Replay(Settings())
    for event in events:
        replay.apply(encode(event))
    index = RunIndex(path, timedelta(days=1))
    index.begin(FoundTopic("id", 1, {}), {})
    runs = replay.records("runs")
    index.apply([Received("runs", 0, 0, key, orjson.dumps(run), None, 0) for key, run in runs.items()], {})
    return list(replay.records("datasets").values()), index


def tangled_events(dice):
    """Few names and few minutes, so that runs tie and overlap."""

    def sometimes(chance, value):
        return value if dice.random() < chance else None

    def table(written):
        name, other = dice.sample(TABLES, 2)
        return described(
            name,
            version=sometimes(0.25, dice.choice(["latest", "1", "2"])),
            checks=sometimes(0.1, [(f"check{dice.randrange(9)}", None, False)]),
            links=sometimes(0.005, [(WAREHOUSE, other)]),
            renamed_from=sometimes(0.04 * written, other),
        )

    for number in range(70):
        began, job = dice.randrange(40), {"job": f"job{dice.randrange(4)}", "processing": sometimes(0.06, "STREAMING")}
        uses = {side: [table(side == "outputs") for _ in range(dice.randrange(3))] for side in ("inputs", "outputs")}
        if dice.random() < 0.85:
            yield start(f"r{number}", began, **job)
        ending = dice.choice(["COMPLETE"] * 4 + ["FAIL", "FAIL", "RUNNING"])
        yield run_event(ending, f"r{number}", began + dice.randrange(5), **job, **uses)
    yield dataset_event(described("a", operation="DROP"), dice.randrange(40))
    yield dataset_event(described("b", renamed_from="c"), dice.randrange(40))


def outcome(history, name, question):
    try:
        return trace(history, (WAREHOUSE, name), **question)
    except StreamlineageError as refusal:
        return str(refusal).partition(";")[0]


@pytest.mark.parametrize("seed", range(4))
def test_it_gives_the_traces_of_the_whole_history(seed, tmp_path):
    dice = random.Random(seed)
    datasets, index = indexed(tangled_events(dice), tmp_path)
    whole, naming = History(datasets, index.runs()), Naming(datasets)
    for name, forward, depth in product(TABLES, (False, True), (1, None)):
        for start_from in {}, {"at": read_time(at(dice.randrange(45)))}, {"run_id": f"r{dice.randrange(70)}"}:
            question = {"forward": forward, "depth": depth, **start_from}
            fetching = IndexedHistory(naming, index, whole.earliest)
            assert outcome(fetching, name, question) == outcome(whole, name, question), (name, question)
    index.close()


def test_it_fetches_what_the_trace_shows_and_refuses_what_would_be_too_much(tmp_path, monkeypatch):
    events = [complete(f"r{n}", 2 * n, job="one", inputs=["a"], outputs=["b"]) for n in range(150)]
    events += [complete(f"r{n}", 2 * n + 1, job="two", inputs=["b"], outputs=["c"]) for n in range(150)]
    datasets, index = indexed(events, tmp_path)
    monkeypatch.setattr(indexed_history, "MOST_FETCHED", 30)

    def runs(name, **question):
        rows = trace(IndexedHistory(Naming(datasets), index, None), (WAREHOUSE, name), **question)["rows"]
        return [row["run"] and row["run"]["run_id"] for row in rows]

    assert runs("c", at=read_time(at(101))) == ["r50", "r50", None]
    assert runs("b", at=read_time(at(101)), forward=True) == ["r50", "r50"]
    with pytest.raises(StreamlineageError, match="too many runs"):
        runs("a", forward=True)
    index.close()
