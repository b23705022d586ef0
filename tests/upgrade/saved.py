"""An installation as a release left it, and what that release went on to make of it. See tools/save_release.py."""

import lzma
import tarfile
from functools import cache

import msgspec
import orjson

from streamlineage.processor.replay import Replay
from streamlineage.settings import Settings
from tests.support.installation import DATA
from tests.support.records import without_observed_time

PREFIX = "saved-release"
RELEASES = sorted(file.parent.name for file in DATA.glob("*/kafka.msgpack.xz"))
CORRECTED = (
    # Failed runs that end in COMPLETE.
    b'"airflow","broken.load"',
    b'"spark","shop_etl.write.lake_checked"',
    b'"spark","shop_etl.write.lake_checked_join"',
    b'"spark","shop_etl.write.lake_orders_enriched"',
    # Its read is inferred.
    b'"spark","shop_stream.write.lake_clicks_batched"',
    # It runs on two servers.
    b'"dbt","model.shop.stg_orders"',
)
"""The jobs that a8a7b31 got wrong, as they stand in keys."""


class Record(msgspec.Struct, array_like=True):
    offset: int
    key: bytes | None
    value: bytes | None
    headers: list[tuple[str, bytes | None]]


class Partition(msgspec.Struct):
    committed: int | None
    """The group's offset."""
    records: list[Record]

    @property
    def waiting(self):
        return [record for record in self.records if record.offset >= self.committed]


class Topic(msgspec.Struct):
    config: dict[str, str]
    partitions: list[Partition]


Graph = dict[str, dict[bytes, bytes]]
"""The JSON of each current record, by topic and key."""


class Saved(msgspec.Struct):
    release: str
    settings: dict[str, str | dict[str, str]]
    topics: dict[str, Topic]
    """By their whole names."""
    later_events: list[bytes]
    graph_after_waiting: Graph
    """What the release published once it had folded the records that wait in its internal topics."""
    graph_after_later: Graph

    @property
    def arguments(self):
        windows = [f"--keep-edges-for={job}={length}" for job, length in self.settings["keep_edges_for"].items()]
        return ["--run-retention", self.settings["run_retention"], *windows]

    @property
    def events(self):
        """Those that were sent before the release stopped."""
        return [record.value for each in self.topics[f"{PREFIX}.events"].partitions for record in each.records]

    def corrected_graph(self):
        """What all events give once they are read with the engines' corrections, under the release's names."""
        replay = Replay(Settings(**self.settings).at_generation(1))
        for event in *self.events, *self.later_events:
            replay.apply(event)
        graph = dict(self.graph_after_later)
        for topic in "edges", "columns", "runs":
            corrected = {key: orjson.dumps(new) for key, new in replay.records(topic).items() if _is_corrected(key)}
            graph[topic] = {key: old for key, old in graph[topic].items() if not _is_corrected(key)} | corrected
        return graph

    def write(self):
        content = lzma.compress(msgspec.msgpack.encode(self), preset=9 | lzma.PRESET_EXTREME)
        (DATA / self.release / "kafka.msgpack.xz").write_bytes(content)

    def unpack_directory(self, directory):
        with tarfile.open(DATA / self.release / "state.tar.xz") as archive:
            archive.extractall(directory, filter="data")


@cache
def load(release):
    return msgspec.msgpack.decode(lzma.decompress((DATA / release / "kafka.msgpack.xz").read_bytes()), type=Saved)


def _is_corrected(key):
    return any(job in key for job in CORRECTED)


def differences(expected, found):
    """Where today's decoded records differ from a release's graph. Fields that the release did not have are ignored."""
    wrong = []
    for topic, records in expected.items():
        for key in sorted({*records, *found[topic]}):
            old = without_observed_time(orjson.loads(records.get(key, b"null")))
            if (new := with_fields_of(old, found[topic].get(key))) != old:
                wrong.append(f"{topic} {key.decode()} should be {old} and is {new}")
    return wrong


def with_fields_of(old, new):
    if isinstance(old, dict) and isinstance(new, dict):
        return {name: with_fields_of(part, new[name]) for name, part in old.items() if name in new}
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return list(map(with_fields_of, old, new))
    return new
