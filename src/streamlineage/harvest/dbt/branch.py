"""Reads a branch's manifest for `check dbt`."""

import re
from collections import Counter
from hashlib import md5
from pathlib import Path

from streamlineage.decisions.check.proposal import (
    Proposal,
    ProposedColumn,
    ProposedJob,
    ProposedLabel,
    ProposedProject,
    ProposedTable,
    ProposedWrite,
)
from streamlineage.errors import StreamlineageError
from streamlineage.harvest.dbt.artifacts import Arguments, DbtNode, Manifest
from streamlineage.harvest.dbt.describing import describe_columns, owners_of, tags_of
from streamlineage.harvest.dbt.manifest import DbtProject, open_project
from streamlineage.harvest.proposing import add_references, dialect_name, value_flows, worth_telling
from streamlineage.reading.naming.names import Names, NameSettings
from streamlineage.records.tags import classifying_label
from streamlineage.rules.events.columns import WHOLE_DATASET
from streamlineage.sql.query import Analysis

_JOB_NAMESPACE = "dbt"
_BUILT = ("model", "seed", "snapshot")
_UNNAMED = re.compile(r"_col_\d+")


def propose_dbt(path: Path, flags: Arguments, namespace: str | None, dialect: str | None) -> Proposal:
    project = open_project(path, flags, namespace, dialect)
    project.find(Names(NameSettings()), _JOB_NAMESPACE, structured_logs=True)
    name = _project_name(project.artifacts.manifest)
    proposal, levels = Proposal(dialect_name(project.dialect)), Counter[int]()
    for unique_id, node in project.nodes.items():
        if node.resource_type in ("source", *_BUILT):
            proposal.labels += _labels(project, node)
        # A model without a file is another project's.
        if node.resource_type not in (*_BUILT, "test", "exposure") or not node.original_file_path:
            continue
        analysis = project.analyses.get(unique_id)
        proposal.jobs.append(job := _job(project, unique_id, node, name))
        if node.resource_type in _BUILT:
            table = _table(project, unique_id, node, analysis)
            proposal.tables.append(table)
            job.writes = [
                ProposedWrite(table.name, job.inputs, value_flows(analysis.lineage) if analysis else [], True)
            ]
            levels[table.name[1].count(".")] += 1
        if analysis:
            proposal.unknown += [f"{unique_id}: {reason}" for reason in worth_telling(analysis.unknown)]
    unread = (each for each in project.findings.unknown if each.where not in project.analyses)
    proposal.unknown += [f"{where}: {reason}" for where, reason in unread]
    proposal.project = ProposedProject(name, max(levels, key=levels.__getitem__, default=2))
    return proposal


def _project_name(manifest: Manifest) -> str:
    """Before dbt 1.6, a manifest gives only a hash of the name."""
    packages = {unique_id.split(".")[1] for unique_id in manifest.nodes if "." in unique_id}
    hashed = {md5(each.encode(), usedforsecurity=False).hexdigest(): each for each in packages}
    if name := manifest.metadata.project_name or hashed.get(manifest.metadata.project_id or ""):
        return name
    raise StreamlineageError("the manifest does not say which project it is of: write it with dbt 1.6 or newer")


def _job(project: DbtProject, unique_id: str, node: DbtNode, project_name: str) -> ProposedJob:
    kind, package, own = [*unique_id.split(".", 2), "", ""][:3]
    parents, analysis = project.parents(node), project.analyses.get(unique_id)
    inputs = set(map(project.relations.of, parents))
    job = ProposedJob(
        (_JOB_NAMESPACE, unique_id),
        key=None if package != project_name else own if kind in _BUILT else f"{kind}.{own}",
        owners=[owner.name for owner in owners_of(node, project.groups)],
        is_understood=kind == "seed",
    )
    if kind == "test" and node.compiled_code:
        analysis = project.relations.analyse(node, parents)
    elif kind == "test" and node.column_name and len(inputs) == 1:
        job.columns, job.is_understood = [(min(inputs), node.column_name.strip('"`').casefold())], True
    if analysis:
        inputs |= analysis.inputs
        job.is_understood = analysis.has_all_inputs
        add_references(job, analysis.references, project.relations.columns)
    job.inputs = sorted(inputs)
    return job


def _table(project: DbtProject, unique_id: str, node: DbtNode, analysis: Analysis | None) -> ProposedTable:
    name = project.relations.of(node)
    table = ProposedTable(name, is_ephemeral=node.config.materialized == "ephemeral")
    if known := project.relations.columns(name):
        # The database names such a column itself.
        names = [each for each in known if not _UNNAMED.fullmatch(each)]
        table.is_whole = len(names) == len(known)
    elif analysis:
        names = list(dict.fromkeys([*analysis.listed, *sorted(analysis.lineage.keys() - {WHOLE_DATASET})]))
        table.passed_on, table.without = analysis.passed_on, sorted(analysis.references.excluded)
    else:
        names = []
    stated: dict[str, str | None] = dict(analysis.types) if analysis else {}
    if node.contract and node.contract.enforced:
        stated |= {each.name.strip('"`').casefold(): each.data_type for each in node.columns.values() if each.data_type}
    stored = {column.name.casefold(): column.type for column in project.artifacts.catalog.get(unique_id, ())}
    table.columns = [ProposedColumn(each, stated.get(each.casefold()), stored.get(each.casefold())) for each in names]
    return table


def _labels(project: DbtProject, node: DbtNode) -> list[ProposedLabel]:
    return [
        ProposedLabel(project.relations.of(node), (tag.column or WHOLE_DATASET).strip('"`'), label)
        for tag in tags_of(node) + describe_columns(node, (), None)[1]
        if (label := classifying_label(tag._asdict()))
    ]
