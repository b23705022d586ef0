"""The records of a large graph and its runs, as the processor would publish them. The same size gives the same graph.

It is made of *domains*. A domain's jobs each write one table from three earlier ones, so its first table reaches 10,000
nodes. One table in ten has a symlink, and one in a hundred is written under another name and then renamed. Every job
reports the lineage of one column, and those of domain 0 of all eight. A tenth of the edges lead from one hub.
"""

import random
from collections import defaultdict
from typing import NamedTuple
from uuid import UUID

from streamlineage.readmodel.records import key_of
from streamlineage.records.keys import encode_key
from streamlineage.records.times import format_time, now_micros

JOBS, READS, COLUMNS = 5_000, 3, 8
DOMAIN_EDGES = JOBS * (READS + 1)
WAREHOUSE, SCHEDULER = "postgres://warehouse.example.com:5432", "airflow"
HUB = "reference.calendar"
NOW = now_micros()

_PRODUCER = "https://github.com/apache/airflow/tree/providers-openlineage/2.20.3"
_RUN_SPAN_MICROS = 5 * 24 * 3600 * 1_000_000
_GOVERNANCE = {
    "description": None,
    "owners": [{"name": "team:analytics", "type": None}],
    **{field: [] for field in ("tags", "stewards", "classifications", "terms")},
    **dict.fromkeys(["status", "status_note", "access"]),
}


def table_name(domain, number):
    return f"analytics.domain_{domain:02}.table_{number:05}"


def job_name(domain, number):
    return f"pipeline_{domain:02}.build_table_{number:05}"


HELD_UP = 1000
FAILING = job_name(0, JOBS - HELD_UP)
"""Its last run fails, and the rest of its domain is then built from old data."""


class Job(NamedTuple):
    domain: int
    number: int
    reads: list[str]
    """Without the hub."""
    reads_hub: bool

    @property
    def name(self):
        return job_name(self.domain, self.number)

    @property
    def table(self):
        return table_name(self.domain, self.number)

    @property
    def written_as(self):
        return f"{self.table}_tmp" if self.number % 100 == 0 else self.table

    @property
    def inputs(self):
        return [*self.reads, HUB] if self.reads_hub else self.reads


class LargeGraph:
    def __init__(self, edges, runs=0):
        """It has about that many edges, and exactly that many runs."""
        self.domains, self.runs, chance = max(2, round(edges * 0.9 / DOMAIN_EDGES)), runs, random.Random(1)
        # A domain's first jobs have too few tables before them.
        missing = self.domains * sum(range(READS))
        self.hub_readers = min(edges // 10 + missing, self.domains * JOBS)
        at_hub = set(chance.sample(range(self.domains * JOBS), self.hub_readers))
        self.jobs = []
        for domain in range(self.domains):
            for before in range(JOBS):
                tables = before, *chance.sample(range(before), min(before, READS - 1))
                reads = [table_name(domain, each) for each in tables]
                self.jobs.append(Job(domain, before + 1, reads, len(self.jobs) in at_hub))
        self.edges = sum(len(job.inputs) + 1 for job in self.jobs)

    def neighbours(self):
        """By whether they are downstream, each name's neighbours."""
        found = {False: defaultdict(list), True: defaultdict(list)}
        for job in self.jobs:
            for source, target in *((read, job.name) for read in job.inputs), (job.name, job.table):
                found[True][source].append(target)
                found[False][target].append(source)
        return found

    def records(self):
        """Each topic, key and record. The runs come last, in order of time, and one in 50 lacks its START."""
        chance = random.Random(2)
        for domain in range(self.domains):
            yield dataset_record(table_name(domain, 0))
        for job in self.jobs:
            run = _observed(chance)
            yield from (edge_record("read", job.name, read, run) for read in job.inputs)
            yield edge_record("write", job.name, job.written_as, run)
            symlinks = [f"catalog.{job.table}"] if job.number % 10 == 0 else []
            yield dataset_record(job.table, symlinks, None if job.written_as == job.table else job.written_as)
            yield _job_record(job)
            yield from (_column_record(job, f"column_{each}") for each in range(1 if job.domain else COLUMNS))
        for number in range(self.runs):
            time = NOW - _RUN_SPAN_MICROS + number * _RUN_SPAN_MICROS // self.runs
            job = self.jobs[number % len(self.jobs)]
            fails = job.name == FAILING and number + len(self.jobs) >= self.runs
            yield _run_record(job, time, number % 50 > 0, chance, fails)


def edge_record(kind, job, table, observed=None):
    ends = [{"type": "dataset", **_table(table)}, {"type": "job", "namespace": SCHEDULER, "name": job}]
    source, target = ends if kind == "read" else reversed(ends)
    observed = observed or _observed(random)
    return _keyed("edges", {"kind": kind, "source": source, "target": target, "observed": observed, "declared": []})


def dataset_record(table, symlinks=(), former=None):
    aliases = [_table(name) | {"type": "TABLE", "renamed_at": None} for name in symlinks]
    if former:
        aliases.append(_table(former) | {"type": "RENAME", "renamed_at": format_time(NOW)})
    record = {
        **_table(table),
        **dict.fromkeys(["incarnation", "dropped_at", "renamed_to", "type"]),
        **_GOVERNANCE,
        "lifecycle": "active",
        "aliases": aliases,
        "columns": [{"name": f"column_{each}", "type": "varchar", "description": None} for each in range(COLUMNS)],
        "column_notes": [],
        "checks": [],
        "expect_every": None,
    }
    return _keyed("datasets", record)


def _keyed(topic, record):
    return topic, encode_key(*key_of(topic, record)), {"format_version": 1} | record


def _table(name):
    return {"namespace": WAREHOUSE, "name": name}


def _run_id(chance):
    return str(UUID(int=chance.getrandbits(128)))


def _observed(chance):
    return {
        "run_id": _run_id(chance),
        "event_time": format_time(NOW - chance.randrange(1, 86_400_000_000)),
        "observed_time": format_time(NOW),
        "producer": _PRODUCER,
        "spec_version": "2-0-2",
        "code_version": f"{chance.getrandbits(160):040x}",
        "job_type": "TASK",
        "conflicting_outcomes": False,
        **dict.fromkeys(["dataset_version", "operation", "fed_by"]),
    }


def _job_record(job):
    record = {
        "namespace": SCHEDULER,
        "name": job.name,
        "type": "TASK",
        "processing_type": "BATCH",
        "integration": "AIRFLOW",
        "pipeline": {"namespace": SCHEDULER, "name": job.name.partition(".")[0]},
        **_GOVERNANCE,
        **dict.fromkeys(["code_location", "retired_at"]),
        "retired": False,
        "gaps": [],
        "retractions": [],
    }
    return _keyed("jobs", record)


def _column_record(job, column):
    copied = {"transformations": [{"type": "DIRECT", "subtype": "IDENTITY", "masking": False}]}
    inputs = [_table(read) | {"column": column, **copied, "observed": True, "declared": []} for read in job.reads]
    names = {"job": {"namespace": SCHEDULER, "name": job.name}, "dataset": _table(job.written_as)}
    return _keyed("columns", names | {"column": column, "inputs": inputs})


def _run_record(job, time, has_start, chance, fails):
    began, ended = format_time(time - 100_000), format_time(time)
    plain = {"version": None, "row_count": None, "operation": None, "failed_checks": []}
    timeline = [{"event_time": began, "event_type": "START"}, {"event_time": ended, "event_type": "COMPLETE"}]
    record = {
        "job": {"namespace": SCHEDULER, "name": job.name},
        "run_id": _run_id(chance),
        "reported_job": job.name,
        "state": "COMPLETE",
        "outcome": "succeeded",
        "outcomes": ["COMPLETE"],
        "conflicting_outcomes": False,
        "streaming": False,
        "started_at": began if has_start else None,
        **dict.fromkeys(["ended_at", "evidence_time", "observed_time"], ended),
        **dict.fromkeys(["outcome_reason", "nominal_start_time", "parent", "root", "scheduler_run_id"]),
        **dict.fromkeys(["external_query_id", "error", "code_version"]),
        "tags": [],
        "inputs": [_table(read) | plain for read in job.inputs],
        "outputs": [_table(job.written_as) | plain],
        "producer": _PRODUCER,
        "job_type": "TASK",
        "timeline": timeline if has_start else timeline[1:],
    }
    if fails:
        timeline[1]["event_type"] = "FAIL"
        record |= {"state": "FAIL", "outcome": "failed", "outcomes": ["FAIL"], "evidence_time": None}
    return _keyed("runs", record)
