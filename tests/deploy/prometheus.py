"""A real Prometheus for the tests. If none is on PATH, one is fetched into the user's cache, once."""

import fcntl
import json
import os
import shutil
import subprocess
import tempfile
import urllib.parse
import urllib.request
from functools import cache
from pathlib import Path

import pytest

from streamlineage.local.broker import free_port
from streamlineage.local.process import TetheredProcess
from tests.support.waiting import wait_for

PROGRAMS = ("prometheus", "promtool")


@cache
def program(name):
    home = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "streamlineage" / "prometheus"
    home.mkdir(parents=True, exist_ok=True)
    path = os.pathsep.join([os.environ["PATH"], str(home)])
    with (home / "fetch.lock").open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not shutil.which(name, path=path):
            _fetch(home)
    return shutil.which(name, path=path)


def _fetch(home):
    if shutil.which("apt-get"):
        with tempfile.TemporaryDirectory(dir=home) as scratch:
            _unpack_debian_packages(Path(scratch))
            for name in PROGRAMS:
                Path(scratch, "usr", "bin", name).replace(home / name)
    elif shutil.which("brew"):
        _run("brew", "install", "prometheus")
    else:
        pytest.fail("these tests need `prometheus` and `promtool` on PATH: see https://prometheus.io/download/")


def _unpack_debian_packages(scratch):
    """Installing would start a service. With package lists of our own, this needs no root either."""
    (scratch / "lists" / "partial").mkdir(parents=True)
    apt = ("apt-get", "-o", f"Dir::State::Lists={scratch / 'lists'}", "-o", f"Dir::Cache={scratch}")
    # One broken source fails the update and leaves the others usable.
    subprocess.run([*apt, "update"], capture_output=True)
    # Newer releases have promtool in a package of its own.
    for name in PROGRAMS:
        if not (scratch / "usr" / "bin" / name).exists():
            _run(*apt, "download", name, cwd=scratch)
            _run("dpkg", "--extract", next(scratch.glob(f"{name}_*.deb")), scratch)


def _run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr


def promtool(*arguments, input=None):
    _run(program("promtool"), *arguments, input=input)


class Prometheus:
    def __init__(self, config):
        self._address = f"127.0.0.1:{free_port()}"
        flags = (f"--config.file={config}", f"--web.listen-address={self._address}", "--storage.tsdb.path=samples")
        self._process = TetheredProcess(
            [program("prometheus"), *flags], directory=config.parent, log_path=config.parent / "prometheus.log"
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.end(0)

    def ready(self):
        def answers():
            try:
                return self._get("status/runtimeinfo")
            except OSError:
                return None

        wait_for(answers, "Prometheus to start")
        return self

    def query(self, expression):
        """The values, without NaN, which a panel shows as no data."""
        result = self._get("query?" + urllib.parse.urlencode({"query": expression}))["result"]
        return [float(series["value"][1]) for series in result if series["value"][1] != "NaN"]

    def firing(self):
        return {alert["labels"]["alertname"] for alert in self._get("alerts")["alerts"] if alert["state"] == "firing"}

    def rule_errors(self):
        rules = [rule for group in self._get("rules")["groups"] for rule in group["rules"]]
        return {rule["name"]: rule.get("lastError") for rule in rules if rule["health"] != "ok"}

    def _get(self, path):
        with urllib.request.urlopen(f"http://{self._address}/api/v1/{path}", timeout=10) as reply:
            return json.load(reply)["data"]
