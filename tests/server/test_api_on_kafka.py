"""The API of `serve` as a process, on a real Kafka."""

import orjson

from streamlineage.kafka.publish import Publisher
from streamlineage.kafka.topics import ensure_topics
from streamlineage.processor.replay import Replay
from tests.graph.building import ran
from tests.server.test_changes import CLIENT, edges, opened
from tests.support.events import encode


def test_the_graph_and_the_stream_follow_the_topics(lineage):
    replay = Replay(lineage.settings)

    def publish(event):
        """As a worker would, without waiting for one to start."""
        with Publisher(lineage.cluster) as publisher:
            for output in replay.apply(encode(event)):
                value = output.value and orjson.dumps(output.decoded())
                publisher.send(lineage.cluster.topic(output.topic), value, "a test", key=output.key, partition=0)

    def upstream():
        return [node["name"] for node in CLIENT.get(f"{url}/api/v1/lineage?name=b").json()["nodes"]]

    ensure_topics(lineage.settings)
    publish(ran("load", 1, ["a"], ["b"]))
    serve = lineage.server("serve", "serve").ready()
    url = f"http://127.0.0.1:{serve.port}"
    assert upstream() == ["b", "load", "a"]
    with opened(url, only="edge", routine=False) as stream:
        assert stream.next()[0] == "ready"
        publish(ran("load", 2, ["c"], ["b"]))
        assert edges(stream.until("edge") + stream.until("edge")) == [("removed", "a", False), ("added", "c", False)]
        assert upstream() == ["b", "load", "c"]
        assert serve.stop() == 0
        assert stream.next() is None
    assert "Traceback" not in serve.log
