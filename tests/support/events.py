"""Builders of OpenLineage events, as plain dictionaries.

    complete("r1", 5, inputs=["a"], outputs=[dataset("b", rows=3)], parent="p1")

A time is a number of minutes after 2026-01-05T10:00Z, or text that is sent as it is. A dataset is a bare name in
`WAREHOUSE`, or what `dataset` returns. What is not given is left out of the event.
"""

import json
from datetime import datetime, timedelta
from functools import partial

SCHEDULER = "sched"
WAREHOUSE = "db://wh"
JOB = "load"
PRODUCER = "https://example.com/producer"


def at(minute):
    """A time, spelled as records spell it."""
    return (datetime(2026, 1, 5, 10) + timedelta(minutes=minute)).isoformat(timespec="microseconds") + "Z"


def encode(event):
    return json.dumps(event).encode()


def dataset(
    name,
    namespace=WAREHOUSE,
    *,
    version=None,
    rows=None,
    operation=None,
    schema=None,
    columns=None,
    whole=None,
    facets=None,
):
    """`columns` maps each output column to its `input_field`s; `whole` lists those that bear on every column."""
    lineage = _given(
        fields=columns and {column: {"inputFields": fields} for column, fields in columns.items()}, dataset=whole
    )
    known = _given(
        version=version and {"datasetVersion": version},
        lifecycleStateChange=operation and {"lifecycleStateChange": operation},
        schema=None if schema is None else {"fields": [{"name": column} for column in schema]},
        columnLineage={"fields": {}} | lineage if lineage else None,
    )
    return _given(namespace=namespace, name=name, facets=known | (facets or {}) or None, rows=rows)


def input_field(name, column, *transformations, namespace=WAREHOUSE):
    return _given(namespace=namespace, name=name, field=column, transformations=list(transformations) or None)


def transformation(type=None, subtype=None, masking=None):
    return _given(type=type, subtype=subtype, masking=masking)


def parent_run(run_id, job=None, namespace=SCHEDULER):
    return _given(run={"runId": run_id}, job=job and {"namespace": namespace, "name": job})


def run_event(
    event_type,
    run_id,
    time=0,
    *,
    parent=None,
    root=None,
    dag_run=None,
    nominal_start=None,
    tags=None,
    query_id=None,
    error=None,
    run_facets=None,
    **common,
):
    """`parent` and `root` are run ids, or what `parent_run` returns. `tags` is a list of (key, value)."""
    parent, root = (parent_run(run) if isinstance(run, str) else run for run in (parent, root))
    known = _given(
        parent=parent and parent | _given(root=root),
        airflow=dag_run and {"dagRun": {"run_id": dag_run}},
        nominalTime=None if nominal_start is None else {"nominalStartTime": _time(nominal_start)},
        tags=None if tags is None else {"tags": [{"key": key, "value": value} for key, value in tags]},
        externalQuery=query_id and {"externalQueryId": query_id, "source": WAREHOUSE},
        errorMessage=error and {"message": error, "programmingLanguage": "python"},
    )
    run = _given(runId=run_id, facets=known | (run_facets or {}) or None)
    return {"eventType": event_type, "run": run} | _event(time, **common)


start = partial(run_event, "START")
other = partial(run_event, "OTHER")
running = partial(run_event, "RUNNING")
complete = partial(run_event, "COMPLETE")
abort = partial(run_event, "ABORT")
fail = partial(run_event, "FAIL")


def job_event(time=0, *, method=None, complete=None, job_facets=None, **common):
    capture = _given(method=method, complete=complete)
    return _event(time, job_facets=_given(streamlineage_capture=capture or None) | (job_facets or {}), **common)


def retirement(time=0, **common):
    return job_event(time, job_facets={"streamlineage_retired": {}}, **common)


def _event(
    time,
    *,
    job=JOB,
    namespace=SCHEDULER,
    inputs=(),
    outputs=(),
    processing=None,
    job_type=None,
    code_version=None,
    producer=PRODUCER,
    spec_version="2-0-2",
    job_facets=None,
):
    known = _given(
        jobType=_given(processingType=processing, jobType=job_type) or None,
        sourceCodeLocation=code_version and {"type": "git", "version": code_version},
    )
    return _given(
        eventTime=_time(time),
        producer=producer,
        schemaURL=spec_version and f"https://openlineage.io/spec/{spec_version}/OpenLineage.json",
        job=_given(namespace=namespace, name=job, facets=known | (job_facets or {}) or None),
        inputs=[_on_side("input", entry) for entry in inputs],
        outputs=[_on_side("output", entry) for entry in outputs],
    )


def _on_side(side, entry):
    """A row count has another facet on each side, so it finds its place only here."""
    entry = dataset(entry) if isinstance(entry, str) else dict(entry)
    if "rows" in entry:
        entry[f"{side}Facets"] = {f"{side}Statistics": {"rowCount": entry.pop("rows")}}
    return entry


def _time(time):
    return time if time is None or isinstance(time, str) else at(time)


def _given(**fields):
    return {name: value for name, value in fields.items() if value is not None}


def dataset_event(entry, time=0):
    return {"eventTime": _time(time), "dataset": entry}


def described(name, namespace=WAREHOUSE, *, text=None, owners=None, tags=None, links=None, checks=None, **more):
    """A dataset with descriptive facets. `tags` are (key, value, column), and `checks` (assertion, column, success).

    `renamed_from` makes it the output of a RENAME, and `manual` marks a dataset event as a person's.
    """
    former, manual = more.pop("renamed_from", None), more.pop("manual", False)
    facets = _given(
        documentation=text and {"description": text},
        ownership=owners and {"owners": [{"name": owner} for owner in owners]},
        tags=tags and {"tags": [_given(key=key, value=value, field=column) for key, value, column in tags]},
        symlinks=links and {"identifiers": [{"namespace": ns, "name": link, "type": "TABLE"} for ns, link in links]},
        dataQualityAssertions=checks
        and {"assertions": [_given(assertion=kind, column=column, success=ok) for kind, column, ok in checks]},
        lifecycleStateChange=former
        and {"lifecycleStateChange": "RENAME", "previousIdentifier": {"namespace": namespace, "name": former}},
        streamlineage_capture={"method": "manual"} if manual else None,
    )
    return dataset(name, namespace, facets=facets | more.pop("facets", {}), **more)
