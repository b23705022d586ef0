"""The command that crawls a database."""

import click

from streamlineage.cli.harvest.common import harvester
from streamlineage.cli.options import VARIABLE, option
from streamlineage.errors import MissingExtraError
from streamlineage.harvest.findings import Findings
from streamlineage.settings import Settings


@click.command()
@click.argument("url", envvar=VARIABLE + "DATABASE_URL")
@option("--namespace", metavar="TEXT", help="The namespace that your engines give this database.  [default: from URL]")
@option("--include-schema", multiple=True, metavar="PATTERN", help="Read only these schemas. May be repeated.")
@option("--exclude-schema", multiple=True, metavar="PATTERN", help="Leave these schemas out. May be repeated.")
@harvester
def database(
    settings: Settings,
    url: str,
    namespace: str | None,
    include_schema: tuple[str, ...],
    exclude_schema: tuple[str, ...],
) -> Findings:
    """Declare a database's tables, and its views as lineage.

    It reads the catalog, and no rows. URL is postgres://USER@HOST/DATABASE, sqlite:///FILE, or any other that
    SQLAlchemy takes. To keep a password off the command line, set STREAMLINEAGE_DATABASE_URL instead.

    Patterns are shell-style, in any letter case. An included one that fits no schema is an error, and system schemas
    are left out unless one is spelled out. What was harvested from an excluded schema is withdrawn.
    """
    try:
        from streamlineage.harvest.database.crawl import crawl
    except ModuleNotFoundError:
        raise MissingExtraError("harvest database", "database") from None
    return crawl(url, namespace, include_schema, exclude_schema)
