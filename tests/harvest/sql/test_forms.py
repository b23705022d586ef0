"""Forms that sqlglot refuses or misreads. Each gives the right answer, or a warning."""

import pytest

from tests.harvest.sql.notation import expected

FEED = "insert into bowls (g) select g from sacks"
TABLES = "create table pets (nick int); create table strays (nick int);\n"
NICK = "pets.nick < strays.nick IDENTITY"


def told(harvest, dialect, sql):
    found = harvest(sql, dialect=dialect, default_schema=None if dialect in ("hive", "mysql") else "public")
    edges = found.edges.get("job.sql", "").lower()
    return edges, {line.lower() for line in found.columns}, found.unknown


@pytest.mark.parametrize(
    ("dialect", "sql", "edges", "columns"),
    [
        ("postgres", "with idle as (select * from strays) delete from pets", "> pets", ""),
        ("postgres", "with a as (select 1 from f()), b as (select * from a) delete from pets", "> pets", ""),
        ("postgres", "delete from table pets", "> pets", ""),
        ("postgres", "update table pets set nick = 1", "> pets", ""),
        ("mysql", "delete low_priority quick from pets", "> pets", ""),
        ("tsql", "delete top (10) from pets", "> pets", ""),
        ("tsql", "update pets set nick += 1", "> pets", "pets.nick < pets.nick TRANSFORMATION"),
        ("postgres", "update pets set nick.first = s.nick from strays s", "strays > pets", NICK),
        ("postgres", "insert into pets overriding system value select * from strays", "strays > pets", NICK),
        ("oracle", "insert into pets partition (p) (nick) select nick from strays", "strays > pets", NICK),
        ("hive", "alter table pets exchange partition (d='x') with table strays", "strays > pets", NICK),
        (
            "oracle",
            "alter table pets exchange partition p with table strays including indexes",
            "pets strays > pets strays",
            f"{NICK}; strays.nick < pets.nick IDENTITY",
        ),
        ("tsql", "alter table strays switch partition 1 to pets partition 1", "strays > pets", NICK),
        ("redshift", "alter table pets append from strays", "strays > pets", NICK),
        ("postgres", "alter table pets attach partition strays default", "strays > pets", NICK),
        ("clickhouse", "alter table pets replace partition 1 from strays", "strays > pets", NICK),
        ("clickhouse", "alter table pets update nick = 1 where 1", "> pets", ""),
        ("clickhouse", "create table cats as strays", "", ""),
        ("postgres", "refresh materialized view concurrently v", "> v", ""),
        ("snowflake", "insert into identifier('pets') select * from table('public.strays')", "strays > pets", NICK),
        ("databricks", "insert into pets select * from identifier('strays')", "strays > pets", NICK),
        ("mysql", "/*!50001 CREATE */ /*!50001 VIEW pets AS select nick from strays */", "strays > pets", NICK),
        ("mysql", "load data local infile '/p.csv' into table pets", "file /p.csv > pets", ""),
        ("tsql", "bulk insert pets from '/p.csv' with (firstrow = 2)", "file /p.csv > pets", ""),
        ("bigquery", "load data into pets from files (uris = ['gs://b/p/*'])", "gs://b /p > pets", ""),
        ("bigquery", "create external table cats options (uris = ['gs://b/c/*'])", "gs://b /c > cats", ""),
        ("databricks", "delete from delta.`s3://key:secret@b/p`", "> s3://b /p", ""),
        ("snowflake", "copy into pets from @landing/pets/", "@shop.public.landing/pets > pets", ""),
        ("snowflake", "copy into pets from (select $1 from @raw.l)", "@shop.raw.l > pets", ""),
    ],
)
def test_a_form_is_followed(harvest, dialect, sql, edges, columns):
    assert told(harvest, dialect, TABLES + sql) == (edges, expected(columns.lower()), [])


@pytest.mark.parametrize(
    ("dialect", "sql"),
    [
        *((dialect, f"create procedure feed as begin {FEED}; end") for dialect in ("tsql", "oracle", "bigquery")),
        ("tsql", f"create proc feed @n as int with execute as owner as\nset nocount on\ndeclare @k int\n{FEED}\nGO"),
        ("tsql", f"if @n > 1 begin try {FEED} end try begin catch throw end catch"),
        ("oracle", f"create procedure f is k int; begin for i in 1..3 loop {FEED}; end loop; end f;\n/"),
        ("mysql", f"delimiter //\ncreate procedure f(in n int) begin l: loop {FEED}; leave l; end loop l; end//"),
        ("postgres", f"create procedure f(n int) language plpgsql as $$ declare k int; begin {FEED}; end $$"),
        ("postgres", f"create function f() returns void as $$ {FEED} $$ language sql"),
        ("postgres", f"do $$ begin {FEED}; exception when others then raise; end $$"),
        ("snowflake", f"create procedure f() returns int language sql as $$ begin {FEED}; return 1; end $$"),
        ("snowflake", f"create task t schedule = '5 minute' as {FEED}"),
        ("bigquery", f"if true then select 1; elseif false then {FEED}; end if"),
    ],
)
def test_a_body_is_followed(harvest, dialect, sql):
    assert told(harvest, dialect, sql) == ("sacks > bowls", {"bowls.g < sacks.g identity"}, [])


def test_a_bodys_variables_are_no_columns_and_its_problems_have_their_own_lines(harvest):
    found = harvest("""create procedure f(n int) language plpgsql as $$ declare k int; begin
        select max(a) into k from m;
        if exists (select 1 from flags) then insert into bowls (g) select g + k + n from sacks; end if;
        execute 'x';
    end $$""")
    assert (found.edges, found.unknown_lines) == ({"job.sql": "flags m sacks > bowls"}, [2, 4])
    assert found.columns == {"bowls.g < sacks.g TRANSFORMATION"}


def test_every_branch_may_fill_a_temporary_table(harvest):
    sql = "if @n > 1 select a into #t from x else select a into #t from y\ninsert into p (a) select a from #t"
    assert harvest(sql, dialect="tsql").columns == expected("p.a < x.a IDENTITY; p.a < y.a IDENTITY")


def test_a_procedures_temporary_table_hides_no_table_from_the_script(harvest):
    sql = "create procedure f() as $$ create temp table t (a int) $$; delete from t"
    assert harvest(sql).edges == {"job.sql": "> t"}


def test_a_stage_is_its_location_whichever_file_creates_it(harvest, tmp_path):
    stage = "create stage landing url = 's3://lake/in/' credentials = (aws_secret_key = 'hunter2')"
    (tmp_path / "stage.sql").write_text(stage)
    found = harvest("copy into pets from @landing/pets/", dialect="snowflake", schema_files=["stage.sql"])
    assert (found.edges, found.unknown) == ({"job.sql": "s3://lake /in/pets > PETS"}, [])


@pytest.mark.parametrize(
    ("dialect", "sql"),
    [
        ("postgres", f"commit\n{FEED}"),
        ("postgres", f"alter table x owner to y\n{FEED}"),
        ("postgres", "select refresh_all(1)"),
        ("postgres", "create table p as execute q"),
        ("postgres", "alter schema a rename to b"),
        ("postgres", "alter table q inherit p"),
        ("snowflake", "copy into pets from @~/pets"),
        ("bigquery", "select 1 from `d.events_*`"),
        ("spark", "create table p using jdbc options (dbtable 'x')"),
        ("clickhouse", "create table p (a Int8) engine = Distributed(c, d, s)"),
        ("clickhouse", "select dictGet('d', 'x', a) from s"),
        ("sqlite", "select a from s where a in u"),
        ("tsql", "update p set @x = a"),
    ],
)
def test_what_is_not_followed_is_reported(harvest, dialect, sql):
    found = harvest(sql, dialect=dialect)
    assert (found.unknown_lines, found.jobs["job.sql"].is_whole) == ([1], False)
