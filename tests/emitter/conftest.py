import json
import os
import socket

import pytest

from streamlineage import Emitter
from streamlineage.emitter import sender


@pytest.fixture(autouse=True)
def _isolated(monkeypatch, tmp_path):
    for name in list(os.environ):
        if name.startswith(("STREAMLINEAGE_", "OPENLINEAGE_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("STREAMLINEAGE_SPOOL_DIR", str(tmp_path / "spool"))
    monkeypatch.setattr("streamlineage.cli.options.configure_logging", lambda *_: None)
    monkeypatch.chdir(tmp_path)
    yield
    sender.close_all()
    sender._senders.clear()


@pytest.fixture
def port():
    """Ours, and closed until someone calls `listen`."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held


@pytest.fixture
def down(port):
    return f"127.0.0.1:{port.getsockname()[1]}"


@pytest.fixture
def emitter(down):
    return Emitter(brokers=down, wait_seconds=0)


@pytest.fixture
def spooled(tmp_path):
    return lambda: [json.loads(path.read_bytes()) for path in sorted((tmp_path / "spool").glob("v1/*/*.json"))]
