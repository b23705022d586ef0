"""Today's worker takes over an installation that a release left, and stops at one that a later release left."""

from contextlib import closing

import pytest
from rocksdict import AccessType, Options, Rdict

from streamlineage.health.status.report import read_status
from streamlineage.kafka.offsets import end_offsets, first_offsets, group_offsets
from streamlineage.reading.files.backups import check_backup
from streamlineage.settings import Settings
from tests.chaos.state_faults import store_ids
from tests.support.events import complete, dataset
from tests.support.installation import replayed
from tests.upgrade.restoring import restore_directory, restore_topics
from tests.upgrade.saved import PREFIX, RELEASES, differences, load

NEWER = 99


@pytest.mark.parametrize("release", RELEASES)
@pytest.mark.parametrize("source", ["directory", "changelog"])
def test_a_worker_goes_on_where_the_release_stopped(lineage, release, source):
    saved, directory = load(release), lineage.directory / "worker"
    restore_topics(saved, lineage.cluster)
    if source == "directory":
        restore_directory(saved, lineage.cluster, directory)
    stores, letters = store_ids(directory), lineage.records("dead-letters")
    assert bool(stores) == (source == "directory")

    worker = lineage.worker(*saved.arguments).ready()
    lineage.settle()
    assert not differences(saved.graph_after_waiting, lineage.graph())

    lineage.process([*saved.later_events, *saved.events])
    assert not differences(saved.corrected_graph(), lineage.graph())
    reasons = {letter["reason"] for letter in lineage.records("dead-letters").values()}
    assert reasons == {"invalid-event", *(letter["reason"] for letter in letters.values())}
    assert stores <= store_ids(directory), "the release's stores were discarded"
    assert "WARNING" not in worker.log.upper()
    assert "ERROR" not in worker.log.upper()

    assert read_status(Settings(brokers=lineage.cluster.brokers, prefix=lineage.cluster.prefix))["better_names_waiting"]
    lineage.process([complete("new", inputs=[dataset("t", "mysql://bare")])])
    changes = lineage.command("history", "mysql://bare/t").stdout
    assert "read added" in changes
    assert "as the graph is older than its history" in changes
    assert "mysql://bare" in {record["namespace"] for record in lineage.records("datasets").values()}


@pytest.mark.parametrize("release", RELEASES)
def test_the_releases_graph_is_backed_up_and_rebuilt_before_any_new_worker_has_run(lineage, release):
    saved = load(release)
    restore_topics(saved, lineage.cluster)
    kept = [f"--keep-edges-for={pattern}={length}" for pattern, length in saved.settings["keep_edges_for"].items()]
    assert "give the --config of the workers" in lineage.command("backup", "-", status=1).stderr
    lines = lineage.command("backup", "--runs", "-", *kept).stdout.encode().splitlines()
    rules = check_backup(lines, "the backup")
    copy = replayed(lines, **rules.settings, names={"generation": rules.generation})
    assert not differences(saved.graph_after_waiting, copy)

    lineage.rebuild(**saved.settings)
    assert not read_status(lineage.settings)["better_names_waiting"]
    edges, expected = (graph["edges"] for graph in (lineage.graph(), replayed(saved.events, **saved.settings)))
    assert edges.keys() == expected.keys()


@pytest.mark.parametrize("where", ["directory", "changelog", "by-job", "by-dataset"])
def test_newer_state_stops_a_worker_and_is_kept(lineage, where):
    saved, cluster, directory = load(RELEASES[0]), lineage.cluster, lineage.directory / "worker"

    def alter(topic, value):
        is_newer = topic.startswith("changelog") if where == "changelog" else topic == f"{PREFIX}.{where}"
        return bytes([NEWER]) + value[1:] if is_newer else value

    restore_topics(saved, cluster, alter)
    if where == "directory":
        restore_directory(saved, cluster, directory)
        _make_newer(directory, saved)
    names = [name for name in cluster.partition_counts() if cluster.prefix in name]
    places = [(name, number) for name in names for number in cluster.partitions(name)]
    stores, entries, firsts = store_ids(directory), _newer_entries(directory), first_offsets(cluster, places)
    letters = lineage.records("dead-letters")
    lineage.publish(saved.later_events)

    assert f"format {NEWER}" in lineage.worker(*saved.arguments).last_words()

    assert stores <= store_ids(directory)
    assert entries <= _newer_entries(directory)
    assert bool(entries) == (where == "directory")
    unread = [place for place in places if place[0] == cluster.topic(where) or place[0].startswith("changelog")]
    assert first_offsets(cluster, unread) == {place: firsts[place] for place in unread}
    assert {key: letter for key, letter in lineage.records("dead-letters").items() if key in letters} == letters
    assert "internal-error" not in {letter["reason"] for letter in lineage.records("dead-letters").values()}
    if where.startswith("by-"):
        waiting = {
            place: end for place, end in end_offsets(cluster, unread).items() if place[0] == cluster.topic(where)
        }
        before = [partition.committed for partition in saved.topics[f"{PREFIX}.{where}"].partitions]
        assert [offset for _, offset in sorted(group_offsets(cluster, waiting).items())] == before


def _stores(directory, access):
    for current in directory.rglob("CURRENT"):
        path = str(current.parent)
        families = {name: Options(raw_mode=True) for name in Rdict.list_cf(path)}
        with closing(Rdict(path, Options(raw_mode=True), families, access)) as store:
            yield current.parent, store


def _make_newer(directory, saved):
    """Only the stores that are up to date. In the others, the changelog rightly overwrites entries."""
    behind = [each.waiting for each in saved.topics[f"{PREFIX}.by-job"].partitions]
    for path, store in _stores(directory, AccessType.read_write()):
        for key, value in [] if behind[int(path.name)] else list(store.items()):
            store[key] = bytes([NEWER]) + value[1:]


def _newer_entries(directory):
    stores = _stores(directory, AccessType.read_only())
    return {(path, key, value) for path, store in stores for key, value in store.items() if value[0] == NEWER}
