"""Reads a branch's SQL files for `check sql`."""

import os
from collections.abc import Iterator, Mapping, Sequence

from streamlineage.decisions.check.proposal import Proposal, ProposedColumn, ProposedJob, ProposedTable, ProposedWrite
from streamlineage.harvest.proposing import add_references, dialect_name, value_flows, worth_telling
from streamlineage.harvest.sql.files import project_path
from streamlineage.harvest.sql.harvest import Options, trace_files
from streamlineage.harvest.sql.scripts import Script
from streamlineage.records.decoded import Name
from streamlineage.sql.flows import as_lineage, doubts_in
from streamlineage.sql.outlines import DdlStep, TableOutline, is_in_schema, outlines
from streamlineage.sql.scopes import ColumnReferences
from streamlineage.sql.session import SqlSession


def propose_sql(paths: Sequence[str], options: Options) -> Proposal:
    """The files count in the order given, and those of a folder in the order of their paths."""
    traced = trace_files(paths, options, outlined=True)
    tables = outlines(ddl for _, _, ddl in traced.scripts)
    proposal = Proposal(dialect_name(options.dialect), [_table(name, each) for name, each in tables.items()])
    namespace = options.job_namespace or options.namespace.strip()
    proposal.folders = [(namespace, project_path(path)) for path in paths if os.path.isdir(path)]
    unknown = [*traced.unread, *((path, "the folder has no .sql, .ddl or .hql file") for path in traced.empty_folders)]
    for script, session, ddl in traced.scripts:
        proposal.files.append(project_path(script.path))
        dropped = [step for step in ddl.steps if step.kind == "drop_schema"]
        proposal.dropped_schemas += [step.table for step in dropped]
        proposal.jobs += _jobs(script, session, tables, dropped)
        unknown += [*ddl.unknown, *((where, reason) for _, where, reason in session.problems)]
        unknown += [(each.where, why) for each in session.writes for why in worth_telling(doubts_in(each.columns()))]
    proposal.unknown = sorted({f"{where}: {reason}" for where, reason in unknown})
    return proposal


def _table(name: Name, outline: TableOutline) -> ProposedTable:
    return ProposedTable(
        name,
        [ProposedColumn(each.name, each.type, former_name=each.former_name) for each in outline.columns.values()],
        is_whole=outline.is_whole,
        passed_on=outline.passed_on,
        without=sorted(outline.without),
        is_gone=outline.is_gone,
        renamed_to=outline.renamed_to,
    )


def _jobs(
    script: Script, session: SqlSession, tables: Mapping[Name, TableOutline], dropped_schemas: Sequence[DdlStep]
) -> Iterator[ProposedJob]:
    troubled = {label for label, _, _ in session.problems}
    labels = [*session.reads, *(each.label for each in session.writes), *sorted(troubled, key=str)]
    for label in dict.fromkeys(labels or [script.label]):
        writes = [write for write in session.writes if write.label == label]
        inputs = session.reads.get(label, set()).union(*(write.content.inputs for write in writes))
        job = ProposedJob((label.namespace, label.name or script.path), inputs=sorted(inputs))
        job.is_understood = label not in troubled
        job.alters = [name for name, outline in tables.items() if label in outline.altered_by]
        for step in dropped_schemas:
            job.alters += [name for name in job.inputs if step.label == label and is_in_schema(name, step.table)]
        references = (session.references or {}).get(label, ColumnReferences())
        add_references(job, references, session.catalog.columns)
        for write in writes:
            replaces = write.replaces or session.made.get(write.target) == label
            flows = value_flows(as_lineage(write.columns()))
            job.writes.append(ProposedWrite(write.target, sorted(write.content.inputs), flows, replaces))
            if not replaces:
                job.columns += [(write.target, name.casefold()) for name, _ in write.content.relation.fields if name]
        yield job
