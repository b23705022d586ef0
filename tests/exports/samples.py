"""The graphs that every export is tried on, and ways to read an export back."""

import random
import re
from functools import cache
from itertools import pairwise
from pathlib import Path

import rdflib
from rdflib.plugins.sparql import prepareQuery

from streamlineage.elements.parts import Node
from streamlineage.exports.documents import ExportRequest
from streamlineage.exports.inventory import Inventory
from streamlineage.exports.resources import PREFIXES, Iris
from streamlineage.local.company import company_events
from streamlineage.reading.naming.names import NameSettings
from tests.graph.building import graph_from, ran, records_of
from tests.graph.test_traversal import history
from tests.support.events import SCHEDULER, WAREHOUSE, described, job_event

ROOT = Path(__file__).parents[2]
ENGINES = sorted((ROOT / "tests/data/engines").glob("*.jsonl"))
SAMPLES = ["company", "odd names", *(file.stem for file in ENGINES)]
ODD_NAMES = [
    *("a/b", "a%2Fb", "a:b", "a b", 'say "hi"', "it's", "<a>", "a#b?c", "a\\", "订单 🧾", "é", "e\u0301", "a."),
    *(".", "..", "a/until/b", "tab\tand\x00null", 'two\nlines\\"', '"""\n"', "@id", "prov:Entity"),
]


@cache
def sample_records(name):
    if name == "company":
        return records_of(company_events())
    if name == "odd names":
        steps = enumerate(pairwise(ODD_NAMES))
        return records_of(
            ran(new, time, [old], [described(new, text=new, owners=[new], tags=[(new, new, None)])], namespace=new)
            for time, (old, new) in steps
        )
    return records_of((ROOT / f"tests/data/engines/{name}.jsonl").read_bytes().splitlines())


def sample(name):
    return graph_from(sample_records(name))


def random_records(seed):
    """With aliases, renames, drops, cycles and declarations, and a mapped task among them."""
    chance = random.Random(seed)
    events = history(chance, anything=seed % 2)
    for time in chance.sample(range(30), 3):
        events.append(ran("mapped", time, chance.sample("abcdefgh", 1), chance.sample("abcdefgh", 1), parent="dag"))
    if chance.random() < 0.3:
        events.append(job_event(chance.randrange(30), job="mapped", **{chance.choice(["inputs", "outputs"]): ["e"]}))
    return records_of(events)


def written(graph, standard, syntax=None):
    return b"".join(ExportRequest(standard, syntax).write(Inventory(graph), NameSettings()))


def triples(graph, standard, syntax="turtle"):
    return rdflib.Graph().parse(data=written(graph, standard, syntax), format=syntax.replace("ld", "-ld"))


def iri(node, *more):
    return rdflib.URIRef(Iris().of(node, *more))


def table(name, until=""):
    return iri(Node("dataset", WAREHOUSE, name, until))


def job(name, *more):
    return iri(Node("job", SCHEDULER, name), *more)


def term(name):
    prefix, _, rest = name.partition(":")
    return rdflib.URIRef(PREFIXES[prefix] + rest)


def follow(rdf, start, *path):
    """Where a path of properties leads, with literals as text."""
    found = {start}
    for step in path:
        found = {value for subject in found for value in rdf.objects(subject, term(step))}
    return {str(value) if isinstance(value, rdflib.Literal) else value for value in found}


@cache
def upstream_query():
    return prepareQuery(re.search(r"```sparql\n(.*?)```", (ROOT / "docs/ask/exports.md").read_text(), re.DOTALL)[1])
