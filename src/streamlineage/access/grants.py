"""How much of each job and dataset a role may know."""

from collections.abc import Callable, Iterable, Sequence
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
    either: frozenset["Patterns"] = frozenset()
    """Where several roles are held at once, each one's own. The other fields then hold those of all."""

    def levels(self) -> Callable[[tuple[str, str]], Level]:
        """Returns the function that judges a name."""
        if self.either:
            each = [patterns.levels() for patterns in self.either]
            return lambda name: max(level(name) for level in each)
        exists, details = name_matcher(self.exists), name_matcher(self.details)
        hide, hide_details = (name_matcher(patterns, widely=True) for patterns in (self.hide, self.hide_details))

        def level(name: tuple[str, str]) -> Level:
            if hide(name):
                return Level.NOTHING
            if details(name):
                return Level.EXISTS if hide_details(name) else Level.DETAILS
            return Level.EXISTS if exists(name) else Level.NOTHING

        return level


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
    either: frozenset[Patterns] = frozenset()
    """Where several roles are held at once, each one's patterns as they were written."""

    @cached_property
    def is_unrestricted(self) -> bool:
        return "*" in self.details and not (self.hide or self.hide_details or self.hide_text)

    @cached_property
    def mentions(self) -> Mentions:
        exists, details, hide, *_ = self.patterns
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
        return _spelled(Patterns(self.exists, self.details, self.hide, self.hide_details, self.either), self.names)

    @cached_property
    def _level(self) -> Callable[[str, str], Level]:
        level = self.patterns.levels()
        return lru_cache(_LEVELS_CACHED)(lambda namespace, name: level((namespace, name)))


def _spelled(written: Patterns, names: NameSettings) -> Patterns:
    def spelled(patterns: Iterable[str], spell: Callable[[str, NameSettings], set[str]]) -> frozenset[str]:
        return frozenset(each for pattern in patterns for each in spell(pattern, names))

    return Patterns(
        spelled(written.exists, granted_spellings),
        spelled(written.details, granted_spellings),
        spelled(written.hide, denied_spellings),
        spelled(written.hide_details, denied_spellings),
        frozenset(_spelled(each, names) for each in written.either),
    )


UNRESTRICTED = Grants(details=frozenset("*"))


def grants_of(role: Role, names: NameSettings) -> Grants | None:
    """A role's read grants, or None if it may read nothing."""
    if not (role.exists or role.details):
        return None
    exists, details, hide, hide_details = map(frozenset, (role.exists, role.details, role.hide, role.hide_details))
    grants = Grants(exists, details, hide, hide_details, role.hide_text, names)
    return UNRESTRICTED if grants.is_unrestricted else grants


def grants_of_all(roles: Sequence[Role], names: NameSettings) -> Grants | None:
    """Returns the grants of one who holds several roles: of each job and dataset, the most that any of them shows.

    Free text is masked wherever any of them would mask it, as a word cannot be traced to one role's assets.
    """
    held = {grants for role in roles if (grants := grants_of(role, names))}
    if len(held) < 2 or UNRESTRICTED in held:
        return UNRESTRICTED if UNRESTRICTED in held else next(iter(held), None)
    either = frozenset(Patterns(each.exists, each.details, each.hide, each.hide_details) for each in held)
    exists, details, hide, hide_details = (
        frozenset[str]().union(*(getattr(each, name) for each in held)) for name in Patterns._fields[:4]
    )
    return Grants(exists, details, hide, hide_details, any(each.hide_text for each in held), names, either)
