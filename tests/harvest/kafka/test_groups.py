"""Topics and consumer groups, over several rounds."""

import random

import orjson
import pytest

from streamlineage.harvest.kafka.group_names import job_of_group
from streamlineage.harvest.kafka.lineage import Choice
from streamlineage.harvest.plan import DAY
from streamlineage.reading.events import UNSEEN_WRITES
from streamlineage.records.times import format_time
from tests.decisions.conftest import clock, command  # noqa: F401
from tests.harvest.kafka.rounds import Rounds, group
from tests.support.carrying import backup_of, rebuilt
from tests.support.installation import replayed
from tests.support.memory import InMemory

TOPICS = {"orders", "carts"}
UUID = "3f2b8c1e-9d4a-4b6f-8a21-7c5e0d9f1a33"


@pytest.mark.parametrize(
    ("group_id", "job"),
    [
        *((f"billing{end}", "billing") for end in (f"-{UUID}", f".{UUID.upper()}", "_9f86d081", "-1767225600123")),
        *((f"billing-{end}", "billing") for end in ("7d9c6b5f4d-x7k2p", "Xk2fL9q8Za", f"1767225600-{UUID}")),
        *((name, name) for name in ("billing-v2", "billing-17", "etl-20260105", "s3-to-ec2", "feed-decade", "a-k8s")),
        *((name, None) for name in ("console-consumer-4711", UUID, f"anonymous.{UUID}", "spark-kafka-source-1-driver")),
    ],
)
def test_the_job_of_a_group(group_id, job):
    assert job_of_group(group_id) == job


def test_internal_topics_and_our_own_are_left_out():
    ours = {"lineage.edges", "lineage.by-job-2", "other.runs", "changelog__other.processor--other.by-job--default"}
    internal = {"__consumer_offsets", "_schemas", "connect-offsets", "docker-connect-status", "mm2-status.a.internal"}
    internal |= {"a.heartbeats", "gone-KSTREAM-AGGREGATE-STATE-STORE-0000000003-changelog"}
    theirs = {"lineage.raw", "_landing", "order-status", "billing.internal", "price-changelog"}
    rounds = Rounds().harvest(ours | internal | theirs, [group("watcher", assigned=["lineage.edges"])])
    assert (rounds.topics(), rounds.graph["jobs"]) == (theirs, {})
    lookalikes = {"heartbeats", "stripe-connect-status"}
    assert Rounds().harvest(lookalikes, [group("payouts", stripe_connect_status=1)]).topics() == lookalikes


def test_a_group_is_a_declared_reader_until_its_offsets_move():
    rounds = Rounds().harvest(TOPICS, [group("billing", orders=5, carts=5)])
    assert rounds.reads() == {("billing", "orders"): False, ("billing", "carts"): False}
    assert not rounds.harvest(TOPICS, [group("billing", orders=5, carts=5)]).plan.changes
    rounds.harvest(TOPICS, [group("billing", orders=6, carts=5), group("new", carts=1), group("waiting", carts=0)])
    first = format_time(rounds.now)
    assert {key for key, is_seen in rounds.reads().items() if is_seen} == {("billing", "orders"), ("new", "carts")}

    rounds.harvest(TOPICS, [group("billing", orders=6, carts=9)])
    times = {key: edge["observed"]["event_time"] for key, edge in rounds.edges("read").items()}
    assert times == {("billing", "orders"): first, ("billing", "carts"): format_time(rounds.now)}
    assert (rounds.job("billing")["gaps"], rounds.job("new")["retired"]) == ([UNSEEN_WRITES], True)
    assert not rounds.edges("write")

    # Its members hold only one topic now, though Kafka still has the other's offsets.
    assert rounds.harvest(TOPICS, [group("billing", ["carts"], orders=6, carts=10)]).reads() == {
        ("billing", "carts"): True
    }
    assert rounds.harvest(TOPICS, [group("billing", orders=6, carts=10)]).reads().keys() == {("billing", "carts")}
    assert len(rounds.graph["runs"]) == 3
    events = rounds.events * 2
    random.Random(1).shuffle(events)
    assert replayed(events) == rounds.graph
    (live := InMemory()).process(events)
    assert replayed(backup_of(live, all_runs=True)) == rebuilt(live, [])[0].graph() == rounds.graph


def test_an_idle_group_goes_and_comes_back_when_it_moves():
    quiet = [group("monthly", orders=5), group("patient", ["carts"]), group("dead", abandoned=["orders"], orders=1)]
    rounds = Rounds().harvest(TOPICS, quiet)
    assert rounds.harvest(TOPICS, quiet, later=29 * DAY).reads().keys() == {("monthly", "orders"), ("patient", "carts")}
    assert rounds.harvest(TOPICS, quiet, later=2 * DAY).reads().keys() == {("patient", "carts")}
    assert rounds.harvest(TOPICS, [group("dead", abandoned=["orders"], orders=2)]).reads() == {("dead", "orders"): True}


def test_groups_that_differ_by_a_random_end_are_one_job_and_one_that_expires_is_no_read():
    first, second = group(f"cache-{UUID}", orders=5), group("cache-9f86d081", carts=5, orders=7)
    rounds = Rounds().harvest(TOPICS, [first, second, group("console-consumer-1", ["orders"])])
    assert rounds.harvest(TOPICS, [second]).reads() == {("cache", "orders"): False, ("cache", "carts"): False}
    assert rounds.harvest(TOPICS, [second, group("cache-a1b2c3", orders=7)]).reads()["cache", "orders"]


def test_kafka_streams_is_known_by_its_internal_topics_and_not_by_a_prefix():
    internal = {"shop-eu-totals-changelog", "shop-eu-by-user-repartition"}
    lookalikes = {"shop-price-changelog", "shop-eu-totals"}
    groups = [group("shop-eu", orders=1, shop_eu_by_user_repartition=1), group("shop", shop_price_changelog=1)]
    rounds = Rounds().harvest(TOPICS | internal | lookalikes, groups)
    assert rounds.topics() == TOPICS | lookalikes
    assert rounds.reads().keys() == {("shop-eu", "orders"), ("shop", "shop-price-changelog")}
    assert [rounds.job(name)["type"] for name in ("shop-eu", "shop")] == ["STREAMS_APPLICATION", "CONSUMER_GROUP"]


def test_patterns_choose_by_whole_names():
    rounds = Rounds(topics=Choice(exclude=["cart?"]), groups=Choice(["b*", "cache"], ["beta"]))
    groups = [group(name, orders=1, carts=1) for name in ("billing", "beta", "cache-9f86d081", "cache-two")]
    assert rounds.harvest(TOPICS, groups).reads().keys() == {("billing", "orders"), ("cache", "orders")}


def test_answers_count_a_group_that_moves_and_say_that_its_writes_are_unseen(command, clock, tmp_path):  # noqa: F811
    rounds = Rounds()
    for at in 1, 2:
        rounds.harvest(TOPICS, [group("billing", orders=at), group("stalled", carts=1)])
    (tmp_path / "events.jsonl").write_bytes(b"\n".join(map(orjson.dumps, rounds.events)))
    clock.now = format_time(rounds.now + DAY)

    def ask(*question):
        done = command(*question, "--from", "events.jsonl", "--format", "json")
        answer = orjson.loads(done.stdout)
        return answer["rows"], {spot["kind"]: spot["names"] for spot in answer["blind_spots"]}

    [row], spots = ask("unused")
    assert (row["name"], row["declared_readers"]) == ("carts", ["kafka-groups://kafka:9092/stalled"])
    assert "job_gaps" not in spots
    assert ask("impact", "orders")[1]["job_gaps"] == [f"kafka-groups://kafka:9092/billing ({UNSEEN_WRITES})"]
