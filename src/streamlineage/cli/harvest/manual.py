"""`harvest manual`."""

from pathlib import Path

import click

from streamlineage.cli.harvest.common import harvester
from streamlineage.cli.output import counted, note
from streamlineage.errors import StreamlineageError
from streamlineage.harvest.findings import Findings
from streamlineage.settings import Settings


@click.command(short_help="Declare edges and metadata from a YAML file.")
@click.argument("file", type=click.Path(path_type=Path, readable=False))
@harvester
def manual(settings: Settings, file: Path) -> Findings:
    """Declare edges that nothing reports, and metadata such as owners and definitions, from a YAML file.

    What it says outranks every run and harvest. A file with any mistake publishes and withdraws nothing.
    """
    from streamlineage.harvest.manual.file import InvalidFileError, read_manual

    try:
        return read_manual(file, settings.names)
    except InvalidFileError as error:
        if error.count == 1:
            raise
        for problem in error.problems:
            note(problem)
        raise StreamlineageError(f"{file} has {counted(error.count, 'mistake')}, so none of it is used") from None
