"""The receiving end of an engine's test, and the graph in short strings that a person can write down."""

import json
from dataclasses import dataclass

from streamlineage import GraphSubscriber
from streamlineage.kafka.follow import Follower
from streamlineage.kafka.topics import INPUT
from tests.support.installation import Server


@dataclass
class Destination:
    transport: str
    brokers: str
    topic: str
    server: Server | None = None
    key: str | None = None

    @property
    def url(self):
        return f"http://127.0.0.1:{self.server.port}"

    def in_place_of_the_examples(self, text):
        """An example's settings, pointed here."""
        if self.transport == "http":
            text = text.replace("http://localhost:8080", self.url).replace("YOUR-KEY", self.key)
        return text.replace("localhost:9092", self.brokers).replace("lineage.events", self.topic)


def open_destination(lineage, transport):
    """Starts a worker and, for HTTP, a `serve` that admits one key."""
    lineage.worker().ready()
    destination = Destination(transport, lineage.cluster.brokers, lineage.cluster.topic(INPUT))
    if transport == "http":
        made = json.loads(lineage.command("keys", "new", "engine", "--format", "json").stdout)
        settings = lineage.directory / "serve.toml"
        settings.write_text(f'[keys.engine]\nrole = "producer"\nhash = "{made["hash"]}"\n[roles.producer]\npush = true')
        destination.server = lineage.server("serve", "serve", "--config", settings).ready()
        destination.key = made["key"]
    return destination


class Received:
    """What the topics hold once the worker has caught up. A dataset is named by its path below one of `folders`."""

    def __init__(self, lineage, *folders):
        lineage.settle()
        self.folders = folders
        with GraphSubscriber(lineage.cluster.brokers, prefix=lineage.cluster.prefix) as subscriber:
            self.graph = subscriber.catch_up()
        self.runs, self.jobs = (list(lineage.records(topic).values()) for topic in ("runs", "jobs"))
        with Follower(lineage.cluster, ["dead-letters"]) as follower:
            self.dead_letters = [record.value for record in follower.until_caught_up()]

    def short(self, name):
        for folder in self.folders:
            name = name.removeprefix(f"{folder.resolve()}/")
        return name

    def dataset(self, name):
        [node] = (node for node in self.graph.datasets() if self.short(node.name) == name)
        return node

    def steps(self):
        """Each pair of datasets that one job joins."""
        return {
            f"{self.short(source.name)} > {self.short(each.name)}"
            for source in self.graph.datasets()
            for each in self.graph.downstream(source, depth=2)
            if each.depth == 2
        }

    def sources(self, dataset, column):
        """Every column that bears on this one, and how."""
        return {
            f"{self.short(each.name)}:{each.column}": "masked" if each.masked else each.transformation
            for each in self.graph.upstream(self.dataset(dataset), column=column)
            if each.type == "dataset"
        }

    def runs_of(self, job):
        return [run for run in self.runs if run["job"]["name"] == job]

    def job(self, name):
        [job] = (job for job in self.jobs if job["name"] == name)
        return job


def sent_events(lineage):
    """They are also left in the test's folder, to be read after a failure."""
    with Follower(lineage.cluster, [INPUT]) as follower:
        values = [record.value for record in follower.until_caught_up()]
    (lineage.directory / "events.jsonl").write_bytes(b"".join(value + b"\n" for value in values))
    return [json.loads(value) for value in values]


def as_parent(run):
    return {"run_id": run["run_id"], "job": run["job"]}


def tags(record):
    return {tag["key"]: tag["value"] for tag in record["tags"]}
