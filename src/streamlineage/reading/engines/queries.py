"""Pairs a parent run's datasets by its child queries, for any producer. The parent often repeats them unpaired."""

import re

from streamlineage.reading.engines.engine import Engine
from streamlineage.reading.parsing.budget import Budget
from streamlineage.reading.parsing.envelope import Envelope, SentJob
from streamlineage.rules.events.observation import COMPLETE, Observation
from streamlineage.rules.events.signals import ChildPairs

_STATEMENTS = {"QUERY", "SQL", "SQL_JOB", "STATEMENT", "COMMAND", "MODEL"}
_is_named_as_one = re.compile(r"\.query\.|\.(?:query|sql|statement|stmt)[._-]?\d+$").search


class Queries(Engine):
    """Reads what no other engine recognises."""

    name = "queries"

    def recognises(self, producer: str, integration: str) -> bool:
        return True

    def correct(self, sent: Envelope, job: SentJob, event: Observation, budget: Budget) -> None:
        if event.parents and event.rank == COMPLETE and is_query(job, event):
            pair_parent(event)


def is_query(job: SentJob, event: Observation) -> bool:
    """Whether a child run is one query.

    Other children are mostly tasks, whose pipeline names no datasets, so a signal for each would be wasted.
    """
    if kind := event.facts.get("job_type"):
        return str(kind).upper() in _STATEMENTS
    return bool(job.facets and job.facets.sql) or bool(_is_named_as_one(job.name))


def pair_parent(event: Observation) -> None:
    """Adds a signal that tells the parent run which inputs fed each of the event's outputs."""
    parent = event.facts.get("parent")
    if event.outputs and isinstance(parent, tuple) and parent[2]:
        hints = event.hinted()
        feeds = {output: hints.feeds.get(output, list(event.inputs)) for output in event.outputs}
        hints.signals.append(ChildPairs((parent[1], parent[2]), parent[0], feeds))
