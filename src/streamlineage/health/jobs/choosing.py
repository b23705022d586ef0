"""Finds the jobs and datasets that a person means. It never guesses: a name that fits several is an error."""

from collections.abc import Callable, Collection, Mapping
from difflib import get_close_matches

from streamlineage.errors import StreamlineageError
from streamlineage.health.jobs.summaries import JobOverview
from streamlineage.reading.naming.names import Names, matches
from streamlineage.reading.naming.spelling import split
from streamlineage.records.decoded import Name
from streamlineage.records.times import format_time
from streamlineage.rules.limits import NAME_CHARACTERS

_MOST_CANDIDATES = 10


def find_job(jobs: Collection[Name], given: str, namespace: str | None, names: Names) -> Name:
    """The one job that `given` means: a name as the graph has it, `namespace/name`, or as its producer sends it."""
    return _find("job", jobs, given, namespace, names.job)


def find_dataset(datasets: Collection[Name], given: str, namespace: str | None, names: Names) -> Name:
    """Like `find_job`. It gives one name, and none of those that symlinks join to it."""
    return _find("dataset", datasets, given, namespace and names.namespace(namespace), names.dataset)


def is_pattern(jobs: Collection[Name], given: str) -> bool:
    """Whether the text is a shell pattern, and not the very name of a job."""
    return any(mark in given for mark in "*?[") and not any(given in (job[1], "/".join(job)) for job in jobs)


def matching_jobs(jobs: Collection[Name], pattern: str, namespace: str | None) -> list[Name]:
    if found := [job for job in jobs if namespace in (None, job[0]) and matches(pattern, job)]:
        return found
    raise StreamlineageError(f"no job matches {pattern}{_within(namespace)}: `streamlineage search` shows the names")


def silent_jobs(jobs: Mapping[Name, JobOverview], since: int, namespace: str | None) -> list[Name]:
    """The jobs that have edges, and no declaration and no event of any run after `since`."""
    cutoff = format_time(since)
    return sorted(
        name
        for name, job in jobs.items()
        if job.has_edges and job.last_heard <= cutoff and namespace in (None, name[0])
    )


def _find(
    kind: str, known: Collection[Name], given: str, namespace: str | None, normalise: Callable[[Name], Name | None]
) -> Name:
    within = sorted(name for name in known if namespace in (None, name[0]))
    found = [name for name in within if given in (name[1], "/".join(name))]
    if not found:
        if len(given) > NAME_CHARACTERS:
            raise StreamlineageError(f"there is no such {kind}: a name has at most {NAME_CHARACTERS:,} characters")
        spellings = {normalise((space, given)) for space in {space for space, _ in within}}
        spellings.add(normalise(whole) if all(whole := split(given)) else None)
        found = [name for name in within if name in spellings]
    if len(found) == 1:
        return found[0]
    if found:
        raise StreamlineageError(f"{given} names several {kind}s: {_listed(found)}; choose one with --namespace")
    close = get_close_matches(given, {name for _, name in known}, _MOST_CANDIDATES, cutoff=0.75)
    candidates = sorted(name for name in known if name[1] in close or given.casefold() in name[1].casefold())
    hint = f"; did you mean {_listed(candidates)}?" if candidates else ": `streamlineage edges` shows the names"
    raise StreamlineageError(f"there is no {kind} {given}{_within(namespace)}{hint}")


def _within(namespace: str | None) -> str:
    return "" if namespace is None else f" in the namespace {namespace}"


def _listed(names: list[Name]) -> str:
    more = f" and {len(names) - _MOST_CANDIDATES:,} more" if len(names) > _MOST_CANDIDATES else ""
    return ", ".join(map("/".join, names[:_MOST_CANDIDATES])) + more
