"""The standard stream: hourly scheduler tasks over a layered warehouse, about 4.8 KB an event.

Of the runs, 3% fail, 2% never report an end and 2% move to another input for good. One event in twenty is sent twice.
Each is delayed by up to 500 places, so about half of the runs arrive end first.
"""

import heapq
import random
import uuid
from collections import deque
from datetime import UTC, datetime, timedelta
from itertools import count, islice

import orjson

PRODUCER = "https://example.com/benchmark/1.0"
SCHEMA = "https://openlineage.io/spec/2-0-2/OpenLineage.json#/$defs/"
COLUMNS = ("order_id", "buyer_id", "email", "total", "currency", "state", "placed_at", "changed_at")
TASKS_PER_PIPELINE = 10
DISORDER = 500
LIVE_GAP = 40_000
FIRST_HOUR = datetime(2026, 1, 5, tzinfo=UTC)


def events(total, jobs=2000, seed=1):
    """Yields `total` encoded events, in arrival order."""
    chance = random.Random(seed)
    sent = (
        payload
        for payload in map(orjson.dumps, _in_time_order(chance, jobs))
        for _ in range(1 + (chance.random() < 0.05))
    )
    delayed = []
    for place, payload in enumerate(islice(sent, total)):
        heapq.heappush(delayed, (place + chance.random() * DISORDER, payload))
        while delayed and delayed[0][0] <= place:
            yield heapq.heappop(delayed)[1]
    yield from (payload for _, payload in sorted(delayed))


def live_events(total, jobs=2000):
    """The same events, with each run's end so far behind its start that no batch or commit holds both."""
    held = deque()
    for place, payload in enumerate(events(total, jobs)):
        if payload.startswith(b'{"eventType":"START"'):
            yield payload
        else:
            held.append((place + LIVE_GAP, payload))
        while held and held[0][0] <= place:
            yield held.popleft()[1]
    yield from (payload for _, payload in held)


def _in_time_order(chance, jobs):
    raw_tables = jobs // 4 + 4
    # A task reads only tables with a lower number than its own, which makes the layers.
    inputs = {task: chance.sample(range(raw_tables + task), chance.randint(1, 4)) for task in range(jobs)}
    for hour in count():
        for task, tables in inputs.items():
            if task % TASKS_PER_PIPELINE == 0:
                pipeline_run = _run_id(chance)
            if chance.random() < 0.02 and (moved := chance.randrange(raw_tables + task)) not in tables:
                tables[-1] = moved
            due = FIRST_HOUR + timedelta(hours=hour)
            yield from _run(
                chance, task, tables, raw_tables + task, pipeline_run, due, due + timedelta(minutes=50) * task / jobs
            )


def _run(chance, task, inputs, output, pipeline_run, due, began):
    pipeline = f"pipeline{task // TASKS_PER_PIPELINE}"
    sql = f"insert into {_name(output)['name']} select {', '.join(COLUMNS)} from "
    common = {
        "producer": PRODUCER,
        "schemaURL": SCHEMA + "RunEvent",
        "run": {
            "runId": _run_id(chance),
            "facets": _facets(
                parent={"run": {"runId": pipeline_run}, "job": {"namespace": "scheduler", "name": pipeline}},
                nominalTime={"nominalStartTime": due.isoformat()},
                engineSettings={"properties": {f"engine.knob.{n}": f"{chance.getrandbits(48):x}" for n in range(20)}},
            ),
        },
        "job": {
            "namespace": "scheduler",
            "name": f"{pipeline}.task{task}",
            "facets": _facets(
                jobType={"processingType": "BATCH", "integration": "CUSTOM", "jobType": "TASK"},
                sql={"query": sql + " join ".join(_name(table)["name"] for table in inputs)},
            ),
        },
        "inputs": [_table(table) for table in inputs],
    }

    def event(event_type, time, written):
        return {
            "eventType": event_type,
            "eventTime": time.isoformat(timespec="milliseconds"),
            **common,
            "outputs": [written],
        }

    yield event("START", began, _table(output))
    fate, ended = chance.random(), began + timedelta(seconds=chance.uniform(5, 600))
    if fate < 0.03:
        yield event("FAIL", ended, _table(output))
    elif fate >= 0.05:
        copy = {"type": "DIRECT", "subtype": "IDENTITY", "masking": False}
        lineage = {
            column: {"inputFields": [{**_name(inputs[n % len(inputs)]), "field": column, "transformations": [copy]}]}
            for n, column in enumerate(COLUMNS)
        }
        rows = _facets(outputStatistics={"rowCount": chance.randrange(1_000_000)})
        yield event("COMPLETE", ended, {**_table(output, columnLineage={"fields": lineage}), "outputFacets": rows})


def _name(table):
    return {"namespace": f"postgres://db{table % 4}:5432", "name": f"shop.s{table % 20}.t{table}"}


def _table(table, **more):
    schema = {"fields": [{"name": column, "type": "varchar"} for column in COLUMNS]}
    return {**_name(table), "facets": _facets(schema=schema, **more)}


def _facets(**facets):
    return {name: {"_producer": PRODUCER, "_schemaURL": SCHEMA + "BaseFacet", **body} for name, body in facets.items()}


def _run_id(chance):
    return str(uuid.UUID(int=chance.getrandbits(128), version=4))
