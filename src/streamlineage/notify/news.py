"""What a record says that could be news, and how a notification words it."""

import hashlib
from typing import Any

import orjson
from msgspec import Struct

from streamlineage.notify.config import Kind
from streamlineage.records.keys import decode_edge_key
from streamlineage.records.models import Dataset, Run

Subject = tuple[str, str, str]
"""Type, namespace and name."""
Schema = dict[str, str | None]
"""Each column's type, where it was reported."""


class News(Struct, array_like=True):
    """A notification that lacks only what lies downstream."""

    id: str
    kind: Kind
    noticed: int
    subjects: list[Subject]
    """What name patterns are tried on. Downstream is reckoned from the last."""
    details: dict[str, Any]


def edge_news(key: bytes, present: bool, noticed: int, place: str) -> News:
    parts = decode_edge_key(key)
    source, target = parts[:3], parts[3:]
    kind: Kind = "edge.added" if present else "edge.removed"
    edge = {"kind": "read" if source[0] == "dataset" else "write", "source": _node(source), "target": _node(target)}
    return News(news_id(kind, key, place), kind, noticed, [source, target], {"edge": edge})


def drop_news(key: bytes, noticed: int, place: str) -> News:
    return _dataset_news("dataset.dropped", key, noticed, place, {})


def schema_news(key: bytes, before: Schema, after: Schema, noticed: int, place: str) -> News:
    return _dataset_news("schema.changed", key, noticed, place, {"columns": schema_difference(before, after)})


def has_failed(run: Run) -> bool:
    """Also if a retry has followed, since compaction may leave only the run's last record. An abort is no failure."""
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


def schema_of(dataset: Dataset, known: Schema) -> Schema:
    """A writer that leaves out a column's type has not changed it."""
    return {column.name: column.type or known.get(column.name) for column in dataset.columns}


def schema_difference(before: Schema, after: Schema) -> dict[str, list[dict[str, str | None]]]:
    return {
        "added": [{"name": name, "type": kind} for name, kind in after.items() if name not in before],
        "removed": [{"name": name, "type": kind} for name, kind in before.items() if name not in after],
        "retyped": [
            {"name": name, "from": old, "to": new}
            for name, new in after.items()
            if new and (old := before.get(name)) and old.casefold() != new.casefold()
        ],
    }


def _dataset_news(kind: Kind, key: bytes, noticed: int, place: str, details: dict[str, Any]) -> News:
    namespace, name = orjson.loads(key)
    dataset = ("dataset", namespace, name)
    return News(news_id(kind, key, place), kind, noticed, [dataset], {"dataset": _named(dataset), **details})


def news_id(kind: Kind, key: bytes, place: str) -> str:
    """Made of what Kafka holds and nothing else, so that reading a record again gives the same id."""
    return "msg_" + hashlib.sha256(b"\n".join([kind.encode(), place.encode(), key])).hexdigest()[:32]


def _node(node: Subject) -> dict[str, str]:
    return {"type": node[0], **_named(node)}


def _named(node: Subject) -> dict[str, str]:
    return {"namespace": node[1], "name": node[2]}
