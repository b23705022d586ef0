"""Builds a run's published record."""

from typing import Any, cast

from streamlineage.records import structs
from streamlineage.records.decoded import Name
from streamlineage.records.keys import encode_key
from streamlineage.records.outputs import Output
from streamlineage.records.times import NEVER, format_time
from streamlineage.rules.events.observation import EVENT_TYPES
from streamlineage.rules.runs.merging import MergedRun
from streamlineage.rules.stamps import rank_of, time_of

_TYPES = cast(tuple[structs.EventType, ...], EVENT_TYPES)
_OUTCOMES: dict[str, tuple[structs.Outcome | None, str | None]] = {
    "COMPLETE": ("succeeded", None),
    "FAIL": ("failed", None),
    "ABORT": ("failed", "it was aborted"),
}
_NOT_ENDED = (None, None)


def run_record(run: MergedRun, job: Name, run_id: str, now: str) -> Output:
    """Returns the run's record for the runs topic."""
    facts: dict[str, Any] = {name: value for name, (_, value) in run.facts.items()}
    fact = facts.get
    outcomes, override = run.outcomes(), run.override()
    state, ended = run.state(outcomes)
    is_overridden = override is not None and (state == "COMPLETE" or (override[0] == "skipped" and state != "FAIL"))
    outcome, reason = override if override and is_overridden else _OUTCOMES.get(state, _NOT_ENDED)
    evidence, nominal = NEVER if override else run.completed_time(), fact("nominal_start_time")
    record = structs.Run(
        job=structs.Named(namespace=job[0], name=job[1]),
        run_id=run_id,
        reported_job=facts["reported_job"],
        state=state,
        outcome=outcome,
        outcome_reason=reason,
        outcomes=[_TYPES[rank] for rank in outcomes],
        conflicting_outcomes=len(outcomes) > 1,
        streaming=run.streaming,
        started_at=None if run.started is None else format_time(run.started),
        ended_at=None if ended is None else format_time(ended),
        evidence_time=None if evidence == NEVER else format_time(evidence),
        nominal_start_time=None if nominal is None else format_time(nominal),
        parent=_described_parent(fact("parent")),
        root=_described_parent(fact("root")),
        scheduler_run_id=fact("scheduler_run_id"),
        tags=_described_tags(run.tags) if run.tags else [],
        inputs=_described_datasets(run.inputs),
        outputs=_described_datasets(run.outputs),
        external_query_id=fact("external_query_id"),
        error=fact("error"),
        producer=fact("producer"),
        job_type=fact("job_type"),
        code_version=fact("code_version"),
        observed_time=now,
        timeline=[
            structs.TimelineEntry(event_time=format_time(time_of(stamp)), event_type=_TYPES[rank_of(stamp)])
            for stamp in sorted(run.timeline)
        ],
    )
    return Output("runs", encode_key(*job, run_id), record)


def _described_parent(parent: Any) -> structs.ParentRun | None:
    if parent is None:
        return None
    run_id, namespace, name = parent
    return structs.ParentRun(run_id=run_id, job=structs.Named(namespace=namespace, name=name) if name else None)


def _described_tags(tags: dict[str, tuple[int, Any]]) -> list[structs.Tag]:
    return [structs.Tag(key=key, value=value) for key in sorted(tags) for value in tags[key][1]]


def _described_datasets(datasets: dict[Name, dict[str, tuple[int, Any]]]) -> list[structs.RunDataset]:
    return [
        structs.RunDataset(
            namespace=namespace,
            name=name,
            version=facts["version"][1] if "version" in facts else None,
            row_count=facts["row_count"][1] if "row_count" in facts else None,
            operation=facts["operation"][1] if "operation" in facts else None,
            failed_checks=list(facts["failed_checks"][1]) if "failed_checks" in facts else [],
        )
        for (namespace, name), facts in sorted(datasets.items())
    ]
