"""Real workers and commands on one prefix of a real Kafka."""

import os
import signal
import subprocess
import sys
import urllib.error
import urllib.request
from collections import defaultdict
from pathlib import Path

from confluent_kafka import OFFSET_END, TopicPartition
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource, NewPartitions
from prometheus_client.parser import text_string_to_metric_families

from streamlineage.kafka.follow import Follower, snapshot
from streamlineage.kafka.lag import measure_backlog
from streamlineage.kafka.publish import Publisher
from streamlineage.kafka.topics import INPUT, describe_topics, ensure_topics
from streamlineage.local.broker import free_port
from streamlineage.processor.rebuilding.switching import rebuild
from streamlineage.processor.replay import Replay
from streamlineage.records.keys import GRAPH
from streamlineage.settings import Settings
from tests.support.events import encode
from tests.support.records import without_observed_time
from tests.support.waiting import wait_for

COMMAND = [sys.executable, "-m", "streamlineage"]
DATA = Path(__file__).parents[1] / "data"


def environment(**variables):
    """Without the settings of whoever runs the tests."""
    return {name: text for name, text in os.environ.items() if not name.startswith("STREAMLINEAGE_")} | variables


def payloads(events):
    return [encode(event) if isinstance(event, dict) else event for event in events]


def engine_events():
    return [line for file in sorted((DATA / "engines").glob("*.jsonl")) for line in file.read_bytes().splitlines()]


def replayed(events, **settings):
    replay = Replay(Settings(**settings))
    for payload in payloads(events):
        replay.apply(payload)
    return {topic: without_observed_time(replay.records(topic)) for topic in GRAPH}


class Server:
    """One of our long-running commands, as a process."""

    def __init__(self, installation, command, name, arguments, program=COMMAND, **popen):
        self.state_dir = installation.directory / name
        self.log_path = installation.directory / f"{name}.log"
        self.port = free_port()
        own = ["--state-dir", self.state_dir, "--http-port", str(self.port)]
        with self.log_path.open("ab") as log:
            self.process = subprocess.Popen(
                [*program, command, *own, *arguments],
                stdout=log,
                stderr=log,
                cwd=installation.directory,
                env=installation.environment,
                **popen,
            )

    @property
    def log(self):
        return self.log_path.read_text()

    def get(self, path):
        """The status and the text, or (None, "") while nothing listens."""
        try:
            with urllib.request.urlopen(f"http://127.0.0.1:{self.port}{path}", timeout=10) as reply:
                return reply.status, reply.read().decode()
        except urllib.error.HTTPError as reply:
            return reply.code, reply.read().decode()
        except OSError:
            return None, ""

    def post(self, path, text):
        """The status."""
        with urllib.request.urlopen(f"http://127.0.0.1:{self.port}{path}", text.encode(), timeout=60) as reply:
            return reply.status

    def metric(self, name, **labels):
        """The sum of the samples that have these labels, or None if there are none."""
        values = [
            sample.value
            for family in text_string_to_metric_families(self.get("/metrics")[1])
            for sample in family.samples
            if sample.name == f"streamlineage_{name}" and labels.items() <= sample.labels.items()
        ]
        return sum(values) if values else None

    def ready(self):
        def check():
            assert self.process.poll() is None, self.log
            return self.get("/readyz")[0] == 200

        wait_for(check, f"{self.state_dir.name} to be ready", 90)
        return self

    def signal(self, number):
        self.process.send_signal(number)

    def stop(self):
        self.signal(signal.SIGTERM)
        return self.process.wait(60)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def last_words(self):
        """Waits for it to give up, and returns its error."""
        assert self.process.wait(90) == 1, self.log
        return self.log.splitlines()[-1]


class Installation:
    def __init__(self, cluster, directory):
        self.cluster = cluster
        self.directory = directory
        own = {"brokers": cluster.brokers, "prefix": cluster.prefix, "cache_dir": str(directory / "cache")}
        self.settings = Settings(**own)
        self.environment = environment(**{f"STREAMLINEAGE_{name.upper()}": value for name, value in own.items()})
        self.servers = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for server in self.servers:
            server.kill()

    def logs(self):
        return "".join(f"--- {path.name}\n{path.read_text()}" for path in sorted(self.directory.glob("*.log")))

    def server(self, command, name, *arguments, **options):
        self.servers.append(Server(self, command, name, arguments, **options))
        return self.servers[-1]

    def worker(self, *arguments, name="worker", **options):
        """Starts `streamlineage run`. The same name gives the same state directory."""
        return self.server("run", name, *arguments, **options)

    def command(self, *arguments, status=0, input=None, timeout=120):
        done = subprocess.run(
            [*COMMAND, *map(str, arguments)],
            capture_output=True,
            text=True,
            input=input or "",
            cwd=self.directory,
            env=self.environment,
            timeout=timeout,
        )
        assert done.returncode == status, done.stdout + done.stderr
        return done

    def rebuild(self, accept_loss=False, **settings):
        """In this process."""
        given = Settings(brokers=self.cluster.brokers, prefix=self.cluster.prefix, **settings)
        return rebuild(given, accept_loss, lambda doing, left: None)

    def publish(self, events, **fields):
        topic = self.cluster.topic(INPUT)
        if topic not in self.cluster.partition_counts():
            ensure_topics(self.settings, [topic])
        with Publisher(self.cluster) as publisher:
            for payload in payloads(events):
                publisher.send(topic, payload, "a test", **fields)

    def settle(self, seconds=90):
        wait_for(lambda: not measure_backlog(self.cluster).total, "the workers to catch up", seconds)

    def process(self, events, **fields):
        self.publish(events, **fields)
        self.settle()

    def records(self, topic):
        return without_observed_time(snapshot(self.cluster, topic))

    def graph(self):
        return {topic: self.records(topic) for topic in GRAPH}

    def history(self, *topics):
        """Every committed record that the topics hold, by key."""
        records = defaultdict(list)
        with Follower(self.cluster, topics) as follower:
            for record in follower.until_caught_up():
                records[record.key].append(record)
        return dict(records)

    def configure(self, topic, config):
        """Changes settings of a topic, given by its whole name."""
        entries = [
            ConfigEntry(name, str(value), incremental_operation=AlterConfigOpType.SET) for name, value in config.items()
        ]
        resource = ConfigResource(ConfigResource.Type.TOPIC, topic, incremental_configs=entries)
        self.cluster.admin.incremental_alter_configs([resource])[resource].result()
        wanted = {name: str(value) for name, value in config.items()}.items()
        wait_for(lambda: wanted <= describe_topics(self.cluster, [topic])[topic].config.items(), "the new settings")

    def grow(self, topic, partitions):
        self.cluster.admin.create_partitions([NewPartitions(topic, partitions)])[topic].result()
        wait_for(lambda: self.cluster.partition_counts()[topic] == partitions, "the new partitions")

    def expire(self, topic, before=OFFSET_END):
        """Deletes the records of partition 0, as retention would."""
        for answer in self.cluster.admin.delete_records([TopicPartition(topic, 0, before)]).values():
            answer.result()
