"""A job that neither its SQL files nor any one run describes in full. docs/ask/drift.md walks through it.

python examples/drift/stock_report.py 2026-01-05
"""

import sqlite3
import sys
from contextlib import closing
from datetime import date
from pathlib import Path

from streamlineage import Emitter

SQL = Path(__file__).parent / "sql"
SAMPLE = """
    CREATE TABLE nightly_snapshot AS SELECT 'tea' AS product, 40 AS quantity UNION SELECT 'coffee', 25;
    CREATE TABLE weekly_snapshot AS SELECT 'tea' AS product, 38 AS quantity UNION SELECT 'coffee', 24;
    CREATE TABLE stock_totals (day, product, quantity);
"""


def report(database, day, run):
    # The files hold both branches, and a run takes one.
    branch, snapshot = ("weekday", "nightly_snapshot") if day.weekday() < 5 else ("weekend", "weekly_snapshot")
    totals = database.execute((SQL / f"{branch}.sql").read_text(), {"day": day.isoformat()})
    run.read(snapshot)
    run.wrote("stock_totals", rows=totals.rowcount)

    # No file holds this name.
    archive = f"stock_archive_{day:%Y_%m}"
    database.execute(f"CREATE TABLE IF NOT EXISTS {archive} (product, quantity)")
    copied = database.execute(f"INSERT INTO {archive} SELECT product, quantity FROM {snapshot}")
    run.wrote(archive, rows=copied.rowcount)
    print(f"{day}: {snapshot} -> stock_totals, {archive}")


if __name__ == "__main__":
    day = date.fromisoformat(sys.argv[1]) if sys.argv[1:] else date.today()
    with closing(sqlite3.connect(":memory:")) as database:
        database.executescript(SAMPLE)
        with Emitter().run("stock_report", namespace="scripts", dataset_namespace="sqlite://shop") as run, database:
            report(database, day, run)
