import asyncio
import json
import sqlite3

import pytest

from streamlineage.errors import StreamlineageError
from streamlineage.notify import delivery
from streamlineage.notify.config import Receiver, Webhook, receiver_of
from streamlineage.notify.decider import Notification
from streamlineage.notify.formats import request_for, slack_message
from streamlineage.notify.store import KEPT_DAYS, KEPT_PER_WEBHOOK, NotifierStore
from streamlineage.records.times import now_micros
from tests.notify.deciding import Deciding
from tests.notify.receiver import HANG, LocalWebhook
from tests.support.events import complete, dataset, fail


def queue(store, *ids, to="main", now=None):
    store.save({}, {}, [Notification(id, [to], {"id": id}) for id in ids], now or now_micros())


def deliver_until(store, webhook, condition, **receiver):
    async def run():
        task = asyncio.create_task(delivery.deliver(Receiver("main", webhook.url, **receiver), store))
        async with asyncio.timeout(60):
            while not condition():
                assert not task.done(), task.exception()
                await asyncio.sleep(0.01)
        task.cancel()

    asyncio.run(run())


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(delivery, "FIRST_PAUSE_SECONDS", 0.01)


def test_errors_redirects_and_silence_are_retried_in_order(store, caplog):
    queue(store, "one", "two")
    with LocalWebhook(500, 307, HANG) as webhook:
        deliver_until(store, webhook, lambda: not store.waiting(), timeout_seconds=1)
    ids = [request.headers["webhook-id"] for request in webhook.requests]
    assert (ids[:4], ids[-1], ids == sorted(ids)) == (["one"] * 4, "two", True)
    assert {request.path for request in webhook.requests} == {"/hush-hush"}
    assert "redirects are not followed" in caplog.text
    assert "did not answer within 1 s" in caplog.text
    assert "hush-hush" not in caplog.text


def test_a_refused_body_is_kept_and_blocks_nothing(store):
    queue(store, "odd", "fine")
    with LocalWebhook(400) as webhook:
        deliver_until(store, webhook, lambda: store.waiting() == {"main": 1})
    assert webhook.taken == [{"id": "fine"}]
    assert store.next_for("main", now_micros() + delivery.SET_ASIDE_SECONDS * 1_000_000).id == "odd"


def test_pauses_double_up_to_a_limit(monkeypatch):
    monkeypatch.undo()
    assert 6.4 <= delivery.pause_after(4) <= 8
    assert 240 <= delivery.pause_after(10_000) <= 300
    assert (delivery.pause_after(1, 30), delivery.pause_after(1, 1e9)) == (30, 300)


def test_the_signature_is_that_of_standard_webhooks():
    """The example that its libraries are tested with."""
    webhook = Webhook(url="http://127.0.0.1/", format="signed", secret="whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw")
    receiver = receiver_of("main", webhook, {})
    _, headers = request_for(receiver, "msg_p5jXN8AQM9LWM0D4loKWxJek", b'{"test": 2432232314}', 1614265330)
    assert headers["webhook-signature"] == "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="


def test_names_stay_text_in_slack(store):
    name = "<!channel> @here &\nDownstream: none"
    notifier = Deciding(store)
    notifier.hear(0, complete("r1", 1, job=name, outputs=[dataset(name, schema=["id"])]))
    drop = dataset(name + "2", operation="DROP")
    notifier.hear(1, complete("r2", 2, job=name, outputs=[dataset(name, schema=[name]), drop]))
    notifier.hear(2, fail(name, 3, job=name, error=name))
    told = notifier.told(100)
    assert len({body["type"] for body in told}) == 4
    for body in told:
        sent = json.loads(request_for(Receiver("chat", "", "slack"), "id", json.dumps(body).encode(), 0)[0])
        assert sent == slack_message(body)
        assert "&lt;!channel&gt; @\u200bhere &amp; Downstream" in sent["text"]
        assert not any(markup in sent["text"] for markup in ("<", "@here", "\nDownstream: none"))
        assert sent["mrkdwn"] is False


def test_a_queue_is_bounded_in_length_and_age(store, caplog):
    queue(store, "old", to="other", now=1)
    queue(store, *map(str, range(KEPT_PER_WEBHOOK + 2)), now=2)
    assert store.waiting() == {"main": KEPT_PER_WEBHOOK, "other": 1}
    assert store.next_for("main", 2).id == "2"
    queue(store, now=KEPT_DAYS * 86_400_000_000 + 2)
    assert store.waiting() == {"main": KEPT_PER_WEBHOOK}
    assert [record.levelname for record in caplog.records] == ["ERROR", "ERROR"]


def test_a_save_that_fails_leaves_nothing_behind(store):
    with pytest.raises(StreamlineageError):
        store.save({}, {("baseline", b"key"): b"value"}, [Notification(object(), ["main"], {})], 0)
    assert list(store.entries()) == []


def test_a_newer_or_damaged_store_is_refused(tmp_path):
    with NotifierStore(tmp_path) as store:
        file = store.folder / "state.sqlite"
    connection = sqlite3.connect(file)
    connection.execute("PRAGMA user_version = 2")
    connection.close()
    with pytest.raises(StreamlineageError, match="has format 2"), NotifierStore(tmp_path):
        pass
    file.write_bytes(b"not a database" * 100)
    with pytest.raises(StreamlineageError, match="is damaged"), NotifierStore(tmp_path):
        pass
