"""Names that are spelled in several ways, from the events to what a person types."""

import tomllib

import pytest

from streamlineage.graph.aliases import alias_setting, suggest_aliases
from streamlineage.graph.lookup import UnknownNameError
from streamlineage.graph.search import Filters, search
from streamlineage.settings import Settings
from tests.graph.building import graph_from, graph_of, names, ran, records_of
from tests.support.events import dataset, input_field
from tests.support.models import graph_holding, topics_of

GLUE = "arn:aws:glue:eu-west-1:111111111111"
PG = "postgres://db:5432"


def test_any_spelling_finds_a_dataset_or_a_job():
    outputs = [dataset("hr.pay", PG), dataset("table/web/visits", GLUE), dataset("trips", "s3://lake")]
    graph = graph_holding(**topics_of([ran("model.build.run", 1, [], outputs)]))
    for typed, expected in [
        (("postgresql://DB/hr.pay",), "hr.pay"),
        (('"hr"."pay"', "postgres://db"), "hr.pay"),
        (("web.visits",), "table/web/visits"),
        ((f"{GLUE}/Web.Visits",), "table/web/visits"),
        (("s3a://lake/trips/2026/12/19/*.csv",), "trips"),
        (("model.build.run",), "model"),
    ]:
        assert graph.find(*typed).name == expected
    for typed in ("postgres://db:5433/hr.pay",), ("web.visits", PG), ("x" * 5000,):
        with pytest.raises(UnknownNameError):
            graph.find(*typed)
    assert [hit.node.name for hit in search(graph, "", Filters(namespace="postgresql://db"))] == ["hr.pay"]
    assert [hit.node.name for hit in search(graph, "web.visits")] == ["table/web/visits"]
    assert search(graph, "web.visits", Filters(type="job")) == []


def test_a_first_generation_graph_is_asked_by_its_own_spellings_and_the_settings():
    rules = {"generation": 1, "namespace_aliases": {"postgres://old": "postgres://db"}}
    records = records_of([ran("load", 1, [dataset("t", "postgres://db")], [dataset("t", PG)])], names=rules)
    graph = graph_from(records, settings=Settings(names=rules))
    assert graph.find("postgresql://old/t").namespace == "postgres://db"
    assert graph.find("postgresql://db:5432/t").namespace == PG


@pytest.mark.parametrize(
    ("inputs", "rules", "expected"),
    [
        (["app.public.riders", "app.public.old_riders"], {}, "app.public.riders"),
        (["app.public.riders", "old.public.riders"], {}, "public.riders"),
        (["app.public.riders", "public.riders"], {}, "public.riders"),
        (["app.public.riders"], {"generation": 1}, "public.riders"),
    ],
)
def test_a_short_column_input_means_the_only_input_that_it_fits(inputs, rules, expected):
    output = dataset("sink", columns={"contact": [input_field("public.riders", "mail", namespace=PG)]})
    records = records_of([ran("copy", 1, [dataset(name, PG) for name in inputs], [output])], names=rules)
    [column] = [record for topic, _, record in records if topic == "columns"]
    assert [each["name"] for each in column["inputs"]] == [expected]


def test_to_drop_or_move_one_day_leaves_the_dataset():
    previous = {"namespace": "s3://lake", "name": "trips/2026/01/02"}
    moved = {"lifecycleStateChange": {"lifecycleStateChange": "RENAME", "previousIdentifier": previous}}
    graph = graph_of(
        ran("load", 1, ["raw"], [dataset("trips/2026/01/05", "s3://lake")]),
        ran("expire", 2, [], [dataset("trips/2026/01/01", "s3://lake", operation="DROP")]),
        ran("archive", 3, [], [dataset("old/2026/01/02", "s3://lake", facets=moved)]),
    )
    assert names(graph.downstream("raw")) == ["trips"]


def test_brokers_are_joined_to_their_list_by_a_suggestion():
    one, two, both = (dataset("clicks", f"kafka://{hosts}") for hosts in ("k1", "k2:9092", "k2,k1"))
    events = [ran("write", 1, ["raw"], [both]), ran("a", 2, [one]), ran("b", 2, [one]), ran("c", 2, [two])]
    records = records_of(events)
    assert names(graph_from(records).downstream("raw"), "job") == ["write"]
    found = suggest_aliases(
        *([record for name, _, record in records if name == topic] for topic in ("datasets", "edges"))
    )
    rules = tomllib.loads(alias_setting(found, {}))["names"]
    assert names(graph_from(records_of(events, names=rules)).downstream("raw"), "job") == ["a", "b", "c", "write"]
