"""`streamlineage export`."""

import sys
from collections.abc import Sequence
from typing import get_args

import click

from streamlineage.access.grants import UNRESTRICTED, Grants, grants_of
from streamlineage.cli.options import option, with_settings
from streamlineage.cli.output import counted, note
from streamlineage.cli.sources import SOURCE, for_source, from_option, open_graph
from streamlineage.errors import StreamlineageError
from streamlineage.exports.documents import ExportRequest, Standard, Syntax
from streamlineage.exports.inventory import Inventory
from streamlineage.exports.openlineage import unstable_names
from streamlineage.exports.resources import DEFAULT_BASE
from streamlineage.reading.naming.names import Names
from streamlineage.settings import Settings


@click.command()
@click.argument("standard", type=click.Choice(get_args(Standard)))
@option(
    "--format", type=click.Choice(get_args(Syntax)), help="How to write.  [default: turtle; for openlineage, jsonl]"
)
@option("--base-iri", metavar="IRI", default=DEFAULT_BASE, show_default=True, help="How each resource's IRI begins.")
@option("--role", metavar="NAME", help="Export only what this role of the settings may read.")
@from_option
@with_settings(*SOURCE)
def export(
    settings: Settings, standard: Standard, format: Syntax | None, base_iri: str, role: str | None, files: Sequence[str]
) -> None:
    """Print the graph as PROV-O, DCAT or OpenLineage.

    `prov` is its provenance and `dcat` a catalog of its datasets, as Turtle or JSON-LD. Both need the rdf extra.
    `openlineage` is a job event for each job, which loads the graph into another catalog.
    """
    wanted, settings = ExportRequest(standard, format, base_iri), for_source(settings, files)
    inventory = Inventory(open_graph(settings, files, grants=UNRESTRICTED if role is None else _grants(role, settings)))
    sys.stdout.flush()
    sys.stdout.buffer.writelines(wanted.write(inventory, settings.names))
    sys.stdout.buffer.flush()
    if not (inventory.jobs or inventory.datasets):
        note("the graph is empty" if role is None else f"the graph holds nothing that the role {role} may read")
    elif standard == "openlineage" and (unstable := unstable_names(inventory, Names(settings.names))):
        note(
            f"the [names] settings would change {counted(len(unstable), 'name')} a second time, such as {unstable[0]}: "
            "load this export without the rule that does so"
        )


def _grants(role: str, settings: Settings) -> Grants:
    if role not in settings.roles:
        known = ", ".join(settings.roles) or "there are none"
        raise StreamlineageError(f"{role!r} is not among the roles of the settings ({known})")
    if (grants := grants_of(settings.roles[role], settings.names)) is None:
        raise StreamlineageError(f"the role {role} may read nothing: give it patterns under exists or details")
    return grants
