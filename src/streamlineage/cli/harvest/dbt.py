"""`harvest dbt`."""

import os
from pathlib import Path

import click

from streamlineage.cli.harvest.common import harvester
from streamlineage.cli.options import option
from streamlineage.errors import MissingExtraError
from streamlineage.harvest.findings import Findings
from streamlineage.settings import Settings


@click.command()
@click.argument("path", type=click.Path(path_type=Path), default=".")
@option("--structured-logs", is_flag=True, help="dbt-ol is run with --consume-structured-logs.")
@option("--namespace", help="The datasets' namespace, such as postgres://db:5432.  [default: from profiles.yml]")
@option("--job-namespace", help="The jobs' namespace.  [default: OPENLINEAGE_NAMESPACE, else dbt]")
@option("--profiles-dir", metavar="DIR", help="The folder of profiles.yml.  [default: as dbt finds it]")
@option("--profile", metavar="NAME", help="The profile.  [default: the one that dbt was run with]")
@option("--target", metavar="NAME", help="The profile's target.  [default: the one that dbt was run with]")
@option("--dialect", metavar="NAME", help="The SQL dialect, as sqlglot names it.  [default: the adapter's]")
@option("--allow-removals", is_flag=True, help="Let more than a fifth of the project's jobs go at once.")
@harvester
def dbt(
    settings: Settings,
    path: Path,
    structured_logs: bool,
    namespace: str | None,
    job_namespace: str | None,
    profiles_dir: str | None,
    profile: str | None,
    target: str | None,
    dialect: str | None,
    allow_removals: bool,
) -> Findings:
    """Declare a dbt project's lineage from its manifest.

    PATH is manifest.json, its folder or the project's folder, and by default the current one. Run `dbt docs generate`
    first: column lineage needs its compiled SQL, and `select *` its catalog.

    What dbt was run with comes from run_results.json, if the same command wrote that and the manifest. After it come
    DBT_TARGET and the profile's own target; DBT_PROFILE and dbt_project.yml; and DBT_PROFILES_DIR, the project's
    folder, the current one and ~/.dbt. With --namespace, profiles.yml is not read.
    """
    try:
        from streamlineage.harvest.dbt.artifacts import Arguments
        from streamlineage.harvest.dbt.manifest import harvest_dbt
    except ModuleNotFoundError as error:
        raise MissingExtraError("harvest dbt", "dbt") from error
    job_namespace = job_namespace or os.environ.get("OPENLINEAGE_NAMESPACE") or "dbt"
    flags = Arguments(target, profile, profiles_dir)
    # Jobs are named as the graph names their runs.
    names = settings.names.at_generation(1) if "dbt" in settings.corrections_off else settings.names
    return harvest_dbt(path, flags, namespace, job_namespace, structured_logs, dialect, names, allow_removals)
