import pytest

from streamlineage.reading.engines import connectors


@pytest.mark.parametrize(
    ("connector", "settings", "table", "topic", "listed_as"),
    [
        ("Postgres", {}, "store.shop.orders", "cdc.shop.orders", "shop.orders"),
        ("Postgres", {"database.dbname": "a.b"}, "a.b.shop.orders", "cdc.shop.orders", "shop.orders"),
        ("Postgres", {"topic.delimiter": "-"}, "store.shop.o$ é", "cdc-shop-o___", "shop.o$ é"),
        ("Postgres", {"topic.naming.strategy": "x.DefaultTopicNamingStrategy"}, "d.s.t", "cdc.t", "s.t"),
        ("Postgres", {"topic.naming.strategy": "com.example.Ours"}, "d.s.t", None, "s.t"),
        ("MySql", {}, "store.orders", "cdc.store.orders", "store.orders"),
        ("MongoDb", {}, "store.fs.files", "cdc.store.fs.files", "store.fs.files"),
        ("SqlServer", {}, "store.dbo.orders", "cdc.store.dbo.orders", "dbo.orders"),
        ("Oracle", {"database.dbname": "CDB"}, "PDB.SHOP.ORDERS", "cdc.SHOP.ORDERS", "SHOP.ORDERS"),
    ],
)
def test_the_topic_of_a_table(connector, settings, table, topic, listed_as):
    config = {"connector.class": f"io.debezium.connector.x.{connector}Connector", "topic.prefix": "cdc"} | settings
    captured = connectors.captured_table(config, table)
    assert (connectors.topic_of(config, captured), captured.listed_as) == (topic, listed_as)


def route(topic, **settings):
    config = {f"transforms.r.{key.replace('_', '.')}": value for key, value in settings.items()}
    config |= {"predicates.p.type": "x.TopicNameMatches", "predicates.p.pattern": "a.*"}
    chain = connectors.routers({"transforms.r.type": "x.RegexRouter"} | config, ["r"])
    return None if chain is None else connectors.routed(chain, topic)


@pytest.mark.parametrize(
    ("settings", "topic"),
    [
        ({"regex": r"(\w+)\.(\w+)", "replacement": "$2_$1"}, "b_a"),
        ({"regex": r"(?<first>\w+)\..*", "replacement": r"${first}\.$12"}, "a.a2"),
        ({"regex": "a", "replacement": "x"}, "a.b"),
        ({"regex": "(.*?)", "replacement": "x"}, "xa.b"),
        ({"regex": ".*", "replacement": "x", "predicate": "p"}, "x"),
        ({"regex": ".*", "replacement": "x", "predicate": "p", "negate": "true"}, "a.b"),
        ({"type": "x.ByLogicalTableRouter", "topic_regex": "(.).*", "topic_replacement": "$1"}, "a"),
        ({"type": "x.ExtractNewRecordState"}, "a.b"),
        ({"type": "x.ExtractNewRecordState", "route_by_field": "kind"}, None),
        ({"type": "x.TimestampRouter"}, None),
        ({"regex": ".*", "replacement": "x", "predicate": "unknown"}, None),
        ({"regex": "(?=a).*", "replacement": "x"}, None),
        ({"regex": ".*", "replacement": "$1"}, None),
        ({"regex": ".*", "replacement": "${absent}"}, None),
    ],
)
def test_routers(settings, topic):
    assert route("a.b", **settings) == topic


def test_a_pattern_that_would_backtrack_for_ever_ends():
    assert route("a" * 200, regex="(a*)*b", replacement="x") == "a" * 200


@pytest.mark.parametrize(
    ("name_format", "table"),
    [
        ("", "cdc_shop_orders"),
        ("dw.raw.${topic}", "cdc_shop_orders"),
        ("${topic}.rows", "cdc_shop_orders.rows"),
        ("raw.everything", "everything"),
        ("${source.db}.${source.schema}.${source.table}", "shop.orders"),
        ("${source.db}_${source.table}", None),
    ],
)
def test_the_table_of_a_topic(name_format, table):
    assert connectors.table_of({"collection.name.format": name_format}, "cdc.shop.orders") == table
