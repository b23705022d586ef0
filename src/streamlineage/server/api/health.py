"""status, the runs behind it, coverage, dead-letters and refused-pushes."""

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from itertools import chain, islice
from typing import Annotated, Literal

from fastapi import APIRouter, HTTPException, Query

from streamlineage.decisions.blind_spots import ignored_jobs
from streamlineage.health.coverage.checks import CHECKS, CoverageRow
from streamlineage.health.status.completeness import CLASSES, RunClass, completeness, count_runs, runs_of_class
from streamlineage.health.status.report import records_lost, window_start
from streamlineage.kafka.meta import input_losses
from streamlineage.processor.advice import ADVICE
from streamlineage.reading.naming.names import GENERATION
from streamlineage.reading.problems import Reason
from streamlineage.readmodel.database import DatabaseUnavailableError
from streamlineage.records.decoded import Row
from streamlineage.records.times import format_time, now_micros
from streamlineage.server.api.common import Access, Cursor, Limit, ReadAccess, api_router, cursor_of, position_in
from streamlineage.server.api.health_models import CoveragePage, DeadLetters, GraphStatus, IncompleteRuns, RefusedPushes
from streamlineage.server.api.paging import PageWanted, Wanted, blind_spots
from streamlineage.server.following.live_model import LiveModel, NotReadyError
from streamlineage.server.push.refusals import RecentRefusals
from streamlineage.server.watching.backlog import BacklogWatch
from streamlineage.server.watching.coverage import CoverageWatch
from streamlineage.server.watching.dead_letters import DeadLetterWatch
from streamlineage.settings import Settings

_MOST_NAMESPACES = 1000


def health_router(
    model: LiveModel,
    watch: CoverageWatch,
    backlog: BacklogWatch,
    letters: DeadLetterWatch,
    refusals: RecentRefusals,
    settings: Settings,
) -> APIRouter:
    router = api_router("health")

    def of_the_graph(access: ReadAccess) -> Row:
        since = window_start(settings, now := now_micros())
        with access.graph() as graph:
            is_empty = not any(chain(graph.reader.nodes("dataset"), graph.reader.nodes("job")))
            found: Row = {"ready": True, "waiting_for": None, "empty": is_empty}
            found["better_names_waiting"] = model.names.generation < GENERATION
            if not access.grants.is_unrestricted:
                measured = watch.freshest(access.grants)
                return found | (_completeness(measured.run_counts, measured.time) if measured else {})
            found |= _completeness(count_runs(graph.reader, now, since, settings.run_timeout), now)
        found["input_records_lost"] = records_lost(input_losses(model.meta), since)
        return found | {"dead_letters": letters.total()}

    @router.get("/status", response_model=GraphStatus)
    def status(access: Access) -> Row:
        """Lag, completeness and readiness. It answers while the workers are down, and while the server catches up."""
        # The cause may name brokers, and how much is left tells the size of the whole graph.
        waiting_for = (access.grants.is_unrestricted and model.feed.not_ready()) or "the graph is being read"
        found = {"ready": False, "waiting_for": waiting_for, "namespaces": [], "more_namespaces": 0}
        if not access.grants.is_unrestricted:
            found["lag_by_partition"] = found["input_topics_missing"] = None
        found["refused_pushes"] = refusals.total if access.grants.is_unrestricted else None
        with suppress(NotReadyError, DatabaseUnavailableError):
            found |= of_the_graph(access)
        return dict.fromkeys(GraphStatus.model_fields) | backlog.summary() | found

    @router.get("/incomplete-runs", response_model=IncompleteRuns)
    def incomplete_runs(
        access: Access,
        kind: Literal["no_start", "no_end", "open"],
        namespace: Annotated[str | None, Query(description="Of the jobs.")] = None,
        limit: Limit = 50,
        cursor: Cursor = None,
    ) -> Row:
        """The runs behind one of the counts in `status`, by job."""
        since, first = window_start(settings, now := now_micros()), max(0, position_in(cursor, int) or 0)
        with access.graph() as graph:
            found = runs_of_class(graph.reader, kind, now, since, settings.run_timeout)
            found = [(job, number) for job, number in found if namespace in (None, job[0])]
            page, of_job = PageWanted(kind, first, limit, 0).of(found), Counter(job for job, _ in found)
            items = [
                {**run, "of_job": of_job[job]} for job, number in page["items"] if (run := graph.reader.run(number))
            ]
        return page | {"items": items}

    @router.get("/coverage", response_model=CoveragePage)
    def coverage(
        access: Access,
        wanted: Wanted,
        check: Annotated[
            tuple[str, ...], Query(description="Only these.", json_schema_extra={"items": {"enum": list(CHECKS)}})
        ] = (),
        namespace: str | None = None,
        producer: str | None = None,
    ) -> Row:
        """What is missing from the graph, by check, namespace and producer, with the names behind each count."""
        if not CHECKS.keys() >= set(check):
            raise HTTPException(422, f"check: give any of {', '.join(CHECKS)}")
        measured = watch.required(access.grants)
        rows = [
            row
            for row in measured.coverage.rows
            if (not check or row.check in check) and namespace in (None, row.namespace)
            if producer in (None, row.producer)
        ]
        with access.graph() as graph:
            ignored = ignored_jobs(graph, graph.jobs()) if graph.rules.ignore_jobs else []
        page = wanted.of(rows)
        return page | {
            "items": [_with_first_gaps(measured.with_gaps(row), wanted.names) for row in page["items"]],
            "measured_time": format_time(measured.time),
            "blind_spots": blind_spots(access.grants, ignored, wanted.names),
        }

    @router.get("/dead-letters", response_model=DeadLetters)
    def dead_letters(
        access: Access,
        reason: Annotated[tuple[Reason, ...], Query(description="Only these.")] = (),
        limit: Limit = 50,
        cursor: Cursor = None,
    ) -> Row:
        """The events that could not be used, newest first. One may name anything, so a restricted role gets none."""
        until, is_unrestricted = position_in(cursor, tuple[int, str, int, int]), access.grants.is_unrestricted
        model.check_ready()
        kept = model.dead_letters.newest_first() if is_unrestricted else []
        kept = [each for each in kept if not reason or each.letter.reason in reason]
        rest = [each for each in kept if until is None or each.order < until]
        return {
            "items": [
                dict(letter) | {"advice": ADVICE.get(letter.reason), "sender": letters.sender(letter)}
                for _, letter in rest[:limit]
            ],
            "total": len(kept),
            "next_cursor": cursor_of(rest[limit - 1].order) if len(rest) > limit else None,
            "truncated": is_unrestricted and model.dead_letters.truncated,
            "blind_spots": blind_spots(access.grants),
        }

    @router.get("/refused-pushes", response_model=RefusedPushes)
    def refused_pushes(access: Access) -> Row:
        """What this server has refused since it started, by sender. A restricted role gets none."""
        items = refusals.newest_first() if access.grants.is_unrestricted else []
        return {"items": items, "blind_spots": blind_spots(access.grants)}

    return router


def _completeness(by_namespace: Mapping[str, Counter[RunClass]], time: int) -> Row:
    def figures(counts: Counter[RunClass]) -> Row:
        return {"runs": {name: counts[name] for name in CLASSES}, "event_completeness": completeness(counts)}

    rows = [{"namespace": name, **figures(counts)} for name, counts in sorted(by_namespace.items()) if counts.total()]
    rows.sort(key=lambda row: 2 if row["event_completeness"] is None else row["event_completeness"])
    return figures(sum(by_namespace.values(), Counter())) | {
        "namespaces": rows[:_MOST_NAMESPACES],
        "more_namespaces": len(rows[_MOST_NAMESPACES:]),
        "runs_counted_time": format_time(time),
    }


def _with_first_gaps(row: CoverageRow, most: int) -> Row:
    gaps = dict(islice(row.gaps.items(), most))
    return {**row._replace(gaps=gaps).as_json(), "more_gaps": len(row.gaps) - len(gaps)}
