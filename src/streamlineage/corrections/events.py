"""Builds the events that take lineage back. docs/operate/correcting.md gives their form."""

from collections.abc import Sequence
from dataclasses import dataclass

from streamlineage.reading.naming.names import GENERATION, Names
from streamlineage.records.decoded import Name, Record, Row, name_fields, name_of
from streamlineage.records.openlineage import EventJson, Producer, given
from streamlineage.records.times import format_time

_PRODUCER = Producer("urn:streamlineage:retire")


@dataclass(frozen=True)
class Corrector:
    """Builds correcting events.

    It holds who corrects, when and why, and the name rules that the events will go through.
    """

    names: Names
    generation: int
    time: int
    by: str | None = None
    reason: str | None = None
    undo: bool = False

    def retraction(self, job: Name, subjects: Sequence[Row], retirement: str | None = None) -> EventJson:
        """Returns the event that retracts these subjects of a job.

        With `undo` they count again, and the `retirement` of that time is undone too.
        """
        datasets = [name_of(each["dataset"]) for each in subjects if "dataset" in each]
        is_plain = self.names.job(job) == job and all(self.names.dataset(name) == name for name in datasets)
        return self._event("Job", job, self._facet("Job", is_plain, subjects=subjects, retirement=retirement))

    def erasure(self, dataset: Name) -> EventJson:
        """Returns the event that hides a dataset's own metadata."""
        return self._event("Dataset", dataset, self._facet("Dataset", self.names.dataset(dataset) == dataset))

    def retirement(self, job: Name, reported_name: str | None, subjects: Sequence[Row]) -> EventJson:
        """Returns the event that retires a job, and retracts these subjects with it."""
        sent = ((job[0], name) for name in (reported_name, job[1]) if name)
        spelling = next((name for name in sent if self.names.job(name) == job), None)
        facets = {"streamlineage_retired": _PRODUCER.custom_facet("Job")}
        if subjects or not spelling or self.reason:
            return self._event("Job", job, facets | self._facet("Job", self.names.job(job) == job, subjects=subjects))
        return self._event("Job", spelling, facets)

    def _facet(self, kind: str, is_plain: bool, **fields: object) -> Row:
        """Returns the retraction facet.

        Its names are marked as settled where the rules would change them again, or a rebuild is going to.
        """
        is_settled = not is_plain or self.generation < GENERATION
        said = given(settled=is_settled, undo=self.undo, by=self.by, reason=self.reason, **fields)
        return {"streamlineage_retraction": _PRODUCER.custom_facet(kind, **said)}

    def _event(self, kind: str, name: Name, facets: Row) -> EventJson:
        subject = {kind.lower(): name_fields(name) | {"facets": facets}}
        return {"eventTime": format_time(self.time), **_PRODUCER.event(kind, **subject)}


def subject_of(retraction: Record) -> Row:
    """Converts an entry of a job record's `retractions` to the subject that an event gives."""
    fields = {name: retraction[name] for name in ("producer", "since", "until", "dataset")}
    return given(runId=retraction["run_id"], **fields)
