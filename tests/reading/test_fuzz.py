"""Whatever is done to a real event, it is read or refused, and what is published is well formed."""

import json
from pathlib import Path
from random import Random

import pytest

from streamlineage.records import codecs
from streamlineage.records.models import MODELS
from tests.reading.sending import send, with_raw
from tests.support.events import at, complete, dataset, input_field, job_event, parent_run, transformation

pytestmark = pytest.mark.slow

ENGINES = sorted((Path(__file__).parents[1] / "data" / "engines").glob("*.jsonl"))
ODD = [
    *b'null true 0 -1 1.5 1e999 NaN "" [] {} [null] [[]] [{}] {"name":null} "x" "://" "a://:@" "/"'.split(),
    *[b"9223372036854775808", b"-9223372036854775809", b"9" * 30, b"9" * 5000, b'"' + b"x" * 5000 + b'"'],
    *[b'"\xff"', b'"\\ud800"', b'"\xed\xa0\x80"', b'"a\\u0000b"', b'"\0"', b'{"\\udc00":1}', b'{"\xff":{}}'],
    *[b'"0001-01-01T00:00:00Z"', b'"0001-01-01T00:00+23:59"', b'"9999-12-31T23:59:59.999999Z"', b'"9999-12-31T24:00"'],
]
FIELD = input_field("a", "c", transformation("DIRECT", "IDENTITY", False))
WRITTEN = dataset("b", version="1", rows=3, operation="CREATE", schema=["c"], columns={"c": [FIELD]}, whole=[FIELD])
RUN_FACTS = {"dag_run": "d", "nominal_start": 0, "tags": [("k", "v")], "query_id": "q", "error": "e"}
JOB_FACTS = {"processing": "STREAMING", "job_type": "TASK", "code_version": "v"}
SMALL = [
    complete("r", inputs=[dataset("a", rows=1)], outputs=[WRITTEN, "c"], **JOB_FACTS),
    complete("r", inputs=["a"], parent=parent_run("p", "j"), root=parent_run("o", "j"), **RUN_FACTS),
    job_event(method="sql", complete=True, inputs=["a"]),
    {"eventTime": at(0), "dataset": dataset("a", version="1")},
    {"job": "j", "namespace": "n", "run_id": at(0), "inputs": ["a"], "outputs": ["b"], "rows_written": 1},
    {"job": "j", "started_at": at(0), "finished_at": at(1), "outputs": [dataset("b", version="1")]},
]


def places(value):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


def replaced(event, place, raw):
    holder, key = place
    kept, holder[key] = holder[key], "RAW"
    payload = with_raw(event, raw)
    holder[key] = kept
    return payload


def check(payloads):
    replay = send()
    for payload in payloads:
        for output in replay.apply(payload):
            topic, record = output.topic, output.decoded()
            if record is not None:
                assert record.get("reason") != "internal-error", payload[:2000]
                as_json, as_avro = (codecs.encoder(topic, form)(record) for form in ("json", "avro"))
                assert codecs.decode(as_avro) == codecs.decode(as_json)
                MODELS[topic].model_validate_json(as_json, strict=True)
    assert replay.outcomes["dead_letter"] not in (0, replay.outcomes.total())


@pytest.mark.parametrize("event", SMALL)
def test_every_odd_value_in_every_place(event):
    # A run of its own for each, or most would be duplicates and publish nothing.
    payloads = (replaced(event, place, raw) for place in list(places(event)) for raw in ODD)
    check(payload.replace(b'"runId": "r"', b'"runId": "r%d"' % count) for count, payload in enumerate(payloads))


@pytest.mark.parametrize("file", ENGINES, ids=lambda file: file.stem)
def test_damaged_events_of_real_engines(file):
    random = Random(file.stem)
    events = [json.loads(line) for line in file.read_bytes().splitlines()]

    def damaged():
        event = random.choice(events)
        payload = replaced(event, random.choice(list(places(event))), random.choice(ODD))
        if random.random() < 0.3:
            spot = random.randrange(len(payload))
            return payload[:spot] + random.choice([b"", random.randbytes(1) + payload[spot + 1 :]])
        return payload

    check(damaged() for _ in range(150))
