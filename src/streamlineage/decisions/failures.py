"""Which failed runs still stand: those that nothing has made good since."""

from collections.abc import Iterator
from itertools import islice

from typing_extensions import TypedDict

from streamlineage.decisions.history import History, PastRun
from streamlineage.elements.parts import Node
from streamlineage.graph.descriptions import NameFields, failed_checks
from streamlineage.graph.model import Graph
from streamlineage.graph.runs import newest_runs
from streamlineage.records.decoded import Name, Record, name_of
from streamlineage.records.times import LATEST, format_time

_END_OF_TIME = format_time(LATEST)
_MOST_RUNS = 1000
"""Of one job, looked at for one answer."""


class StandingFailure(TypedDict):
    """A failed run that nothing has made good."""

    job: NameFields
    run_id: str
    state: str
    """It may be COMPLETE, as for a Spark write that failed."""
    event_time: str


class StandingFailures:
    """Make one for each question."""

    def __init__(self, graph: Graph) -> None:
        self._graph, self._history = graph, History(graph.reader)
        self._last_writers: dict[Name, PastRun | None] = {}

    def of(self, node: Node) -> StandingFailure | None:
        """Of a job, one among its last runs. Of a dataset, a run that should have replaced its last write."""
        if node.type == "job":
            return self._of_job(node)
        return None if node.until or self._graph.is_dropped(node) else self._of_dataset((node.namespace, node.name))

    def last_write(self, dataset: Node) -> str | None:
        """When a retained run last wrote it, whether or not that run's edge is still current."""
        writer = self._last_writer((dataset.namespace, dataset.name))
        return writer.available if writer and writer.job else None

    def everywhere(self) -> set[Node]:
        """Each job and dataset that has a failure, or a failed check."""
        graph, suspects = self._graph, set[Node]()
        for job, outputs in graph.reader.failed_jobs().items():
            suspects |= {job, *(write.node for write in graph.edges_from(job)), *map(graph.identity.resolve, outputs)}
        checked = graph.reader.records("datasets", containing=b'"success":false')
        return {node for node in suspects if self.of(node)} | {
            graph.resolve("dataset", *name_of(record)) for record in checked if failed_checks([record])
        }

    def _of_job(self, job: Node) -> StandingFailure | None:
        later: list[Record] = []
        for run in self._last_round(job):
            if run["outcome"] != "failed":
                later.append(run)
            elif not any(_is_retry(other, run) for other in later):
                return _failure(name_of(run["job"]), run["run_id"], run["state"], run["timeline"][-1]["event_time"])
        return None

    def _last_round(self, job: Node) -> Iterator[Record]:
        """The job's last run that did something, then its siblings: a mapped task's instances, and earlier tries."""
        newest = (run for _, run in islice(newest_runs(self._graph, job), _MOST_RUNS))
        ended = (run for run in newest if run["outcome"] not in (None, "skipped"))
        if last := next(ended, None):
            yield last
            for run in ended if (parent := _parent(last)) else ():
                if _parent(run) != parent:
                    return
                yield run

    def _last_writer(self, name: Name) -> PastRun | None:
        if name not in self._last_writers:
            self._last_writers[name] = self._history.writer_at(name, _END_OF_TIME)
        return self._last_writers[name]

    def _of_dataset(self, name: Name) -> StandingFailure | None:
        for run in self._history.failures(name, self._last_writer(name), _END_OF_TIME):
            if run.outcome == "failed" and run.job and run.run_id:
                return _failure(run.job, run.run_id, run.state, run.ended)
        return None


def _failure(job: Name, run_id: str, state: str, time: str) -> StandingFailure:
    return {"job": {"namespace": job[0], "name": job[1]}, "run_id": run_id, "state": state, "event_time": time}


def _parent(run: Record) -> str | None:
    """A DAG run that is cleared and run again keeps only the scheduler's id."""
    return run["scheduler_run_id"] or (run["parent"] and run["parent"]["run_id"]) or None


def _is_retry(run: Record, failed: Record) -> bool:
    """Whether it began after the failure and took on the same datasets. Another instance has others."""
    side = "outputs" if failed["outputs"] else "inputs"
    began_later = run["timeline"][0]["event_time"] >= failed["timeline"][-1]["event_time"]
    return bool(began_later and set(map(name_of, failed[side])) <= set(map(name_of, run[side])))
