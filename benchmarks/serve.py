"""`serve` and the commands on a large graph, against the first release on the same topics.

`python -m benchmarks.serve` runs it alone, at any size. The records are written straight to the topics.
"""

import os
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event, Thread

import click
import orjson
import psutil

from benchmarks import api
from benchmarks.graph import time_walks
from benchmarks.large_graph import DOMAIN_EDGES, FAILING, HELD_UP, JOBS, LargeGraph, job_name, table_name
from benchmarks.rig import MEGABYTE, RELEASE, released_program, report
from streamlineage.access.keys import hash_of
from streamlineage.graph.model import Graph
from streamlineage.graph.rules import ReaderRules
from streamlineage.kafka.cluster import Cluster
from streamlineage.kafka.publish import Publisher
from streamlineage.kafka.topics import ensure_topics
from streamlineage.local.broker import LocalBroker
from streamlineage.readmodel.database import Database
from streamlineage.readmodel.reader import reading
from streamlineage.server.following.live_model import FILE_NAME
from tests.support.installation import COMMAND, Installation
from tests.support.waiting import wait_for

SIZE = 1_000_000
ROLES = 10
MOST_MEGABYTES, RESTART_SECONDS, COMMAND_SECONDS = 1000, 10, 2
STEPS = "release", "start", "walks", "requests", "roles", "command", "late"
_PATIENCE_SECONDS = 3600


def serve(rig):
    """`serve` and the commands on 1,000,000 edges with column lineage, and 1,000,000 runs."""
    with rig.installation() as lineage:
        graph = LargeGraph(SIZE, SIZE)
        _write(lineage, graph)
        _measure(lineage, graph, STEPS)


def _measure(lineage, graph, steps):
    """Each step after `start` needs its read model."""
    print(f"  {graph.edges:,} edges and {graph.runs:,} runs; load average {os.getloadavg()[0]:.1f}", flush=True)
    released_cpu = _released_start(lineage, graph) if "release" in steps else None
    database = Database(lineage.directory / "serve" / "serve" / FILE_NAME)
    if "start" in steps:
        database.delete()
        with _Server(lineage, "first start") as server:
            server.check(graph)
            if released_cpu:
                ratio = server.cpu_until_ready / released_cpu
                report("first start: CPU against the release's", f"{ratio:.2f}", "at most 1", ratio <= 1)
            report("the read model on disk", f"{database.path.stat().st_size / MEGABYTE:,.0f} MB")
            server.await_coverage()
            server.report_memory("one role")
    if "walks" in steps:
        time_walks(
            lambda stack: Graph.over(stack.enter_context(reading(database)), ReaderRules(lineage.settings.names))
        )
    if "requests" in steps:
        with _Server(lineage, "restart after kill -9") as server:
            ready = server.seconds_until_ready
            report("restart: ready", f"{ready:.1f} s", f"within {RESTART_SECONDS} s", ready < RESTART_SECONDS)
            api.time_requests(lineage, server.server, graph)
            server.report_memory("one role, under requests and events")
    if "roles" in steps:
        _with_roles(lineage, graph)
    if "command" in steps:
        _commands(lineage)
    if "late" in steps:
        _late(lineage)


def _write(lineage, graph):
    with Publisher(lineage.cluster) as publisher:
        for topic, key, record in graph.records():
            publisher.send(lineage.cluster.topic(topic), orjson.dumps(record), "the benchmark", key=key)


def _released_start(lineage, graph):
    """The CPU seconds that the first release's `serve` needs until it is ready. Its code comes from git."""
    with TemporaryDirectory(dir=lineage.directory) as folder:
        program = released_program(folder)
        with _Server(lineage, f"{RELEASE}'s first start", name=Path(folder).name, program=program) as server:
            server.check(graph)
            return server.cpu_until_ready


def _with_roles(lineage, graph):
    """One role sees everything, and the others share the domains among them."""
    settings = {"all": 'details = "*"\nmetrics = true'}
    for number in range(ROLES - 1):
        domains = range(number % graph.domains, graph.domains, ROLES - 1)
        patterns = [name(domain, 0).rpartition(".")[0] + ".*" for domain in domains for name in (table_name, job_name)]
        settings[f"team{number}"] = f'details = {orjson.dumps(patterns).decode()}\nexists = "reference{number}.*"'
    (file := lineage.directory / "roles.toml").write_text(
        "".join(
            f'[roles.{role}]\n{grants}\n[keys.{role}]\nrole = "{role}"\nhash = "{hash_of(role)}"\n'
            for role, grants in settings.items()
        )
    )
    with _Server(lineage, f"restart with {ROLES} roles", "--config", file) as server:
        api.time_as_role(server.server, "team0", graph)
        server.await_coverage(settings)
        server.report_memory(f"{ROLES} roles")


def _commands(lineage):
    with TemporaryDirectory(dir=lineage.directory) as folder:
        command = [*COMMAND, "downstream", table_name(0, 0), "--format", "jsonl"]
        environment = _as_installed(lineage, folder)
        for which in "first", "second":
            began, cpu = time.monotonic(), sum(os.times()[2:4])
            done = subprocess.run(command, env=environment, cwd=folder, stdout=subprocess.PIPE, check=True)
            seconds, cpu = time.monotonic() - began, sum(os.times()[2:4]) - cpu
            assert len(done.stdout.splitlines()) == 2 * JOBS
            target = (f"within {COMMAND_SECONDS} s", seconds < COMMAND_SECONDS) if which == "second" else ()
            report(f"the {which} `downstream`, {2 * JOBS:,} results", f"{seconds:.1f} s, {cpu:.1f} s of CPU", *target)
        report("its cache", f"{sum(file.stat().st_size for file in Path(folder).glob('graphs/*')) / MEGABYTE:,.0f} MB")


def _late(lineage):
    """The graph's jobs fall overdue some hours after it was written, so use topics that are fresh."""
    worker = lineage.worker().ready()
    with TemporaryDirectory(dir=lineage.directory) as folder:
        command = [*COMMAND, "late", "--format", "json"]
        environment = _as_installed(lineage, folder)
        for which in "first", "second":
            began, cpu = time.monotonic(), sum(os.times()[2:4])
            done = subprocess.run(command, env=environment, cwd=folder, stdout=subprocess.PIPE, check=True)
            seconds, cpu = time.monotonic() - began, sum(os.times()[2:4]) - cpu
            found = {cause["job"]["name"]: len(cause["datasets"]) for cause in orjson.loads(done.stdout)["rows"]}
            assert found[FAILING] == HELD_UP + 1, found
            target = (f"within {COMMAND_SECONDS} s", seconds < COMMAND_SECONDS) if which == "second" else ()
            report(f"the {which} `late`, {HELD_UP:,} held up", f"{seconds:.1f} s, {cpu:.1f} s of CPU", *target)
    worker.stop()


def _as_installed(lineage, folder):
    """A command's environment, with a cache in the folder. Its first run compiles the code, as installing does."""
    caches = {"STREAMLINEAGE_CACHE_DIR": folder, "PYTHONPYCACHEPREFIX": f"{folder}/code"}
    return lineage.environment | caches | {"PYTHONDONTWRITEBYTECODE": ""}


class _Server:
    """A `serve` that is ready. Its memory is sampled together with that of the process that measures coverage."""

    def __init__(self, lineage, title, *arguments, name="serve", **options):
        began, self._ending, self._peak = time.monotonic(), Event(), 0
        self.server = lineage.server("serve", name, *arguments, **options)
        self._process = psutil.Process(self.server.process.pid)
        self._sampler = Thread(target=self._sample, daemon=True)
        self._sampler.start()
        wait_for(self._is_ready, "serve to be ready", _PATIENCE_SECONDS)
        self.seconds_until_ready, self.cpu_until_ready = time.monotonic() - began, sum(self._process.cpu_times()[:2])
        figures = f"{self.seconds_until_ready:.1f} s, {self.cpu_until_ready:.1f} s of CPU"
        report(f"{title}: until it is ready", f"{figures}, {self._peak / MEGABYTE:,.0f} MB")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._ending.set()
        self._sampler.join()
        self.server.kill()

    def check(self, graph):
        """Topics that an earlier run kept also hold what its events gave."""
        assert self.server.metric("edges") >= graph.edges
        assert self.server.metric("runs") >= graph.runs

    def await_coverage(self, keys=(None,)):
        for key in keys:
            with api.client_of(self.server, key) as client:
                while client.get("coverage", params={"names": 0}).status_code != 200:
                    assert self.server.process.poll() is None
                    time.sleep(1)
        report(
            "coverage is measured: CPU for that", f"{sum(self._process.cpu_times()[:4]) - self.cpu_until_ready:.0f} s"
        )

    def report_memory(self, title):
        peak = self._peak / MEGABYTE
        report(f"peak memory with {title}", f"{peak:,.0f} MB", f"under {MOST_MEGABYTES:,} MB", peak < MOST_MEGABYTES)

    def _is_ready(self):
        assert self.server.process.poll() is None, self.server.log
        time.sleep(0.1)
        return self.server.get("/readyz")[0] == 200

    def _sample(self):
        while not self._ending.wait(0.25):
            try:
                processes = [self._process, *self._process.children()]
                self._peak = max(self._peak, sum(process.memory_info().rss for process in processes))
            except psutil.NoSuchProcess:
                continue


@click.command(help=__doc__)
@click.argument("steps", nargs=-1, type=click.Choice(STEPS))
@click.option("--size", type=click.IntRange(min=DOMAIN_EDGES), default=SIZE, show_default=True, help="Edges, and runs.")
@click.option(
    "--keep",
    type=click.Path(file_okay=False, path_type=Path),
    help="Keep the topics (prefix `bench`) and the read model in this folder, and use them again. Give the same size.",
)
def main(steps, size, keep):
    with ExitStack() as stack:
        folder = (keep or Path(stack.enter_context(TemporaryDirectory(prefix="streamlineage-bench-")))).absolute()
        broker = stack.enter_context(LocalBroker(folder / "kafka"))
        lineage, graph = (
            stack.enter_context(Installation(Cluster(broker.address, "bench"), folder)),
            LargeGraph(size, size),
        )
        if not (written := folder / "written").exists():
            ensure_topics(lineage.settings)
            _write(lineage, graph)
            written.touch()
        _measure(lineage, graph, steps or STEPS)


if __name__ == "__main__":
    main()
