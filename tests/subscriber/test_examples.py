"""Both example programs, as real processes."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest

from streamlineage.records.keys import encode_key
from tests.support.edge_writer import EdgeWriter, edge_key
from tests.support.waiting import wait_for

EXAMPLES = Path(__file__).parents[2] / "examples"
PLAIN = [EXAMPLES / "subscriber.py"]
FAUST = [EXAMPLES / "faust_subscriber.py", "worker", "--without-web"]


class Example:
    def __init__(self, process, directory):
        self.process, self._directory = process, directory

    def printed(self):
        lines = (self._directory / "out").read_text().splitlines()
        return [line.removesuffix(" -> 'load'") for line in lines if " -> " in line or line == "caught up"]

    def everything(self):
        return (self._directory / "out").read_text() + (self._directory / "err").read_text()

    def wait_for(self, line):
        wait_for(lambda: line in self.printed() or self.process.poll() is not None, line)
        assert line in self.printed(), self.everything()


@contextmanager
def running(arguments, cluster, directory):
    variables = os.environ | {"STREAMLINEAGE_BROKERS": cluster.brokers, "STREAMLINEAGE_PREFIX": cluster.prefix}
    with (directory / "out").open("w") as out, (directory / "err").open("w") as err:
        process = subprocess.Popen([sys.executable, *arguments], env=variables, cwd=directory, stdout=out, stderr=err)
    try:
        yield Example(process, directory)
    finally:
        process.kill()
        process.wait()


def write_history(writer):
    writer.put("aborted first").abort()
    # Long enough to be compressed, as the processor's batches are.
    writer.put("a").put("b", "long " * 500, value_format="avro").commit()


def write_changes(writer):
    writer.put("aborted").remove("a").abort()
    writer.put("a", "sql", change="updated", value_format="avro").remove("b").put("last").commit()


def test_the_plain_subscriber(cluster, tmp_path):
    writer = EdgeWriter(cluster)
    write_history(writer)
    with running(PLAIN, cluster, tmp_path) as example:
        example.wait_for("caught up")
        write_changes(writer)
        example.wait_for("added 'last'")
        example.process.send_signal(signal.SIGINT)
        assert example.process.wait(60) == 0
    assert example.printed() == [
        "current 'a'",
        "current 'b'",
        "caught up",
        "updated 'a'",
        "removed 'b'",
        "added 'last'",
    ]


def test_the_faust_subscriber(cluster, tmp_path):
    writer = EdgeWriter(cluster)
    write_history(writer)
    with running(FAUST, cluster, tmp_path) as example:
        example.wait_for("added 'b'")
        write_changes(writer)
        example.wait_for("added 'last'")
    assert example.printed() == ["added 'a'", "added 'b'", "updated 'a'", "removed 'b'", "added 'last'"]


@pytest.mark.parametrize("arguments", [PLAIN, FAUST], ids=["plain", "faust"])
def test_a_missing_topic_stops_it(arguments, cluster, tmp_path):
    with running(arguments, cluster, tmp_path) as example:
        assert example.process.wait(60) != 0
    assert f"there is no topic {cluster.prefix}.edges" in example.everything()


def test_an_unreadable_record_stops_the_faust_subscriber(cluster, tmp_path):
    EdgeWriter(cluster).send(encode_key(*edge_key("a")), b'{"format_version": 2}').put("after").commit()
    with running(FAUST, cluster, tmp_path) as example:
        assert example.process.wait(60) != 0
    assert "partition 0 offset 0: the value has format_version 2" in example.everything()
    assert example.printed() == []
