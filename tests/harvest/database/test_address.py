"""Names and errors that need no server. Nothing here connects."""

import sys

import pytest
from click.testing import CliRunner
from openlineage.client.naming import dataset as naming

from streamlineage.cli.main import streamlineage
from streamlineage.errors import StreamlineageError
from streamlineage.harvest.database.address import DatabaseAddress
from streamlineage.harvest.database.catalog import TABLE, CatalogRelation, DatabaseCatalog
from streamlineage.harvest.database.lineage import findings_of


@pytest.mark.parametrize(
    ("url", "official"),
    [
        ("postgres://u:p@DB/shop", naming.Postgres("db", "5432", "shop", "sales", "orders")),
        (
            "postgresql+psycopg2://db:6432/shop?sslmode=require",
            naming.Postgres("db", "6432", "shop", "sales", "orders"),
        ),
        ("mysql://u:p@db/sales", naming.MySQL("db", "3306", "sales", "orders")),
        ("mariadb://db:3307", naming.MySQL("db", "3307", "sales", "orders")),
        ("trino://u@db/shop/sales", naming.Trino("db", "8080", "shop", "sales", "orders")),
        ("snowflake://u:p@org-acct/shop/sales?warehouse=w", naming.Snowflake("org", "acct", "shop", "sales", "orders")),
        ("oracle+oracledb://u:p@db?service_name=shop", naming.Oracle("db", "1521", "shop", "sales", "orders")),
        (
            "redshift+psycopg2://u:p@dw.c0ffee.eu-west-1.redshift.amazonaws.com/shop",
            naming.Redshift("dw", "eu-west-1", "5439", "shop", "sales", "orders"),
        ),
    ],
)
def test_names_are_those_of_openlineages_own_client(url, official):
    address = DatabaseAddress(url)
    catalog = DatabaseCatalog(address.database, {("sales", "orders"): CatalogRelation(TABLE)})
    findings = findings_of(catalog, address.engine, address.namespace(), "")
    assert list(findings.datasets) == [(official.get_namespace(), official.get_name())]


@pytest.mark.parametrize(
    ("url", "words"),
    [
        ("postgres://u:hunter@two@db/shop", "%40"),
        ("postgres://u:p@hunter/two@db/shop", "%40"),
        ("postgres://u:hunter/shop", "cannot be read"),
        ("u:hunter@db/shop", "cannot be read"),
        ("jdbc:postgresql://db/shop?password=hunter", "cannot be read"),
        ("postgress://u:hunter@db/shop", "no dialect postgress: check the spelling"),
        ("postgresql+asyncpg://u:hunter@db/shop", "begin the URL with postgresql://"),
        ("postgres://u:hunter@db/shop", r"pip install 'psycopg\[binary\]'"),
        ("mysql://u:hunter@db/shop", "pip install 'pymysql'"),
        ("snowflake+absent://u:hunter@db/shop", "pip install 'snowflake-sqlalchemy'"),
    ],
)
def test_a_url_that_cannot_work_is_explained_and_not_repeated(url, words, monkeypatch):
    for driver in "psycopg", "pymysql":
        monkeypatch.setitem(sys.modules, driver, None)
    with pytest.raises(StreamlineageError, match=words) as failure, DatabaseAddress(url).connect():
        pass
    assert "hunter" not in str(failure.value)


def test_without_sqlalchemy_the_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "sqlalchemy", None)
    for module in [name for name in sys.modules if name.startswith("streamlineage.harvest.database.")]:
        monkeypatch.delitem(sys.modules, module)
    done = CliRunner().invoke(streamlineage, ["harvest", "database", "sqlite:///shop.db", "--dry-run"])
    assert "needs the 'database' extra" in str(done.exception)
