"""Bearer keys: making one, and telling whose it is."""

import hashlib
import hmac
import secrets
from collections.abc import Mapping
from typing import NamedTuple

from streamlineage.access.config import Key, Role
from streamlineage.errors import StreamlineageError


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

    def check_push(self) -> None:
        if not self.role.push:
            raise NotGrantedError(f"the key {self.key_name} may not push: its role {self.role_name} lacks push = true")


ANYONE = Caller(None, None, Role(push=True))


class Keyring:
    def __init__(self, keys: Mapping[str, Key], roles: Mapping[str, Role]) -> None:
        self._callers = [(key.hash, Caller(name, key.role, roles[key.role])) for name, key in keys.items()]

    @property
    def is_open(self) -> bool:
        return not self._callers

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
