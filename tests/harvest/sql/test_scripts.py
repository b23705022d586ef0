from pathlib import Path

import pytest

from tests.harvest.sql.notation import NAMESPACE, Harvest, expected

TABLES = "create table t (i int, a int); create table u (i int, c int);\n"

CASES = [
    ("postgres", "insert into t select c, i from u", "u > t", "t.i < u.c IDENTITY; t.a < u.i IDENTITY"),
    ("postgres", "insert into x (p) select c from u", "u > x", "x.p < u.c IDENTITY"),
    ("postgres", "insert into x values (1, 'a')", "> x", ""),
    ("postgres", "insert into x as y (p) values ((select max(c) from u))", "u > x", "x.p < u.c AGGREGATION"),
    ("postgres", "with w as (select c from u) insert into x (p) select * from w", "u > x", "x.p < u.c IDENTITY"),
    (
        "postgres",
        "insert into t (i) select c from u on conflict (i) do update set a = t.a + excluded.i",
        "u > t",
        "t.i < u.c IDENTITY; t.a < t.a TRANSFORMATION; t.a < u.c TRANSFORMATION; t.* < t.i JOIN; t.* < u.c JOIN",
    ),
    (
        "mysql",
        "insert into t (i) select c from u on duplicate key update a = values(i)",
        "u > t",
        "t.i < u.c IDENTITY; t.a < u.c IDENTITY",
    ),
    ("mysql", "replace into t (a) select c from u", "u > t", "t.a < u.c IDENTITY"),
    ("duckdb", "insert into t by name select c as a from u", "u > t", "t.a < u.c IDENTITY"),
    ("hive", "insert overwrite table t partition (a = 1) select c from u", "u > t", "t.i < u.c IDENTITY"),
    (
        "hive",
        "from u insert into table t partition (a = 1) select c insert overwrite directory '/out' select i",
        "u > file /out t",
        "t.i < u.c IDENTITY; file /out.i < u.i IDENTITY",
    ),
    (
        "snowflake",
        "insert first when i > 0 then into x (p) values (c) else into y (q) values (c) select * from u",
        "U > X Y",
        "X.P < U.C IDENTITY; X.* < U.I FILTER; Y.Q < U.C IDENTITY; Y.* < U.I FILTER",
    ),
    ("postgres", "create table x as select c from u", "u > x", "x.c < u.c IDENTITY"),
    ("postgres", "create table x as select c from u with no data", None, ""),
    ("postgres", "select c into x from u", "u > x", "x.c < u.c IDENTITY"),
    ("postgres", "create materialized view x (p) as select c from u", "u > x", "x.p < u.c IDENTITY"),
    ("snowflake", "create table x clone u", "U > X", "X.I < U.I IDENTITY; X.C < U.C IDENTITY"),
    (
        "postgres",
        "create table x (like u); insert into x select a, 1 from t",
        "t > x",
        "x.i < t.a IDENTITY",
    ),
    (
        "postgres",
        "update t set a = c from u where t.i = u.i",
        "u > t",
        "t.a < u.c IDENTITY; t.* < t.i FILTER; t.* < u.i FILTER",
    ),
    ("postgres", "update t set (i, a) = (select c, 1 from u)", "u > t", "t.i < u.c IDENTITY"),
    (
        "tsql",
        "update z set a = c from t z join u on z.i = u.i",
        "u > t",
        "t.a < u.c IDENTITY; t.* < t.i JOIN; t.* < u.i JOIN",
    ),
    ("mysql", "update t join u on 1 set c = a", "t > u", "u.c < t.a IDENTITY"),
    ("postgres", "delete from t using u where a = c", "u > t", "t.* < t.a FILTER; t.* < u.c FILTER"),
    ("mysql", "delete z from t z join u on a = c", "u > t", "t.* < t.a JOIN; t.* < u.c JOIN"),
    (
        "postgres",
        "with gone as (delete from u returning c) insert into x (p) select c from gone",
        "u > u x",
        "x.p < u.c IDENTITY",
    ),
    (
        "postgres",
        """merge into t using u s on t.i = s.i when matched and c < 0 then delete
        when matched then update set a = md5(c) when not matched then insert (i) values (i)""",
        "u > t",
        "t.a < u.c TRANSFORMATION masked; t.i < u.i IDENTITY; t.* < t.i JOIN; t.* < u.i JOIN; t.* < u.c FILTER",
    ),
    (
        "spark",
        "merge into x using u on true when matched then update set * when not matched then insert *",
        "u > x",
        "x.i < u.i IDENTITY; x.c < u.c IDENTITY",
    ),
    ("postgres", "copy t from stdin;\ntruncate u", "> t u", ""),
    ("postgres", "copy t from '/in/t.csv'", "file /in/t.csv > t", ""),
    ("postgres", "copy u (c) to '/out.csv'", "u > file /out.csv", "file /out.csv.c < u.c IDENTITY"),
    ("postgres", "copy t from stdin;\n1\tO'Neil; drop\n\\.\ntruncate u", "> t u", ""),
    ("redshift", "copy t from 's3://lake/t/' iam_role 'arn:x' csv", "s3://lake /t/ > t", ""),
    ("snowflake", "copy into 's3://b/k' from (select c from u)", "U > s3://b /k", "s3://b /k.C < U.C IDENTITY"),
    (
        "redshift",
        "unload ('select c from u') to 's3://b/k' iam_role 'r'",
        "u > s3://b /k",
        "s3://b /k.c < u.c IDENTITY",
    ),
    (
        "bigquery",
        "declare n int64; export data options (uri = 'gs://b/k/*.csv') as select a + n as a from d.x",
        "d.x > gs://b /k",
        "gs://b /k.a < d.x.a TRANSFORMATION",
    ),
    (
        "tsql",
        """set nocount on
        if object_id('tempdb..#p') is not null drop table #p;
        declare @v table (d int);
        insert into @v
        select c from u union all
        select a from t
        select d into #p from @v
        insert y (e) select d from #p""",
        "t u > y",
        "y.e < u.c IDENTITY; y.e < t.a IDENTITY",
    ),
    (
        "postgres",
        "select c into temp p from u; update p set c = md5(c); select * into y from p",
        "u > y",
        "y.c < u.c TRANSFORMATION masked",
    ),
    ("postgres", "update t set a = z.i from t z", "t > t", "t.a < t.i IDENTITY"),
    ("postgres", "select c into s.p from u; alter table s.p set schema r", "u > r.p", "r.p.c < u.c IDENTITY"),
    ("postgres", "select * from x, y where z = 1", "x y >", ""),
    (
        "postgres",
        """create temp table p as select * from x where k > 0; create temp table q (h text);
        insert into q select md5(e) from p; create table y as select * from q""",
        "x > y",
        "y.h < x.e TRANSFORMATION masked; y.* < x.k FILTER",
    ),
    (
        "postgres",
        "create temp table t as select c as a from u; drop table t; create table y as select a from t",
        "t u > y",
        "y.a < t.a IDENTITY",
    ),
    ("tsql", "select c into #p from u\nGO\nselect c into y from #p", "u > y", "y.c < u.c IDENTITY"),
    (
        "spark",
        "create temp view p as select c from u; create table y as select * from p",
        "u > y",
        "y.c < u.c IDENTITY",
    ),
    (
        "postgres",
        "create table p as select md5(c) h from u; create table y as select h from p; drop table p",
        "u > y",
        "y.h < u.c TRANSFORMATION masked",
    ),
    (
        "postgres",
        """create table s.fresh as select c from u; alter table s.y rename to old;
        alter table s.fresh rename to y; drop table s.old""",
        "u > s.y",
        "s.y.c < u.c IDENTITY",
    ),
    (
        "snowflake",
        "create table fresh as select c from u; alter table y swap with fresh; drop table fresh",
        "U > Y",
        "Y.C < U.C IDENTITY",
    ),
    (
        "mysql",
        "create table p select c from u; rename table y to z, p to y; drop table z",
        "u > y",
        "y.c < u.c IDENTITY",
    ),
    (
        "postgres",
        "alter table u drop column i, add if not exists d int; alter table u rename c to e; select * into y from u",
        "u > y",
        "y.e < u.e IDENTITY; y.d < u.d IDENTITY",
    ),
    (
        "postgres",
        """create table y as select md5(c) c, c as clear, i from u; create table z as select i from y;
        alter table y drop column c, drop column i; alter table y rename clear to c""",
        "u y > y z",
        "y.c < u.c IDENTITY; z.i < u.i IDENTITY",
    ),
    (
        "duckdb",
        """create table x as select a from t; create or replace table x as select c from u with no data;
        insert into x select c from v""",
        "t v > x",
        "x.c < v.c IDENTITY",
    ),
    (
        "duckdb",
        "create table w as select c from u; create table y as select c from w; create or replace table w (c int)",
        "u w > y",
        "y.c < u.c IDENTITY",
    ),
    ("postgres", "create table y (p int, q int); alter table y drop column q", None, ""),
    *(
        (
            "postgres",
            f"create {kind} table y as select c from u; alter table y alter c type text using md5(c); {then}",
            f"u > {table}",
            f"{table}.c < u.c TRANSFORMATION masked",
        )
        for kind, then, table in [("", "", "y"), ("temp", "select * into z from y", "z")]
    ),
    ("postgres", "alter table u alter column c type text using md5(c)", "> u", "u.c < u.c TRANSFORMATION masked"),
    (
        "postgres",
        """create table w as select c from u; create table one as select * from w; drop table w;
        create table w as select a as c from t; create table two as select * from w""",
        "t u w > one two w",
        "one.c < u.c IDENTITY; w.c < t.a IDENTITY; two.c < w.c IDENTITY",
    ),
    (
        "duckdb",
        """create table w as select c from u; create view v as select c from w;
        create or replace table w as select md5(c) as c from w""",
        "u w > v w",
        "w.c < u.c TRANSFORMATION masked; v.c < w.c IDENTITY",
    ),
    (
        "mysql",
        "insert into x (p, n) select md5(s.c), 1 from u s on duplicate key update p = s.c, n = n + 1",
        "u > x",
        "x.p < u.c IDENTITY; x.p < u.c TRANSFORMATION; x.n < x.n TRANSFORMATION",
    ),
    (
        "spark",
        "create temporary view p using csv options (path 's3://b/k'); insert into x (p) select mask(e) from p",
        "s3://b /k > x",
        "x.p < s3://b /k.e TRANSFORMATION masked",
    ),
    ("bigquery", "create table y as select as value s from u s", "u > y", "y.i < u.i IDENTITY; y.c < u.c IDENTITY"),
    (
        "bigquery",
        "create table y as select as value struct(md5(c) as h, i) from u",
        "u > y",
        "y.h < u.c TRANSFORMATION masked; y.i < u.i IDENTITY",
    ),
    (
        "postgres",
        """begin; set work_mem = '1GB'; create unique index n on t (i); grant select on t to reports;
        alter table only t add constraint k primary key (i); alter table t owner to ops; create schema s;
        comment on table t is 'select'; drop index n; analyze t; commit""",
        None,
        "",
    ),
]


@pytest.mark.parametrize(("dialect", "sql", "edges", "columns"), CASES, ids=[case[1][:50] for case in CASES])
def test_statements(harvest, dialect, sql, edges, columns):
    found = harvest(TABLES + sql, dialect=dialect, default_schema="public" if dialect == "bigquery" else None)
    assert (found.edges.get("job.sql"), found.columns, found.unknown) == (edges, expected(columns), [])


@pytest.mark.parametrize(
    ("dialect", "sql", "name"),
    [
        ("postgres", 'select 1 from Raw."Orders"', "shop.raw.Orders"),
        ("postgres", "select 1 from orders", "shop.public.orders"),
        ("postgres", 'set search_path to "$user", Raw; select 1 from orders', "shop.raw.orders"),
        ("postgres", "set search_path = a, b; create table b.o (i int); select 1 from o", "shop.b.o"),
        ("postgres", "\\connect crm\nselect 1 from o", "crm.public.o"),
        ("snowflake", "use warehouse w; use schema raw; select 1 from orders", "SHOP.RAW.ORDERS"),
        ("snowflake", "use schema raw; use crm; select 1 from orders", "CRM.PUBLIC.ORDERS"),
        ("tsql", "select 1 from [CRM]..Orders", "crm.dbo.orders"),
        ("mysql", "select 1 from Orders", "shop.Orders"),
        ("mysql", "use crm; select 1 from orders", "crm.orders"),
        ("bigquery", "select 1 from Raw.Orders", "shop.Raw.Orders"),
        ("duckdb", "select 1 from shop.Orders", "shop.main.orders"),
        ("spark", "select 1 from spark_catalog.raw.orders", "raw.orders"),
        ("trino", "use hive.raw; select 1 from orders", "hive.raw.orders"),
    ],
)
def test_names_are_completed_and_folded_as_the_engine_does(harvest, dialect, sql, name):
    found = harvest(sql, dialect=dialect)
    assert (found.jobs["job.sql"].inputs, found.unknown) == ({(NAMESPACE, name)}, [])


def test_a_name_without_its_database_is_kept_and_pointed_out(harvest):
    found = harvest("select 1 from raw.orders", database=None)
    assert found.edges == {"job.sql": "raw.orders >"}
    assert "give --database" in found.unknown[0].reason


@pytest.mark.parametrize(
    ("dialect", "sql"),
    [
        ("postgres", "insert into into 'hunter2'"),
        ("postgres", "execute plan('hunter2')"),
        ("postgres", "do $$ p = 'hunter2' $$ language plpython3u"),
        ("postgres", "create function f() returns int as $$ delete from p returning 1; $$ language sql"),
        ("postgres", "insert into p_{{ ds }} select 'hunter2'"),
        ("postgres", "select 1 from {{ ref('hunter2') }}_v2"),
        ("postgres", "select 1 from :name"),
        ("postgres", "{% if full %} delete from p {% endif %}"),
        ("postgres", "\\i hunter2.sql\n"),
        ("postgres", "set search_path = p, q; select 1 from o; reset search_path"),
        ("spark", "select 1 from ${env}.p"),
        ("spark", "select 1 from raw.p_${env}"),
        ("snowflake", "insert into identifier($name) select 1"),
        ("snowflake", "execute immediate 'select hunter2'"),
        ("bigquery", "begin execute immediate 'hunter2'; end"),
        (
            "mysql",
            "create function f() returns int begin delete from p; select case when 1 then 2 end; delete from q; end",
        ),
        ("tsql", "create trigger f on t after insert as delete from p; delete from q;\nGO\n"),
        ("tsql", "set nocount on delete from p"),
        ("tsql", "select 1 from #elsewhere"),
    ],
)
def test_what_is_dynamic_or_broken_is_unknown_and_the_rest_goes_on(harvest, dialect, sql, caplog):
    found = harvest(f"delete from s.a;\n\n{sql};\ndelete from s.b", dialect=dialect)
    assert found.edges["job.sql"].lower() == "> s.a s.b"
    assert set(found.unknown_lines) == {3}
    assert not found.jobs["job.sql"].is_whole
    assert "hunter2" not in repr(found.findings) + caplog.text


def test_a_template_in_a_value_costs_no_table(harvest):
    found = harvest("insert into x (p) select c from u where d = '{{ ds }}' and n > {{ params.least }}")
    assert found.edges == {"job.sql": "u > x"}
    assert found.columns == expected("x.p < u.c IDENTITY; x.* < u.d FILTER; x.* < u.n FILTER")


def test_an_unclosed_quote_ends_the_file_and_withdraws_no_later_job(harvest):
    found = harvest("delete from a;\nselect 'hunter2;\n-- streamlineage: job=later\ndelete from b;")
    assert (found.edges, found.unknown_lines) == ({"job.sql": "> a", "later": ">"}, [2])
    assert not any(job.is_whole for job in found.jobs.values())


def test_a_temporary_table_that_cannot_be_parsed_is_no_dataset(harvest):
    found = harvest("create temp table p as select from from;\ninsert into y (a) select a from p")
    assert found.edges == {"job.sql": "> y"}


@pytest.mark.parametrize(
    ("sql", "is_whole"),
    [
        ("insert into y select a + 1 from x", True),
        ("select * into y from x", True),
        ("select a into y from x, z", False),
    ],
)
def test_without_a_schema_tables_are_declared_and_columns_are_not_guessed(harvest, sql, is_whole):
    found = harvest(sql)
    assert (found.edges["job.sql"][0], found.columns, found.unknown_lines) == ("x", set(), [1])
    assert found.jobs["job.sql"].is_whole == is_whole


def test_definitions_count_in_any_order(harvest):
    Path("a.sql").write_text("create view top as select * from middle")
    Path("b.sql").write_text("create view middle as select * from base; create table base (i int)")
    Path("c.sql").write_text("alter table base add column j int")
    found = Harvest(".")
    assert {"top.i < middle.i IDENTITY", "middle.i < base.i IDENTITY"} <= found.columns
    assert found.unknown == []


def test_a_column_added_in_another_file_counts():
    Path("a.sql").write_text("select * into y from base")
    Path("b.sql").write_text("create table base (i int)")
    Path("c.sql").write_text("alter table base add column j int")
    assert Harvest(".").columns == expected("y.i < base.i IDENTITY; y.j < base.j IDENTITY")


def test_definitions_that_disagree_are_not_believed():
    Path("a.sql").write_text("create table base (i int)")
    Path("b.sql").write_text("create table base (j int)")
    Path("c.sql").write_text("select * into y from base")
    found = Harvest(".")
    assert (found.columns, found.unknown[0].where) == (set(), "./c.sql:1")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (
            "schema.sql",
            "create table x (a int, b int); create table y (p int, q int); create view v as table x",
        ),
        (
            "columns.csv",
            "TABLE_SCHEMA,TABLE_NAME,COLUMN_NAME,ORDINAL_POSITION\npublic,x,b,2\npublic,x,a,1\n\npublic,y,p,1\npublic,y,q,2",
        ),
    ],
)
def test_a_schema_file_gives_columns_and_declares_nothing(harvest, name, text):
    Path(name).write_text(text)
    found = harvest("insert into y select * from x", schema_files=[name])
    assert (found.edges, found.columns) == ({"job.sql": "x > y"}, expected("y.p < x.a IDENTITY; y.q < x.b IDENTITY"))


def test_jobs_are_named_by_comment_then_by_flag(harvest):
    found = harvest(
        """delete from a where n = '-- streamlineage: job=no';
        -- streamlineage: job=shop.stage job-namespace=airflow
        delete from b;
        /* streamlineage: job="two words" */ delete from c""",
        job="shop.{stem}",
    )
    assert found.edges == {"shop.job": "> a", "shop.stage": "> b", "two words": "> c"}
    assert {name[0] for name in found.findings[0].jobs} == {NAMESPACE, "airflow"}


def test_a_mistyped_comment_is_reported(harvest):
    assert "job=NAME" in harvest("-- streamlineage: jbo=x\ndelete from a").unknown[0].reason


def test_a_files_job_is_named_from_its_repositorys_root(tmp_path, monkeypatch):
    (tmp_path / ".git").mkdir()
    (tmp_path / "etl").mkdir()
    (tmp_path / "etl/load.sql").write_text("delete from a")
    monkeypatch.chdir("etl")
    assert list(Harvest("load.sql").jobs) == list(Harvest(tmp_path).jobs) == ["etl/load.sql"]


@pytest.mark.parametrize(
    ("dialect", "sql", "columns"),
    [
        ("postgres", "create materialized view y as select a from x\n  with no data", "y.a < x.a IDENTITY"),
        ("postgres", "create materialized view y as select a from x with data", "y.a < x.a IDENTITY"),
        ("postgres", "create view y as select a from x with local check option", "y.a < x.a IDENTITY"),
        ("postgres", "insert into y (a) select :'run' from x where d > :'day'", "y.* < x.d FILTER"),
        ("spark", "insert into y (a) select crc32(a) from x", "y.a < x.a TRANSFORMATION masked"),
        ("tsql", "insert into y (a) select checksum(a) from x", "y.a < x.a TRANSFORMATION masked"),
        ("bigquery", "insert `public.y$2024` (a) select a from `public.x$2024`", "y.a < x.a IDENTITY"),
    ],
)
def test_forms_from_dumps_and_everyday_scripts(harvest, dialect, sql, columns):
    found = harvest(sql, dialect=dialect, database=None if dialect == "spark" else "shop")
    assert (found.edges, found.columns, found.unknown) == ({"job.sql": "x > y"}, expected(columns), [])


def test_a_variable_that_is_set_from_a_query_is_no_column(harvest):
    sql = "declare d default (select max(day) from public.m);\ninsert public.y (a) select a from public.x where t > d"
    found = harvest(sql, dialect="bigquery")
    assert (found.columns, found.unknown_lines) == (expected("y.a < x.a IDENTITY; y.* < x.t FILTER"), [1])


def test_a_value_that_passes_through_a_variable_is_reported(harvest):
    found = harvest("select @m = max(id) from m;\ninsert into y (a) select @m from x", dialect="tsql")
    assert (found.edges, found.unknown_lines) == ({"job.sql": "m x > y"}, [1])


def test_a_temporary_view_of_another_system_is_unknown_and_its_options_are_not_quoted(harvest):
    sql = "create temporary view p using jdbc options (url 'jdbc:x://u:hunter2@db');\ninsert into x (p) select e from p"
    found = harvest(sql, dialect="spark")
    assert (found.edges, found.unknown_lines, found.jobs["job.sql"].is_whole) == ({"job.sql": "> x"}, [1, 2], False)
    assert "hunter2" not in str(found.unknown)


@pytest.mark.parametrize("order", [1, -1])
def test_a_hash_does_not_mask_a_column_that_has_an_unknown_origin_too(harvest, order):
    inserts = ["insert into x (p) select md5(c) from u", "insert into x (p) select c from y, z"]
    assert harvest(";".join(inserts[::order])).columns == expected("x.p < u.c TRANSFORMATION perhaps masked")
