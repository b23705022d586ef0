"""What counts as a real change of a record, as the changes topic tells it.

A record is reduced to its *states*: the parts that have a history, without the runs and times that it cites. An edge
and a column record have one state each, a job has its owners, and a dataset has its schema, owners and lifecycle. A
state that says nothing, such as no owners, is None, as it is for a record that does not exist.
"""

from collections.abc import Iterator
from types import GenericAlias
from typing import Any

from msgspec import Struct, convert

from streamlineage.records import structs
from streamlineage.records.decoded import Name, Record, Row, name_fields
from streamlineage.records.keys import CHANGES, FORMAT_VERSION, Change, encode_key
from streamlineage.records.outputs import Output
from streamlineage.records.times import LATEST, format_time

READ, WRITE, COLUMN, SCHEMA, OWNERS, LIFECYCLE = "read", "write", "column", "schema", "owners", "lifecycle"
START = "start"
"""The kind of a record that is no change. It says that what happened before it may be missing from the topic."""
RUN, OUTCOME, EXPIRY = "run", "outcome", "expiry"
"""The kinds of cause that readers act on."""

_STRUCTS = {"edges": structs.Edge, "columns": structs.ColumnLineage, "datasets": structs.Dataset, "jobs": structs.Job}
_TOPICS = {READ: "edges", WRITE: "edges", COLUMN: "columns"} | dict.fromkeys((SCHEMA, OWNERS, LIFECYCLE), "datasets")
_FIELDS = {READ: "edge", WRITE: "edge", COLUMN: "inputs", SCHEMA: "columns", OWNERS: "owners", LIFECYCLE: "lifecycle"}
_EMPTY = dict.fromkeys(structs.ChangedState.__struct_fields__)


class Aspect(Struct, frozen=True, order=True, gc=False):
    """One thing that has a history: an edge, a column's sources, or one state of a dataset or job.

    The names that do not apply are empty.
    """

    kind: str
    job: Name = ("", "")
    dataset: Name = ("", "")
    column: str = ""

    @classmethod
    def of(cls, change: Record) -> "Aspect":
        """Returns the aspect that a decoded record of the changes topic is about."""
        job, dataset = (
            (named["namespace"], named["name"]) if named else ("", "") for named in (change["job"], change["dataset"])
        )
        return cls(change["kind"], job, dataset, change["column"] or "")

    @classmethod
    def of_struct(cls, change: structs.GraphChange) -> "Aspect":
        job, dataset = (_name(named) if named else ("", "") for named in (change.job, change.dataset))
        return cls(change.kind, job, dataset, change.column or "")

    @property
    def topic(self) -> str | None:
        """The topic whose records have this aspect. None for `start`, and for a later release's kind."""
        return "jobs" if self.kind == OWNERS and any(self.job) else _TOPICS.get(self.kind)

    def parts(self) -> tuple[str, ...]:
        return self.kind, *self.job, *self.dataset, self.column

    def key(self) -> bytes:
        return encode_key(*self.parts())


class Changed(Output, kw_only=True, gc=False):
    """A change as the rules find it, among their outputs. It has no value until `published` is given its cause."""

    aspect: Aspect
    before: structs.ChangedState | None
    after: structs.ChangedState | None
    place: int = -1
    """Which of the events or reports that were applied together caused it."""

    def published(self, cause: structs.Cause, is_cut: bool = False) -> Output:
        """Returns the record. `is_cut` leaves out the lists in its states, for one that is too large."""
        aspect, before, after = self.aspect, self.before, self.after
        record = structs.GraphChange(
            kind=aspect.kind,
            job=_named(aspect.job),
            dataset=_named(aspect.dataset),
            column=aspect.column if aspect.kind == COLUMN else None,
            before=_cut(before) if is_cut else before,
            after=_cut(after) if is_cut else after,
            is_cut=is_cut,
            cause=cause,
        )
        return Output(CHANGES, self.key, record, self.change)


def changed(
    aspect: Aspect, before: structs.ChangedState | None, after: structs.ChangedState | None, place: int = -1
) -> Changed:
    return Changed(
        CHANGES, aspect.key(), None, action_of(before, after), aspect=aspect, before=before, after=after, place=place
    )


def start_change(why: str, time: int) -> Output:
    """Returns the record which says that history is whole only from that time on. `why` is the kind of its cause."""
    when = format_time(time)
    cause = structs.Cause(
        kind=why,
        event_time=when,
        observed_time=when,
        job=None,
        run_id=None,
        method=None,
        code_version=None,
        rebuild=None,
    )
    return changed(Aspect(START), None, None).published(cause)


def action_of(before: object, after: object) -> Change:
    return "added" if before is None else "removed" if after is None else "updated"


def state(**parts: Any) -> structs.ChangedState:
    """Returns a state with these fields, and the others null."""
    return structs.ChangedState(**_EMPTY | parts)


def changes_between(before: structs.Record | None, after: structs.Record | None, place: int = -1) -> list[Changed]:
    """Returns the real changes between two values of one key."""
    old, new = dict(states_of(before)), dict(states_of(after))
    return [
        changed(aspect, old.get(aspect), new.get(aspect), place)
        for aspect in old | new
        if old.get(aspect) != new.get(aspect)
    ]


def check_states(change: structs.GraphChange) -> None:
    """Raises ValueError unless a change has the names and the states that its kind calls for."""
    if not (field := _FIELDS.get(kind := change.kind)):
        return
    names = change.job, change.dataset
    if not (all(names) if kind in (READ, WRITE, COLUMN) else any(names) if kind == OWNERS else change.dataset):
        raise ValueError(f"a change of the kind {kind} lacks a name")
    for each in change.before, change.after:
        if each and getattr(each, field) is None and (field == "edge" or not change.is_cut):
            raise ValueError(f"a change of the kind {kind} lacks its {field}")


def as_struct(topic: str, record: Record | None) -> structs.Record | None:
    """Converts a decoded record for `states_of`. It returns None for a topic whose records have no history."""
    return convert(record, _STRUCTS[topic]) if record and topic in _STRUCTS else None


def states_of(record: structs.Record | None) -> Iterator[tuple[Aspect, structs.ChangedState]]:
    """Yields each state of a record that is not None."""
    if isinstance(record, structs.Edge):
        job, dataset = (record.target, record.source) if record.kind == READ else (record.source, record.target)
        edge = structs.EdgeState(
            observed=record.observed is not None,
            fed_by=record.observed.fed_by if record.observed else None,
            declared=[
                structs.DeclaredMethod(method=each.method, fed_by=each.fed_by, reason=each.reason)
                for each in record.declared
            ],
        )
        yield Aspect(record.kind, _name(job), _name(dataset)), state(edge=edge)
    elif isinstance(record, structs.ColumnLineage):
        yield Aspect(COLUMN, _name(record.job), _name(record.dataset), record.column), state(inputs=record.inputs)
    elif isinstance(record, structs.Job) and record.owners:
        yield Aspect(OWNERS, job=_name(record)), state(owners=record.owners)
    elif isinstance(record, structs.Dataset):
        yield from _dataset_states(record)


def _dataset_states(record: structs.Dataset) -> Iterator[tuple[Aspect, structs.ChangedState]]:
    if record.dropped_at or record.aliases or record.renamed_to:
        life = structs.LifecycleState(
            lifecycle=record.lifecycle,
            incarnation=record.incarnation,
            dropped_at=record.dropped_at,
            aliases=record.aliases,
            renamed_to=record.renamed_to,
        )
        yield Aspect(LIFECYCLE, dataset=_name(record)), state(lifecycle=life)
    if record.columns:
        columns = [structs.SchemaColumn(name=column.name, type=column.type) for column in record.columns]
        yield Aspect(SCHEMA, dataset=_name(record)), state(columns=columns)
    if record.owners:
        yield Aspect(OWNERS, dataset=_name(record)), state(owners=record.owners)


def with_state(aspect: Aspect, given: Row | None, record: Row | None = None) -> Row | None:
    """Returns a decoded record that has this decoded state. It is the reverse of `states_of`.

    A dataset's or job's other fields are those of `record`, or empty. An edge cites no run, and the latest time.
    """
    if given is None and (record is None or aspect.kind in (READ, WRITE, COLUMN)):
        return None
    job, dataset, given = name_fields(aspect.job), name_fields(aspect.dataset), given or _EMPTY
    if aspect.kind in (READ, WRITE):
        ends = [{"type": "dataset", **dataset}, {"type": "job", **job}][:: 1 if aspect.kind == READ else -1]
        edge, never = given["edge"], format_time(LATEST)
        cited = {"run_id": "", "event_time": never, "observed_time": never, "conflicting_outcomes": False}
        observed = dict.fromkeys(structs.Observed.__struct_fields__) | cited | {"fed_by": edge["fed_by"]}
        return {
            "format_version": FORMAT_VERSION,
            "kind": aspect.kind,
            "source": ends[0],
            "target": ends[1],
            "observed": observed if edge["observed"] else None,
            "declared": [each | {"event_time": never} for each in edge["declared"]],
        }
    if aspect.kind == COLUMN:
        names = {"job": job, "dataset": dataset, "column": aspect.column}
        return {"format_version": FORMAT_VERSION, **names, "inputs": given["inputs"]}
    if aspect.topic == "jobs":
        record = record or _blank(structs.Job) | job | {"retired": False}
    else:
        record = record or _blank(structs.Dataset) | dataset | {"lifecycle": "active"}
    if aspect.kind == OWNERS:
        return record | {"owners": given["owners"] or []}
    if aspect.kind == SCHEMA:
        return record | {"columns": [column | {"description": None} for column in given["columns"] or ()]}
    return record | (given["lifecycle"] or _blank(structs.LifecycleState) | {"lifecycle": "active"})


def _blank(shape: type[Struct]) -> Row:
    blank: Row = {name: [] if isinstance(kind, GenericAlias) else None for name, kind in shape.__annotations__.items()}
    return blank | {"format_version": FORMAT_VERSION} if issubclass(shape, structs.Record) else blank


def _cut(whole: structs.ChangedState | None) -> structs.ChangedState | None:
    if whole is None or whole.edge is None:
        return whole and state()
    declared = [structs.DeclaredMethod(method=each.method, fed_by=None, reason=None) for each in whole.edge.declared]
    return state(edge=structs.EdgeState(observed=whole.edge.observed, fed_by=None, declared=declared))


def _name(named: structs.Node | structs.Named | structs.Dataset | structs.Job) -> Name:
    return named.namespace, named.name


def _named(name: Name) -> structs.Named | None:
    return structs.Named(namespace=name[0], name=name[1]) if any(name) else None
