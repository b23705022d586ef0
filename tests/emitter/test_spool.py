import errno
from pathlib import Path

import pytest

from streamlineage.emitter.spool import Spool, digest
from streamlineage.kafka.cluster import Cluster

KEY = digest("job")


def contents(events):
    return [pending.content.read_bytes() for pending in events]


def test_writers_share_the_limit_and_the_oldest_events_go(tmp_path, caplog):
    limit = 64 * 4096
    (tmp_path / "v1" / "mine").mkdir(parents=True)
    (notes := tmp_path / "v1" / "mine" / "notes.json").write_text("{}")
    Spool(tmp_path, Cluster("gone:1"), limit).add(KEY, b"stranded")
    spool = Spool(tmp_path, Cluster("a:1"), limit)
    for number in range(200):
        (spool if number < 150 else Spool(tmp_path, Cluster("a:1"), limit)).add(KEY, b"%d" % number)
        assert len(spool.waiting()) <= 64
    kept = contents(spool.waiting())
    assert len(kept) >= 56
    assert kept == [b"%d" % number for number in range(200 - len(kept), 200)]
    assert (spool.waiting_elsewhere(), notes.exists()) == ([], True)
    assert "is full: dropped its" in caplog.text


def test_each_destination_has_its_own_events(tmp_path):
    Spool(tmp_path, Cluster("a:1, b:1", "trial")).add(KEY, b"1")
    assert contents(Spool(tmp_path, Cluster("b:1,a:1", "trial")).waiting()) == [b"1"]
    for other in Cluster("a:1,b:1"), Cluster("../c:1", "trial"):
        spool = Spool(tmp_path, other)
        assert (spool.waiting(), contents(spool.waiting_elsewhere())) == ([], [b"1"])


def test_half_a_file_is_never_sent_and_a_failed_write_leaves_none(tmp_path, monkeypatch):
    spool, write = Spool(tmp_path, Cluster("a:1")), Path.write_bytes

    def fill_the_disk(path, event):
        write(path, event[:2])
        assert spool.waiting() == []
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(Path, "write_bytes", fill_the_disk)
    with pytest.raises(OSError, match="No space"):
        spool.add(KEY, b"whole")
    assert list(spool.folder.iterdir()) == []
