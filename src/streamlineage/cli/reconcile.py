"""`streamlineage reconcile`, and the flags that name a scheduler or an export."""

from collections.abc import Callable, Iterator
from datetime import UTC, timedelta, tzinfo
from functools import wraps
from pathlib import Path
from typing import Any, NamedTuple, get_args
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import click
from click.core import ParameterSource

from streamlineage.cli.options import KAFKA, VARIABLE, Length, all_of, format_option, option, with_settings
from streamlineage.cli.output import counted, note, print_json_lines, print_table
from streamlineage.cli.sources import for_source, open_records
from streamlineage.cli.views import short_time
from streamlineage.durations import format_duration
from streamlineage.errors import StreamlineageError
from streamlineage.health.reconciliation.exports import Export
from streamlineage.health.reconciliation.matching import Finding, Report, Schedule, Terms
from streamlineage.health.reconciliation.matching import reconcile as match_runs
from streamlineage.health.reconciliation.moments import DateOrder
from streamlineage.health.reconciliation.source import ScheduleSource
from streamlineage.kafka.lag import measure_backlog
from streamlineage.records.times import now_micros
from streamlineage.settings import Settings

_AIRFLOW_WINDOW = timedelta(days=1)


class SourceFlags(NamedTuple):
    airflow_url: str | None
    airflow_user: str | None
    airflow_password: str | None
    airflow_token: str | None
    expected_runs: Path | None
    scheduler_namespace: str | None
    since: timedelta | None
    grace: timedelta
    exclude_job: tuple[str, ...]
    time_tolerance: timedelta
    timezone: tzinfo
    date_order: DateOrder | None

    def __repr__(self) -> str:
        return "SourceFlags(...)"  # It holds a password.


def _not_typed(context: click.Context, parameter: click.Parameter, secret: str | None) -> str | None:
    name = parameter.name or ""
    if context.get_parameter_source(name) is ParameterSource.COMMANDLINE:
        raise click.BadParameter(f"others can read a command line: set {VARIABLE}{name.upper()}, or {name} in the file")
    return secret


def _zone(_: click.Context, __: click.Parameter, name: str) -> tzinfo:
    try:
        return UTC if name.upper() == "UTC" else ZoneInfo(name)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise click.BadParameter(f"{name!r} is not a time zone such as Europe/Paris") from None


def _share(_: click.Context, __: click.Parameter, share: float | None) -> float | None:
    # FloatRange would let nan through, and no ratio is under that.
    if share is not None and not 0 <= share <= 1:
        raise click.BadParameter(f"{share:g} is not a share from 0 to 1, such as 0.99")
    return share


_SOURCE_OPTIONS = [
    option("--airflow-url", metavar="URL", help="The address of an Airflow 3 to compare with."),
    option("--airflow-user", help=f"Who logs in there. The password is {VARIABLE}AIRFLOW_PASSWORD."),
    option("--airflow-password", hidden=True, callback=_not_typed, help="Only as a variable or in the file."),
    option("--airflow-token", hidden=True, callback=_not_typed, help="Only as a variable or in the file."),
    option(
        "--expected-runs",
        type=click.Path(path_type=Path),
        metavar="FILE",
        help="A scheduler's runs or a warehouse's queries to compare with, as CSV or JSON Lines.",
    ),
    option("--scheduler-namespace", help="The namespace that the scheduler's jobs report under. Airflow needs it."),
    option("--since", type=Length(), help="Judge the runs that ended this lately.  [default: 1d; for a file, all]"),
    option("--grace", type=Length(), default="5m", show_default=True, help="How long a run's events may take."),
    option("--exclude-job", multiple=True, metavar="PATTERN", help="Jobs that are not meant to report."),
    option(
        "--time-tolerance",
        type=Length(),
        default="5m",
        show_default=True,
        help="How far a row without an id may be from its run.",
    ),
    option("--timezone", default="UTC", show_default=True, callback=_zone, help="Of a file's times without an offset."),
    option("--date-order", type=click.Choice(get_args(DateOrder)), help="How a file's 01/02/2026 is read."),
]


def source_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Gives a command the flags of a source, and passes them as one argument, `source_flags`."""

    @wraps(command)
    def run(*settings: Settings, **arguments: Any) -> Any:
        flags = SourceFlags(*(arguments.pop(name) for name in SourceFlags._fields))
        return command(*settings, source_flags=flags, **arguments)

    return all_of(*_SOURCE_OPTIONS)(run)


def build_source(settings: Settings, flags: SourceFlags, retained_only: bool = True) -> ScheduleSource | None:
    """Returns the scheduler or export that the flags name, or None. Nothing is read yet."""
    if flags.airflow_url and flags.expected_runs:
        raise click.UsageError("give --airflow-url or --expected-runs, not both")
    since = flags.since
    if flags.airflow_url:
        read, since = _airflow(flags.airflow_url, flags), _AIRFLOW_WINDOW if since is None else since
    elif flags.expected_runs:
        read = Export(flags.expected_runs, flags.scheduler_namespace, flags.timezone, flags.date_order).read
    else:
        return None
    if retained_only:
        # An older run has left the topic, and would look as if it had never reported.
        since = settings.run_retention if since is None else min(since, settings.run_retention)
    terms = Terms(since, flags.grace, flags.time_tolerance, settings.names, flags.exclude_job)
    return ScheduleSource(read, terms, settings.default_namespace)


def _airflow(url: str, flags: SourceFlags) -> Callable[[int, int], Schedule]:
    from streamlineage.health.reconciliation.airflow import Airflow

    if not flags.scheduler_namespace:
        raise click.UsageError(
            "Airflow's run ids depend on its [openlineage] namespace, which its API does not tell: "
            "pass --scheduler-namespace (`default`, unless it was set)"
        )
    if flags.airflow_user and not flags.airflow_password:
        raise click.UsageError(f"--airflow-user needs {VARIABLE}AIRFLOW_PASSWORD, or airflow_password in the file")
    token = (flags.airflow_token or "").strip()
    return Airflow(url, flags.scheduler_namespace, flags.airflow_user, flags.airflow_password, token).read


@click.command(short_help="Compare a scheduler's runs with those that were reported.")
@source_options
@option("--from", "files", multiple=True, metavar="FILE", help="Take the runs from files of events, with no broker.")
@option(
    "--fail-under", type=float, callback=_share, metavar="SHARE", help="Exit with 1 if fewer agree, or none is judged."
)
@format_option("table", "json", "jsonl")
@with_settings(*KAFKA, "default_namespace", "run_retention")
def reconcile(
    settings: Settings, source_flags: SourceFlags, files: tuple[str, ...], fail_under: float | None, format: str
) -> None:
    """Compare the runs that a scheduler made with those that were reported.

    It lists the runs that never reported, that lack their start or their end, that ended otherwise than the scheduler
    says, and that the scheduler does not know. Without --fail-under, findings leave the exit status at 0.

    On Kafka, --since is at most run_retention, and the age of the workers' backlog is added to --grace, so that their
    outage is not called a loss. Jobs in ignore_jobs count as excluded. `--format json` adds `counts`, `ratio`,
    `judged`, `agreed`, `pending`, `exempt` and `outside_window` to the findings.
    """
    source = build_source(settings, source_flags, retained_only=not files)
    if source is None:
        raise click.UsageError("name what to compare with: --airflow-url or --expected-runs")
    now = now_micros()
    schedule = source.schedule(now)
    # The backlog is measured before the runs are read, so that they hold all that is older than it.
    backlog_age = 0.0 if files else measure_backlog(settings.cluster).age_seconds
    source = source.with_names(for_source(settings, files).names)
    runs = open_records(settings, files, ["runs"])("runs")
    report = match_runs(schedule, runs, now, source.terms.behind(backlog_age))
    _print(report, format)
    for remark in _remarks(report, source.terms, backlog_age):
        note(remark)
    if fail_under is not None:
        if report.ratio is None:
            raise StreamlineageError("no run could be judged, so --fail-under is not met")
        if report.ratio < fail_under:
            raise StreamlineageError(f"{report.agreed:,} of {report.judged:,} is under --fail-under {fail_under:g}")


def _print(report: Report, format: str) -> None:
    findings = [finding._asdict() for finding in report.findings]
    if format == "json":
        print_json_lines([report._asdict() | {"findings": findings, "counts": report.counts, "ratio": report.ratio}])
    elif format == "jsonl":
        print_json_lines(findings)
    elif findings:
        print_table(["finding", "job", "run", "time", "scheduler", "reported", "source"], map(_row, report.findings))


def _row(finding: Finding) -> list[str | None]:
    job, run = "/".join(filter(None, [finding.namespace, finding.job])), finding.query_id or finding.run_id
    states = [finding.scheduler_state, finding.reported_state]
    return [finding.kind, job, run, short_time(finding.time), *states, finding.source]


def _remarks(report: Report, terms: Terms, backlog_age: float) -> Iterator[str]:
    if report.judged:
        # Rounded down, so that only a full agreement reads 100%.
        percent = report.agreed * 1000 // report.judged / 10
        counts = ", ".join(f"{count:,} {kind}" for kind, count in report.counts.items() if count)
        yield f"{report.agreed:,} of {counted(report.judged, 'run')} agree ({percent}%)" + (counts and f": {counts}")
    else:
        yield "no run could be judged"
    window = format_duration(terms.since.total_seconds()) if terms.since else "the window"
    reasons = {
        "in flight or within the grace time": report.pending,
        "not meant to report": report.exempt,
        f"older than {window}": report.outside_window,
    }
    if any(reasons.values()):
        yield "not judged: " + ", ".join(f"{count:,} {reason}" for reason, count in reasons.items() if count)
    if backlog_age >= 1:
        yield f"the workers are {format_duration(backlog_age)} behind, and the grace time is longer by that"
    if report.judged and report.counts["never_reported"] == report.judged:
        yield "no run matched at all: check --scheduler-namespace and, for a file, its ids and --timezone"
