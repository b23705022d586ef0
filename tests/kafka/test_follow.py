import pytest
from confluent_kafka import TopicPartition

from streamlineage.errors import KafkaUnavailableError, StreamlineageError, UnknownFormatError
from streamlineage.kafka import follow
from streamlineage.kafka.cluster import Cluster
from streamlineage.kafka.follow import Follower, snapshot
from streamlineage.local.broker import LocalBroker, free_port
from streamlineage.records.keys import decode_edge_key, encode_key
from tests.support.edge_writer import EdgeWriter, edge_key, edge_value
from tests.support.waiting import wait_for


def names(records):
    return [decode_edge_key(record.key).source_name for record in records]


def read_all(cluster, start=None):
    with Follower(cluster, ["edges"], start) as follower:
        return list(follower.until_caught_up()), follower.positions


@pytest.fixture
def by_position_alone(caplog):
    """Fails a test that caught up only by giving up on a transaction."""
    yield
    assert not [entry for entry in caplog.get_records("call") if "still open" in entry.getMessage()]


def test_an_empty_topic_is_caught_up_at_once(cluster):
    EdgeWriter(cluster)
    with Follower(cluster, ["edges"]) as follower:
        assert (follower.caught_up, follower.remaining, follower.poll(0)) == (True, 0, [])


@pytest.mark.usefixtures("by_position_alone")
def test_markers_aborted_records_and_empty_partitions_do_not_hold_it_back(cluster):
    writer = EdgeWriter(cluster, partitions=4)
    writer.put("a").put("b", partition=1).commit()
    writer.put("aborted", partition=1).put("aborted", partition=2).abort()
    writer.put("c").commit()  # It begins only once the abort's markers are written.
    with Follower(cluster, ["edges"]) as follower:
        assert not follower.caught_up
        assert follower.remaining >= 9
        assert sorted(names(follower.until_caught_up())) == ["a", "b", "c"]
        assert follower.remaining == 0
        assert [follower.positions["edges", number] for number in (1, 2, 3)] == [4, 2, 0]


def test_records_of_several_topics_keep_their_details(cluster):
    EdgeWriter(cluster).put("a", partition=2).remove("a", partition=2).commit()
    EdgeWriter(cluster, "dead-letters", cleanup="delete").send(None, b"{}").commit()
    with Follower(cluster, ["edges", "dead-letters"]) as follower:
        letter, added, removed = sorted(follower.until_caught_up())
    assert letter[:6] == ("dead-letters", 0, 0, b"", b"{}", None)
    assert (added.change, added.decoded()) == ("added", edge_value("a"))
    assert removed[:6] == ("edges", 2, 1, encode_key(*edge_key("a")), None, "removed")
    assert 0 < added.timestamp_ms <= removed.timestamp_ms


@pytest.mark.usefixtures("by_position_alone")
def test_many_batches_arrive_whole_and_in_order(cluster):
    writer, expected = EdgeWriter(cluster), [str(number) for number in range(3 * follow.BATCH_RECORDS)]
    for name in expected:
        writer.put(name)
    writer.commit()
    assert names(read_all(cluster)[0]) == expected


@pytest.mark.usefixtures("by_position_alone")
def test_records_deleted_up_to_the_end(cluster, caplog):
    writer = EdgeWriter(cluster, partitions=1, cleanup="delete")
    writer.put("a").put("b").commit()
    wait_for(lambda: read_all(cluster)[1] == {("edges", 0): 3}, "the commit marker")
    for deletion in cluster.admin.delete_records([TopicPartition(writer.topic, 0, 3)]).values():
        deletion.result()
    assert read_all(cluster) == read_all(cluster, {("edges", 0): 1}) == ([], {("edges", 0): 3})
    assert "no longer holds" in caplog.text


def test_it_resumes_from_its_positions(cluster):
    writer = EdgeWriter(cluster)
    writer.put("a").put("b", partition=1).commit()
    _, positions = read_all(cluster)
    writer.put("c").put("d", partition=2).commit()
    assert sorted(names(read_all(cluster, positions)[0])) == ["c", "d"]


def test_a_position_past_the_end_is_refused(cluster):
    EdgeWriter(cluster).put("a").commit()
    with pytest.raises(StreamlineageError, match=r"partition 0 offset 50.*recreated"):
        read_all(cluster, {("edges", 0): 50})


def commit_behind_an_open_transaction(cluster):
    writer = EdgeWriter(cluster)
    writer.put("before").commit()
    writer.put("open").flush()
    producer = cluster.producer()
    producer.produce(writer.topic, b"{}", encode_key(*edge_key("behind")), partition=0)
    assert producer.flush(60) == 0
    return writer


def test_it_waits_for_what_an_open_transaction_hides(cluster, monkeypatch):
    monkeypatch.setattr(follow, "OPEN_TRANSACTION_SECONDS", 300)
    writer = commit_behind_an_open_transaction(cluster)
    with Follower(cluster, ["edges"]) as follower:
        assert names(wait_for(follower.poll, "the first record")) == ["before"]
        assert (follower.poll(0.5), follower.caught_up) == ([], False)
        writer.abort()
        assert names(follower.until_caught_up()) == ["behind"]


def test_a_transaction_that_stays_open_is_logged_and_passed(cluster, monkeypatch, caplog):
    monkeypatch.setattr(follow, "OPEN_TRANSACTION_SECONDS", 0.5)
    writer = commit_behind_an_open_transaction(cluster)
    with Follower(cluster, ["edges"]) as follower:
        assert names(follower.until_caught_up()) == ["before"]
        assert f"still open on {writer.topic} partition 0" in caplog.text
        writer.abort()
        assert names(wait_for(follower.poll, "the hidden record")) == ["behind"]


def test_a_snapshot_holds_the_last_committed_value_of_each_key(cluster):
    writer = EdgeWriter(cluster)
    writer.put("a").put("b").put("a", "sql", value_format="avro").remove("b").commit()
    writer.remove("a").abort()
    assert snapshot(cluster, "edges") == {encode_key(*edge_key("a")): edge_value("a", "sql")}


def test_an_unreadable_value_is_located(cluster):
    EdgeWriter(cluster).send(b"[]", b'{"format_version": 2}', partition=1).commit()
    with pytest.raises(UnknownFormatError, match=r"edges partition 1 offset 0: .* format_version 2"):
        snapshot(cluster, "edges")


def test_a_missing_topic_is_named(cluster):
    with pytest.raises(StreamlineageError, match=f"no topic {cluster.prefix}.edges"):
        read_all(cluster)


@pytest.mark.slow
def test_an_unreachable_kafka_is_named():
    address = f"127.0.0.1:{free_port()}"
    with pytest.raises(KafkaUnavailableError, match=address):
        read_all(Cluster(address))


@pytest.mark.server
@pytest.mark.long
def test_an_outage_is_an_error_before_catching_up_and_only_a_pause_after(tmp_path, monkeypatch):
    monkeypatch.setattr(follow, "OPEN_TRANSACTION_SECONDS", 0.5)
    monkeypatch.setattr(follow, "SILENCE_SECONDS", 1)
    with LocalBroker(tmp_path) as broker:
        cluster = Cluster(broker.address)
        writer = EdgeWriter(cluster)
        with Follower(cluster, ["edges"]) as current:
            writer.put("open").flush()
            with Follower(cluster, ["edges"]) as behind:
                broker.kill()
                with pytest.raises(KafkaUnavailableError, match=f"{broker.address} sent nothing"):
                    list(behind.until_caught_up())
            assert current.poll(1.5) == []
            broker.start()
            writer.commit()
            assert names(wait_for(current.poll, "the record after the outage")) == ["open"]
