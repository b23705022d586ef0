"""Commands that declare lineage from sources that send no events. Each is built on `common.harvester`."""

import click

from streamlineage.cli.harvest.database import database
from streamlineage.cli.harvest.dbt import dbt
from streamlineage.cli.harvest.kafka import kafka
from streamlineage.cli.harvest.manual import manual
from streamlineage.cli.harvest.sql import sql


@click.group(commands=[database, dbt, kafka, manual, sql])
def harvest() -> None:
    """Declare lineage from dbt, SQL, a database, Kafka or a file.

    Only what has changed since the last harvest is published, and what has gone from the source is withdrawn.
    """
