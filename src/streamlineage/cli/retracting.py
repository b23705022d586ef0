"""Commands that take runs, datasets and jobs out of the graph, each by publishing events."""

import getpass
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cache, cached_property, wraps
from typing import Any

import click
import orjson

from streamlineage.cli.options import Length, format_option, option, with_settings
from streamlineage.cli.output import counted, note, print_json_lines, print_table
from streamlineage.cli.sources import SOURCE, Records, for_source, from_option, open_records
from streamlineage.cli.views import short_time
from streamlineage.corrections.events import Corrector
from streamlineage.corrections.retracting import Period, future_evidence, known_runs, standing, uses_of
from streamlineage.decisions.trace import read_moment
from streamlineage.durations import format_duration
from streamlineage.errors import StreamlineageError
from streamlineage.graph.search import require_namespace
from streamlineage.health.jobs.choosing import find_dataset, find_job, is_pattern, matching_jobs, silent_jobs
from streamlineage.health.jobs.summaries import JobOverview, summarise_jobs
from streamlineage.kafka.publish import Publisher
from streamlineage.reading.naming.names import Names
from streamlineage.reading.parsing.times import read_run_id
from streamlineage.records.decoded import Name, Row, job_and_dataset, name_fields, name_of
from streamlineage.records.keys import GRAPH
from streamlineage.records.openlineage import EventJson
from streamlineage.records.times import MICROSECOND, format_time, now_micros
from streamlineage.rules import limits
from streamlineage.settings import Settings


@dataclass
class Correction:
    """What the three commands share: the graph's records, and the flags that say how to publish."""

    settings: Settings
    records: Records
    find_author: Callable[[], Corrector]
    undo: bool
    dry_run: bool
    yes: bool
    format: str

    @cached_property
    def author(self) -> Corrector:
        """It reads the graph's name rules, so check the flags first: a slip should need no Kafka."""
        return self.find_author()

    def show(self, rows: Sequence[Row]) -> None:
        if self.format != "table":
            print_json_lines(rows)
        elif rows:
            times = {"time", "last_heard"}
            cells = [[short_time(value) if key in times else value for key, value in row.items()] for row in rows]
            print_table([title.replace("_", " ") for title in rows[0]], cells)

    def publish(self, events: Sequence[EventJson], verb: str, what: str, asks: bool) -> bool:
        """Publishes the events, after asking if `asks`. Returns False for a dry run, which publishes nothing."""
        deed = f"undo the {verb} of {what}" if self.undo else f"{verb} {what}"
        if self.dry_run:
            note(f"would {deed}; nothing was published")
            return False
        if asks and not self.yes:
            click.confirm(f"{deed[0].upper()}{deed[1:]}? (--yes skips this question)", abort=True, err=True)
        with Publisher(self.settings.cluster) as publisher:
            for event in events:
                publisher.send_event(orjson.dumps(event), "/".join(name_of(event.get("job") or event["dataset"])))
        return True


def correcting(command: Callable[..., None]) -> Callable[..., None]:
    """Gives a command the shared flags, and passes it a `Correction` as its first argument."""

    @option("--undo", is_flag=True, help="Let what was taken back count again.")
    @option("--by", metavar="TEXT", help="Who does this, for `show`.  [default: your login]")
    @option("--reason", metavar="TEXT", help="Why, for `show`.")
    @option("--yes", is_flag=True, help="Do not ask first.")
    @option("--dry-run", is_flag=True, help="List what it is about, and publish nothing.")
    @from_option
    @format_option()
    @with_settings(*SOURCE)
    @wraps(command)
    def run(settings: Settings, files: tuple[str, ...], by: str | None, **flags: Any) -> None:
        if files and not flags["dry_run"]:
            raise click.UsageError("--from needs --dry-run: the graph is corrected in Kafka, not in files")
        with suppress(OSError, KeyError):
            by = by or getpass.getuser()
        opened = cache(lambda: open_records(settings, files, GRAPH))
        reason, undo = flags.pop("reason"), flags.pop("undo")

        def author() -> Corrector:
            names = for_source(settings, files).names
            return Corrector(Names(names), names.generation, now_micros(), by, reason, undo)

        shared = undo, flags.pop("dry_run"), flags.pop("yes"), flags.pop("format")
        command(Correction(settings, lambda topic: opened()(topic), author, *shared), **flags)

    return run


def _moment(context: click.Context, parameter: click.Parameter, text: str | None) -> str | None:
    try:
        return None if text is None else format_time(read_moment(text, now_micros()))
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


@click.command(short_help="Make runs count for nothing.")
@click.argument("given", metavar="[JOB]", required=False)
@option("--namespace", metavar="TEXT", help="Look only at the jobs of this namespace.")
@option("--run", "run_ids", metavar="ID", multiple=True, help="A run of JOB. May be repeated.")
@option("--producer", metavar="TEXT", help="The runs of this producer: its address, or its name in `coverage`.")
@option("--since", metavar="TIME", callback=_moment, help="With --producer: from this time, or this long ago.")
@option("--until", metavar="TIME", callback=_moment, help="With --producer: up to this time, or this long ago.")
@correcting
def void(
    correction: Correction,
    given: str | None,
    namespace: str | None,
    run_ids: tuple[str, ...],
    producer: str | None,
    since: str | None,
    until: str | None,
) -> None:
    """Make runs count for nothing, whatever their times. Their jobs' edges fall back to earlier evidence."""
    if bool(run_ids) == bool(producer) or (run_ids and not given) or bool(producer) != bool(since or until):
        raise click.UsageError("give either JOB and --run, or --producer with --since and --until")
    if since and until and since > until:
        raise click.UsageError("--since is after --until")
    author, jobs = correction.author, {name_of(job): job for job in correction.records("jobs")}
    require_namespace(namespace, {space for space, _ in jobs}, "job")
    chosen = (
        {find_job(jobs, given, namespace, author.names)} if given else {j for j in jobs if namespace in (None, j[0])}
    )
    ids, period = set(map(read_run_id, run_ids)), Period(producer or "", since, until)
    runs = known_runs(correction.records, lambda run: run.job in chosen and (run.run_id in ids or period.holds(run)))
    subjects = period.subjects(runs) if producer else {job: [{"runId": id} for id in sorted(ids)] for job in chosen}
    if author.undo and producer:
        # The times may have been given as ages, which mean other times by now.
        subjects |= standing(
            (jobs[job] for job in sorted(chosen)),
            lambda _, void: period.has_producer(void["producer"]) and period.overlaps(void["since"], void["until"]),
        )
    known = {run.run_id for run in runs} | {void["run_id"] for job in chosen for void in jobs[job]["retractions"]}
    if missing := sorted(ids - known):
        raise StreamlineageError(f"{given} has no run {missing[0]}: `streamlineage runs` lists them")
    if not subjects:
        raise StreamlineageError(f"no run of {producer} lies within those times: `streamlineage runs` lists them")
    correction.show([name_fields(run.job) | {key: run._asdict()[key] for key in run._fields[1:]} for run in runs])
    if producer and not author.undo and (since or "") <= (now := format_time(author.time)) < (until or "~"):
        note(f"the period has not ended at {short_time(now)}, so these jobs' coming runs will count for nothing too")
    events, what = [author.retraction(*each) for each in subjects.items()], counted(len(runs) or len(ids), "run")
    if correction.publish(events, "void", what, asks=bool(producer)):
        note(f"published for {what}; the edges change once a worker has processed it")


@click.command(short_help="Remove a dataset that should never have been there.")
@click.argument("given", metavar="DATASET")
@option("--namespace", metavar="TEXT", help="The namespace of DATASET.")
@correcting
def forget(correction: Correction, given: str, namespace: str | None) -> None:
    """Remove a dataset that should never have been there, with its edges and columns.

    A later event that names it brings it back. Nothing is erased from history, the input, runs' records or backups.
    """
    author, records = correction.author, correction.records
    if author.undo:
        jobs = [job for job in records("jobs") if job["retractions"]]
        forgotten = {name_of(each["dataset"]) for job in jobs for each in job["retractions"] if each["dataset"]}
        dataset = find_dataset(
            forgotten | _as_typed(given, namespace, forgotten, author), given, namespace, author.names
        )
        subjects = standing(jobs, lambda _, each: bool(each["dataset"]) and name_of(each["dataset"]) == dataset)
    else:
        known = {*map(name_of, records("datasets")), *(job_and_dataset(edge)[1] for edge in records("edges"))}
        dataset = find_dataset(known, given, namespace, author.names)
        subjects = uses_of(records, dataset, format_time(author.time))
    correction.show([name_fields(job) | {"dataset": "/".join(dataset)} for job in subjects])
    events = [*(author.retraction(*each) for each in subjects.items()), author.erasure(dataset)]
    what = f"{'/'.join(dataset)}, which {counted(len(subjects), 'job')} named"
    if correction.publish(events, "forget", what, asks=False):
        note(f"published for {what}; the graph changes once a worker has processed it")
    if not author.undo:
        topic = correction.settings.cluster.topic
        note("this erases nothing from history, the input topic, runs' records, backups or what subscribers have read")
        note(
            f"{topic('changes')} (history), {topic('events')} and {topic('runs')} keep the name until their records "
            "expire; docs/operate/correcting.md says how to be rid of it sooner"
        )


def _as_typed(given: str, namespace: str | None, forgotten: set[Name], author: Corrector) -> set[Name]:
    """Returns the given name unchecked, since no record is left of a forgotten dataset that no job named."""
    name = author.names.dataset((namespace, given)) if namespace else None
    return {name} if name and (namespace, given) not in forgotten else set()


@click.command()
@click.argument("given", metavar="[JOB|PATTERN]...", nargs=-1)
@option("--namespace", metavar="TEXT", help="Look only at the jobs of this namespace. By itself, it means all of them.")
@option("--silent-for", type=Length(), help="Propose every job with edges that has been silent this long, such as 30d.")
@correcting
def retire(correction: Correction, given: tuple[str, ...], namespace: str | None, silent_for: timedelta | None) -> None:
    """Remove the edges of jobs that no longer exist.

    It publishes a retirement event for each. A job that runs again comes back.
    """
    if (silent_for is not None and (given or correction.undo)) or not (given or namespace or silent_for is not None):
        raise click.UsageError(
            "give either the names of jobs or --silent-for; or --namespace alone, for all of its jobs"
        )
    author, records = correction.author, correction.records
    described = {name_of(job): job for job in records("jobs")}
    jobs = {name: JobOverview() for name in described} | summarise_jobs(records("edges"), (), records("runs"))
    if not given:
        require_namespace(namespace, {space for space, _ in jobs}, "job")
    if silent_for is not None:
        # Dated at the start of the silence, the event spares a newer run that the workers have yet to process.
        author = replace(author, time=author.time - silent_for // MICROSECOND)
        if not (chosen := set(silent_jobs(jobs, author.time, namespace))):
            note(f"no job with edges has been silent for {format_duration(silent_for.total_seconds())}")
            return
        asks = True
    else:
        patterns = [text for text in given if is_pattern(jobs, text)] if given else ["*"]
        chosen = {find_job(jobs, text, namespace, author.names) for text in given if text not in patterns}
        chosen.update(job for pattern in patterns for job in matching_jobs(jobs, pattern, namespace))
        asks = bool(patterns)
    events = _unretirements(author, chosen, described) if author.undo else _retirements(author, chosen, jobs, records)
    correction.show([_job_row(name, jobs[name]) for name in events])
    what = counted(len(events), "job")
    if correction.publish(list(events.values()), "retire", what, asks):
        deed, effect = ("return", "come back") if author.undo else ("retirement", "go")
        note(f"published the {deed} of {what}; the edges {effect} once a worker has processed it")


def _retirements(
    author: Corrector, chosen: set[Name], jobs: dict[Name, JobOverview], records: Records
) -> dict[Name, EventJson]:
    now = format_time(author.time)
    ahead = {name for name in chosen if jobs[name].last_heard > now}
    future = future_evidence(records, ahead, now) if ahead else {}
    for name, subjects in future.items():
        if len(subjects) > limits.RETRACTIONS // 2:
            raise StreamlineageError(
                f"{'/'.join(name)} has {len(subjects):,} runs dated in the future: "
                "take them back with `streamlineage void --producer`, and retire it when its clock is right"
            )
    return {name: author.retirement(name, jobs[name].reported_name, future.get(name, [])) for name in sorted(chosen)}


def _unretirements(author: Corrector, chosen: set[Name], described: dict[Name, Row]) -> dict[Name, EventJson]:
    retired = [described[name] for name in sorted(chosen) if name in described and described[name]["retired_at"]]
    if not retired:
        raise StreamlineageError("none of those jobs has been retired")
    voids = standing(retired, lambda job, each: each["kind"] == "void" and each["event_time"] == job["retired_at"])
    return {
        name_of(job): author.retraction(name_of(job), voids.get(name_of(job), []), job["retired_at"]) for job in retired
    }


def _job_row(name: Name, job: JobOverview) -> Row:
    return name_fields(name) | {
        "producer": job.producer,
        "edges": len(job.reads) + len(job.writes),
        "last_heard": job.last_heard or None,
        "remark": None if job.heartbeats is None else "a stream that has not reported its end",
    }
