"""`harvest sql`."""

import logging
from collections.abc import Iterator
from functools import partial
from typing import Any

import click

from streamlineage.cli.harvest.common import harvester
from streamlineage.cli.options import option
from streamlineage.cli.sources import open_records
from streamlineage.cli.sql_options import require_sql_options, sql_options
from streamlineage.errors import KafkaUnavailableError, StreamlineageError
from streamlineage.harvest.findings import Findings
from streamlineage.harvest.sql.known_columns import GraphColumns
from streamlineage.reading.naming.names import Names
from streamlineage.settings import Settings

_FORMATS = click.Choice(["sql", "sql-log", "csv", "json", "postgres-log"])

log = logging.getLogger(__name__)


@click.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@sql_options("The datasets' namespace", "Tables' columns")
@option("--input-format", type=_FORMATS, help="What the files hold.  [default: by each one's ending]")
@option(
    "--from",
    "event_files",
    multiple=True,
    metavar="FILE",
    help="Take the graph's columns from a file of events instead of Kafka.",
)
@harvester
def sql(settings: Settings, files: tuple[str, ...], event_files: tuple[str, ...], **flags: Any) -> list[Findings]:
    """Declare the lineage of SQL files or a query log.

    FILE is a script, a folder of them, a query log, or - for standard input. Nothing is run, and no database is asked.
    A folder is searched for .sql, .ddl and .hql, without what is hidden. Files are UTF-8, and may end in .gz.

    --dialect also takes `ansi`, and --default-schema a search path such as staging,public. For a duckdb:// namespace,
    --database is the file's name unless given.
    """
    from streamlineage.harvest.sql.harvest import Options, harvest_sql

    require_sql_options(flags)
    if click.get_current_context().params["every"] is not None and "-" in files:
        raise click.UsageError("--every cannot read standard input again: give a file or a folder")
    is_offline = click.get_current_context().params["dry_run"] and not event_files
    records = partial(_datasets, settings, event_files, is_offline)
    return harvest_sql(files, Options(**flags), GraphColumns(records, Names(settings.names)))


def _datasets(settings: Settings, event_files: tuple[str, ...], is_offline: bool) -> Iterator[dict[str, Any]]:
    if event_files:
        yield from open_records(settings, event_files, ["datasets"])("datasets")
    elif not is_offline and settings.cluster.topic("datasets") in settings.cluster.partition_counts():
        try:
            yield from open_records(settings, (), ["datasets"])("datasets")
        except KafkaUnavailableError:
            raise
        except StreamlineageError as error:
            # A harvester may have no right to read the graph.
            log.warning("the graph's columns are not used: %s", error)
