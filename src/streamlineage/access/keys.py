"""Bearer keys: making one, and telling whose it is."""

import hashlib
import hmac
import secrets
from collections.abc import Mapping
from typing import NamedTuple

from streamlineage.access.config import Key, Role
from streamlineage.access.sight import TOTAL, Sight, sight_of
from streamlineage.errors import StreamlineageError
from streamlineage.reading.naming.names import NameSettings


class UnknownCallerError(StreamlineageError):
    """A key is needed, and none that is known was given."""


class NotGrantedError(StreamlineageError):
    """The caller may not do this."""


def new_key() -> str:
    """The prefix lets a secret scanner find one."""
    return "slk_" + secrets.token_urlsafe(32)


def hash_of(key: str) -> str:
    """A key is 256 random bits, so a salt or a slow hash would add nothing."""
    return "sha256:" + hashlib.sha256(key.encode()).hexdigest()


class Caller(NamedTuple):
    key_name: str | None
    """None where no keys are configured."""
    role_name: str | None
    role: Role
    sight: Sight | None
    """None where the role may read nothing."""

    def check_push(self) -> None:
        if not self.role.push:
            raise self._lacks("push", "push = true")

    def check_read(self) -> None:
        if self.sight is None:
            raise self._lacks("read", "patterns in exists or details")

    def check_metrics(self) -> None:
        if not self.role.metrics:
            raise self._lacks("read /metrics", "metrics = true")

    def _lacks(self, deed: str, grant: str) -> NotGrantedError:
        return NotGrantedError(f"the key {self.key_name} may not {deed}: its role {self.role_name} lacks {grant}")


ANYONE = Caller(None, None, Role(push=True, correct=True, metrics=True, details=("*",)), TOTAL)


class Keyring:
    def __init__(self, keys: Mapping[str, Key], roles: Mapping[str, Role], names: NameSettings | None = None) -> None:
        """`names` are the workers' name rules, by which the roles' patterns are spelled."""
        sights = {name: sight_of(role, names or NameSettings()) for name, role in roles.items()}
        shared = {sight: sight for sight in sights.values()}
        self._callers = [
            (key.hash, Caller(name, key.role, roles[key.role], shared[sights[key.role]])) for name, key in keys.items()
        ]

    @property
    def is_open(self) -> bool:
        return not self._callers

    def sights(self) -> list[Sight]:
        """Each that some caller has, once."""
        if self.is_open:
            return [TOTAL]
        return list(dict.fromkeys(caller.sight for _, caller in self._callers if caller.sight))

    def identify(self, authorization: str | None) -> Caller:
        """Takes an Authorization header. Every hash is compared, each in constant time."""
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
