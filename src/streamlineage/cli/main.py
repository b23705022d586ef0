"""The `streamlineage` command."""

import sys

import click

from streamlineage.cli import events, local, operate, subscribe
from streamlineage.cli.logs import without_secrets
from streamlineage.cli.output import note
from streamlineage.errors import StreamlineageError


@click.group(
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    commands=[
        local.demo,
        local.broker,
        operate.run,
        operate.status,
        operate.rebuild,
        events.publish,
        events.replay,
        subscribe.edges,
        subscribe.watch,
    ],
)
@click.version_option(package_name="streamlineage", message="streamlineage %(version)s")
def streamlineage() -> None:
    """Turns OpenLineage events on Kafka into a topic of the graph's current edges.

    New here? Try `streamlineage demo`.

    Every flag is also a STREAMLINEAGE_* variable and a key in the settings file: --state-dir is
    STREAMLINEAGE_STATE_DIR and state_dir. A flag wins over a variable, and a variable over the file.
    """


def main() -> None:
    try:
        streamlineage(prog_name="streamlineage")
    except StreamlineageError as error:
        note(f"error: {without_secrets(str(error))}")
        sys.exit(1)
