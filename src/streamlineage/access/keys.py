"""Bearer keys, and what a key's holder or a provider's user may do."""

import hashlib
import hmac
import secrets
from collections.abc import Callable, Mapping
from typing import NamedTuple

from streamlineage.access.config import Key, Role
from streamlineage.access.grants import UNRESTRICTED, Grants, grants_of_all
from streamlineage.access.principals import Principal
from streamlineage.errors import StreamlineageError
from streamlineage.reading.naming.names import NameSettings


class UnknownCallerError(StreamlineageError):
    """A key or a token is needed, and none that is good was given."""


class NotGrantedError(StreamlineageError):
    """The caller may not do this."""


def new_key() -> str:
    """Makes a random key. Its prefix lets a secret scanner find it."""
    return "slk_" + secrets.token_urlsafe(32)


def hash_of(key: str) -> str:
    """A key's SHA-256. A key is 256 random bits, so a salt or a slow hash would add nothing."""
    return "sha256:" + hashlib.sha256(key.encode()).hexdigest()


class Caller(NamedTuple):
    key_name: str | None
    """None on an open server, and for one who signed in."""
    role_name: str | None
    """Several have commas between."""
    role: Role
    grants: Grants | None
    """None where the role may read nothing."""
    principal: Principal | None = None

    def check_push(self) -> None:
        if not self.role.push:
            raise self._lacks("push", "push = true")

    def check_read(self) -> None:
        if self.grants is None:
            raise self._lacks("read", "patterns in exists or details")

    def check_metrics(self) -> None:
        if not self.role.metrics:
            raise self._lacks("read /metrics", "metrics = true")

    def _lacks(self, deed: str, grant: str) -> NotGrantedError:
        if not self.principal:
            return NotGrantedError(f"the key {self.key_name} may not {deed}: its role {self.role_name} lacks {grant}")
        if self.role_name:
            reason = f"the role {self.role_name} lacks {grant}"
        elif self.principal.groups_left_out:
            reason = "the provider left the groups out as too many; have it send only those of this application"
        else:
            reason = "none of their groups has a role here"
        return NotGrantedError(f"{self.principal.name} may not {deed}: {reason}")


ANYONE = Caller(None, None, Role(push=True, correct=True, metrics=True, details=("*",)), UNRESTRICTED)


def bearer_token(authorization: str | None) -> str:
    """Returns what an Authorization header bears, which is empty if it bears nothing."""
    scheme, _, token = (authorization or "").strip().partition(" ")
    return token.strip() if scheme.lower() == "bearer" else ""


class Keyring:
    """One version of the keys and roles."""

    def __init__(
        self,
        keys: Mapping[str, Key],
        roles: Mapping[str, Role],
        names: NameSettings | None = None,
        groups: Mapping[str, str] | None = None,
        *,
        may_be_open: bool | None = None,
        shared: Callable[[Grants], Grants] = lambda grants: grants,
    ) -> None:
        """`names` are the name rules by which the roles' patterns are spelled, and `groups` a provider's, if any.

        With neither keys nor a provider, it admits everybody if it `may_be_open`, and else nobody. Unless that is
        given, roles close it: whoever has written one means to keep someone out. `shared` returns the one object that
        stands for all grants that are equal.
        """
        self.is_open = not keys and groups is None and (not roles if may_be_open is None else may_be_open)
        self._roles, self._names, self._groups, self._shared = roles, names or NameSettings(), groups or {}, shared
        self._holders: dict[frozenset[str], Caller] = {}
        self._callers = [
            (key.hash, self._holder(frozenset([key.role]))._replace(key_name=name)) for name, key in keys.items()
        ]
        for role in self._groups.values():
            self._holder(frozenset([role]))

    def all_grants(self) -> list[Grants]:
        """Returns each distinct set of read grants that some key, group or caller so far has."""
        if self.is_open:
            return [UNRESTRICTED]
        return list(dict.fromkeys(caller.grants for caller in list(self._holders.values()) if caller.grants))

    def identify(self, authorization: str | None) -> Caller:
        """Returns whose key an Authorization header holds. Every hash is compared, each in constant time."""
        if self.is_open:
            return ANYONE
        if not (key := bearer_token(authorization)):
            raise UnknownCallerError("this server needs a key: send the header Authorization: Bearer KEY")
        given = hash_of(key)
        matching = [caller for known, caller in self._callers if hmac.compare_digest(known, given)]
        if not matching:
            raise UnknownCallerError("this server does not know that key: send the key itself, not its name or hash")
        return matching[0]

    def caller_with(self, principal: Principal) -> Caller:
        roles = frozenset(role for group, role in self._groups.items() if group in principal.groups)
        return self._holder(roles)._replace(principal=principal)

    def _holder(self, role_names: frozenset[str]) -> Caller:
        if role_names not in self._holders:
            roles = [self._roles[name] for name in role_names]
            deeds = Role(
                push=any(role.push for role in roles),
                # In one role, `correct` counts only with `push`. Two roles together give no more.
                correct=any(role.push and role.correct for role in roles),
                metrics=any(role.metrics for role in roles),
            )
            grants = grants_of_all(roles, self._names)
            self._holders[role_names] = Caller(
                None,
                ",".join(sorted(role_names)) or None,
                roles[0] if len(roles) == 1 else deeds,
                grants and self._shared(grants),
            )
        return self._holders[role_names]
