"""The `[keys.NAME]` and `[roles.NAME]` tables of the settings. No error here repeats a value: it may be a key."""

import json
import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Annotated, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, StrictBool, model_validator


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
