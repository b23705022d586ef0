"""SQLite, which goes through SQLAlchemy's reflection as most databases do, and DuckDB."""

import sqlite3
from contextlib import closing

import duckdb
import pytest
from sqlalchemy import Engine, event

from streamlineage.errors import StreamlineageError
from streamlineage.harvest.database.crawl import crawl
from tests.harvest.database.crawling import datasets, dry_run, reads


@pytest.fixture
def shop(tmp_path):
    path = tmp_path / "the shop #1.db"
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript("""
            create table Customers (id integer primary key autoincrement, Email text, untyped);
            insert into Customers (Email) values ('row-value@example.com');
            create table dropped (id integer);
            create view contacts (who, address) as select ID, lower(email) from CUSTOMERS;
            create view everything as select * from main.contacts;
            create view broken as select id from dropped;
            drop table dropped;
        """)
    return path


def test_sqlite_gives_tables_and_views_in_the_catalogs_spelling(shop):
    done, graph = dry_run(f"sqlite:///{shop}")
    found = datasets(graph)
    assert {record["namespace"] for record in found.values()} == {f"sqlite://{shop}"}
    assert found.keys() == {"Customers", "contacts", "everything", "broken", "dropped"}
    assert [(column["name"], column["type"]) for column in found["Customers"]["columns"]] == [
        ("id", "INTEGER"),
        ("Email", "TEXT"),
        ("untyped", None),
    ]
    assert reads(graph) == {"contacts.view": {"Customers"}, "everything.view": {"contacts"}, "broken.view": {"dropped"}}
    assert graph.columns() == {
        "contacts.who": ["Customers.id"],
        "contacts.address": ["Customers.Email"],
        "everything.who": ["contacts.who"],
        "everything.address": ["contacts.address"],
    }
    assert done.stderr == "unknown: broken: no such table: main.dropped\n"


def test_a_namespace_that_was_copied_with_its_login_loses_that(shop):
    done, graph = dry_run(f"sqlite:///{shop}", "--namespace", "postgres://me:hunter@db:5432?password=hunter")
    assert "hunter" not in done.output
    assert {job["namespace"] for job in graph.records("jobs").values()} == {"postgres://db:5432"}


def test_a_view_that_cannot_be_read_loses_nothing(shop):
    findings = crawl(f"sqlite:///{shop}")
    partial = [name for (_, name), each in (findings.datasets | findings.jobs).items() if not each.is_whole]
    assert partial == ["broken", "broken.view"]


def test_only_the_catalog_is_read(shop):
    tables = set()

    def authorise(action, table, *_):
        if action == sqlite3.SQLITE_READ:
            tables.add(table)
        return sqlite3.SQLITE_OK

    def watch(connection, _):
        connection.set_authorizer(authorise)

    event.listen(Engine, "connect", watch)
    try:
        crawl(f"sqlite:///{shop}")
    finally:
        event.remove(Engine, "connect", watch)
    assert tables
    assert tables <= {"sqlite_master", "sqlite_temp_master"}


@pytest.mark.parametrize("url", ["sqlite:///shp.db", "duckdb:///shp.duckdb", "sqlite://", "sqlite:///:memory:"])
def test_a_mistyped_path_creates_no_file(url, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(StreamlineageError, match="there is no database file"):
        crawl(url)
    assert list(tmp_path.iterdir()) == []


def test_a_file_that_is_no_database_is_an_error(tmp_path):
    (tmp_path / "notes.db").write_text("not a database, but long enough to be taken for one")
    with pytest.raises(StreamlineageError, match="file is not a database"):
        crawl(f"sqlite:///{tmp_path}/notes.db")


def test_duckdb_is_named_as_dbt_names_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with duckdb.connect("shop.duckdb") as connection:
        connection.execute("""
            create schema marts;
            create table Customers (id integer, email varchar);
            comment on table Customers is 'Who buys';
            comment on column Customers.email is 'Where they are reached';
            create view marts.contacts (who) as select id, md5(email) as hashed from customers;
            create view marts.again as select c.* from shop.marts.contacts c join shop.customers d on d.id = c.who;
        """)
    done, graph = dry_run("duckdb:///shop.duckdb")
    customers = datasets(graph)["shop.main.Customers"]
    assert (customers["namespace"], customers["description"], done.stderr) == ("duckdb://shop.duckdb", "Who buys", "")
    assert customers["columns"][1]["description"] == "Where they are reached"
    assert reads(graph) == {
        "shop.marts.contacts.view": {"shop.main.Customers"},
        "shop.marts.again.view": {"shop.marts.contacts", "shop.main.Customers"},
    }
    assert graph.columns()["shop.marts.contacts.who"] == ["shop.main.Customers.id"]
    assert graph.columns()["shop.marts.again.hashed"] == ["shop.marts.contacts.hashed"]
