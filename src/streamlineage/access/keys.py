"""Bearer keys: making one, and telling whose it is."""

import hashlib
import hmac
import secrets
from collections.abc import Mapping
from typing import NamedTuple

from streamlineage.access.config import Key, Role
from streamlineage.access.grants import UNRESTRICTED, Grants, grants_of
from streamlineage.errors import StreamlineageError
from streamlineage.reading.naming.names import NameSettings


class UnknownCallerError(StreamlineageError):
    """A key is needed, and none that is known was given."""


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
    """None where no keys are configured."""
    role_name: str | None
    role: Role
    grants: Grants | None
    """None where the role may read nothing."""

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
        return NotGrantedError(f"the key {self.key_name} may not {deed}: its role {self.role_name} lacks {grant}")


ANYONE = Caller(None, None, Role(push=True, correct=True, metrics=True, details=("*",)), UNRESTRICTED)


class Keyring:
    def __init__(self, keys: Mapping[str, Key], roles: Mapping[str, Role], names: NameSettings | None = None) -> None:
        """`names` are the workers' name rules, by which the roles' patterns are spelled."""
        all_grants = {name: grants_of(role, names or NameSettings()) for name, role in roles.items()}
        shared = {grants: grants for grants in all_grants.values()}
        self._callers = [
            (key.hash, Caller(name, key.role, roles[key.role], shared[all_grants[key.role]]))
            for name, key in keys.items()
        ]

    @property
    def is_open(self) -> bool:
        return not self._callers

    def all_grants(self) -> list[Grants]:
        """Returns each distinct set of read grants that some caller has."""
        if self.is_open:
            return [UNRESTRICTED]
        return list(dict.fromkeys(caller.grants for _, caller in self._callers if caller.grants))

    def identify(self, authorization: str | None) -> Caller:
        """Returns whose key an Authorization header holds. Every hash is compared, each in constant time."""
        if self.is_open:
            return ANYONE
        scheme, _, key = (authorization or "").strip().partition(" ")
        if scheme.lower() != "bearer" or not key:
            raise UnknownCallerError("this server needs a key: send the header Authorization: Bearer KEY")
        given = hash_of(key.strip())
        matching = [caller for known, caller in self._callers if hmac.compare_digest(known, given)]
        if not matching:
            raise UnknownCallerError("this server does not know that key: send the key itself, not its name or hash")
        return matching[0]
