"""schemathesis over the whole OpenAPI schema. `make fuzz` runs it for longer, by FUZZ_EXAMPLES and FUZZ_SEED."""

import os
import random
from collections import Counter

import pytest
import requests
import schemathesis
from hypothesis import HealthCheck, Phase, given, seed, settings
from schemathesis import GenerationMode
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import (
    content_type_conformance,
    response_schema_conformance,
    status_code_conformance,
)

from streamlineage.kafka.sender import AsyncSender
from streamlineage.server.api.common import cursor_of
from tests.access.worlds import ACCESS, JOB, TABLE, history
from tests.support.events import SCHEDULER, WAREHOUSE, complete
from tests.support.serving import Served

pytestmark = pytest.mark.slow

EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", 2))
SEED = int(os.environ.get("FUZZ_SEED", 1))
MODES = list(GenerationMode) if EXAMPLES > 10 else [GenerationMode.POSITIVE]
"""A generator of invalid requests takes seconds to build."""
CHECKS = [not_a_server_error, status_code_conformance, content_type_conformance, response_schema_conformance]
ODD_NAME = "ü/ß:\u202e\U0001f600 %2F?&#"
ODD = ["", " ", "\0", "a\0b", "\ufeff", "İ", "%", "[", "*", "x" * 5000, "-1", "9" * 30, "9" * 5000, "1e999", "nan", "٣"]
LENGTHS = ["0", "1ms", "30d", "36500d", "36501d", "9" * 400 + "w", "٣d"]
PLACES = [0, -1, 10**30, "", "AA==", "/w==", [], ["job", "", ""], [0, "", 0, 0], [10**30, "\0", -1, 0], {}]
NAMES = ["shop.orders", "shop.kpi", "shop.old", "shop.new", "shop.load", "crm.people", TABLE, JOB, ODD_NAME]
REAL = {
    "name": NAMES,
    "job": [*NAMES, "shop.*"],
    "q": ["shop", "email", "ü"],
    "namespace": [WAREHOUSE, SCHEDULER],
    "column": ["email", "total", "*"],
    "run_id": ["r1", "r2", "m1", "urn:uuid:" + "0" * 32],
    "tag": ["pii", "pii=true", "="],
    "method": ["manifest"],
    "at": ["0001-01-01T00:00Z", "9999-12-31T23:59:59.999999Z", "0001-01-01T00:00+23:00", "2026-01-05T10:03Z", *LENGTHS],
    "cursor": [cursor_of(place) for place in PLACES],
    **dict.fromkeys(("for", "active_within", "dormant_for"), LENGTHS),
}
"""Random text seldom names anything, and would get no further than a 404."""
PLAIN = {"name": "shop.orders", "job": "shop.load", "run_id": "r1", "format": "prov", "since": "3650d"}
BRANCH = {"dialect": "postgres", "tables": [{"name": [WAREHOUSE, "shop.orders"], "is_whole": True}]}


@pytest.fixture
def served(tmp_path, monkeypatch):
    async def acknowledge(_, records):
        return [None] * len(records)

    monkeypatch.setattr(AsyncSender, "send", acknowledge)
    events = [*history(secrets=True), complete("r", inputs=[ODD_NAME], outputs=["shop.kpi"], job=ODD_NAME)]
    with Served(tmp_path, events, **ACCESS) as served:
        served.service.streams.closing.set()  # A stream of changes then ends after its first event.
        yield served


def plain_request(operation):
    if operation.path.endswith("check"):
        return {"body": BRANCH, "query": {}}
    if operation.body:
        return {"body": [complete("r")] if operation.path.endswith("batch") else complete("r"), "query": {}}
    query = {each.name: PLAIN.get(each.name) or values_of(each)[0] for each in operation.query if each.is_required}
    return {"query": query | ({"name": "shop.load"} if operation.path.endswith("/job") else {})}


def values_of(parameter):
    schema = parameter.definition["schema"]
    forms = [schema, schema.get("items", {}), *schema.get("anyOf", ())]
    values = [value for form in forms for value in form.get("enum", ())]
    values += [int(form[bound]) for form in forms for bound in ("minimum", "maximum") if bound in form]
    return values or REAL.get(parameter.name) or ["true", "false"]


def chosen_queries(operation, plain):
    """One parameter at a time gets a real or an odd value, and then several get real ones."""
    dice, real = random.Random(SEED), {each.name: values_of(each) for each in operation.query}
    single = [{name: value} for name, values in real.items() for value in (*values, *ODD)]
    for change in dice.sample(single, min(len(single), 3 * EXAMPLES)):
        yield plain | change
    for _ in range(EXAMPLES if real else 0):
        yield plain | {name: dice.choice(values) for name, values in real.items() if dice.random() < 0.3}


def fuzz(operation, session):
    statuses, plain = Counter(), plain_request(operation)
    roles = ["engine"] if "/lineage" in operation.path and operation.body else ["admin", "denying", "admin", "listing"]

    def ask(case, role=None):
        key = {"Authorization": f"Bearer slk_{role or roles[statuses.total() % len(roles)]}"}
        status = case.call_and_validate(session=session, headers=key, checks=CHECKS).status_code
        statuses[status] += 1
        return status

    assert ask(operation.Case(**plain)) == 200, operation.label
    assert ask(operation.Case(**plain), "unknown") == 401, operation.label
    for query in chosen_queries(operation, plain["query"]):
        ask(operation.Case(**plain | {"query": query}))
    patient = {"deadline": None, "suppress_health_check": list(HealthCheck), "phases": [Phase.generate]}
    for mode in MODES if operation.query or operation.body else ():

        @seed(SEED)
        @settings(max_examples=EXAMPLES, database=None, **patient)
        @given(operation.as_strategy(mode))
        def ask_generated(case):
            ask(case)

        ask_generated()
    return statuses


def test_no_request_gets_a_500_or_a_reply_that_breaks_the_schema(served):
    schema, failures = schemathesis.openapi.from_url(f"{served.listen()}/openapi.json"), []
    with requests.Session() as session:
        for operation in (each.ok() for each in schema.get_all_operations()):
            try:
                print(operation.label, dict(sorted(fuzz(operation, session).items())))
            except (Exception, BaseExceptionGroup) as failure:
                failures.append(failure)
    if failures:
        raise BaseExceptionGroup("schemathesis found failures", failures)
