"""What changed? The net changes between two times, or each change in order, in all or around one dataset or job."""

from collections.abc import Iterable, Iterator, Sequence
from heapq import merge
from operator import itemgetter

from streamlineage.decisions.change_words import in_words
from streamlineage.decisions.past import history_gaps, require_history
from streamlineage.decisions.results import Answer, BlindSpot, ChangesSubject, blind_spot, blind_spot_at
from streamlineage.elements.parts import Node, NodeType
from streamlineage.errors import StreamlineageError
from streamlineage.graph.descriptions import NodeFields
from streamlineage.graph.lookup import AmbiguousNameError, UnknownNameError
from streamlineage.graph.model import Graph
from streamlineage.records.changes import EXPIRY, READ, WRITE, Aspect, action_of
from streamlineage.records.decoded import Row, name_of
from streamlineage.records.times import LATEST, NEVER, format_time, now_micros

_ENDS: tuple[NodeType, ...] = ("job", "dataset")


def diff(
    graph: Graph, since: int, until: int = LATEST, node: Node | None = None, most: float = float("inf")
) -> Answer[ChangesSubject, Row]:
    """A row for each thing that differs between the two times, in order of when it came to.

    Past `most` changes to go through, it raises StreamlineageError.
    """
    rows, unlisted = net(_read(graph, node, since, until, most)), graph.rules.unlisted(include_collapsed=bool(node))
    listed = [
        row for row in rows if not any(row[end] and unlisted.fits(Node(end, *name_of(row[end]))) for end in _ENDS)
    ]
    answer = _answer(graph, listed, node, since, until)
    if left_out := len(rows) - len(listed):
        answer["blind_spots"] += blind_spot("unlisted", f"Changes of collapsed names are not listed: {left_out:,}")
    return answer


def history(
    graph: Graph, node: Node, since: int = NEVER, until: int = LATEST, most: float = float("inf")
) -> Answer[ChangesSubject, Row]:
    """A row for each change, oldest first."""
    return _answer(graph, list(_read(graph, node, since, until, most)), node, since, until)


def net(changes: Iterable[Row]) -> list[Row]:
    """Joins each aspect's changes into one, with the cause of the last that did what they do together.

    What came and went gives none. Nor does what a run did that moved no data, or the forgetting of what is long gone.
    """
    chains: dict[Aspect, list[Row]] = {}
    for change in changes:
        if not change["is_undone"] and change["cause"]["kind"] != EXPIRY:
            chains.setdefault(Aspect.of(change), []).append(change)
    rows = []
    for chain in chains.values():
        before, after, is_cut = chain[0]["before"], chain[-1]["after"], chain[0]["is_cut"] or chain[-1]["is_cut"]
        if _lasting(before) != _lasting(after) or (is_cut and before):
            action = action_of(before, after)
            decisive = next((each for each in chain[::-1] if _decides(each, action)), None)
            rows.append((decisive or chain[-1]) | {"before": before, "after": after, "is_cut": is_cut})
    return sorted(rows, key=itemgetter("time", "offset"))


def _decides(change: Row, action: str) -> bool:
    """A drop or a rename is an event of its own, whether or not it was the dataset's first."""
    if change["kind"] == "lifecycle":
        return _lasting(change["before"]) != _lasting(change["after"])
    return action_of(change["before"], change["after"]) == action


def _lasting(state: Row | None) -> object:
    """A state without the times of its drops and renames, so that a table that is made again each night is the same."""
    if not (state and (life := state["lifecycle"])):
        return state
    names = [each and (*name_of(each), each["type"]) for each in (life["renamed_to"], *life["aliases"])]
    return life["lifecycle"], life["dropped_at"] is None, names


def find_with_history(graph: Graph, name: str, namespace: str | None, type: NodeType | None) -> Node:
    """As `Graph.find`, but it also finds what has left the graph and still has a history."""
    try:
        return graph.find(name, namespace, type)
    except UnknownNameError:
        bare = {name, *(name[at + 1 :] for at, letter in enumerate(name[:10_000]) if letter == "/")}
        gone = sorted(
            node
            for each in bare
            for node in graph.reader.named(each)
            if name in (node.name, str(node)) and namespace in (None, node.namespace) and type in (None, node.type)
            if next(graph.reader.changes(node), None)
        )
        if not gone:
            raise
    if len(gone) > 1:
        raise AmbiguousNameError(f"{name!r} was the name of {', '.join(map(str, gone))}: give the whole name", gone)
    return gone[0]


def _read(graph: Graph, node: Node | None, since: int, until: int, most: float) -> Iterator[Row]:
    require_history(graph)
    if until < since:
        raise StreamlineageError(
            f"the end, {format_time(until)[:19]}Z, is before the start, {format_time(since)[:19]}Z"
        )
    for count, change in enumerate(_around(graph, node, since, until), 1):
        if count > most:
            raise StreamlineageError(f"there are over {most:,} changes: give a shorter period or a name")
        yield change


def _around(graph: Graph, node: Node | None, since: int, until: int) -> Iterator[Row]:
    """A job's own changes. For a dataset, those under any of its names, and those of what its writers read."""
    reader = graph.reader
    if node is None or node.type == "job":
        return reader.changes(node, since, until)
    names = sorted(graph.identity.history(node))
    own = [list(reader.changes(name, since, until)) for name in names]
    writers = {Node("job", *name_of(each["job"])) for changes in own for each in changes if each["kind"] == WRITE}
    for write in (write for name in names for write in reader.edges(name, downstream=False)):
        # Where pairs say which reads feed it, the write's own changes tell of them.
        (writers.discard if write.edge.has_pairs else writers.add)(write.node)
    sources = [
        (
            each
            for each in reader.changes(job, since, until, [READ])
            if Node("dataset", *name_of(each["dataset"])) not in names
        )
        for job in writers
    ]
    return merge(*own, *sources, key=itemgetter("time", "offset"))


def _answer(graph: Graph, rows: list[Row], node: Node | None, since: int, until: int) -> Answer[ChangesSubject, Row]:
    for row in rows:
        # The offset counts hidden changes too.
        del row["offset"]
        row["action"], row["detail"] = action_of(row["before"], row["after"]), in_words(row)
    subject = ChangesSubject(
        node=NodeFields(type=node.type, namespace=node.namespace, name=node.name) if node else None,
        since=None if since == NEVER else format_time(since),
        until=None if until == LATEST else format_time(until),
    )
    spots = _doubts(rows) + history_gaps(graph)
    if since > now_micros():
        spots += blind_spot("future", f"The period starts at {format_time(since)[:19]}Z, which is still to come")
    return {"subject": subject, "rows": rows, "blind_spots": spots}


def _doubts(rows: Sequence[Row]) -> list[BlindSpot]:
    def about(row: Row) -> str:
        return "/".join(name_of(row["dataset"] or row["job"]))

    late = (about(row) for row in rows if row["time"] != row["cause"]["event_time"])
    cut = (about(row) for row in rows if row["is_cut"])
    spots = blind_spot_at("late_events", "An event came late, so a change of these is dated later than it was", late)
    spots += blind_spot_at("cut_changes", "A change of these was too large to be recorded in full", cut)
    if any(row["cause"]["kind"] == "rebuild" for row in rows):
        spots += blind_spot("rebuild", "A rebuild changed how events are read, and its changes are not the pipelines'")
    return spots
