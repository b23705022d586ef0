from datetime import datetime

import pytest
from prov import model
from rdflib import PROV, RDF

from streamlineage.exports.inventory import Inventory
from tests.exports.samples import (
    SAMPLES,
    follow,
    iri,
    job,
    random_records,
    sample,
    table,
    triples,
    upstream_query,
    written,
)
from tests.graph.building import dropped, graph_from, graph_of, ran, renamed
from tests.support.events import WAREHOUSE, at, dataset, described, job_event, retirement, running

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:rdflib")


def check_upstream(graph):
    rdf, compared = triples(graph, "prov"), 0
    earlier = {node for node in Inventory(graph).datasets if node.until}
    for start in {*graph.datasets(include_dropped=True), *earlier}:
        assert (iri(start), RDF.type, PROV.Entity) in rdf
        found = {row.upstream for row in rdf.query(upstream_query(), initBindings={"start": iri(start)})}
        assert found == {iri(each.node) for each in graph.upstream(start)}, start
        compared += len(found)
    return compared


def test_the_documented_query_agrees_with_upstream_on_real_events():
    assert sum(check_upstream(sample(name)) for name in SAMPLES) > 500


@pytest.mark.slow
def test_the_documented_query_agrees_with_upstream_on_random_histories():
    assert sum(check_upstream(graph_from(random_records(seed))) for seed in range(30)) > 500


def loaded(graph, syntax="turtle"):
    text = written(graph, "prov", syntax).decode()
    return model.ProvDocument.deserialize(content=text, format="rdf", rdf_format=syntax.replace("ld", "-ld"))


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize(("name", "syntax"), [("company", "turtle"), ("odd names", "jsonld"), ("odd names", "turtle")])
def test_the_prov_package_loads_it_and_skips_nothing(name, syntax):
    graph = sample(name)
    document, rdf = loaded(graph, syntax), triples(graph, "prov")
    for kind, pattern in [
        (model.ProvEntity, (None, RDF.type, PROV.Entity)),
        (model.ProvActivity, (None, RDF.type, PROV.Activity)),
        (model.ProvAgent, (None, RDF.type, PROV.Agent)),
        (model.ProvGeneration, (None, PROV.wasGeneratedBy, None)),
        (model.ProvUsage, (None, PROV.used, None)),
        (model.ProvAssociation, (None, PROV.wasAssociatedWith, None)),
        (model.ProvDerivation, (None, PROV.wasDerivedFrom, None)),
    ]:
        assert len(list(document.get_records(kind))) == len(list(rdf.triples(pattern))) > 0, kind


def test_the_prov_package_sees_a_drop_as_an_invalidation():
    [invalidation] = loaded(graph_of(ran("j", 1, ["a"], ["b"]), dropped("b", 2))).get_records(model.ProvInvalidation)
    entity, activity, time = invalidation.args
    assert (entity.uri, activity, time) == (str(table("b")), None, datetime.fromisoformat(at(2)))


def test_each_run_generates_a_state_of_its_own():
    first = ran("j", 1, ["a"], [dataset("b", version="7")], code_version="abc")
    rdf = triples(graph_of(first, ran("k", 2, ["b"], ["b"])), "prov")
    run = job("j", "run", "j-1")
    [state] = rdf.subjects(PROV.wasGeneratedBy, run)
    assert len(set(rdf.subjects(PROV.specializationOf, table("b")))) == 2
    assert follow(rdf, state, "sl:version") == {"7"}
    assert rdf.value(state, PROV.generatedAtTime).value == datetime.fromisoformat(at(1))
    assert follow(rdf, run, "prov:used") == follow(rdf, state, "prov:wasDerivedFrom") == {table("a")}
    assert follow(rdf, run, "prov:wasAssociatedWith") == {job("j")}
    assert follow(rdf, run, "prov:qualifiedAssociation", "prov:hadPlan", "sl:version") == {"abc"}
    assert follow(rdf, table("b"), "prov:wasDerivedFrom") == {table("a")}


def test_a_declaration_claims_no_run():
    rdf = triples(graph_of(job_event(1, inputs=["a"], outputs=["b"])), "prov")
    assert {each for each in rdf.predicates() if each.startswith(str(PROV))} == {PROV.wasDerivedFrom}
    assert set(rdf.objects(None, RDF.type)) == {PROV.Entity, PROV.Agent, PROV.SoftwareAgent}
    assert follow(rdf, job("load"), "sl:reads") == {table("a")}


def test_a_checkpoint_is_no_end():
    rdf = triples(graph_of(running("r", 1, outputs=["b"], processing="STREAMING"), ran("j", 1, ["b"])), "prov")
    assert set(rdf.subjects(PROV.endedAtTime)) == {job("j", "run", "j-1")}
    assert (None, PROV.wasGeneratedBy, job("load", "run", "r")) in rdf


def test_mapped_copies_are_separate_and_are_counted_so():
    graph = graph_of(*(ran("copy", n, [f"in{n}"], [f"out{n}"], parent="dag") for n in range(3)))
    assert follow(triples(graph, "prov"), table("out1"), "prov:wasDerivedFrom") == {table("in1")}
    assert Inventory(graph).derivations() == 3


def test_a_run_keeps_the_incarnation_that_it_met_whatever_is_declared_later():
    events = ran("old", 1, ["a"], ["t"]), dropped("t", 2), ran("new", 3, ["b"], ["t"])
    rdf, earlier = triples(graph_of(*events, job_event(4, job="old", outputs=["t"])), "prov"), table("t", at(2))
    [state] = rdf.subjects(PROV.wasGeneratedBy, job("old", "run", "old-1"))
    assert follow(rdf, state, "prov:specializationOf") == {earlier}
    assert follow(rdf, earlier, "dcterms:isReplacedBy") == {table("t")}
    assert set(rdf.subjects(PROV.invalidatedAtTime)) == {earlier}


def test_several_names_are_one_entity():
    linked = described("b", links=[(WAREHOUSE, "path")])
    rdf = triples(graph_of(ran("j", 1, ["a"], [linked]), ran("k", 2, ["path"], ["c"]), renamed("c", "d", 3)), "prov")
    assert follow(rdf, table("d"), "prov:wasDerivedFrom", "dcterms:alternative") == {f"{WAREHOUSE}/path"}
    assert not {table("path"), table("c")} & rdf.all_nodes()


def test_a_retired_job_is_left_out():
    rdf = triples(graph_of(ran("j", 1, ["a"], ["b"]), retirement(2, job="j"), ran("k", 3, ["a"])), "prov")
    assert set(rdf.subjects(RDF.type, PROV.SoftwareAgent)) == {job("k")}
