import random
from collections import Counter
from datetime import timedelta

import pytest
from msgspec import convert

from streamlineage.health.status.completeness import RunProgress, classify, completeness, count_runs
from streamlineage.readmodel.database import Database
from streamlineage.readmodel.reader import Reader
from streamlineage.readmodel.records import change_of
from streamlineage.readmodel.writer import Writer
from streamlineage.records.keys import encode_key
from streamlineage.records.structs import Run
from streamlineage.records.times import HOUR_MICROS, MICROSECOND, format_time
from tests.decisions.test_outcomes import run as run_record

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
def test_the_counts_equal_classifying_each_run_at_every_boundary(seed):
    chance, writer, runs, whole = random.Random(seed), Writer(Database()), {}, run_record("r", 0)

    def some_time():
        return chance.randrange(12) * HOUR_MICROS // 2 + chance.choice([0, 0, 1])

    for _ in range(200):
        namespace, run_id = key = chance.choice("ab"), str(chance.randrange(20))
        runs[key] = whole | {"job": {"namespace": namespace, "name": "j"}, "run_id": run_id}
        runs[key] |= {"observed_time": format_time(some_time()), "streaming": chance.random() < 0.4}
        runs[key] |= {"started_at": None} if chance.random() < 0.4 else {}
        runs[key] |= {"outcomes": [], "outcome": None} if chance.random() < 0.4 else {}
        if chance.random() < 0.3:
            del runs[key]
        writer.write([change_of("runs", encode_key(namespace, "j", run_id), runs.get(key))])
        now, since, timeout = some_time(), some_time(), some_time() * MICROSECOND
        expected = {}
        for (namespace, _), record in runs.items():
            if (run := RunProgress.of(convert(record, Run))).time >= since:
                expected.setdefault(namespace, Counter())[classify(run, now, timeout)] += 1
        assert count_runs(Reader(writer.database, writer.database.writing), now, since, timeout) == expected
