"""Reads our own facets that retract or deny lineage. docs/operate/correcting.md gives their form."""

from typing import NotRequired

from msgspec import Raw

from streamlineage.reading.naming.names import Names
from streamlineage.reading.parsing import facets
from streamlineage.reading.parsing.budget import Budget
from streamlineage.reading.parsing.facets import Facet, Items, SentName, Word
from streamlineage.reading.parsing.times import read_run_id, read_time
from streamlineage.reading.problems import invalid, quoted
from streamlineage.records.decoded import Name
from streamlineage.rules.events.signals import AnySignal, Denials, RetractionSignal, RetractionSubject, Unretirement

_TEXT_CHARACTERS = 1000
_FORMS = [
    {"runId"},
    {"producer"},
    {"since", "until"},
    *({"producer", *times} for times in ({"since"}, {"until"}, {"since", "until"})),
    {"dataset", "until"},
]
_DENIAL_FORMS = [
    {"read"},
    {"write"},
    {"read", "write"},
    {"read", "write", "column"},
    {"read", "write", "column", "sourceColumn"},
]


class _Signed(Facet, total=False):
    by: str | None
    reason: str | None


class _SentSubject(_Signed, total=False):
    runId: Word
    producer: Word
    since: Word
    until: Word
    dataset: SentName
    read: SentName
    write: SentName
    column: Word
    sourceColumn: Word


class RetractionFacet(_Signed, total=False):
    settled: bool
    undo: bool
    subjects: Items[_SentSubject]
    retirement: Word


class _DeniedFacet(Facet):
    denied: NotRequired[Items[_SentSubject]]


_retraction = facets.FacetReader("streamlineage_retraction", RetractionFacet, is_counted=False)
_denied = facets.FacetReader("streamlineage_denied", _DeniedFacet, is_counted=False)


def read_retraction(raw: Raw, budget: Budget) -> RetractionFacet:
    """Validates a retraction facet.

    Unlike other facets it is the event's whole purpose, so a malformed one refuses the event.
    """
    if (facet := _retraction(raw, budget)) is None:
        raise invalid("streamlineage_retraction: it does not have the form that docs/operate/correcting.md gives")
    return facet


def retraction_signals(facet: RetractionFacet, job: Name, time: int, names: Names, budget: Budget) -> list[AnySignal]:
    """Returns the signals that a retraction facet sends to its job."""
    spelling = None if facet.get("settled") else names
    signals: list[AnySignal] = [
        RetractionSignal(job, subject, time, *_signature(facet, budget), is_undone=facet.get("undo", False))
        for sent in facet.get("subjects", ())
        if (subject := _subject(sent, _FORMS, spelling))
    ]
    if "retirement" in facet:
        signals.append(Unretirement(job, _time(facet["retirement"])))
    return signals


def denials_signal(raw: Raw, job: Name, time: int, names: Names, budget: Budget) -> Denials:
    """Returns the signal with all that is denied of a job. Without the facet, it withdraws every denial."""
    if (facet := _denied(raw, budget) if raw else {}) is None:
        raise invalid("streamlineage_denied: it does not have the form that docs/operate/correcting.md gives")
    denied = [
        RetractionSignal(job, subject, time, *_signature(sent, budget))
        for sent in facet.get("denied", ())
        if (subject := _subject(sent, _DENIAL_FORMS, names))
    ]
    return Denials(job, time, denied)


def _subject(sent: _SentSubject, forms: list[set[str]], names: Names | None) -> RetractionSubject | None:
    """Reads what a retraction or a denial is about. Returns None if that is a dataset which the name rules ignore."""
    if (given := sent.keys() - {"by", "reason"}) not in forms:
        allowed = "; ".join(" and ".join(sorted(form)) for form in forms)
        raise invalid(f"a retraction gives {', '.join(sorted(given)) or 'nothing'}, and needs one of: {allowed}")
    datasets: list[Name | None] = []
    for named in sent.get("dataset"), sent.get("read"), sent.get("write"):
        name = named and (named["namespace"], named["name"])
        if name and names and (name := names.dataset(name)) is None:
            return None
        datasets.append(name or None)
    return RetractionSubject(
        run_id=read_run_id(sent["runId"]) if "runId" in sent else None,
        producer=sent.get("producer"),
        since=_time(sent["since"]) if "since" in sent else None,
        until=_time(sent["until"]) if "until" in sent else None,
        dataset=datasets[0],
        read=datasets[1],
        write=datasets[2],
        column=sent.get("column"),
        source_column=sent.get("sourceColumn"),
    )


def _signature(signed: _Signed, budget: Budget) -> tuple[str | None, str | None]:
    by, reason = (text and budget.masked(text, _TEXT_CHARACTERS) for text in (signed.get("by"), signed.get("reason")))
    return by or None, reason or None


def _time(text: str) -> int:
    if (time := read_time(text)) is None:
        raise invalid(f"a retraction's time {quoted(text)} is not an ISO 8601 time, such as 2026-01-05T10:05:00Z")
    return time
