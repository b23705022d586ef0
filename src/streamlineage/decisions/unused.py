"""Can I retire this table?"""

from datetime import timedelta
from itertools import filterfalse

from streamlineage.decisions import blind_spots
from streamlineage.decisions.activity import Activity
from streamlineage.decisions.results import Answer, BlindSpot, UnusedDataset, UnusedSubject, blind_spot, blind_spot_at
from streamlineage.durations import format_duration
from streamlineage.elements.parts import Node
from streamlineage.graph.descriptions import is_test, newest_evidence, owned, real_reads
from streamlineage.graph.model import Graph
from streamlineage.graph.runs import last_read
from streamlineage.graph.search import require_namespace
from streamlineage.records.times import MICROSECOND, format_time, micros


def unused(
    graph: Graph, activity: Activity, period: timedelta, now: int, namespace: str | None = None
) -> Answer[UnusedSubject, UnusedDataset]:
    """A row for each dataset that nothing really read in the period before `now` (microseconds)."""
    since = format_time(now - period // MICROSECOND)
    candidates: dict[Node, UnusedDataset] = {}
    datasets = _datasets(graph, namespace)
    for dataset in filterfalse(graph.rules.unlisted().fits, datasets):
        reads = real_reads(graph, dataset)
        proved = [(newest_evidence([read]) or "", str(read.node)) for read in reads]
        if max(proved, default=("",))[0] >= since:
            continue
        time, reader = max([*proved, last_read(graph, dataset) or ("", "")])
        if time < since:
            writes = graph.edges_into(dataset)
            candidates[dataset] = {
                **owned(graph, dataset),
                "last_written": newest_evidence(writes),
                "writers": sorted({str(write.node) for write in writes}),
                "tests": sorted({str(read.node) for read in graph.edges_from(dataset) if is_test(graph, read.node)}),
                "last_read": time or None,
                "last_reader": reader if time else None,
                "declared_readers": sorted({str(read.node) for read in reads if read.edge.declared}),
            }
    namespaces = {dataset.namespace for dataset in candidates}
    read_in = _namespaces_with_reads(graph, namespaces & activity.first_seen.keys())
    declared = (str(dataset) for dataset, row in candidates.items() if row["declared_readers"])
    spots = [
        *([] if datasets else blind_spot("empty_graph", "The graph holds no dataset, so nothing was looked at")),
        *_short_history(activity, namespaces, period, since, now),
        *blind_spot_at("declared", "These have declared readers, which may use them without reporting runs", declared),
        *blind_spot_at(
            "unreported_readers",
            "No retained run reads anything in these namespaces, so their readers probably never report",
            namespaces - read_in,
        ),
        *blind_spot_at(
            "unreported_queries",
            "People and tools that never report may query these namespaces, so check their access logs",
            namespaces & read_in,
        ),
        *blind_spots.former_readers(graph, candidates),
        *blind_spots.other_spellings(graph, candidates),
        *blind_spots.job_gaps(graph, (), activity),
        *blind_spots.ignored_jobs(graph, ()),
        *blind_spots.silent_jobs(activity),
    ]
    return {"subject": {"since": since, "namespace": namespace}, "rows": [*candidates.values()], "blind_spots": spots}


def _datasets(graph: Graph, namespace: str | None) -> list[Node]:
    datasets = sorted(graph.datasets())
    if namespace is None:
        return datasets
    namespace = graph.namespace(namespace)
    require_namespace(namespace, {name.namespace for each in datasets for name in graph.names(each)}, "dataset")
    return [each for each in datasets if any(name.namespace == namespace for name in graph.names(each))]


def _namespaces_with_reads(graph: Graph, namespaces: set[str]) -> set[str]:
    """Those of them in which a retained run really reads something."""
    found: set[str] = set()
    for dataset in graph.datasets(include_dropped=True) if namespaces else ():
        if (own := {name.namespace for name in graph.names(dataset)} & namespaces - found) and last_read(
            graph, dataset
        ):
            found |= own
    return found


def _short_history(
    activity: Activity, namespaces: set[str], period: timedelta, since: str, now: int
) -> list[BlindSpot]:
    short = []
    for namespace in namespaces:
        if (first := activity.first_seen.get(namespace)) is None:
            short.append(f"{namespace} (no runs)")
        elif first > since:
            short.append(f"{namespace} ({format_duration(max(0, now - micros(first)) / 1e6)})")
    length = format_duration(period.total_seconds())
    message = f"The retained runs cover less than {length} of these namespaces, so a rare reader may be missed"
    return blind_spot_at("short_history", message, short)
