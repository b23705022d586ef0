"""Talks to an OpenID Connect provider, and checks its tokens against the keys that it publishes.

No error here quotes a token or the provider's prose, either of which may hold a secret.
"""

import asyncio
import logging
import re
import ssl
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache, partial
from typing import Any, NamedTuple
from urllib.parse import quote

import httpx
from authlib.oauth2.rfc6749.parameters import prepare_grant_uri
from authlib.oauth2.rfc7636 import create_s256_code_challenge
from authlib.oidc.core import CodeIDToken
from joserfc import jwt
from joserfc.errors import BadSignatureError, ClaimError, ExpiredTokenError, InvalidKeyIdError, JoseError
from joserfc.jwk import Key, KeySet, import_key
from joserfc.jws import JWSRegistry

from streamlineage.access.config import OpenIdConnect, is_private_url
from streamlineage.access.keys import UnknownCallerError
from streamlineage.access.principals import Principal, principal_in
from streamlineage.errors import StreamlineageError

LEEWAY_SECONDS = 30
"""How far the provider's clock may differ from ours."""
_REQUEST_SECONDS = 4
_FETCH_EVERY_SECONDS = 1.0
"""The least time between two fetches that unknown tokens bring about."""
_TOKENS_CACHED = 512
_EXPIRED = "the token has expired: get a new one"

log = logging.getLogger(__name__)


class _Signatures(JWSRegistry):
    # Some providers put a whole certificate chain into the header.
    max_header_length = 16_384


# With HS256, anybody could sign with the public key.
_SIGNATURES = _Signatures(
    algorithms=[*(kind + bits for kind in ("RS", "PS", "ES") for bits in ("256", "384", "512")), "Ed25519", "EdDSA"],
    strict_check_header=False,
)


class ProviderUnavailableError(StreamlineageError):
    """The provider did not answer as it should. It may pass."""


class UnknownSignerError(UnknownCallerError):
    """None of the keys that were last fetched signed the token. The provider may have a new one."""


class _Published(NamedTuple):
    metadata: Mapping[str, Any]
    jwks: Mapping[str, Any]
    keys: KeySet
    principal: Callable[[str], Principal]
    """Checks an access token. It remembers the good ones for as long as these keys stand."""


class Provider:
    """Only `principal` and `catch_up` may be called on the event loop: the other methods wait for the provider."""

    def __init__(self, oidc: OpenIdConnect, earlier: "Provider | None" = None) -> None:
        """The keys that an `earlier` one has fetched are kept, so that a change of settings needs no provider."""
        self.oidc = oidc
        try:
            self._tls = ssl.create_default_context(cafile=oidc.ca_file)
        except OSError as error:
            raise StreamlineageError(f"cannot load oidc.ca_file {oidc.ca_file}: {error.strerror or error}") from None
        self._published: _Published | None = None
        if earlier and earlier._published and earlier.oidc.issuer == oidc.issuer:
            self._keep(*earlier._published[:3])
        self._fetching = asyncio.Lock()
        self._fetch_began = -_FETCH_EVERY_SECONDS
        self._fetch_failed = False

    def principal(self, access_token: str) -> Principal:
        """Raises UnknownCallerError, or UnknownSignerError if it is worth trying again after `catch_up`."""
        if self._published is None:
            raise UnknownSignerError("the provider's keys have not been fetched")
        principal = self._published.principal(access_token)
        if principal.expires_at < time.time() - LEEWAY_SECONDS:
            raise UnknownCallerError(_EXPIRED)
        return principal

    async def catch_up(self) -> None:
        """Returns after a fetch that began after the call, and raises ProviderUnavailableError if that failed.

        Callers share fetches, so forged tokens can neither flood the provider nor get a good one refused.
        """
        asked_at = time.monotonic()
        async with self._fetching:
            if self._fetch_began <= asked_at:
                await asyncio.sleep(self._fetch_began + _FETCH_EVERY_SECONDS - time.monotonic())
                self._fetch_began = time.monotonic()
                try:
                    await asyncio.to_thread(self.fetch)
                    self._fetch_failed = False
                except ProviderUnavailableError as error:
                    if not self._fetch_failed:
                        log.warning("%s", error)
                    self._fetch_failed = True
            if self._fetch_failed:
                raise ProviderUnavailableError("the token cannot be checked while its provider does not answer")

    def fetch(self) -> _Published:
        """Fetches the provider's endpoints and keys. If that fails, the last ones stay."""
        issuer = self.oidc.issuer
        metadata = self._get("its configuration", issuer.rstrip("/") + "/.well-known/openid-configuration")
        if (named := metadata.get("issuer")) != issuer:
            raise self._trouble(f"calls itself {named!r:.200}: oidc.issuer must be exactly that")
        jwks = self._get("its keys", self._endpoint(metadata, "jwks_uri"))
        if (published := self._published) and published.jwks == jwks:
            self._published = published = published._replace(metadata=metadata)
            return published
        if not (keys := KeySet(list(_usable_keys(jwks)))):
            raise self._trouble("publishes no key for signatures")
        return self._keep(metadata, jwks, keys)

    def authorization_url(self, redirect_uri: str, state: str, nonce: str, verifier: str) -> str:
        endpoint = self._endpoint((self._published or self.fetch()).metadata, "authorization_endpoint")
        pkce = {"code_challenge": create_s256_code_challenge(verifier), "code_challenge_method": "S256"}
        scopes = list(dict.fromkeys(["openid", *self.oidc.scopes]))
        client = self.oidc.client_id or ""
        return str(prepare_grant_uri(endpoint, client, "code", redirect_uri, scopes, state, nonce=nonce, **pkce))

    def redeem(self, code: str, redirect_uri: str, nonce: str, verifier: str) -> Principal:
        """Exchanges an authorization code for who signed in. A code is good once, so this is never retried."""
        # The keys are fetched each time: it is rare, and the provider must be up anyway.
        published, client = self.fetch(), self.oidc.client_id or ""
        form = {"grant_type": "authorization_code", "code": code, "redirect_uri": redirect_uri}
        granted = self._grant(published.metadata, form | {"code_verifier": verifier})
        token = self._verified(published.keys, str(granted.get("id_token")), [client])
        try:
            CodeIDToken(token.claims, token.header, params={"nonce": nonce, "client_id": client}).validate(
                leeway=LEEWAY_SECONDS
            )
        except JoseError:
            raise UnknownCallerError("the provider's ID token is not of this sign-in") from None
        principal = principal_in(token.claims, self.oidc)
        if not (principal.groups or principal.groups_left_out) and "userinfo_endpoint" in published.metadata:
            # Some providers tell of groups only here.
            bearer = {"Authorization": f"Bearer {granted.get('access_token')}"}
            more = self._get("the user's groups", self._endpoint(published.metadata, "userinfo_endpoint"), bearer)
            if more.get("sub") == token.claims["sub"]:
                return principal_in(more | token.claims, self.oidc)
        return principal

    def _keep(self, metadata: Mapping[str, Any], jwks: Mapping[str, Any], keys: KeySet) -> _Published:
        checked = lru_cache(_TOKENS_CACHED)(partial(self._access_principal, keys))
        self._published = published = _Published(metadata, jwks, keys, checked)
        return published

    def _grant(self, metadata: Mapping[str, Any], form: dict[str, str]) -> dict[str, Any]:
        client, secret, basic = self.oidc.client_id or "", self.oidc.client_secret, None
        methods = metadata.get("token_endpoint_auth_methods_supported") or ["client_secret_basic"]
        if secret and "client_secret_basic" in methods:
            basic = quote(client, safe=""), quote(secret.get_secret_value(), safe="")
        else:
            form = form | {"client_id": client} | ({"client_secret": secret.get_secret_value()} if secret else {})
        status, body = self._request(
            "a token", "POST", self._endpoint(metadata, "token_endpoint"), data=form, auth=basic
        )
        if status in (400, 401, 403):
            reason = found[0] if (found := re.fullmatch(r"[a-z_]{1,40}", str(body.get("error")))) else status
            raise UnknownCallerError(f"the provider refused the sign-in: {reason}")
        if status != 200:
            raise self._trouble(f"answered {status} when asked for a token")
        return body

    def _access_principal(self, keys: KeySet, token: str) -> Principal:
        return principal_in(self._verified(keys, token, self.oidc.audience).claims, self.oidc)

    def _verified(self, keys: KeySet, text: str, audiences: Collection[str]) -> jwt.Token:
        wanted = jwt.JWTClaimsRegistry(
            leeway=LEEWAY_SECONDS,
            iss={"essential": True, "value": self.oidc.issuer},
            aud={"essential": True, "values": list(audiences)},
            exp={"essential": True},
        )
        try:
            token = jwt.decode(text, keys, registry=_SIGNATURES)
            wanted.validate(token.claims)
        except (BadSignatureError, InvalidKeyIdError):
            raise UnknownSignerError("the token was not signed by this server's provider") from None
        except ExpiredTokenError:
            raise UnknownCallerError(_EXPIRED) from None
        except ClaimError as error:
            problem = {"aud": "is for another audience", "iss": "is from another issuer"}.get(error.claim)
            raise UnknownCallerError(f"the token {problem or f'has a missing or wrong {error.claim} claim'}") from None
        except (JoseError, AttributeError, LookupError, RecursionError, TypeError, ValueError):
            raise UnknownCallerError("the token is not a JWT that is signed with a public-key algorithm") from None
        return token

    def _endpoint(self, metadata: Mapping[str, Any], name: str) -> str:
        if not (isinstance(url := metadata.get(name), str) and is_private_url(url)):
            raise self._trouble(f"has no {name} that begins with https://")
        return url

    def _get(self, what: str, url: str, headers: Mapping[str, str] | None = None) -> dict[str, Any]:
        status, body = self._request(what, "GET", url, headers=headers)
        if status != 200 or not body:
            raise self._trouble(f"answered {status}{' with no JSON' * (status == 200)} when asked for {what}")
        return body

    def _request(self, what: str, method: str, url: str, **more: Any) -> tuple[int, dict[str, Any]]:
        try:
            answer = httpx.request(method, url, verify=self._tls, timeout=_REQUEST_SECONDS, **more)
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            # Only a failure to connect is sure to quote nothing of the request.
            cause = error if isinstance(error, httpx.ConnectError) else type(error).__name__
            raise self._trouble(f"could not be asked for {what}: {cause}") from None
        with suppress(ValueError):
            if isinstance(body := answer.json(), dict):
                return answer.status_code, body
        return answer.status_code, {}

    def _trouble(self, what: str) -> ProviderUnavailableError:
        return ProviderUnavailableError(f"the OpenID Connect provider at {self.oidc.issuer} {what}")


def _usable_keys(jwks: Mapping[str, Any]) -> Iterator[Key]:
    """Skips the keys that are for encryption, or of a kind that the library does not know."""
    for entry in listed if isinstance(listed := jwks.get("keys"), list) else ():
        with suppress(JoseError, AttributeError, LookupError, TypeError, ValueError):
            if entry.get("use", "sig") == "sig":
                yield import_key(entry)
