"""A published record as one role may know it.

Each record is built anew, field by field, so a field that this file does not name reaches no restricted role.
What leads into an asset is among its details. So an edge needs the details of its target, and its source to exist.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import orjson
from msgspec import to_builtins

from streamlineage.access.grants import Grants, Level
from streamlineage.access.mentions import MASK, Context
from streamlineage.records.changes import START, Aspect, as_struct, states_of, with_state
from streamlineage.records.decoded import Row
from streamlineage.rules.edges.published import INFERRED

_RETRACTED = ("dataset", "read", "write")
_NAME = "namespace", "name"
_ENGINES = "https://github.com/OpenLineage/", "https://github.com/apache/"


def redact(grants: Grants, topic: str, record: Row) -> Row | None:
    """The record as the grants show it, or None if it must seem absent. A dead letter needs unrestricted grants."""
    if grants.is_unrestricted:
        return record
    return _BY_TOPIC[topic](grants, record) if topic in _BY_TOPIC else None


def may_know(grants: Grants, topic: str, key: bytes) -> bool:
    """Whether a tombstone may be passed on. Its key names nothing hidden, though its record may have been withheld."""
    if grants.is_unrestricted or topic not in _BY_TOPIC or topic == "changes":
        return grants.is_unrestricted
    parts = orjson.loads(key)
    if topic == "edges":
        return grants.level(*parts[:3]) >= Level.EXISTS and grants.level(*parts[3:]) is Level.DETAILS
    level = grants.level("dataset" if topic == "datasets" else "job", *parts[:2])
    if topic == "columns":
        level = min(level, grants.level("dataset", *parts[2:4]))
    return level >= (Level.EXISTS if topic in ("datasets", "jobs") else Level.DETAILS)


class _FreeText:
    """The free text of one record, which knows the names that the record holds."""

    def __init__(self, grants: Grants, datasets: Iterable[Row | None] = (), jobs: Iterable[Row | None] = ()):
        self._grants = grants
        seen: list[str] = []
        hidden: list[str] = []
        for type, assets in ("dataset", datasets), ("job", jobs):
            for asset in filter(None, assets):
                (seen if _level(grants, type, asset) else hidden).append(asset["name"])
        self._context = Context(seen, hidden)

    def label(self, text: str | None, wary: bool = True) -> str | None:
        return text and self._grants.mentions.masked(text, self._context, wary)

    def labels(self, texts: Iterable[str]) -> list[str | None]:
        return [self.label(text) for text in texts]

    def each(self, part: Mapping[str, Any], *fields: str) -> Row:
        return {field: (text := part.get(field)) and self.label(text) for field in fields}

    def phrase(self, text: str | None) -> str | None:
        """A label that may be built from any table's name, as a check's is. A type or an owner only happens to be."""
        text, known = self.label(text), self._grants.known
        return known.masked(text) if text and known else text

    def prose(self, text: str | None) -> str | None:
        return None if self._grants.hide_text else self.phrase(text)

    def address(self, text: str | None) -> str | None:
        """A URL or path if none of it is masked, else None: half of one is of no use."""
        return text if self.prose(text) == text else None

    def producer(self, text: str | None) -> str | None:
        return text if text and self.label(text, wary=not text.startswith(_ENGINES)) == text else None


def _level(grants: Grants, type: str, asset: Mapping[str, Any]) -> Level:
    return grants.level(type, asset["namespace"], asset["name"])


def _kept(part: Mapping[str, Any], *fields: str) -> Row:
    return {field: part[field] for field in fields}


def _edge(grants: Grants, edge: Row) -> Row | None:
    source, target = edge["source"], edge["target"]
    known = _level(grants, source["type"], source)
    if not known or _level(grants, target["type"], target) is not Level.DETAILS:
        return None
    dataset, job = (source, target) if edge["kind"] == "read" else (target, source)
    seen = edge["observed"]
    feeds = (seen and seen["fed_by"]) or ()
    text = _FreeText(
        grants, [dataset, *feeds, *(read for claim in edge["declared"] for read in claim["fed_by"] or ())], [job]
    )

    def declaration(claim: Row) -> Row:
        return {
            # Masked, it would no longer mark the edge as a guess.
            "method": INFERRED if claim["method"] == INFERRED else text.label(claim["method"]),
            "event_time": claim["event_time"],
            "fed_by": visible(claim["fed_by"]),
            # It tells how the job works.
            "reason": text.phrase(claim["reason"]) if _level(grants, "job", job) is Level.DETAILS else None,
        }

    def visible(reads: list[Row] | None) -> list[Row] | None:
        """The reads that the role may see. None left gives an empty list, since null would mean every read."""
        if reads is None or known is Level.EXISTS:
            return None
        return [_kept(read, *_NAME) for read in reads if _level(grants, "dataset", read)]

    if seen:
        seen = {
            **_kept(seen, "run_id", "event_time", "observed_time", "conflicting_outcomes"),
            **text.each(seen, "spec_version", "dataset_version", "code_version", "operation", "job_type"),
            "producer": text.producer(seen["producer"]),
            "fed_by": visible(seen["fed_by"]),
        }
        if known is Level.EXISTS and source is dataset:
            seen["dataset_version"] = None
        elif known is Level.EXISTS:
            seen |= dict.fromkeys(("producer", "spec_version", "code_version", "job_type", "fed_by"))
            seen |= {"run_id": MASK, "conflicting_outcomes": False}
    return {
        **_kept(edge, "format_version", "kind"),
        "source": _kept(source, "type", *_NAME),
        "target": _kept(target, "type", *_NAME),
        "observed": seen,
        "declared": [declaration(claim) for claim in edge["declared"]],
    }


def _column(grants: Grants, record: Row) -> Row | None:
    if min(_level(grants, "job", record["job"]), _level(grants, "dataset", record["dataset"])) is not Level.DETAILS:
        return None
    text = _FreeText(grants, [record["dataset"], *record["inputs"]], [record["job"]])
    inputs = [
        {
            **_kept(source, *_NAME, "column", "observed"),
            "transformations": [
                text.each(step, "type", "subtype") | _kept(step, "masking") for step in source["transformations"]
            ],
            "declared": text.labels(source["declared"]),
        }
        for source in record["inputs"]
        if _level(grants, "dataset", source) is Level.DETAILS
    ]
    if not inputs:
        return None
    names = {side: _kept(record[side], *_NAME) for side in ("job", "dataset")}
    return {**_kept(record, "format_version", "column"), **names, "inputs": inputs}


def _run(grants: Grants, run: Row) -> Row | None:
    if _level(grants, "job", run["job"]) is not Level.DETAILS:
        return None
    elders = {field: run[field] for field in ("parent", "root") if run[field]}
    text = _FreeText(
        grants, [*run["inputs"], *run["outputs"]], [run["job"], *(elder["job"] for elder in elders.values())]
    )
    known = {
        field: {"run_id": elder["run_id"], "job": elder["job"] and _kept(elder["job"], *_NAME)}
        for field, elder in elders.items()
        if not elder["job"] or _level(grants, "job", elder["job"])
    }

    def used(dataset: Row) -> Row:
        told = dataset if _level(grants, "dataset", dataset) is Level.DETAILS else {}
        return {
            **_kept(dataset, *_NAME),
            **text.each(told, "version", "operation"),
            "row_count": told.get("row_count"),
            "failed_checks": [text.phrase(check) for check in told.get("failed_checks", ())],
        }

    return {
        **_kept(run, "format_version", "run_id", "state", "outcome", "outcomes", "conflicting_outcomes", "streaming"),
        **_kept(run, "started_at", "ended_at", "evidence_time", "nominal_start_time", "observed_time"),
        **text.each(run, "scheduler_run_id", "external_query_id", "job_type", "code_version"),
        "outcome_reason": text.phrase(run["outcome_reason"]),
        "job": _kept(run["job"], *_NAME),
        # A rewrite may have taken a hidden name out of the job's.
        "reported_job": run["job"]["name"],
        "parent": known.get("parent"),
        "root": known.get("root"),
        "tags": [text.each(tag, "key", "value") for tag in run["tags"]],
        "inputs": [used(each) for each in run["inputs"] if _level(grants, "dataset", each)],
        "outputs": [used(each) for each in run["outputs"] if _level(grants, "dataset", each) is Level.DETAILS],
        "error": text.prose(run["error"]),
        "producer": text.producer(run["producer"]),
        "timeline": [_kept(entry, "event_time", "event_type") for entry in run["timeline"]],
    }


def _dataset(grants: Grants, record: Row) -> Row | None:
    if not (level := _level(grants, "dataset", record)):
        return None
    told = record if level is Level.DETAILS else {}
    text = _FreeText(grants, [record, *record["aliases"], record["renamed_to"]])

    def joined(alias: Row | None) -> Row | None:
        """An alias if the role has the details of both names, since joined names share them. Else None."""
        if not (told and alias and _level(grants, "dataset", alias) is Level.DETAILS):
            return None
        return _kept(alias, *_NAME, "renamed_at") | text.each(alias, "type")

    life = _kept(record, "lifecycle", "incarnation", "dropped_at")
    life["renamed_to"] = joined(record["renamed_to"])
    if record["renamed_to"] and not life["renamed_to"]:
        # To whoever cannot see where it went, it was dropped.
        life["dropped_at"] = max(life["dropped_at"] or "", record["renamed_to"]["renamed_at"])
        life["lifecycle"] = "active" if life["lifecycle"] == "active" else "dropped"
    return {
        **_described(record, told, text),
        **life,
        **text.each(told, "expect_every"),
        "aliases": [alias for alias in map(joined, record["aliases"]) if alias],
        "columns": [
            {**_kept(column, "name"), **text.each(column, "type"), "description": text.prose(column["description"])}
            for column in told.get("columns", ())
        ],
        "tags": [text.each(tag, "key", "value") | _kept(tag, "column") for tag in told.get("tags", ())],
        "column_notes": [
            {
                **_kept(note, "name"),
                "description": text.prose(note["description"]),
                **{field: text.labels(note[field]) for field in ("classifications", "terms")},
            }
            for note in told.get("column_notes", ())
        ],
        "checks": [
            {"name": text.phrase(check["name"]), **text.each(check, "severity")}
            | _kept(check, "column", "success", "event_time")
            for check in told.get("checks", ())
        ],
    }


def _job(grants: Grants, record: Row) -> Row | None:
    if not (level := _level(grants, "job", record)):
        return None
    told = record if level is Level.DETAILS else {}
    text = _FreeText(grants, jobs=[record, record["pipeline"]])
    pipeline, code = told.get("pipeline"), told.get("code_location")
    code = code and {"url": text.address(code["url"]), "path": text.address(code["path"]), **text.each(code, "version")}
    return {
        **_described(record, told, text),
        **_kept(record, "retired", "retired_at"),
        **text.each(told, "processing_type", "integration"),
        "pipeline": _kept(pipeline, *_NAME) if pipeline and _level(grants, "job", pipeline) else None,
        "tags": [text.each(tag, "key", "value") for tag in told.get("tags", ())],
        "retractions": [
            _kept(each, "kind", "event_time", "run_id", "since", "until", "column", "source_column")
            | {"by": text.label(each["by"]), "reason": text.prose(each["reason"])}
            | {"producer": text.producer(each["producer"])}
            | {end: each[end] and _kept(each[end], *_NAME) for end in _RETRACTED}
            for each in told.get("retractions", ())
            if all(_level(grants, "dataset", each[end]) is Level.DETAILS for end in _RETRACTED if each[end])
        ],
        "gaps": [text.phrase(gap) for gap in told.get("gaps", ())],
        "code_location": code if code and any(code.values()) else None,
    }


def _change(grants: Grants, change: Row) -> Row | None:
    """Each state is redacted as part of a record, by the rules above. A change of hidden parts alone is absent."""
    aspect, cause = Aspect.of(change), change["cause"]
    states = {side: _state(grants, aspect, change[side], change["is_cut"]) for side in ("before", "after")}
    is_seen = any(states.values()) if change["is_cut"] else states["before"] != states["after"]
    if not (is_seen or aspect == Aspect(START)):
        return None
    level = _level(grants, "job", cause["job"]) if cause["job"] else Level.DETAILS
    told = cause if level is Level.DETAILS else {}
    text = _FreeText(grants, [change["dataset"]], [change["job"], cause["job"]])
    return {
        **_kept(change, "format_version", "kind", "column", "is_cut"),
        **{end: change[end] and _kept(change[end], *_NAME) for end in ("job", "dataset")},
        **states,
        "cause": {
            **_kept(cause, "kind", "event_time", "observed_time", "rebuild"),
            **text.each(told, "method", "code_version"),
            "job": _kept(cause["job"], *_NAME) if cause["job"] and level else None,
            "run_id": told.get("run_id"),
        },
    }


def _state(grants: Grants, aspect: Aspect, state: Row | None, is_cut: bool) -> Row | None:
    if state is None or (topic := aspect.topic) is None:
        return None
    if is_cut and topic != "edges":
        levels = (grants.level("", *name) for name in (aspect.job, aspect.dataset) if any(name))
        return dict.fromkeys(state) if min(levels) is Level.DETAILS else None
    record = with_state(aspect, state)
    seen = dict(states_of(as_struct(topic, record and _BY_TOPIC[topic](grants, record)))).get(aspect)
    return None if seen is None else dict(to_builtins(seen))


def _described(record: Row, told: Row, text: _FreeText) -> Row:
    """What jobs and datasets have in common. `told` is the record, or empty where only its existence is granted."""
    return {
        **_kept(record, "format_version", *_NAME),
        **text.each(told, "type"),
        **{field: text.prose(told.get(field)) for field in ("description", "status_note", "access")},
        **{field: text.labels(told.get(field, ())) for field in ("stewards", "classifications", "terms")},
        "owners": [text.each(owner, "name", "type") for owner in told.get("owners", ())],
        "status": told.get("status"),
    }


_BY_TOPIC: dict[str, Callable[[Grants, Row], Row | None]] = {
    "edges": _edge,
    "columns": _column,
    "runs": _run,
    "datasets": _dataset,
    "jobs": _job,
    "changes": _change,
}
