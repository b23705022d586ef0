"""impact, trace, copies, unused and drift. They call what the commands call."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Annotated, Any

from fastapi import APIRouter, Depends, HTTPException, Query

from streamlineage.decisions.activity import Activity
from streamlineage.decisions.changed_steps import add_changes
from streamlineage.decisions.copies import copies as find_copies
from streamlineage.decisions.history import History
from streamlineage.decisions.impact import impact as find_impact
from streamlineage.decisions.past import graph_at, past_gaps, time_of
from streamlineage.decisions.results import Answer, BlindSpot, blind_spot, blind_spot_at
from streamlineage.decisions.trace import add_job_gaps, read_moment, traced_name
from streamlineage.decisions.trace import trace as find_trace
from streamlineage.decisions.unused import unused as find_unused
from streamlineage.durations import format_duration, parse_duration
from streamlineage.health.drift.comparison import DriftKind, EdgeComparison
from streamlineage.health.drift.selection import NO_DECLARATION, NOT_COMPARED, compare_jobs, wanted_rows
from streamlineage.reading.naming.names import Names
from streamlineage.records.decoded import Row
from streamlineage.records.tags import TagFilter
from streamlineage.records.times import format_time, now_micros
from streamlineage.server.api.common import Access, Exclude, Namespace, NodeName, api_router
from streamlineage.server.api.decision_models import Copies, Drift, Impact, Trace, Unused
from streamlineage.server.api.history import AsOf
from streamlineage.server.api.paging import Pages, Wanted, few_at_once
from streamlineage.server.following.live_model import LiveModel
from streamlineage.server.watching.coverage import CoverageWatch
from streamlineage.server.watching.measuring import MeasuredCoverage

MOST_TRACED = 100_000
"""Runs, and the datasets that they name."""
_OLD_SECONDS = 30
_MOST_CHOICES = 100
_LENGTH = "A length of time such as 12h or 30d."


def decisions_router(model: LiveModel, coverage: CoverageWatch) -> APIRouter:
    router, pages = api_router("decisions"), Pages()
    router.dependencies.append(Depends(few_at_once(), scope="function"))

    @router.get("/impact", response_model=Impact)
    def impact(
        access: Access,
        wanted: Wanted,
        name: NodeName,
        namespace: Namespace = None,
        column: str | None = None,
        active_within: Annotated[str | None, Query(description=f"Follow only edges proved since. {_LENGTH}")] = None,
        exclude: Exclude = (),
        at: AsOf = None,
    ) -> Row:
        """Who is affected by a change to a dataset or column, nearest first, with their owners and last real use."""
        within = None if active_within is None else _length("active_within", active_within)
        measured = None if at else coverage.freshest(access.grants)

        def find() -> Answer[Any, Any]:
            with access.graph() as present:
                time = None if at is None else time_of(present.reader, at)
                graph = present if time is None else graph_at(present, time)
                start = graph.find(name, namespace, "dataset")
                found = find_impact(
                    graph, start, column, active_within=within, activity=_activity(measured), exclude=exclude
                )
                if time is not None:
                    found["subject"]["at"] = format_time(time)
                    found["blind_spots"] += past_gaps(graph)
            return dated(found, measured)

        return pages.page(access.grants, wanted, measured, find)

    @router.get("/trace", response_model=Trace)
    def trace(
        access: Access,
        wanted: Wanted,
        name: NodeName,
        namespace: Namespace = None,
        at: Annotated[str | None, Query(description="The data as it was then: a time, or an age such as 12h.")] = None,
        run_id: Annotated[str | None, Query(description="The data as this run wrote it.")] = None,
        forward: Annotated[bool, Query(description="List the runs that consumed it instead.")] = False,
        depth: Annotated[int | None, Query(ge=1, description="The most runs in a chain after the first.")] = None,
    ) -> Row:
        """The run that wrote a dataset, and those behind its inputs, with failed runs and checks."""
        if at is not None and run_id is not None:
            raise HTTPException(422, "give at or run_id, not both")
        try:
            time = None if at is None else read_moment(at, now_micros())
        except ValueError as problem:
            raise HTTPException(422, f"at: {problem}") from None
        measured = coverage.freshest(access.grants)

        def find() -> Answer[Any, Any]:
            with access.graph() as graph:
                start = traced_name(graph, name, namespace)
                history = History(graph.reader, MOST_TRACED)
                answer = find_trace(history, start, at=time, run_id=run_id, forward=forward, depth=depth)
                add_job_gaps(graph, answer)
                add_changes(graph, answer)
            return answer

        return pages.page(access.grants, wanted, measured, find)

    @router.get("/copies", response_model=Copies)
    def copies(
        access: Access,
        wanted: Wanted,
        tag: Annotated[str, Query(min_length=1, description="KEY, or KEY=VALUE.")] = "pii",
    ) -> Row:
        """Everywhere that tagged columns flow, masked or not, the surest first."""
        tags, measured = TagFilter.parse(tag), coverage.freshest(access.grants)

        def find() -> Answer[Any, Any]:
            with access.graph() as graph:
                return dated(find_copies(graph, tags, activity=_activity(measured)), measured)

        return pages.page(access.grants, wanted, measured, find)

    @router.get("/unused", response_model=Unused)
    def unused(
        access: Access,
        wanted: Wanted,
        period: Annotated[str, Query(alias="for", description=f"How long nothing has read them. {_LENGTH}")] = "90d",
        namespace: Annotated[str | None, Query(description="Only in this namespace.")] = None,
    ) -> Row:
        """Candidates for retirement: the datasets that nothing but a test has read for a time."""
        length, measured = _length("for", period), coverage.required(access.grants)

        def find() -> Answer[Any, Any]:
            with access.graph() as graph:
                return dated(find_unused(graph, measured.activity, length, now_micros(), namespace), measured)

        return pages.page(access.grants, wanted, measured, find)

    @router.get("/drift", response_model=Drift)
    def drift(
        access: Access,
        wanted: Wanted,
        job: Annotated[
            tuple[str, ...], Query(max_length=_MOST_CHOICES, description="A name, NAMESPACE/NAME, or a pattern.")
        ] = (),
        namespace: Annotated[str | None, Query(description="Only the jobs of this namespace.")] = None,
        kind: Annotated[tuple[DriftKind, ...], Query(description="By default, dormant and undeclared.")] = (),
        method: Annotated[tuple[str, ...], Query(description="Count only these methods' declarations.")] = (),
        dormant_for: Annotated[str | None, Query(description=f"Leave out branches that ran since. {_LENGTH}")] = None,
    ) -> Row:
        """Where declarations and runs disagree: dormant branches, and undeclared reads and writes."""
        length = None if dormant_for is None else _length("dormant_for", dormant_for)
        measured = coverage.freshest(access.grants)

        def find() -> Answer[Any, Any]:
            with access.graph() as graph:
                compared = compare_jobs(graph.reader, job, namespace, method, Names(model.names))
            rows = [row.as_json() for row in wanted_rows(compared, kind, length, now_micros())]
            return {"subject": {}, "rows": rows, "blind_spots": _not_compared(compared, kind)}

        return pages.page(access.grants, wanted, measured, find)

    return router


def _length(parameter: str, text: str) -> timedelta:
    try:
        return parse_duration(text)
    except ValueError as problem:
        raise HTTPException(422, f"{parameter}: {problem}") from None


def _activity(measured: MeasuredCoverage | None) -> Activity | None:
    return measured.activity if measured else None


def dated(answer: Answer[Any, Any], measured: MeasuredCoverage | None) -> Answer[Any, Any]:
    """Adds a blind spot if coverage was measured a while ago."""
    if measured and (age := (now_micros() - measured.time) / 1e6) > _OLD_SECONDS:
        answer["blind_spots"] += blind_spot("survey_age", f"Silent jobs are as they were {format_duration(age)} ago")
    return answer


def _not_compared(compared: Sequence[EdgeComparison], listed: Sequence[DriftKind]) -> list[BlindSpot]:
    spots = [] if compared else blind_spot("no_declaration", f"There is {NO_DECLARATION}")
    for kind, meaning in NOT_COMPARED.items():
        jobs = ("/".join(row.job) for row in compared if row.kind == kind and kind not in listed)
        spots += blind_spot_at(kind, f"Not compared: jobs {meaning}", jobs)
    return spots
