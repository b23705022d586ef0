import pytest

from streamlineage.reading.events import EventReader
from streamlineage.reading.naming.names import NameSettings
from streamlineage.rules.storage.entries import encode as stored
from tests.reading.engines.streams import Replayed
from tests.support.events import dataset, encode, run_event

DATABASE, KAFKA = "postgres://db:5432", "kafka://kafka:9092"
ORDERS, CUSTOMERS = "store.shop.orders", "store.shop.customers"
SOURCE = {
    "connector.class": "io.debezium.connector.postgresql.PostgresConnector",
    "task.class": "io.debezium.connector.postgresql.PostgresConnectorTask",
    "topic.prefix": "cdc",
    "database.dbname": "store",
    "transforms": "lineage",
    "transforms.lineage.type": "io.debezium.transforms.openlineage.OpenLineage",
}
SINK = {"topics": "cdc.shop.orders, cdc.shop.customers"}
PAIRS = {"cdc.shop.orders": {ORDERS}, "cdc.shop.customers": {CUSTOMERS}}


def event(kind, run, time, config, **datasets):
    facet = config and {"debezium_config": {"configs": [f"{key}={value}" for key, value in config.items()]}}
    job_type = {"jobType": {"processingType": "STREAMING", "integration": "DEBEZIUM", "jobType": "TASK"}}
    return run_event(kind, f"r{run}", run * 100 + time, job="cdc.0", run_facets=facet, job_facets=job_type, **datasets)


def life(config, inputs=(), outputs=(), run=1):
    read, written = (KAFKA, DATABASE) if any(key.startswith("topics") for key in config or ()) else (DATABASE, KAFKA)
    named = [{}, *({"inputs": [dataset(name, read)]} for name in inputs)]
    named += [{"outputs": [dataset(name, written)]} for name in outputs]
    return [event("START", run, 0, config), *(event("RUNNING", run, 1 + n, config, **it) for n, it in enumerate(named))]


def router(regex, replacement, order="route,lineage"):
    return {
        "transforms": order,
        "transforms.route.type": "org.apache.kafka.connect.transforms.RegexRouter",
        "transforms.route.regex": regex,
        "transforms.route.replacement": replacement,
    }


def test_a_table_feeds_only_its_own_topic():
    pairs = PAIRS | {"cdc.shop.orders_old": {f"{ORDERS}_old"}}
    own = ["cdc", "cdc.transaction", "__debezium-heartbeat.cdc"]
    found = Replayed(life(SOURCE, [ORDERS, CUSTOMERS, f"{ORDERS}_old"], [*pairs, *own]))
    assert found.writes() == pairs | {topic: set() for topic in own}
    assert not found.gaps


def test_a_quiet_pair_outlives_a_restart():
    found = Replayed(life(SOURCE, [ORDERS, CUSTOMERS], PAIRS) + life(SOURCE, [ORDERS], ["cdc.shop.orders"], run=2))
    assert found.writes() == PAIRS


@pytest.mark.parametrize(
    "narrowed",
    [
        {"table.include.list": r"SHOP\.ORDERS, shop.cust"},
        {"table.include.list": r"^shop\.o[a-z]{1\,9}$"},
        {"table.exclude.list": ".*omers"},
    ],
)
def test_a_table_goes_with_its_topic_once_the_configuration_drops_it(narrowed):
    before = life(SOURCE, [ORDERS, CUSTOMERS], PAIRS)
    found = Replayed(before + life(SOURCE | narrowed, run=2))
    assert (found.reads(), found.writes()) == ({ORDERS}, {"cdc.shop.orders": {ORDERS}})
    assert Replayed(before + life(SOURCE | narrowed, run=2) + life(SOURCE, run=3)).writes() == PAIRS


@pytest.mark.parametrize("narrowed", [{"schema.include.list": "^shop$"}, {"schema.exclude.list": "sh,hr"}])
def test_a_list_of_schemas_drops_tables_too(narrowed):
    assert Replayed(life(SOURCE, [ORDERS, "store.hr.pay"]) + life(SOURCE | narrowed, run=2)).reads() == {ORDERS}


def test_what_is_read_in_spite_of_the_lists_stays():
    config = SOURCE | {"table.include.list": "shop.orders"}
    assert Replayed(life(config, [ORDERS, "store.ops.signals"])).reads() == {ORDERS, "store.ops.signals"}


def test_a_list_that_cannot_be_run_drops_nothing():
    config = SOURCE | {"table.include.list": "shop.(?!tmp).*"}
    assert Replayed(life(SOURCE, [ORDERS, CUSTOMERS], PAIRS) + life(config, run=2)).writes() == PAIRS


def test_a_task_that_dies_while_starting_changes_nothing():
    dead = event("START", 2, 0, SOURCE | {"table.include.list": "typo"})
    found = Replayed([*life(SOURCE, [ORDERS, CUSTOMERS], PAIRS), dead, event("COMPLETE", 2, 1, SOURCE)])
    assert (found.writes(), found.reads("declared")) == (PAIRS, set())
    assert found.runs["r2"]["outcome"] == "moved_nothing"


def test_running_after_a_failure_is_a_retry():
    failed = [*life(SOURCE, [ORDERS, CUSTOMERS], PAIRS), event("FAIL", 1, 20, SOURCE)]
    assert Replayed(failed).runs["r1"]["state"] == "FAIL"
    found = Replayed([*failed, event("RUNNING", 1, 21, SOURCE)])
    assert (found.runs["r1"]["state"], found.writes()) == ("RUNNING", PAIRS)


def test_a_sink_that_never_wrote_has_failed():
    found = Replayed([*life(SINK, ["cdc.shop.orders"]), event("FAIL", 1, 20, SINK), event("COMPLETE", 1, 21, SINK)])
    assert (found.runs["r1"]["outcome"], found.reads()) == ("failed", set())


def test_routed_shards_feed_one_topic_and_their_old_topics_go():
    shards = [f"{ORDERS}_1", f"{ORDERS}_2"]
    before = life(SOURCE, shards, ["cdc.shop.orders_1"])
    found = Replayed(before + life(SOURCE | router(r"(.*)_\d", "$1"), [*shards, CUSTOMERS], PAIRS, run=2))
    assert found.writes() == PAIRS | {"cdc.shop.orders": set(shards)}


def test_a_router_after_the_reporting_transform_gives_the_real_topic():
    events = life(SOURCE | router(r"cdc\.shop\.(.*)", "$1", "lineage,route"), [ORDERS, CUSTOMERS], PAIRS)
    assert Replayed(events).writes() == {"orders": {ORDERS}, "customers": {CUSTOMERS}}
    released = Replayed(events, names={"generation": 1})
    assert released.writes() == PAIRS
    assert "renames" in released.gaps


def test_routing_by_content_is_a_gap():
    outbox = {"transforms": "box,lineage", "transforms.box.type": "io.debezium.transforms.outbox.EventRouter"}
    found = Replayed(life(SOURCE | outbox, ["store.shop.outbox"], ["outbox.event.order", "cdc.transaction"]))
    assert found.writes() == {"outbox.event.order": {"store.shop.outbox"}, "cdc.transaction": set()}
    assert "by their content" in found.gaps


def test_a_source_that_reports_no_topics_says_so():
    assert "OpenLineage transform" in Replayed(life(SOURCE | {"transforms": ""}, [ORDERS])).gaps


def test_without_a_configuration_the_defaults_are_assumed_and_marked():
    found = Replayed(life(None, [ORDERS, CUSTOMERS], PAIRS))
    assert found.writes() == PAIRS
    assert "defaults" in found.gaps


@pytest.mark.parametrize(
    ("settings", "table"),
    [
        ({}, "dw.public.cdc_shop_{}"),
        ({}, "DW.CDC_SHOP_{}"),
        ({"collection.name.format": "raw.${topic}_v2"}, "dw.raw.cdc_shop_{}_v2"),
        ({"table.name.format": "${source.schema}.${source.table}"}, "dw.shop.{}"),
    ],
)
def test_a_topic_feeds_only_its_own_table(settings, table):
    pairs = {table.format(name): {f"cdc.shop.{name}"} for name in ("orders", "customers")}
    before = life(SINK | settings, PAIRS, pairs)
    assert Replayed(before).writes() == pairs
    for narrowed in {"topics": "cdc.shop.orders"}, {"topics.regex": r"cdc\..*\.o.*"}:
        assert Replayed(before + life(narrowed | settings, run=2)).writes().keys() == {table.format("orders")}


def test_a_sink_reads_the_topics_that_it_lists_whatever_its_router_calls_them():
    config = SINK | router(r"cdc\.shop\.(.*)", "$1", "route")
    found = Replayed(life(config, ["orders", "customers"], ["dw.public.orders", "dw.public.customers"]))
    assert found.writes() == {"dw.public.orders": {"cdc.shop.orders"}, "dw.public.customers": {"cdc.shop.customers"}}
    assert not found.gaps


def test_pairs_hold_under_the_users_name_rules():
    rewrite = {"pattern": r"^store\.", "replacement": "main."}
    found = Replayed(life(SOURCE, [ORDERS, CUSTOMERS], PAIRS), names={"dataset_rewrites": [rewrite]})
    assert found.writes()["cdc.shop.orders"] == {"main.shop.orders"}


def test_switched_off_every_table_feeds_every_topic():
    found = Replayed(life(SOURCE, [ORDERS, CUSTOMERS], PAIRS), corrections_off=["debezium"])
    assert found.writes() == {topic: {ORDERS, CUSTOMERS} for topic in PAIRS}


def test_passwords_go_no_further_and_a_new_one_changes_nothing():
    def read(password):
        secret = {"connection.password": password, "connection.url": f"jdbc:postgresql://db/dw?password={password}"}
        sent = life(SINK | secret, ["cdc.shop.orders"])[-1]
        return stored(EventReader(NameSettings(), "default").read(encode(sent), 2**60, []))

    assert read("hunter2") == read("swordfish")


def test_a_malformed_configuration_costs_only_itself():
    sent, skipped = life(SOURCE, [ORDERS])[-1], []
    sent["run"]["facets"]["debezium_config"] = {"configs": {"a": 1}}
    assert EventReader(NameSettings(), "default").read(encode(sent), 2**60, skipped).inputs
    assert skipped == ["debezium_config"]
