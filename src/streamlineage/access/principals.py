"""Who a verified token is about, as its claims tell."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from streamlineage.access.config import OpenIdConnect

_NAME_CLAIMS = "email", "preferred_username", "upn", "client_id", "azp", "appid", "sub"
_SCOPE_CLAIMS = "scope", "scp"
_LONGEST_NAME = 320


class Principal(NamedTuple):
    """A person or a program that the provider vouches for."""

    name: str
    subject: str | None
    """The provider's id, which stays when a name changes."""
    groups: frozenset[str]
    expires_at: float
    """Seconds since the epoch."""
    groups_left_out: bool = False
    """Microsoft Entra ID puts none in the token of someone who has over 200."""


def principal_in(claims: Mapping[str, Any], oidc: OpenIdConnect) -> Principal:
    names = (claims.get(claim) for claim in (oidc.name_claim, *_NAME_CLAIMS) if claim)
    name = next((name for name in names if name and isinstance(name, str)), "unnamed")
    subject, elsewhere = claims.get("sub"), claims.get("_claim_names")
    return Principal(
        name[:_LONGEST_NAME],
        subject[:_LONGEST_NAME] if isinstance(subject, str) else None,
        frozenset(group for claim in oidc.groups_claim for group in _groups(claims, claim)),
        claims["exp"],
        isinstance(elsewhere, dict) and any(claim in elsewhere for claim in oidc.groups_claim),
    )


def _groups(claims: Mapping[str, Any], claim: str) -> Iterator[str]:
    found = _nested(claims, claim)
    if isinstance(found, str):
        # Only OAuth's scopes are split: one who is in "Former Admins" is not in "Admins".
        yield from found.split() if claim in _SCOPE_CLAIMS else [found]
    elif isinstance(found, list):
        yield from (group for group in found if isinstance(group, str))


def _nested(claims: object, path: str) -> object:
    """Follows a path such as realm_access.roles. A claim's own name may have dots too, as one that is a URL does."""
    if not isinstance(claims, Mapping):
        return None
    if path in claims:
        return claims[path]
    parents = (name for name in claims if path.startswith(f"{name}."))
    return next((_nested(claims[name], path.removeprefix(f"{name}.")) for name in parents), None)
