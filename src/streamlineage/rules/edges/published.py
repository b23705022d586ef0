"""The edges that are published for one side of a job, and the records that bring them up to date."""

from typing import Any

from msgspec import Struct, field
from msgspec.msgpack import Decoder
from xxhash import xxh3_64_intdigest

from streamlineage.records import structs
from streamlineage.records.changes import READ, WRITE, Aspect, changed, state
from streamlineage.records.decoded import Name
from streamlineage.records.keys import encode_key
from streamlineage.records.outputs import Output
from streamlineage.records.times import NEVER, format_time
from streamlineage.rules import limits
from streamlineage.rules.edges.column_records import column_changes
from streamlineage.rules.edges.feeds import FedBy
from streamlineage.rules.edges.rows import READS, RowValue
from streamlineage.rules.limits import TooLargeError
from streamlineage.rules.runs.lineage import read_citation
from streamlineage.rules.storage.entries import Entries, encode
from streamlineage.rules.storage.tables import Page, PagedTable
from streamlineage.rules.storage.work import WorkMeter, size_as_json


class PublishedEdge(Struct, array_like=True, gc=False):
    """What is remembered of a published edge, to tell whether its records must be written again."""

    digest: int
    """The hash of the record, without its observed_time."""
    observed: bool
    declared: dict[str, int]
    fed_size: int
    columns: bytes
    declared_columns: dict[str, bytes] = {}
    """The layer of each method that has one."""
    size: int = 0
    """What the edge counts toward BYTES_PER_SIDE. Zero in state from before that was counted."""
    columns_size: int = 0
    declared_feeds: dict[str, list[Name]] = {}
    """The inputs that feed this write, for each method that gave pairs."""
    fed_by: list[Name] | None = None
    inferred: tuple[str, list[Name] | None] | None = None
    """The reason and the inputs of the inference in the record."""


class EdgeDeclarations(Struct, gc=False):
    """What says that an edge exists, other than runs: capture methods, and an inference."""

    times: dict[str, int]
    """The time of each method's declaration."""
    feeds: dict[str, list[Name]] = {}
    layers: dict[str, bytes] = {}
    inferred: tuple[int, str, list[Name] | None] | None = None
    """An inference: the time of its run, the reason and, on a write, the inferred inputs."""

    def shown_inference(self) -> tuple[str, list[Name] | None] | None:
        """Returns the inference's reason and inputs, unless a newer declaration has its method's name."""
        inferred = self.inferred
        return inferred[1:] if inferred and inferred[0] >= self.times.get(INFERRED, NEVER) else None


class PublishedState(Struct, array_like=True, gc=False):
    edges: Page[Name, PublishedEdge] = field(default_factory=Page)
    count: int = 0
    observed_count: int = 0
    fed_sizes: dict[int, int] = {}
    """How many edges are fed by each number of reads."""
    size: int = 0
    declared_by_age: Page[tuple[int, Name], None] | None = None
    """Each declared edge under its oldest declaration. Kept from a retirement on, if the edges fill pages."""


ABSENT = PublishedEdge(0, False, {}, 0, b"")
UNFED = FedBy(0, None)
UNDECLARED = EdgeDeclarations({})
INFERRED = "inferred"
_decoder = Decoder(Page[Name, PublishedEdge])
_age_decoder = Decoder(Page[tuple[int, Name], None])


class PublishedEdges:
    """The published edges of one side of a job. `update` adds to `outputs` the records that change them."""

    __slots__ = ("_by_age", "_entries", "_job", "_kind", "_now", "_outputs", "_work", "state", "table")

    def __init__(
        self,
        state: PublishedState,
        kind: int,
        job: Name,
        entries: Entries,
        now: str,
        outputs: list[Output],
        work: WorkMeter,
    ) -> None:
        self.state = state
        self._kind = kind
        self._job = job
        self._now = now
        self._outputs = outputs
        self.table = PagedTable(state.edges, b"edges %d" % kind, entries, _decoder)
        self._entries = entries
        self._work = work
        self._by_age = self._open_by_age(state.declared_by_age) if state.declared_by_age else None

    def get(self, dataset: Name) -> PublishedEdge:
        return self.table.get(dataset) or ABSENT

    def is_observed(self, dataset: Name) -> bool:
        return self.get(dataset).observed

    def has_declared(self) -> bool:
        """Whether any edge may be declared. A table that has pages is not read, and gives True."""
        return bool(self.table.root.children) or any(edge.declared for edge in self.table.root.values)

    def datasets(self) -> list[Name]:
        return [dataset for dataset, _ in self.table.scan()]

    def declared_until(self, time: int) -> list[Name]:
        """Returns the datasets that have a declaration of that time or older."""
        if self._by_age:
            return [dataset for (_, dataset), _ in self._by_age.items(high=(time + 1,))]
        ages = sorted((min(edge.declared.values()), dataset) for dataset, edge in self.table.scan() if edge.declared)
        if self.table.root.children:
            root = self.state.declared_by_age = Page(ages, [None] * len(ages))
            self._by_age = self._open_by_age(root)
            self._by_age.changed = True
        return [dataset for oldest, dataset in ages if oldest <= time]

    def stored_tables(self) -> list[PagedTable[Any, Any]]:
        return [self.table, self._by_age] if self._by_age else [self.table]

    def update(
        self,
        dataset: Name,
        before: PublishedEdge,
        cited: RowValue | None,
        declarations: EdgeDeclarations,
        fed: FedBy = UNFED,
        columns: bytes = b"",
    ) -> None:
        """Sets the edge to one dataset, and adds the edge and column records that differ from what is published.

        `cited` is the row of the run that the edge cites, if there is one.
        """
        declared, declared_columns = declarations.times, declarations.layers
        exists = cited or declared or declarations.inferred
        if before is ABSENT and not exists:
            return
        key, columns_size = edge_key(self._kind, self._job, dataset), before.columns_size
        column_records: list[Output] = []
        if columns != before.columns or declared_columns != before.declared_columns:
            layers = (before.columns, before.declared_columns), (columns, declared_columns)
            column_records, columns_size = column_changes(self._job, dataset, *layers, self._work)
        if exists:
            given = encode((cited, declared, fed.listed))
            if declarations.feeds or declarations.inferred:
                given += encode((declarations.feeds, declarations.inferred))
            digest, size = xxh3_64_intdigest(given), len(key) + limits.RECORD_BYTES + columns_size
            after = PublishedEdge(
                digest,
                cited is not None,
                declared,
                fed.size,
                columns,
                declared_columns,
                size,
                columns_size,
                declarations.feeds,
                fed.listed,
                declarations.shown_inference(),
            )
            if after == before:
                return
            self.table.put(dataset, after)
            if digest != before.digest:
                self._work.count(1, 2 * len(key) + size_as_json(given))
                record = edge_record(self._kind, self._job, dataset, self._now, cited, declarations, fed)
                self._outputs.append(Output("edges", key, record, "added" if before is ABSENT else "updated"))
        else:
            after = ABSENT
            self.table.remove(dataset)
            self._outputs.append(Output("edges", key, None, "removed"))
        if _is_other_edge(before, after):
            aspect = Aspect(READ if self._kind == READS else WRITE, self._job, dataset)
            self._outputs.append(changed(aspect, _state_of(before), _state_of(after)))
        self._outputs += column_records
        self._recount(before, after)
        if self._by_age and declared != before.declared:
            if before.declared:
                self._by_age.remove((min(before.declared.values()), dataset))
            if declared:
                self._by_age.put((min(declared.values()), dataset), None)

    def check_limit(self) -> None:
        if self.state.count > limits.EDGES_PER_JOB:
            raise TooLargeError("current edges on one side of the job", self.state.count, limits.EDGES_PER_JOB)
        if self.state.size > limits.BYTES_PER_SIDE:
            what = "bytes of current edges and columns on one side of the job"
            raise TooLargeError(what, self.state.size, limits.BYTES_PER_SIDE)

    def _recount(self, before: PublishedEdge, after: PublishedEdge) -> None:
        state, sizes = self.state, self.state.fed_sizes
        state.count += (before is ABSENT) - (after is ABSENT)
        state.size += after.size - before.size
        state.observed_count += after.observed - before.observed
        if before.fed_size != after.fed_size:
            for size, step in (before.fed_size, -1), (after.fed_size, 1):
                if size and (edges := sizes.pop(size, 0) + step):
                    sizes[size] = edges

    def _open_by_age(self, root: Page[tuple[int, Name], None]) -> PagedTable[tuple[int, Name], None]:
        return PagedTable(root, b"declared %d" % self._kind, self._entries, _age_decoder)


def _is_other_edge(before: PublishedEdge, after: PublishedEdge) -> bool:
    """Whether an edge differs in more than the runs and times that it cites."""
    return (
        before.observed != after.observed
        or before.fed_by != after.fed_by
        or before.declared.keys() != after.declared.keys()
        or before.declared_feeds != after.declared_feeds
        or before.inferred != after.inferred
    )


def _state_of(edge: PublishedEdge) -> structs.ChangedState | None:
    if edge is ABSENT:
        return None
    given: dict[str, tuple[str | None, list[Name] | None]] = {
        method: (None, edge.declared_feeds.get(method)) for method in edge.declared
    }
    if edge.inferred:
        given[INFERRED] = edge.inferred
    declared = [
        structs.DeclaredMethod(method=method, fed_by=_named(feeds), reason=reason)
        for method, (reason, feeds) in sorted(given.items())
    ]
    return state(edge=structs.EdgeState(observed=edge.observed, fed_by=_named(edge.fed_by), declared=declared))


def edge_key(kind: int, job: Name, dataset: Name) -> bytes:
    if kind == READS:
        return encode_key("dataset", *dataset, "job", *job)
    return encode_key("job", *job, "dataset", *dataset)


def edge_record(
    kind: int, job: Name, dataset: Name, now: str, cited: RowValue | None, declarations: EdgeDeclarations, fed: FedBy
) -> structs.Edge:
    """Builds the published record of one edge."""
    job_node = structs.Node(type="job", namespace=job[0], name=job[1])
    dataset_node = structs.Node(type="dataset", namespace=dataset[0], name=dataset[1])
    reads = kind == READS
    return structs.Edge(
        kind="read" if reads else "write",
        source=dataset_node if reads else job_node,
        target=job_node if reads else dataset_node,
        observed=_observed(cited, now, fed) if cited else None,
        declared=_declared(declarations) if declarations.times or declarations.inferred else [],
    )


def _declared(declarations: EdgeDeclarations) -> list[structs.Declared]:
    given: dict[str, tuple[int, str | None, list[Name] | None]] = {
        method: (time, None, declarations.feeds.get(method)) for method, time in declarations.times.items()
    }
    if declarations.inferred and declarations.shown_inference():
        given[INFERRED] = declarations.inferred
    return [
        structs.Declared(method=method, event_time=format_time(time), fed_by=_named(feeds), reason=reason)
        for method, (time, reason, feeds) in sorted(given.items())
    ]


def _named(names: list[Name] | None) -> list[structs.Named] | None:
    return None if names is None else [structs.Named(namespace=namespace, name=name) for namespace, name in names]


def _observed(cited: RowValue, now: str, fed: FedBy) -> structs.Observed:
    citation = read_citation(cited[3])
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
        fed_by=None if fed.listed is None else _named(fed.listed),
    )
