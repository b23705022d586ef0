from datetime import datetime

import pytest

from streamlineage.errors import StreamlineageError
from streamlineage.health.jobs.choosing import find_job, silent_jobs
from streamlineage.health.jobs.summaries import summarise_jobs
from streamlineage.reading.naming.names import Names, NameSettings
from streamlineage.records.times import to_micros
from tests.support.events import at, complete, fail, job_event, retirement, start
from tests.support.installation import replayed

NAMES = Names(NameSettings())


def jobs_of(events, **settings):
    graph = replayed(events, **settings)
    return summarise_jobs(graph["edges"].values(), (), graph["runs"].values())


def micros(minute):
    return to_micros(datetime.fromisoformat(at(minute)))


def test_any_newer_sign_of_life_spares_a_job():
    old = [complete("old", 0, job=job, inputs=["a"]) for job in ("gone", "failing", "running", "declared", "retired")]
    newer = [fail("new", 20, job="failing"), start("new", 20, job="running")]
    newer += [job_event(20, job="declared", outputs=["b"]), retirement(1, job="retired")]
    jobs = jobs_of([*old, *newer, job_event(0, job="only declared", inputs=["a"]), complete("dag", 0, job="dag")])
    assert silent_jobs(jobs, micros(10), None) == [("sched", "gone"), ("sched", "only declared")]
    assert silent_jobs(jobs, micros(10), "other") == []


def test_a_name_must_fit_exactly_one_job():
    jobs = jobs_of([complete("r", job="orders", namespace=namespace) for namespace in ("dev", "prod")])
    assert find_job(jobs, "orders.build.run", "dev", NAMES) == find_job(jobs, "dev/orders", None, NAMES)
    with pytest.raises(StreamlineageError, match="several jobs: dev/orders, prod/orders"):
        find_job(jobs, "orders", None, NAMES)
    with pytest.raises(StreamlineageError, match=r"no job ordres; did you mean dev/orders, prod/orders\?"):
        find_job(jobs, "ordres", None, NAMES)
