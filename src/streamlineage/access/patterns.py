"""A role's patterns, respelled by the settings. `reading.naming.spelling` adds what each store's own rules join.

A grant that misses is noticed by whoever lacks it. A denial that misses is noticed by no one, so it is read widely.
"""

import re
from collections.abc import Iterator
from fnmatch import fnmatchcase

from streamlineage.reading.naming.addresses import namespace_spellings
from streamlineage.reading.naming.names import GENERATION, Names, NameSettings
from streamlineage.reading.naming.spelling import split


def granted_spellings(pattern: str, settings: NameSettings) -> set[str]:
    """Each spelling of a grant's pattern. Rewrites are left out: one that strips `dev.` makes `dev.*` into `*`."""
    namespace, name = split(pattern)
    if "://" not in namespace or "?" in namespace:
        return {pattern}
    rules = _rules(settings.model_copy(update={"dataset_rewrites": ()}))
    spelled = filter(None, (names.dataset((namespace, name or "*")) for names in rules))
    return {pattern, *("/".join(each) if name else each[0] for each in spelled)}


def denied_spellings(pattern: str, settings: NameSettings) -> set[str]:
    """Each spelling of a denial's pattern, in folded case, to be tried on a name, a namespace and both together."""
    normalisers = [normalise for names in _rules(settings) for normalise in (names.dataset, names.job)]
    found = {pattern}
    for whole in {pattern, *_with_scheme(pattern), *_with_aliases(pattern, settings)}:
        found.add(whole)
        namespace, name = split(whole)
        for normalise in normalisers:
            if spelled := normalise((namespace, name or "*")):
                found.add("/".join(spelled) if name else spelled[0])
    # A bare name may be in any namespace, and so under any of the rules.
    for namespace in {"s3", "file", *(rule.namespace for rule in (*settings.dataset_rewrites, *settings.job_rewrites))}:
        found.update(bare[1] for normalise in normalisers if (bare := normalise((namespace, pattern))))
    if pattern.endswith("/"):
        found.update([f"{each.rstrip('/')}/*" for each in found])
    # A folder of partitions is itself the dataset.
    found.update([each.removesuffix("/*") for each in found])
    return {each.casefold() for each in found if each.strip("/")}


def _rules(settings: NameSettings) -> list[Names]:
    """The name rules of each generation, since `serve` reads its roles before it can ask which the graph has."""
    update = {"ignore_datasets": (), "ignore_jobs": (), "disable": (*settings.disable, "tables", "parts")}
    return [Names(settings.model_copy(update=update).at_generation(each)) for each in range(1, GENERATION + 1)]


def _with_scheme(pattern: str) -> Iterator[str]:
    """Respells a pattern's scheme, also in `postgresql*` and `s3a://lake-?/x`, which the name rules pass over."""
    if scheme := re.match(r"(?:jdbc:)?(\w+)(?=[:*])", pattern):
        spelled = Names(NameSettings(generation=1)).dataset((f"{scheme[1]}://host", "name"))
        yield (spelled[0].partition(":")[0] if spelled else scheme[1]) + pattern[scheme.end() :]


def _with_aliases(pattern: str, settings: NameSettings) -> Iterator[str]:
    for namespace, name in map(split, (pattern, *_with_scheme(pattern))):
        for old, new in settings.namespace_aliases.items():
            olds = *namespace_spellings(old), *_with_scheme(old)
            # A leading * stands for part of a name as much as for a namespace.
            if (name or namespace[:1] != "*") and any(fnmatchcase(o.casefold(), namespace.casefold()) for o in olds):
                yield f"{new.rstrip('/')}/{name or '*'}"
