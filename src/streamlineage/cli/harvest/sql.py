"""`harvest sql`."""

from typing import Any

import click

from streamlineage.cli.harvest.common import harvester
from streamlineage.cli.options import option
from streamlineage.harvest.findings import Findings
from streamlineage.settings import Settings

_FORMATS = click.Choice(["sql", "sql-log", "csv", "json", "postgres-log"])


@click.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@option("--namespace", help="The datasets' namespace, such as postgres://db:5432.  [required]")
@option("--dialect", metavar="NAME", help="The SQL dialect, as sqlglot names it.  [required]")
@option("--database", metavar="NAME", help="The database, catalog or project of names that give none.")
@option("--default-schema", metavar="NAME", help="The schema of names that give none.  [default: the dialect's]")
@option(
    "--schema",
    "schema_files",
    multiple=True,
    metavar="FILE",
    help="Tables' columns: CREATE statements, or information_schema.columns as CSV.",
)
@option("--job", metavar="NAME", help="The job's name, with {stem} and {folder} of each file.  [default: its path]")
@option("--job-namespace", help="The jobs' namespace.  [default: the datasets']")
@option("--input-format", type=_FORMATS, help="What the files hold.  [default: by each one's ending]")
@harvester
def sql(settings: Settings, files: tuple[str, ...], **flags: Any) -> list[Findings]:
    """Declare the lineage of SQL files or a query log.

    FILE is a script, a folder of them, a query log, or - for standard input. Nothing is run, and no database is asked.
    """
    from streamlineage.harvest.sql.harvest import Options, harvest_sql

    if not flags["namespace"] or not flags["dialect"]:
        raise click.UsageError("give --namespace as the engines send it, such as postgres://db:5432, and --dialect")
    if click.get_current_context().params["every"] is not None and "-" in files:
        raise click.UsageError("--every cannot read standard input again: give a file or a folder")
    return harvest_sql(files, Options(**flags))
