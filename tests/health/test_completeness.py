import random
from collections import Counter
from datetime import timedelta

import pytest

from streamlineage.health.status.completeness import RunProgress, RunTally, classify, completeness

TIMEOUT = timedelta(microseconds=10)


@pytest.mark.parametrize(
    ("run", "expected"),
    [
        (RunProgress(0, started=True, ended=True, streaming=False), "whole"),
        (RunProgress(0, started=False, ended=True, streaming=False), "no_start"),
        (RunProgress(90, started=True, ended=False, streaming=False), "open"),
        (RunProgress(89, started=True, ended=False, streaming=False), "no_end"),
        (RunProgress(0, started=True, ended=False, streaming=True), "open"),
    ],
)
def test_a_runs_class(run, expected):
    assert classify(run, 100, TIMEOUT) == expected


def test_open_runs_are_not_judged():
    assert completeness(Counter(open=3)) is None
    assert completeness(Counter(whole=2, no_start=1, no_end=1, open=9)) == 0.5


@pytest.mark.parametrize("seed", range(5))
def test_the_tally_equals_classifying_each_run_at_every_boundary(seed):
    chance, tally, runs = random.Random(seed), RunTally(), []
    for _ in range(400):
        if runs and chance.random() < 0.4:
            tally.remove(*runs.pop(chance.randrange(len(runs))))
        else:
            runs.append(
                (chance.choice("ab"), RunProgress(chance.randrange(30), *(chance.random() < 0.4 for _ in range(3))))
            )
            tally.add(*runs[-1])
        now, since, timeout = chance.randrange(35), chance.randrange(30), timedelta(microseconds=chance.randrange(20))
        expected = {namespace: Counter() for namespace, _ in runs}
        for namespace, run in runs:
            expected[namespace][classify(run, now, timeout)] += run.time >= since
        assert tally.counts(now, since, timeout) == expected
