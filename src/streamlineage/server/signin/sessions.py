"""The token that the web page holds once a person has signed in.

The provider's own may last only minutes, and with hundreds of groups is too large for a proxy's limit on headers. This
one holds just the groups that have a role. It is signed, so the server stores nothing.
"""

import hashlib
import secrets
import time

from joserfc import jwt
from joserfc.errors import JoseError
from joserfc.jwk import OctKey

from streamlineage.access.config import OpenIdConnect
from streamlineage.access.keys import UnknownCallerError
from streamlineage.access.principals import Principal

PREFIX = "sls_"
_OWN_SECRET = secrets.token_urlsafe(32)
"""Without a session_secret, sessions are good for this process alone."""


def new_session(principal: Principal, oidc: OpenIdConnect) -> str:
    claims = {
        "name": principal.name,
        "sub": principal.subject,
        "groups": sorted(principal.groups & oidc.groups.keys()),
        "exp": time.time() + oidc.session_length.total_seconds(),
    }
    return PREFIX + jwt.encode({"alg": "HS256"}, claims, _key(oidc))


def principal_of_session(session: str, oidc: OpenIdConnect) -> Principal:
    try:
        claims = jwt.decode(session.removeprefix(PREFIX), _key(oidc), algorithms=["HS256"]).claims
    except (JoseError, AttributeError, LookupError, RecursionError, TypeError, ValueError):
        claims = {"exp": 0}
    if claims["exp"] < time.time():
        raise UnknownCallerError("the session has ended: sign in again")
    return Principal(claims["name"], claims["sub"], frozenset(claims["groups"]), claims["exp"])


def _key(oidc: OpenIdConnect) -> OctKey:
    """A session ends with a change of the provider or the client, whose groups may mean something else."""
    secret = oidc.session_secret.get_secret_value() if oidc.session_secret else _OWN_SECRET
    return OctKey.import_key(hashlib.sha256(f"session 1\n{oidc.issuer}\n{oidc.client_id}\n{secret}".encode()).digest())
