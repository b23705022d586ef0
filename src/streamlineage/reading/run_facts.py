"""Reads an event's run facets: its parents, error, tags and the like."""

from msgspec import Raw

from streamlineage.reading.naming.names import Names
from streamlineage.reading.parsing import facets
from streamlineage.reading.parsing.budget import Budget
from streamlineage.reading.parsing.envelope import RunFacets
from streamlineage.reading.parsing.memo import Memo
from streamlineage.reading.parsing.times import read_run_id, read_time
from streamlineage.reading.secrets import MASK, SECRET_NAME, masked, masked_error
from streamlineage.rules import limits
from streamlineage.rules.events.observation import FactValue, Observation

NOT_EXTRACTED = "its engine could not work out all that the run did, so some datasets may be missing or out of date"
_MEMO_BYTES = 500_000


class RunFactReader:
    def __init__(self, names: Names) -> None:
        self._names = names
        # These come again with the run's other events and with its siblings, and then never.
        self._ancestors = Memo(self._read_ancestors, most_bytes=_MEMO_BYTES)
        self._nominal_time = Memo(_nominal_time, most_bytes=_MEMO_BYTES)
        self._tags = Memo(_tags_by_key, most_bytes=_MEMO_BYTES)

    def add(self, event: Observation, own: RunFacets, budget: Budget) -> None:
        """Adds to the observation what its run facets say."""
        facts = event.facts
        # Old Airflow integrations call the facet parentRun.
        if (raw := own.parent or own.parent_run) and (ancestors := self._ancestors(raw, budget)):
            facts |= ancestors
            event.parents = ancestors["parent"][:1]
        if (raw := own.airflow or own.airflow_dag_run) and (airflow := facets.airflow(raw, budget)):
            dag_run = airflow.get("dagRun")
            if dag_run and (dag_run_id := dag_run.get("run_id")):
                facts["scheduler_run_id"] = dag_run_id
                if own.airflow:
                    event.parents = tuple(sorted({*event.parents, read_run_id(dag_run_id)}))
        if own.nominal_time and (time := self._nominal_time(own.nominal_time, budget)) is not None:
            facts["nominal_start_time"] = time
        if own.error_message and (error := facets.error_message(own.error_message, budget)):
            facts["error"] = masked_error(error["message"])
        if own.external_query and (query := facets.external_query(own.external_query, budget)):
            facts["external_query_id"] = query["externalQueryId"]
        failure = facets.extraction_error(own.extraction_error, budget) if own.extraction_error else None
        if failure is not None and failure.get("failedTasks") != 0:
            event.hinted().is_partial = True
            event.hinted().gaps.append(NOT_EXTRACTED)
        if own.tags:
            event.tags = self._tags(own.tags, budget)

    def _read_ancestors(self, raw: Raw, budget: Budget) -> dict[str, tuple[str, ...]]:
        if not (parent := facets.parent(raw, budget)):
            return {}
        root = {"root": _ancestor(parent["root"], self._names)} if "root" in parent else {}
        return {"parent": _ancestor(parent, self._names), **root}


def _nominal_time(raw: Raw, budget: Budget) -> int | None:
    if not (nominal := facets.nominal_time(raw, budget)):
        return None
    if (time := read_time(nominal["nominalStartTime"])) is None:
        budget.skipped.append("nominalTime")
    return time


def tag_value(tag: facets.SentTag) -> str:
    """Returns a tag's value as text, with secrets masked."""
    value = tag.get("value")
    if isinstance(value, bool):
        return str(value).lower()
    return MASK if SECRET_NAME.search(tag["key"]) else masked(value or "", limits.NAME_CHARACTERS)


def count_tag(tag: facets.SentTag, budget: Budget) -> None:
    budget.count_text(len(tag["key"]) + len(str(tag.get("value"))))


def _ancestor(ancestor: facets.Ancestor, names: Names) -> tuple[str, ...]:
    job = ancestor.get("job")
    name = job and names.job((job["namespace"], job["name"]))
    return read_run_id(ancestor["run"]["runId"]), *(name or ("", ""))


def _tags_by_key(raw: Raw, budget: Budget) -> dict[str, FactValue]:
    values: dict[str, set[str]] = {}
    facet = facets.tags(raw, budget)
    for tag in facet["tags"] if facet else ():
        count_tag(tag, budget)
        values.setdefault(tag["key"], set()).add(tag_value(tag))
    return {key: tuple(sorted(values[key])) for key in sorted(values)}
