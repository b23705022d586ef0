"""Traces that look runs up in the read model's indexes, against ones that go through every run."""

import random
from itertools import product

import pytest

from streamlineage.decisions.history import History, _tie_break
from streamlineage.decisions.trace import trace
from streamlineage.errors import StreamlineageError
from streamlineage.reading.parsing.times import read_time
from streamlineage.readmodel.records import UseFlag, UseKind
from streamlineage.records.times import micros
from tests.support.events import WAREHOUSE, at, complete, dataset_event, described, run_event, start
from tests.support.models import graph_holding, topics_of

TABLES = "abcde"


class WholeHistory(History):
    """Holds every run, and uses no index or shortcut."""

    def __init__(self, reader):
        super().__init__(reader)
        self._every = [self._run(number) for _, number in reader.runs_by_end(None)]
        self._every += {run for name in TABLES for run in self._renames_to((WAREHOUSE, name)) if not run.job}

    def _using(self, name, kind, since=-1e30, until=1e30, *, newest_first=False, version=None, flag=None, run_id=None):
        def time_of(run):
            return micros(run.available if kind is UseKind.WRITE else run.began)

        def counts(run):
            use = self.use_of(run.inputs if kind is UseKind.READ else run.outputs, name)
            if not use or (kind is not UseKind.READ and bool(run.available) != (kind is UseKind.WRITE)):
                return False
            if flag is UseFlag.RENAME and not self.use_of((o for o in run.outputs if o.operation == "RENAME"), name):
                return False
            return version in (None, use.version) and run_id in (None, run.run_id) and since <= time_of(run) <= until

        found = sorted(filter(counts, self._every), key=lambda run: (time_of(run), _tie_break(run)))
        return iter(found[::-1] if newest_first else found)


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
def test_it_gives_the_traces_of_the_whole_history(seed):
    dice = random.Random(seed)
    reader = graph_holding(**topics_of(tangled_events(dice))).reader
    whole = WholeHistory(reader)
    for name, forward, depth in product(TABLES, (False, True), (1, None)):
        for start_from in {}, {"at": read_time(at(dice.randrange(45)))}, {"run_id": f"r{dice.randrange(70)}"}:
            question = {"forward": forward, "depth": depth, **start_from}
            assert outcome(History(reader), name, question) == outcome(whole, name, question), (name, question)


def test_it_fetches_what_the_trace_shows_and_refuses_what_would_be_too_much():
    events = [complete(f"r{n}", 2 * n, job="one", inputs=["a"], outputs=["b"]) for n in range(150)]
    events += [complete(f"r{n}", 2 * n + 1, job="two", inputs=["b"], outputs=["c"]) for n in range(150)]
    reader = graph_holding(**topics_of(events)).reader

    def runs(name, **question):
        rows = trace(History(reader, most_fetched=30), (WAREHOUSE, name), **question)["rows"]
        return [row["run"] and row["run"]["run_id"] for row in rows]

    assert runs("c", at=read_time(at(101))) == ["r50", "r50", None]
    assert runs("b", at=read_time(at(101)), forward=True) == ["r50", "r50"]
    with pytest.raises(StreamlineageError, match="too many runs"):
        runs("a", forward=True)
