"""examples/debezium on a real PostgreSQL, Kafka Connect, Kafka and worker. `make e2e-debezium` runs it."""

import json
import time
from contextlib import suppress
from pathlib import Path

import psycopg
import pytest

from tests.e2e.connect import SECONDS, debezium_plugin, running_connect
from tests.e2e.receiving import Received, open_destination, sent_events, tags
from tests.support.postgres import OWNER, PASSWORD, running_postgres
from tests.support.waiting import wait_for

EXAMPLE = Path(__file__).parents[2] / "examples" / "debezium"


class Shop:
    """The example, with topics and a consumer group that no other test has."""

    def __init__(self, lineage, destination, port, connect):
        self.lineage, self.destination, self.port, self.connect = lineage, destination, port, connect
        self.prefix = f"cdc_{destination.transport}"
        self.jobs = f"{self.prefix}.0", f"{self.prefix}-sink.0"
        self.settings = lineage.directory / "openlineage.yml"
        self.settings.write_text(self._example(f"{destination.transport}.yml"))
        for database in "store", "warehouse":
            self.sql("postgres", f"create database {database}")
        self.sql("store", self._example("shop.sql"))

    def sql(self, database, text):
        login = {"host": "127.0.0.1", "port": self.port, "user": OWNER, "password": PASSWORD}
        with psycopg.connect(dbname=database, autocommit=True, **login) as connection:
            cursor = connection.execute(text)
            return cursor.description and cursor.fetchall()

    def configure(self, kind, *tables):
        config = json.loads(self._example(f"{kind}.json"))
        key = "topics" if kind == "sink" else "table.include.list"
        config[key] = ",".join(name for name in config[key].split(",") if name.endswith(tables))
        self.connect.configure(f"{self.prefix}-{kind}", config)

    def wait_for_events(self, life, *outputs):
        """Until the connectors have reported the outputs, each in that life of its task."""

        def have_come():
            time.sleep(1)
            self.connect.check()
            events = sent_events(self.lineage)
            runs = {job: sorted({e["run"]["runId"] for e in events if e["job"]["name"] == job}) for job in self.jobs}
            current = [e for e in events if e["run"]["runId"] in runs[e["job"]["name"]][life - 1 :]]
            if not outputs:
                return {e["job"]["name"] for e in current if e["eventType"] == "RUNNING"} == set(self.jobs)
            return {output["name"] for event in current for output in event["outputs"]} >= set(outputs)

        wait_for(have_come, f"events of {outputs or 'both tasks'} in life {life}", SECONDS)

    def ids(self, table):
        with suppress(psycopg.errors.UndefinedTable):
            return [number for (number,) in self.sql("warehouse", f"select id from raw_{table} order by id")]
        return []

    def path(self, table):
        return f"store.shop.{table}", f"{self.prefix}.shop.{table}", f"warehouse.public.raw_{table}"

    def check(self, *tables):
        received = Received(self.lineage)
        assert received.dead_letters == []
        paths = [self.path(table) for table in tables]
        assert received.steps() == {f"{path[n]} > {path[n + 1]}" for path in paths for n in (0, 1)}
        assert len(self.lineage.records("edges")) == 4 * len(tables)
        return received

    def _example(self, name):
        text = self.destination.in_place_of_the_examples((EXAMPLE / name).read_text())
        here = {"localhost": "127.0.0.1", "/etc/openlineage.yml": str(self.settings), "cdc": self.prefix}
        for given, value in (here | {"YOUR-USER": OWNER, "YOUR-PASSWORD": PASSWORD}).items():
            text = text.replace(given, value)
        return text.replace(":5432/", f":{self.port}/").replace('"5432"', f'"{self.port}"')


@pytest.mark.parametrize("transport", ["kafka", "http"])
def test_the_graph_is_what_the_connectors_do(lineage, tmp_path, transport):
    destination = open_destination(lineage, transport)
    with (
        running_postgres(wal_level="logical") as port,
        running_connect(tmp_path / "connect", destination.brokers, debezium_plugin()) as connect,
    ):
        shop = Shop(lineage, destination, port, connect)
        orders, customers = shop.path("orders"), shop.path("customers")
        shop.configure("source", "orders", "customers")
        shop.wait_for_events(1, orders[1], customers[1])
        shop.configure("sink", "orders", "customers")
        shop.wait_for_events(1, orders[2], customers[2])
        received = shop.check("orders", "customers")
        assert [tags(received.job(job)) for job in shop.jobs] == [{"team": "shop"}, {"team": "warehouse"}]
        # The rest does not depend on the transport.
        if transport == "http":
            return

        for kind in "source", "sink":
            connect.restart(f"{shop.prefix}-{kind}")
        shop.wait_for_events(2)
        shop.sql("store", "insert into shop.orders values (2, 1, 100)")
        shop.wait_for_events(2, *orders[1:])
        shop.check("orders", "customers")

        for kind in "source", "sink":
            shop.configure(kind, "orders")
        shop.wait_for_events(3)
        shop.sql("store", "insert into shop.customers values (2, ''); insert into shop.orders values (3, 2, 100)")
        wait_for(lambda: shop.ids("orders") == [1, 2, 3], "the third order", SECONDS)
        shop.wait_for_events(3, *orders[1:])
        assert shop.ids("customers") == [1]
        received = shop.check("orders")
        assert PASSWORD not in str([received.runs, received.jobs, lineage.logs()])
