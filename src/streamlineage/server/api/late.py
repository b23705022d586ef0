"""What is late: by root cause, and dataset by dataset."""

from typing import Annotated

from fastapi import APIRouter, Depends, Query

from streamlineage.decisions.late.answer import LateAnswer
from streamlineage.decisions.past import MOMENT, time_of
from streamlineage.decisions.results import CauseFields, LateDataset, LateStatus, LateSubject
from streamlineage.records.decoded import Row
from streamlineage.records.models import Part
from streamlineage.server.api.common import Access, ReadAccess, api_router
from streamlineage.server.api.decision_models import PagedBlindSpot
from streamlineage.server.api.paging import PageWanted, Wanted, blind_spots, few_at_once
from streamlineage.server.watching.late import LateWatch

_MOST_NAMES = 500

At = Annotated[str | None, Query(description=f"What was late then: {MOMENT}.")]
CauseId = Annotated[str | None, Query(description="Only what belongs to this root cause.")]


class PagedRootCause(CauseFields):
    """It has the nearest of its datasets, as many as `names` allows, and counts the rest."""

    datasets: list[LateDataset]
    more_datasets: int


class LatePage(Part):
    subject: LateSubject
    total: int
    next_cursor: str | None
    blind_spots: list[PagedBlindSpot]


class LateCauses(LatePage):
    items: list[PagedRootCause]


class LateDatasets(LatePage):
    items: list[LateDataset]


def late_router(watch: LateWatch) -> APIRouter:
    router = api_router("decisions")
    router.dependencies.append(Depends(few_at_once(), scope="function"))

    def answer_for(access: ReadAccess, at: str | None) -> LateAnswer:
        with access.graph() as graph:
            time = None if at is None else time_of(graph.reader, at)
        return watch.answer(access.grants, time)

    @router.get("/late", response_model=LateCauses)
    def late(access: Access, wanted: Wanted, cause_id: CauseId = None, at: At = None) -> Row:
        """The root causes of what is overdue, failed to load or was built from old data. The widest comes first."""
        answer, most = answer_for(access, at), wanted.names
        page = wanted.of([cause for cause in answer["rows"] if cause_id in (None, cause["id"])])
        page["items"] = [
            {**cause, "datasets": cause["datasets"][:most], "more_datasets": max(0, len(cause["datasets"]) - most)}
            for cause in page["items"]
        ]
        return page | _about(answer, access, wanted)

    @router.get("/late/datasets", response_model=LateDatasets)
    def late_datasets(
        access: Access,
        wanted: Wanted,
        name: Annotated[
            tuple[str, ...],
            Query(max_length=_MOST_NAMES, description="Only these, as replies spell them: bare, or NAMESPACE/NAME."),
        ] = (),
        cause_id: CauseId = None,
        status: Annotated[tuple[LateStatus, ...], Query(description="Only these.")] = (),
        at: At = None,
    ) -> Row:
        """The same datasets as one list, to mark those of a drawing. Without `at` it shares a kept answer."""
        answer, names = answer_for(access, at), set(name)
        rows = [
            row
            for cause in answer["rows"]
            if cause_id in (None, cause["id"])
            for row in cause["datasets"]
            if not status or row["status"] in status
            if not names or row["name"] in names or f"{row['namespace']}/{row['name']}" in names
        ]
        return wanted.of(rows) | _about(answer, access, wanted)

    return router


def _about(answer: LateAnswer, access: ReadAccess, wanted: PageWanted) -> Row:
    return {
        "subject": answer["subject"],
        "blind_spots": blind_spots(access.grants, answer["blind_spots"], wanted.names),
    }
