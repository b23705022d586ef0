"""The graph at a moment that a person names, and what its history cannot tell."""

from contextlib import suppress

from streamlineage.decisions.results import BlindSpot, blind_spot, blind_spot_at
from streamlineage.decisions.trace import read_moment
from streamlineage.durations import refuse_months
from streamlineage.errors import StreamlineageError
from streamlineage.graph.model import Graph
from streamlineage.reading.parsing.times import read_run_id
from streamlineage.readmodel.past import PastReader
from streamlineage.readmodel.reader import Reader
from streamlineage.records.changes import EXPIRY
from streamlineage.records.decoded import name_of
from streamlineage.records.times import EARLIEST, micros, now_micros

MOMENT = "a time, an age such as 12h, or a run's id for just after it"
_MOST_NAMED = 5
_WHY_IT_BEGINS = {EXPIRY: "older changes have expired", "restore": "the graph was restored from a backup"}


def is_run(moment: str) -> bool:
    """Whether a moment is neither a time nor an age, and so needs the runs to be read."""
    with suppress(ValueError):
        read_moment(moment, now_micros())
        return False
    return True


def time_of(reader: Reader, moment: str) -> int:
    """Reads a time, an age, a run's id or JOB@ID. A run stands for the time of its last event."""
    if not is_run(moment):
        try:
            refuse_months(moment)
        except ValueError as problem:
            raise StreamlineageError(str(problem)) from None
        return max(EARLIEST, read_moment(moment, now_micros()))
    ends = _run_ends(reader, moment)
    if not ends and "@" in moment:
        job, _, run_id = moment.partition("@")
        ends = {name: end for name, end in _run_ends(reader, run_id).items() if job in (name[1], "/".join(name))}
    if len(ends) > 1:
        choices = ", ".join(f"{'/'.join(name)}@{moment.rpartition('@')[2]}" for name in sorted(ends)[:_MOST_NAMED])
        raise StreamlineageError(f"several jobs have a run {moment!r}: give one of {choices}")
    if not ends:
        raise StreamlineageError(
            f"{moment!r} is neither a time such as 2025-03-04T06:00Z, an age such as 12h, nor the id of a known run"
        )
    return micros(*ends.values())


def _run_ends(reader: Reader, typed: str) -> dict[tuple[str, str], str]:
    """The end of each job's run with this id. One that is no longer retained is known by the changes that it caused."""
    run_id = read_run_id(typed.strip())
    causes = (change["cause"] for change in reader.changes_by_run(run_id))
    ends = {name_of(cause["job"]): cause["event_time"] for cause in causes if cause["run_id"] and cause["job"]}
    return ends | {name_of(run["job"]): run["timeline"][-1]["event_time"] for run in reader.runs_with_id(run_id)}


def require_history(graph: Graph) -> None:
    if not graph.reader.has_history:
        raise StreamlineageError(
            "there is no history to read: the changes topic is missing, or this login may not read it. "
            "Workers create it when they start, and warn if Kafka refuses"
        )


def graph_at(graph: Graph, time: int) -> Graph:
    """Returns the graph as it was at that time. Raises StreamlineageError if there is no history."""
    require_history(graph)
    return graph.as_of(time, PastReader(graph.reader, time))


def history_gaps(graph: Graph) -> list[BlindSpot]:
    """Says where history begins, and whether it has stopped."""
    reader, spots = graph.reader, list[BlindSpot]()
    if start := reader.history_start():
        why = _WHY_IT_BEGINS.get(start["cause"]["kind"], "the graph is older than its history")
        message = f"History begins at {start['time'][:19]}Z, as {why}. What changed before then may be missing"
        spots += blind_spot("history_start", message)
    elif first := next(reader.changes(), None):
        spots += blind_spot("history_start", f"History begins with the graph's first change, at {first['time'][:19]}Z")
    if since := graph.rules.history_off_since:
        message = (
            f"No change has been recorded since {since[:19]}Z, because Kafka refuses the workers the changes topic"
        )
        spots += blind_spot("history_off", message)
    return spots


def past_gaps(past: Graph) -> list[BlindSpot]:
    """Returns the blind spots of a graph at an earlier time. Call it after the question has been answered."""
    spots = history_gaps(past)
    if isinstance(past.reader, PastReader):
        spots += blind_spot("present_metadata", "Tags, descriptions, checks and pipelines are shown as they are now")
        message = "No retained run shows what these jobs' edges cited then, so they may have been stale"
        spots += blind_spot_at("estimated_evidence", message, map(str, past.reader.estimated))
    return spots
