"""The command, and what its findings do to the graph."""

import gzip
import logging
from dataclasses import replace
from pathlib import Path

import orjson
import pytest
from click.testing import CliRunner

from streamlineage.cli.main import streamlineage
from streamlineage.errors import StreamlineageError
from streamlineage.harvest.sql import files
from tests.harvest.sql.notation import NAMESPACE, Harvest
from tests.harvest.test_plan import Estate
from tests.rules.folding import Graph

AIRFLOW = Path(__file__).parents[2] / "data/engines/airflow-shop.jsonl"


@pytest.fixture(autouse=True)
def _own_logging(monkeypatch):
    monkeypatch.setattr(logging.root, "handlers", [])


def command(*arguments, namespace=NAMESPACE, **more):
    flags = ["--namespace", namespace, "--dialect", "postgres", "--database", "shop", "--dry-run"]
    return CliRunner().invoke(streamlineage, ["harvest", "sql", *flags, *arguments], **more)


def test_the_sql_that_airflow_ran_declares_the_very_edges_that_it_observed():
    ran = [orjson.loads(line) for line in AIRFLOW.read_bytes().splitlines()]
    for event in sorted(ran, key=lambda event: event["eventTime"]):
        if event["job"]["name"] in ("shop.stage", "shop.revenue") and "sql" in event["job"]["facets"]:
            Path(event["job"]["name"].removeprefix("shop.") + ".sql").write_text(event["job"]["facets"]["sql"]["query"])
    result = command(".", "--job", "shop.{stem}", "--job-namespace", "airflow")
    edges = Graph([*ran, *map(orjson.loads, result.stdout.splitlines())]).records("edges").values()
    declared = [edge for edge in edges if edge["declared"]]
    assert len(declared) == 6
    assert all(edge["observed"] for edge in declared)


def test_no_literal_or_password_is_printed():
    sql = """create table y as select md5(a || 'hunter2') h, 'hunter2' from x where k = 'hunter2';
    create user u password 'hunter2'; alter user u password 'hunter2'; frobnicate 'hunter2';
    copy y to 's3://key:hunter2@lake/y?token=hunter2'; copy y to 's3://key:hun/hunter2@lake/y'"""
    result = command("-", "--job", "j", "--log-level", "debug", namespace="postgres://me:hunter2@db:5432", input=sql)
    [event] = map(orjson.loads, result.stdout.splitlines())
    assert [(each["namespace"], each["name"]) for each in event["outputs"]] == [
        (NAMESPACE, "shop.public.y"),
        ("s3://lake", "/y"),
    ]
    assert "unknown: stdin:2: " in result.stderr
    assert "hunter2" not in result.output


def test_standard_input_cannot_be_read_again():
    result = command("-", "--every", "1h", input="delete from a")
    assert (result.exit_code, "standard input" in result.stderr) == (2, True)


def test_a_log_is_one_source_that_can_be_named():
    Path("today.csv").write_text("query\ndelete from p\ndelete from q")
    assert [(each.source, len(each.jobs)) for each in Harvest("today.csv").findings] == [(f"queries on {NAMESPACE}", 2)]
    assert command("today.csv", "--source", "history").stdout.count("\n") == 2


def test_clones_of_a_repository_are_one_source_and_other_repositories_are_not():
    def source(folder, origin, path="etl"):
        Path(folder, "etl").mkdir(parents=True)
        Path(folder, ".git").mkdir()
        Path(folder, ".git/config").write_text(f'[core]\n\tbare = false\n[remote "origin"]\n\turl = {origin}\n')
        return Harvest(Path(folder, path)).findings[0].source.removesuffix(f" on {NAMESPACE}")

    origins = ["git@example.com:acme/dw.git", "https://ci:t0k/en@example.com/acme/dw", "https://example.com/acme/dw/"]
    origins.append("ssh://git@example.com:22/acme/dw.git")
    assert {source(f"build-{index}", origin) for index, origin in enumerate(origins)} == {"acme/dw:etl"}
    assert source("other", "git@example.com:acme/ml.git", ".") == "acme/ml:."
    Path("other/.git/config").write_text("[core]")
    assert Harvest("other").findings[0].source.startswith(str(Path.cwd()))


def test_an_azure_container_is_no_login():
    lake = "abfss://raw@acme.dfs.core.windows.net"
    assert orjson.loads(command("-", namespace=lake, input="delete from a").stdout)["outputs"][0]["namespace"] == lake


@pytest.mark.parametrize("namespace", ["postgres://db", "postgresql://me@db:5432/shop"])
def test_a_namespace_that_no_engine_sends_is_reported(namespace):
    assert "://HOST:PORT" in command("-", namespace=namespace, input="delete from a").stderr
    assert command("-", input="delete from a").stderr == ""


def test_a_folder_without_scripts_is_reported():
    Path("today.csv").write_text("query\ndelete from p")
    assert "--input-format" in command(".").stderr


def test_a_namespace_is_required():
    assert "give --namespace" in command("-", namespace="").stderr


def test_only_what_has_gone_from_the_same_path_is_withdrawn():
    estate = Estate()
    Path("etl").mkdir()
    for name in ("a", "b", "etl/c", "etl/d"):
        Path(f"{name}.sql").write_text(f"delete from out using {name[-1]}")

    def read_after(path):
        estate.harvest(*Harvest(path).findings)
        return "".join(read.partition(">")[0][-1] for read in estate.reads)

    assert [read_after(path) for path in ("a.sql", "b.sql", "etl")] == ["a", "ab", "abcd"]
    assert estate.harvest(*Harvest("etl").findings) == {"unchanged": 2}
    Path("etl/c.sql").unlink()
    assert read_after("etl") == "abd"
    Path("etl/d.sql").write_text("delete from from")
    assert read_after("etl") == "abd"
    Path("a.sql").write_text("insert into out select * from e")
    assert read_after("a.sql") == "bde"


def test_what_a_later_log_lacks_stays():
    estate = Estate()
    for day in (["delete from p using a", "delete from q using b"], ["delete from p using c"], []):
        Path("today.csv").write_text("\n".join(["query", *day]))
        estate.harvest(*Harvest("today.csv").findings)
    assert [read.replace("shop.public.", "") for read in estate.reads] == ["a>p", "b>q", "c>p"]


def test_a_log_under_the_name_of_a_folder_withdraws_none_of_its_jobs():
    estate = Estate()
    Path("a.sql").write_text("delete from p using a")
    Path("today.csv").write_text("query\ndelete from q using b")
    for path in (".", "today.csv"):
        outcomes = estate.harvest(*[replace(each, source="dw") for each in Harvest(path).findings])
    assert (outcomes, len(estate.reads)) == ({"published": 1}, 2)


def test_a_zipped_file_from_windows_reads_like_a_clean_one():
    Path("A.SQL.gz").write_bytes(gzip.compress("\ufeffdelete from a\r\nGO\r\nexec p\r\n".encode()))
    found = Harvest(".", dialect="tsql")
    assert (found.edges, found.unknown_lines) == ({"A.SQL.gz": "> a"}, [3])


@pytest.mark.parametrize(
    ("content", "message"), [(None, "No such file"), ("é".encode("utf-16"), "UTF-8"), (b" " * 101, "larger than")]
)
def test_a_file_that_cannot_be_read_stops_the_harvest(content, message, monkeypatch):
    monkeypatch.setattr(files, "MAX_SCRIPT_BYTES", 100)
    if content:
        Path("a.sql").write_bytes(content)
    with pytest.raises(StreamlineageError, match=message):
        Harvest("a.sql")


@pytest.mark.parametrize(
    ("known", "column", "kind"),
    [(["name", "home", "home.town"], "name", "DIRECT"), (["name"], "nick", "INFERRED"), ([], "nick", "INFERRED")],
)
def test_an_insert_takes_its_columns_from_the_graph_or_else_infers_them(known, column, kind):
    schema = {"schema": {"fields": [{"name": name} for name in known]}}
    dataset = {"namespace": NAMESPACE, "name": "shop.public.pets", "facets": schema}
    Path("graph.jsonl").write_bytes(orjson.dumps({"eventTime": "2026-01-01T00:00:00Z", "dataset": dataset}))
    result = command("-", "--from", "graph.jsonl", input="insert into pets select nick, 1 from strays")
    fields = orjson.loads(result.stdout)["outputs"][0]["facets"]["columnLineage"]["fields"]
    assert {name: each["inputFields"][0]["transformations"][0]["type"] for name, each in fields.items()} == {
        column: kind
    }
    assert ("inferred" in result.stderr) == (kind == "INFERRED")
    Path("declared.jsonl").write_text(result.stdout)
    asked = ["upstream", "shop.public.pets", "--column", column, "--from", "declared.jsonl", "--format", "jsonl"]
    reached = orjson.loads(CliRunner().invoke(streamlineage, asked).stdout.splitlines()[-1])
    assert (reached["column"], reached["transformation"]) == ("nick", kind.replace("INFERRED", "UNKNOWN"))
