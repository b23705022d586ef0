"""A real Keycloak signs people in on the page, and programs in at the API, of a real `serve`."""

import json
import time
import uuid

import httpx
from joserfc import jws, jwt
from joserfc.jwk import RSAKey
from openlineage.client import OpenLineageClient
from openlineage.client.event_v2 import InputDataset, Job, OutputDataset, Run, RunEvent, RunState
from playwright.sync_api import expect

from streamlineage.server.signin.provider import LEEWAY_SECONDS
from tests.e2e.keycloak import AUDIENCE, PASSWORD, SECRET, running_keycloak
from tests.support.browser import running_chromium
from tests.support.events import PRODUCER, at
from tests.support.waiting import wait_for

SETTINGS = """
[roles.analyst]
details = "*"
hide = "hr.*"
[roles.engine]
push = true
[oidc]
issuer = "{issuer}"
audience = "{audience}"
client_id = "page"
groups = {{ analysts = "analyst", engines = "engine" }}
"""
HUNDREDS = [f"a team with a long name, number {number}" for number in range(300)]


def test_people_and_programs_sign_in(lineage, tmp_path):
    expect.set_options(timeout=60_000)
    with running_keycloak(tmp_path) as keycloak:
        (tmp_path / "serve.toml").write_text(SETTINGS.format(issuer=keycloak.issuer, audience=AUDIENCE))
        lineage.worker().ready()
        lineage.environment["STREAMLINEAGE_OIDC_CLIENT_SECRET"] = SECRET
        serve = lineage.server("serve", "serve", "--config", "serve.toml", "--log-level", "debug").ready()
        url, many = f"http://127.0.0.1:{serve.port}/", [*HUNDREDS, "analysts"]
        programs = {"airflow": ["engines"], "reports": many, "stranger": ["analysts"]}
        keycloak.make_realm(url, {"ana": many, "bo": HUNDREDS[:1]}, programs)

        def ask(token):
            return httpx.get(f"{url}api/v1/search", headers={"Authorization": f"Bearer {token}"}, timeout=30)

        def refusal(token):
            return (reply := ask(token)).status_code, reply.json().get("detail")

        keycloak.admin("/company", {"accessTokenLifespan": 1}, "PUT")
        brief, expires_at = keycloak.token("reports"), time.time() + 2 + LEEWAY_SECONDS
        assert ask(brief).is_success
        keycloak.admin("/company", {"accessTokenLifespan": 600}, "PUT")

        auth = {"type": "oauth2", "clientId": "airflow", "clientSecret": SECRET, "tokenEndpoint": keycloak.token_url}
        sides = {"inputs": [InputDataset("db://wh", "hr.pay")], "outputs": [OutputDataset("db://wh", "shop.orders")]}
        facts = {"run": Run(str(uuid.uuid4())), "job": Job("sched", "load"), **sides}
        client = OpenLineageClient(config={"transport": {"type": "http", "url": url, "auth": auth}})
        client.emit(RunEvent(eventType=RunState.COMPLETE, eventTime=at(0), producer=PRODUCER, **facts))
        token = keycloak.token("reports")
        wait_for(lambda: "shop.orders" in ask(token).text, "the pushed event")
        assert (len(token) > 15_000, "hr.pay" in ask(token).text) == (True, False)
        assert refusal(keycloak.token("airflow"))[0] == 403
        assert refusal(keycloak.token("stranger")) == (401, "the token is for another audience")
        real = jws.extract_compact(token.encode())
        forged = jwt.encode(real.headers(), json.loads(real.payload), RSAKey.generate_key(2048))
        assert refusal(forged) == (401, "the token was not signed by this server's provider")

        with running_chromium() as browser:
            for name, shown in ("bo", "none of their groups has a role"), ("ana", "shop.orders"):
                page = browser.new_page()
                page.goto(f"{url}#/search?q=orders")
                page.get_by_role("button", name="Sign in with your account").click()
                page.locator("#username").fill(name)
                page.locator("#password").fill(PASSWORD)
                page.keyboard.press("Enter")
                expect(page.locator("main")).to_contain_text(shown)
                assert page.url == f"{url}#/search?q=orders"
            expect(page.locator("header.top")).to_contain_text("ana@example.com")

        time.sleep(max(0, expires_at - time.time()))
        assert refusal(brief) == (401, "the token has expired: get a new one")
        keycloak.replace_signing_key()
        assert ask(keycloak.token("reports")).is_success
        assert refusal(token) == (401, "the token was not signed by this server's provider")

    audit = (serve.state_dir / "serve" / "audit.jsonl").read_text()
    told = {(entry.get("user"), entry["outcome"]) for entry in map(json.loads, audit.splitlines())}
    assert {("ana@example.com", "signed-in"), ("ana@example.com", "read"), ("bo@example.com", "refused")} <= told
    assert ("service-account-reports", "read") in told
    assert not [secret for secret in (SECRET, PASSWORD, "eyJ") if secret in audit + serve.log]
