"""Gives a dataset's name its usual spelling, and matches shell-style patterns against any of its spellings."""

import re
from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase, translate
from functools import cache, lru_cache

from streamlineage.reading.naming.addresses import namespace_spellings, usual_namespace
from streamlineage.reading.naming.paths import DATE, before_year, whole_of
from streamlineage.reading.naming.stores import BY_SCHEME, DECORATOR, GLUE, UNKNOWN, StoreKind, kind_of
from streamlineage.reading.naming.tables import levels_of, usual_table
from streamlineage.records.decoded import Name

_PATTERN = re.compile(r"((?:[^/]*://)?[^/]*)/?(.*)", re.DOTALL)
_URL = re.compile(r"(\w+:(?://[^/]*)?)(/.*)", re.DOTALL)
_QUOTES = re.compile(r'["`]|\[\[\]|(?<=\w)(?:\[\]\]|\])(?=\.|$)')
_has_wildcard = re.compile(r"[*?\[]").search


def usual_form(namespace: str, name: str) -> str:
    """Returns the usual spelling of a name within its namespace, which must be in its usual spelling already."""
    kind = kind_of(namespace)
    if kind.holds not in ("objects", "files"):
        return _in_form(kind, name)
    if (url := _URL.fullmatch(name)) and usual_namespace(url[1].lower()) == namespace:
        name = url[2]
    if kind.holds == "objects":
        return name.lstrip("/") or name
    # A local path may be relative, and under a namespace with a path of its own the name is a table's.
    is_rooted = kind.scheme != "file" and "/" not in namespace.replace("://", "") and not _URL.fullmatch(name)
    return "/" + name.lstrip("/") if is_rooted else name


def without_part(kind: StoreKind, name: str) -> str:
    """Returns the name of the whole dataset, for a name that may be one of its partitions or files."""
    if kind.holds in ("objects", "files"):
        return whole_of(name)
    return DECORATOR.sub("", name) if kind.scheme == "bigquery" else name


def split(pattern: str) -> tuple[str, str]:
    """Splits a pattern into a namespace and a name, reading it as `namespace/name`."""
    namespace, name = _PATTERN.findall(pattern)[0]
    return namespace, name


def matcher(patterns: Iterable[str]) -> Callable[[str], object]:
    return re.compile("|".join(map(translate, patterns)) or "(?!)").match


def name_matcher(patterns: Iterable[str], widely: bool = False) -> Callable[[Name], bool]:
    """Returns a test of whether any pattern fits a name or `namespace/name`, in any spelling that the default rules
    join.

    `widely` is for denials: it ignores case, tries the namespace alone, and takes in what a pattern may have meant.
    """
    given = tuple(patterns)

    @cache
    def for_store(kind: StoreKind, is_respelled: bool) -> Callable[[str], object]:
        chosen = filter(_gives_address, given) if is_respelled else given
        respelled = {each for pattern in chosen for each in _respelled(pattern, kind, widely)}
        return matcher(map(str.casefold, respelled) if widely else respelled)

    def fits(name: Name) -> bool:
        kind = kind_of(name[0])
        forms = _forms(kind, name, widely)
        for space in namespace_spellings(name[0]):
            texts = [*(forms if space == name[0] else ()), *(f"{space}/{form}" for form in forms)]
            if any(map(for_store(kind, space != name[0]), map(str.casefold, [*texts, space]) if widely else texts)):
                return True
        return False

    return fits if given else lambda _: False


@lru_cache(maxsize=1024)
def fitting(patterns: tuple[str, ...]) -> Callable[[Name], bool]:
    """Returns a cached `name_matcher`."""
    return name_matcher(patterns)


def fits_namespace(pattern: str, namespace: str) -> bool:
    spaces = namespace_spellings(namespace) if _gives_address(pattern) else (namespace,)
    is_usual = not _has_wildcard(pattern) and usual_namespace(pattern) in spaces
    return is_usual or any(fnmatchcase(space, pattern) for space in spaces)


def _gives_address(pattern: str) -> bool:
    """Whether a pattern spells out a scheme or a host.

    Only such a pattern is tried on a namespace's other spellings, or `*sql*` would fit all of `postgresql://`.
    """
    return any(mark in pattern for mark in ":/.") or not pattern.endswith("*") or pattern[:-1] in BY_SCHEME


def _in_form(kind: StoreKind, name: str) -> str:
    return usual_table(kind, name) if kind.holds == "tables" else kind.form(name)


def _forms(kind: StoreKind, name: Name, widely: bool) -> set[str]:
    forms = {name[1]}
    if widely:
        # A graph that the first release built holds the other spellings themselves.
        forms.add(without_part(kind, usual_form(usual_namespace(name[0]), name[1])))
        # Case is ignored, and quotes say no more than that it counts.
        forms |= {form.replace('"', "") for form in forms}
    if kind is GLUE:
        forms |= {".".join(levels_of(kind, form)) for form in forms}
    elif kind.holds == "files" and kind.scheme != "file":
        forms |= {form.lstrip("/") for form in forms}
    elif kind.scheme == "pubsub":
        forms |= {re.sub(r"^(topic|subscription):([^:]+):", r"projects/\2/\1s/", form) for form in forms}
    elif kind.scheme == "bigquery":
        forms |= {re.sub(r"\.(?=[^.]+\.[^.]+$)", ":", form) for form in forms}
    return forms


def _respelled(pattern: str, kind: StoreKind, widely: bool) -> set[str]:
    """Returns the pattern as it would be written for the usual names of one kind of store."""
    if kind is UNKNOWN:
        return {pattern}
    namespace, name = split(pattern)
    if kind.scheme == "kafka" and pattern.count("://") > 1:
        # Each broker may have its protocol in front.
        namespace, name = re.findall(r"(.*://[^/]*)/?(.*)", pattern, re.DOTALL)[0]
    spaces = {namespace, usual_namespace(namespace)} if widely or not _has_wildcard(namespace) else {namespace}
    found = {pattern}
    if name:
        found.update(f"{space}/{form}" for space in spaces for form in _name_patterns(name, kind, widely))
    elif "://" in namespace:
        found.update(spaces)
    # A bare `shop.public.*` is meant for a store with three levels, and bare grants never ignored Snowflake's case.
    is_for_others = kind.two_levels and pattern.count(".") == 2
    if "://" not in pattern and (widely or not (is_for_others or (kind.scheme == "snowflake" and '"' not in pattern))):
        found.update(_name_patterns(pattern, kind, widely))
    return found


def _name_patterns(name: str, kind: StoreKind, widely: bool) -> set[str]:
    if kind.holds in ("objects", "files") and (url := _URL.fullmatch(name)) and kind_of(url[1]) is kind:
        path = url[2].lstrip("/") if kind.holds == "objects" else url[2]
        return {name, *_name_patterns(path, kind, widely)} if widely else {name}
    # In a pattern, brackets hold a choice of characters.
    formed = _in_form(kind._replace(quotes=kind.quotes.replace("[", "")), name)
    found = {without_part(kind, formed)}
    if widely and kind.holds == "tables":
        plain = re.sub(r"(?<=\w)\$\d*\*$", "", _QUOTES.sub("", name))
        # Brackets may have been meant as quotes after all.
        found.update((plain, _in_form(kind, plain), _in_form(kind, name)))
    elif widely and kind.holds != "other" and (head := before_year(name)) != name:
        found.update((head, f"{head}/{DATE}/*"))
    # What is left of `shop.*.*` or `*/*.csv` would fit everything.
    return {name, *(each for each in found if any(map(str.isalnum, each)))}
