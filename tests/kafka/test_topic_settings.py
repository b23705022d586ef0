"""Settings that a cluster refuses, hides or sets to -1, with no broker."""

import json
import shlex
import time
from concurrent.futures import Future
from threading import Event
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from streamlineage.cli.main import streamlineage
from streamlineage.errors import StreamlineageError
from streamlineage.kafka.cluster import Cluster
from streamlineage.kafka.creation import allowed_config
from streamlineage.kafka.topics import FoundTopic, describe_topics, ensure_topics, wanted_topics
from streamlineage.kafka.trust import Staleness, staleness_of
from streamlineage.notify.bookmarks import may_have_missed_removals
from streamlineage.notify.store import Bookmark
from streamlineage.processor.directory import StateDirectory
from streamlineage.readmodel.database import Database
from streamlineage.readmodel.writer import Writer
from streamlineage.server.following.feed import Feed
from streamlineage.settings import Settings

DAY = 86_400
SIZE = "max.message.bytes"
WANTED = {"cleanup.policy": "compact", SIZE: "33619968", "segment.ms": "1", "min.insync.replicas": "2"}


def without(*settings):
    return {setting: value for setting, value in WANTED.items() if setting not in settings}


@pytest.mark.parametrize(
    ("allows", "expected"),
    [
        (lambda config: True, WANTED),
        (lambda config: int(config.get(SIZE, 0)) <= 8_000_001, WANTED | {SIZE: "8000001"}),
        (lambda config: 2_000_000 <= int(config.get(SIZE, 2_000_000)) <= 4_000_000, WANTED | {SIZE: "4000000"}),
        (lambda config: SIZE not in config, without(SIZE)),
        (lambda config: "segment.ms" not in config and "min.insync.replicas" in config, without("segment.ms")),
        (lambda config: len(config) == 1, {"cleanup.policy": "compact"}),
        (lambda config: "cleanup.policy" not in config, None),
    ],
    ids=["anything", "cap", "range", "forbidden", "demanded", "only the policy", "no compaction"],
)
def test_as_little_is_given_up_as_will_do(allows, expected):
    assert allowed_config(WANTED, ["cleanup.policy"], allows) == expected


def show(monkeypatch, config):
    """Every topic exists and shows just these settings, as Apache Kafka cannot be made to."""

    def answer(value):
        (future := Future()).set_result(value)
        return future

    topic = SimpleNamespace(topic_id="id", partitions=[0])
    entries = {setting: SimpleNamespace(value=value) for setting, value in config.items()}
    admin = SimpleNamespace(
        describe_topics=lambda topics, **_: dict.fromkeys(topics.topic_names, answer(topic)),
        describe_configs=lambda resources, **_: dict.fromkeys(resources, answer(entries)),
    )
    monkeypatch.setattr(Cluster, "admin", admin)


def test_hidden_settings_are_assumed_and_said_to_be(monkeypatch, caplog):
    settings = Settings(prefix="hidden")
    show(monkeypatch, {"retention.ms": None})
    monkeypatch.setattr(Cluster, "partition_counts", lambda _: dict.fromkeys(wanted_topics(settings), 1))
    for _ in range(2):
        edges = ensure_topics(settings)["hidden.edges"]
    assert (edges.config[SIZE], edges.kept_seconds("retention.ms")) == ("1048588", 7 * DAY)
    assert caplog.text.count("does not show retention.ms of the topic hidden.by-job: make sure that it is -1") == 1
    assert caplog.text.count("under 1,048,588 bytes (max.message.bytes of hidden.events, which Kafka hides") == 1


@pytest.mark.parametrize(
    ("kept_ms", "topic_id", "age_seconds", "doubt"),
    [
        ("1000", "id", 0.9, None),
        ("1000", "id", 1.1, Staleness.TOO_OLD),
        ("0", "id", 0, Staleness.TOO_OLD),
        ("-1", "id", 1e9, None),
        ("-1", "other", 0, Staleness.OTHER_TOPIC),
        ("1000", "other", 5, Staleness.OTHER_TOPIC),
    ],
)
def test_a_copy_is_trusted_if_its_topic_is_the_same_and_kept_its_tombstones(kept_ms, topic_id, age_seconds, doubt):
    assert staleness_of(FoundTopic("id", 1, {"delete.retention.ms": kept_ms}), topic_id, age_seconds) is doubt


def state_directory_resumes(topic, age_seconds, folder, monkeypatch):
    store = folder / "group" / "default" / "topic" / "0"
    store.mkdir(parents=True)
    store.with_suffix(".current").write_text(json.dumps({"changelog": topic.id, "time": time.time() - age_seconds}))
    StateDirectory(folder, "group").drop_if_stale(("topic", 0), topic)
    return store.exists()


def read_model_resumes(topic, age_seconds, folder, monkeypatch):
    writer, ends = Writer(Database(folder / "graph.sqlite")), {("runs", 0): 5}
    writer.resume({"runs": topic}, ends)
    writer.write([], ends)
    writer.mark_current(["runs"], time.time() - age_seconds)
    writer.commit()
    return writer.resume({"runs": topic}, ends) == ends


def notify_resumes(topic, age_seconds, folder, monkeypatch):
    return not may_have_missed_removals(Cluster(), {("edges", 0): Bookmark(topic.id, 0, 0, 0)}, age_seconds * 10**6)


def feed_resumes(topic, age_seconds, folder, monkeypatch):
    feed = Feed(Cluster(), SimpleNamespace(topics=["edges"]), 1, Event())
    monkeypatch.setattr(feed, "_look", lambda: ({"edges": topic}, {}))
    try:
        return feed._check({"edges": topic}, age_seconds) == {}
    except StreamlineageError:
        return False


@pytest.mark.parametrize("resumes", [state_directory_resumes, read_model_resumes, notify_resumes, feed_resumes])
@pytest.mark.parametrize(
    ("kept_ms", "age_seconds", "expected"),
    [("-1", 400 * DAY, True), ("86400000", 2 * DAY, False), (None, DAY // 4, True), (None, 2 * DAY, False)],
)
def test_each_reader_of_a_compacted_topic_judges_alike(resumes, kept_ms, age_seconds, expected, tmp_path, monkeypatch):
    show(monkeypatch, {"delete.retention.ms": kept_ms})
    topic = describe_topics(Cluster(), ["topic"])["topic"]
    assert resumes(topic, age_seconds, tmp_path, monkeypatch) is expected


def test_topics_prints_the_same_topics_in_each_format_without_a_broker(monkeypatch):
    monkeypatch.setattr(Cluster, "admin", None)
    monkeypatch.setattr("streamlineage.cli.options.configure_logging", lambda *_: None)

    def printed(format):
        flags = ["--format", format, "--prefix", "p", "--input-retention", "2d", "--brokers", "[::1]:9092"]
        return CliRunner().invoke(streamlineage, ["topics", *flags], catch_exceptions=False).stdout

    plans = {plan["name"]: plan for plan in json.loads(printed("json"))}
    assert plans.keys() == {*wanted_topics(Settings(prefix="p")), "p.changes", "p.harvests", "p.schemas"}
    assert plans["p.events"]["config"].items() >= {"retention.ms": "172800000", "min.insync.replicas": "2"}.items()
    assert plans["p.by-job"]["required"] == ["cleanup.policy", "retention.ms", "retention.bytes"]
    assert [line.split()[0] for line in printed("table").splitlines()[1:]] == list(plans)
    commands = printed("commands").splitlines()
    assert [words[words.index("--topic") + 1] for words in map(shlex.split, commands)] == list(plans)
    assert "--bootstrap-server '[::1]:9092'" in commands[0]
