"""Connectors' configurations, and the pairs that they give."""

import lzma
from pathlib import Path

import orjson
import pytest

from streamlineage.harvest.kafka.connect.databases import database_at
from tests.harvest.kafka.rounds import Rounds, connector, group

PG = "io.debezium.connector.postgresql.PostgresConnector"
DEBEZIUM_SINK, JDBC_SINK = "io.debezium.connector.jdbc.JdbcSinkConnector", "io.confluent.connect.jdbc.JdbcSinkConnector"
JDBC, S3 = "io.confluent.connect.jdbc.JdbcSourceConnector", "io.confluent.connect.s3.S3SinkConnector"
MIRROR = "org.apache.kafka.connect.mirror.MirrorSourceConnector"
STORE = {"database.hostname": "db", "database.dbname": "store", "topic.prefix": "cdc", "database.password": "hunter2"}
URL = {"connection.url": "jdbc:postgresql://db/dw?user=me&password=hunter2"}
EAST = {"source.cluster.alias": "east", "source.cluster.bootstrap.servers": "east:9092"}
SHOP, DW = "postgres://db:5432/store.shop", "postgres://db:5432/dw"
ORDERS, CARTS = f"{SHOP}.orders > cdc.shop.orders", f"{SHOP}.carts > cdc.shop.carts"


def transform(kind, **settings):
    package = "" if "." in kind else "org.apache.kafka.connect.transforms."
    own = {f"transforms.t.{key.replace('_', '.')}": value for key, value in settings.items()}
    return {"transforms": "t", "transforms.t.type": package + kind, **own}


def router(regex, replacement):
    return transform("RegexRouter", regex=regex, replacement=replacement)


def tables(patterns, **more):
    return STORE | {"table.include.list": patterns} | more


LAST_LEVEL = router(r"([^.]+)\.([^.]+)\.([^.]+)", "$3")
SHARDS = transform("io.debezium.transforms.ByLogicalTableRouter", topic_regex=r"(.*)_\d+", topic_replacement="$1")
OUTBOX = transform("io.debezium.transforms.outbox.EventRouter")
DROPPING = transform("Filter", predicate="p") | {"predicates.p.type": "x.TopicNameMatches", "predicates.p.pattern": "b"}


def case(kind, config, steps, listed="", others="", parts=(), gap=None):
    """`listed` are the topics that Connect lists, and `others` those that merely exist."""
    return pytest.param(connector(kind, config, listed=listed.split(), parts=parts), others.split(), set(steps), gap)


CASES = [
    case(PG, tables("shop.orders,shop.carts"), [ORDERS, CARTS]),
    case(PG, tables(r"^shop\.(orders|carts)$"), [ORDERS, CARTS]),
    case(PG, tables("Shop.Orders"), [ORDERS], others="cdc.shop.orders"),
    case(
        PG, tables("shop.orders"), [ORDERS], "cdc.shop.carts old.shop.orders cdc.transaction __debezium-heartbeat.cdc"
    ),
    case(
        PG, tables(r"shop\..*"), [ORDERS], "cdc.shop.orders cdc.hr.pay cdc2.shop.carts cdc", "cdc.shop.orders_enriched"
    ),
    case(PG, STORE, [], others="cdc.shop.orders", gap="lists none of its topics"),
    case(PG, STORE | {"table.exclude.list": ".*carts"}, [ORDERS], "cdc.shop.orders cdc.shop.carts"),
    case(PG, tables(r"shop\.ord"), [f"{SHOP}.ord > cdc.shop.ord"], "cdc.shop.orders"),
    case(PG, tables(r"shop\.(?!carts).*"), [ORDERS], "cdc.shop.orders", gap="cannot be run"),
    case(PG, tables("shop.orders") | router("cdc", "x"), [ORDERS]),
    case(PG, tables(r"shop\..*") | LAST_LEVEL, [f"{SHOP}.order_items > order_items"], "order_items"),
    case(PG, STORE | LAST_LEVEL, ["? > order_items"], "order_items", gap="do not tell which"),
    case(PG, tables(r"shop\..*,hr\..*") | LAST_LEVEL, ["? > pay"], "pay", gap="do not tell which"),
    case(PG, STORE | router(r"cdc\.(.*)", "raw.$1.v1"), [f"{SHOP}.orders > raw.shop.orders.v1"], "raw.shop.orders.v1"),
    case(PG, tables(r"shop\..*") | router(".*", "all"), ["? > all"], "all", gap="do not tell which"),
    case(PG, tables(r"shop\..*") | SHARDS, ["? > cdc.shop.orders"], "cdc.shop.orders", gap="do not tell which"),
    case(PG, tables("shop.o_(1|2)") | SHARDS, [f"{SHOP}.o_{n} > cdc.shop.o" for n in (1, 2)], "cdc.shop.o"),
    case(PG, tables("shop.out") | OUTBOX, [f"{SHOP}.out > a", f"{SHOP}.out > b"], "a b", gap="record's content"),
    case(PG, tables("shop.orders") | transform("com.example.Mask"), [ORDERS], gap="transform that is not known"),
    case(
        PG, tables("shop.a") | {"database.hostname": "${env:DB}"}, ["? > cdc.shop.a"], gap="does not show its far end"
    ),
    case(PG, STORE | {"topic.delimiter": "_"}, ["? > cdc_a_b_c"], "cdc_a_b_c", gap="do not tell which"),
    case(
        "MySqlConnector",
        {"database.hostname": "db", "database.server.name": "cdc", "database.whitelist": "shop"},
        ["mysql://db:3306/shop.orders > cdc.shop.orders"],
        "cdc.shop.orders cdc.hr.pay cdc",
    ),
    case(
        "io.debezium.connector.sqlserver.SqlServerConnector",
        {"database.hostname": "db", "database.names": "Eu,Us", "topic.prefix": "cdc"},
        ["mssql://db:1433/us.dbo.orders > cdc.Us.dbo.Orders"],
        "cdc.Us.dbo.Orders",
    ),
    case(
        "io.debezium.connector.mongodb.MongoDbConnector",
        {"mongodb.connection.string": "mongodb://me:hunter2@a,b/?replicaSet=rs", "topic.prefix": "cdc"},
        ["mongodb://a:27017,b:27017/shop.carts > cdc.shop.carts"],
        "cdc.shop.carts",
    ),
    case(DEBEZIUM_SINK, URL | {"topics": "a.B,c"}, [f"a.B > {DW}.public.a_b", f"c > {DW}.public.c"], "stale"),
    case(
        DEBEZIUM_SINK,
        URL | {"topics.regex": r"cdc\.shop\.o\w+", "collection.name.format": "raw.${topic}"} | LAST_LEVEL,
        [f"cdc.shop.orders > {DW}.raw.orders"],
        others="cdc.shop.orders cdc.shop.orders.dlq old.cdc.shop.orders",
    ),
    case(
        DEBEZIUM_SINK,
        URL | {"topics": "cdc.shop.orders", "collection.name.format": "${source.schema}.${source.table}"},
        [f"cdc.shop.orders > {DW}.shop.orders"],
        gap="by a record's source",
    ),
    case(JDBC_SINK, URL | {"topics": "raw.Orders"}, [f"raw.Orders > {DW}.raw.Orders"]),
    case(JDBC_SINK, URL | {"topics": "a,b"} | DROPPING, [f"a > {DW}.public.a", "b > ?"]),
    case(JDBC_SINK, URL | {"topics": "a"} | transform("TimestampRouter"), ["a > ?"], gap="far end is unknown"),
    case(
        JDBC_SINK,
        URL | {"topics": "a", "table.name.format": "t"} | transform("TimestampRouter"),
        [f"a > {DW}.public.t"],
    ),
    case(JDBC_SINK, {"topics": "a", "connection.url": "${file:/s:url}"}, ["a > ?"], gap="does not show its far end"),
    case(JDBC_SINK, URL | {"topics.regex": "[a-z&&[^b]]"}, [f"a > {DW}.public.a"], "a", "b", gap="Connect has seen"),
    case(JDBC, URL | {"table.whitelist": "a,s.b", "topic.prefix": "x-"}, [f"{DW}.public.a > x-a", f"{DW}.s.b > x-b"]),
    case(JDBC, URL | {"table.whitelist": "a"}, [f"{DW}.raw.a > a"], "stale", parts=['"raw"."a"']),
    case(JDBC, URL | {"topic.prefix": "x-"}, ["? > x-a"], "x-a", "x-b", gap="far end is unknown"),
    case(
        JDBC,
        URL | {"query": "select * from a join s.b using (id) where pin = 'hunter2'", "topic.prefix": "both"},
        [f"{DW}.public.a > both", f"{DW}.s.b > both"],
    ),
    case(JDBC, URL | {"query": "call hunter2()", "topic.prefix": "t"}, ["? > t"], gap="of its query"),
    case(
        S3,
        {"topics": "a,b", "s3.bucket.name": "lake", "errors.deadletterqueue.topic.name": "dlq"},
        ["a > s3://lake/topics/a", "b > s3://lake/topics/b", "a > dlq", "b > dlq"],
    ),
    case("io.lenses.S3SinkConnector", {"topics": "a"}, ["a > ?"], gap="far end is unknown"),
    case("S3Source", {"s3.bucket.name": "lake", "topics.dir": "in", "topic.regex.list": "a:.*"}, ["s3://lake/in > a"]),
    case("S3Source", {"s3.bucket.name": "lake"}, ["s3://lake/topics/a > a"], "a", gap="Connect has seen"),
    case("FileStreamSource", {"file": "/in/a.txt", "topic": "a"}, ["file//in/a.txt > a"], "stale"),
    case("FileStreamSinkConnector", {"file": "/out.txt", "topics": "a,b"}, ["a > file//out.txt", "b > file//out.txt"]),
    case(MIRROR, EAST, ["kafka://east:9092/a-1 > east.a-1"], "east.old", parts=["a-1-0", "a-1-1", "heartbeats-0"]),
    case(MIRROR, EAST | {"topics": "a.*"}, ["kafka://east:9092/ab > east.ab"], "east.ab east.b", "east.ac"),
    case(MIRROR, EAST, [], others="east.a", gap="what it mirrors is unknown"),
    case(
        MIRROR,
        EAST | {"topics": "a,absent", "replication.policy.class": "x.IdentityReplicationPolicy"},
        ["kafka://east:9092/a > a"],
        others="a",
    ),
    case(
        MIRROR,
        {"source.cluster.bootstrap.servers": "broker-1:9092", "producer.override.bootstrap.servers": "west:9092"},
        ["a > kafka://west:9092/source.a"],
        others="a",
        parts=["a-0"],
    ),
    case("com.example.PigeonSource", {}, ["? > a"], "a __consumer_offsets connect-offsets", gap="far end is unknown"),
    case("com.example.PigeonSource", {"kafka.topic": "a"}, ["? > a"], "stale", "a", gap="far end is unknown"),
    case("com.example.PigeonSink", {"topics.regex": "a.*"}, ["ab > ?"], "stale", "ab ba", gap="far end is unknown"),
]


@pytest.mark.parametrize(("given", "others", "steps", "gap"), CASES)
def test_the_pairs_of_a_connector(given, others, steps, gap):
    rounds = Rounds().harvest({*given.topics, *others}, connectors=[given])
    assert rounds.steps() == steps
    gaps = rounds.job("it")["gaps"]
    assert any(gap in each for each in gaps) if gap else gaps == []
    assert sorted(reason for _, reason in rounds.unknown) == gaps
    assert "hunter2" not in str([rounds.events, rounds.ledger, rounds.unknown, given])


@pytest.mark.parametrize(
    ("url", "table"),
    [
        ("jdbc:postgresql://me:hunter2@db:5433/dw?currentSchema=raw,public", "postgres://db:5433/dw.raw.t"),
        ("jdbc:mysql://db/dw?user=me@corp&password=hunter2@", "mysql://db/dw.t"),
        ("jdbc:sqlserver://db;password={;databaseName=hunter2};databaseName=dw", "mssql://db/dw.dbo.t"),
        ("jdbc:oracle:thin:me/hunter2@//db:1521/dw", "oracle://db:1521/dw.ME.t"),
        ("jdbc:db2://db:50000/dw:user=me;password=hunter2;", "db2://db:50000/dw.ME.t"),
        ("jdbc:postgresql://me:123/hunter2@db/dw", None),
        ("jdbc:postgresql://me:123/hunter2?x@db/dw", None),
        ("jdbc:mysql://(host=db,password=hunter2)/dw", None),
        ("jdbc:pigeon://db/dw", None),
    ],
)
def test_an_address_is_taken_only_if_it_cannot_be_a_password(url, table):
    database = database_at(url, "me")
    assert (database and "/".join(database.table(["t"]))) == table


def test_the_list_of_topics_never_withdraws_but_the_configuration_does():
    topics = {"cdc.shop.orders", "cdc.shop.carts", "a"}

    def both(patterns, listed):
        return [connector(PG, tables(patterns), listed=listed - {"a"}), connector("Odd", {}, "odd", listed & {"a"})]

    rounds = Rounds().harvest(topics, connectors=both(r"shop\..*", set()))
    assert rounds.job("it")["gaps"]
    for listed in topics, set(), {"cdc.shop.carts"}:
        assert rounds.harvest(topics, connectors=both(r"shop\..*", listed)).steps() == {ORDERS, CARTS, "? > a"}
    assert (rounds.job("it")["gaps"], rounds.plan.sendings) == ([], [])
    assert rounds.harvest(topics, connectors=both(r"shop\.o.*", {"cdc.shop.carts"})).steps() == {ORDERS, "? > a"}
    assert rounds.harvest(topics - {"a"}, connectors=both(r"shop\.o.*", topics)).steps() == {ORDERS}
    assert rounds.harvest(topics, connectors=[]).steps() == set()
    assert not any(entry.note for entry in rounds.ledger.values())


def test_a_stopped_connector_keeps_what_its_tasks_had():
    rounds = Rounds().harvest({"a"}, connectors=[connector(JDBC, URL, parts=["raw.a"])])
    assert rounds.harvest({"a"}, connectors=[connector(JDBC, URL)]).steps() == {f"{DW}.raw.a > a"}


@pytest.mark.parametrize("own", [{}, {"consumer.override.group.id": "loader-9f86d081"}])
def test_a_sink_and_its_consumer_group_are_one_job(own):
    sink = connector(S3, {"topics": "a,b", "s3.bucket.name": "lake"} | own)
    rounds = Rounds().harvest({"a", "b"}, [group(sink.group, a=1, b=1)])
    rounds.harvest({"a", "b"}, [group(sink.group, a=2, b=1)], [sink])
    if not own:
        assert rounds.reads() == {("it", "a"): True, ("it", "b"): False}
    sink.config["topics"] = "b"
    assert rounds.harvest({"a", "b"}, [group(sink.group, a=2, b=2)], [sink]).reads() == {("it", "b"): True}
    assert rounds.steps() == {"b > s3://lake/topics/b"}
    for _ in range(2):
        assert rounds.harvest({"a", "b"}, [group(sink.group, a=2, b=3)], []).reads() == {}
    assert len(rounds.harvest({"a", "b"}, [group(sink.group, a=2, b=4)], []).reads()) == 1


def test_a_connector_that_emits_openlineage_is_one_job_with_the_same_edges():
    recording = Path(__file__).parents[2] / "data" / "truth" / "recorded-debezium-routed-sink.jsonl.xz"
    rounds = Rounds()
    rounds.events = [orjson.loads(line) for line in lzma.decompress(recording.read_bytes()).splitlines()]
    configs = {}
    for event in sorted(rounds.events, key=lambda event: event["eventTime"]):
        config = dict(line.split("=", 1) for line in event["run"]["facets"]["debezium_config"]["configs"])
        configs[config["name"]] = config
    rounds.harvest(set(), connectors=[connector(c["connector.class"], c, name) for name, c in configs.items()])
    assert {job["name"] for job in rounds.graph["jobs"].values()} == {"cdc.0", "cdc-sink.0"}
    assert all(edge["observed"] and edge["declared"] for edge in rounds.graph["edges"].values())
    assert (rounds.job("cdc.0")["integration"], rounds.unknown) == ("DEBEZIUM", [])
