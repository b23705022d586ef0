"""Traces scripts, each in its own session, again and again until what they say of each other's tables has settled."""

import re
import shlex
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

from streamlineage.harvest.sql.logs import LogEntry
from streamlineage.records.decoded import Name
from streamlineage.sql.catalog import ColumnsByTable, KnownColumns, ScriptCatalog, SearchPath, combined
from streamlineage.sql.definitions import run
from streamlineage.sql.dialects import Language
from streamlineage.sql.outlines import DdlLog
from streamlineage.sql.session import JobLabel, SqlSession
from streamlineage.sql.statements import Statement, statements

MAX_ROUNDS = 30
"""Each round settles at least one more level of views that `select *` from views defined later."""
_ONLY_READS = re.compile(r"\s*(select|with|show)\b", re.IGNORECASE)
_MAY_MATTER = re.compile(r"\b(into|insert|update|delete|merge|streamlineage|set_config)\b|;\s*\S", re.IGNORECASE)


@dataclass
class Script:
    """A file, or one connection's part of a log."""

    source: str
    path: str
    label: JobLabel
    entries: list[LogEntry]
    is_log: bool = False


class RanScript(NamedTuple):
    script: Script
    session: SqlSession
    ddl: DdlLog
    """Empty unless the runner outlines."""


class Runner:
    def __init__(
        self,
        language: Language,
        namespace: str,
        search_path: SearchPath,
        graph: Callable[[Name], KnownColumns] | None = None,
        outlines: bool = False,
    ) -> None:
        """Without `graph`, the scripts are read for their definitions alone, so no body is followed.

        With `outlines`, it also notes what they define and which columns they name.
        """
        self._outlines = outlines
        self._graph = graph
        self._language = language
        self._namespace = namespace
        self._search_path = search_path
        # Logs repeat themselves, and a script may be run again.
        self._parsed: Callable[[str], list[Statement]] = lru_cache(256)(
            lambda sql: list(statements(sql, language, follows_bodies=graph is not None))
        )

    def run_all(self, scripts: list[Script], given: ColumnsByTable) -> list[RanScript]:
        """`given` has the tables' columns that are known beforehand."""
        schema = given
        ran = [self._run(script, schema) for script in scripts]
        for _ in range(MAX_ROUNDS):
            before, schema = schema, combined(given, [each.session.catalog for each in ran])
            changed = {name for name, _ in before.items() ^ schema.items()}
            stale = [index for index, each in enumerate(ran) if each.session.catalog.asked & changed]
            if not stale:
                break
            for index in stale:
                ran[index] = self._run(scripts[index], schema)
        return ran

    def _run(self, script: Script, schema: ColumnsByTable) -> RanScript:
        ran = self._run_once(script, schema, frozenset())
        rebuilt = frozenset(ran.session.taken_out & ran.session.made.keys())
        return self._run_once(script, schema, rebuilt) if rebuilt else ran

    def _run_once(self, script: Script, schema: ColumnsByTable, rebuilt: frozenset[Name]) -> RanScript:
        catalog, ddl = ScriptCatalog(self._language, self._namespace, schema, self._search_path), DdlLog()
        session = SqlSession(catalog, script.label, rebuilt=rebuilt, repeats=script.is_log, target_columns=self._graph)
        session.references = {} if self._outlines else None
        for entry in script.entries:
            session.label, session.where = script.label, f"{script.path}:{entry.line}"
            if entry.problem:
                session.problem(entry.problem)
                continue
            is_nameless_read = script.is_log and not script.label.name and not entry.destination
            if is_nameless_read and _ONLY_READS.match(entry.sql) and not _MAY_MATTER.search(entry.sql):
                continue
            session.catalog.search_path = self._search_path_of(
                entry, session.catalog.search_path if entry.session else self._search_path
            )
            for statement in self._parsed(entry.sql):
                if not script.is_log or not entry.line:
                    session.where = f"{script.path}:{statement.line}"
                if script.is_log and not entry.line:
                    session.label = script.label
                for comment in statement.comments:
                    _relabel(session, comment)
                run(statement, session, self._search_path, entry.destination)
                if self._outlines:
                    ddl.note(statement, session)
        return RanScript(script, session, ddl)

    def _search_path_of(self, entry: LogEntry, search_path: SearchPath) -> SearchPath:
        database, schema = (name and self._language.fold(name, quoted=True) for name in (entry.database, entry.schema))
        return replace(
            search_path, database=database or search_path.database, schemas=[schema] if schema else search_path.schemas
        )


def _relabel(session: SqlSession, comment: str) -> None:
    try:
        pairs = dict(word.split("=", 1) for word in shlex.split(re.sub(r"\s*=\s*", "=", comment)))
    except ValueError:
        pairs = {}
    pairs = {key.lower().replace("_", "-"): value for key, value in pairs.items()}
    if not pairs or not all(pairs.values()) or pairs.keys() - {"job", "job-namespace"}:
        session.problem("a streamlineage comment takes job=NAME and job-namespace=NAME, and nothing else")
    else:
        label = session.label
        session.label = JobLabel(pairs.get("job-namespace", label.namespace), pairs.get("job", label.name))
