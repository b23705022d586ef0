"""A role's patterns, respelled so that they meet names as the rules have normalised them.

A grant that misses is noticed by whoever lacks it. A denial that misses is noticed by no one, so it is read widely.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from fnmatch import fnmatchcase, translate

from streamlineage.reading.names import Names, NameSettings

_PARTS = re.compile(r"((?:[^/]*://)?[^/]*)/?(.*)", re.DOTALL)


def split(pattern: str) -> tuple[str, str]:
    """The namespace and the name, if the pattern is read as `namespace/name`."""
    namespace, name = _PARTS.findall(pattern)[0]
    return namespace, name


def matcher(patterns: Iterable[str]) -> Callable[[str], object]:
    return re.compile("|".join(map(translate, patterns)) or "(?!)").match


def granted_spellings(pattern: str, settings: NameSettings) -> set[str]:
    """Rewrites are left out: one that strips `dev.` would turn `dev.*` into `*`."""
    namespace, name = split(pattern)
    if "://" not in namespace or "?" in namespace:
        return {pattern}
    names = Names(settings.model_copy(update={"dataset_rewrites": (), "ignore_datasets": ()}))
    spelled = names.dataset((namespace, name or "*"))
    return {pattern, "/".join(spelled) if name else spelled[0]} if spelled else {pattern}


def denied_spellings(pattern: str, settings: NameSettings) -> set[str]:
    """Case-folded, to be tried on a folded name, namespace and `namespace/name`."""
    names = Names(settings.model_copy(update={"ignore_datasets": (), "ignore_jobs": ()}))
    found = {pattern}
    for whole in {pattern, *_with_scheme(pattern), *_with_aliases(pattern, settings)}:
        found.add(whole)
        namespace, name = split(whole)
        for normalise in names.dataset, names.job:
            if spelled := normalise((namespace, name or "*")):
                found.add("/".join(spelled) if name else spelled[0])
    # A bare name may be in any namespace, and so under any of the rules.
    for namespace in {"s3", "file", *(rule.namespace for rule in (*settings.dataset_rewrites, *settings.job_rewrites))}:
        found.update(bare[1] for normalise in (names.dataset, names.job) if (bare := normalise((namespace, pattern))))
    if pattern.endswith("/"):
        found.update([f"{each.rstrip('/')}/*" for each in found])
    # A folder of partitions is itself the dataset.
    found.update([each.removesuffix("/*") for each in found])
    return {each.casefold() for each in found if each.strip("/")}


def _with_scheme(pattern: str) -> Iterator[str]:
    """Also for `postgresql*` and `s3a://lake-?/x`, which are no addresses to the name rules."""
    if scheme := re.match(r"(?:jdbc:)?(\w+)(?=[:*])", pattern):
        spelled = Names(NameSettings()).dataset((f"{scheme[1]}://host", "name"))
        yield (spelled[0].partition(":")[0] if spelled else scheme[1]) + pattern[scheme.end() :]


def _with_aliases(pattern: str, settings: NameSettings) -> Iterator[str]:
    for namespace, name in map(split, (pattern, *_with_scheme(pattern))):
        for old, new in settings.namespace_aliases.items():
            olds = old, *_with_scheme(old)
            # A leading * stands for part of a name as much as for a namespace.
            if (name or namespace[:1] != "*") and any(fnmatchcase(o.casefold(), namespace.casefold()) for o in olds):
                yield f"{new.rstrip('/')}/{name or '*'}"
