"""The quick tier selects what it should, and notices a server that a test starts without saying so."""

import subprocess
import sys
from pathlib import Path

TESTS = """
import subprocess, sys
import pytest
from streamlineage.local.broker import LocalBroker

@pytest.fixture
def brokers(): ...
@pytest.fixture
def cluster(brokers): ...

def test_plain(): ...
def test_by_fixture(cluster): ...
@pytest.mark.slow
def test_slow(): ...
@pytest.mark.server
def test_marked(): ...

def test_own_broker(tmp_path):
    LocalBroker(tmp_path).start()
def test_broker_in_a_command(tmp_path):
    subprocess.run([sys.executable, "-m", "streamlineage", "broker", "--dir", tmp_path], check=True, timeout=60)
def test_other_server():
    subprocess.run(["initdb", "--version"])
"""


def test_only_plain_tests_pass(tmp_path):
    (tmp_path / "test_sample.py").write_text(TESTS)
    command = [sys.executable, "-m", "pytest", "-p", "tests.support.quick", "--quick", "--disable-plugin-autoload"]
    root = Path(__file__).parents[1]
    report = subprocess.run([*command, "--tb=short", tmp_path], cwd=root, capture_output=True, text=True).stdout
    assert "3 failed, 1 passed, 3 deselected" in report
    assert "error: cannot keep Apache Kafka in /dev/null/a-quick-test-may-not-start-a-server" in report
    assert "a quick test may not start initdb" in report
