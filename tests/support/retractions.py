"""Events that take lineage back. Times are minutes, as in `events`."""

from tests.support.events import dataset, dataset_event, job_event


def moment(time):
    return job_event(time)["eventTime"]


def _named(fields):
    return {key: dataset(value) if key in ("dataset", "read", "write") else value for key, value in fields.items()}


def _with(event, name, facet):
    event["job"].setdefault("facets", {})[name] = facet
    return event


def retraction(time, job="load", **facet):
    return _with(job_event(time, job=job), "streamlineage_retraction", facet)


def void(time, job="load", undo=False, **subject):
    return retraction(time, job, undo=undo, by="on call", subjects=[_named(subject)])


def forgetting(name, time, job="load", undo_at=None):
    is_undone, sent = undo_at is not None, time if undo_at is None else undo_at
    own = dataset(name) | {"facets": {"streamlineage_retraction": {"undo": is_undone}}}
    return [void(sent, job, is_undone, dataset=name, until=moment(time)), dataset_event(own, sent)]


def denial(time, job="load", **subject):
    event = job_event(time, job=job, method="manual", complete=True)
    return _with(event, "streamlineage_denied", {"denied": [_named(subject) | {"by": "team:data"}] if subject else []})
