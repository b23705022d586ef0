"""Finds a branch's tables and jobs in the graph.

In CI, a dbt project is compiled for another database or schema than production's, and a project may name its schemas
by any rule. So a model is found by its job, whose name holds the model's id in every target.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress

from streamlineage.decisions.check.proposal import Proposal, ProposedJob, ProposedProject, ProposedTable, ProposedWrite
from streamlineage.decisions.results import BlindSpot, blind_spot, blind_spot_at
from streamlineage.elements.parts import Node
from streamlineage.errors import StreamlineageError
from streamlineage.graph.lookup import meanings
from streamlineage.graph.model import Graph
from streamlineage.reading.naming.names import Names
from streamlineage.reading.naming.spelling import fitting
from streamlineage.records.decoded import Name, name_of
from streamlineage.records.keys import to_json
from streamlineage.records.times import NEVER
from streamlineage.rules.limits import TooLargeError

_RELATION_KINDS = ("model", "seed", "snapshot")
_READER_KINDS = ("test", "exposure", "source")
_MOST_NAMED = 5


class PlacedBranch:
    """A Proposal in the graph's names. `production` has patterns of the tables that its models stand for."""

    def __init__(self, graph: Graph, proposal: Proposal, production: Sequence[str] = ()) -> None:
        self.graph, self.proposal = graph, proposal
        self.blind_spots: list[BlindSpot] = []
        self.gone: dict[Node, Node | None] = {}
        """The graph's tables that the branch does without, each with its new name if that is known."""
        self.replaced: dict[Node, ProposedJob | None] = {}
        """The graph's jobs that are the branch's own, each with what it becomes. None if it goes."""
        self.unknown_schemas: list[Name] = []
        """Those that the branch drops, and in which the graph has no table."""
        self._names = Names(graph.rules.spelling)
        self._nodes: dict[Name, Node] = {}
        self._schemas: dict[Name, Name] = {}
        self._databases: dict[Name, Name] = {}
        self._namespaces: dict[str, str] = {}
        if proposal.project:
            self._place_project(proposal.project, production)
        self.tables: dict[Node, ProposedTable] = {
            self.node(table.name): table for table in proposal.tables if not table.is_gone
        }
        self.builders: defaultdict[Node, list[tuple[ProposedJob, ProposedWrite]]] = defaultdict(list)
        for job in proposal.jobs:
            for write in job.writes:
                self.builders[self.node(write.table)].append((job, write))
        if not proposal.project:
            self._place_scripts()
        self.gone = {old: new for old, new in self.gone.items() if old not in self.tables and self.is_live(old)}

    def node(self, name: Name) -> Node:
        """The dataset that one of the branch's names stands for, whether or not the graph has it."""
        if name not in self._nodes:
            moved = [self._spelled(each) for each in self._in_production(name)]
            self._nodes[name] = next(filter(self.graph.identity.knows, moved), moved[0])
        return self._nodes[name]

    def is_live(self, table: Node) -> bool:
        return self.graph.identity.knows(table) and not self.graph.is_dropped(table)

    def _spelled(self, name: Name) -> Node:
        if found := meanings(self.graph.identity, name[1], name[0], "dataset", self.graph.rules.spelling):
            return found[0]
        with suppress(TooLargeError):
            name = self._names.dataset(name) or name
        return Node("dataset", *name)

    def _in_production(self, name: Name) -> list[Name]:
        """What a name may be in production, by where the models of its schema or database are. The likeliest first."""
        found = []
        for moves, (place, rest) in (self._schemas, _split_schema(name)), (self._databases, _split_database(name)):
            if moved := moves.get(place):
                found.append((moved[0], moved[1] + rest))
        return [*found, (self._namespaces.get(name[0], name[0]), name[1]), name]

    def _place_project(self, project: ProposedProject, production: Sequence[str]) -> None:
        graph, by_key = self.graph, {job.key: job for job in self.proposal.jobs if job.key}
        is_production = fitting(tuple(production) or ("*",))
        places: defaultdict[str, set[Node]] = defaultdict(set)
        for record in graph.reader.records("jobs", containing=to_json(f".{project.name}.")[1:-1]):
            key = _key_of(record["name"], project)
            if key and record["integration"] == "DBT":
                self.replaced[job := Node("job", *name_of(record))] = by_key.get(key)
                tables = (write.node for write in graph.edges_from(job) if not key.startswith("test."))
                for table in tables:
                    if not graph.is_dropped(table) and is_production((table.namespace, table.name)):
                        places[key].add(table)
        models = {key: job.writes[0].table for key, job in by_key.items() if job.writes and key in places}
        if not models:
            if production:
                raise StreamlineageError(f"no model of the project {project.name} fits {', '.join(production)}")
            message = f"The graph has no job of the dbt project {project.name}, so a removed model is not seen"
            self.blind_spots += blind_spot("no_project", message)
            return
        if 2 * sum(len(places[key]) > 1 for key in models) > len(models):
            raise _several_targets(project, places.values())
        own = {key: self._spelled(name) for key, name in models.items()}
        chosen = {key: own[key] if own[key] in places[key] else max(places[key], key=self._recency) for key in models}
        others = {_schema(each) for key in models for each in places[key]} - set(map(_schema, chosen.values()))
        if 2 * sum(own[key] == chosen[key] for key in models) > len(models):
            self.gone |= {chosen[key]: own[key] for key in models if own[key] != chosen[key]}
        else:
            self._move({models[key]: chosen[key] for key in models})
        for key in places.keys() - by_key.keys():
            self.gone |= {table: None for table in places[key] if _schema(table) not in others}

    def _move(self, models: Mapping[Name, Node]) -> None:
        """Takes the branch's target for production. A model whose own name differs there has a new alias."""
        moved = {name: (table.namespace, table.name) for name, table in models.items()}
        self._schemas = _commonest((_split_schema(old)[0], _split_schema(new)[0]) for old, new in moved.items())
        self._databases = _commonest((_split_database(old)[0], _split_database(new)[0]) for old, new in moved.items())
        self._namespaces = {old[0]: new[0] for old, new in self._databases.items()}
        for name, table in models.items():
            own = _split_schema(name)[1]
            if any(each.name.casefold().endswith(own.casefold()) for each in self.graph.names(table)):
                self._nodes[name] = table
            else:
                namespace, schema = _schema(table)
                self._nodes[name] = self.gone[table] = self._spelled((namespace, schema + own))
        message = "The branch was compiled for another target, so a model that moves to another schema is not seen"
        pairs = {(_split_schema(name)[0], _schema(table)) for name, table in models.items()}
        moves = (f"{'/'.join(old)} stands for {'/'.join(new)}" for old, new in pairs if old != new)
        self.blind_spots += blind_spot_at("other_target", message, moves)

    def _recency(self, table: Node) -> tuple[int, Node]:
        return max((write.edge.newest_time for write in self.graph.edges_into(table)), default=NEVER), table

    def _place_scripts(self) -> None:
        graph, proposal = self.graph, self.proposal
        for job in proposal.jobs:
            for node in meanings(graph.identity, job.name[1], job.name[0], "job", graph.rules.spelling):
                self.replaced[node] = job
        self._drop_schemas()
        for table in proposal.tables:
            if table.is_gone:
                self.gone[self.node(table.name)] = table.renamed_to and self.node(table.renamed_to)
        self.replaced |= dict.fromkeys(self._deleted_scripts())
        writes = (
            each
            for node, job in self.replaced.items()
            if not job or job.is_understood
            for each in graph.edges_from(node)
        )
        declared = {write.node for write in writes if any(method == "sql" for method, _ in write.edge.declared)}
        shared = set()
        for output in declared - {*self.builders, *self.tables, *self.gone}:
            if all(write.node in self.replaced for write in graph.edges_into(output)):
                self.gone[output] = None
            else:
                shared.add(str(output))
        message = "The branch's files no longer write these. Other jobs write them too, or ran those files"
        self.blind_spots += blind_spot_at("no_longer_written", message, shared)

    def _drop_schemas(self) -> None:
        spelled = (self._spelled((namespace, f"{start}_")) for namespace, start in self.proposal.dropped_schemas)
        dropped, found = set(map(_schema, spelled)), set()
        for name in self.graph.reader.nodes("dataset") if dropped else ():
            if _schema(name) in dropped:
                found.add(_schema(name))
                # A table that has been renamed out of the schema stays.
                table, record = self.graph.identity.resolve(name), self.graph.reader.description(name)
                if table == name or not (record and record["renamed_to"]):
                    self.gone[table] = None
        self.unknown_schemas = sorted(dropped - found)

    def _deleted_scripts(self) -> set[Node]:
        """The jobs that `harvest sql` declared from files that the folders no longer have."""
        folders, files, deleted = self.proposal.folders, set(self.proposal.files), set()
        starts = tuple(f"{namespace}/{folder}/".removesuffix("./") for namespace, folder in folders)
        for record in self.graph.reader.records("jobs", containing=b'"SQL"') if folders else ():
            job, path = Node("job", *name_of(record)), (record["code_location"] or {}).get("path")
            is_absent = path and path not in files and job not in self.replaced
            if is_absent and record["integration"] == "SQL" and f"{job.namespace}/{path}".startswith(starts):
                deleted.add(job)
        return deleted


def _key_of(job: str, project: ProposedProject) -> str | None:
    """The `ProposedJob.key` in the name of one of the project's jobs, which is a node's id or starts with a schema."""
    parts = job.split(".")
    if parts[0] in (*_RELATION_KINDS, *_READER_KINDS) and parts[1:2] == [project.name]:
        kind, own = parts[0], parts[2:]
    else:
        parts = parts[project.levels :]
        if parts[:1] == [project.name]:
            kind, own = "model", parts[1:-1] if parts[2:] and parts[-1] in _RELATION_KINDS else parts[1:]
        elif parts[1:2] == [project.name] and parts[0] in _READER_KINDS:
            kind, own = parts[0], parts[2:]
        else:
            return None
    return ".".join(own if kind in _RELATION_KINDS else [kind, *own])


def _split_schema(name: Name) -> tuple[Name, str]:
    """A table's namespace with its database and schema, and the rest of its name from the dot."""
    schema, dot, table = name[1].rpartition(".")
    return (name[0], schema), dot + table


def _split_database(name: Name) -> tuple[Name, str]:
    database = ".".join(name[1].split(".")[:-2])
    return (name[0], database), name[1][len(database) :]


def _schema(table: Node) -> Name:
    return _split_schema((table.namespace, table.name))[0]


def _commonest(pairs: Iterable[tuple[Name, Name]]) -> dict[Name, Name]:
    counts = Counter(pairs)
    return dict(sorted(counts, key=lambda pair: (counts[pair], pair)))


def _several_targets(project: ProposedProject, places: Iterable[set[Node]]) -> StreamlineageError:
    counts = Counter("/".join(_schema(table)) for tables in places for table in tables)
    schemas = sorted(counts, key=lambda schema: (-counts[schema], schema))
    listed = ", ".join(schemas[:_MOST_NAMED]) + (", ..." if schemas[_MOST_NAMED:] else "")
    return StreamlineageError(
        f"the graph has the project {project.name} in several targets ({listed}): "
        f"say which tables are production's, as in --production '{schemas[0]}.*'"
    )
