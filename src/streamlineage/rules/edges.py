"""The edges that are published for one side of a job, and the records that bring them up to date."""

from msgspec import Struct, field
from msgspec.msgpack import Decoder
from xxhash import xxh3_64_intdigest

from streamlineage.records import structs
from streamlineage.records.decoded import Name
from streamlineage.records.keys import Output, encode_key
from streamlineage.records.times import format_time
from streamlineage.rules import limits
from streamlineage.rules.column_records import column_changes
from streamlineage.rules.entries import Entries, encode
from streamlineage.rules.evidence import READS, Fact
from streamlineage.rules.feeds import Fed
from streamlineage.rules.limits import TooLargeError
from streamlineage.rules.proofs import read_citation
from streamlineage.rules.tables import Node, Table


class PublishedEdge(Struct, array_like=True, gc=False):
    digest: int
    """Of the record, without its observed_time."""
    observed: bool
    declared: dict[str, int]
    fed_size: int
    columns: bytes
    declared_columns: dict[str, bytes] = {}
    """The layer of each method that has one."""


class PublishedState(Struct, array_like=True, gc=False):
    edges: Node[Name, PublishedEdge] = field(default_factory=Node)
    count: int = 0
    observed_count: int = 0
    fed_sizes: dict[int, int] = {}
    """How many edges are fed by each number of reads."""


ABSENT = PublishedEdge(0, False, {}, 0, b"")
UNFED = Fed(0, None)
_decoder = Decoder(Node[Name, PublishedEdge])


class Published:
    __slots__ = ("_job", "_kind", "_now", "_outputs", "state", "table")

    def __init__(
        self, state: PublishedState, kind: int, job: Name, entries: Entries, now: str, outputs: list[Output]
    ) -> None:
        self.state = state
        self._kind = kind
        self._job = job
        self._now = now
        self._outputs = outputs
        self.table = Table(state.edges, b"edges %d" % kind, entries, _decoder)

    def get(self, dataset: Name) -> PublishedEdge:
        return self.table.get(dataset) or ABSENT

    def is_observed(self, dataset: Name) -> bool:
        return self.get(dataset).observed

    def has_declared(self) -> bool:
        """True too where it would take more than the root to tell."""
        return bool(self.table.root.children) or any(edge.declared for edge in self.table.root.values)

    def datasets(self) -> list[Name]:
        return [dataset for dataset, _ in self.table.items()]

    def update(
        self,
        dataset: Name,
        before: PublishedEdge,
        cited: Fact | None,
        declared: dict[str, int],
        fed: Fed = UNFED,
        columns: bytes = b"",
        declared_columns: dict[str, bytes] = ABSENT.declared_columns,
    ) -> None:
        """Makes the topics say this of one dataset, writing only what differs."""
        if cited or declared:
            digest = xxh3_64_intdigest(encode((cited, declared, fed.listed)))
            after = PublishedEdge(digest, cited is not None, declared, fed.size, columns, declared_columns)
            if after == before:
                return
            self.table.put(dataset, after)
            if digest != before.digest:
                record = edge_record(self._kind, self._job, dataset, self._now, cited, declared, fed)
                self._outputs.append(
                    Output("edges", self._key(dataset), record, "added" if before is ABSENT else "updated")
                )
        elif before is ABSENT:
            return
        else:
            after = ABSENT
            self.table.remove(dataset)
            self._outputs.append(Output("edges", self._key(dataset), None, "removed"))
        if columns != before.columns or declared_columns != before.declared_columns:
            layers = (before.columns, before.declared_columns), (columns, declared_columns)
            self._outputs.extend(column_changes(self._job, dataset, *layers))
        self._recount(before, after)

    def check_limit(self) -> None:
        if self.state.count > limits.EDGES_PER_JOB:
            raise TooLargeError("current edges on one side of the job", self.state.count, limits.EDGES_PER_JOB)

    def _recount(self, before: PublishedEdge, after: PublishedEdge) -> None:
        state, sizes = self.state, self.state.fed_sizes
        state.count += (before is ABSENT) - (after is ABSENT)
        state.observed_count += after.observed - before.observed
        if before.fed_size != after.fed_size:
            for size, step in (before.fed_size, -1), (after.fed_size, 1):
                if size and (edges := sizes.pop(size, 0) + step):
                    sizes[size] = edges

    def _key(self, dataset: Name) -> bytes:
        return edge_key(self._kind, self._job, dataset)


def edge_key(kind: int, job: Name, dataset: Name) -> bytes:
    if kind == READS:
        return encode_key("dataset", *dataset, "job", *job)
    return encode_key("job", *job, "dataset", *dataset)


def edge_record(
    kind: int, job: Name, dataset: Name, now: str, cited: Fact | None, declared: dict[str, int], fed: Fed
) -> structs.Edge:
    job_node = structs.Node(type="job", namespace=job[0], name=job[1])
    dataset_node = structs.Node(type="dataset", namespace=dataset[0], name=dataset[1])
    reads = kind == READS
    return structs.Edge(
        kind="read" if reads else "write",
        source=dataset_node if reads else job_node,
        target=job_node if reads else dataset_node,
        observed=_observed(cited, now, fed) if cited else None,
        declared=[structs.Declared(method=method, event_time=format_time(time)) for method, time in declared.items()]
        if declared
        else [],
    )


def _observed(cited: Fact, now: str, fed: Fed) -> structs.Observed:
    citation, reads = read_citation(cited[3]), fed.listed
    return structs.Observed(
        run_id=cited[1],
        event_time=format_time(cited[0]),
        observed_time=now,
        producer=citation.producer,
        spec_version=citation.spec_version,
        code_version=citation.code_version,
        job_type=citation.job_type,
        conflicting_outcomes=citation.conflicting_outcomes,
        dataset_version=citation.dataset_version,
        operation=citation.operation,
        fed_by=None if reads is None else [structs.Named(namespace=namespace, name=name) for namespace, name in reads],
    )
