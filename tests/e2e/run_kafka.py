"""`harvest kafka` on a real PostgreSQL, Connect, Kafka Streams, Kafka and worker. `make e2e-kafka` runs it.

None of them sends an OpenLineage event.
"""

import json
import time
from contextlib import closing, suppress

import psycopg

from streamlineage.kafka.follow import Follower
from tests.e2e.connect import SECONDS, apache_plugin, debezium_plugin, running_connect
from tests.e2e.jars import LOGGING, fetched
from tests.e2e.receiving import Received, sent_events
from tests.e2e.run_debezium import EXAMPLE
from tests.support.jvm import run_java
from tests.support.postgres import OWNER, PASSWORD, running_postgres
from tests.support.waiting import wait_for

BYTES = "org.apache.kafka.connect.converters.ByteArrayConverter"
NEW_TOPICS = {"topic.creation.default.partitions": "1", "topic.creation.default.replication.factor": "-1"}


def example(name, port):
    """The connector of examples/debezium, without its OpenLineage settings."""
    text = (EXAMPLE / name).read_text().replace("localhost", "127.0.0.1").replace("5432", str(port))
    config = json.loads(text.replace("YOUR-USER", OWNER).replace("YOUR-PASSWORD", PASSWORD))
    return {key: value for key, value in config.items() if "openlineage" not in key + value and key != "topics"}


def copies(brokers, folder):
    """A file into a topic, that topic mirrored, and its copy into another file."""
    mirror = {f"{side}.cluster.bootstrap.servers": brokers for side in ("source", "target")}
    mirror |= {"source.cluster.alias": "east", "key.converter": BYTES, "value.converter": BYTES}
    mirror |= {"replication.factor": "1", "offset-syncs.topic.replication.factor": "1", "topics": "note[s]"}
    return {
        "tail": {"connector.class": "FileStreamSource", "file": str(folder / "in.txt"), "topic": "notes", **NEW_TOPICS},
        "mirror": {"connector.class": "org.apache.kafka.connect.mirror.MirrorSourceConnector", **mirror},
        "dump": {"connector.class": "FileStreamSink", "file": str(folder / "out.txt"), "topics": "east.notes"},
    }


def steps_of(*tables):
    paths = [(f"store.shop.{table}", f"cdc.shop.{table}", f"warehouse.public.raw_{table}") for table in tables]
    return {f"{path[n]} > {path[n + 1]}" for path in paths for n in (0, 1)}


def consume(cluster, group, topic):
    with closing(cluster.reader(group_id=group, enable_partition_eof=False)) as consumer:
        consumer.subscribe([topic])
        message = wait_for(lambda: consumer.poll(0.5), f"a record of {topic}", SECONDS)
        consumer.commit(message=message, asynchronous=False)


def test_a_path_from_a_table_through_connect_and_a_topic_to_a_consumer_group(lineage, tmp_path):
    cluster, said = lineage.cluster, []
    copied = {"in.txt > notes", "notes > east.notes", "east.notes > out.txt"}
    lineage.worker().ready()

    def sql(database, text):
        login = {"host": "127.0.0.1", "port": port, "user": OWNER, "password": PASSWORD}
        with psycopg.connect(dbname=database, autocommit=True, **login) as connection:
            cursor = connection.execute(text)
            return cursor.description and cursor.fetchall()

    def until(what, has_happened):
        def check():
            time.sleep(1)
            connect.check()
            with suppress(psycopg.errors.UndefinedTable):
                return has_happened()

        wait_for(check, what, SECONDS)

    def arrives(table, rows):
        until(f"{rows} {table}", lambda: sql("warehouse", f"select count(*) from raw_{table}") == [(rows,)])

    def listed(name):
        return set(connect.request("GET", f"/connectors/{name}/topics")[name]["topics"])

    def harvest(status=0):
        said.append(lineage.command("harvest", "kafka", "--connect", connect.url, "--strict", status=status).stderr)
        received = Received(lineage, tmp_path)
        assert received.dead_letters == []
        return received

    def unused():
        return {row["name"] for row in json.loads(lineage.command("unused", "--format", "json").stdout)["rows"]}

    with (
        running_postgres(wal_level="logical") as port,
        running_connect(tmp_path / "connect", cluster.brokers, debezium_plugin(), apache_plugin()) as connect,
    ):
        for database in "store", "warehouse":
            sql("postgres", f"create database {database}")
        sql("store", (EXAMPLE / "shop.sql").read_text())
        (tmp_path / "in.txt").write_text("a note\n")
        source = example("source.json", port) | {"table.include.list": r"shop\..*"}
        sink = example("sink.json", port) | {"topics.regex": r"cdc\.shop\.\w+"}
        connect.configure("capture", source)
        until("both topics", lambda: listed("capture") >= {"cdc.shop.orders", "cdc.shop.customers"})
        connect.configure("load", sink)
        others = copies(cluster.brokers, tmp_path)
        for name, topic in ("tail", "notes"), ("mirror", "east.notes"), ("dump", "east.notes"):
            connect.configure(name, others[name])
            until(name, lambda name=name, topic=topic: topic in listed(name))
        arrives("orders", 1)
        arrives("customers", 1)
        consume(cluster, "billing", "cdc.shop.orders")
        streams = fetched("kafka-streams", ["org.apache.kafka:kafka-streams:4.2.0", LOGGING]).iterdir()
        arguments = cluster.brokers, "counting", "cdc.shop.customers", tmp_path / "streams"
        run_java("CountByValue", tmp_path, *arguments, jars=list(streams))
        assert {"counting-totals-changelog", "counting-by-value-repartition"} <= cluster.partition_counts().keys()

        received = harvest()
        assert received.steps() == steps_of("orders", "customers") | copied
        reached = received.graph.downstream(received.dataset("store.shop.orders"))
        assert {each.name: each.depth for each in reached} == {
            "capture": 1,
            "cdc.shop.orders": 2,
            "billing": 3,
            "load": 3,
            "warehouse.public.raw_orders": 4,
        }
        assert received.dataset("store.shop.orders").namespace == f"postgres://127.0.0.1:{port}"
        assert {job["name"]: job["type"] for job in received.jobs} == {
            **dict.fromkeys(["capture", "tail", "mirror"], "SOURCE"),
            **dict.fromkeys(["load", "dump"], "SINK"),
            "billing": "CONSUMER_GROUP",
            "counting": "STREAMS_APPLICATION",
        }
        topics = {node.name for node in received.graph.datasets() if node.namespace.startswith("kafka://")}
        assert topics == {"cdc.shop.orders", "cdc.shop.customers", "notes", "east.notes"}
        assert topics <= unused()

        # After a reset, Connect lists only the topic whose table changes. A stopped connector has no tasks either.
        connect.request("PUT", "/connectors/mirror/stop")
        for name in "capture", "load", "mirror":
            connect.request("PUT", f"/connectors/{name}/topics/reset")
        for name in "capture", "load":
            connect.restart(name)
        sql("store", "insert into shop.orders values (2, 1, 100)")
        arrives("orders", 2)
        consume(cluster, "billing", "cdc.shop.orders")
        assert (listed("capture"), listed("mirror")) == ({"cdc.shop.orders"}, set())
        assert harvest().steps() == steps_of("orders", "customers") | copied
        assert topics - unused() == {"cdc.shop.orders"}

        # Connect goes on listing the topic of a table that is no longer captured.
        sql("store", "insert into shop.customers values (2, '')")
        arrives("customers", 2)
        connect.configure("capture", source | {"table.include.list": r"shop\.o.*"})
        connect.configure("load", sink | {"topics.regex": r"cdc\.shop\.o\w+"})
        connect.request("DELETE", "/connectors/dump")
        assert "cdc.shop.customers" in listed("capture")
        left = steps_of("orders") | copied - {"east.notes > out.txt"}
        received = harvest()
        assert received.steps() == left
        assert received.job("dump")["retired"]
        assert "connect-dump" not in [job["name"] for job in received.jobs]

    assert harvest(status=1).steps() == left
    assert "cannot be reached" in said[-1]
    assert {event["producer"] for event in sent_events(lineage)} == {"urn:streamlineage:harvest"}
    with Follower(cluster, ["events", "harvests"]) as follower:
        assert PASSWORD not in str([list(follower.until_caught_up()), said, lineage.logs()])
