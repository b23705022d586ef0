import orjson
from click.testing import CliRunner

from streamlineage.cli.main import streamlineage
from tests.rules.folding import Graph


def dry_run(*arguments, **variables):
    """The result of the command, and the graph that its events give."""
    done = CliRunner().invoke(streamlineage, ["harvest", "database", "--dry-run", *arguments], env=variables)
    assert done.exit_code == 0, done.exception
    graph = Graph(map(orjson.loads, done.stdout.splitlines()))
    assert graph.records("dead-letters") == {}
    return done, graph


def datasets(graph):
    return {record["name"]: record for record in graph.records("datasets").values()}


def reads(graph):
    found = {}
    for edge in graph.records("edges").values():
        if edge["kind"] == "read":
            found.setdefault(edge["target"]["name"], set()).add(edge["source"]["name"])
    return found
