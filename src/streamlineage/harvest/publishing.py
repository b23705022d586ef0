"""Carries a round out on Kafka."""

from functools import partial

import orjson

from streamlineage.harvest import ledger
from streamlineage.harvest.ledger import Ledger, LedgerChanges, LedgerEntry, Receipt
from streamlineage.harvest.plan import RoundPlan, Sending, plan_round
from streamlineage.harvest.round import Round
from streamlineage.kafka.cluster import Cluster
from streamlineage.kafka.follow import snapshot
from streamlineage.kafka.offsets import first_offsets
from streamlineage.kafka.publish import Publisher
from streamlineage.kafka.topics import HARVESTS, INPUT, describe_topics, ensure_topics
from streamlineage.records.keys import to_json
from streamlineage.records.times import now_micros
from streamlineage.settings import Settings


def publish_round(settings: Settings, found: Round, *, force: bool = False, allow_empty: bool = False) -> RoundPlan:
    """Plans a round and publishes it.

    It may be interrupted at any point: the next round puts the graph right, whatever the source holds by then.
    """
    cluster = settings.cluster
    events = cluster.topic(INPUT)
    ensure_topics(settings, {cluster.topic(HARVESTS)} | ({events} - cluster.partition_counts().keys()))
    topic = describe_topics(cluster, [events])[events]
    starts = first_offsets(cluster, [(events, number) for number in range(topic.partitions)])
    entries, now = read_ledger(cluster), now_micros()
    retention = int(topic.config["retention.ms"]) * 1000

    def is_held(entry: LedgerEntry) -> bool:
        # Renewed at half its time, a declaration is in the input topic whenever a rebuild reads that.
        if entry.receipt is None or entry.receipt.topic_id != topic.id or 0 <= retention < 2 * (now - entry.time):
            return False
        return entry.receipt.offset >= starts[events, entry.receipt.partition]

    plan = plan_round(found, entries, now, is_held, force=force, allow_empty=allow_empty)
    if not (plan.sendings or plan.sightings or plan.changes):
        return plan
    # One serves all three steps, as a new producer waits half a second for its id.
    publisher, harvests = Publisher(cluster), cluster.topic(HARVESTS)
    # 1. Say what is about to be sent. 2. Send it. 3. Only once it is acknowledged, record the digests.
    _write_ledger(publisher, harvests, {key: sending.before for sending in plan.sendings for key in sending.keys})
    sent = _send(publisher, events, plan, topic.id)
    _write_ledger(publisher, harvests, sent | plan.changes)
    return plan


def read_ledger(cluster: Cluster) -> Ledger:
    records = snapshot(cluster, HARVESTS) if cluster.topic(HARVESTS) in cluster.partition_counts() else {}
    return dict(ledger.decode(key, value, cluster.topic(HARVESTS)) for key, value in records.items())


def _send(publisher: Publisher, topic: str, plan: RoundPlan, topic_id: str) -> LedgerChanges:
    done: LedgerChanges = {}

    def acknowledged(sending: Sending, partition: int, offset: int) -> None:
        done.update(sending.done(Receipt(topic_id, partition, offset)))

    with publisher:
        for subject, event in plan.sightings:
            publisher.send(topic, orjson.dumps(event), "/".join(subject.name), key=to_json(subject.name))
        for sending in plan.sendings:
            name, payload = sending.subject.name, orjson.dumps(sending.event)
            if sending.unlisting:
                publisher.send(topic, orjson.dumps(sending.unlisting), "/".join(name), key=to_json(name))
            publisher.send(topic, payload, "/".join(name), key=to_json(name), then=partial(acknowledged, sending))
    return done


def _write_ledger(publisher: Publisher, topic: str, changes: LedgerChanges) -> None:
    with publisher:
        for key, value in map(ledger.encode, changes.keys(), changes.values()):
            publisher.send(topic, value, topic, key=key)
