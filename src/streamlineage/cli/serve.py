"""`streamlineage serve`."""

import signal
import sys
from datetime import timedelta
from pathlib import Path
from typing import Any

import click

from streamlineage.access.exposure import check_exposure
from streamlineage.cli.coverage import expected_jobs_option, tag_option
from streamlineage.cli.operate import http_host_option
from streamlineage.cli.options import (
    COMPLETENESS,
    KAFKA,
    LATENESS,
    NEW_TOPICS,
    Decorator,
    Length,
    Port,
    option,
    settings_reader,
    with_settings,
)
from streamlineage.cli.reconcile import SourceFlags, build_source, source_options
from streamlineage.health.coverage.expected_jobs import listed_jobs
from streamlineage.records.tags import TagFilter
from streamlineage.settings import Settings


class _PositiveLength(Length):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> timedelta:
        length = super().convert(value, param, ctx)
        if length <= timedelta(0):
            self.fail("give a time longer than 0", param, ctx)
        return length


def _time_option(flag: str, default: str, meaning: str) -> Decorator:
    return option(flag, type=_PositiveLength(), default=default, show_default=True, help=meaning)


@click.command(short_help="Serve the web page, the API and metrics, and take events.")
@option("--http-port", type=Port(lowest=0), default=8080, show_default=True, help="The port to listen on.")
@http_host_option
@option("--open", "is_open", is_flag=True, help="With no keys, let anyone who reaches --http-host read and push.")
@option(
    "--audit-log",
    type=click.Path(dir_okay=False, allow_dash=True, path_type=Path),
    help="Where reads and refusals are recorded; - is standard output.  [default: serve/audit.jsonl in --state-dir]",
)
@_time_option("--push-timeout", "4s", "A pushed event that Kafka has not acknowledged by then gets a 503.")
@_time_option("--stuck-after", "90s", "/healthz fails after a stall this long.")
@_time_option("--backlog-every", "5s", "How often the workers' lag is measured.")
@_time_option("--coverage-every", "5m", "The longest wait between two measurements of coverage.")
@expected_jobs_option
@tag_option
@_time_option("--reconcile-every", "15m", "How often runs are compared with --airflow-url or --expected-runs.")
@source_options
@with_settings(
    *KAFKA, *NEW_TOPICS, "state_dir", "default_namespace", "run_retention", *COMPLETENESS, *LATENESS, log_level="info"
)
def serve(
    settings: Settings,
    http_port: int,
    http_host: str,
    is_open: bool,
    audit_log: Path | None,
    expected_jobs: Path | None,
    tag: str,
    source_flags: SourceFlags,
    **times: timedelta,
) -> None:
    """Serve the web page, the API and the whole graph's /metrics, and take events at POST /api/v1/lineage.

    It needs no worker to be up, and waits out a Kafka that is down or topics that do not exist yet. With no keys,
    roles or provider, it listens only on loopback unless --open is given. It follows changes of those three in the
    settings file.

    It keeps its files in the subfolder `serve` of --state-dir, so one worker may use the same directory. It reads
    --expected-jobs at its start, and adds the scheduler's jobs to them.
    """
    check_exposure(http_host, bool(settings.keys or settings.oidc), is_open, bool(settings.roles))
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    expected = listed_jobs(expected_jobs) if expected_jobs else None
    source = build_source(settings, source_flags)
    from streamlineage.server.reloading import SettingsFile
    from streamlineage.server.service import ServeOptions, run_server

    options = ServeOptions(
        **times,
        expected_jobs=expected,
        source=source,
        tag=TagFilter.parse(tag),
        audit_log=audit_log,
        is_open=is_open,
        settings_file=SettingsFile(*settings_reader()),
    )
    run_server(settings, options, http_host, http_port)
