"""Records what one script or one connection has written, leaving out the tables that data only passed through."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from streamlineage.records.decoded import Name
from streamlineage.sql.catalog import KnownColumns, ScriptCatalog
from streamlineage.sql.effort import spend
from streamlineage.sql.flows import (
    NOTHING,
    Content,
    Origin,
    Relation,
    SqlColumn,
    UnknownColumns,
    ValueFlow,
    doubt,
    inferred,
    merged,
    through,
)
from streamlineage.sql.names import Parts
from streamlineage.sql.scopes import ColumnReferences, Scope

_TEMPORARY_SCHEMAS = {"pg_temp", "_session", "global_temp"}
RESULT: Name = ("", "")
"""Stands for the client, to which a query's rows go."""


def emptied(content: Content) -> Content:
    fields, rest = content.relation.fields, content.relation.rest
    return Content(Relation(tuple(SqlColumn(each.name, NOTHING) for each in fields), None if rest is None else NOTHING))


class JobLabel(NamedTuple):
    """The job that a statement belongs to. Without a name, each table that is written has its own."""

    namespace: str
    name: str | None


@dataclass
class TableWrite:
    """One statement's write to a lasting table. `where` is the statement's position."""

    label: JobLabel
    where: str
    target: Name
    content: Content
    is_view: bool = False
    replaces: bool = False
    """Whether it leaves none of the rows that were there."""

    def columns(self) -> Iterator[tuple[str, ValueFlow]]:
        relation = self.content.relation
        for position, (name, flow) in enumerate(relation.fields, 1):
            if name:
                yield name, flow
            elif flow:
                yield "*", doubt(UnknownColumns(f"column {position} has no name: give it one with AS"))
        yield "*", relation.rows | (relation.unnamed() if relation.rest else frozenset())


@dataclass
class SqlSession:
    """The state of one script or connection as its statements are run: its tables, reads, writes and problems."""

    catalog: ScriptCatalog
    label: JobLabel
    where: str = ""
    writes: list[TableWrite] = field(default_factory=list)
    reads: dict[JobLabel, set[Name]] = field(default_factory=dict)
    problems: list[tuple[JobLabel, str, str]] = field(default_factory=list)
    """What was not understood, each with its job, its position and the reason."""
    temporaries: dict[Parts, Content] = field(default_factory=dict)
    made: dict[Name, JobLabel] = field(default_factory=dict)
    """The tables that it created, temporary ones aside."""
    rebuilt: frozenset[Name] = frozenset()
    """The tables that it drops, replaces or alters, and that are there at its end."""
    repeats: bool = False
    """Whether it is a log. A log holds run after run, so a table that is rebuilt there is no scratch table."""
    variables: set[str] = field(default_factory=set)
    taken_out: set[Name] = field(default_factory=set)
    made_temporary: set[Parts] = field(default_factory=set)
    """The temporary tables that it made, as they were written, dropped ones too."""
    keeps_results: bool = False
    """Whether a query's result counts as a write to RESULT."""
    target_columns: Callable[[Name], KnownColumns] | None = None
    """Looks up a table's columns for an INSERT that lists none, where no schema has them.

    Without it, none are guessed either.
    """
    redefined: list[tuple[str, Name]] = field(default_factory=list)
    """Where each lasting table was created, altered or dropped."""
    references: dict[JobLabel, ColumnReferences] | None = None
    """The columns that each job names, for a caller that wants them."""

    def problem(self, reason: str) -> None:
        self.problems.append((self.label, self.where, reason))

    def temporary(self, parts: Parts) -> Parts | None:
        """Returns the key of the temporary table that this name means, if it means one."""
        is_marked = (parts.schema or "").lower() in _TEMPORARY_SCHEMAS or parts.table.startswith("#")
        bare = Parts(None, None, parts.table)
        if is_marked or (parts.schema == "temp" and bare in self.temporaries):
            return bare
        key = self.temporary_key(parts)
        return key if key in self.temporaries else None

    def temporary_key(self, parts: Parts) -> Parts:
        # Only in these does a temporary table belong to an ordinary schema.
        if self.catalog.language.is_a("snowflake", "mysql", "oracle"):
            return Parts(None, None, self.catalog.name(*parts, is_new=True)[1])
        return parts

    def write(self, target: Name | Parts, content: Content, *, is_view: bool = False, replaces: bool = False) -> None:
        spend(4 * len(content.inputs))
        if not isinstance(target, Parts):
            self.writes.append(TableWrite(self.label, self.where, target, content, is_view, replaces))
        elif replaces:
            self.temporaries[target] = self._together([emptied(self.temporaries.get(target, content)), content])
        else:
            self.temporaries[target] = self._together([self.temporaries.get(target, Content(Relation())), content])

    def keep_possible(self, before: dict[Parts, Content]) -> None:
        """Adds back what temporary tables held before a statement that may not have run."""
        for key, old in before.items():
            if (new := self.temporaries.get(key, old)) is not old:
                self.temporaries[key] = self._together([old, new])

    def blank(self, temporary: Parts, columns: list[str | None]) -> None:
        """Forgets what listed columns held, before every row of them is overwritten."""
        content, key = self.temporaries[temporary], self.catalog.language.key
        gone = set(map(key, columns))
        fields = tuple(
            SqlColumn(name, NOTHING if key(name) in gone else flow) for name, flow in content.relation.fields
        )
        self.temporaries[temporary] = replace(content, relation=replace(content.relation, fields=fields))

    def rename(self, old: Name, new: Name) -> None:
        self._move_in(new, *self._move_out(old))

    def swap(self, one: Name, other: Name) -> None:
        first, second = self._move_out(one), self._move_out(other)
        self._move_in(one, *second)
        self._move_in(other, *first)

    def _move_out(self, name: Name) -> tuple[Content, KnownColumns, bool]:
        columns = self.catalog.columns(name)
        if self._is_scratch(name):
            # It was built under another name so as to be swapped in.
            return self._take_out(name), columns, True
        return Content(Relation.of_dataset(name, columns), frozenset({name})), columns, False

    def _move_in(self, name: Name, content: Content, columns: KnownColumns, is_own: bool) -> None:
        self.write(name, content, replaces=True)
        self.made[name] = self.label
        if is_own or columns:
            self.catalog.define(name, columns)

    def drop(self, name: Name) -> None:
        self.redefined.append((self.where, name))
        if self._is_scratch(name):
            self._take_out(name)

    def replacing(self, name: Name, content: Content) -> Content:
        """Drops a table that is being replaced.

        Returns the new content, traced through the old if it is made from that.
        """
        if not self._is_scratch(name):
            return content
        old = self._take_out(name)
        return self._bypassing(content, name, old) if name in content.inputs else content

    def rework(self, target: Name | Parts, change: Callable[[Relation], Relation]) -> bool:
        """Changes a table's columns in place.

        Returns False if the job did not build it, so that its content is not known.
        """
        if isinstance(target, Parts):
            content = self.temporaries[target]
            self.temporaries[target] = replace(content, relation=change(content.relation))
        elif self._is_scratch(target) and any(write.target == target for write in self.writes):
            content, columns, is_own = self._move_out(target)
            self._move_in(target, replace(content, relation=change(content.relation)), columns, is_own)
        else:
            return False
        return True

    def _is_scratch(self, name: Name) -> bool:
        return self.made.get(name) == self.label and not (self.repeats and name in self.rebuilt)

    def _take_out(self, name: Name) -> Content:
        """Removes a table that the job made, and returns its content.

        What read it is now made from what it was made from.
        """
        spend(sum(len(write.content.inputs) + 1 for write in self.writes))
        del self.made[name]
        self.taken_out.add(name)
        self.catalog.defined.discard(name)
        if name not in self.rebuilt:
            self.reads.get(self.label, set()).discard(name)
        parts: list[Content] = []
        kept = []
        for write in self.writes:
            # A view holds no rows, so it shows those of the table that is built next.
            follows = write.is_view and name in self.rebuilt
            if write.label == self.label and name in write.content.inputs | {write.target} and not follows:
                write.content = self._bypassing(write.content, name, self._together(parts))
            if write.label == self.label and write.target == name:
                parts.append(write.content)
            else:
                kept.append(write)
        self.writes, whole = kept, self._together(parts)
        for key, content in self.temporaries.items():
            if name in content.inputs:
                self.temporaries[key] = self._bypassing(content, name, whole)
        return whole

    def _bypassing(self, content: Content, name: Name, source: Content) -> Content:
        """Returns the content with each use of the table `name` replaced by `source`, which that was filled from."""
        scope, inner = Scope(self.catalog.language), source.relation

        def one(each: Origin | str) -> ValueFlow:
            if isinstance(each, str) or each.dataset != name:
                return frozenset({each})
            if each.column is None:
                return inner.rest or NOTHING
            is_there = inner.rest is not None or scope.listed(inner, each.column)
            flow = through(scope.field_of(inner, each.column).flow, each.step) if is_there else NOTHING
            return inferred(flow) if each.is_inferred else flow

        outer = content.relation
        fields = tuple(SqlColumn(each.name, merged(map(one, each.flow))) for each in outer.fields)
        rest = None if outer.rest is None else merged(map(one, outer.rest))
        relation = Relation(fields, rest, merged(map(one, outer.rows)) | inner.rows)
        return Content(relation, content.inputs - {name} | source.inputs, content.gaps | source.gaps)

    def _together(self, contents: list[Content]) -> Content:
        key = self.catalog.language.key
        relations = [each.relation for each in contents]
        fields: dict[object, SqlColumn] = {}
        for relation in relations:
            for index, each in enumerate(relation.fields):
                old = fields.get(key(each.name) or index, SqlColumn(each.name, NOTHING))
                fields[key(each.name) or index] = SqlColumn(old.name, old.flow | each.flow)
        for relation in (each for each in relations if each.rest is not None):
            listed = {key(each.name) for each in relation.fields}
            for name, each in fields.items():
                if each.name and name not in listed:
                    fields[name] = SqlColumn(each.name, each.flow | relation.unlisted(each.name))
        rests = [each.rest for each in relations if each.rest is not None]
        return Content(
            Relation(tuple(fields.values()), merged(rests) if rests else None, merged(each.rows for each in relations)),
            frozenset().union(*(each.inputs for each in contents)),
            frozenset().union(*(each.gaps for each in contents)),
        )
