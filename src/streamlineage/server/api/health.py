"""status, coverage and dead-letters."""

from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from itertools import islice
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query

from streamlineage.decisions.blind_spots import ignored_jobs
from streamlineage.health.completeness import CLASSES, Class, completeness
from streamlineage.health.coverage import CHECKS
from streamlineage.health.coverage import Row as CoverageRow
from streamlineage.health.run_index import IndexUnavailableError
from streamlineage.health.status import records_lost, window_start
from streamlineage.kafka.meta import INPUT_LOSS
from streamlineage.processor.advice import ADVICE
from streamlineage.reading.naming.names import GENERATION
from streamlineage.reading.problems import Reason
from streamlineage.records.decoded import Row
from streamlineage.records.times import format_time, now_micros
from streamlineage.server.api.answering import Wanted, blind_spots
from streamlineage.server.api.common import Cursor, Limit, Seen, api_router, cursor_of, place_of
from streamlineage.server.api.health_models import Coverage, DeadLetters, Status
from streamlineage.server.following.catalog import Catalog
from streamlineage.server.following.view import NotReadyError, View
from streamlineage.server.watching.backlog import BacklogWatch
from streamlineage.server.watching.surveyor import Surveyor
from streamlineage.settings import Settings

_MOST_NAMESPACES = 1000


def health_router(view: View, surveyor: Surveyor, backlog: BacklogWatch, settings: Settings) -> APIRouter:
    router = api_router("health")

    def of_the_graph(seen: Catalog) -> Row:
        now = now_micros()
        with seen.graph() as graph:
            found: Row = {"ready": True, "waiting_for": None, "empty": graph.is_empty()}
        found["better_names_waiting"] = view.names().generation < GENERATION
        if not seen.sight.is_total:
            survey = surveyor.freshest(seen.sight)
            return found | (_completeness(survey.runs.counts, survey.time) if survey else {})
        since = window_start(settings, now)
        with view.whole():
            found |= _completeness(view.runs.counts(now, since, settings.run_timeout), now)
            found["input_records_lost"] = records_lost(view.meta.records(INPUT_LOSS), since)
        return found | {"dead_letters": len(view.letters.newest_first())}

    @router.get("/status", response_model=Status)
    def status(seen: Seen) -> Row:
        """Lag, completeness and readiness. It answers while the workers are down, and while the server catches up."""
        # The cause may name brokers, and how much is left tells the size of the whole graph.
        waiting_for = (seen.sight.is_total and view.feed.not_ready()) or "the graph is being read"
        found = {"ready": False, "waiting_for": waiting_for, "namespaces": [], "more_namespaces": 0}
        with suppress(NotReadyError, IndexUnavailableError):
            found |= of_the_graph(seen)
        return dict.fromkeys(Status.model_fields) | backlog.summary() | found

    @router.get("/coverage", response_model=Coverage)
    def coverage(
        seen: Seen,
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
        survey = surveyor.required(seen.sight)
        rows = [
            row
            for row in survey.coverage.rows
            if (not check or row.check in check) and namespace in (None, row.namespace)
            if producer in (None, row.producer)
        ]
        with seen.graph() as graph:
            ignored = ignored_jobs(graph, graph.jobs()) if graph.tidying().ignore_jobs else []
        page = wanted.of(rows)
        return page | {
            "items": [_with_first_gaps(row, wanted.names) for row in page["items"]],
            "measured_time": format_time(survey.time),
            "blind_spots": blind_spots(seen.sight, ignored, wanted.names),
        }

    @router.get("/dead-letters", response_model=DeadLetters)
    def dead_letters(
        seen: Seen,
        reason: Annotated[tuple[Reason, ...], Query(description="Only these.")] = (),
        limit: Limit = 50,
        cursor: Cursor = None,
    ) -> Row:
        """The events that could not be used, newest first. One may name anything, so a restricted role gets none."""
        until, is_total = place_of(cursor, tuple[int, str, int, int]), seen.sight.is_total
        with view.whole():
            kept = view.letters.newest_first() if is_total else []
        kept = [each for each in kept if not reason or each.letter.reason in reason]
        rest = [each for each in kept if until is None or each.order < until]
        return {
            "items": [dict(letter) | {"advice": ADVICE.get(letter.reason)} for _, letter in rest[:limit]],
            "total": len(kept),
            "next_cursor": cursor_of(rest[limit - 1].order) if len(rest) > limit else None,
            "truncated": is_total and view.letters.truncated,
            "blind_spots": blind_spots(seen.sight),
        }

    return router


def _completeness(by_namespace: Mapping[str, Counter[Class]], time: int) -> Row:
    def figures(counts: Counter[Class]) -> Row:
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
    return row._replace(gaps=gaps).as_json() | {"more_gaps": len(row.gaps) - len(gaps)}
