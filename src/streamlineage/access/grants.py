"""How much of each job and dataset a role may know."""

from collections.abc import Callable, Iterable
from copy import copy
from dataclasses import dataclass, field
from enum import IntEnum
from fnmatch import fnmatchcase
from functools import cached_property, lru_cache
from typing import NamedTuple, Protocol, Self

from streamlineage.access.config import Role
from streamlineage.access.mentions import Mentions
from streamlineage.access.patterns import denied_spellings, granted_spellings
from streamlineage.reading.naming.names import NameSettings
from streamlineage.reading.naming.spelling import name_matcher, split
from streamlineage.reading.naming.stores import GLUE

_LEVELS_CACHED = 50_000


class Level(IntEnum):
    """How much a role may know of one job or dataset."""

    NOTHING = 0
    EXISTS = 1
    DETAILS = 2


class Patterns(NamedTuple):
    """A role's patterns in every spelling that the name rules give them."""

    exists: frozenset[str]
    details: frozenset[str]
    hide: frozenset[str]
    hide_details: frozenset[str]


class KnownNames(Protocol):
    """What a graph adds to a role's patterns, by knowing which hidden tables there are."""

    def hides_job(self, namespace: str, name: str) -> bool: ...

    def masked(self, text: str) -> str: ...


@dataclass(unsafe_hash=True)
class Grants:
    """A role's read grants. Roles that grant the same have equal Grants."""

    exists: frozenset[str] = frozenset()
    details: frozenset[str] = frozenset()
    hide: frozenset[str] = frozenset()
    hide_details: frozenset[str] = frozenset()
    hide_text: bool = False
    known: KnownNames | None = field(default=None, init=False, compare=False, repr=False)
    names: NameSettings = field(default_factory=NameSettings, compare=False)
    """The name rules by which the patterns are spelled."""

    @cached_property
    def is_unrestricted(self) -> bool:
        return "*" in self.details and not (self.hide or self.hide_details or self.hide_text)

    @cached_property
    def mentions(self) -> Mentions:
        exists, details, hide, _ = self.patterns
        return Mentions(exists | details, hide | set(map(GLUE.form, hide)))

    def spell_by(self, names: NameSettings) -> bool:
        """Follows a change of the graph's name rules. True if that changes the patterns."""
        before, self.names = self.patterns, names
        for cached in "patterns", "_level", "mentions":
            vars(self).pop(cached, None)
        return self.patterns != before

    def knowing(self, known: KnownNames) -> Self:
        """These grants as they apply to one state of the graph."""
        _ = self._level, self.mentions  # So the copy shares them.
        grants = copy(self)
        grants.known = known
        return grants

    def level(self, type: str, namespace: str, name: str) -> Level:
        """The most that a grant gives, less what a denial takes. A pattern covers jobs and datasets alike."""
        level = self._level(namespace, name)
        return (
            Level.NOTHING if level and type == "job" and self.known and self.known.hides_job(namespace, name) else level
        )

    def withholds(self, namespace: str | None, name: str, details: bool = False) -> bool:
        """Whether a name that was asked for is outside the grants or, where it lacks its namespace, may be."""
        needed = Level.DETAILS if details else Level.EXISTS
        if not namespace and "://" in name:
            namespace, name = split(name)
        if namespace:
            return self._level(namespace, name) < needed
        giving = self.patterns.exists | self.patterns.details
        granted = (self._level(split(each)[0] if "/" in each else "", name) for each in giving)
        denied = (fnmatchcase(name.casefold(), split(each)[1] or each) for each in self.patterns.hide)
        return max(granted) < needed or any(denied)

    @cached_property
    def patterns(self) -> Patterns:
        def spelled(patterns: Iterable[str], spell: Callable[[str, NameSettings], set[str]]) -> frozenset[str]:
            return frozenset(each for pattern in patterns for each in spell(pattern, self.names))

        granted = (spelled(patterns, granted_spellings) for patterns in (self.exists, self.details))
        return Patterns(*granted, *(spelled(patterns, denied_spellings) for patterns in (self.hide, self.hide_details)))

    @cached_property
    def _level(self) -> Callable[[str, str], Level]:
        exists, details = map(name_matcher, self.patterns[:2])
        hide, hide_details = (name_matcher(patterns, widely=True) for patterns in self.patterns[2:])

        @lru_cache(_LEVELS_CACHED)
        def level(namespace: str, name: str) -> Level:
            both = namespace, name
            if hide(both):
                return Level.NOTHING
            if details(both):
                return Level.EXISTS if hide_details(both) else Level.DETAILS
            return Level.EXISTS if exists(both) else Level.NOTHING

        return level


UNRESTRICTED = Grants(details=frozenset("*"))


def grants_of(role: Role, names: NameSettings) -> Grants | None:
    """A role's read grants, or None if it may read nothing."""
    if not (role.exists or role.details):
        return None
    exists, details, hide, hide_details = map(frozenset, (role.exists, role.details, role.hide, role.hide_details))
    grants = Grants(exists, details, hide, hide_details, role.hide_text, names)
    return UNRESTRICTED if grants.is_unrestricted else grants
