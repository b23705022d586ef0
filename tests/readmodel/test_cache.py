"""The commands' read model in the user's cache folder, on a real Kafka."""

import json
import os
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from streamlineage.graph.model import TOPICS
from streamlineage.kafka.cluster import Cluster
from streamlineage.kafka.publish import Publisher
from streamlineage.kafka.topics import ensure_topics
from streamlineage.readmodel import cache
from streamlineage.readmodel.cache import file_name, read_from_kafka
from streamlineage.readmodel.writer import Writer
from streamlineage.records.keys import to_json
from tests.graph.building import ran, records_of
from tests.support.events import dataset
from tests.support.models import graph_in
from tests.support.waiting import wait_for


def write(lineage, job, tombstones=False):
    """The records of a job that reads `a`, as a worker would write them. Returns how many."""
    records = [each for each in records_of([ran(job, 1, ["a"])]) if each[0] != "datasets"]
    with Publisher(lineage.cluster) as publisher:
        for topic, key, record in records:
            value = None if tombstones else to_json(record)
            publisher.send(lineage.cluster.topic(topic), value, "a test", key=key, partition=0)
    return len(records)


def jobs(lineage, folder=None):
    database = read_from_kafka(lineage.cluster, TOPICS, folder or lineage.settings.cache_dir, lambda left: None)
    with closing(database):
        return sorted(job.name for job in graph_in(database).jobs())


def downstream(lineage, name="a"):
    done = lineage.command("downstream", name, "--format", "jsonl")
    return sorted(json.loads(line)["name"] for line in done.stdout.splitlines())


def file_of(lineage):
    return lineage.settings.cache_dir / "graphs" / file_name(lineage.cluster)


def execute(lineage, sql):
    with closing(sqlite3.connect(file_of(lineage))) as connection, connection:
        connection.execute(sql)


def test_there_is_a_file_for_each_cluster_prefix_and_login_whatever_the_password():
    def name(brokers="a:1,b:1", prefix="p", user="ann", password="one"):
        return file_name(Cluster(brokers, prefix, {"sasl.username": user, "sasl.password": password}))

    assert len({name(), name(brokers="a:1"), name(prefix="q"), name(user="bob")}) == 4
    assert name() == name(brokers="b:1, a:1") == name(password="two")


def test_only_what_is_new_is_read_and_a_file_in_doubt_is_made_again(lineage, monkeypatch, caplog):
    def read_now(expected):
        """How many records it took to answer."""
        written.clear()
        assert jobs(lineage) == expected
        return len(written)

    def counting(own, changes, positions=None):
        written.extend(changes := list(changes))
        original(own, changes, positions)

    written, original = [], Writer.write
    monkeypatch.setattr(Writer, "write", counting)
    ensure_topics(lineage.settings)
    each = write(lineage, "one")
    assert (read_now(["one"]), read_now(["one"])) == (each, 0)
    write(lineage, "two")
    assert read_now(["one", "two"]) == each
    file = file_of(lineage)
    assert (file.parent.stat().st_mode & 0o777, file.stat().st_mode & 0o777) == (0o700, 0o600)

    file.unlink()
    assert read_now(["one", "two"]) == 2 * each
    file.write_bytes(b"x" * 9000)
    assert read_now(["one", "two"]) == 2 * each
    assert "is damaged" in caplog.text

    write(lineage, "one", tombstones=True)
    execute(lineage, "UPDATE topics SET current_at = 0")
    assert read_now(["two"]) == 3 * each
    assert "may have missed a deletion" in caplog.text

    topics = [lineage.cluster.topic(topic) for topic in ("edges", "jobs")]
    for answer in lineage.cluster.admin.delete_topics(topics).values():
        answer.result()
    wait_for(lambda: lineage.cluster.partition_counts().keys().isdisjoint(topics), "the topics to go")
    ensure_topics(lineage.settings)
    for job in "wxyz":
        write(lineage, job)
    assert read_now([*"wxyz"]) == 4 * each
    assert "of another topic" in caplog.text


def test_commands_share_the_file_mend_it_and_do_without_it(lineage, tmp_path):
    ensure_topics(lineage.settings)
    write(lineage, "one")
    with ThreadPoolExecutor() as pool:
        assert list(pool.map(downstream, [lineage] * 3)) == [["one"]] * 3
    assert [file.name for file in file_of(lineage).parent.glob("*.sqlite")] == [file_of(lineage).name]

    # One command is still reading while the next writes.
    with closing(read_from_kafka(lineage.cluster, TOPICS, lineage.settings.cache_dir, lambda left: None)) as earlier:
        write(lineage, "two")
        assert jobs(lineage) == ["one", "two"]
        assert [job.name for job in graph_in(earlier).jobs()] == ["one"]

    # This damage shows only once the answer is being worked out.
    execute(lineage, "UPDATE edge_details SET details = x'7b'")
    assert downstream(lineage) == ["one", "two"]

    (tmp_path / "a file").touch()
    assert jobs(lineage, tmp_path / "a file" / "cache") == ["one", "two"]

    unused = file_of(lineage).with_name("other.sqlite")
    for file in unused, unused.with_suffix(".lock"):
        file.touch()
        os.utime(file, (0, time.time() - cache.UNUSED_SECONDS - 1))
    jobs(lineage)
    assert (unused.exists(), file_of(lineage).exists()) == (False, True)


def test_the_cache_and_serve_follow_a_rebuild_and_hold_no_password(lineage):
    password, old, new = "hunter2-hunter2", "postgres://old:5432", "postgres://new:5432"
    login = ["-X", "sasl.username=ann", "-X", f"sasl.password={password}"]
    lineage.worker().ready()
    serve = lineage.server("serve", "serve", *login)
    sent = dataset("a", f"postgres://ann:{password}@old:5432")
    lineage.process([ran("one", 1, [sent], ["b"]), ran("two", 1, [dataset("a", new)], ["c"])])
    assert downstream(lineage, f"{old}/a") == ["b", "one"]

    lineage.rebuild(names={"namespace_aliases": {f"postgres://ann:{password}@old:5432": new}})
    assert downstream(lineage, f"{new}/a") == ["b", "c", "one", "two"]
    assert lineage.command("search", "old:5432", *login).stdout == ""
    wait_for(lambda: '"downstream_count":2' in serve.get("/api/v1/dataset?name=a")[1], "serve to join the two")
    files = [*lineage.settings.cache_dir.rglob("*.sqlite*"), *serve.state_dir.rglob("*.sqlite*")]
    content = b"".join(file.name.encode() + file.read_bytes() for file in files)
    assert (new.encode() in content, password.encode() in content) == (True, False)
