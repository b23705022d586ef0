"""Ways to name and compare published records."""

import json

from tests.support.events import JOB, SCHEDULER, WAREHOUSE


def without_observed_time(value):
    """Drops, at any depth, the one field that depends on the processor's clock."""
    if isinstance(value, dict):
        return {name: without_observed_time(part) for name, part in value.items() if name != "observed_time"}
    if isinstance(value, list):
        return [without_observed_time(part) for part in value]
    return value


def key(*parts):
    return json.dumps(parts, separators=(",", ":"), ensure_ascii=False).encode()


def read_key(dataset, job=JOB):
    return key("dataset", WAREHOUSE, dataset, "job", SCHEDULER, job)


def write_key(dataset, job=JOB):
    return key("job", SCHEDULER, job, "dataset", WAREHOUSE, dataset)


def run_key(run_id, job=JOB):
    return key(SCHEDULER, job, run_id)


def column_key(dataset, column, job=JOB):
    return key(SCHEDULER, job, WAREHOUSE, dataset, column)
