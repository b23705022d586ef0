from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from streamlineage.cli.main import streamlineage
from streamlineage.reading.parsing.times import read_time


@pytest.fixture
def clock(monkeypatch):
    """Stands at the time that the examples in docs/ask/decisions.md show."""
    clock = SimpleNamespace(now="2026-03-04T05:00Z", time_ns=lambda: read_time(clock.now) * 1000)
    monkeypatch.setattr("streamlineage.records.times.time", clock)
    return clock


@pytest.fixture
def command(tmp_path, monkeypatch, clock):
    monkeypatch.chdir(tmp_path)
    # The runner closes its streams, so no log handler may outlive it.
    monkeypatch.setattr("streamlineage.cli.options.configure_logging", lambda *_: None)
    return lambda *arguments, input=None: CliRunner().invoke(streamlineage, list(map(str, arguments)), input=input)
