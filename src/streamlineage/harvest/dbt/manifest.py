"""Turns a manifest into findings: a job for each model, seed, snapshot, test and exposure, and their datasets."""

from graphlib import CycleError, TopologicalSorter
from pathlib import Path

from streamlineage.errors import StreamlineageError
from streamlineage.harvest.dbt.artifacts import Arguments, Artifacts, DbtNode, read_artifacts
from streamlineage.harvest.dbt.compiled import Relations, dialect_of
from streamlineage.harvest.dbt.describing import describe_columns, owners_of, tags_of, tags_of_test
from streamlineage.harvest.dbt.naming import job_name, namespace_of, reported_name, spellings, tests_job_name
from streamlineage.harvest.dbt.project import chosen_target, find_connection, find_manifest
from streamlineage.harvest.findings import Findings, FoundColumnNote, FoundDataset, FoundJob, Roster, Unknown
from streamlineage.harvest.namespaces import without_login
from streamlineage.reading.dbt_names import exposure_type
from streamlineage.reading.naming.names import Names, NameSettings
from streamlineage.reading.parsing.times import read_time
from streamlineage.records.decoded import Name
from streamlineage.sql.query import Analysis

_RELATIONS = ("model", "seed", "snapshot", "source")
_JOBS = ("model", "seed", "snapshot", "test", "exposure")
_DATASET_TYPES = {"view": "VIEW", "materialized_view": "VIEW", "ephemeral": "EPHEMERAL"}
_NAMED_AT_MOST = 3


def harvest_dbt(
    path: Path,
    flags: Arguments,
    namespace: str | None,
    job_namespace: str,
    structured_logs: bool,
    dialect: str | None,
    names: NameSettings,
    allow_removals: bool,
) -> Findings:
    """Reads the dbt project or manifest at `path`, and returns its findings."""
    project = open_project(path, flags, namespace, dialect)
    project.find(Names(names), job_namespace, structured_logs)
    findings = project.findings
    if findings.time is not None:
        findings.roster = Roster(findings.time, project.namespace, project.spellings(job_namespace), allow_removals)
    return findings


def open_project(path: Path, flags: Arguments, namespace: str | None, dialect: str | None) -> "DbtProject":
    artifacts = read_artifacts(find_manifest(path))
    metadata, target = artifacts.manifest.metadata, chosen_target(flags, artifacts.arguments)
    adapter = metadata.adapter_type or ""
    if not namespace:
        target, connection = find_connection(path, flags, artifacts.arguments)
        if adapter and connection["type"].lower() != adapter:
            raise StreamlineageError(
                f"the manifest is for {adapter}, but {connection.where} is {connection['type']}: "
                "give the --target that dbt was run with"
            )
        namespace = namespace_of(connection)
    # In a profile, MotherDuck's token is part of the path.
    namespace = without_login(namespace)
    source = " ".join(filter(None, ["dbt", metadata.project_name or metadata.project_id, target, namespace]))
    findings = Findings("manifest", source, read_time(metadata.generated_at or ""))
    return DbtProject(artifacts, namespace, dialect or dialect_of(adapter), findings)


class DbtProject:
    """A manifest's nodes. `find` fills `findings`, and `analyses` with that of each node whose SQL it reads."""

    def __init__(self, artifacts: Artifacts, namespace: str, dialect: str, findings: Findings) -> None:
        manifest = artifacts.manifest
        self.artifacts, self.namespace, self.dialect = artifacts, namespace, dialect
        self.analyses: dict[str, Analysis] = {}
        self.findings = findings
        # Sources come first, so that a model stands where one is also declared as a source.
        self.nodes = manifest.sources | manifest.nodes | manifest.exposures | manifest.functions
        self.nodes |= manifest.metrics | manifest.semantic_models | manifest.saved_queries
        self._stored = {key: node for key, node in self.nodes.items() if node.resource_type in _RELATIONS}
        self.groups = {group.name: group for group in manifest.groups.values()}
        self.relations = Relations(artifacts, self._stored, namespace, dialect)
        self._reported = self._reported_names()
        self._uncompiled: list[str] = []

    def find(self, rules: Names, job_namespace: str, structured_logs: bool) -> None:
        for unique_id in self._parents_first():
            node = self.nodes[unique_id]
            # A model without a file is another project's, which declares it.
            if node.resource_type in _JOBS and node.original_file_path:
                job = job_name(rules, job_namespace, unique_id, node, structured_logs)
                self.findings.jobs[job] = self._job(unique_id, node)
        for name, node in () if structured_logs else self._tested():
            tested = self.relations.of(node)
            inputs = {self._reported.get(tested, tested)}
            self.findings.jobs[job_namespace, name] = FoundJob(inputs, type="TEST", integration="DBT")
        for unique_id, node in self._stored.items():
            if node.original_file_path:
                self._add_dataset(unique_id, node)
        if self._uncompiled:
            names = sorted(self._uncompiled)
            more = f" and {len(names) - _NAMED_AT_MOST} more" if names[_NAMED_AT_MOST:] else ""
            reason = (
                "no column lineage, as the manifest has no compiled SQL there (`dbt parse` writes none, "
                "and other commands only for what they select): run `dbt docs generate` or `dbt compile`"
            )
            self.findings.unknown.append(Unknown(", ".join(names[:_NAMED_AT_MOST]) + more, reason))

    def spellings(self, job_namespace: str) -> set[Name]:
        jobs = [(unique_id, node) for unique_id, node in self.nodes.items() if node.resource_type in _JOBS]
        own = {name for unique_id, node in jobs for name in spellings(job_namespace, unique_id, node)}
        return own | {(job_namespace, name) for name, _ in self._tested()}

    def _tested(self) -> list[tuple[str, DbtNode]]:
        """Returns each model and source that has a job for its tests, with that job's name. dbt-ol gives a test to its
        last parent by id.
        """
        tests = [node for node in self.nodes.values() if node.resource_type == "test"]
        kinds = ("model.", "source.", "seed.")
        last = {max((key for key in test.depends_on.nodes if key.startswith(kinds)), default="") for test in tests}
        nodes = [(key, self._stored[key]) for key in sorted(last & self._stored.keys())]
        return [(tests_job_name(key, node), node) for key, node in nodes if node.resource_type != "seed"]

    def _reported_names(self) -> dict[Name, Name]:
        """Maps each source that dbt-ol misnames to the name that it sends, unless that is another table's."""
        real = {self.relations.of(node) for node in self._stored.values()}
        claims: dict[Name, set[Name]] = {}
        for node in self._stored.values():
            name = self.relations.of(node)
            claims.setdefault((name[0], reported_name(node)), set()).add(name)
        return {names.pop(): sent for sent, names in claims.items() if sent not in real and len(names) == 1}

    def _parents_first(self) -> list[str]:
        graph = {unique_id: node.depends_on.nodes for unique_id, node in self.nodes.items()}
        try:
            return [unique_id for unique_id in TopologicalSorter(graph).static_order() if unique_id in graph]
        except CycleError as error:
            raise StreamlineageError(f"the manifest has a cycle: {' → '.join(error.args[1])}") from None

    def parents(self, node: DbtNode) -> list[DbtNode]:
        """Returns the relations that a node depends on, also by way of metrics and functions."""
        parents = []
        for parent in filter(None, map(self.nodes.get, node.depends_on.nodes)):
            parents += [parent] if parent.resource_type in _RELATIONS else self.parents(parent)
        return parents

    def _job(self, unique_id: str, node: DbtNode) -> FoundJob:
        parents = self.parents(node)
        inputs = set(map(self.relations.of, parents))
        job = FoundJob(
            type=node.resource_type.upper(),
            integration="DBT",
            description=node.description or None,
            owners=owners_of(node, self.groups),
            tags=tags_of(node),
            path=node.original_file_path,
        )
        if node.resource_type == "exposure":
            job.type = exposure_type(node.type)
        elif node.resource_type == "test":
            job.tags += tags_of_test(node)
        elif node.resource_type == "seed":
            job.outputs[self.relations.of(node)] = {}
        else:
            inputs |= self._add_output(job, unique_id, node, parents)
        job.inputs = {self._reported.get(name, name) for name in inputs}
        return job

    def _add_output(self, job: FoundJob, unique_id: str, node: DbtNode, parents: list[DbtNode]) -> set[Name]:
        """Adds a node's output and column lineage to its job.

        Returns what the SQL reads, which is more than dbt knows where a table is named without `ref`.
        """
        output = self.relations.of(node)
        job.outputs[output] = {}
        if node.language not in (None, "sql"):
            self.findings.unknown.append(Unknown(unique_id, f"no column lineage for a model in {node.language}"))
            return set()
        if not node.compiled_code:
            job.is_whole = False
            self._uncompiled.append(unique_id)
            return set()
        analysis = self.analyses[unique_id] = self.relations.analyse(node, parents)
        job.outputs[output] = {column: inputs for column, inputs in analysis.lineage.items() if inputs}
        job.is_whole = not analysis.unknown
        hint = (
            "; `dbt docs generate` writes a catalog" if analysis.has_all_inputs and not self.artifacts.catalog else ""
        )
        self.findings.unknown += [Unknown(unique_id, reason + hint) for reason in analysis.unknown]
        return analysis.inputs

    def _add_dataset(self, unique_id: str, node: DbtNode) -> None:
        name = self.relations.of(node)
        known = self.relations.columns(name)
        columns, tags = describe_columns(node, self.artifacts.catalog.get(unique_id, ()), known)
        dataset = FoundDataset(
            description=node.description or None,
            columns=columns if known else [],
            owners=owners_of(node, self.groups),
            tags=tags_of(node) + tags,
            symlinks=[name] if name in self._reported else [],
        )
        if not known:
            # As a schema, the documented few would replace a run's full list.
            dataset.governance.columns = [FoundColumnNote(column.name, column.description) for column in columns]
        if node.resource_type != "source":
            dataset.type = _DATASET_TYPES.get(node.config.materialized or "", "TABLE")
        name = self._reported.get(name, name)
        if earlier := self.findings.datasets.get(name):
            dataset.description = dataset.description or earlier.description
            dataset.owners = list(dict.fromkeys(dataset.owners + earlier.owners))
            dataset.tags = list(dict.fromkeys(dataset.tags + earlier.tags))
        self.findings.datasets[name] = dataset
