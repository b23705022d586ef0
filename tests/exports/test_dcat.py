from datetime import datetime

import pytest
from rdflib import DCTERMS, PROV, RDF, URIRef

from tests.exports.samples import follow, iri, sample, table, term, triples
from tests.graph.building import dropped, graph_of, ran, renamed
from tests.support.events import WAREHOUSE, at, dataset, dataset_event, described, job_event

CATALOG = URIRef("urn:streamlineage:catalog")


def test_the_catalog_lists_each_live_dataset_with_its_lineage():
    graph = sample("company")
    rdf, listed = triples(graph, "dcat"), {iri(node) for node in graph.datasets()}
    assert follow(rdf, CATALOG, "dcat:dataset") == set(rdf.subjects(RDF.type, term("dcat:Dataset"))) == listed
    for node in graph.datasets():
        upstream = {iri(each.node) for each in graph.upstream(node) if each.type == "dataset"}
        assert set(rdf.transitive_objects(iri(node), PROV.wasDerivedFrom)) & listed - {iri(node)} == upstream


def test_what_people_keep():
    people = [{"name": "team:sales"}, {"name": "user:steward@example.com", "type": "STEWARD"}]
    kept = {"terms": ["Order"], "status": "deprecated", "statusNote": "Use v2.", "access": "Ask sales."}
    facets = {"ownership": {"owners": people}, "streamlineage_governance": kept}
    orders = described("orders", text="Sold.", tags=[("pii", "true", "email"), ("tier", "gold", None)], facets=facets)
    rdf = triples(graph_of(ran("j", 5, [], [orders]), job_event(9, job="k", outputs=["orders"])), "dcat")

    def said(*path):
        return follow(rdf, table("orders"), *path)

    assert said("dcterms:description") == {"Sold."}
    assert said("dcat:keyword") == {"pii", "tier=gold"}
    assert said("dcat:theme", "skos:prefLabel") == {"Order"}
    assert said("dcat:theme", "skos:inScheme") == follow(rdf, CATALOG, "dcat:themeTaxonomy") != set()
    assert (said("adms:status", "skos:prefLabel"), said("sl:statusNote")) == ({"deprecated"}, {"Use v2."})
    assert said("dcterms:accessRights", "rdfs:label") == {"Ask sales."}
    assert said("dcat:contactPoint", "vcard:fn") == {"team:sales", "user:steward@example.com"}
    assert said("dcat:contactPoint", "vcard:hasEmail") == {URIRef("mailto:steward@example.com")}
    roles = {
        (*follow(rdf, each, "prov:agent", "foaf:name"), *follow(rdf, each, "dcat:hadRole", "skos:prefLabel"))
        for each in said("prov:qualifiedAttribution")
    }
    assert roles == {("team:sales", "owner"), ("user:steward@example.com", "steward")}
    assert rdf.value(table("orders"), DCTERMS.modified).value == datetime.fromisoformat(at(5))


def test_a_writers_owner_is_a_contact_but_no_owner():
    rdf = triples(graph_of(ran("j", 1, [], ["b"], job_facets={"ownership": {"owners": [{"name": "etl"}]}})), "dcat")
    assert follow(rdf, table("b"), "dcat:contactPoint", "vcard:fn") == {"etl"}
    assert not follow(rdf, table("b"), "prov:qualifiedAttribution")


def test_a_symlink_is_a_distribution_and_a_former_name_is_not():
    stored = described("new", links=[("s3://lake", "raw/my orders")])
    rdf = triples(graph_of(ran("j", 1, [], ["old"]), renamed("old", "new", 2), ran("k", 3, [], [stored])), "dcat")
    assert follow(rdf, CATALOG, "dcat:dataset") == {table("new")}
    assert follow(rdf, table("new"), "dcat:distribution", "dcterms:title") == {"new", "raw/my orders"}
    assert follow(rdf, CATALOG, "dcat:service", "dcterms:title") == {WAREHOUSE, "s3://lake"}
    assert f"{WAREHOUSE}/old" in follow(rdf, table("new"), "dcterms:alternative")


@pytest.mark.parametrize(
    ("namespace", "name", "url"),
    [
        ("s3://lake", "raw/my orders#1", "s3://lake/raw/my%20orders%231"),
        ("file", "/data/é", "file:///data/%C3%A9"),
        ("file", "relative", None),
        ("postgres://db:5432", "shop.orders", "postgres://db:5432"),
        ("kafka://one:9092,two:9092", "clicks", None),
        ("postgres://[::1]:5432", "t", "postgres://[::1]:5432"),
        ("odd://a b>", "t", None),
        ("bigquery", "shop.orders", None),
    ],
)
def test_an_access_url_is_given_only_where_there_is_one(namespace, name, url):
    rdf = triples(graph_of(dataset_event(dataset(name, namespace))), "dcat")
    assert [str(each) for each in rdf.objects(None, term("dcat:accessURL"))] == ([url] if url else [])


def test_lineage_leads_through_a_dropped_table_that_is_not_on_offer():
    rdf = triples(graph_of(ran("j", 1, ["a"], ["tmp"]), ran("k", 2, ["tmp"], ["b"]), dropped("tmp", 3)), "dcat")
    assert follow(rdf, CATALOG, "dcat:dataset") == {table("a"), table("b")}
    assert follow(rdf, table("b"), "prov:wasDerivedFrom", "prov:wasDerivedFrom") == {table("a")}
    assert follow(rdf, table("tmp"), "rdf:type") == {term("prov:Entity")}
