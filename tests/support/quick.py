"""`pytest --quick`: leaves out the tests that are marked `server` or `slow`, and lets no other start a server."""

import os
import sys
from pathlib import Path

import pytest

_SERVER_FIXTURES = {"brokers", "tab"}
"""A test that uses one of these, however indirectly, needs no marker of its own."""
_SERVER_PROGRAMS = {"java", "docker", "initdb", "pg_ctl", "prometheus", "promtool", "node"}
"""Playwright drives the browser through `node`."""


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="Only the tests that need no server and are not slow.")


def pytest_configure(config):
    if config.getoption("quick"):
        sys.addaudithook(_refuse_servers)
        # The hook does not reach the commands that tests run. With no cache for Kafka's jars, they get no broker.
        os.environ["XDG_CACHE_HOME"] = os.path.join(os.devnull, "a-quick-test-may-not-start-a-server")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    for item in items:
        if _SERVER_FIXTURES.intersection(item.fixturenames):
            item.add_marker("server")
    if config.getoption("quick"):
        config.hook.pytest_deselected(items=[item for item in items if not _is_quick(item)])
        items[:] = filter(_is_quick, items)


def _is_quick(item):
    return not (item.get_closest_marker("server") or item.get_closest_marker("slow"))


def _refuse_servers(event, arguments):
    if event == "subprocess.Popen" and (name := Path(os.fsdecode(arguments[0])).name) in _SERVER_PROGRAMS:
        pytest.fail(f"a quick test may not start {name}: mark it with @pytest.mark.server")
