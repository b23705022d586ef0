"""OpenID Connect, against a stand-in provider that signs what a real one never would."""

import json
import socket
import ssl
import time
from base64 import urlsafe_b64encode
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import parse_qsl, urlsplit

import httpx
import pytest
import trustme
from joserfc import jwt
from joserfc.jwk import OctKey
from pydantic import ValidationError

from streamlineage.access.config import OpenIdConnect
from streamlineage.access.keys import hash_of
from streamlineage.access.principals import principal_in
from streamlineage.server.signin import provider as provider_module
from streamlineage.server.signin.provider import Provider, ProviderUnavailableError
from streamlineage.settings import Settings
from tests.access.test_guard import audited
from tests.support.events import complete
from tests.support.provider import PAGE, SECRET, StandInProvider, signing_key
from tests.support.serving import Served

EVENTS = [complete("r1", job="shop.load", inputs=["hr.pay", "crm.people"], outputs=["shop.orders"])]
ROLES = {
    "analyst": {"details": ["*"], "hide": ["hr.*", "crm.*"]},
    "hr": {"details": ["hr.*"]},
    "engine": {"push": True},
}
GROUPS = {"analysts": "analyst", "People Team": "hr", "engines": "engine"}
HUNDREDS = [f"CN=Group {number},OU=Groups,OU=Europe,DC=corp,DC=example,DC=com" for number in range(600)]
BACK = "http://localhost/"


def access(provider, **oidc):
    keys = {"bi": {"role": "hr", "hash": hash_of("slk_bi")}}
    return {"roles": ROLES, "keys": keys, "oidc": provider.settings(**{"groups": GROUPS} | oidc)}


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sign-in")
    with StandInProvider() as provider, Served(folder, EVENTS, **access(provider)) as served:
        served.audit, served.provider = folder / "audit.jsonl", provider
        yield served


@pytest.fixture
def served(shared, monkeypatch):
    monkeypatch.setattr(provider_module, "_FETCH_EVERY_SECONDS", 0)
    shared.audit.unlink(missing_ok=True)
    yield shared
    shared.service.admit_by(shared.settings)


@pytest.fixture
def provider(served, monkeypatch):
    for name in "person", "userinfo", "is_down":
        monkeypatch.setattr(served.provider, name, getattr(served.provider, name))
    return served.provider


def seen(served, token):
    """The datasets that a token's holder finds, or the status of the refusal."""
    reply = served.get("search", token, type="dataset")
    return {each["name"] for each in reply.json()["items"]} if reply.is_success else reply.status_code


def sign_in(served, **changed):
    """Does what the page does."""
    attempt = served.get("sign-in", redirect_uri=BACK).json()
    answer = dict(parse_qsl(urlsplit(httpx.get(attempt["url"]).headers["location"]).query))
    assert answer["state"] == attempt["state"]
    return served.client.post("/api/v1/sign-in", json=attempt | {"code": answer["code"]} | changed)


@pytest.mark.parametrize(
    ("groups", "names"),
    [
        (["analysts"], {"shop.orders"}),
        ("People Team", {"hr.pay"}),
        ([*HUNDREDS, 7, {"a": 1}, "People Team"], {"hr.pay"}),
        (["analysts", "People Team", "engines"], {"shop.orders", "hr.pay"}),
        ("former analysts", 403),
        (["Analysts"], 403),
        (["engines"], 403),
        ({"analysts": True}, 403),
        (None, 403),
    ],
    ids=lambda value: str(sorted(value) if isinstance(value, set) else value)[:30],
)
def test_a_token_shows_what_any_role_of_its_groups_shows(served, provider, groups, names):
    assert seen(served, provider.token(groups=groups)) == names


def test_keys_keep_working_and_the_audit_log_names_the_person_and_no_token(served, provider):
    token = provider.token(email="ana@example.com", groups=["analysts", "People Team"])
    assert seen(served, "slk_bi") == {"hr.pay"}
    served.get("search", token, q=token)
    refusal = served.get("search", provider.token(sub="u-2", _claim_names={"groups": "src1"}))
    assert "u-2 may not read: the provider left the groups out" in refusal.json()["detail"]
    assert "user" not in audited(served)[0]
    assert [[each[name] for name in ("key", "user", "subject", "role", "asked")] for each in audited(served)[1:]] == [
        [None, "ana@example.com", "u-1", "analyst,hr", {"q": "[key]"}],
        [None, "u-2", "u-2", None, {}],
    ]
    assert served.get("me", token).json()["user"] == "ana@example.com"
    assert served.get("me").json()["offers_sign_in"]


def test_only_a_current_token_of_the_provider_for_this_audience_is_taken(served, provider):
    def token(**changed):
        return provider.token(groups="analysts", **changed)

    def encoded(part):
        return urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=")

    now, own, (header, payload, signature) = time.time(), provider.keys[-1], token().split(".")
    claims = jwt.decode(token(), own).claims
    public_as_secret = OctKey.import_key(own.as_dict(private=False)["n"])
    refused = {
        token(exp=now - 60): "has expired",
        token(exp=None): "wrong exp",
        token(exp="never"): "wrong exp",
        token(nbf=now + 600): "wrong nbf",
        token(aud=PAGE): "another audience",
        token(aud=["other", "lineage-api-2"]): "another audience",
        token(aud=None): "another audience",
        token(iss=f"{provider.url}/other"): "another issuer",
        token(key=signing_key(own.kid)): "not signed by",
        f"{header}.{encoded(claims | {'groups': 'People Team'})}.{signature}": "not signed by",
        f"{encoded({'alg': 'none', 'kid': own.kid})}.{payload}.": "not a JWT",
        jwt.encode({"alg": "HS256", "kid": own.kid}, claims, public_as_secret): "not a JWT",
        f"{encoded(['alg'])}.{payload}.{signature}": "not a JWT",
        "not.a.token": "not a JWT",
        f"sls_{token()}": "session has ended",
    }
    for text, problem in refused.items():
        reply = served.get("search", text)
        assert (reply.status_code, problem in reply.json()["detail"]) == (401, True), (problem, reply.text)
    assert audited(served, "role", "outcome") == [(None, "refused")] * len(refused)
    assert seen(served, token(aud=["other", "lineage-api"])) == {"shop.orders"}


def test_a_token_that_was_taken_still_expires(served, provider, monkeypatch):
    token = provider.token(groups="analysts", exp=time.time() - 10)
    assert seen(served, token) == {"shop.orders"}
    monkeypatch.setattr(provider_module, "LEEWAY_SECONDS", 0)
    assert seen(served, token) == 401


def test_a_new_signing_key_is_taken_at_once_and_an_outage_refuses_no_token_for_good(served, provider):
    old = provider.token(groups="analysts")
    assert seen(served, old) == {"shop.orders"}
    provider.keys, provider.is_down = [signing_key()], True
    new = provider.token(groups=["analysts", "engines"])
    assert (seen(served, old), seen(served, "slk_bi"), seen(served, new)) == ({"shop.orders"}, {"hr.pay"}, 503)
    pushed = served.client.post("/api/v1/lineage", content="{}", headers={"Authorization": f"Bearer {new}"})
    assert (pushed.status_code, pushed.headers["Retry-After"]) == (503, "1")
    provider.is_down = False
    assert (seen(served, new), seen(served, old)) == ({"shop.orders"}, 401)


@pytest.mark.slow
def test_forged_tokens_share_fetches_and_a_large_token_may_come_in_pieces(served, provider, monkeypatch):
    monkeypatch.setattr(provider_module, "_FETCH_EVERY_SECONDS", 0.3)
    url, forged = served.listen(), {"Authorization": f"Bearer {provider.token(signing_key())}"}
    provider.asked.clear()
    began = time.monotonic()
    with ThreadPoolExecutor(20) as pool, httpx.Client() as client:
        assert set(pool.map(lambda _: client.get(f"{url}/api/v1/me", headers=forged).status_code, range(20))) == {401}
    assert 1 <= provider.asked.count(("GET", "/keys")) <= 1 + (time.monotonic() - began) / 0.3
    token = provider.token(groups=[*HUNDREDS, "analysts"])
    with socket.create_connection(("127.0.0.1", urlsplit(url).port)) as connection:
        connection.sendall(f"GET /api/v1/search HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {token}".encode())
        time.sleep(0.2)
        connection.sendall(b"\r\n\r\n")
        assert (len(token) > 40_000, connection.recv(12)) == (True, b"HTTP/1.1 200")


def test_a_session_is_small_and_follows_the_settings(served, provider):
    provider.person = provider.person | {"groups": [*HUNDREDS, "analysts"]}
    reply = sign_in(served)
    session = reply.json()["session"]
    assert (len(session) < 400, reply.headers["Cache-Control"], dict(reply.cookies)) == (True, "no-store", {})
    assert seen(served, session) == {"shop.orders"}
    assert audited(served, "user", "outcome") == [("ana@example.com", "signed-in"), ("ana@example.com", "read")]
    assert seen(served, session[:-4] + "AAAA") == 401
    for changed, expected in [
        ({"groups": {"analysts": "hr"}}, {"hr.pay"}),
        ({"groups": {}}, 403),
        ({"session_secret": "s" * 32}, 401),
        ({"client_id": "other"}, 401),
    ]:
        served.service.admit_by(Settings(**access(provider, **changed)))
        assert seen(served, session) == expected
    served.service.admit_by(Settings(**access(provider, session_length="0.001s")))
    session = sign_in(served).json()["session"]
    time.sleep(0.002)
    assert seen(served, session) == 401


def test_a_sign_in_needs_its_own_verifier_and_nonce_and_a_role(served, provider):
    def refusal(**changed):
        reply = sign_in(served, **changed)
        return reply.status_code, reply.json()["detail"]

    assert refusal(verifier="v" * 43) == (401, "the provider refused the sign-in: invalid_grant")
    assert refusal(nonce="other") == (401, "the provider's ID token is not of this sign-in")
    assert (refusal(nonce="")[0], refusal(code="c" * 20_000)[0]) == (422, 413)
    provider.person = {"email": "bo@example.com", "groups": "analysts", "aud": "other"}
    assert refusal() == (401, "the token is for another audience")
    provider.person = {"email": "bo@example.com"}
    assert refusal() == (403, "bo@example.com may not read: none of their groups has a role here")
    provider.userinfo = {"groups": "analysts", "sub": "someone else"}
    assert refusal()[0] == 403
    provider.userinfo = {"groups": "analysts"}
    assert sign_in(served).is_success
    served.service.admit_by(Settings(**access(provider, client_secret=f"{SECRET}-typo")))
    assert refusal() == (401, "the provider refused the sign-in: invalid_client")
    assert SECRET not in served.audit.read_text()


@pytest.mark.parametrize(
    ("claim", "claims", "groups"),
    [
        ("realm_access.roles", {"realm_access": {"roles": ["a"]}}, {"a"}),
        ("https://example.com/groups", {"https://example.com/groups": ["a"]}, {"a"}),
        ("resource_access.my.app.roles", {"resource_access": {"my.app": {"roles": "a"}}}, {"a"}),
        (["groups", "scope"], {"groups": "a b", "scope": "c d"}, {"a b", "c", "d"}),
        ("realm_access.roles", {"realm_access": "roles"}, set()),
    ],
)
def test_where_groups_are_found(claim, claims, groups):
    oidc = OpenIdConnect(issuer="https://example.com", audience="a", groups_claim=claim)
    assert principal_in(claims | {"exp": 0}, oidc).groups == groups


def test_a_provider_must_be_trusted_and_be_the_issuer(tmp_path):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(ca_file := tmp_path / "ca.pem")
    with StandInProvider(tls) as secure:
        assert Provider(OpenIdConnect(**secure.settings(ca_file=ca_file))).fetch().keys
        for changed, problem in (
            ({}, "certificate verify failed"),
            ({"ca_file": ca_file, "issuer": f"{secure.url}/"}, "exactly that"),
        ):
            with pytest.raises(ProviderUnavailableError, match=problem):
                Provider(OpenIdConnect(**secure.settings(**changed))).fetch()


@pytest.mark.parametrize(
    ("changed", "problem"),
    [
        ({"issuer": "http://login.example.com"}, "begins with https://"),
        ({"issuer": f"https://a:{SECRET}@login.example.com"}, "begins with https://"),
        ({"audience": []}, "at least 1"),
        ({"groups": {"admins": "absent"}}, "the group admins has the role absent"),
        ({"session_secret": SECRET}, "at least 32"),
    ],
)
def test_a_mistake_in_the_settings_is_named_without_a_secret(changed, problem):
    with pytest.raises(ValidationError, match=problem) as caught:
        Settings(oidc={"issuer": "https://login.example.com", "audience": "a", "client_secret": SECRET} | changed)
    assert SECRET not in str(caught.value)
