"""Order and repeats make no difference where runs, harvests and people all describe one dataset and one job."""

from itertools import permutations, product

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamlineage.records.models import Dataset, Job
from tests.rules.folding import Graph
from tests.rules.test_dataset_law import BOUNDS
from tests.rules.test_law import seeded
from tests.support.events import complete, dataset, dataset_event, job_event

WORDS = st.sampled_from(["x", "y"])
MINUTES = st.integers(0, 4)
CAPTURES = st.builds(dict, method=st.sampled_from(["manual", "sql", "crawler"]), complete=st.booleans())
DELETED = {"_deleted": True}


def some(**fields):
    return st.fixed_dictionaries({}, optional=fields)


def listed(key, /, **fields):
    return st.builds(dict, **{key: st.lists(st.fixed_dictionaries(fields), min_size=1, max_size=2)})


facets = some(
    documentation=st.builds(dict, description=WORDS) | st.just(DELETED),
    schema=listed("fields", name=WORDS, description=st.sampled_from(["", "p", "q"])),
    ownership=listed("owners", name=WORDS, type=st.sampled_from(["STEWARD", None])),
    tags=listed("tags", key=st.just("classification"), value=WORDS, field=st.sampled_from(["x", None])),
    streamlineage_governance=some(
        status=st.sampled_from(["certified", "deprecated"]),
        columns=st.lists(st.builds(dict, name=WORDS, description=WORDS), max_size=1),
    ),
)


@st.composite
def histories(draw):
    """A few sets of facets are said again and again, as that is what the rules take short cuts on."""
    pool, history = st.sampled_from(draw(st.lists(facets, min_size=2, max_size=3))), []
    for number in range(draw(st.integers(3, 8))):
        own, minute, kind = draw(pool), draw(MINUTES), draw(st.sampled_from("wwrdhhj"))
        if kind == "h":
            history.append(dataset_event(dataset("t", facets=own | {"streamlineage_capture": draw(CAPTURES)}), minute))
        elif kind == "j":
            side = {draw(st.sampled_from(["inputs", "outputs"])): [dataset("t", facets=own)]}
            history.append(job_event(minute, job_facets=own, **draw(CAPTURES), **side))
        else:
            entry = dataset("t", facets=own, operation="DROP" if kind == "d" else None)
            side = {"inputs" if kind == "r" else "outputs": [entry]}
            history.append(complete(f"r{number}", minute, job_facets=own, **side))
    return history


def sayings(history, of_job):
    """Tier, time, method, whether it withdraws, and facets."""
    for event in history:
        if "dataset" in event:
            own = event["dataset"]["facets"]
            capture, is_read, withdraws = own["streamlineage_capture"], False, True
        else:
            capture = event["job"].get("facets", {}).get("streamlineage_capture", {})
            own = (event["inputs"] + event["outputs"])[0].get("facets", {})
            is_read, withdraws = bool(event["inputs"]) and not of_job, of_job
        if not (of_job and "dataset" in event):
            tier = 0 if capture.get("method") == "manual" else 1 + is_read
            yield tier, event["eventTime"], capture.get("method"), withdraws and capture.get("complete"), own


def status(history, of_job, incarnation=None):
    """From the whole set."""
    all_said = list(sayings(history, of_job))
    standing = [
        (-tier, time, value)
        for tier, time, method, _, own in all_said
        if (value := own.get("streamlineage_governance", {}).get("status"))
        and not any(withdraws and by == method and when > time for _, when, by, withdraws, _ in all_said)
        and (method or not incarnation or time > incarnation)
    ]
    return max(standing)[2] if standing else None


@settings(seeded, max_examples=80)
@given(histories(), st.randoms(use_true_random=True), BOUNDS)
@pytest.mark.slow
def test_metadata_depends_only_on_the_set_of_events(history, chance, bounds):
    with bounds():
        check_the_law(history, chance)


def check_the_law(history, chance):
    expected = Graph(history).topics()
    assert expected["dead-letters"] == {}
    for topic, model in ("datasets", Dataset), ("jobs", Job):
        for record in expected[topic].values():
            assert model.model_validate(record).model_dump(mode="json") == record
            assert record["status"] == status(history, topic == "jobs", record.get("incarnation"))
    by_time = sorted(history, key=lambda event: event["eventTime"])
    for order in by_time, by_time[::-1], chance.sample(history * 2, 2 * len(history)):
        assert Graph(order).topics() == expected


def test_of_runs_and_a_harvest_the_newest_wins_also_where_it_only_repeats_itself():
    """Every history of three, in every order: chance seldom draws the repeat that must overtake another voice."""

    def event(minute, method, text):
        own = {"documentation": {"description": text}}
        common = {"job_facets": own, "outputs": [dataset("t", facets=own)]}
        return job_event(minute, method=method, **common) if method else complete(f"r{minute}", minute, **common)

    for speakers in product(product([None, "sql"], "xy"), repeat=3):
        for order in permutations(event(minute, *speaker) for minute, speaker in enumerate(speakers)):
            graph = Graph(order)
            records = [*graph.records("datasets").values(), *graph.records("jobs").values()]
            assert [record["description"] for record in records] == [speakers[-1][1]] * 2
