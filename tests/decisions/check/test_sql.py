"""Migrations and scripts, against a small warehouse that `harvest sql` and other engines report."""

import json
import re
from pathlib import Path

import pytest

from streamlineage.cli.check_report import MOST_CHARACTERS
from tests.decisions.check.checking import NOW, Checked, copier
from tests.support.events import complete, dataset, dataset_event, described, fail

DB = "postgres://db:5432"
NAMING = ["--namespace", DB, "--dialect", "postgres", "--database", "dw"]
FILES = {
    "orders.sql": "create table orders (id int, amount numeric(12,2), note varchar(20), day date);",
    "views/daily.sql": "create view daily as select day, sum(amount) as total from orders group by day;",
    "views/wide.sql": "create view wide as select * from orders;",
}
TYPES = {"id": "integer", "amount": "numeric(12,2)", "note": "character varying(20)", "day": "date"}
SCHEMA = {"schema": {"fields": [{"name": name, "type": type} for name, type in TYPES.items()]}}
EVENTS = [
    dataset_event(dataset("dw.public.orders", DB, facets=SCHEMA)),
    copier("ltv", "dw.public.orders", DB, "amount"),
    copier("notes", "dw.public.wide", DB, "note"),
    copier("board", "dw.public.daily", DB, "total"),
]
DAILY = {"sql/views/daily.sql", "daily", "board", "board_out"}
WIDE = {"sql/views/wide.sql", "wide"}
LTV = {"ltv", "ltv_out"}


class Warehouse:
    def __init__(self, command):
        self._command, self.others = command, list(EVENTS)
        self.write(**FILES)
        self._harvested = command("harvest", "sql", "sql", *NAMING, "--dry-run").stdout

    def write(self, **files):
        for name, sql in files.items():
            Path("sql", name).parent.mkdir(parents=True, exist_ok=True)
            Path("sql", name).write_text(sql)

    def run(self, *words):
        events = self._harvested + "\n".join(map(json.dumps, self.others))
        return self._command("check", "sql", *NAMING, "--from", "-", *words, input=events)

    def check(self, *words):
        return Checked(self.run("--format", "json", *words), ["dw.public."])

    def migrate(self, sql, *flags):
        Path("migration.sql").write_text(sql)
        return self.check("migration.sql", *flags)


@pytest.fixture
def warehouse(command):
    return Warehouse(command)


@pytest.mark.parametrize(
    ("sql", "changes"),
    [
        ("alter table orders add column extra int", {}),
        ("alter table orders alter column amount set not null", {}),
        ("alter table orders alter column amount type decimal(12, 2)", {}),
        ("create table fresh (id int); insert into fresh values (1); grant select on fresh to all_users", {}),
        ("drop table if exists orders; " + FILES["orders.sql"], {}),
        ("create table t as select * from orders; drop table t", {}),
        ("alter table orders drop column note; alter table orders add column note varchar(20)", {}),
        ("alter table orders drop column amount", {"removed_column orders amount": LTV | DAILY | WIDE}),
        ("alter table orders rename id to a; alter table orders rename a to b", {"renamed_column orders id b": WIDE}),
        ("alter table orders alter column id type text", {"changed_type orders id text": WIDE}),
        ("alter table orders alter id type bigint", {"widened_type orders id bigint": {f"{each}?" for each in WIDE}}),
        ("do $$ begin alter table orders drop column id; end $$", {"removed_column orders id": WIDE}),
        ("drop view daily", {"removed_table daily": {"board", "board_out", "sql/views/daily.sql"}}),
        ("alter view wide rename to w", {"renamed_table wide w": {"notes", "notes_out", "sql/views/wide.sql"}}),
        (
            "create table fresh as select day from orders; drop view daily; alter table fresh rename to daily",
            {"removed_column daily total": {"board", "board_out"}},
        ),
        (
            "update orders set day = id; insert into log select id from orders; alter table orders drop column id",
            {"removed_column orders id": WIDE},
        ),
    ],
)
def test_what_a_migration_changes(warehouse, sql, changes):
    assert warehouse.migrate(sql).changes == changes


def test_alter_table_needs_no_schema_in_the_graph(warehouse):
    del warehouse.others[0]
    sql = "alter table orders alter amount type text; alter table orders drop unheard_of; alter table orders add x int"
    assert warehouse.migrate(sql).changes == {
        "changed_type orders amount text": LTV | DAILY | WIDE,
        "removed_column orders unheard_of": set(),
    }


def test_a_folder_is_judged_as_a_whole(warehouse):
    assert warehouse.check("sql").changes == {}
    warehouse.write(**{"orders.sql": FILES["orders.sql"].replace("amount", "cents").replace("note varchar(20),", "")})
    assert warehouse.check("sql").changes == {
        "removed_column orders amount": LTV | DAILY - {"sql/views/daily.sql"} | {"sql/views/daily.sql!"},
        "removed_column orders note": set(),
        "removed_column wide amount": set(),
        "removed_column wide note": {"notes", "notes_out"},
    }
    warehouse.write(**{"views/daily.sql": FILES["views/daily.sql"].replace("amount", "cents")})
    assert warehouse.check("sql").changes["removed_column orders amount"] == LTV


def test_a_star_loses_what_a_migration_takes_from_its_source(warehouse):
    changes = warehouse.migrate("alter table orders rename note to memo", "sql/views").changes
    assert changes == {
        "renamed_column orders note memo": set(),
        "renamed_column wide note memo": {"notes", "notes_out"},
    }


def test_a_deleted_or_emptied_file_takes_its_table_along(warehouse):
    Path("sql/views/daily.sql").unlink()
    warehouse.write(**{"views/wide.sql": "-- nothing"})
    assert warehouse.check("sql").changes == {
        "removed_table daily": {"board", "board_out"},
        "removed_table wide": {"notes", "notes_out"},
    }
    assert warehouse.check("sql/orders.sql").changes == {}


def test_loaders_queries_and_failed_readers_depend_on_a_column_too(warehouse):
    warehouse.others += [
        copier("load", "shop.orders", DB, output=dataset("dw.public.orders", DB)),
        fail("f", NOW, job="broken", inputs=[dataset("dw.public.orders", DB)]),
    ]
    warehouse.write(
        **{
            "more/ask.sql": "select count(*) from orders where id > 0",
            "more/fill.sql": "insert into orders (id) values (1)",
            "more/joined.sql": "select id from orders, unknown",
            "more/other.sql": "select day from orders",
        }
    )
    checked = warehouse.migrate("alter table orders drop column id", "sql/more", "sql/views")
    assert checked.changes["removed_column orders id"] == {
        *("load?", "broken?"),
        *("sql/more/ask.sql!", "sql/more/fill.sql!", "sql/more/joined.sql!?"),
    }


def test_a_backfill_does_not_stand_in_for_the_job_that_builds_the_table(warehouse):
    checked = warehouse.migrate("alter table orders drop amount; insert into daily select day, 0 from orders")
    assert "sql/views/daily.sql?" in checked.changes["removed_column orders amount"]


def test_an_excluded_dependant_is_named_and_fails_nothing(warehouse):
    checked = warehouse.migrate("create view daily as select day from orders", "--exclude", "board*")
    assert (checked.status, checked.spots["unlisted"]) == (0, ["s3://lake/board_out", "sched/board"])


def test_a_dropped_schema_takes_its_tables_with_it(warehouse):
    moved = described("dw.kept.moved", DB, renamed_from="dw.public.moved")
    warehouse.others += [copier("old", "dw.public.moved", DB), complete("m", "2026-03-04T04:30:00Z", outputs=[moved])]
    checked = warehouse.migrate('alter table orders add x int; DROP SCHEMA IF EXISTS "public", pubic CASCADE;')
    assert (checked.status, checked.spots["unknown_names"]) == (3, [f"{DB}/dw.pubic"])
    assert checked.changes.keys() == {"removed_table orders", "removed_table daily", "removed_table wide"}
    assert checked.changes["removed_table orders"] >= LTV
    remade = warehouse.migrate(
        "create table kept.daily as select * from daily; drop schema dw.public cascade;" + FILES["orders.sql"]
    )
    assert remade.changes.keys() == {"removed_table daily", "removed_table wide"}
    assert not [name for name in remade.changes["removed_table daily"] if name.endswith("!")]
    for sql in "drop schema public", "drop database dw":
        assert "not_understood" in warehouse.migrate(sql).spots


def test_sql_that_is_not_understood_fails_only_the_strict_gate(warehouse):
    assert [warehouse.migrate("call tidy();", "--fail-on", gate).status for gate in ("certain", "possible")] == [0, 3]


def test_what_is_not_understood_is_told_and_wrong_names_are_refused(warehouse):
    checked = warehouse.migrate("alter table orders add x int;\nalter schema public rename to p;\ncall tidy();")
    assert [each.partition(": ")[0] for each in checked.spots["not_understood"]] == [
        "migration.sql:2",
        "migration.sql:3",
    ]
    assert "could not be read" in warehouse.run("migration.sql", "--format", "markdown").stdout.splitlines()[2]
    assert "has none of the branch's tables" in str(warehouse.run("migration.sql", "--database", "ci").exception)
    Path("migration.sql").write_text("create table fresh (id int)")
    assert "has none" in str(warehouse.run("migration.sql", "--namespace", "postgres://other:5432").exception)
    assert "cannot read absent.sql" in str(warehouse.run("absent.sql").exception)


def test_markdown_keeps_names_in_code_and_fits_a_comment(warehouse):
    awkward = "`@team` <img src=x> [a](b)\n# ```"
    warehouse.others.append(copier(awkward, "dw.public.daily", DB))
    Path("migration.sql").write_text("create view daily as select day from orders")
    text = warehouse.run("migration.sql", "--format", "markdown").stdout
    assert text.startswith("### Lineage check: 1 change breaks something\n")
    assert text.count("<img") > 2
    outside_code = re.sub(r"(?<!`)(`+)(?!`).*?(?<!`)\1(?!`)", "", text, flags=re.DOTALL)
    assert not re.search(r"@|<img|\]\(|`|://", outside_code)

    columns = [f"column_{number}_{'x' * 200}" for number in range(300)]
    warehouse.others.append(dataset_event(dataset("dw.public.huge", DB, schema=columns)))
    Path("migration.sql").write_text("create table huge (id int)")
    text = warehouse.run("migration.sql", "--format", "markdown").stdout
    assert "more changes: --format json" in text
    assert len(text) < MOST_CHARACTERS + 100


@pytest.mark.parametrize(
    ("sql", "unknown"),
    [
        ("drop table ordrs;", ["ordrs"]),
        ("alter table orders drop column amont;", ["orders (amont)"]),
        ("alter table orders rename column amont to net;", ["orders (amont)"]),
        ("alter table orders drop column amount; drop view wide;", []),
        ("create table scratch as select id from orders; drop table scratch;", []),
        ("drop table if exists fresh; create table fresh as select id from orders;", []),
    ],
)
def test_dropping_a_name_that_the_graph_lacks_is_a_blind_spot(warehouse, sql, unknown):
    assert warehouse.migrate(sql).spots.get("unknown_names", []) == [f"{DB}/dw.public.{name}" for name in unknown]
