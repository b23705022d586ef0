"""Reads one input record. It keeps no state but caches, and reads no clock."""

import re
from collections.abc import Collection
from functools import lru_cache

from streamlineage.reading.datasets import DatasetReader
from streamlineage.reading.engines import Engines
from streamlineage.reading.engines.engine import EngineName
from streamlineage.reading.lineage import add_cited_inputs, add_lineage
from streamlineage.reading.metadata import MetadataReader, pipeline, with_partial_schema
from streamlineage.reading.naming.names import Names, NameSettings
from streamlineage.reading.parsing import facets
from streamlineage.reading.parsing.budget import Budget
from streamlineage.reading.parsing.envelope import (
    Envelope,
    EnvelopeWithPattern,
    JobFacets,
    SentJob,
    SentRun,
    ShortFields,
    open_envelope,
)
from streamlineage.reading.parsing.memo import Memo
from streamlineage.reading.parsing.short import expand_short_event
from streamlineage.reading.parsing.times import read_run_id, read_time
from streamlineage.reading.problems import CorrectionError, UnreadableError, invalid, quoted
from streamlineage.reading.retractions import RetractionFacet, denials_signal, read_retraction, retraction_signals
from streamlineage.reading.run_facts import RunFactReader
from streamlineage.reading.secrets import masked
from streamlineage.reading.settled import read_settled
from streamlineage.reading.templates import Templates, template_key
from streamlineage.records.decoded import Name
from streamlineage.records.times import EARLIEST, LATEST, format_time
from streamlineage.rules import limits
from streamlineage.rules.datasets.reports import DatasetReport
from streamlineage.rules.dumping import FoldItem
from streamlineage.rules.events.observation import (
    EVENT_TYPES,
    OTHER,
    START,
    DeclaredBy,
    FactValue,
    Observation,
    author_of,
)
from streamlineage.rules.events.signals import JobUnlisted
from streamlineage.rules.limits import TooLargeError
from streamlineage.rules.metadata.merging import WRITER
from streamlineage.rules.storage.entries import encode
from streamlineage.rules.storage.work import WorkMeter

TOPIC_PATTERN = "it reads topics by a pattern, and its events do not say which"
UNSEEN_WRITES = "Kafka shows what a program reads, and not what it writes"
_GAP_CHARACTERS = 500
_SNAPSHOT = "COMPLETE_SNAPSHOT"
_RANKS = {name: rank for rank, name in enumerate(EVENT_TYPES)}
_FUTURE_MICROS = 24 * 3600 * 1_000_000
_SPEC_VERSION = re.compile(r"/spec/(\d+-\d+-\d+)/")
_URL_CHARACTERS = 512
_NO_JOB_FACETS = JobFacets()


class EventReader:
    """Reads input records under one set of name rules and corrections."""

    def __init__(
        self, names: NameSettings | Names, default_namespace: str, corrections_off: Collection[EngineName] = ()
    ) -> None:
        self._names = names if isinstance(names, Names) else Names(names)
        self._engines = Engines(self._names, corrections_off)
        self._metadata = MetadataReader(self._names)
        self._datasets = DatasetReader(self._names, self._metadata)
        self._run_facts = RunFactReader(self._names)
        self._templates = Templates()
        self._job_type = Memo(facets.job_type)
        self._location = Memo(facets.source_code_location)
        self._default_namespace = default_namespace

    def read(
        self, payload: bytes | None, record_time: int, skipped: list[str], may_correct: bool = True
    ) -> Observation | list[FoldItem] | None:
        """Returns the observation of a run or job event, the items of a dataset event or a backup's line, or None.

        None is an event that the settings ignore. The names of malformed facets are added to `skipped`. Raises
        UnreadableError or TooLargeError, and without `may_correct` raises CorrectionError for a retraction or a backup.
        """
        if not payload:
            raise UnreadableError("not-json", "the record has no value")
        if len(payload) > limits.EVENT_BYTES:
            raise TooLargeError("bytes in the event", len(payload), limits.EVENT_BYTES)
        envelope = open_envelope(payload, skipped)
        if isinstance(envelope, ShortFields):
            return self.read(expand_short_event(envelope, self._default_namespace), record_time, skipped, may_correct)
        budget = Budget(skipped, is_small=len(payload) <= limits.SMALL_EVENT_BYTES)
        own = envelope.job.facets if envelope.job else envelope.dataset and envelope.dataset.facets
        if not may_correct and own and (own.settled or own.retraction or getattr(own, "denied", None)):
            raise CorrectionError
        if own and own.settled:
            return read_settled(own.settled) or None
        if own and own.retraction:
            time = _event_time(envelope.event_time, record_time)
            return self._retraction(envelope, read_retraction(own.retraction, budget), time, budget)
        if envelope.job:
            time = _event_time(envelope.event_time, record_time)
            return self._job_or_run_event(envelope, envelope.job, time, budget)
        if envelope.dataset:
            return self._datasets.dataset_event(envelope.dataset, _event_time(envelope.event_time, record_time), budget)
        raise invalid("job: missing; an event names a job, or a dataset alone")

    def _retraction(
        self, sent: Envelope, facet: RetractionFacet, time: int, budget: Budget
    ) -> Observation | list[FoldItem] | None:
        subject = sent.job or sent.dataset
        assert subject is not None
        name: Name | None = subject.namespace, subject.name
        if name and not facet.get("settled"):
            name = self._names.job(name) if sent.job else self._names.dataset(name)
        elif (longest := max(len(subject.namespace), len(subject.name))) > limits.NAME_CHARACTERS:
            raise TooLargeError("characters in a name", longest, limits.NAME_CHARACTERS)
        if name is None:
            return None
        if not sent.job:
            return [DatasetReport(name, event_time=time, references=0, erasure=(time, facet.get("undo", False)))]
        event = Observation(name, time, {}, {}, {}, declares=DeclaredBy("job-event"))
        event.retires = bool(sent.job.facets and sent.job.facets.retired)
        event.hinted().signals += retraction_signals(facet, name, time, self._names, budget)
        return event

    def _job_or_run_event(self, envelope: Envelope, job: SentJob, time: int, budget: Budget) -> Observation | None:
        own = job.facets or _NO_JOB_FACETS
        kind: facets.JobType = (own.job_type and self._job_type(own.job_type, budget)) or {}
        producer = envelope.producer and _producer(envelope.producer[:_URL_CHARACTERS])
        engine = self._engines.of(producer, kind.get("integration"))
        name = self._names.job(engine.prepare(envelope, job, budget) if engine else (job.namespace, job.name))
        if name is None:
            return None
        key = template_key(name, envelope) if envelope.run and budget.is_small else None
        if key is None or (event := self._templates.get(key, budget)) is None:
            characters, skipped = budget.name_characters, len(budget.skipped)
            event = self._template(name, envelope, job, kind, budget)
            if engine:
                engine.correct_datasets(envelope, job, event, budget)
            if key is not None:
                self._templates.offer(key, event, budget.name_characters - characters, budget.skipped[skipped:])
        event.time = time
        self._datasets.add_versions_and_counts(event, envelope, budget)
        if envelope.run:
            self._add_run(event, envelope.run, budget)
        else:
            self._add_declaration(event, own, budget)
        if engine:
            engine.correct(envelope, job, event, budget)
            if engine.revocable and event.run_id:
                event.hinted().is_revocable = True
            if engine.partial_schemas:
                _make_schemas_partial(event)
        # What a capture method declares of columns says nothing of edges.
        if event.columns and (event.run_id or not own.capture):
            add_cited_inputs(event)
        if not budget.is_small:
            _check_edges(event)
        return event

    def _template(
        self, name: Name, envelope: Envelope, job: SentJob, kind: facets.JobType, budget: Budget
    ) -> Observation:
        """Reads the part of an event that repeats from run to run. It may use only what `template_key` covers."""
        own, facts = job.facets or _NO_JOB_FACETS, _origin(envelope, job)
        if job_type := kind.get("jobType"):
            facts["job_type"] = job_type
        location = own.source_code_location and self._location(own.source_code_location, budget)
        if location and (code_version := location.get("version")):
            facts["code_version"] = code_version

        event = Observation(name, 0, {}, {}, facts, job_metadata=self._metadata.of_job(own, budget))
        if envelope.inputs:
            self._datasets.add_inputs(event, envelope.inputs, budget)
        is_test = (job_type or "").upper() == "TEST"
        if envelope.outputs and not is_test:
            self._datasets.add_outputs(event, envelope.outputs, budget)
        if own.lineage and not is_test and (stated := self._datasets.lineage.of_job(own.lineage, budget)):
            add_lineage(event, stated)
        if isinstance(envelope, EnvelopeWithPattern):
            event.hinted().gaps.append(TOPIC_PATTERN)
        capture: facets.Capture = (own.capture and facets.capture(own.capture, budget)) or {}
        if (gaps := capture.get("gaps")) is not None:
            _add_gaps(event, gaps, is_declared=not envelope.run)
        if envelope.run:
            pattern = kind.get("emissionPattern")
            if pattern and (pattern.get("eventContentMode") or "").upper() == _SNAPSHOT:
                event.hinted().is_snapshot = True
            event.streaming = (kind.get("processingType") or "").upper() in ("STREAMING", "SERVICE")
            if capture.get("sighting"):
                event.streaming = event.hinted().is_partial = True
            event.rank = _rank(envelope.event_type)
            if event.rank == START and event.streaming:
                event.declares = DeclaredBy("start")
        else:
            event.declares = DeclaredBy(capture.get("method") or "job-event", bool(capture.get("complete")))
        return event

    def _add_declaration(self, event: Observation, own: JobFacets, budget: Budget) -> None:
        name, time, declares = event.job, event.time, event.declares
        event.retires = bool(own.retired) and facets.retired(own.retired, budget) is not None
        if declares and declares.method == "manual" and (own.denied or declares.complete):
            event.hinted().signals.append(denials_signal(own.denied, name, time, self._names, budget))
        if own.unlisted and (unlisted := facets.unlisted(own.unlisted, budget)):
            site = self._names.namespace(unlisted.get("namespace") or "")
            event.hinted().signals.append(JobUnlisted(name, unlisted["source"], revision=time, until=time, site=site))
        budget.count_author(author_of(event, WRITER), [*event.input_metadata.values(), *event.output_metadata.values()])

    def _add_run(self, event: Observation, run: SentRun, budget: Budget) -> None:
        event.run_id = read_run_id(str(run.run_id))
        if len(event.run_id) > limits.NAME_CHARACTERS:
            raise TooLargeError("characters in run.runId", len(event.run_id), limits.NAME_CHARACTERS)
        if run.facets:
            self._run_facts.add(event, run.facets, budget)
            parent = event.facts.get("parent")
            if isinstance(parent, tuple) and parent[2] and (above := parent[1:]) != event.job:
                event.job_metadata = event.job_metadata | pipeline(*above)


def _rank(event_type: str | None) -> int:
    rank = OTHER if event_type is None else _RANKS.get(event_type.upper())
    if rank is None:
        raise invalid(f"eventType: {quoted(event_type or '')} is not one of {', '.join(EVENT_TYPES)}")
    return rank


def _add_gaps(event: Observation, gaps: list[str], is_declared: bool) -> None:
    if len(gaps) > limits.GAPS_PER_EVENT:
        raise TooLargeError("gaps in a streamlineage_capture facet", len(gaps), limits.GAPS_PER_EVENT)
    hints = event.hinted()
    hints.gaps = sorted({*hints.gaps, *(masked(gap, _GAP_CHARACTERS) for gap in gaps)})
    hints.states_gaps = is_declared


def _make_schemas_partial(event: Observation) -> None:
    event.input_metadata = {name: with_partial_schema(metadata) for name, metadata in event.input_metadata.items()}
    event.output_metadata = {
        name: metadata if event.outputs.get(name, {}).get("operation") == "CREATE" else with_partial_schema(metadata)
        for name, metadata in event.output_metadata.items()
    }


def _check_edges(event: Observation) -> None:
    """Raises TooLargeError if the event's edges are too large together.

    Each repeats the job's name and what it cites of the run, so the job would refuse them later.
    """
    cited = [event.facts.get(name) for name in ("producer", "code_version", "job_type")]
    repeated = len(encode((event.job, event.run_id, event.declares, cited)))
    WorkMeter().count(0, repeated * (len(event.inputs) + len(event.outputs)))


def _event_time(text: str | None, record_time: int) -> int:
    if text is None:
        if not EARLIEST <= record_time <= LATEST:
            raise invalid("eventTime: missing, and the record's timestamp is past the year 9999")
        return record_time
    time = read_time(text)
    if time is None:
        raise invalid(f"eventTime: {quoted(text)} is not an ISO 8601 time, such as 2026-01-05T10:05:00Z")
    if time > record_time + _FUTURE_MICROS:
        raise UnreadableError(
            "future-event",
            f"eventTime: {format_time(time)} is more than 24 hours after the record's timestamp, "
            f"{format_time(record_time)}; check the producer's clock",
        )
    return time


def _origin(envelope: Envelope, job: SentJob) -> dict[str, FactValue]:
    facts: dict[str, FactValue] = {"reported_job": job.name}
    if envelope.producer:
        facts["producer"] = _producer(envelope.producer[:_URL_CHARACTERS])
    if envelope.schema_url and (version := _spec_version(envelope.schema_url[:_URL_CHARACTERS])):
        facts["spec_version"] = version
    return facts


@lru_cache(maxsize=256)
def _producer(url: str) -> str:
    return masked(url, _URL_CHARACTERS + 1)


@lru_cache(maxsize=256)
def _spec_version(schema_url: str) -> str | None:
    found = _SPEC_VERSION.search(schema_url)
    return found[1] if found else None
