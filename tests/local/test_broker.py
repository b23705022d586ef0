import os
import signal
import socket
import subprocess
import sys
from contextlib import closing

import psutil
import pytest
from confluent_kafka import TopicPartition
from confluent_kafka.admin import ConfigResource, NewTopic

from streamlineage.errors import StreamlineageError
from streamlineage.kafka.cluster import Cluster
from streamlineage.local.broker import LocalBroker
from tests.support.waiting import wait_for

pytestmark = pytest.mark.server


def write_note(address, value):
    cluster = Cluster(address)
    cluster.admin.create_topics([NewTopic("notes", 1)])["notes"].result(60)
    producer = cluster.producer()
    producer.produce("notes", value)
    assert producer.flush(60) == 0


def read_note(address):
    with closing(Cluster(address).reader(enable_partition_eof=False)) as reader:
        reader.assign([TopicPartition("notes", 0, 0)])
        return wait_for(lambda: reader.consume(1, 0.5), "the note")[0].value()


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    with LocalBroker(tmp_path_factory.mktemp("broker") / "a name, with a comma and é") as running:
        yield running


def test_it_listens_on_loopback_only_for_clients_and_its_controller(broker):
    listening = [each.laddr for each in psutil.Process(broker.pid).net_connections() if each.status == "LISTEN"]

    assert [address.ip for address in listening] == ["127.0.0.1", "127.0.0.1"]
    assert broker.port in {address.port for address in listening}


def test_the_terminals_ctrl_c_does_not_reach_it(broker):
    assert os.getpgid(broker.pid) != os.getpgrp()


def test_a_directory_in_use_is_refused(broker):
    with pytest.raises(StreamlineageError, match="another broker is using"):
        LocalBroker(broker.directory).start()


def test_a_port_in_use_is_refused(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as occupant:
        port = occupant.getsockname()[1]
        with pytest.raises(StreamlineageError, match=f"port {port} .* is in use"):
            LocalBroker(tmp_path, port).start()


def test_a_bad_setting_points_at_the_log_that_names_it(tmp_path):
    broker = LocalBroker(tmp_path, properties={"num.io.threads": "many"})

    with pytest.raises(StreamlineageError, match=r"see .*broker\.log"):
        broker.start()

    assert "num.io.threads" in broker.log_path.read_text()


@pytest.mark.long
def test_a_death_is_reported_and_a_restart_keeps_the_data(tmp_path):
    with LocalBroker(tmp_path) as broker:
        write_note(broker.address, b"kept")
        os.kill(broker.pid, signal.SIGKILL)
        with pytest.raises(StreamlineageError, match=r"exited with status -9: see .*broker\.log"):
            broker.wait()

        broker.start()
        assert read_note(broker.address) == b"kept"

    with LocalBroker(tmp_path) as on_new_ports:
        assert read_note(on_new_ports.address) == b"kept"


def test_it_does_not_outlive_its_parent(tmp_path):
    program = (
        "import pathlib, sys; from streamlineage.local.broker import LocalBroker;"
        "broker = LocalBroker(pathlib.Path(sys.argv[1])); broker.start(); print(broker.pid, flush=True); broker.wait()"
    )
    with subprocess.Popen([sys.executable, "-c", program, tmp_path], stdout=subprocess.PIPE) as parent:
        try:
            jvm = psutil.Process(int(parent.stdout.readline()))
        finally:
            parent.terminate()

    def has_ended():
        try:
            return jvm.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    wait_for(has_ended, "the broker to end")


def test_the_shared_test_broker_creates_no_topic_by_itself(cluster):
    setting = "auto.create.topics.enable"
    node = next(iter(cluster.admin.list_topics(timeout=60).brokers))
    (answer,) = cluster.admin.describe_configs([ConfigResource("broker", str(node))]).values()

    assert answer.result(60)[setting].value == "false"
