"""The flags that every harvest command shares."""

import inspect
import logging
import signal
import sqlite3
from contextlib import closing, suppress

import click
import orjson
import pytest
from click.testing import CliRunner
from openlineage.client import facet_v2

from streamlineage.cli.harvest.common import harvester
from streamlineage.cli.main import streamlineage
from streamlineage.errors import StreamlineageError
from streamlineage.harvest import publishing
from streamlineage.harvest.findings import (
    Findings,
    FoundColumn,
    FoundDataset,
    FoundJob,
    FoundOwner,
    FoundTag,
    SqlTransformation,
    Unknown,
)
from streamlineage.harvest.plan import DAY
from streamlineage.kafka.follow import Follower
from streamlineage.kafka.offsets import end_offsets
from streamlineage.kafka.topics import ensure_topics
from streamlineage.records.times import now_micros
from tests.rules.folding import Graph
from tests.support.waiting import wait_for

TABLE = ("db", "orders")


@pytest.fixture(autouse=True)
def _own_logging(monkeypatch):
    monkeypatch.setattr(logging.root, "handlers", [])


def harvest(read, *flags):
    return CliRunner().invoke(click.command("example")(harvester(lambda settings: read())), ["--dry-run", *flags])


def everything(order=1):
    said = {
        "description": "Orders",
        "owners": [FoundOwner("sales", "TEAM"), FoundOwner("finance")][::order],
        "tags": [FoundTag("pii", "true", "email"), FoundTag("tier", "1")][::order],
    }
    inputs = {(("db", name), "id"): {SqlTransformation("DIRECT", "IDENTITY")} for name in "ab"[::order]}
    job = FoundJob({("db", "a"), ("db", "b")}, {TABLE: {"id": inputs, "*": inputs}}, "MODEL", path="x.sql", **said)
    table = FoundDataset("TABLE", columns=[FoundColumn("id", "int")], symlinks=[("db", "alias")], **said)
    return Findings("sql", "files", 1_700_000_000_000_000, {("etl", "load"): job}, {TABLE: table})


def test_a_source_with_a_time_gives_the_same_bytes_in_any_order():
    first, second = harvest(everything), harvest(lambda: everything(order=-1))
    assert first.stdout == second.stdout
    assert [orjson.loads(line)["eventTime"] for line in first.stdout.splitlines()] == [
        "2023-11-14T22:13:20.000000Z"
    ] * 2


def test_each_standard_facet_has_the_fields_of_the_official_clients():
    modules = [module for _, module in inspect.getmembers(facet_v2, inspect.ismodule)]
    official = {name: kind for module in modules for name, kind in vars(module).items() if name.endswith("Facet")}
    dataset, job = map(orjson.loads, harvest(everything).stdout.splitlines())
    facets = [facet for each in (dataset["dataset"], job["job"], *job["outputs"]) for facet in each["facets"].items()]
    standard = [facet for name, facet in facets if not name.startswith("streamlineage_")]
    assert len(standard) == 12
    for facet in standard:
        fields = {name: value for name, value in facet.items() if not name.startswith("_")}
        official[facet["_schemaURL"].rpartition("/")[2]](**fields)


@pytest.mark.parametrize(("flags", "status"), [([], 0), (["--strict"], 1)])
def test_unknowns_go_to_standard_error_and_stop_nothing(flags, status):
    findings = everything()
    findings.unknown.append(Unknown("x.sql:3", "dynamic SQL"))
    done = harvest(lambda: findings, *flags)
    assert (done.exit_code, done.stderr, done.stdout.count("\n")) == (status, "unknown: x.sql:3: dynamic SQL\n", 2)


def test_the_loop_outlives_a_failed_round_and_ends_cleanly_on_sigterm():
    rounds = [StreamlineageError("the file is locked"), KeyError("a fault"), everything()]

    def read():
        if not rounds:
            signal.raise_signal(signal.SIGTERM)
        if isinstance(outcome := rounds.pop(0), Exception):
            raise outcome
        return outcome

    done = harvest(read, "--every", "1ms")
    assert (done.exit_code, done.stdout.count("\n")) == (0, 2)
    assert "the file is locked (harvesting again" in done.stderr
    assert "KeyError: 'a fault'" in done.stderr
    assert harvest(everything, "--every", "0").exit_code == 2


def test_sigterm_is_obeyed_even_if_a_driver_swallows_the_interrupt():
    rounds = []

    def read():
        rounds.append(None)
        if len(rounds) > 1:
            raise click.UsageError("it went on")
        with suppress(KeyboardInterrupt):
            signal.raise_signal(signal.SIGTERM)
        raise StreamlineageError("the query was cancelled")

    assert harvest(read, "--every", "1ms").exit_code == 0


def test_on_kafka(lineage, tmp_path, monkeypatch):
    cluster, file = lineage.cluster, tmp_path / "shop.db"
    events, one_partition = cluster.topic("events"), lineage.settings.model_copy(update={"partitions": 1})

    def run(*flags, sql="", status=0):
        with closing(sqlite3.connect(file)) as connection:
            connection.executescript(sql)
        arguments = ["harvest", "database", f"sqlite:///{file}", "--source", "shop", "--partitions", "1", *flags]
        done = CliRunner().invoke(streamlineage, arguments, env=lineage.environment)
        assert done.exit_code == status, done.exception
        return str(done.exception) if status else done.stderr.strip().removeprefix("shop: ")

    def offsets():
        return end_offsets(cluster, [(events, 0), (cluster.topic("harvests"), 0)])

    def graph():
        """What the rules make of the input topic. A worker would do the same, after seconds of starting up."""
        with Follower(cluster, ["events"]) as follower:
            return Graph([orjson.loads(record.value) for record in follower.until_caught_up()])

    shop = "create table a (id); create view v as select id from a; create view w as select id from a"
    ensure_topics(one_partition, [events])
    lineage.configure(events, {"max.message.bytes": 100})
    assert "max.message.bytes" in run(sql=shop, status=1)
    lineage.configure(events, {"max.message.bytes": 1_000_000})
    assert run() == "2 jobs and 3 datasets published, 0 unchanged, 0 withdrawn"
    before = offsets()
    assert run() == "0 published, 2 jobs and 3 datasets unchanged, 0 withdrawn"
    assert offsets() == before

    # Each way of losing the events before a worker has read them.
    renewed = "0 published, 2 jobs and 3 datasets renewed, 0 unchanged, 0 withdrawn"
    cluster.admin.delete_topics([events])[events].result()
    wait_for(lambda: events not in cluster.partition_counts(), "the topic to go")
    ensure_topics(one_partition, [events])
    lineage.publish([{"job": "other", "run_id": "1"}])
    assert run() == renewed
    lineage.expire(events)
    assert run() == renewed

    assert run(sql="drop view w") == "0 published, 1 job and 2 datasets unchanged, 1 job and 1 dataset withdrawn"
    assert "--allow-empty" in run(sql="drop view v; drop table a", status=1)
    left = graph()
    edges = sorted((edge["source"]["name"], edge["target"]["name"]) for edge in left.records("edges").values())
    assert edges == [("a", "v.view"), ("v.view", "v")]
    assert [record["column"] for record in left.records("columns").values()] == ["id"]
    described = {record["name"]: record["type"] for record in left.records("datasets").values()}
    assert described == {"a": "TABLE", "v": "VIEW", "w": None}
    assert run("--allow-empty") == "0 published, 0 unchanged, 1 job and 2 datasets withdrawn"
    assert graph().records("edges") == {}

    run(sql="create table b (id)")
    for days, outcome in (14, "1 dataset unchanged"), (16, "1 dataset renewed"):
        monkeypatch.setattr(publishing, "now_micros", lambda days=days: now_micros() + days * DAY)
        assert outcome in run()
