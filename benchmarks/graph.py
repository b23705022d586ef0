"""The Graph's memory and query time. It needs no broker: `python -m benchmarks.graph` runs it alone."""

import gc
import random
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import pairwise
from multiprocessing import get_context
from uuid import UUID

import orjson

from benchmarks.rig import MEGABYTE, peak_bytes
from streamlineage import Graph
from streamlineage.records.keys import encode_key
from streamlineage.records.times import format_time, now_micros

DOMAINS, JOBS, READS = 50, 5_000, 3
"""A domain's jobs each write one table from three earlier ones, so its first table reaches 10,000 nodes."""
COLUMNS, ROUNDS = 8, 15
WAREHOUSE, SCHEDULER = "postgres://warehouse.example.com:5432", "airflow"
NOW = now_micros()


def graph(_rig=None):
    """A Graph of 1,000,000 edges, with a record for every dataset and job."""
    # A process of its own, so that the peak memory is the graph's.
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        pool.submit(_measure).result()


def _measure():
    lineage, chance, edges = Graph(), random.Random(1), 0
    began = time.process_time()
    for domain in range(DOMAINS):
        for topic, key, record in domain_records(domain, chance):
            # Decoded anew, so that records share no text, as when they come from Kafka.
            lineage.apply(topic, key, orjson.loads(orjson.dumps(record)))
            edges += topic == "edges"
    assert edges == DOMAINS * JOBS * (READS + 1)
    print(f"  {edges:,} edges made and applied in {time.process_time() - began:.0f} CPU s", flush=True)
    gc.freeze()

    queries = {
        "downstream": lambda: lineage.downstream(table_name(7, 0)),
        "upstream": lambda: lineage.upstream(table_name(7, JOBS)),
        "downstream, active within 30d": lambda: lineage.downstream(table_name(7, 0), active_within="30d"),
        "downstream of a column": lambda: lineage.downstream(table_name(0, 0), column="column_0"),
        "upstream of a column": lambda: lineage.upstream(table_name(0, JOBS), column="column_0"),
    }
    for title, query in queries.items():
        walls, cpus = [], []
        for number in range(ROUNDS):
            lineage.apply(*_dataset(table_name(7, 1), [f"alias.{title}.{number}"]))
            lineage.apply(*edge_record("write", job_name(7, 1), table_name(7, 1), chance))
            wall, cpu = time.perf_counter(), time.process_time()
            reached = query()
            walls.append(time.perf_counter() - wall)
            cpus.append(time.process_time() - cpu)
            assert len(reached) == 2 * JOBS, len(reached)
        print(
            f"  {title}, {len(reached):,} results, after an update: median {statistics.median(walls) * 1000:.0f} ms "
            f"({statistics.median(cpus) * 1000:.0f} ms of CPU), first {walls[0] * 1000:.0f} ms, "
            f"slowest {max(walls) * 1000:.0f} ms",
            flush=True,
        )
    print(f"  peak memory {peak_bytes() / MEGABYTE:,.0f} MB", flush=True)


def domain_records(domain, chance):
    """One table in ten has a symlink, one in a hundred is written under another name, and domain 0 has columns."""
    yield _dataset(table_name(domain, 0))
    for before, number in pairwise(range(JOBS + 1)):
        job, table = job_name(domain, number), table_name(domain, number)
        others = chance.sample(range(before), min(before, READS - 1))
        reads = [table_name(domain, each) for each in (before, *others)]
        former = f"{table}_tmp" if number % 100 == 0 else None
        for read in reads:
            yield edge_record("read", job, read, chance)
        yield edge_record("write", job, former or table, chance)
        yield _dataset(table, [f"catalog.{table}"] if number % 10 == 0 else [], former)
        yield "jobs", encode_key(SCHEDULER, job), _job_record(job)
        for column in range(COLUMNS if domain == 0 else 0):
            yield _column(job, former or table, f"column_{column}", reads)
    # The first two jobs have too few tables before them, so a report makes up the count.
    for number in range(sum(range(READS))):
        yield edge_record("read", f"report_{domain}", f"report_{domain}.input_{number}", chance)


def table_name(domain, number):
    return f"analytics.domain_{domain:02}.table_{number:05}"


def job_name(domain, number):
    return f"pipeline_{domain:02}.build_table_{number:05}"


def edge_record(kind, job, table, chance):
    ends = [("dataset", WAREHOUSE, table), ("job", SCHEDULER, job)][:: 1 if kind == "read" else -1]
    observed = {
        "run_id": str(UUID(int=chance.getrandbits(128))),
        "event_time": format_time(NOW - chance.randrange(1, 86_400_000_000)),
        "producer": "https://github.com/apache/airflow/tree/providers-openlineage/2.20.3",
        "dataset_version": None,
        "code_version": f"{chance.getrandbits(160):040x}",
        "operation": None,
        "conflicting_outcomes": False,
        "fed_by": None,
    }
    return "edges", encode_key(*ends[0], *ends[1]), {"kind": kind, "observed": observed, "declared": []}


def _dataset(table, symlinks=(), former=None):
    aliases = [{"namespace": WAREHOUSE, "name": name, "type": "TABLE", "renamed_at": None} for name in symlinks]
    if former:
        aliases.append({"namespace": WAREHOUSE, "name": former, "type": "RENAME", "renamed_at": format_time(NOW)})
    record = {
        **dict.fromkeys(["incarnation", "dropped_at", "renamed_to", "type", "description"]),
        "format_version": 1,
        "namespace": WAREHOUSE,
        "name": table,
        "lifecycle": "active",
        "aliases": aliases,
        "columns": [{"name": f"column_{each}", "type": "varchar", "description": None} for each in range(COLUMNS)],
        "owners": [{"name": "team:analytics", "type": None}],
        "tags": [],
        "checks": [],
    }
    return "datasets", encode_key(WAREHOUSE, table), record


def _job_record(job):
    return {
        **dict.fromkeys(["description", "code_location", "retired_at"]),
        "format_version": 1,
        "namespace": SCHEDULER,
        "name": job,
        "type": "TASK",
        "processing_type": "BATCH",
        "integration": "AIRFLOW",
        "pipeline": {"namespace": SCHEDULER, "name": job.partition(".")[0]},
        "owners": [{"name": "team:analytics", "type": None}],
        "tags": [],
        "retired": False,
    }


def _column(job, table, column, reads):
    copied = [{"type": "DIRECT", "subtype": "IDENTITY", "masking": False}]
    inputs = [{"namespace": WAREHOUSE, "name": read, "column": column, "transformations": copied} for read in reads]
    return "columns", encode_key(SCHEDULER, job, WAREHOUSE, table, column), {"inputs": inputs}


if __name__ == "__main__":
    graph()
