import json
from types import UnionType
from typing import Union, get_args, get_origin

import pytest
from pydantic import BaseModel

from streamlineage.access.config import Role
from streamlineage.access.grants import UNRESTRICTED, grants_of
from streamlineage.access.redaction import may_know, redact
from streamlineage.graph.model import TOPICS, Graph
from streamlineage.processor.replay import Replay
from streamlineage.records.models import MODELS
from streamlineage.settings import Settings
from tests.access.worlds import RESTRICTED, ROLES, SECRET, TABLE, history
from tests.graph.test_pairs import graph_with, read, write
from tests.support.events import WAREHOUSE, at, complete, described, encode, fail
from tests.support.records import key, run_key

NEARLY_ALL = {"details": "*", "hide": "nothing-is-named-so"}


def published(events, **settings):
    replay = Replay(Settings(**settings), MODELS)
    for event in events:
        replay.apply(event if isinstance(event, bytes) else encode(event))
    changes = {b"%d" % number: json.loads(value) for number, (_, value) in enumerate(replay.changes)}
    return {topic: replay.records(topic) for topic in MODELS} | {"changes": changes}


def granted(grants):
    return grants_of(Role(**grants), Settings().names)


def seen_by(grants, records):
    role = granted(grants)
    return {
        topic: {key: seen for key, record in table.items() if (seen := redact(role, topic, record))}
        for topic, table in records.items()
    }


@pytest.fixture(scope="module")
def records():
    return published(history(secrets=True))


def paths_of_model(annotation, path=()):
    if get_origin(annotation) in (list, Union, UnionType):
        return {found for each in get_args(annotation) for found in paths_of_model(each, path)}
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        fields = annotation.model_fields.items()
        return {path}.union(*(paths_of_model(field.annotation, (*path, name)) for name, field in fields))
    return {path}


def paths_of(value, path=()):
    if isinstance(value, dict):
        return {path}.union(*(paths_of(part, (*path, name)) for name, part in value.items()))
    return {path}.union(*(paths_of(part, path) for part in value)) if isinstance(value, list) else {path}


def with_new_fields(value):
    if isinstance(value, dict):
        return {name: with_new_fields(part) for name, part in value.items()} | {"added_later": TABLE}
    return [with_new_fields(part) for part in value] if isinstance(value, list) else value


@pytest.mark.parametrize("topic", sorted(MODELS.keys() - {"dead-letters"}))
def test_every_field_of_the_models_has_been_decided_and_no_other_passes(records, topic):
    """A field that is added to a model fails this, until redaction.py and the worlds both have it."""
    role = granted(NEARLY_ALL)
    seen = [redact(role, topic, with_new_fields(record)) for record in records[topic].values()]
    if topic == "changes":
        # Its two states are of one model, and are redacted as parts of the other topics' records.
        states = {path[1:] for path in paths_of_model(MODELS[topic]) if path[:1] == ("after",)}
        assert {path[1:] for path in paths_of(seen) if path[:1] == ("after",)} == states
    else:
        assert paths_of(seen) == paths_of_model(MODELS[topic])
    assert seen == list(records[topic].values())


@pytest.mark.parametrize("role", RESTRICTED)
def test_redacted_records_fit_the_models_and_hold_no_secret(records, role):
    for topic, table in seen_by(ROLES[role], records).items():
        assert SECRET in json.dumps(list(records[topic].values()))
        assert SECRET not in json.dumps(list(table.values())).lower()
        assert bool(table) == (topic != "dead-letters")
        for record in table.values():
            MODELS[topic].model_validate(record)
        if topic == "changes":
            continue  # It has no tombstones.
        known = {key for key in records[topic] if may_know(granted(ROLES[role]), topic, key)}
        assert known >= table.keys()
        assert SECRET.encode() not in b"".join(known)


def test_total_grants_get_the_record_itself_and_an_unknown_topic_is_for_no_one_else(records):
    (letter, *_) = records["dead-letters"].values()
    assert redact(UNRESTRICTED, "dead-letters", letter) is letter
    assert redact(granted(NEARLY_ALL), "added-later", letter) is None
    assert not may_know(granted(NEARLY_ALL), "added-later", key("a", "b"))


def test_an_edge_is_a_detail_of_its_target():
    records = published([complete("r1", inputs=["a"], outputs=["b"])])

    def kinds(**grants):
        return sorted(edge["kind"] for edge in seen_by(grants, records)["edges"].values())

    assert kinds(exists="*") == kinds(exists="*", details="a") == []
    assert kinds(exists="*", details="load") == kinds(details=["a", "load"]) == ["read"]
    assert kinds(exists="*", details="b") == ["write"]
    assert kinds(details=["a", "b"]) == []


def test_a_rename_to_a_hidden_name_looks_like_a_drop():
    events = [complete("r1", 0, outputs=["a"]), complete("r2", 5, job="mv", outputs=[described("b", renamed_from="a")])]
    seen, graph = seen_by({"details": "*", "hide": "b"}, published(events)), Graph()
    for topic in TOPICS:
        for each in seen[topic].items():
            graph.apply(topic, *each)
    record = graph.record("a")
    assert (record["lifecycle"], record["dropped_at"], record["renamed_to"]) == ("dropped", at(5), None)
    assert graph.is_dropped("a")


def test_a_name_that_only_exists_is_not_joined_to_one_with_details():
    records = published([complete("r1", outputs=[described("a", links=[(WAREHOUSE, "b")])])])
    for sealed, links in ("a", 0), ("b", 0), ("c", 1):
        seen = seen_by({"details": "*", "hide_details": sealed}, records)
        assert len(seen["datasets"][key(WAREHOUSE, "a")]["aliases"]) == links


def test_a_name_that_a_rewrite_took_out_does_not_come_back_as_reported():
    names = {"job_rewrites": [{"pattern": r"\..*", "replacement": ""}]}
    records = published([complete("r1", job="load.pay")], names=names)
    assert records["runs"][run_key("r1")]["reported_job"] == "load.pay"
    assert seen_by({"details": "load"}, records)["runs"][run_key("r1")]["reported_job"] == "load"


def test_a_bare_word_passes_unless_the_run_names_it_or_text_is_hidden():
    records = published([fail("r1", error="pay is locked"), fail("r2", error="pay is locked", inputs=["hr.pay"])])

    def errors(**more):
        return [run["error"] for run in seen_by({"details": "*", "hide": "hr.*"} | more, records)["runs"].values()]

    assert errors() == ["pay is locked", "[hidden] is locked"]
    assert errors(hide_text=True) == [None, None]


def test_pairs_that_list_only_hidden_reads_join_the_write_to_no_other():
    edges = [read("a", "run"), read("h", "run"), write("x", run="h", sql="h"), write("y", run="a")]
    role = granted({"details": "*", "hide": "h"})
    seen = [shown for edge in edges if (shown := redact(role, "edges", edge))]
    assert '"h"' not in json.dumps(seen)
    assert [each.name for each in graph_with(*seen).downstream("a")] == ["job", "y"]
