"""SQLite is the judge: if changing an input column changes a result, the lineage must say that it can."""

import hashlib
import random
import sqlite3

import pytest

from streamlineage.sql.query import analyse_query

TABLES = {"t": ["a", "b", "c"], "u": ["a", "d", "e"], "v": ["f", "g", "h"]}
COLUMNS = [(table, column) for table in TABLES for column in TABLES[table]]


class Tables:
    def name(self, catalog, schema, table):
        return "sqlite", table

    def columns(self, name):
        return TABLES[name[1]]


def value(chance, columns):
    x, y, z = (chance.choice(columns) for _ in range(3))
    forms = [x, x, x, f"{x} + {y}", f"md5({x})", f"case when {x} > 1 then {y} else {z} end"]
    forms += [f"(select max(g) from v w where w.f = {x})", f"sum({x}) over (partition by {y})"]
    return chance.choice(forms)


def query(chance, depth):
    """Always of the columns p, q and r."""

    def source(alias):
        if depth and chance.random() < 0.7:
            return f"({query(chance, depth - 1)}) {alias}", [f"{alias}.{name}" for name in "pqr"]
        table = chance.choice(list(TABLES))
        return f"{table} {alias}", [f"{alias}.{name}" for name in TABLES[table]]

    form = chance.random()
    if depth and form < 0.2:
        operator = chance.choice(["union all", "union", "except", "intersect"])
        return f"select * from ({query(chance, depth - 1)}) {operator} select r, p, q from ({query(chance, depth - 1)})"
    if depth and form < 0.35:
        return f"with k(q, r, p) as ({query(chance, depth - 1)}) select p, q, r from k"
    tables, columns = source("x")
    if chance.random() < 0.35:
        other, more = source("y")
        tables += f" {chance.choice(['', 'left'])} join {other} on {chance.choice(columns)} = {chance.choice(more)}"
        columns += more
    x, y, z = (chance.choice(columns) for _ in range(3))
    where = chance.choice(["", "", f"where {x} > 0", f"where {x} in (select d from u)"])
    if chance.random() < 0.2:
        return f"select {y} as p, sum({z}) as q, count(*) as r from {tables} {where} group by 1"
    items = ", ".join(f"{value(chance, columns)} as {name}" for name in "pqr")
    return f"select {chance.choice(['', '', '', 'distinct'])} {items} from {tables} {where}"


@pytest.mark.parametrize("seed", range(2))
def test_lineage_holds_whatever_changes_a_result(seed):
    chance, changes, spared = random.Random(seed), 0, 0
    database = sqlite3.connect(":memory:")
    database.create_function("md5", 1, lambda each: hashlib.md5(str(each).encode()).digest()[0] % 4)
    for table, columns in TABLES.items():
        database.execute(f"create table {table} ({', '.join(columns)})")
        rows = [[chance.randrange(4) for _ in columns] for _ in range(6)]
        database.executemany(f"insert into {table} values (?, ?, ?)", rows)
    database.commit()

    def result(sql):
        rows = database.execute(sql).fetchall()
        return {name: sorted(repr(row[index]) for row in rows) for index, name in enumerate("pqr")}

    for _ in range(30):
        sql = query(chance, 2)
        analysis, before = analyse_query(sql, "sqlite", Tables()), result(sql)
        assert analysis.unknown == [], sql
        for table, column in COLUMNS:
            origin = (("sqlite", table), column)
            # No other column holds such a value, so where one comes out unchanged, it was copied.
            database.execute(f"update {table} set {column} = 1000.5 where rowid % 2")
            after = result(sql)
            database.rollback()
            for name in "pqr":
                steps = analysis.lineage.get(name, {}).get(origin, set())
                is_claimed = bool(steps) or origin in analysis.lineage.get("*", {})
                assert is_claimed or after[name] == before[name], (sql, origin, name)
                if "1000.5" in after[name]:
                    assert any(step.type == "DIRECT" and not step.masking for step in steps), (sql, origin, name)
                changes += after[name] != before[name]
                spared += not is_claimed
    database.close()
    # To claim everything would pass the checks above, so much of what is claimed must also have been seen.
    assert changes > 0.4 * (30 * 27 - spared) > 50
