"""What an event's run facets say."""

from streamlineage.reading import facets
from streamlineage.reading.envelope import RunFacets
from streamlineage.reading.names import Names
from streamlineage.reading.secrets import MASK, SECRET_NAME, masked
from streamlineage.reading.times import read_run_id, read_time
from streamlineage.rules import limits
from streamlineage.rules.observation import Observation, Value

_ERROR_CHARACTERS = 2000


def add_run_facts(event: Observation, own: RunFacets, names: Names, skipped: list[str]) -> None:
    facts = event.facts
    # Old Airflow integrations call the facet parentRun.
    if (raw := own.parent or own.parent_run) and (parent := facets.parent(raw, skipped)):
        facts["parent"] = ancestor = _ancestor(parent, names)
        event.parents = ancestor[:1]
        if "root" in parent:
            facts["root"] = _ancestor(parent["root"], names)
    if (raw := own.airflow or own.airflow_dag_run) and (airflow := facets.airflow(raw, skipped)):
        dag_run = airflow.get("dagRun")
        if dag_run and (dag_run_id := dag_run.get("run_id")):
            facts["scheduler_run_id"] = dag_run_id
            if own.airflow:
                event.parents = tuple(sorted({*event.parents, read_run_id(dag_run_id)}))
    if own.nominal_time and (nominal := facets.nominal_time(own.nominal_time, skipped)):
        if (time := read_time(nominal["nominalStartTime"])) is None:
            skipped.append("nominalTime")
        else:
            facts["nominal_start_time"] = time
    if own.error_message and (error := facets.error_message(own.error_message, skipped)):
        facts["error"] = masked(error["message"], _ERROR_CHARACTERS)
    if own.external_query and (query := facets.external_query(own.external_query, skipped)):
        facts["external_query_id"] = query["externalQueryId"]
    if own.tags and (tags := facets.tags(own.tags, skipped)):
        event.tags = _by_key(tags["tags"])


def tag_value(tag: facets.Tag) -> str:
    value = tag.get("value")
    if isinstance(value, bool):
        return str(value).lower()
    return MASK if SECRET_NAME.search(tag["key"]) else masked(value or "", limits.NAME_CHARACTERS)


def _ancestor(ancestor: facets.Ancestor, names: Names) -> tuple[str, ...]:
    job = ancestor.get("job")
    name = job and names.job((job["namespace"], job["name"]))
    return read_run_id(ancestor["run"]["runId"]), *(name or ("", ""))


def _by_key(tags: list[facets.Tag]) -> dict[str, Value]:
    values: dict[str, set[str]] = {}
    for tag in tags:
        values.setdefault(tag["key"], set()).add(tag_value(tag))
    return {key: tuple(sorted(values[key])) for key in sorted(values)}
