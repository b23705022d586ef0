import pytest

from streamlineage.sql.dialects import language
from streamlineage.sql.parsing import parse_text
from streamlineage.sql.types import cast_types, compare_types


@pytest.mark.parametrize(
    ("dialect", "before", "after", "change"),
    [
        ("postgres", "integer", "int4", "same"),
        ("postgres", "character varying(20)", "text", "same"),
        ("postgres", "timestamp with time zone", "timestamptz", "same"),
        ("postgres", "timestamp without time zone", "timestamptz", "changed"),
        ("postgres", "double precision", "float", "same"),
        ("postgres", "long", "bigint", "same"),
        ("postgres", "serial", "integer", "same"),
        ("postgres", "numeric(12,2)", "numeric(14, 2)", "widened"),
        ("postgres", "numeric(12,2)", "numeric(12, 4)", "changed"),
        ("postgres", "varchar(20)", "varchar(10)", "changed"),
        ("postgres", "smallint", "bigint", "widened"),
        ("postgres", "bigint", "int", "changed"),
        ("postgres", "int[]", "text[]", "changed"),
        ("postgres", "mood", "text", "changed"),
        ("duckdb", "DECIMAL(12,2)", "decimal", "same"),
        ("duckdb", "VARCHAR", "text", "same"),
        ("snowflake", "NUMBER", "int", "same"),
        ("snowflake", "NUMBER", "decimal(12, 2)", "same"),
        ("snowflake", "TIMESTAMP_NTZ", "timestamp", "same"),
        ("snowflake", "FLOAT", "double", "same"),
        ("bigquery", "INT64", "integer", "same"),
        ("bigquery", "INT64", "string", "changed"),
        ("bigquery", "DATETIME", "timestamp", "changed"),
    ],
)
def test_spellings_of_one_type_are_no_change(dialect, before, after, change):
    assert compare_types(before, after, language(dialect)) == change


@pytest.mark.parametrize(
    ("sql", "types"),
    [
        ("select a::int as x, cast(b as date), c, a::int + 1 as y from t", {"x": "int", "b": "date"}),
        ("with c as (select a::int as x, b from t), d as (select * from c) select * from d", {"x": "int"}),
        ("select s.x as y, t.x as z from (select a::int as x from u) s, t", {"y": "int"}),
        ("with c as (select a::int as x from t) select * replace (x / 2 as x) from c", {}),
        ("select a::int as x from t union select b from u", {}),
    ],
)
def test_a_cast_gives_a_type_as_far_as_the_column_is_only_passed_on(sql, types):
    assert cast_types(parse_text(sql, language("duckdb")), language("duckdb")) == types
