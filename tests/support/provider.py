"""A stand-in for an OpenID Connect provider, which signs whatever a test asks. `make e2e` uses Keycloak."""

import hashlib
import secrets
import time
from base64 import b64encode, urlsafe_b64encode
from urllib.parse import parse_qsl, urlencode

from joserfc import jwt
from joserfc.jwk import RSAKey

from tests.support.json_server import JsonServer

AUDIENCE, PAGE, ENGINE, SECRET = "lineage-api", "lineage-page", "engine", "hush-hush"


def signing_key(kid=None):
    return RSAKey.generate_key(2048, {"kid": kid or secrets.token_hex(4)})


class StandInProvider(JsonServer):
    def __init__(self, tls=None):
        super().__init__(tls)
        self.keys = [signing_key()]
        """Those that it publishes. The last one signs."""
        self.person = {"email": "ana@example.com", "groups": ["analysts"]}
        """The claims of whoever comes to sign in. With None, they cancel."""
        self.userinfo, self.seconds, self._codes = {}, 300, {}

    def settings(self, **more):
        return {"issuer": self.url, "audience": AUDIENCE, "client_id": PAGE, "client_secret": SECRET} | more

    def token(self, key=None, **claims):
        """A claim that is None is left out."""
        key, now = key or self.keys[-1], int(time.time())
        claims = {"iss": self.url, "aud": AUDIENCE, "sub": "u-1", "iat": now, "exp": now + self.seconds} | claims
        given = {name: value for name, value in claims.items() if value is not None}
        return jwt.encode({"alg": "RS256", "kid": key.kid}, given, key)

    def answer(self, path, query, headers, body):
        if path == "/.well-known/openid-configuration":
            endpoints = {f"{name}_endpoint": f"{self.url}/{name}" for name in ("authorization", "token", "userinfo")}
            return 200, {"issuer": self.url, "jwks_uri": f"{self.url}/keys", **endpoints}
        if path == "/keys":
            return 200, {"keys": [key.as_dict(private=False) for key in self.keys]}
        if path == "/authorization":
            self._codes[code := secrets.token_hex(8)] = query
            outcome = {"code": code} if self.person else {"error": "access_denied"}
            return 302, f"{query['redirect_uri']}?{urlencode(outcome | {'state': query['state']})}"
        if path == "/userinfo":
            return 200, {"sub": "u-1"} | self.userinfo
        return self._grant(dict(parse_qsl(body)), headers["authorization"]) if path == "/token" else (404, {})

    def _grant(self, form, authorization):
        client = ENGINE if form["grant_type"] == "client_credentials" else PAGE
        if authorization != f"Basic {b64encode(f'{client}:{SECRET}'.encode()).decode()}":
            return 401, {"error": "invalid_client"}
        if client == ENGINE:
            token = self.token(sub=ENGINE, client_id=ENGINE, groups="engines")
            return 200, {"access_token": token, "token_type": "Bearer", "expires_in": self.seconds}
        asked = self._codes.pop(form["code"], {})
        challenge = urlsafe_b64encode(hashlib.sha256(form["code_verifier"].encode()).digest()).decode().rstrip("=")
        if (asked.get("code_challenge"), asked.get("redirect_uri")) != (challenge, form["redirect_uri"]):
            return 400, {"error": "invalid_grant"}
        claims = {"aud": PAGE, "nonce": asked["nonce"]} | self.person
        return 200, {"access_token": "opaque", "id_token": self.token(**claims)}
