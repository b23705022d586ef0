import tomllib

import pytest

from streamlineage.graph.aliases import alias_setting, suggest_aliases
from tests.support.events import complete, dataset
from tests.support.installation import replayed


def suggested(*namespaces, more=()):
    reads = [complete("r", job=f"job{n}", inputs=[dataset("orders", space)]) for n, space in enumerate(namespaces)]
    topics = replayed([*reads, *more])
    return suggest_aliases(topics["datasets"].values(), topics["edges"].values())


def setting(suggestions, existing=None):
    return tomllib.loads(alias_setting(suggestions, existing or {}))["names"]["namespace_aliases"]


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("postgres://db:5432", "postgres://db.example.com:5432"),
        ("mysql://127.0.0.1:3306", "mysql://localhost:3306"),
        ("kafka://b:9092", "kafka://a:9092,b:9092"),
    ],
)
def test_two_spellings_of_an_address_are_joined(one, other):
    assert setting(suggested(one, other)) == {one: other}


@pytest.mark.parametrize(
    "namespaces",
    [
        ["postgres://dev-db:5432", "postgres://prod-db:5432"],
        ["postgres://db:5432", "postgres://db.staging.example.com:5432"],
        ["postgres://apollo", "postgres://zeus"],
        ["postgres://db:5432", "postgres://db:5433"],
        ["postgres://10.0.0.1", "postgres://10.0.0.12"],
        ["postgres://db", "postgres://db.eu.example.com", "postgres://db.us.example.com"],
    ],
)
def test_hosts_that_may_be_two_servers_are_only_comments(namespaces):
    found = suggested(*namespaces)
    assert {suggestion["confidence"] for suggestion in found} == {"possible"}
    assert setting(found) == {}


def test_buckets_other_engines_and_the_two_ends_of_a_copy_are_not_suggested():
    copy = complete("r", inputs=[dataset("orders", "pg://db")], outputs=[dataset("orders", "pg://db.example.com")])
    assert suggested("s3://lake", "s3://lake.old", "mysql://db", "postgres://db", more=[copy]) == []


def test_columns_that_differ_raise_a_doubt():
    inputs = [dataset("t", "pg://db", schema=["a"]), dataset("t", "pg://db.example.com", schema=["b"])]
    assert [found["reason"] for found in suggested(more=[complete("r", inputs=inputs)])] == ["their columns differ"]


def test_no_alias_points_at_another_and_a_name_stays_text():
    odd = 'pg://db.x.com."\x7f\n'
    aliases = setting(suggested("pg://db", "pg://db.x.com", odd), {"pg://10.0.0.1": "pg://db"})
    assert aliases == dict.fromkeys(["pg://10.0.0.1", "pg://db", "pg://db.x.com"], odd)
