"""Runs scripts on paper, each in a session of its own, until what they say of each other's tables has settled."""

import re
import shlex
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache

from streamlineage.harvest.sql.logs import Entry
from streamlineage.records.decoded import Name
from streamlineage.sql.catalog import Catalog, Columns, Place, Schema, combined
from streamlineage.sql.definitions import run
from streamlineage.sql.dialects import Language
from streamlineage.sql.session import Label, Session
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
    label: Label
    entries: list[Entry]
    is_log: bool = False


class Runner:
    def __init__(
        self, language: Language, namespace: str, place: Place, graph: Callable[[Name], Columns] | None = None
    ) -> None:
        """Without `graph`, the scripts are read for their definitions alone, so no body is followed."""
        self._graph = graph
        self._language = language
        self._namespace = namespace
        self._place = place
        # Logs repeat themselves, and a script may be run again.
        self._parsed: Callable[[str], list[Statement]] = lru_cache(256)(
            lambda sql: list(statements(sql, language, follows_bodies=graph is not None))
        )

    def run_all(self, scripts: list[Script], given: Schema) -> list[Session]:
        schema = given
        sessions = [self._run(script, schema) for script in scripts]
        for _ in range(MAX_ROUNDS):
            before, schema = schema, combined(given, [session.catalog for session in sessions])
            changed = {name for name, _ in before.items() ^ schema.items()}
            stale = [index for index, session in enumerate(sessions) if session.catalog.asked & changed]
            if not stale:
                break
            for index in stale:
                sessions[index] = self._run(scripts[index], schema)
        return sessions

    def _run(self, script: Script, schema: Schema) -> Session:
        session = self._run_once(script, schema, frozenset())
        rebuilt = frozenset(session.taken_out & session.made.keys())
        return self._run_once(script, schema, rebuilt) if rebuilt else session

    def _run_once(self, script: Script, schema: Schema, rebuilt: frozenset[Name]) -> Session:
        catalog = Catalog(self._language, self._namespace, schema, self._place)
        session = Session(catalog, script.label, rebuilt=rebuilt, repeats=script.is_log, target_columns=self._graph)
        for entry in script.entries:
            session.label, session.where = script.label, f"{script.path}:{entry.line}"
            if entry.problem:
                session.problem(entry.problem)
                continue
            is_nameless_read = script.is_log and not script.label.name and not entry.destination
            if is_nameless_read and _ONLY_READS.match(entry.sql) and not _MAY_MATTER.search(entry.sql):
                continue
            session.catalog.place = self._place_of(entry, session.catalog.place if entry.session else self._place)
            for statement in self._parsed(entry.sql):
                if not script.is_log or not entry.line:
                    session.where = f"{script.path}:{statement.line}"
                if script.is_log and not entry.line:
                    session.label = script.label
                for comment in statement.comments:
                    _relabel(session, comment)
                run(statement, session, self._place, entry.destination)
        return session

    def _place_of(self, entry: Entry, place: Place) -> Place:
        database, schema = (name and self._language.fold(name, quoted=True) for name in (entry.database, entry.schema))
        return replace(place, database=database or place.database, schemas=[schema] if schema else place.schemas)


def _relabel(session: Session, comment: str) -> None:
    try:
        pairs = dict(word.split("=", 1) for word in shlex.split(re.sub(r"\s*=\s*", "=", comment)))
    except ValueError:
        pairs = {}
    pairs = {key.lower().replace("_", "-"): value for key, value in pairs.items()}
    if not pairs or not all(pairs.values()) or pairs.keys() - {"job", "job-namespace"}:
        session.problem("a streamlineage comment takes job=NAME and job-namespace=NAME, and nothing else")
    else:
        label = session.label
        session.label = Label(pairs.get("job-namespace", label.namespace), pairs.get("job", label.name))
