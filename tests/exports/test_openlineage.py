import json
import types
import typing
from functools import cache
from importlib import import_module
from pkgutil import iter_modules

import attrs
import pytest
from openlineage.client import generated
from openlineage.client.generated.base import BaseFacet, JobEvent

from streamlineage.exports import openlineage
from streamlineage.rules import limits
from tests.exports.samples import SAMPLES, random_records, sample, sample_records, written
from tests.graph.building import dropped, graph_from, names, ran, records_of, renamed
from tests.support.events import dataset, input_field, job_event, retirement, transformation

MODULES = [import_module(f"{generated.__name__}.{each.name}") for each in iter_modules(generated.__path__)]
CLASSES = [each for module in MODULES for each in vars(module).values() if isinstance(each, type)]
FACETS = {each._get_schema(): each for each in CLASSES if issubclass(each, BaseFacet)}
hints_of = cache(typing.get_type_hints)


def exported(records):
    return written(graph_from(records), "openlineage").splitlines()


def topic(records, name):
    return {key: record for each, key, record in records if each == name}


def column_inputs(records):
    """Each input but for how it is known. A step of which nothing was reported is none."""
    return {
        key: [
            (each["namespace"], each["name"], each["column"], [s for s in each["transformations"] if any(s.values())])
            for each in record["inputs"]
        ]
        for key, record in topic(records, "columns").items()
    }


def round_trip(records):
    again = records_of(exported(records))
    assert topic(again, "edges").keys() == topic(records, "edges").keys()
    return again


def check_shape(value, shape):
    """The official client's classes are generated from the specification's JSON Schema, and stand in for it here."""
    origin, arguments = typing.get_origin(shape), typing.get_args(shape)
    if origin is types.UnionType:
        check_shape(value, arguments[0])  # The other is None, for a field that may be left out but not null.
    elif origin is typing.Literal:
        assert value in arguments
    elif origin in (list, dict):
        assert type(value) is origin
        for each in value.values() if origin is dict else value:
            check_shape(each, arguments[-1])
    elif not attrs.has(shape):
        assert type(value) is shape
    else:
        if issubclass(shape, BaseFacet):
            assert value["_producer"]
            general, shape = shape, FACETS[value["_schemaURL"]]
            assert issubclass(shape, general)
            if shape is general:
                return  # A custom facet may hold anything.
        fields, hints = attrs.fields_dict(shape), hints_of(shape)
        assert {name for name in fields if fields[name].init and fields[name].default is attrs.NOTHING} <= set(value)
        for name in value:
            check_shape(value[name], hints[name])


def test_every_event_has_the_shape_that_the_specification_gives_a_job_event():
    lines = [line for name in SAMPLES for line in exported(sample_records(name))] + exported(random_records(1))
    assert len(lines) > 80
    for event in map(json.loads, lines):
        check_shape(event, JobEvent)
        assert event["schemaURL"] == JobEvent._get_schema()


@pytest.mark.parametrize("name", SAMPLES)
def test_replayed_it_gives_the_same_edges_and_column_lineage(name):
    records = sample_records(name)
    assert column_inputs(round_trip(records)) == column_inputs(records)


@pytest.mark.slow
def test_random_histories_give_the_same_edges_and_columns():
    for seed in range(40):
        records = random_records(seed)
        assert topic(round_trip(records), "columns").keys() == topic(records, "columns").keys()


def test_what_is_said_of_jobs_and_datasets_arrives():
    before, after = sample("company"), graph_from(round_trip(sample_records("company")))
    fields = "description", "owners", "stewards", "tags", "terms", "status", "status_note", "access", "type", "columns"
    compared = set()
    for node in [*after.datasets(), *after.jobs()]:
        assert set(after.names(node)) == set(before.names(node))
        for field in fields:
            was, now = (next(filter(None, (r.get(field) for r in g.records(node))), None) for g in (before, after))
            assert now == was, (node, field)
            compared.add(was and field)
    assert compared >= set(fields)


def test_lineage_crosses_a_rename():
    again = round_trip(records_of([ran("j", 1, ["a"], ["old"]), renamed("old", "new", 2), ran("k", 3, ["new"], ["b"])]))
    assert "a" in names(graph_from(again).upstream("b"))


@pytest.mark.parametrize(
    "events",
    [
        [ran("j", 1, ["a"], ["b"]), ran("j", 2, ["a"], ["c"], job_type="TEST")],
        [ran("j", 1, ["a"], ["b"]), dropped("b", 2), dropped("a", 2)],
        [ran("j", 1, ["a"], ["b"]), retirement(2, job="j"), ran("j", 3, ["c"])],
        [ran("m.build.run.build.run", 1, ["a"]), ran("m", 1, ["b"]), ran("s.build.build.snapshot", 1, ["a"])],
        [
            ran(
                "j",
                1,
                [dataset("day=1", "s3://lake"), dataset("/a/b=1/", "S3A://u:p@Lake/"), dataset("ß", "snowflake")],
            )
        ],
    ],
    ids=["became a test", "dropped", "back from retirement", "two of dbt's endings", "normalised"],
)
def test_awkward_jobs_keep_their_edges(events):
    assert len(topic(round_trip(records_of(events)), "edges")) > 0


def test_a_test_stays_one_and_a_retired_job_is_left_out():
    records = records_of([ran("check", 1, ["a"], ["a"], job_type="TEST"), ran("j", 1, ["a"]), retirement(2, job="j")])
    assert [(job["name"], job["type"]) for job in topic(round_trip(records), "jobs").values()] == [("check", "TEST")]


def test_lineage_of_a_column_that_the_schema_lacks_survives_among_several_outputs():
    partial = dataset("b", schema=["id"], columns={"extra": [input_field("a", "x", transformation(masking=True))]})
    records = records_of([ran("j", 1, ["a"], [partial], parent="dag"), ran("j", 2, ["a"], ["c"], parent="dag")])
    [column] = topic(round_trip(records), "columns").values()
    assert column["inputs"][0]["transformations"] == [{"type": "UNKNOWN", "subtype": None, "masking": True}]


@pytest.mark.parametrize("limit", ["datasets", "bytes"])
def test_a_job_too_large_for_one_event_takes_several(limit, monkeypatch):
    if limit == "datasets":
        monkeypatch.setattr(limits, "DATASETS_PER_RUN", 3)
    else:
        monkeypatch.setattr(openlineage, "_MOST_BYTES", 1000)
    outputs = [dataset(f"out{n}", columns={"c": [input_field(f"in{n}", "c")]}) for n in range(8)]
    records = records_of([ran("j", n, [f"in{n}"], [outputs[n]], parent="dag") for n in range(8)])
    assert len(exported(records)) > 2
    assert column_inputs(round_trip(records)) == column_inputs(records)


def test_a_dataset_too_large_for_any_event_keeps_its_edge(monkeypatch):
    monkeypatch.setattr(openlineage, "_MOST_BYTES", 1000)
    records = records_of([ran("j", 1, [], [dataset("wide", schema=[f"column{n}" for n in range(100)])])])
    assert [record["columns"] for record in topic(round_trip(records), "datasets").values()] == [[]]


def test_a_later_export_replaces_an_earlier_one():
    events = [job_event(1, inputs=["a"], outputs=["b"], method="sql"), job_event(2, outputs=["c"], method="manual")]
    later = records_of([*events, job_event(3, outputs=["d"], method="sql", complete=True)])
    both = records_of([*exported(later), *exported(records_of(events))])
    assert topic(both, "edges").keys() == topic(later, "edges").keys()


def test_replayed_it_keeps_mapped_copies_apart():
    copies = [ran("copy", time, [name], [f"{name} copy"], parent="dag") for time, name in enumerate("ab")]
    assert names(graph_from(round_trip(records_of(copies))).downstream("a")) == ["a copy"]
