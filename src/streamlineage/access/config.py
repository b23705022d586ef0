"""The `[keys.NAME]`, `[roles.NAME]` and `[oidc]` tables. No error here repeats a value: it may be a key."""

import json
import re
from collections.abc import Mapping
from datetime import timedelta
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Self
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    SecretStr,
    StrictBool,
    model_validator,
)

from streamlineage.access.exposure import is_loopback
from streamlineage.durations import Duration


def checked_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_-]{1,40}", name):
        raise ValueError("name a key or a role with up to 40 letters, digits, hyphens and underscores")
    return name


def _checked_hash(text: str) -> str:
    if not re.fullmatch(r"sha256:[0-9a-f]{64}", text.lower()):
        raise ValueError("give sha256: and 64 hex digits, as `streamlineage keys new` prints it, never the key itself")
    return text.lower()


def _from_variable(given: object) -> object:
    try:
        return json.loads(given) if isinstance(given, str) else given
    except ValueError:
        raise ValueError("give a JSON object, as `streamlineage keys new --format env` prints it") from None


def _checked_pattern(pattern: str) -> str:
    if not pattern or pattern != pattern.strip():
        raise ValueError("give a pattern such as shop.hr.*, with no space around it")
    return pattern


def _listed(given: object) -> object:
    return [given] if isinstance(given, str) else given


def is_private_url(url: str) -> bool:
    """Whether nobody on the way can read or change what is sent to it."""
    try:
        scheme, host = (parts := urlsplit(url)).scheme, parts.hostname or ""
    except ValueError:
        return False
    return bool(host) and (scheme == "https" or (scheme == "http" and is_loopback(host)))


def _checked_issuer(url: str) -> str:
    if not is_private_url(url) or re.search(r"[@?#\s]", url):
        raise ValueError("give the provider's issuer, which begins with https:// unless it is on loopback")
    return url


RoleOrKeyName = Annotated[str, AfterValidator(checked_name)]
PatternList = Annotated[tuple[Annotated[str, AfterValidator(_checked_pattern)], ...], BeforeValidator(_listed)]


class _AccessSection(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True)


class Role(_AccessSection):
    """Grants nothing but what it names. `exists` and `details` give, and what begins with `hide` takes away."""

    push: StrictBool = False
    """May push events. That lets it read nothing."""
    correct: StrictBool = False
    """With `push`, may also push events that take lineage back, and a backup's."""
    metrics: StrictBool = False
    """May scrape /metrics, which is not redacted."""
    exists: PatternList = ()
    """Patterns of the jobs and datasets that it may know to exist."""
    details: PatternList = ()
    """Patterns of those whose details it may see too."""
    hide: PatternList = ()
    """Patterns of those that it may know nothing of."""
    hide_details: PatternList = ()
    """Patterns of those whose details are taken away. That they exist stays, if it was granted."""
    hide_text: StrictBool = False
    """Withholds every description, error, status note, access note and code path."""

    @model_validator(mode="after")
    def _exists_is_no_limit(self) -> Self:
        """Refuses an `exists` pattern that `details` covers. Whoever writes it means a limit, and would get none."""
        for narrow in self.exists:
            if any(fnmatchcase(narrow, wide) for wide in self.details):
                raise ValueError("a pattern of exists lies within details, which wins: move it to hide_details")
        return self


class Key(_AccessSection):
    role: RoleOrKeyName
    """The name of the key's role."""
    hash: Annotated[str, AfterValidator(_checked_hash)] = Field(repr=False)
    """The key's SHA-256, as `keys new` prints it."""


Words = Annotated[tuple[Annotated[str, Field(min_length=1)], ...], BeforeValidator(_listed)]


class OpenIdConnect(_AccessSection):
    issuer: Annotated[str, AfterValidator(_checked_issuer)]
    """The provider's address, exactly as the `iss` of its tokens has it."""
    audience: Words = Field(min_length=1)
    """What the `aud` of a bearer token must hold. Of several, one is enough."""
    groups: Annotated[dict[str, RoleOrKeyName], BeforeValidator(_from_variable)] = Field(default={})
    """The role of each group. Whoever is in none of them gets nothing."""
    groups_claim: Words = ("groups",)
    """The claims that hold groups. Dots lead into a nested one, as in `realm_access.roles`."""
    name_claim: str | None = None
    """The claim that names a caller in the audit log. By default the mail address, user name or client id."""
    client_id: str | None = None
    """The client with which people sign in on the web page. Without one, the page takes only keys."""
    client_secret: SecretStr | None = None
    """That client's secret, unless it is a public client."""
    scopes: Words = ("openid", "profile", "email")
    """What the page asks the provider for."""
    session_length: Annotated[Duration, Field(gt=timedelta(0))] = timedelta(hours=8)
    """How long a person stays signed in on the page."""
    session_secret: Annotated[SecretStr, Field(min_length=32)] | None = None
    """Signs the page's sessions, so that they outlast a restart and hold on every replica. At least 32 characters."""
    ca_file: Path | None = None
    """The authorities that may sign the provider's certificate, in place of the system's."""


Roles = Annotated[dict[RoleOrKeyName, Role], BeforeValidator(_from_variable)]
Keys = Annotated[dict[RoleOrKeyName, Key], BeforeValidator(_from_variable)]


def check_keys(keys: Mapping[str, Key], roles: Mapping[str, Role]) -> None:
    named: dict[str, str] = {}
    for name, key in keys.items():
        if key.role not in roles:
            known = ", ".join(roles) or "there are none"
            raise ValueError(f"the key {name} has the role {key.role}, which is not among the roles ({known})")
        if named.setdefault(key.hash, name) != name:
            raise ValueError(f"the keys {named[key.hash]} and {name} have the same hash: give each a key of its own")


def check_groups(oidc: OpenIdConnect, roles: Mapping[str, Role]) -> None:
    for group, role in oidc.groups.items():
        if role not in roles:
            known = ", ".join(roles) or "there are none"
            raise ValueError(f"the group {group} has the role {role}, which is not among the roles ({known})")
