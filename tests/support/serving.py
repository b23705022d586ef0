"""The real application of `serve`, fed from events through Replay, with no broker.

    with Served(tmp_path, [complete("r1", inputs=["a"], outputs=["b"])]) as served:
        served.get("lineage", name="b").json()
        served.send([complete("r2", 5, inputs=["c"], outputs=["b"])])
        url = served.listen()

Keyword arguments are settings, such as `keys` and `roles`. No timer runs, and nothing can be pushed.
"""

from datetime import timedelta
from itertools import count
from threading import Thread

from fastapi.testclient import TestClient

from streamlineage.kafka.follow import Received
from streamlineage.kafka.topics import FoundTopic
from streamlineage.processor.replay import Replay
from streamlineage.records.keys import MODELLED, to_json
from streamlineage.server.app import listen
from streamlineage.server.service import ServeOptions, Service
from streamlineage.server.watching.freshness import Freshness
from streamlineage.settings import Settings
from tests.support.events import encode
from tests.support.waiting import wait_for


class Served:
    def __init__(self, folder, events=(), settings=None, options=None, **more):
        folder.mkdir(parents=True, exist_ok=True)
        self.settings = settings or Settings(**{"state_dir": folder} | more)
        self.service = Service(self.settings, options or ServeOptions(*[timedelta(hours=1)] * 4), folder)
        self.app, self.model = self.service.app, self.service.model
        self.replay = Replay(self.settings, MODELLED)
        self.client = TestClient(self.app, base_url="http://localhost")
        self.waiting_for = "starting"
        """Why it is not ready, or None."""
        self.model.feed.unhealthy = lambda: None
        self.model.feed.not_ready = lambda: self.waiting_for
        self.processor = {"state": "current", "backlog_age_seconds": 0.0}
        self.service.backlog.processor = lambda _: self.processor
        # Replay stands in for Kafka and the workers, and is never behind.
        self.service.streams.freshness = lambda: Freshness(state="live", reason=None, current_time=None, age_seconds=0)
        self._offsets, self._readings = count(), count()
        self._server = None
        self.read_again()
        self.send(events)
        self.waiting_for = None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def get(self, route, key=None, **parameters):
        """`route` is what follows /api/v1/."""
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        return self.client.get(f"/api/v1/{route}", params=parameters, headers=headers)

    def send(self, events):
        """Dictionaries or bytes. When it returns, every reply and stream has them."""
        for event in events:
            outputs = self.replay.apply(event if isinstance(event, bytes) else encode(event))
            self.write((output.topic, output.key, output.decoded()) for output in outputs)

    def write(self, records):
        """Each is a topic, a key and a dictionary or None, as if the processor had published it."""
        received = [
            Received(topic, 0, next(self._offsets), key, value and to_json(value), None, 0)
            for topic, key, value in records
        ]
        self.model.apply(received, {}, caught_up=True)

    def read_again(self):
        """As after a topic was recreated. It stays not ready, and empty, until `waiting_for` is cleared."""
        self.waiting_for = "catching up"
        topic = FoundTopic(f"topic-{next(self._readings)}", 1, {"delete.retention.ms": "86400000"})
        self.model.begin(dict.fromkeys(self.model.topics, topic), {})
        self.write([])

    def listen(self):
        """Serves on a free loopback port until `close`, and returns the address."""
        if self._server is None:
            listener = listen("127.0.0.1", 0)
            self.url = f"http://127.0.0.1:{listener.getsockname()[1]}"
            self._server = self.service.http_server()
            self._thread = Thread(target=self._server.run, args=[[listener]], daemon=True)
            self._thread.start()
            wait_for(lambda: self._server.started, "the server to listen")
        return self.url

    def close(self):
        if self._server is not None:
            self._server.should_exit = True
            self._thread.join(10)
        self.model.database.close()
