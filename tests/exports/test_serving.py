"""The command and the route."""

import asyncio
import os
import subprocess
import sys
from threading import Lock

import pytest
from click.testing import CliRunner

import streamlineage.exports
from streamlineage.access.keys import hash_of
from streamlineage.cli.main import streamlineage as command
from streamlineage.errors import MissingExtraError, StreamlineageError
from streamlineage.exports.documents import ExportRequest
from streamlineage.server.api import exports as route
from tests.exports.samples import written
from tests.graph.building import graph_of, ran, write_events
from tests.support.events import WAREHOUSE, dataset, described, input_field
from tests.support.serving import Served

SECRET = dataset("secret.pay", schema=["salary"])
EVENTS = [
    ran("secret.job", 1, ["shop.raw"], [SECRET, "shop.staff"]),
    ran("shop.sum", 2, [SECRET, "shop.raw"], [dataset("shop.cost", columns={"n": [input_field("secret.pay", "x")]})]),
    ran("shop.link", 3, [], [described("shop.files", links=[(WAREHOUSE, "secret.files")])]),
    ran("vendor.load", 4, [], ["shop.raw"]),
]
ROLES = {"all": {"details": ["*"]}, "shop": {"details": ["shop.*"], "exists": ["vendor.*"]}}
FORMS = [("prov", "turtle"), ("prov", "jsonld"), ("dcat", "turtle"), ("dcat", "jsonld"), ("openlineage", "jsonl")]


@pytest.fixture
def export(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    roles = '[roles.shop]\ndetails = ["shop.*"]\nexists = ["vendor.*"]\n[roles.producer]\npush = true\n'

    def run(*arguments, events=EVENTS, settings=roles):
        (tmp_path / "streamlineage.toml").write_text(settings)
        file = write_events(tmp_path / "events.jsonl", *events)
        return CliRunner().invoke(command, ["export", *arguments, "--from", str(file)], catch_exceptions=False)

    return run


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    keys = {role: {"role": role, "hash": hash_of(role)} for role in ROLES}
    with Served(tmp_path_factory.mktemp("served"), EVENTS, roles=ROLES, keys=keys) as served:
        yield served


@pytest.fixture
def without_rdflib(monkeypatch):
    monkeypatch.setitem(sys.modules, "rdflib", None)
    monkeypatch.delitem(sys.modules, "streamlineage.exports.rdf", raising=False)
    monkeypatch.delattr(streamlineage.exports, "rdf", raising=False)


@pytest.mark.parametrize(("standard", "syntax"), FORMS)
def test_the_command_and_the_route_give_the_same_bytes_and_a_role_no_hidden_name(export, served, standard, syntax):
    whole, part = (export(standard, "--format", syntax, *role).stdout_bytes for role in ([], ["--role", "shop"]))
    assert whole == written(graph_of(*EVENTS), standard, syntax)
    assert whole == served.get("export", "all", format=standard, syntax=syntax).content
    assert part == served.get("export", "shop", format=standard, syntax=syntax).content
    assert b"secret" in whole
    assert b"secret" not in part
    assert b"shop.cost" in part


def test_a_run_that_a_role_may_not_know_is_no_activity(export):
    text = export("prov", "--role", "shop").stdout
    assert "job/sched/vendor.load>" in text
    assert "vendor.load/run" not in text


def test_defaults_and_the_base(export, served):
    text = export("dcat", "--base-iri", "https://example.com/l").stdout
    reply = served.get("export", "all", format="dcat", base_iri="https://example.com/l")
    assert "\n<https://example.com/l/catalog> a dcat:Catalog" in text
    assert (reply.text, reply.headers["content-type"]) == (text, "text/turtle; charset=utf-8")


@pytest.mark.slow
def test_another_process_gives_the_same_bytes(tmp_path):
    file = write_events(tmp_path / "events.jsonl", *EVENTS)
    arguments = [sys.executable, "-m", "streamlineage", "export", "prov", "--format", "jsonld", "--from", file]
    done = subprocess.run(arguments, env=os.environ | {"PYTHONHASHSEED": "7"}, capture_output=True, check=True)
    assert done.stdout == written(graph_of(*EVENTS), "prov", "jsonld")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["openlineage", "--format", "turtle"], "openlineage is written as jsonl, not as turtle"),
        (["prov", "--format", "jsonl"], "prov is written as turtle or jsonld"),
        (["prov", "--role", "shoop"], r"'shoop' is not among the roles of the settings \(shop, producer\)"),
        (["prov", "--role", ""], "is not among the roles"),
        (["prov", "--role", "producer"], "the role producer may read nothing"),
    ],
)
def test_a_slip_is_explained(export, arguments, message):
    with pytest.raises(StreamlineageError, match=message):
        export(*arguments)


def test_a_rule_that_would_change_names_again_is_pointed_out(export):
    rewrite = '[[names.dataset_rewrites]]\npattern = "^"\nreplacement = "prod."\n'
    remark = export("openlineage", events=[ran("j", 1, ["a"], ["b"])], settings=rewrite).stderr
    assert "change 2 names a second time, such as db://wh/prod.a" in remark
    assert export("openlineage").stderr == ""


def test_only_openlineage_works_without_rdflib(export, served, without_rdflib):
    assert len(export("openlineage").stdout.splitlines()) == 4
    with pytest.raises(MissingExtraError, match="'rdf' extra"):
        export("prov")
    assert served.get("export", "all", format="dcat").status_code == 501


@pytest.mark.parametrize("asked", [{"format": "csv"}, {"syntax": "jsonl"}, {"base_iri": "no iri"}])
def test_a_malformed_request_is_refused(served, asked):
    assert served.get("export", "all", **{"format": "prov"} | asked).status_code == 422


@pytest.mark.parametrize(("limit", "size"), [("MOST_EDGES", 4), ("MOST_OTHER_RECORDS", 7), ("MOST_DERIVATIONS", 1)])
def test_a_limit_counts_only_what_the_caller_sees(served, monkeypatch, limit, size):
    monkeypatch.setattr(route, limit, size)
    assert [served.get("export", key, format="prov").status_code for key in ("all", "all", "shop")] == [413, 413, 200]
    monkeypatch.setattr(route, limit, size - 1)
    assert f"past the limit of {size - 1}" in served.get("export", "shop", format="prov").json()["detail"]


def test_an_export_waits_for_no_other_reader_and_a_role_gets_one_at_a_time(served, monkeypatch):
    graph_of, meanwhile = route.graph_of, []

    def while_copying(records):
        monkeypatch.undo()
        meanwhile.extend(served.get("export", key, format="prov").status_code for key in ("all", "shop"))
        return graph_of(records)

    monkeypatch.setattr(route, "graph_of", while_copying)
    with served.model.graph():
        assert served.get("export", "all", format="prov").status_code == 200
    assert meanwhile == [429, 200]


def test_a_client_that_stops_reading_loses_its_turn(monkeypatch, caplog):
    monkeypatch.setattr(route, "STALL_SECONDS", 0.01)
    turn = Lock()
    turn.acquire()

    async def never(*_):
        await asyncio.Event().wait()

    asyncio.run(route._Download(ExportRequest("prov"), iter([b"a"]), turn)({"type": "http"}, never, never))
    assert not turn.locked()
    assert "broke off an export" in caplog.text
