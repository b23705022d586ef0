"""A real Flink session cluster on loopback, with a client that runs SQL on it."""

import os
import subprocess
from contextlib import contextmanager

import httpx

from streamlineage.local.broker import free_port
from streamlineage.local.runtime import java_with_kafka
from tests.e2e.jars import JVM_OPTIONS, LOGGING, fetched
from tests.support.jvm import compiled

_PARTS = "clients table-api-java-bridge table-planner-loader table-runtime json connector-base connector-files"


def flink_jars():
    # Resolved with Flink, the connector would bring in the older Flink that it was built against.
    flink = [*(f"org.apache.flink:flink-{part}:2.2.1" for part in _PARTS.split()), LOGGING]
    added = ["org.apache.flink:flink-connector-kafka:5.0.0-2.2", "io.openlineage:openlineage-flink:1.53.0"]
    return fetched("flink", flink, added)


class Flink:
    def __init__(self, url, process, directory):
        self._url, self._process, self._script = url, process, directory / "script.sql"

    def run(self, sql):
        """Runs the statements in a session of their own, and returns the id of the job that the last one submits."""
        self._script.write_text(sql)
        print(self._script, file=self._process.stdin, flush=True)
        job = self._process.stdout.readline().strip()
        assert job, "Flink has exited: see flink.log"
        return job

    def cancel(self, job):
        httpx.patch(f"{self._url}/jobs/{job}", timeout=120, trust_env=False).raise_for_status()


@contextmanager
def running_flink(directory, settings, openlineage):
    """`settings` are Flink's, and `openlineage` is the text of the listener's file. The log is `flink.log`."""
    directory.mkdir()
    jars, port = flink_jars(), free_port()
    hosts = (
        "rest.address",
        "rest.bind-address",
        "jobmanager.rpc.address",
        "jobmanager.bind-host",
        "taskmanager.bind-host",
    )
    settings = settings | dict.fromkeys([*hosts, "taskmanager.host"], "127.0.0.1")
    settings |= {"rest.port": port, "io.tmp.dirs": directory, "heartbeat.timeout": 300_000, "pekko.ask.timeout": "300s"}
    (directory / "openlineage.yml").write_text(openlineage)
    classpath = os.pathsep.join([str(compiled("FlinkSession", directory, jars / "*")), str(jars / "*")])
    command = [java_with_kafka()[0], *JVM_OPTIONS, "-cp", classpath, "FlinkSession"]
    command += [f"{name}={value}" for name, value in settings.items()]
    environment = os.environ | {"OPENLINEAGE_CONFIG": str(directory / "openlineage.yml")}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with (
        (directory / "flink.log").open("w") as log,
        subprocess.Popen(command, cwd=directory, env=environment, stderr=log, **pipes) as process,
    ):
        try:
            yield Flink(f"http://127.0.0.1:{port}", process, directory)
        finally:
            process.kill()
