"""After the tombstones of a dropped dataset and a retired job, every role is answered as if they had never been."""

import pytest

from streamlineage.access.keys import hash_of
from tests.rules.driving import Driver
from tests.rules.test_forgetting import temporary
from tests.support.events import complete, retirement
from tests.support.serving import Served

ACCESS = {
    "roles": {"all": {"details": "*"}, "some": {"details": "*", "hide": "*next*"}},
    "keys": {name: {"role": name, "hash": hash_of(name)} for name in ("all", "some")},
}
QUESTIONS = [
    ("search", {"q": "tmp", "include_dropped": True}),
    ("search", {"q": "once"}),
    ("lineage", {"name": "tmp"}),
    ("lineage", {"name": "once"}),
    ("export", {"format": "prov"}),
    ("export", {"format": "dcat"}),
]


def records(outputs):
    return [(output.topic, output.key, output.decoded()) for output in outputs if output.topic != "runs"]


def answers(served, role):
    replies = [served.get(route, role, **parameters) for route, parameters in QUESTIONS]
    return [(reply.status_code, reply.text) for reply in replies]


@pytest.mark.parametrize("role", ["all", "some"])
def test_a_tombstone_leaves_no_trace(tmp_path, role):
    driver = Driver(*temporary(), complete("r", 1, job="once", inputs=["tmp"]), retirement(3, job="once"))
    with Served(tmp_path / "old", **ACCESS) as served, Served(tmp_path / "new", **ACCESS) as fresh:
        served.write(records(driver.log))
        before = answers(served, role)
        assert {status for status, _ in before} == {200}
        served.write(records(driver.outlast_retention()))
        latest = {(topic, key): value for topic, key, value in records(driver.log)}
        fresh.write((*place, value) for place, value in latest.items() if value)
        after = answers(served, role)
        assert after == answers(fresh, role)
        assert [status for status, _ in after] == [200, 200, 404, 404, 200, 200]
        assert all(old != new for old, new in zip(before, after, strict=True))
