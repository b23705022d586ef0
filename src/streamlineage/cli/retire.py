"""The command that takes jobs out of the graph."""

from datetime import timedelta

import click
import orjson

from streamlineage.cli.options import Length, format_option, option, with_settings
from streamlineage.cli.output import counted, note, print_json_lines, print_table
from streamlineage.cli.sources import SOURCE, for_source, from_option, open_records
from streamlineage.cli.views import short_time
from streamlineage.durations import format_duration
from streamlineage.graph.search import require_namespace
from streamlineage.health.retirement import find_job, retirement_event, silent_jobs
from streamlineage.health.survey import JobFacts, survey_jobs
from streamlineage.kafka.publish import Publisher
from streamlineage.reading.names import Names
from streamlineage.records.decoded import Name
from streamlineage.records.times import MICROSECOND, now_micros
from streamlineage.settings import Settings


@click.command()
@click.argument("given", metavar="[JOB]...", nargs=-1)
@option("--namespace", metavar="TEXT", help="Look only at the jobs of this namespace.")
@option("--silent-for", type=Length(), help="Propose every job with edges that has been silent this long, such as 30d.")
@option("--yes", is_flag=True, help="Retire the proposed jobs without asking.")
@option("--dry-run", is_flag=True, help="List the jobs, and publish nothing.")
@from_option
@format_option()
@with_settings(*SOURCE)
def retire(
    settings: Settings,
    given: tuple[str, ...],
    namespace: str | None,
    silent_for: timedelta | None,
    yes: bool,
    dry_run: bool,
    files: tuple[str, ...],
    format: str,
) -> None:
    """Remove the edges of jobs that no longer exist.

    It publishes a retirement event for each. A job that runs again comes back.
    """
    if bool(given) == (silent_for is not None):
        raise click.UsageError("give either the names of jobs or --silent-for")
    if files and not dry_run:
        raise click.UsageError("--from needs --dry-run: jobs are retired in Kafka, not in files")
    names, time = Names(for_source(settings, files).names), now_micros()
    records = open_records(settings, files, ["edges", "runs"])
    jobs = survey_jobs(records("edges"), (), records("runs"))
    if silent_for is None:
        chosen = sorted({find_job(jobs, name, namespace, names) for name in given})
    else:
        require_namespace(namespace, {space for space, _ in jobs}, "job")
        # Dated at the start of the silence, the event spares a newer run that the workers have yet to process.
        time -= silent_for // MICROSECOND
        chosen = silent_jobs(jobs, time, namespace)
        if not chosen:
            note(f"no job with edges has been silent for {format_duration(silent_for.total_seconds())}")
            return
    events = {name: retirement_event(name, jobs[name], time, names) for name in chosen}
    _print_jobs({name: jobs[name] for name in chosen}, format)
    how_many = counted(len(chosen), "job")
    if dry_run:
        note(f"would retire {how_many}; nothing was published")
        return
    if silent_for is not None and not yes:
        click.confirm(f"Retire {how_many}? (--yes skips this question)", abort=True, err=True)
    with Publisher(settings.cluster) as publisher:
        for name, event in events.items():
            publisher.send_event(orjson.dumps(event), "/".join(name))
    note(f"published the retirement of {how_many}; the edges go once a worker has processed it")


def _print_jobs(jobs: dict[Name, JobFacts], format: str) -> None:
    rows = [
        {
            "namespace": namespace,
            "name": name,
            "producer": job.producer,
            "edges": len(job.reads) + len(job.writes),
            "last_heard": short_time(job.last_heard) if format == "table" else job.last_heard,
            "remark": None if job.heartbeats is None else "a stream that has not reported its end",
        }
        for (namespace, name), job in jobs.items()
    ]
    if format == "table":
        print_table([title.replace("_", " ") for title in rows[0]], [list(row.values()) for row in rows])
    else:
        print_json_lines(rows)
