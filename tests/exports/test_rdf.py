"""What holds for both vocabularies, in both syntaxes."""

import json
import random
import re

import pytest
import rdflib
from rdflib import RDF, URIRef

from streamlineage import Graph
from streamlineage.elements.parts import Node
from streamlineage.errors import StreamlineageError
from streamlineage.exports import rdf as writing
from streamlineage.exports.resources import PREFIXES, Iris
from tests.exports.samples import ODD_NAMES, ROOT, follow, sample, sample_records, table, triples, written
from tests.graph.building import graph_from

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:rdflib")
both = pytest.mark.parametrize("standard", ["prov", "dcat"])
CLOSED = "dcat", "dcterms", "foaf", "prov", "rdf", "rdfs", "skos"
OTHERS = {"adms:status", "vcard:Kind", "vcard:fn", "vcard:hasEmail"}
"""DCAT 3 borrows these from vocabularies that rdflib does not list."""


def test_every_term_in_the_source_is_in_its_vocabulary_or_in_the_docs():
    source = "".join(file.read_text() for file in (ROOT / "src/streamlineage/exports").glob("*.py"))
    docs = (ROOT / "docs/ask/exports.md").read_text()
    terms = {found for found in re.findall(r'"(\w+):(\w+)"', source) if found[0] in PREFIXES}
    assert len(terms) > 50
    for prefix, name in terms:
        if prefix in CLOSED:
            assert URIRef(PREFIXES[prefix] + name) in dir(getattr(rdflib, prefix.upper()))
        else:
            assert f"`{name}`" in docs if prefix == "sl" else f"{prefix}:{name}" in OTHERS | {"xsd:dateTime"}


@both
@pytest.mark.parametrize("name", ["company", "odd names"])
def test_both_syntaxes_say_the_same_and_describe_all_that_they_refer_to(standard, name, monkeypatch):
    monkeypatch.setattr(writing, "_BATCH", 7)
    graph = sample(name)
    rdf, document = triples(graph, standard), json.loads(written(graph, standard, "jsonld"))
    assert set(rdf) == set(triples(graph, standard, "jsonld"))
    assert document["@context"] == PREFIXES
    assert len(document["@graph"]) == len(set(rdf.subjects()))
    referred = {each for each in rdf.objects() if isinstance(each, URIRef) and each.startswith(Iris().base)}
    assert referred <= set(rdf.subjects())


@both
def test_any_name_stays_text_and_has_an_iri_of_its_own(standard):
    rdf = triples(sample("odd names"), standard)
    for name in ODD_NAMES[1:]:
        assert follow(rdf, table(name), "rdfs:label") == follow(rdf, table(name), "dcterms:description") == {name}


@pytest.mark.parametrize(("standard", "syntax"), [("prov", "turtle"), ("dcat", "jsonld"), ("openlineage", "jsonl")])
def test_the_order_of_records_changes_no_byte(standard, syntax):
    records = sample_records("company")
    shuffled = random.Random(1).sample(records, len(records))
    assert written(graph_from(shuffled, now=5), standard, syntax) == written(graph_from(records), standard, syntax)


@pytest.mark.parametrize("syntax", ["turtle", "jsonld"])
def test_an_empty_graph_is_a_valid_document(syntax):
    assert len(triples(Graph(), "prov", syntax)) == 0
    assert set(triples(Graph(), "dcat", syntax).objects(None, RDF.type)) == {rdflib.DCAT.Catalog}


@pytest.mark.parametrize(
    ("base", "name", "expected"),
    [
        ("urn:streamlineage:", "raw/é 1", "urn:streamlineage:dataset/s3%3A%2F%2Flake/raw%2F%C3%A9%201"),
        ("https://example.com/l", "..", "https://example.com/l/dataset/s3%3A%2F%2Flake/%2E%2E"),
        ("https://example.com/l#", "a", "https://example.com/l#dataset/s3%3A%2F%2Flake/a"),
    ],
)
def test_iris_are_fixed(base, name, expected):
    assert Iris(base).of(Node("dataset", "s3://lake", name)) == expected


@pytest.mark.parametrize(
    "base",
    [
        "",
        "example.com/",
        "http://a b/",
        "http://a/>",
        "http://a/\n",
        "a:%",
        "http://a:",
        "a:#b#",
        "prov:",
        "a:" + "b" * 200,
    ],
)
def test_a_base_that_is_no_iri_is_refused(base):
    with pytest.raises(StreamlineageError, match="is no base IRI"):
        Iris(base)
