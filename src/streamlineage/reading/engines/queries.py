"""A run that is one query of its parent, from any producer. The parent often repeats its queries' datasets unpaired."""

import re

from streamlineage.reading.budget import Budget
from streamlineage.reading.engines.engine import Engine
from streamlineage.reading.envelope import Envelope, Job
from streamlineage.rules.observation import COMPLETE, Observation
from streamlineage.rules.signals import Pairing

_STATEMENTS = {"QUERY", "SQL", "SQL_JOB", "STATEMENT", "COMMAND", "MODEL"}
_is_named_as_one = re.compile(r"\.query\.|\.(?:query|sql|statement|stmt)[._-]?\d+$").search


class Queries(Engine):
    """Reads what no other engine recognises."""

    name = "queries"

    def recognises(self, producer: str, integration: str) -> bool:
        return True

    def correct(self, sent: Envelope, job: Job, event: Observation, budget: Budget) -> None:
        if event.parents and event.rank == COMPLETE and is_query(job, event):
            pair_parent(event)


def is_query(job: Job, event: Observation) -> bool:
    """Other children are mostly tasks, whose pipeline names no datasets, so a signal for each would be wasted."""
    if kind := event.facts.get("job_type"):
        return str(kind).upper() in _STATEMENTS
    return bool(job.facets and job.facets.sql) or bool(_is_named_as_one(job.name))


def pair_parent(event: Observation) -> None:
    parent = event.facts.get("parent")
    if event.outputs and isinstance(parent, tuple) and parent[2]:
        hints = event.hinted()
        feeds = {output: hints.feeds.get(output, list(event.inputs)) for output in event.outputs}
        hints.signals.append(Pairing((parent[1], parent[2]), parent[0], feeds))
