"""What a connector's transforms do to the name of a record's topic, and how its lists of patterns choose."""

import re
from collections.abc import Callable, Iterable
from itertools import product

from streamlineage.reading.engines import connectors
from streamlineage.reading.engines.connectors import Configuration, Router, java_pattern

_KNOWN_CODE = ("org.apache.kafka.", "io.debezium.", "io.confluent.")
_REFERENCE = re.compile(r"\$(?:\d+|\{\w+\})")
_CHOICE = re.compile(r"\((?:\?:)?([^()]*)\)")
_LITERAL = re.compile(r"(?:[\w .-]|\\[^A-Za-z0-9])+")
_MOST_CHOICES = 2000


class Routing:
    """The transforms of one connector, as far as they rename or drop whole topics."""

    def __init__(self, config: Configuration) -> None:
        self.is_known = True
        """False if a topic's name depends on a record's content or time, or on a pattern that cannot be run."""
        self.has_own_code = False
        """Whether a transform is of a class that is not known here. It is taken to leave topics alone."""
        self.merges = False
        """Whether a router is meant to send several tables to one topic."""
        self._steps: list[Router] = []
        self._results: list[re.Pattern[str]] = []
        for alias in connectors.listed(config, "transforms"):
            self._add(config, alias)

    @property
    def renames(self) -> bool:
        return bool(self._results)

    def route(self, topic: str | None) -> str | None:
        """Returns the topic after the transforms: "" if they drop its records, and None if it cannot be told."""
        for step in self._steps:
            topic = topic and step(topic)
        return topic if self.is_known else None

    def may_give(self, topic: str) -> bool:
        """Whether a router's replacement could spell this topic."""
        return any(result.fullmatch(topic) for result in self._results)

    def _add(self, config: Configuration, alias: str) -> None:
        full_name = config.get(f"transforms.{alias}.type", "")
        kind = full_name.rpartition(".")[2]
        if full_name in ("Filter", "org.apache.kafka.connect.transforms.Filter"):
            # Under any other predicate, it drops only some of a topic's records.
            if drops := connectors.condition(config, alias):
                self._steps.append(lambda topic: "" if drops(topic) else topic)
        elif (routers := connectors.routers(config, [alias])) is None:
            self.is_known = False
        elif routers:
            self._steps += routers
            self.merges |= kind != "RegexRouter"
            replacement = config.get(f"transforms.{alias}.{connectors.REGEX_ROUTERS[kind][1]}", "")
            pieces = (re.escape(piece.replace("\\", "")) for piece in _REFERENCE.split(replacement))
            self._results.append(java_pattern(".*".join(pieces)))
        elif "." in full_name and not full_name.startswith(_KNOWN_CODE):
            self.has_own_code = True


def any_of(patterns: Iterable[str], ignoring_case: bool = False) -> Callable[[str], bool] | None:
    """Returns a test of whether a pattern matches a whole name, or None if one of them cannot be run."""
    given, flags = list(patterns), "(?i)" if ignoring_case else ""
    if any("${" in pattern for pattern in given):
        return None
    # A list may name thousands of tables. Joined they are quick to try, but RE2 limits one pattern's size.
    joined = ("|".join(f"(?:{each})" for each in given[at : at + 100]) for at in range(0, len(given), 100))
    compiled = [java_pattern(flags + pattern) for pattern in joined]
    if any(pattern is None for pattern in compiled):
        return None
    return lambda name: any(pattern.fullmatch(name) for pattern in compiled)


def spelled_out(pattern: str) -> list[str] | None:
    """Returns the names that a pattern lists, as `shop\\.(orders|carts)` does, or None if it leaves them open.

    A bare dot is taken for a dot, as people mean it.
    """
    pieces = _CHOICE.split(pattern.removeprefix("^").removesuffix("$"))
    choices = [piece.split("|") if number % 2 or len(pieces) == 1 else [piece] for number, piece in enumerate(pieces)]
    names: list[str] = []
    for chosen in product(*choices):
        if not _LITERAL.fullmatch(name := "".join(chosen)) or len(names) == _MOST_CHOICES:
            return None
        names.append(re.sub(r"\\(.)", r"\1", name))
    return names
