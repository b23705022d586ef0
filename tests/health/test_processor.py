from datetime import timedelta

import pytest

from streamlineage.health.status.processor import describe_processor, processor_health


@pytest.mark.parametrize(
    ("workers", "waited", "problem"),
    [
        (1, 300, ""),
        (2, 360, "the workers are behind: an event has waited 6m to be processed"),
        (0, 0, "no worker is running"),
        (0, 5, "no worker is running, and an event has waited 5s to be processed"),
    ],
)
def test_the_processor_is_well_while_a_worker_runs_and_no_event_waits_too_long(workers, waited, problem):
    assert describe_processor(processor_health(workers, waited, timedelta(minutes=5))) == problem
