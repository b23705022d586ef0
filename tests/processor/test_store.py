"""Expiry, on a real RocksDB partition and a clock that the test sets."""

from contextlib import closing, contextmanager

import pytest
from quixstreams.state.rocksdb import RocksDBStorePartition

from streamlineage.processor.backends.quix import StoredOnDisk
from streamlineage.processor.store import PartitionStore
from streamlineage.rules.storage.entries import REMINDER

RETENTION = 6400
OWNER = b'["job"]'


@pytest.fixture
def partition(tmp_path):
    with closing(RocksDBStorePartition(str(tmp_path))) as opened:
        yield opened


@contextmanager
def batch(partition, now):
    changes = {}
    store = PartitionStore(StoredOnDisk(partition), changes, now, RETENTION)
    yield store
    store.expire()
    store.finish()
    with partition.begin() as transaction:
        for key, value in changes.items():
            transaction.set_bytes(key, value, b"") if value else transaction.delete(key, b"")


def write(partition, now, names, expires=True):
    with batch(partition, now) as store:
        for name in names:
            store.reader(OWNER)(name)
            store.write(OWNER, {name: (b"\x01value", expires)})


def read(partition, now, name):
    with batch(partition, now) as store:
        return store.reader(OWNER)(name)


def on_disk(partition):
    return set(partition.get_or_create_column_family("default").keys())


def test_an_entry_lasts_for_the_retention_after_its_last_write(partition):
    write(partition, 1000, [b"job"], expires=False)
    write(partition, 1000, [b"once", b"twice"])
    write(partition, 3000, [b"twice"])
    assert read(partition, 999 + RETENTION, b"once") == b"\x01value"
    assert read(partition, 1000 + RETENTION, b"once") is None
    assert OWNER + b"once" not in on_disk(partition)
    assert read(partition, 2999 + RETENTION, b"twice") == b"\x01value"
    assert read(partition, 100 * RETENTION, b"job") == b"\x01value"
    assert on_disk(partition) == {OWNER + b"job", b"expiry"}


def test_a_busy_entry_does_not_grow_the_queue(partition):
    for now in range(1001, 1100):
        write(partition, now, [b"run"])
    assert len(on_disk(partition)) == 3


def test_a_large_backlog_is_swept_a_part_at_a_time(partition):
    write(partition, 1000, [b"run %d" % number for number in range(10_000)])
    left = []
    for _ in range(6):
        assert read(partition, 10 * RETENTION, b"run 9999") is None
        left.append(len(on_disk(partition)))
    assert 10_000 > left[0] > 5000
    assert left[-1] == 1


def test_a_reminder_names_its_owner_once_when_it_is_due(partition):
    write(partition, 1000, [REMINDER, b'run x"]' + REMINDER])
    write(partition, 2000, [REMINDER])
    due = []
    for now in 1000 + RETENTION, 2000 + RETENTION, 3000 + RETENTION:
        with batch(partition, now) as store:
            due.append(store.expire())
    assert due == [[], [OWNER], []]
