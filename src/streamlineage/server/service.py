"""Puts the server's parts together, and runs them until SIGTERM or Ctrl-C."""

import gc
import logging
import os
import signal
import socket
import sys
import time
from collections.abc import Collection
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from pathlib import Path
from threading import Event, Thread

import uvicorn

from streamlineage.access.keys import Keyring
from streamlineage.health.coverage.checks import ExpectedJob
from streamlineage.health.coverage.expected_jobs import as_in_graph
from streamlineage.health.reconciliation.source import ScheduleSource
from streamlineage.kafka.sender import AsyncSender
from streamlineage.reading.naming.names import Names
from streamlineage.records.tags import PII, TagFilter
from streamlineage.server import reference
from streamlineage.server.api import lineage, nodes, runs, sign_in
from streamlineage.server.api.changes import Streams
from streamlineage.server.api.check import check_router
from streamlineage.server.api.common import serve_model
from streamlineage.server.api.decisions import decisions_router
from streamlineage.server.api.exports import export_router
from streamlineage.server.api.health import health_router
from streamlineage.server.api.history import history_router
from streamlineage.server.api.late import late_router
from streamlineage.server.app import create_app, listen
from streamlineage.server.audit_log import AuditLog
from streamlineage.server.connections import ACCEPTED_AT_ONCE, KEEP_ALIVE_SECONDS, Connections
from streamlineage.server.directory import claimed_folder
from streamlineage.server.following.live_model import LiveModel
from streamlineage.server.guard import Guard
from streamlineage.server.metrics import Metrics, registry_of
from streamlineage.server.periodic import Periodic
from streamlineage.server.probes import probes_router
from streamlineage.server.push.ingest import Ingest
from streamlineage.server.reloading import Reloading, SettingsFile
from streamlineage.server.signin.provider import Provider
from streamlineage.server.site import page_router
from streamlineage.server.watching.backlog import BacklogWatch
from streamlineage.server.watching.coverage import LOOK_EVERY, CoverageWatch
from streamlineage.server.watching.dead_letters import DeadLetterWatch
from streamlineage.server.watching.freshness import freshness_of
from streamlineage.server.watching.graph import GraphMetrics
from streamlineage.server.watching.late import LateWatch
from streamlineage.server.watching.reconciliation import ReconciliationWatch
from streamlineage.server.watching.roles import RoleWatch
from streamlineage.settings import Settings

_STOP_SECONDS = 2
_SWITCH_SECONDS = 0.0002
_COLLECTED_AFTER = 20_000
_QUEUED_CONNECTIONS = 2048
_HEADER_BYTES = 128 * 1024
"""A token with hundreds of groups is past h11's own 16 KiB."""

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class ServeOptions:
    stuck_after: timedelta
    backlog_every: timedelta
    coverage_every: timedelta
    reconcile_every: timedelta
    expected_jobs: Collection[ExpectedJob] | None = None
    """As they are listed, before the name rules."""
    source: ScheduleSource | None = None
    tag: TagFilter = PII
    push_timeout: timedelta = timedelta(seconds=4)
    audit_log: Path | None = None
    is_open: bool = False
    settings_file: SettingsFile | None = None
    """Where changes of the keys and roles are looked for."""


class _HttpServer(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, closing: Event) -> None:
        super().__init__(config)
        self._closing = closing

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        # asyncio has one number for how many it accepts at once and how many the kernel queues.
        for listener in sockets or ():
            listener.listen(_QUEUED_CONNECTIONS)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        # uvicorn waits for replies before it tells the application to stop, and a stream never ends by itself.
        self._closing.set()
        await super().shutdown(sockets)


class Service:
    """Building it starts nothing. A new feature adds its threads, metrics and routers here."""

    def __init__(self, settings: Settings, options: ServeOptions, folder: Path) -> None:
        self._stop = stop = Event()
        self.model = model = LiveModel(settings, folder, options.stuck_after.total_seconds(), stop)
        self.backlog = backlog = BacklogWatch(settings.cluster)
        self.streams = Streams(partial(freshness_of, model, backlog))
        self._options = options
        keyring = self._keyring_of(settings, options.is_open or not settings.roles)
        provider = Provider(settings.oidc) if settings.oidc else None
        self.guard = Guard(keyring, AuditLog.at(options.audit_log, folder), options.is_open, provider)
        self._roles = roles = RoleWatch(model, settings)
        self._reconciliation = options.source and ReconciliationWatch(model, settings.cluster, options.source)
        self.coverage = coverage = CoverageWatch(
            model, settings, self._expected_jobs, options.tag, options.coverage_every
        )
        self.late = late = LateWatch(model, backlog, settings.max_lag)
        letters = DeadLetterWatch(model, settings.cluster)
        look_every = min(LOOK_EVERY, options.coverage_every)
        sender = AsyncSender(settings, options.push_timeout.total_seconds())
        ingest = Ingest(settings, sender)
        metrics: list[Metrics] = [GraphMetrics(model, settings), backlog, coverage, late, ingest]
        self._threads: list[Thread] = [
            model.feed,
            Thread(name="delivering pushed events", target=sender.deliver, args=[stop], daemon=True),
            Periodic("reaching the input topic", sender.check, timedelta(seconds=0.5), stop, sender.in_doubt),
            Periodic("measuring the backlog", backlog.measure, options.backlog_every, stop),
            Periodic("reading about dead letters", letters.look, timedelta(seconds=2), stop, model.ready),
            Periodic("measuring coverage", coverage.measure_those_due, look_every, stop, self._coverage_can_run),
            Periodic("looking for late data", late.measure, settings.late_every, stop, late.can_judge),
            Periodic("checking the roles", roles.check, timedelta(seconds=1), stop, roles.is_due),
            Periodic("fetching the provider's keys", self._fetch_keys, timedelta(minutes=1), stop),
        ]
        if watch := self._reconciliation:
            metrics.append(watch)
            self._threads.append(Periodic("reconciliation", watch.measure, options.reconcile_every, stop, model.ready))
        if options.settings_file:
            metrics.append(reloading := Reloading(options.settings_file, settings, self.admit_by))
            self._threads.append(Periodic("reloading the settings", reloading.look, timedelta(seconds=0.5), stop))
        self.registry = registry_of(metrics)
        routers = [
            probes_router(model.feed, self.registry),
            ingest.router(),
            sign_in.router,
            nodes.router,
            lineage.router,
            export_router(model),
            runs.router,
            history_router(),
            decisions_router(model, coverage),
            late_router(late),
            check_router(coverage),
            health_router(model, coverage, backlog, letters, ingest.refusals, settings),
            reference.router,
            page_router(),
            self.streams.router(),
        ]
        self.app = create_app(routers)
        serve_model(self.app, model)
        self.guard.protect(self.app)

    def admit_by(self, settings: Settings) -> None:
        """Takes up the keys, roles and provider of these settings. A server that has closed never opens again."""
        provider = self.guard.provider
        if (provider and provider.oidc) != settings.oidc:
            provider = Provider(settings.oidc, provider) if settings.oidc else None
        may_be_open = self.guard.keyring.is_open and (self._options.is_open or not settings.roles)
        keyring = self._keyring_of(settings, may_be_open)
        self.model.follow_only(keyring.all_grants())
        self.guard.admit_by(keyring, provider)
        self._roles.watch(settings)

    def http_server(self) -> uvicorn.Server:
        config = uvicorn.Config(
            self.app,
            http=Connections().protocol,  # type: ignore[arg-type]
            backlog=ACCEPTED_AT_ONCE,
            ws="none",
            h11_max_incomplete_event_size=_HEADER_BYTES,
            log_config=None,
            access_log=False,
            timeout_keep_alive=KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=_STOP_SECONDS,
        )
        return _HttpServer(config, self.streams.closing)

    def run(self, listener: socket.socket) -> None:
        """Serves until SIGTERM or Ctrl-C. Call it on the main thread."""
        log.info("reading and pushing need %s", "no key" if self.guard.keyring.is_open else "a key or a token")
        # A request gives up the interpreter's lock at each row, and by default waits 5 ms for it while another works.
        sys.setswitchinterval(_SWITCH_SECONDS)
        # A full collection would otherwise walk all the code and models, in the middle of some request.
        gc.freeze()
        gc.set_threshold(_COLLECTED_AFTER)
        server = self.http_server()
        # uvicorn raises the signal again once it has stopped, which by default would kill the process.
        for number in signal.SIGTERM, signal.SIGINT:
            signal.signal(number, lambda *_: setattr(server, "should_exit", True))
        for thread in self._threads:
            thread.start()
        server.run([listener])
        self._stop.set()
        deadline = time.monotonic() + _STOP_SECONDS
        for thread in self._threads:
            thread.join(max(0, deadline - time.monotonic()))
        log.info("stopped")
        if any(thread.is_alive() for thread in self._threads):
            # A call to an absent Kafka cannot be interrupted, and may crash an interpreter that shuts down around it.
            # The read model is whole after any commit.
            os._exit(0)
        self.model.database.close()

    def _keyring_of(self, settings: Settings, may_be_open: bool) -> Keyring:
        groups = settings.oidc.groups if settings.oidc else None
        keyring = Keyring(
            settings.keys, settings.roles, settings.names, groups, may_be_open=may_be_open, shared=self.model.follow
        )
        if not (keyring.is_open or settings.keys or settings.oidc):
            log.warning("there are no keys, so nobody may read or push: make one with `streamlineage keys new`")
        return keyring

    def _fetch_keys(self) -> None:
        """So a key that the provider has withdrawn is dropped here too."""
        if provider := self.guard.provider:
            provider.fetch()

    def _expected_jobs(self) -> list[ExpectedJob]:
        scheduled = self._reconciliation.jobs if self._reconciliation else None
        listed = as_in_graph(self._options.expected_jobs or (), Names(self.model.names))
        return [*listed, *(scheduled or ())]

    def _coverage_can_run(self) -> bool:
        """Whether the graph is ready, and a first reconciliation, which brings the scheduler's jobs, was tried."""
        return self.model.ready() and (not self._reconciliation or self._reconciliation.tried)


def run_server(settings: Settings, options: ServeOptions, host: str, port: int) -> None:
    _ = settings.cluster.admin  # A wrong Kafka setting fails here, and is not tried for ever.
    with claimed_folder(settings.state_dir) as folder, listen(host, port) as listener:
        log.info("serving at http://%s:%d", host, listener.getsockname()[1])
        Service(settings, options, folder).run(listener)
