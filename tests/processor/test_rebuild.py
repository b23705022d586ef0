import gzip
import itertools
import threading
import tomllib
from contextlib import contextmanager

import pytest

from streamlineage.errors import StreamlineageError
from streamlineage.kafka.follow import Follower
from streamlineage.kafka.meta import for_live_graph
from streamlineage.kafka.publish import Publisher
from streamlineage.kafka.topics import internal_topics, stateful_topics
from streamlineage.processor import pausing
from streamlineage.processor.layout import prepare_layout
from streamlineage.processor.rebuilding import switching
from streamlineage.reading.files.backups import check_backup
from streamlineage.records import avro
from tests.processor.state import LEAVES_SOON, ONE_PARTITION, open_transaction
from tests.support.events import complete, dataset, input_field, job_event
from tests.support.installation import replayed
from tests.support.records import read_key
from tests.support.retractions import denial, forgetting, retraction, void
from tests.support.waiting import wait_for

COPY = dataset("b", columns={"id": [input_field("a", "id")]})
EVENTS = [complete("r1", job=job, inputs=["a"], outputs=[COPY]) for job in ("load", "model")]
OTHER_HOST = "db://wh-replica"
JOINING = '[names]\nnamespace_aliases = { "db://wh-replica" = "db://wh" }\n'
NAMES = tomllib.loads(JOINING)["names"]


def internal_partitions(lineage):
    counts, live = lineage.cluster.partition_counts(), for_live_graph(lineage.settings).cluster
    assert len(stateful_topics(live, counts)) == 2
    return {counts[topic] for topic in internal_topics(live)}


@contextmanager
def steady_stream(lineage, sent):
    """Each job keeps its datasets, so that no event of the stream removes an edge."""
    done = threading.Event()

    def send():
        for number in itertools.count():
            source = dataset(f"t{number % 4}", OTHER_HOST if number % 2 else "db://wh")
            sent.append(complete(f"s{number}", 10 + number, job=f"stream{number % 4}", inputs=[source], outputs=["b"]))
            lineage.publish(sent[-1:], partition=0)
            if done.wait(0.05):
                return

    thread = threading.Thread(target=send)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def test_two_spellings_are_joined_under_a_stream_with_the_input_gone_and_no_needless_tombstone(lineage):
    sent = [
        *EVENTS,
        complete("q1", job="quarterly", inputs=[dataset("b", OTHER_HOST)], outputs=["report"]),
        job_event(0, job="export", method="manual", inputs=[dataset("report", OTHER_HOST)]),
    ]
    workers = [lineage.worker("--partitions", "2", *LEAVES_SOON, name=name) for name in ("one", "two")]
    for worker in workers:
        worker.ready()
    lineage.process(sent, partition=0)
    lineage.expire(lineage.cluster.topic("events"))
    lineage.process([b"not json"], partition=0)
    (lineage.directory / "new.toml").write_text(JOINING)

    with steady_stream(lineage, sent):
        wait_for(lambda: len(sent) > 10, "the stream to begin")
        lineage.command("backup", "--runs", "before.jsonl.gz")
        said = lineage.command("rebuild", "--yes", "--config", "new.toml", "--partitions", "3").stderr
        count = len(sent)
        wait_for(lambda: len(sent) > count + 10, "the stream to go on")
    lineage.settle()
    after = replayed(sent, names=NAMES)
    assert lineage.graph() == after
    assert "carried over from the state: 3 runs" in said
    removed = {key for key, records in lineage.history("edges").items() if any(not each.value for each in records)}
    assert removed == replayed(sent)["edges"].keys() - after["edges"].keys()
    assert [len(records) for records in lineage.history("dead-letters").values()] == [1]
    assert internal_partitions(lineage) == {3}
    assert not any("ERROR" in worker.log.upper() for worker in workers), lineage.logs()

    # The backup is of one moment: some first part of the stream.
    lines = gzip.decompress((lineage.directory / "before.jsonl.gz").read_bytes()).splitlines()
    assert check_backup(lines, "the backup") == ({}, 2)
    backed_up = replayed(lines)
    assert backed_up == replayed(sent[: len(backed_up["runs"]) + 1])

    # The superseded settings do not undo it.
    for worker in workers:
        worker.stop()
    late = lineage.worker("--default-namespace", "superseded", name="one")
    sent.append(complete("q2", 5, job="quarterly", inputs=[dataset("b", OTHER_HOST)], outputs=["report"]))
    lineage.process(sent[-1:], partition=0)
    assert lineage.graph() == replayed(sent, names=NAMES)
    assert "so the graph's own are used" in late.log


@pytest.mark.long
def test_an_interrupted_switch_leaves_the_old_graph_and_running_it_again_finishes(lineage, monkeypatch):
    events = [*EVENTS, complete("r1", job="other", inputs=[dataset("b", OTHER_HOST)])]
    worker = lineage.worker(*ONE_PARTITION, *LEAVES_SOON).ready()
    lineage.process(events)

    def killed(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        # It dies with its records sent, and says nothing to the workers.
        patch.setattr(switching, "encode_meta", killed)
        patch.setattr(pausing, "_call_off", lambda *_: None)
        with pytest.raises(KeyboardInterrupt):
            lineage.rebuild(names=NAMES)
    events.append(complete("r2", 5, job="other", inputs=[dataset("c", OTHER_HOST)]))
    lineage.process(events[-1:])
    assert "the rebuild has stopped answering" in worker.log
    assert lineage.graph() == replayed(events)

    worker.stop()
    for topic in lineage.cluster.topic("by-job"), lineage.cluster.topic("edges"):
        lineage.grow(topic, 3)
    with pytest.raises(StreamlineageError, match="has 3 partitions and had 1"):
        prepare_layout(lineage.settings)
    lineage.rebuild(names=NAMES)
    assert lineage.graph() == replayed(events, names=NAMES)
    assert internal_partitions(lineage) == {3}
    # A key that moved would leave its tombstone in one partition and its value in another.
    assert {record.partition for records in lineage.history("edges").values() for record in records} == {0}


def test_with_the_input_and_the_state_both_gone_it_needs_to_be_told(lineage):
    prepare_layout(lineage.settings)
    lineage.publish(EVENTS, partition=0)
    lineage.expire(lineage.cluster.topic("events"), before=1)
    changelog = internal_topics(lineage.cluster)[1]
    lineage.cluster.admin.delete_topics([changelog])[changelog].result()
    wait_for(lambda: changelog not in lineage.cluster.partition_counts(), "the topic to go")
    with pytest.raises(StreamlineageError, match="part of the state is gone too"):
        lineage.rebuild()
    lineage.rebuild(accept_loss=True)
    assert lineage.graph() == replayed(EVENTS[1:])


def test_it_withdraws_an_edge_that_a_dead_workers_transaction_hides(lineage):
    prepare_layout(lineage.settings)
    edges = lineage.cluster.topic("edges")
    rebuilding = threading.Thread(target=lineage.rebuild)
    with open_transaction(lineage, edges):
        with Publisher(lineage.cluster) as publisher:
            publisher.send(edges, b"{}", "a test", key=read_key("stale"), partition=0)
        rebuilding.start()
        with Follower(lineage.cluster, ["meta"]) as meta:
            wait_for(lambda: any(record.key == pausing.PAUSE for record in meta.poll()), "the switch to begin")
    rebuilding.join()
    assert [record.value for record in lineage.history("edges")[read_key("stale")]] == [b"{}", None]


def test_a_rebuild_keeps_the_graphs_format_unless_it_is_given_another(lineage):
    def formats():
        newest = (records[-1].value for records in lineage.history("edges", "jobs", "datasets").values())
        return {"avro" if value.startswith(avro.MARKER) else "json" for value in newest if value}

    lineage.publish(EVENTS)
    lineage.rebuild(partitions=1, value_format="avro")
    for prefix in "x.", "y.":
        rewrites = [{"pattern": "^", "replacement": prefix}]
        lineage.rebuild(names=(names := {"job_rewrites": rewrites, "dataset_rewrites": rewrites}))
        assert formats() == {"avro"}
    lineage.rebuild(names=names, value_format="json")
    assert formats() == {"json"}


@pytest.mark.parametrize("expires", [False, pytest.param(True, marks=pytest.mark.long)])
@pytest.mark.parametrize("taken_back", ["void", "forget", "deny", "retire"])
def test_what_was_taken_back_stays_so_when_the_rule_that_gave_its_name_changes(lineage, taken_back, expires):
    def rules(prefix):
        rewrites = [{"pattern": "^raw_", "replacement": prefix}]
        return {"job_rewrites": rewrites, "dataset_rewrites": rewrites}

    retirement = retraction(9, "a.load", reason="gone", subjects=[])
    retirement["job"]["facets"]["streamlineage_retired"] = {}
    correction, reads = {
        "void": ([void(9, "a.load", runId="r2")], {"old"}),
        "forget": (forgetting("a.bad", 9, "a.load"), {"good"}),
        "deny": ([denial(9, "raw_load", read="a.bad")], {"good"}),
        "retire": ([retirement], set()),
    }[taken_back]
    runs = [("r1", 0, ["raw_old"]), ("r2", 5, ["raw_good", "raw_bad"])]
    lineage.publish(
        [*(complete(run, at, job="raw_load", inputs=names) for run, at, names in runs), *correction], partition=0
    )
    lineage.rebuild(partitions=1, names=rules("a."))
    if expires:
        lineage.expire(lineage.cluster.topic("events"))
    for prefix in "b.", "c.":
        lineage.rebuild(names=rules(prefix))
        # A run records its job's name as it was sent. Without the events, a dataset's rewrite cannot be undone.
        spelled = "a." if expires else prefix
        assert {edge["source"]["name"] for edge in lineage.records("edges").values()} == {spelled + n for n in reads}
        assert {job["name"] for job in lineage.records("jobs").values()} == {prefix + "load"}
        if taken_back == "forget":
            assert spelled + "bad" not in {each["name"] for each in lineage.records("datasets").values()}
