"""What is declared of each job, against what its runs show. It is free of I/O.

Reads and writes are compared separately, and only where both the declarations and the runs speak of that side: an empty
side means "not reported", so it can contradict nothing. What could not be compared gets a kind that says why.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import Literal, NamedTuple, get_args

from typing_extensions import TypedDict

from streamlineage.graph.descriptions import NameFields
from streamlineage.health.jobs.summaries import DatasetOverview, JobOverview, LastUse
from streamlineage.records.decoded import Name

DriftKind = Literal["dormant", "undeclared", "never_ran", "side_unreported", "side_undeclared", "agreed"]
EdgeKind = Literal["read", "write"]
DRIFT: tuple[DriftKind, ...] = ("dormant", "undeclared")
_START = "start"
"""The method of a run that announces its own datasets. That is no plan to hold the run against."""


class DriftedEdge(TypedDict):
    """A comparison as the command and the route give it."""

    kind: DriftKind
    job: NameFields
    side: EdgeKind
    dataset: NameFields
    methods: list[str]
    last_ran: str | None
    run_id: str | None
    detail: str


class EdgeComparison(NamedTuple):
    """One dataset, whatever its names, on one side of one job."""

    job: Name
    kind: DriftKind
    side: EdgeKind
    dataset: Name
    methods: list[str]
    """Those that declare it."""
    last_ran: LastUse | None
    """The newest run that is known to have used it."""
    detail: str

    def as_json(self) -> DriftedEdge:
        return {
            "kind": self.kind,
            "job": {"namespace": self.job[0], "name": self.job[1]},
            "side": self.side,
            "dataset": {"namespace": self.dataset[0], "name": self.dataset[1]},
            "methods": self.methods,
            "last_ran": self.last_ran.time if self.last_ran else None,
            "run_id": self.last_ran.run_id if self.last_ran else None,
            "detail": self.detail,
        }


def compare(
    jobs: Mapping[Name, JobOverview], datasets: DatasetOverview, methods: Collection[str] = ()
) -> Iterator[EdgeComparison]:
    """Every edge of every job that has a declaration by one of `methods`, or by any if none is given."""
    behind = {output: set(job.reads) for job in jobs.values() for output in datasets.ephemeral.intersection(job.writes)}
    for name, job in jobs.items():
        found = {method for declared in job.uses.declared.values() for method in declared} - {_START}
        if counted := found.intersection(methods or found):
            for side in get_args(EdgeKind):
                yield from _compare_side(name, job, side, counted, datasets, behind)


def _read_through(names: Iterable[Name], behind: Mapping[Name, set[Name]]) -> set[Name]:
    """What the ephemeral ones among them are made from, which their reader then reads itself."""
    found: set[Name] = set()
    while names := {source for name in names for source in behind.get(name, ())} - found:
        found |= names
    return found


def _compare_side(
    name: Name,
    job: JobOverview,
    side: EdgeKind,
    methods: set[str],
    datasets: DatasetOverview,
    behind: Mapping[Name, set[Name]],
) -> Iterator[EdgeComparison]:
    declared: dict[Name, dict[str, str]] = {}
    spellings: dict[Name, Name] = {}
    for (of, dataset), times in sorted(job.uses.declared.items()):
        if of == side and (counted := {method: times[method] for method in methods & times.keys()}):
            declared.setdefault(datasets.identity(dataset), {}).update(counted)
            spellings.setdefault(datasets.identity(dataset), dataset)
    # Some streams never send more than a START. Where a run has proved something, an old START has no say.
    announced = {edge: LastUse(times[_START], None) for edge, times in job.uses.declared.items() if _START in times}
    observed = _newest(job.uses.observed, side, datasets) or _newest(announced, side, datasets)
    earlier = _newest(job.uses.last_used, side, datasets)
    has_run = bool(job.has_evidence or job.uses.observed or announced)
    sources = ", ".join(sorted({method for times in declared.values() for method in times}))
    newest = max((use.time for use, _ in observed.values()), default="")
    implied = set(map(datasets.identity, _read_through(spellings.values(), behind))) if side == "read" else set()
    strays = {used[1].casefold(): used for identity, (_, used) in observed.items() if identity not in declared}

    for identity in declared.keys() | observed.keys():
        use, used_as = observed.get(identity) or earlier.get(identity) or (None, identity)
        kind: DriftKind
        if identity in declared and identity in observed:
            kind, detail = "agreed", "declared and observed"
        elif identity in implied and identity in observed:
            kind, detail = "agreed", "observed, and declared by way of an ephemeral model"
        elif not declared:
            kind, detail = "side_undeclared", f"no {side} of this job is declared"
        elif identity in observed:
            kind, detail = "undeclared", f"observed, but not declared by {sources}"
        elif not has_run:
            kind, detail = "never_ran", "no run has completed" if job.reported else "no run was reported"
        elif not observed:
            kind, detail = "side_unreported", f"its runs report no {side}"
        else:
            lookalike = strays.get(spellings[identity][1].casefold())
            kind, detail = "dormant", _dormancy(use, lookalike, min(declared[identity].values()) > newest)
        dataset = spellings.get(identity, used_as)
        yield EdgeComparison(name, kind, side, dataset, sorted(declared.get(identity, ())), use, detail)


def _newest(
    uses: Mapping[tuple[str, Name], LastUse], side: str, datasets: DatasetOverview
) -> dict[Name, tuple[LastUse, Name]]:
    """For each dataset, its newest use and the name that was used in it."""
    found = sorted((use, dataset) for (of, dataset), use in uses.items() if of == side)
    return {datasets.identity(dataset): (use, dataset) for use, dataset in found}


def _dormancy(last_ran: LastUse | None, lookalike: Name | None, is_new: bool) -> str:
    if last_ran:
        return "in an earlier run, but not in the newest"
    if lookalike:
        return f"in no retained run; is it {'/'.join(lookalike)} under another name?"
    return "in no retained run" + ("; declared after the newest" if is_new else "")
