"""A real Kafka Connect worker on loopback, in standalone mode."""

from contextlib import contextmanager, suppress

import httpx

from streamlineage.local.broker import free_port
from streamlineage.local.process import TetheredProcess
from streamlineage.local.runtime import java_with_kafka
from tests.e2e.jars import JVM_OPTIONS, LOGGING, fetched
from tests.support.waiting import wait_for

SECONDS = 300
_DEBEZIUM = "connector-postgres", "connector-jdbc", "openlineage-core", "connect-plugins"


def connect_jars():
    return fetched("connect", ["org.apache.kafka:connect-runtime:4.2.0", LOGGING])


def debezium_plugin():
    """The PostgreSQL source, the JDBC sink, the transforms and OpenLineage's client."""
    parts = [f"io.debezium:debezium-{part}:3.5.0.Final" for part in _DEBEZIUM]
    # With a Jackson of its own beside Connect's, the sink does not start.
    return fetched("debezium", parts, provided=connect_jars().iterdir())


def apache_plugin():
    """The file connectors and MirrorMaker 2."""
    parts = [f"org.apache.kafka:connect-{part}:4.2.0" for part in ("file", "mirror")]
    return fetched("connect-extras", parts, provided=connect_jars().iterdir())


class Connect:
    def __init__(self, url, process):
        self.url, self._process = url, process

    def request(self, method, path, **options):
        response = httpx.request(method, self.url + path, timeout=SECONDS, trust_env=False, **options)
        assert response.is_success, response.text
        return response.json() if response.content else None

    def configure(self, name, config):
        """Creates the connector, or changes it and so restarts its tasks."""
        self.request("PUT", f"/connectors/{name}/config", json=config)

    def restart(self, name):
        self.request("POST", f"/connectors/{name}/tasks/0/restart")

    def check(self):
        """Fails with the trace of any task that has failed."""
        for connector in self.request("GET", "/connectors?expand=status").values():
            for task in connector["status"]["tasks"]:
                assert task["state"] != "FAILED", task["trace"]

    def is_up(self):
        assert self._process.wait(0.5) is None, "Kafka Connect has exited: see connect.log"
        with suppress(httpx.TransportError):
            return httpx.get(f"{self.url}/health", timeout=SECONDS, trust_env=False).is_success
        return False


@contextmanager
def running_connect(directory, brokers, *plugins):
    """Each plugin is a folder of jars. The log is `connect.log` in the directory."""
    (directory / "plugins").mkdir(parents=True)
    for plugin in plugins:
        (directory / "plugins" / plugin.name).symlink_to(plugin)
    url = f"http://127.0.0.1:{free_port()}"
    settings = {
        "bootstrap.servers": brokers,
        "listeners": url,
        "key.converter": "org.apache.kafka.connect.json.JsonConverter",
        "value.converter": "org.apache.kafka.connect.json.JsonConverter",
        "offset.storage.file.filename": "offsets",
        "offset.flush.interval.ms": 1000,
        "plugin.path": directory / "plugins",
        "plugin.discovery": "service_load",
    }
    (directory / "worker.properties").write_text("".join(f"{name}={value}\n" for name, value in settings.items()))
    java = java_with_kafka()[0], *JVM_OPTIONS, "-cp", str(connect_jars() / "*")
    command = *java, "org.apache.kafka.connect.cli.ConnectStandalone", "worker.properties"
    process = TetheredProcess(command, directory=directory, log_path=directory / "connect.log")
    try:
        connect = Connect(url, process)
        wait_for(connect.is_up, "Kafka Connect to start", SECONDS)
        yield connect
    finally:
        process.end(0)
