"""`drift` on what real harvests declare and real runs report."""

import json
import runpy
import socket
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from streamlineage.cli.main import streamlineage
from streamlineage.emitter import sender
from tests.support.installation import DATA

EXAMPLE = Path(__file__).parents[2] / "examples" / "drift"


@pytest.fixture
def command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("streamlineage.cli.options.configure_logging", lambda *_: None)

    def run(*arguments):
        done = CliRunner().invoke(streamlineage, list(map(str, arguments)), catch_exceptions=False)
        assert done.exit_code == 0, done.output
        return done.stdout

    return run


def drift(command, files, *flags):
    sources = [part for file in ("declared", *files) for part in ("--from", file)]
    return [json.loads(line) for line in command("drift", *sources, *flags, "--format", "jsonl").splitlines()]


def test_the_example_job_has_a_dormant_branch_and_an_undeclared_write(command, tmp_path, monkeypatch):
    def run_for(day):
        monkeypatch.setattr(sys, "argv", ["stock_report.py", day])
        runpy.run_path(str(EXAMPLE / "stock_report.py"), run_name="__main__")
        rows = drift(command, tmp_path.glob("spool/v1/*/*.json"))
        return [(row["kind"], row["side"], row["dataset"]["name"], bool(row["last_ran"])) for row in rows]

    job = ["--job", "stock_report", "--job-namespace", "scripts"]
    sql = [EXAMPLE / "sql", "--namespace", "sqlite://shop", "--dialect", "sqlite"]
    Path("declared").write_text(command("harvest", "sql", *sql, *job, "--strict", "--dry-run"))
    with socket.socket() as no_kafka:
        no_kafka.bind(("127.0.0.1", 0))
        monkeypatch.setenv("STREAMLINEAGE_BROKERS", f"127.0.0.1:{no_kafka.getsockname()[1]}")
        monkeypatch.setenv("STREAMLINEAGE_SPOOL_DIR", "spool")
        try:
            monday, sunday = run_for("2026-01-05"), run_for("2026-02-01")
        finally:
            sender.close_all()
    assert monday == [
        ("dormant", "read", "weekly_snapshot", False),
        ("undeclared", "write", "stock_archive_2026_01", True),
    ]
    assert sunday == [
        ("dormant", "read", "nightly_snapshot", True),
        ("undeclared", "write", "stock_archive_2026_02", True),
    ]


@pytest.mark.parametrize(
    ("mode", "flags", "never_ran"),
    [
        # In this mode dbt-ol reports no seed, ephemeral model or single generic test as a job.
        ("default", [], {"churn", "weekly_revenue", "countries", "paid_orders", "unique_dim_customers_id"}),
        ("structured-logs", ["--structured-logs"], {"churn", "weekly_revenue"}),
    ],
)
def test_dbts_ephemeral_models_and_exposures_are_no_drift(command, mode, flags, never_ran):
    manifest, runs = DATA / "dbt" / "manifest.json", [DATA / "dbt" / f"{mode}.jsonl"]
    declared = command("harvest", "dbt", manifest, *flags, "--namespace", "duckdb://shop.duckdb", "--dry-run")
    Path("declared").write_text(declared)
    assert drift(command, runs) == []
    jobs = {row["job"]["name"] for row in drift(command, runs, "--kind", "never_ran")}
    assert {name.rpartition("shop.")[2].split(".")[0] for name in jobs} == never_ran
