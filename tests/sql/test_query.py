import pytest

from streamlineage.errors import StreamlineageError
from streamlineage.sql.query import analyse_query
from tests.harvest.sql.notation import NAMESPACE, expected, lines, short


class Tables:
    """Only t and u have known columns."""

    def name(self, catalog, schema, table):
        return NAMESPACE, ".".join(filter(None, (catalog, schema, table)))

    def columns(self, name):
        return {"t": ["i", "a", "b"], "u": ["i", "c"], "T": ["I", "A", "B"], "mixed": ["Email"]}.get(name[1])


def analyse(sql, dialect="postgres"):
    return analyse_query(sql, dialect, Tables())


CASES = {
    "postgres": {
        "select a, (b) as c, a + 1 as d from t": "a < t.a IDENTITY; c < t.b IDENTITY; d < t.a TRANSFORMATION",
        'select A, "B" from X': "a < x.a IDENTITY; B < x.B IDENTITY",
        "select sum(a) s, count(b) n, count(*) m from t": "s < t.a AGGREGATION; n < t.b AGGREGATION masked",
        "select case when a > 1 then b end v from t": "v < t.a CONDITIONAL; v < t.b TRANSFORMATION",
        "select sum(a) filter (where b > 0) v from t": "v < t.a AGGREGATION; v < t.b CONDITIONAL",
        "select lag(a) over w v from t window p as (partition by b), w as (p order by i)": """
            v < t.a TRANSFORMATION; v < t.b WINDOW; v < t.i WINDOW""",
        "select percentile_cont(.5) within group (order by a) v from t": "v < t.a AGGREGATION",
        "select string_agg(a, ',' order by b) v from t": "v < t.a AGGREGATION; v < t.b SORT",
        "select a as b from t where b > 0 order by b": "b < t.a IDENTITY; * < t.b FILTER; * < t.a SORT",
        "select a + 1 as k from x group by k having max(b) > 0": """
            k < x.a TRANSFORMATION; * < x.a GROUP_BY; * < x.b FILTER""",
        "select distinct on (b) a from t": "a < t.a IDENTITY; * < t.b GROUP_BY",
        "select c from t join u using (i)": "c < u.c IDENTITY; * < t.i JOIN; * < u.i JOIN",
        "select i from t natural right join u": "i < u.i IDENTITY; * < t.i JOIN; * < u.i JOIN",
        "select a, z from t, x": "a < t.a IDENTITY; z < x.z IDENTITY",
        "select s.x.a from s.x, r.x": "a < s.x.a IDENTITY",
        "with t as (select b as a from t) select a from t": "a < t.b IDENTITY",
        "with x as (select a from t) select a from s.x": "a < s.x.a IDENTITY",
        "with p as (select * from x), q as (select *, 1 as one from p) select z, one from q": "z < x.z IDENTITY",
        "with recursive r(p, q, s) as (select i, a, b from t union all select q, s, p from r) select p from r": """
            p < t.i IDENTITY; p < t.a IDENTITY; p < t.b IDENTITY""",
        "select (select max(c) from u where u.i = a) v from t": "v < u.c AGGREGATION; v < u.i FILTER; v < t.a FILTER",
        "select 1 from t where exists (select * from x where x.k = t.a)": "* < x.k FILTER; * < t.a FILTER",
        "select 1 from x where k in (select id from y)": "* < x.k FILTER; * < y.id FILTER",
        "select a from t union all select c from u order by 1": """
            a < t.a IDENTITY; a < u.c IDENTITY; * < t.a SORT; * < u.c SORT""",
        "select a from t except select c from u": "a < t.a IDENTITY; * < t.a FILTER; * < u.c FILTER",
        "select v from t, unnest(a) v": "v < t.a TRANSFORMATION; * < t.a JOIN",
        "select v from t, lateral (select a + b) l(v)": "v < t.a TRANSFORMATION; v < t.b TRANSFORMATION",
        "select to_json(u) v from u": "v < u.i TRANSFORMATION; v < u.c TRANSFORMATION",
        "with p as (select md5(a) h from t), q as (select h from p) select h from q": "h < t.a TRANSFORMATION masked",
        "select encode(digest(a, 'sha256'), 'hex') h from t": "h < t.a TRANSFORMATION masked",
        "select md5(a) || a h from t": "h < t.a TRANSFORMATION",
        "select md5(a) || b h from t": "h < t.a TRANSFORMATION masked; h < t.b TRANSFORMATION",
        "select md5(a) h from t union all select a from t": "h < t.a TRANSFORMATION; h < t.a IDENTITY",
        "select shape(a) h from t": "h < t.a TRANSFORMATION",
    },
    "duckdb": {
        "select EMAIL from MIXED": "Email < mixed.Email IDENTITY",
        "select * exclude (i) replace (md5(a) as a) rename (b as z) from t": """
            a < t.a TRANSFORMATION masked; z < t.b IDENTITY""",
        "select a + 1 as p, p as q from t": "p < t.a TRANSFORMATION; q < t.a TRANSFORMATION",
        "select lower(e) as e from x where e > ''": "e < x.e TRANSFORMATION; * < x.e FILTER",
        "select a, sum(b) s from t group by all": "a < t.a IDENTITY; s < t.b AGGREGATION; * < t.a GROUP_BY",
        "select a, b from t union all by name select c as b from u": """
            a < t.a IDENTITY; b < t.b IDENTITY; b < u.c IDENTITY""",
        "select list_transform(a, e -> e + b) v from t": "v < t.a TRANSFORMATION; v < t.b TRANSFORMATION",
        "select i from t semi join u on a = c": "i < t.i IDENTITY; * < t.a JOIN; * < u.c JOIN",
        "select v from 's3://Lake/Day/*.parquet'": "v < s3://Lake /Day.v IDENTITY",
        "select v from read_csv('https://me:pw@example.com/a.csv?sig=1')": "v < https://example.com /a.csv.v IDENTITY",
    },
    "snowflake": {
        "select sha2(a) h, b:k::int v from t": "H < T.A TRANSFORMATION masked; V < T.B TRANSFORMATION",
        "select f.value v from t, lateral flatten(input => a) f": "V < T.A TRANSFORMATION; * < T.A JOIN",
        "select f.value v from t, table(flatten(a)) f": "V < T.A TRANSFORMATION; * < T.A JOIN",
        "select row_number() over (order by a) n from t qualify n = 1": "N < T.A WINDOW; * < T.A FILTER",
        "select decode(i, 1, a, b) v from t": "V < T.I CONDITIONAL; V < T.A TRANSFORMATION; V < T.B TRANSFORMATION",
        "select p from t pivot (sum(a) for b in ('x' as p))": """
            P < T.A AGGREGATION; P < T.B CONDITIONAL; * < T.I GROUP_BY""",
        "select v from t unpivot (v for n in (a, b))": """
            V < T.A IDENTITY; V < T.B IDENTITY; * < T.A FILTER; * < T.B FILTER""",
    },
    "bigquery": {
        "select to_hex(sha256(E)) h, s.f from `p-1.D.Tab`": """
            h < p-1.D.Tab.e TRANSFORMATION masked; f < p-1.D.Tab.s TRANSFORMATION""",
        "select e.k from d.x, unnest(x.list) e": "k < d.x.list TRANSFORMATION; * < d.x.list JOIN",
    },
    "spark": {"select v from t lateral view explode(a) e as v": "v < t.a TRANSFORMATION; * < t.a JOIN"},
    "clickhouse": {"select e from x array join l as e": "e < x.l TRANSFORMATION; * < x.l JOIN"},
    "tsql": {"select h = hashbytes('SHA2_256', [A]) from T": "h < t.a TRANSFORMATION masked"},
}


@pytest.mark.parametrize(("dialect", "sql"), [(dialect, sql) for dialect in CASES for sql in CASES[dialect]])
def test_columns_are_traced(dialect, sql):
    analysis = analyse(sql, dialect)
    assert (lines(analysis.lineage), analysis.unknown) == (expected(CASES[dialect][sql]), [])


@pytest.mark.parametrize(("dialect", "columns"), [("postgres", ["c", "i", "a"]), ("duckdb", ["i", "c", "a"])])
def test_star_orders_the_columns_of_using_as_the_dialect_does(dialect, columns):
    assert analyse("select * from u join (select a, b as c from t) s using (c)", dialect).columns == columns


@pytest.mark.parametrize(
    ("dialect", "sql", "inputs", "has_all_inputs", "reason"),
    [
        ("postgres", "select a from x, y", "x y", True, "column a may be in more than one table"),
        ("postgres", "select i from t, u", "t u", True, "column i is in more than one table"),
        ("postgres", "select z from t", "t", True, "not among the known columns"),
        ("postgres", "select * from x", "x", True, "* stands for columns of x"),
        ("postgres", "select 1 from x where exists (select 1 from y where k = 1)", "x y", True, "the query around it"),
        ("postgres", "select 1 from x natural join y", "x y", True, "natural join"),
        ("duckdb", "select 1 as p, p as q from x", "x", True, "may be an alias"),
        ("duckdb", "select columns('hunter2') from t", "t", True, "pattern"),
        ("snowflake", "select $1 as p from t", "T", True, "position"),
        ("sqlite", 'select "hunter2" as p from x', "x", True, "as a string"),
        ("postgres", "select v from dblink('password=hunter2', 'select 1') d(v int)", "", False, "table function"),
        ("snowflake", "select v from identifier('hunter2' || $day)", "", False, "run time"),
        ("postgres", 'select v from "x_{{ day }}"', "", False, "run time"),
        ("postgres", "select 'hunter2' from from", "", False, "cannot be parsed"),
        ("postgres", "select 'hunter2", "", False, "not closed"),
        ("postgres", "vacuum hunter2", "", False, "not a query"),
        ("postgres", "select " + "(" * 101 + "1" + ")" * 101, "", False, "more than 100 deep"),
        ("postgres", "select " + "date(" * 40 + "a" + ")" * 40, "", False, "too deeply"),
        ("postgres", "select " + "array[" * 40 + "a" + "]" * 40, "", False, "too deeply, or expands"),
        ("bigquery", "select " + "struct(" * 40 + "a" + ")" * 40, "", False, "too deeply, or expands"),
        ("snowflake", "select " + "div0(" * 40 + "a" + ", 1)" * 40, "", False, "too deeply, or expands"),
        ("postgres", "select 1" + " " * 1_000_000, "", False, "longer than"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_what_cannot_be_told_is_reported_and_not_guessed(dialect, sql, inputs, has_all_inputs, reason, caplog):
    analysis = analyse(sql, dialect)
    assert (sorted(map(short, analysis.inputs)), analysis.lineage) == (inputs.split(), {})
    assert analysis.has_all_inputs == has_all_inputs
    assert reason in analysis.unknown[0]
    assert "hunter2" not in repr(analysis) + caplog.text


def test_a_doubt_that_reaches_no_result_is_not_reported():
    assert analyse("select k from (select x.k, either from x, y) s").unknown == []


def test_long_and_deep_queries_within_the_limits_are_traced():
    ctes = ", ".join(f"c{n + 1} as (select h from c{n})" for n in range(300))
    deep = "(" * 90 + "h" + ")" * 90
    analysis = analyse(f"with c0 as (select md5(a) h from t), {ctes} select {deep} as h from c300")
    assert lines(analysis.lineage) == {"h < t.a TRANSFORMATION masked"}


def test_columns_that_multiply_are_refused():
    ctes = ", ".join(f"c{n + 1} as (select *, * from c{n})" for n in range(60))
    assert "too many columns" in analyse(f"with c0 as (select * from t), {ctes} select 1 from c60").unknown[0]


def test_an_unknown_dialect_is_refused_with_the_choices():
    with pytest.raises(StreamlineageError, match=r"no SQL dialect 'pg'.*postgres"):
        analyse("select 1", "pg")
