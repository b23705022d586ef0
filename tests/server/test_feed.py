from threading import Event

from streamlineage.cli.decisions import Table
from streamlineage.kafka.topics import ensure_topics
from streamlineage.server.following.feed import Feed
from tests.support.waiting import wait_for


class Faulty(Table):
    def __init__(self):
        super().__init__("edges")
        self.hang, self.crash = Event(), Event()

    def apply(self, records, positions):
        if self.hang.is_set() and self.crash.wait(60):
            raise ZeroDivisionError


def test_a_stuck_or_dead_follower_is_unhealthy(lineage):
    ensure_topics(lineage.settings, [lineage.cluster.topic("edges")])
    consumer, stop = Faulty(), Event()
    feed = Feed(lineage.cluster, [consumer], 1, stop)
    feed.start()
    try:
        wait_for(lambda: feed.not_ready() is None, "the feed to catch up")
        consumer.hang.set()
        wait_for(lambda: "stuck" in (feed.unhealthy() or ""), "the stall to show")
        consumer.crash.set()
        wait_for(lambda: "has stopped" in (feed.unhealthy() or ""), "the failure to show")
        assert feed.not_ready() == feed.unhealthy()
    finally:
        stop.set()
        consumer.crash.set()
        feed.join()
