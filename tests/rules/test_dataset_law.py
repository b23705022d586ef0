"""Order, repeats and a restart make no difference to any topic, on histories that are rich in dataset facts."""

from contextlib import nullcontext

from hypothesis import given, settings
from hypothesis import strategies as st

from streamlineage.records.models import MODELS
from tests.rules.folding import Graph
from tests.rules.test_law import seeded
from tests.support.bounds import shrunk_bounds
from tests.support.events import dataset_event, described, input_field, job_event, retirement, run_event

NAMES = st.sampled_from(["a", "b", "c"])
WORDS = st.sampled_from(["x", "y"])
BOUNDS = st.sampled_from([nullcontext, shrunk_bounds])
JOBS = st.sampled_from(["load", "copy"])
# Few times, over two days.
MINUTES = st.sampled_from([0, 1, 2, 3, 1440, 1441])
FACETS = st.sampled_from(["documentation", "schema", "symlinks", "tags", "dataQualityAssertions"])

datasets = st.builds(
    lambda name, options: described(name, **options),
    NAMES,
    st.fixed_dictionaries(
        {},
        optional={
            "text": WORDS,
            "schema": st.lists(WORDS, max_size=2),
            "links": st.lists(st.tuples(st.just("hive://m"), WORDS), max_size=2),
            "tags": st.lists(st.tuples(WORDS, WORDS, st.none()), max_size=2),
            "checks": st.lists(st.tuples(WORDS, st.none(), st.booleans()), max_size=2),
            "operation": st.sampled_from(["DROP", "CREATE"]),
            "columns": st.dictionaries(WORDS, st.lists(st.builds(input_field, NAMES, WORDS), max_size=1)),
            "facets": st.dictionaries(FACETS, st.just({"_deleted": True}), max_size=1),
            "manual": st.booleans(),
        },
    )
    | st.fixed_dictionaries({"renamed_from": NAMES}),
)
sides = {"inputs": st.lists(datasets, max_size=2), "outputs": st.lists(datasets, max_size=2)}
about_job = st.fixed_dictionaries(
    {}, optional={"documentation": st.builds(dict, description=WORDS) | st.just({"_deleted": True})}
)
events = st.one_of(
    st.builds(
        run_event,
        st.sampled_from(["START", "COMPLETE", "COMPLETE", "FAIL"]),
        st.sampled_from(["r1", "r2"]),
        MINUTES,
        job=JOBS,
        job_facets=about_job,
        **sides,
    ),
    st.builds(job_event, MINUTES, job=JOBS, method=st.sampled_from(["manual", "sql"]), job_facets=about_job, **sides),
    st.builds(dataset_event, datasets, MINUTES),
    st.builds(retirement, MINUTES, job=JOBS),
)


def operation(entry):
    return entry.get("facets", {}).get("lifecycleStateChange", {})


def lifecycles(history):
    """From the whole set: each name's state, where it was ever dropped or renamed away."""
    completed, marks = {}, []
    for event in history:
        if event.get("eventType") == "COMPLETE":
            run = (event["job"]["name"], event["run"]["runId"])
            completed[run] = max(completed.get(run, ""), event["eventTime"])
    for event in history:
        if "dataset" in event and operation(event["dataset"]):
            marks.append((event["dataset"], event["eventTime"], event["eventTime"]))
        elif "run" in event and (evidence := completed.get((event["job"]["name"], event["run"]["runId"]))):
            marks += [(entry, event["eventTime"], evidence) for entry in event["outputs"]]
    times = {name: {"active": "", "dropped": "", "renamed": ""} for name in "abc"}
    for entry, time, evidence in marks:
        own, change = times[entry["name"]], operation(entry)
        if change.get("lifecycleStateChange") == "DROP":
            own["dropped"] = max(own["dropped"], time)
            continue
        own["active"] = max(own["active"], evidence)
        if (former := change.get("previousIdentifier", entry)["name"]) != entry["name"]:
            times[former]["renamed"] = max(times[former]["renamed"], evidence)
    ties = ["active", "dropped", "renamed"]
    return {
        name: max(own, key=lambda state: (own[state], ties.index(state)))
        for name, own in times.items()
        if own["dropped"] or own["renamed"]
    }


@settings(seeded, max_examples=120)
@given(st.lists(events, min_size=2, max_size=12), st.randoms(use_true_random=True), BOUNDS)
def test_datasets_jobs_and_columns_depend_only_on_the_set_of_events(history, chance, bounds):
    with bounds():
        check_the_law(history, chance)


def check_the_law(history, chance):
    graph = Graph(sorted(history, key=lambda event: event["eventTime"]))
    expected = graph.topics()
    assert expected["dead-letters"] == {}
    for topic in "datasets", "jobs":
        for record in expected[topic].values():
            assert MODELS[topic].model_validate(record).model_dump(mode="json") == record
    states = {record["name"]: record["lifecycle"] for record in expected["datasets"].values()}
    assert states == dict.fromkeys(states, "active") | lifecycles(history)

    for _ in range(4):
        other = Graph()
        for event in chance.sample(history * 2, 2 * len(history)):
            other.send(event)
            if chance.random() < 0.2:
                other.replay._stages.start_over()
        assert other.topics() == expected
    assert [output for event in history for output in graph.send(event)] == []
