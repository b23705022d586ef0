"""`streamlineage notify`."""

import os
import signal
import sys

import click

from streamlineage.cli.options import KAFKA, LATENESS, with_settings
from streamlineage.errors import StreamlineageError
from streamlineage.notify.config import receiver_of
from streamlineage.settings import Settings


@click.command(short_help="Post the graph's changes to webhooks.")
@with_settings(*KAFKA, "state_dir", "settle", *LATENESS, log_level="info")
def notify(settings: Settings) -> None:
    """Post added and removed edges, changed schemas, dropped datasets, failed runs and late data to webhooks.

    The settings file gives the rules, as [[notify.rules]], and the webhooks, as [notify.webhooks.NAME]. What the
    topics hold at first start notifies nobody, unless it is late. It needs the `faust` extra. SIGTERM exits with 0.
    """
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    if not settings.rules:
        raise StreamlineageError(
            "there are no rules: give the settings file a [notify.webhooks.NAME] table with a url, and a "
            '[[notify.rules]] table such as on = "edge.removed", to = "NAME"'
        )
    receivers = [receiver_of(name, webhook, os.environ) for name, webhook in settings.webhooks.items()]
    from streamlineage.notify.worker import run_notifier

    run_notifier(settings, receivers)
