import os
import subprocess
import sys

import pytest

from streamlineage.reading import queries
from streamlineage.reading.queries import OwnDatasets, dialect_of, read_query
from streamlineage.rules.events.columns import make_layer, read_layer

DB = "postgres://db:5432"


def told(sql, dialect="postgres"):
    query = read_query(sql, dialect)
    lines = [
        " ".join([each.kind, ".".join(each.writes or "-"), *map(".".join, each.reads)]) for each in query.statements
    ]
    return lines, query.is_understood


@pytest.mark.parametrize(
    ("sql", "lines"),
    [
        ("insert into s.a select * from r.a; insert into s.b select * from s.a", ["append s.a r.a", "append s.b s.a"]),
        (
            "create table m.new as select a from s.o; drop table if exists m.r; alter table m.new rename to r",
            ["ddl m.r", "overwrite m.r s.o"],
        ),
        (
            'with c as (select * from "shop"."Main".a), idle as (select 1 from z) select x from c',
            ["read - shop.Main.a"],
        ),
        ("create temp table t as select a from x; insert into y select a from t", ["append y x"]),
        ("truncate t; delete from u; delete from v where a", ["overwrite t", "overwrite u", "append v"]),
        ("begin; create table t (a int); alter table u add b int; commit", ["ddl t", "ddl u"]),
        ("merge into t using u on t.a = u.a when matched then delete", ["append t u"]),
        ("set search_path = s; select 1; select 1 from T", ["read - s.t"]),
    ],
)
def test_statements_are_told_in_order(sql, lines):
    assert told(sql) == (lines, True)


def test_only_a_whole_table_is_overwritten():
    sql = "insert overwrite table t select a from u; insert overwrite table t partition (d = 1) select a from u"
    assert told(sql, "hive://metastore:9083") == (["overwrite t u", "append t u"], True)


def test_what_is_not_understood_costs_no_other_statement_and_shows_no_literal(caplog):
    sql = "call f('hunter2'); copy t from '/hunter2.csv'; insert into a select 'hunter2', x from b; alter 'hunter2' add"
    assert told(sql) == (["append t", "append a b"], False)
    assert "hunter2" not in repr(read_query(sql, "postgres", with_columns=True)) + caplog.text


def test_columns_make_a_layer_with_the_help_of_schemas():
    source, target = (DB, "shop.raw.c"), (DB, "shop.s.c")
    sql, names = "insert into s.c select md5(email) from raw.c where id > 0", OwnDatasets([source, target])
    (statement,) = read_query(sql, DB, with_columns=True, schemas={target: ["hash"]}).statements
    assert read_layer(make_layer(statement.columns(names.name))) == {
        "hash": ((*source, "email", (("DIRECT", "TRANSFORMATION", 2),)),),
        "*": ((*source, "id", (("INDIRECT", "FILTER", 1),)),),
    }
    assert statement.has_all_columns
    assert not read_query(sql, DB, with_columns=True).statements[0].has_all_columns


def test_the_first_hint_that_tells_gives_the_dialect():
    assert dialect_of(None, "default", "jdbc:sqlserver://db") == "tsql"
    assert dialect_of("s3://lake") == "ansi"


@pytest.mark.parametrize(
    ("own", "table", "match", "name"),
    [
        ("shop.raw.a shop.s.a", "raw.a", "shop.raw.a", "shop.raw.a"),
        ("shop.raw.a shop.s.a", "a", None, None),
        ('"SHOP"."RAW"."A"', "raw.a", '"SHOP"."RAW"."A"', '"SHOP"."RAW"."A"'),
        ("s.A s.a", "s.A", "s.A", "s.A"),
        ("raw.a", "shop.raw.a", "raw.a", "raw.a"),
        ("shop.dbo.a", "shop..a", "shop.dbo.a", "shop.dbo.a"),
        ("Shop.raw.a", "seeds.b", None, "Shop.seeds.b"),
        ("Shop.Raw.a other.s.c", "raw.b", None, "Shop.Raw.b"),
        ("shop.raw.a", "other.raw.a", None, "other.raw.a"),
        ("shop.raw.a other.s.c", "seeds.b", None, None),
        ("shop.raw.a", "b", None, None),
    ],
)
def test_a_table_is_matched_or_named_like_its_neighbours(own, table, match, name):
    datasets, parts = OwnDatasets((DB, each) for each in own.split()), tuple(table.split("."))
    assert (datasets.match(parts), datasets.name(parts)) == (match and (DB, match), name and (DB, name))


@pytest.mark.parametrize(
    ("dialect", "sql"),
    [
        ("postgres", "select 1" + " " * queries.MAX_CHARACTERS),
        ("postgres", "select 1;" * 1001),
        ("postgres", "select " + "not " * 5000 + "a from t"),
        ("athena", "select " + "case when a then " * 2000 + "1" + " end" * 2000),
        ("snowflake", "select " + "zeroifnull(" * 40 + "a" + ")" * 40 + " from t"),
        ("bigquery", "from t " + "|> select a " * 1000),
        ("bigquery", "select a" + ".b" * 1000 + " from t"),
        ("bigquery", "select * from t pivot (sum(a) for " + "b in (1, 2) " * 40 + ")"),
        ("postgres", "select a from \ud800"),
        ("postgres", "select a from " + "t" * 100_000),
    ],
    ids=lambda value: ascii(value[:30]),
)
def test_past_a_limit_nothing_is_understood(dialect, sql, monkeypatch):
    monkeypatch.setattr("streamlineage.sql.effects.MAX_STEPS", 1_000_000)
    assert read_query(sql, dialect, with_columns=True) == ((), False, ())


def test_a_body_that_may_never_run_is_not_followed_and_no_column_is_guessed():
    assert told("create procedure f() as $$ insert into a select x from b $$") == ([], False)
    assert told("copy into a from @hunter2/x", "snowflake") == (["append A"], False)
    assert read_query("insert into a select x from b", DB, with_columns=True).statements[0].lineage == ()


def test_the_callers_stack_does_not_matter():
    def at(depth):
        return at(depth - 1) if depth else told("select " + "(" * 99 + "a" + ")" * 99 + " from deep")

    assert at(sys.getrecursionlimit() - 150) == (["read - deep"], True)


def test_what_is_remembered_is_bounded(monkeypatch):
    monkeypatch.setattr(queries, "_MOST_REMEMBERED_BYTES", 10_000)
    for number in range(50):
        last = read_query(f"select a from t{number}", "duckdb")
    assert read_query("select a from t49", "duckdb") is last
    assert len(queries._remembered.queries) < 20


@pytest.mark.slow
def test_sqlglot_is_imported_late_and_hash_order_does_not_matter():
    program = (
        "import sys; from streamlineage.reading.queries import read_query; assert 'sqlglot' not in sys.modules;"
        "print(read_query('select md5(a.x) || b.y || c.z v from a, b, c where a.k = b.k', '', with_columns=True))"
    )
    printed = {
        subprocess.check_output([sys.executable, "-c", program], env=os.environ | {"PYTHONHASHSEED": seed})
        for seed in "12"
    }
    assert len(printed) == 1
