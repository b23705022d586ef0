"""Which jobs to retire, and the event that does it."""

from collections.abc import Mapping
from difflib import get_close_matches
from typing import Any

from streamlineage.errors import StreamlineageError
from streamlineage.health.survey import JobFacts
from streamlineage.reading.names import Names
from streamlineage.records.decoded import Name
from streamlineage.records.times import format_time
from streamlineage.rules.limits import NAME_CHARACTERS

_PRODUCER = "urn:streamlineage:retire"
_SPEC = "https://openlineage.io/spec/2-0-2/OpenLineage.json#/$defs/"
_MOST_CANDIDATES = 10


def find_job(jobs: Mapping[Name, JobFacts], given: str, namespace: str | None, names: Names) -> Name:
    """`given` is a name as the graph has it, `namespace/name`, or a name as its producer sends it."""
    within = sorted(job for job in jobs if namespace in (None, job[0]))
    found = [job for job in within if given in (job[1], "/".join(job))]
    if not found and len(given) > NAME_CHARACTERS:
        raise StreamlineageError(f"there is no such job: a name has at most {NAME_CHARACTERS:,} characters")
    found = found or [job for job in within if names.job((job[0], given)) == job]
    if len(found) == 1:
        return found[0]
    if found:
        raise StreamlineageError(f"{given} names several jobs: {_listed(found)}; choose one with --namespace")
    close = get_close_matches(given, {name for _, name in jobs}, _MOST_CANDIDATES, cutoff=0.75)
    candidates = sorted(job for job in jobs if job[1] in close or given.casefold() in job[1].casefold())
    where = "" if namespace is None else f" in the namespace {namespace}"
    hint = f"; did you mean {_listed(candidates)}?" if candidates else ": `streamlineage edges` shows the names"
    raise StreamlineageError(f"there is no job {given}{where}{hint}")


def _listed(jobs: list[Name]) -> str:
    more = f" and {len(jobs) - _MOST_CANDIDATES:,} more" if len(jobs) > _MOST_CANDIDATES else ""
    return ", ".join(map("/".join, jobs[:_MOST_CANDIDATES])) + more


def silent_jobs(jobs: Mapping[Name, JobFacts], since: int, namespace: str | None) -> list[Name]:
    """Those that have edges, and no declaration and no event of any run after `since`."""
    cutoff = format_time(since)
    return sorted(
        name
        for name, job in jobs.items()
        if job.has_edges and job.last_heard <= cutoff and namespace in (None, name[0])
    )


def retirement_event(name: Name, job: JobFacts, time: int, names: Names) -> dict[str, Any]:
    """It is dated `time`, or later where the job's own clock ran ahead: older, it would leave the edges standing."""
    facet = {"_producer": _PRODUCER, "_schemaURL": _SPEC + "JobFacet"}
    return {
        "eventTime": max(format_time(time), job.last_heard),
        "producer": _PRODUCER,
        "schemaURL": _SPEC + "JobEvent",
        "job": {
            "namespace": name[0],
            "name": _name_to_send(name, job, names),
            "facets": {"streamlineage_retired": facet},
        },
    }


def _name_to_send(name: Name, job: JobFacts, names: Names) -> str:
    """The event's name goes through the name rules, and a rewrite may change its own result again."""
    for spelling in job.reported_name, name[1]:
        if spelling and names.job((name[0], spelling)) == name:
            return spelling
    becomes = names.job(name)
    fate = f"turn its name into {becomes[1]}" if becomes else "ignore it"
    raise StreamlineageError(
        f"cannot retire {'/'.join(name)}: the name rules {fate}; "
        "run the workers without that rule while you retire it, or use `streamlineage rebuild`"
    )
