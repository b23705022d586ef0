"""The events of a simulation, and what a plain fold makes of them."""

from collections import defaultdict

from streamlineage.processor.forwarding import unpacked
from streamlineage.processor.stages import Stages
from streamlineage.records import codecs
from streamlineage.records.times import now_micros
from tests.chaos.stream import BAD_RECORDS
from tests.rules.histories import FEATURES, Dice
from tests.support.events import complete, dataset_event, described, encode
from tests.support.records import without_observed_time
from tests.truth.scoring import load

RECORDINGS = [
    "recorded-airflow-shop",
    "recorded-debezium-table-removed",
    "recorded-spark-iceberg-failed",
    "recorded-spark-streaming",
    "spark-staged-write",
]


def stream(chance, stories):
    """Each story has jobs and datasets of its own, so that no later event covers up for one that was lost."""
    payloads = []
    for number in range(stories):
        features = {feature for feature in FEATURES if chance.random() < 0.6} - {"wide runs"}
        events = [Dice(chance.getrandbits(32), features, 5, 8, 4).event() for _ in range(8)]
        events += [
            complete("r", chance.randrange(8), job="reader", inputs=[described("only read", schema=["id"])]),
            complete("r", chance.randrange(8), job="mover", outputs=[described("b", renamed_from="f")]),
            dataset_event(described("f", text=f"note {chance.random()}"), chance.randrange(8)),
        ]
        story = [encode(event).replace(b'"namespace": "', b'"namespace": "s%d-' % number) for event in events]
        payloads += [*story, *chance.sample(story, 2), chance.choice(BAD_RECORDS)]
    # Real recordings bring signals between jobs: verdicts, rosters, versions and claims that are taken back.
    payloads += [encode(event) for name in RECORDINGS for event in load(name)[0]]
    chance.shuffle(payloads)
    return payloads


def plain_fold(settings, events):
    """One event after another over a dictionary, with no loop, partitions or transactions. Takes payloads by source."""
    stages, now = Stages(settings), now_micros()
    states, topics = defaultdict(dict), defaultdict(dict)
    for source, payload in events.items():
        steps = [stages.read(payload, now, source, now)]
        for step in steps:
            for output, value in step.records:
                topics[output.topic][output.key] = value
            for record in step.forwarded:
                # Through its bytes, as if another worker had the key.
                record, state = unpacked(record.topic, record.key, record.packed()), states[record.topic, record.key]
                steps.append(stages.stateful[record.topic].apply([record], state.get, now))
                state.update({name: stored for name, (stored, _) in steps[-1].writes.items()})
    return {
        topic: without_observed_time({key: codecs.decode(value) for key, value in records.items() if value})
        for topic, records in topics.items()
    }
