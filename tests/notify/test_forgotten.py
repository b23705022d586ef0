"""The tombstone of a dataset that was dropped long ago is no news, and neither is the return of its record."""

from datetime import datetime

import pytest

from streamlineage.notify.config import Rule
from tests.notify.deciding import Deciding
from tests.rules.driving import Driver
from tests.rules.test_forgetting import TMP, temporary
from tests.support.events import at, complete

DROPPED = int(datetime.fromisoformat(at(10)).timestamp())
LATER = DROPPED + 100_000
OF_DATASETS = [Rule(on=["dataset.dropped", "schema.changed"], to="all")]
LATE_READ = complete("late", 5, job="report", inputs=["tmp"])


def hear(notifier, outputs, time):
    for output in outputs:
        if output.topic in ("datasets", "edges"):
            notifier.record(output.topic, output.key, output.decoded(), time, output.change)


@pytest.mark.parametrize("settles_first", [True, False])
def test_a_drop_is_told_once(store, settles_first):
    notifier, driver = Deciding(store, OF_DATASETS), Driver(*temporary())
    hear(notifier, driver.log, DROPPED)
    told = notifier.types(DROPPED + 100) if settles_first else []
    hear(notifier, driver.outlast_retention(), LATER)
    assert TMP not in driver.topics["datasets"]
    assert told + notifier.types(LATER + 100) == ["dataset.dropped"]
    notifier.restart()
    hear(notifier, driver.send(LATE_READ), LATER + 200)
    assert notifier.types(LATER + 1000) == []


def test_a_notifier_that_started_after_the_tombstone_does_not_take_an_old_drop_for_news(store):
    notifier, driver = Deciding(store, OF_DATASETS), Driver(*temporary())
    driver.outlast_retention()
    hear(notifier, driver.send(LATE_READ), LATER)
    assert driver.topics["datasets"][TMP]["lifecycle"] == "dropped"
    assert notifier.types(LATER + 1000) == []


def test_a_table_that_is_first_seen_just_after_its_drop_is_told(store):
    notifier = Deciding(store, OF_DATASETS)
    hear(notifier, Driver().batch(temporary()), DROPPED + 1)
    assert notifier.types(LATER) == ["dataset.dropped"]
