import csv
import json

import pytest
from click.testing import CliRunner

from streamlineage.cli.main import streamlineage
from streamlineage.records.times import format_time, now_micros
from tests.support.events import complete, start
from tests.support.installation import DATA


@pytest.fixture
def command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # The runner closes its streams, so no log handler may outlive it.
    monkeypatch.setattr("streamlineage.cli.options.configure_logging", lambda *_: None)
    return lambda *arguments: CliRunner().invoke(streamlineage, list(map(str, arguments)))


def lines(done):
    return [json.loads(line) for line in done.stdout.splitlines()]


def test_coverage_names_the_expected_job_that_never_reported(command, tmp_path):
    (tmp_path / "jobs.csv").write_text("namespace,job\nairflow,shop.stage\nairflow,shop.backup\n")
    arguments = ["coverage", "--from", DATA / "engines/airflow-shop.jsonl", "--expected-jobs", "jobs.csv"]
    (row,) = lines(command(*arguments, "--check", "expected_jobs", "--format", "jsonl"))
    assert (row["ratio"], row["gaps"]) == (0.5, [{"name": "shop.backup", "problem": "no run was reported"}])
    assert "shop.backup" in command(*arguments).stdout


def test_coverage_takes_the_expected_jobs_from_a_schedulers_runs(command, tmp_path):
    (tmp_path / "runs.csv").write_text("job,run_id,state\nshop.stage,1,success\nshop.backup,2,success\n")
    scheduler = ["--expected-runs", "runs.csv", "--scheduler-namespace", "airflow", "--check", "expected_jobs"]
    (row,) = lines(command("coverage", "--from", DATA / "engines/airflow-shop.jsonl", *scheduler, "--format", "jsonl"))
    assert (row["checked"], [gap["name"] for gap in row["gaps"]]) == (2, ["shop.backup"])


def test_a_sample_is_safe_in_a_spreadsheet_and_is_scored_once_marked(command, tmp_path):
    (tmp_path / "events").write_text(json.dumps(complete("r", job="=1+1", inputs=["a", "b", "@c"], outputs=["d"])))
    command("audit", "sample", "--from", "events", "--output", "audit.csv")
    assert "no edge is marked" in str(command("audit", "score", "audit.csv").exception)
    header, *rows = csv.reader((tmp_path / "audit.csv").read_text("utf-8-sig").splitlines())
    assert {row[header.index("job")] for row in rows} == {"'=1+1"}
    with (tmp_path / "audit.csv").open("w", newline="") as file:
        marked = ([mark, *row[1:]] for mark, row in zip(["y", "y", "n", ""], rows, strict=True))
        csv.writer(file).writerows([header, *marked])

    assert "may hold verdicts" in str(command("audit", "sample", "--from", "events", "--output", "audit.csv").exception)
    (score,) = lines(command("audit", "score", "audit.csv", "--format", "jsonl"))
    assert (score["method"], score["precision"], score["unmarked"]) == ("observed", 2 / 3, 1)
    assert "66.7%      20.8% to 93.9%" in command("audit", "score", "audit.csv").stdout


@pytest.mark.parametrize("arguments", [[], ["load", "--silent-for", "1d"], ["load", "--from", "events"]])
def test_retire_refuses_an_unclear_request(command, arguments):
    assert command("retire", *arguments).exit_code == 2


def test_jobs_are_retired_on_kafka_by_name_and_by_silence(lineage):
    def jobs_with_edges():
        lineage.settle()
        return sorted(edge["target"]["name"] for edge in lineage.records("edges").values())

    lineage.worker().ready()
    ahead = format_time(now_micros() + 3600 * 10**6)
    times = {"old": "2020-01-01T00:00:00Z", "ahead": ahead, "live": format_time(now_micros())}
    lineage.process([start("r", time, job=job) for job, time in times.items()])
    lineage.process([complete("r", time, job=job, inputs=["a"]) for job, time in times.items()])
    # Each run is on the topic twice, and counts once.
    (row,) = lines(lineage.command("coverage", "--check", "runs_with_datasets", "--format", "jsonl"))
    assert (row["checked"], row["missing"]) == (3, 0)

    lineage.command("retire", "live", "--dry-run")
    assert "Retire 1 job?" in lineage.command("retire", "--silent-for", "30d", input="n\n", status=1).stderr
    assert jobs_with_edges() == ["ahead", "live", "old"]
    lineage.command("retire", "--silent-for", "30d", "--yes")
    assert jobs_with_edges() == ["ahead", "live"]
    lineage.command("retire", "ahead")
    assert jobs_with_edges() == ["live"]
