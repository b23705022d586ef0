"""Saves what a release leaves on disk and in Kafka, for tests/upgrade. The release's own workers write all of it.

git worktree add ../released COMMIT
.venv/bin/python -m tools.save_release ../released COMMIT
"""

import re
import tarfile
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

import click
from confluent_kafka import OFFSET_BEGINNING, TopicPartition

from streamlineage.kafka.cluster import Cluster
from streamlineage.kafka.offsets import end_offsets, group_offsets
from streamlineage.kafka.topics import INPUT, describe_topics
from streamlineage.local.broker import LocalBroker
from streamlineage.records.keys import GRAPH
from tests.support.installation import DATA, Installation
from tests.support.waiting import wait_for
from tests.upgrade.saved import PREFIX, Partition, Record, Saved, Topic
from tools.upgrade_events import KEEP_EDGES_FOR, all_events

# Runs expire by the worker's clock, and these must outlive the tests.
SETTINGS = {"run_retention": "36500d", "keep_edges_for": KEEP_EDGES_FOR}
_CONFIG = "cleanup.policy", "max.message.bytes", "retention.bytes", "retention.ms", "segment.bytes", "segment.ms"
# A worker that has stopped keeps its partitions for as long as its session lasts.
_LONG_SESSION = "-X", "session.timeout.ms=240000"


@click.command()
@click.argument("checkout", type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path))
@click.argument("release")
def main(checkout, release):
    """Run the workers of CHECKOUT, and write tests/data/RELEASE."""
    if not (checkout / "src" / "streamlineage").is_dir():
        raise click.BadParameter(f"{checkout} has no src/streamlineage")
    (DATA / release).mkdir(exist_ok=True)
    events = all_events()
    saved = Saved(release, SETTINGS, {}, events.later, {}, {})
    with (
        TemporaryDirectory() as folder,
        LocalBroker(Path(folder, "kafka")) as broker,
        Installation(Cluster(broker.address, PREFIX), Path(folder)) as lineage,
    ):
        lineage.environment["PYTHONPATH"] = str(checkout / "src")

        def worker(name):
            return lineage.worker("--partitions", "2", *_LONG_SESSION, *saved.arguments, name=name).ready()

        first = worker("first")
        alone = len(events.folded) * 3 // 4
        lineage.process(events.folded[:alone], partition=0)
        # The second takes half of the partitions, for which the first's directory then falls behind.
        second = worker("second")
        (own,) = wait_for(lambda: len(found := _input_partitions(first)) == 1 and found, "the workers to share")
        for number in 0, 1:
            lineage.process(events.folded[alone + number :: 2], partition=number)
        # From now on, what the first forwards to the second's half waits.
        assert second.stop() == 0
        lineage.publish(events.waiting, partition=own)
        place = lineage.cluster.topic(INPUT), own
        wait_for(lambda: group_offsets(lineage.cluster, [place]) == end_offsets(lineage.cluster, [place]), "the input")
        assert first.stop() == 0
        saved.topics = _topics(lineage.cluster)
        pack_directory(first.state_dir, DATA / release / "state.tar.xz")

        worker("first"), worker("second")
        lineage.settle()
        saved.graph_after_waiting = _graph(lineage)
        lineage.process(events.later)
        saved.graph_after_later = _graph(lineage)
    saved.write()


def _input_partitions(worker):
    lag = rf'streamlineage_consumer_lag_records{{partition="(\d+)",topic="{PREFIX}.{INPUT}"}}'
    return [int(number) for number in re.findall(lag, worker.get("/metrics")[1])]


def _topics(cluster):
    topics = {}
    for name, found in describe_topics(cluster, [n for n in cluster.partition_counts() if PREFIX in n]).items():
        places = [(name, number) for number in range(found.partitions)]
        committed = group_offsets(cluster, places)
        partitions = [Partition(committed.get(place), _records(cluster, place)) for place in places]
        topics[name] = Topic({setting: found.config[setting] for setting in _CONFIG}, partitions)
    return topics


def _records(cluster, place):
    records = []
    with closing(cluster.reader()) as reader:
        reader.assign([TopicPartition(*place, OFFSET_BEGINNING)])
        while not (message := wait_for(lambda: reader.consume(1, 1), f"the end of {place}")[0]).error():
            records.append(Record(message.offset(), message.key(), message.value(), message.headers() or []))
    return records


def _graph(lineage):
    last = {topic: {key: records[-1].value for key, records in lineage.history(topic).items()} for topic in GRAPH}
    return {topic: {key: value for key, value in values.items() if value} for topic, values in last.items()}


def pack_directory(directory, target):
    """RocksDB's diagnostic logs are left out: they name the machine's paths, and nothing reads them."""
    with tarfile.open(target, "w:xz") as archive:
        for file in sorted(directory.rglob("*")):
            if file.is_file() and not file.name.startswith("LOG"):
                assert str(directory.parent).encode() not in file.read_bytes(), f"{file} holds a path of this machine"
                entry = tarfile.TarInfo(str(file.relative_to(directory)))
                entry.size = file.stat().st_size
                with file.open("rb") as content:
                    archive.addfile(entry, content)


if __name__ == "__main__":
    main()
