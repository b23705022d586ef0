"""The ways in which a Faust app could come to read aborted records. No app is started here."""

import asyncio
import subprocess
import sys
from types import SimpleNamespace

import faust
import pytest

from streamlineage import StreamlineageError, edge_topic
from streamlineage.local.broker import free_port
from streamlineage.records.keys import encode_key
from tests.support.edge_writer import edge_key


@pytest.fixture
def new_app(tmp_path):
    loop = asyncio.new_event_loop()
    asyncio.set_event_loop(loop)
    yield lambda driver="kafka": faust.App("test", broker=f"{driver}://127.0.0.1:{free_port()}", datadir=tmp_path)
    asyncio.set_event_loop(None)
    loop.close()


def test_another_driver_is_refused(new_app):
    with pytest.raises(StreamlineageError, match="kafka://"):
        edge_topic(new_app("confluent"))


def test_an_app_that_already_has_its_consumer_is_refused(new_app):
    app = new_app()
    assert app.consumer is not None
    with pytest.raises(StreamlineageError, match="would read aborted records"):
        edge_topic(app)


def test_nothing_is_delivered_through_a_transport_that_was_replaced(new_app):
    app = new_app()
    topic = edge_topic(app)
    app.transport = type(app.transport)(app.conf.broker_consumer, app)
    tombstone = SimpleNamespace(
        topic="lineage.edges", partition=0, offset=0, key=encode_key(*edge_key("a")), value=None
    )
    with pytest.raises(StreamlineageError, match="would read aborted records"):
        topic.schema.loads_value(app, tombstone)


def test_a_missing_extra_is_named():
    program = (
        "import sys; sys.modules['faust'] = None; from streamlineage import *; from streamlineage import edge_topic"
    )
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "needs the 'faust' extra" in result.stderr.splitlines()[-1]
