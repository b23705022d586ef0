"""Rounds of `harvest kafka` on a described cluster, with the real ledger and processor and no I/O."""

from datetime import timedelta

from streamlineage.harvest.kafka.connect.client import ListedConnector
from streamlineage.harvest.kafka.lineage import KafkaLineage, KafkaScope
from streamlineage.harvest.kafka.survey import ConsumerGroup, Survey
from streamlineage.harvest.ledger import Receipt, decode, encode, remembered
from streamlineage.harvest.plan import DAY, plan_round
from streamlineage.harvest.round import gather
from streamlineage.reading.naming.names import Names, NameSettings
from streamlineage.records import codecs
from streamlineage.records.times import now_micros
from tests.support.installation import replayed

KAFKA = "kafka://kafka:9092"
HOUR = DAY // 24


def group(name, assigned=(), abandoned=(), **offsets):
    committed = {topic.replace("_", "-"): {0: at} for topic, at in offsets.items()}
    return ConsumerGroup(name, committed, set(assigned), bool(assigned), set(abandoned))


def connector(kind, config, name="it", listed=(), parts=()):
    is_sink = kind.removesuffix("Connector").endswith("Sink")
    return ListedConnector(name, is_sink, {"connector.class": kind, **config}, set(listed), set(parts))


def short(dataset):
    return dataset["name"] if dataset["namespace"] == KAFKA else f"{dataset['namespace']}/{dataset['name']}"


class Rounds:
    def __init__(self, **scope):
        self.scope = KafkaScope(KAFKA, "lineage", Names(NameSettings()), timedelta(days=30), **scope)
        self.ledger, self.events, self.now = {}, [], now_micros() - 100 * DAY

    def harvest(self, topics, groups=(), connectors=None, later=HOUR):
        self.now += later
        survey = Survey("id", {"broker-1:9092"}, set(topics), list(groups))
        listed = {} if connectors is None else {"http://connect:8083": connectors}
        lineage = KafkaLineage(self.scope, survey, listed, lambda *source: remembered(self.ledger, *source), self.now)
        found = gather(lineage.findings(), NameSettings())
        self.unknown = found.unknown
        self.plan = plan = plan_round(found, self.ledger, self.now, lambda entry: True, allow_empty=True)
        self.events += [event for _, event in plan.sightings]
        for sending in plan.sendings:
            self.events += filter(None, [sending.unlisting, sending.event])
            self._store(sending.done(Receipt("id", 0, 0)))
        self._store(plan.changes)
        self.graph = replayed(self.events)
        return self

    def _store(self, changes):
        for key, entry in changes.items():
            self.ledger.pop(key, None)
            if entry:
                name, value = encode(key, entry)
                self.ledger |= [decode(name, codecs.decode(value, "harvests"), "harvests")]

    def edges(self, kind):
        end, job = ("source", "target") if kind == "read" else ("target", "source")
        edges = (edge for edge in self.graph["edges"].values() if edge["kind"] == kind)
        return {(edge[job]["name"], short(edge[end])): edge for edge in edges}

    def reads(self):
        """Each job and topic, and whether the read was seen as well as declared."""
        return {key: bool(edge["observed"]) for key, edge in self.edges("read").items()}

    def steps(self):
        """Each input with each output that it feeds, and `?` for an end that has none."""
        found, reads = set(), self.edges("read")
        unused = set(reads)
        for (job, output), edge in self.edges("write").items():
            [fed_by] = (each["fed_by"] for each in edge["declared"])
            inputs = [name for of, name in reads if of == job] if fed_by is None else list(map(short, fed_by))
            found |= {f"{name} > {output}" for name in inputs or "?"}
            unused -= {(job, name) for name in inputs}
        return found | {f"{name} > ?" for _, name in unused}

    def job(self, name):
        [job] = (job for job in self.graph["jobs"].values() if job["name"] == name)
        return job

    def topics(self):
        return {each["name"] for each in self.graph["datasets"].values() if each["type"] == "TOPIC"}
