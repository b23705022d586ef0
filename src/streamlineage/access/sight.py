"""How much of each job and dataset a role may know."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import IntEnum
from fnmatch import fnmatchcase
from functools import cached_property, lru_cache

from streamlineage.access.config import Role
from streamlineage.access.mentions import Mentions
from streamlineage.access.patterns import denied_spellings, granted_spellings
from streamlineage.reading.names import NameSettings
from streamlineage.reading.spelling import name_matcher, split
from streamlineage.reading.stores import GLUE

_LEVELS_CACHED = 50_000


class Level(IntEnum):
    NOTHING = 0
    EXISTS = 1
    DETAILS = 2


@dataclass(frozen=True)
class Sight:
    """A role's read grants, respelled. Equal grants give equal sights, which can share one graph."""

    exists: frozenset[str] = frozenset()
    details: frozenset[str] = frozenset()
    hide: frozenset[str] = frozenset()
    hide_details: frozenset[str] = frozenset()
    hide_text: bool = False

    @cached_property
    def is_total(self) -> bool:
        return "*" in self.details and not (self.hide or self.hide_details or self.hide_text)

    @cached_property
    def mentions(self) -> Mentions:
        return Mentions(self.exists | self.details, self.hide | set(map(GLUE.form, self.hide)))

    def level(self, type: str, namespace: str, name: str) -> Level:
        """The most that a grant gives, less what a denial takes. A pattern covers jobs and datasets alike."""
        return self._level(namespace, name)

    def withholds(self, namespace: str | None, name: str, details: bool = False) -> bool:
        """Whether a name that was asked for is outside the grants or, where it lacks its namespace, may be."""
        needed = Level.DETAILS if details else Level.EXISTS
        if not namespace and "://" in name:
            namespace, name = split(name)
        if namespace:
            return self._level(namespace, name) < needed

        granted = (self._level(split(each)[0] if "/" in each else "", name) for each in self.exists | self.details)
        denied = (fnmatchcase(name.casefold(), split(each)[1] or each) for each in self.hide)
        return max(granted) < needed or any(denied)

    @cached_property
    def _level(self) -> Callable[[str, str], Level]:
        exists, details = name_matcher(self.exists), name_matcher(self.details)
        hide, hide_details = name_matcher(self.hide, widely=True), name_matcher(self.hide_details, widely=True)

        @lru_cache(_LEVELS_CACHED)
        def level(namespace: str, name: str) -> Level:
            both = namespace, name
            if hide(both):
                return Level.NOTHING
            if details(both):
                return Level.EXISTS if hide_details(both) else Level.DETAILS
            return Level.EXISTS if exists(both) else Level.NOTHING

        return level


TOTAL = Sight(details=frozenset("*"))


def sight_of(role: Role, names: NameSettings) -> Sight | None:
    """None for a role that may read nothing."""

    def spelled(patterns: Iterable[str], spell: Callable[[str, NameSettings], set[str]]) -> frozenset[str]:
        return frozenset(each for pattern in patterns for each in spell(pattern, names))

    if not (role.exists or role.details):
        return None
    sight = Sight(
        spelled(role.exists, granted_spellings),
        spelled(role.details, granted_spellings),
        spelled(role.hide, denied_spellings),
        spelled(role.hide_details, denied_spellings),
        role.hide_text,
    )
    return TOTAL if sight.is_total else sight
