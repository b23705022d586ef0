import json

import pytest

from streamlineage.errors import StreamlineageError
from tests.harvest.sql.notation import expected

HISTORY = """QUERY_TEXT,DATABASE_NAME,SCHEMA_NAME,SESSION_ID,EXECUTION_STATUS,START_TIME
"insert into y (h)
select h from p",SHOP,MARTS,1,SUCCESS,2026-01-05 10:02
insert into z (h) select h from p,SHOP,RAW,2,SUCCESS,2026-01-05 10:01
"create temp table p as select md5(e) h from raw.x where k in ('a', 'b')",SHOP,MARTS,1,SUCCESS,2026-01-05 10:00
delete from failed,SHOP,RAW,1,FAIL,2026-01-05 10:03
select * from only_read,SHOP,RAW,1,SUCCESS,2026-01-05 10:04
call nightly(),SHOP,RAW,1,SUCCESS,2026-01-05 10:05
"""


@pytest.mark.parametrize("text", [HISTORY, "\ufeff" + HISTORY.replace("\n", "\r\n") + ",,,,,\n"])
def test_snowflakes_history_is_followed_by_session_and_time(harvest, text):
    found = harvest(text, "history.csv", dialect="snowflake")
    assert found.edges == {"SHOP.MARTS.Y": "RAW.X > MARTS.Y", "SHOP.RAW.Z": "RAW.P > RAW.Z"}
    assert "MARTS.Y.H < RAW.X.E TRANSFORMATION masked" in found.columns
    assert found.unknown_lines == [8]
    assert not any(job.is_whole for job in found.jobs.values())


def test_bigquerys_jobs_have_destinations_and_failures(harvest):
    def job(query, dataset="_hidden", **more):
        destination = {"project_id": "p-1", "dataset_id": dataset, "table_id": "Out"}
        return json.dumps({"project_id": "p-1", "query": query, "destination_table": destination, **more})

    rows = [
        job("select a from Raw.X", "Marts"),
        job("select a from Raw.Y"),
        job("delete from Raw.Z where true", error_result={"reason": "invalidQuery"}),
        '{"query": "cut sh',
    ]
    found = harvest("\n".join(rows), "jobs.jsonl", dialect="bigquery")
    assert (found.columns, found.unknown_lines) == ({"p-1.Marts.Out.a < p-1.Raw.X.a IDENTITY"}, [4])
    assert list(found.jobs) == ["p-1.Marts.Out"]


def test_pg_stat_statements_has_parameters_and_no_order(harvest):
    rows = [
        "insert into y (a) select a from p where k = $1",
        "set search_path = other",
        "create temp table p as table x",
    ]
    found = harvest("calls,query\n" + "".join(f"1,{row}\n" for row in rows), "statements.csv")
    assert found.edges == {"shop.public.y": "x > y"}
    assert found.columns == expected("y.a < x.a IDENTITY; y.* < x.k FILTER")


def test_postgresqls_own_log(harvest):
    text = """2026-01-05 10:00:00.000 UTC [7] etl@crm LOG:  statement: set search_path = raw
2026-01-05 10:00:00.001 UTC [8] etl@shop LOG:  statement: delete from failed
2026-01-05 10:00:00.002 UTC [7] etl@crm LOG:  duration: 0.5 ms  execute <unnamed>: insert into y (a)
\tselect a from x where k = $1
2026-01-05 10:00:00.002 UTC [7] etl@crm DETAIL:  parameters: $1 = 'hunter2'
2026-01-05 10:00:00.003 UTC [8] etl@shop ERROR:  relation "failed" does not exist
2026-01-05 10:00:00.003 UTC [8] etl@shop STATEMENT:  delete from failed
2026-01-05 10:00:00.004 UTC [8] etl@shop LOG:  statement: /* streamlineage: job=tidy */ delete from z
"""
    found = harvest(text, "postgresql.log")
    assert (found.edges, found.unknown) == ({"crm.raw.y": "crm.raw.x > crm.raw.y", "tidy": "> z"}, [])


def test_a_log_of_plain_sql_has_a_job_for_each_table_written(harvest):
    found = harvest(
        "/* streamlineage: job=j */ delete from a using x;\nselect 1 from y;\ncall f();\ndelete from b",
        input_format="sql-log",
    )
    assert (found.edges, found.unknown_lines) == ({"j": "x > a", "shop.public.b": "> b"}, [3])


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [("a.csv", "id,name\n1,a", "no header"), ("a.json", '{"id": 1}', "no query log"), ("a.log", "select 1", "sql-log")],
)
def test_what_is_no_log_is_refused(harvest, name, text, message):
    with pytest.raises(StreamlineageError, match=message):
        harvest(text, name)


def test_a_table_that_is_rebuilt_each_night_is_no_scratch_table(harvest):
    night = """create table x_tmp as select a from raw; alter table x rename to x_old; alter table x_tmp rename to x;
    drop table x_old; drop table if exists y; create table y as select a from x; delete from z using y;"""
    found = harvest(night * 2, input_format="sql-log")
    assert (sorted(found.edges.values()), found.unknown) == (["raw > x", "x > y", "y > z"], [])
