from threading import Event

from streamlineage.kafka.topics import ensure_topics
from streamlineage.server.following.feed import Feed
from tests.support.waiting import wait_for


class Faulty:
    topics = ("edges",)

    def __init__(self):
        self.hang, self.crash = Event(), Event()

    def begin(self, topics, ends):
        return {}

    def apply(self, records, positions, caught_up):
        if self.hang.is_set() and self.crash.wait(60):
            raise ZeroDivisionError
        return caught_up

    def mark_current(self, seconds):
        pass


def test_a_stuck_or_dead_follower_is_unhealthy(lineage):
    ensure_topics(lineage.settings, [lineage.cluster.topic("edges")])
    consumer, stop = Faulty(), Event()
    feed = Feed(lineage.cluster, consumer, 1, stop)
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
