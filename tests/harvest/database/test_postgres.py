import traceback
from urllib.parse import quote

import psycopg
import pytest
from psycopg.errors import InsufficientPrivilege

from streamlineage.errors import StreamlineageError
from streamlineage.harvest.database.crawl import crawl
from streamlineage.harvest.findings import SqlTransformation
from tests.harvest.database.crawling import datasets, dry_run, reads
from tests.support.postgres import OWNER, PASSWORD, running_postgres

pytestmark = pytest.mark.server

SECRET = "p@ss/w0rd:%#"
SHOP = f"""
create role crawler login password '{SECRET}';
create schema marts;
create schema "Mixed Case";
create type mood as enum ('glad', 'sad');
create table customers (id int, old text, email varchar(80), mood mood, labels text[]);
alter table customers drop column old;
insert into customers values (1, 'row-value@example.com');
comment on table customers is 'Who buys';
comment on column customers.email is 'Where they are reached';
create table orders (id int, customer_id int, total numeric(10, 2), day date) partition by range (day);
create table orders_old partition of orders for values from (minvalue) to ('2025-01-01') partition by list (id);
create table orders_old_1 partition of orders_old for values in (1);
create table marts.customers (id int);
create table no_columns ();
create table "Mixed Case"."Big Table" ("The Key" int);
create view "Mixed Case"."Big View" ("Renamed") as select * from "Mixed Case"."Big Table";
create view marts.contacts as select id, md5(email) as email_hash from customers where mood = 'glad';
create view marts.old_orders as select id from orders_old_1;
create view marts.tables as select relname from pg_class;
create materialized view marts.spend as
    select c.email_hash, sum(o.total) as total from marts.contacts c join orders o on o.customer_id = c.id group by 1;
create table owned_by_extension (id int);
alter extension plpgsql add table owned_by_extension;
create schema hard;
create function hard.everyone() returns setof customers language sql as 'select * from public.customers';
create view hard.called as select e.id from hard.everyone() e join orders o on o.id = e.id;
"""


@pytest.fixture(scope="module")
def port():
    with running_postgres() as port:
        with psycopg.connect(f"postgres://{OWNER}:{PASSWORD}@127.0.0.1:{port}/postgres", autocommit=True) as owner:
            owner.execute("create database shop")
        with psycopg.connect(f"postgres://{OWNER}:{PASSWORD}@127.0.0.1:{port}/shop") as owner:
            owner.execute(SHOP)
        yield port


@pytest.fixture(scope="module")
def url(port):
    return f"postgres://crawler:{quote(SECRET, safe='')}@127.0.0.1:{port}/shop"


# One test, since each worker that takes a test from this file starts a server.
def test_a_real_postgres(port, url, monkeypatch):
    with psycopg.connect(url) as crawler, pytest.raises(InsufficientPrivilege):
        crawler.execute("select * from customers")
    done, graph = dry_run(STREAMLINEAGE_DATABASE_URL=url)
    assert "w0rd" not in done.output
    assert "row-value" not in done.output
    check_datasets(graph, port)
    check_views(graph, crawl(url), port)
    assert [line.split(": ")[1] for line in done.stderr.splitlines()] == ["shop.hard.called"] * done.stderr.count("\n")
    assert done.stderr
    check_filters(url, port)
    check_failures(url, port)
    for name, value in {"PGHOST": "127.0.0.1", "PGPORT": str(port), "PGPASSWORD": SECRET}.items():
        monkeypatch.setenv(name, value)
    assert crawl("postgresql://crawler@/shop") == crawl(url)


def check_datasets(graph, port):
    found = datasets(graph)
    assert {record["namespace"] for record in found.values()} == {f"postgres://127.0.0.1:{port}"}
    assert {name: record["type"] for name, record in found.items()} == {
        "shop.public.customers": "TABLE",
        "shop.public.orders": "TABLE",
        "shop.public.no_columns": "TABLE",
        "shop.marts.customers": "TABLE",
        "shop.marts.contacts": "VIEW",
        "shop.marts.old_orders": "VIEW",
        "shop.marts.tables": "VIEW",
        "shop.marts.spend": "MATERIALIZED_VIEW",
        "shop.hard.called": "VIEW",
        "shop.Mixed Case.Big Table": "TABLE",
        "shop.Mixed Case.Big View": "VIEW",
        "shop.pg_catalog.pg_class": None,
    }
    customers = found["shop.public.customers"]
    assert customers["description"] == "Who buys"
    assert [(column["name"], column["type"], column["description"]) for column in customers["columns"]] == [
        ("id", "integer", None),
        ("email", "character varying(80)", "Where they are reached"),
        ("mood", "public.mood", None),
        ("labels", "text[]", None),
    ]


def check_views(graph, findings, port):
    assert reads(graph) == {
        "shop.marts.contacts.view": {"shop.public.customers"},
        "shop.marts.old_orders.view": {"shop.public.orders"},
        "shop.marts.tables.view": {"shop.pg_catalog.pg_class"},
        "shop.marts.spend.view": {"shop.marts.contacts", "shop.public.orders"},
        "shop.hard.called.view": {"shop.public.orders"},
        "shop.Mixed Case.Big View.view": {"shop.Mixed Case.Big Table"},
    }
    columns = graph.columns()
    assert columns["shop.Mixed Case.Big View.Renamed"] == ["shop.Mixed Case.Big Table.The Key"]
    assert columns["shop.marts.spend.total"] == ["shop.public.orders.total"]
    assert columns["shop.marts.old_orders.id"] == ["shop.public.orders.id"]
    assert columns["shop.marts.contacts.*"] == ["shop.public.customers.mood"]
    namespace = f"postgres://127.0.0.1:{port}"
    [lineage] = findings.jobs[namespace, "shop.marts.contacts.view"].outputs.values()
    email = ((namespace, "shop.public.customers"), "email")
    assert lineage["email_hash"] == {email: {SqlTransformation("DIRECT", "TRANSFORMATION", masking=True)}}
    assert [name for (_, name), job in findings.jobs.items() if not job.is_whole] == ["shop.hard.called.view"]


def check_filters(url, port):
    def schemas(**filters):
        return {name.split(".")[1] for _, name in crawl(url, **filters).datasets}

    assert schemas(include=["M*"]) == {"marts", "Mixed Case"}
    assert schemas(include=["*"], exclude=["m*", "hard"]) == {"public"}
    assert schemas(include=["information_schema"]) == {"information_schema"}
    with pytest.raises(StreamlineageError, match="no schema fits 'mart'; the database shows Mixed Case, hard, marts"):
        crawl(url, include=["mart"])
    assert crawl(url).source == f"postgres://127.0.0.1:{port}/shop"
    renamed = crawl(url, "postgres://db:5432", ["marts"])
    assert renamed.source == "postgres://db:5432/shop/marts"
    assert renamed.jobs["postgres://db:5432", "shop.marts.contacts.view"].inputs == {
        ("postgres://db:5432", "shop.public.customers")
    }


def check_failures(url, port):
    for wrong, cause in [
        (url.replace("w0rd", "w0rd2"), "password authentication failed"),
        (url + "ping", 'database "shopping" does not exist'),
        (url + "?sslmode=" + quote(SECRET, safe=""), "sslmode"),
    ]:
        with pytest.raises(StreamlineageError, match=f"postgres://127.0.0.1:{port}: .*{cause}") as failure:
            crawl(wrong)
        assert "w0rd" not in "".join(traceback.format_exception(failure.value, limit=0))
