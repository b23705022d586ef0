"""What a record says that could be news, and how a notification words it."""

import hashlib
from typing import Any

import orjson
from msgspec import Struct

from streamlineage.notify.config import NotificationKind
from streamlineage.records.keys import decode_edge_key
from streamlineage.records.models import Dataset, Run

NewsSubject = tuple[str, str, str]
"""The type, namespace and name of a job or a dataset."""
ColumnTypes = dict[str, str | None]
"""Each column's type, where it was reported."""


class News(Struct, array_like=True):
    """A notification that lacks only what lies downstream."""

    id: str
    kind: NotificationKind
    noticed: int
    subjects: list[NewsSubject]
    """The nodes that name patterns are tried on. Downstream is reckoned from the last."""
    details: dict[str, Any]


def edge_news(key: bytes, present: bool, noticed: int, position: str) -> News:
    parts = decode_edge_key(key)
    source, target = parts[:3], parts[3:]
    kind: NotificationKind = "edge.added" if present else "edge.removed"
    edge = {"kind": "read" if source[0] == "dataset" else "write", "source": _node(source), "target": _node(target)}
    return News(news_id(kind, key, position), kind, noticed, [source, target], {"edge": edge})


def drop_news(key: bytes, noticed: int, position: str) -> News:
    return _dataset_news("dataset.dropped", key, noticed, position, {})


def schema_news(key: bytes, before: ColumnTypes, after: ColumnTypes, noticed: int, position: str) -> News:
    return _dataset_news("schema.changed", key, noticed, position, {"columns": schema_difference(before, after)})


def has_failed(run: Run) -> bool:
    """Whether a run failed, even if a retry has followed, since compaction may leave only its last record.

    An abort is no failure.
    """
    if "FAIL" in run.outcomes:
        return run.outcome != "skipped"
    return run.outcome == "failed" and run.state != "ABORT"


def failure_news(key: bytes, run: Run, noticed: int, prefix: str) -> News:
    job = ("job", run.job.namespace, run.job.name)
    failures = [entry.event_time for entry in run.timeline if entry.event_type == "FAIL"]
    starts = [entry.event_time for entry in run.timeline if entry.event_type == "START"]
    retried = bool(failures and starts) and max(starts) > min(failures)
    details = {"run_id": run.run_id, "state": run.state, "retried": retried, "error": run.error}
    details |= {"outcome": run.outcome, "outcome_reason": run.outcome_reason}
    return News(news_id("run.failed", key, prefix), "run.failed", noticed, [job], {"job": _named(job), "run": details})


def schema_of(dataset: Dataset, known: ColumnTypes) -> ColumnTypes:
    """Returns a dataset's columns with their types. A writer that leaves out a type has not changed the `known` one."""
    return {column.name: column.type or known.get(column.name) for column in dataset.columns}


def schema_difference(before: ColumnTypes, after: ColumnTypes) -> dict[str, list[dict[str, str | None]]]:
    return {
        "added": [{"name": name, "type": kind} for name, kind in after.items() if name not in before],
        "removed": [{"name": name, "type": kind} for name, kind in before.items() if name not in after],
        "retyped": [
            {"name": name, "from": old, "to": new}
            for name, new in after.items()
            if new and (old := before.get(name)) and old.casefold() != new.casefold()
        ],
    }


def _dataset_news(kind: NotificationKind, key: bytes, noticed: int, position: str, details: dict[str, Any]) -> News:
    namespace, name = orjson.loads(key)
    dataset = ("dataset", namespace, name)
    return News(news_id(kind, key, position), kind, noticed, [dataset], {"dataset": _named(dataset), **details})


def news_id(kind: NotificationKind, key: bytes, position: str) -> str:
    """Returns a notification's id.

    It is made of what Kafka holds and nothing else, so that reading a record again gives the same id.
    """
    return "msg_" + hashlib.sha256(b"\n".join([kind.encode(), position.encode(), key])).hexdigest()[:32]


def _node(node: NewsSubject) -> dict[str, str]:
    return {"type": node[0], **_named(node)}


def _named(node: NewsSubject) -> dict[str, str]:
    return {"namespace": node[1], "name": node[2]}
