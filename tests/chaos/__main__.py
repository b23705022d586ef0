"""`make chaos`. docs/development.md describes the method."""

import shutil
import signal
import sys
import tempfile
import time
import traceback
from pathlib import Path

import click
import pytest

from tests.chaos.plan import FAULTS, LOADS, run


def _names(context, parameter, text):
    names = text.split(",") if text else []
    if unknown := [name for name in names if name not in FAULTS]:
        raise click.BadParameter(f"there is no fault {unknown[0]!r}: choose from {', '.join(FAULTS)}")
    return names


@click.command()
@click.option("--seed", default=1, show_default=True, help="Decides the events, the order, the victims and the delays.")
@click.option("--faults", metavar="A,B", callback=_names, help=f"Only these, in this order: {', '.join(FAULTS)}.")
@click.option("--load", type=click.Choice(LOADS), help="Only at 50 events a second, or only under a backlog.")
@click.option("--short", is_flag=True, help="A few faults, with short timeouts, as in `make test-long`.")
def main(seed, faults, load, short):
    """Publish a stream to real workers and brokers, inject faults, and compare the topics with a replay."""
    directory, began = Path(tempfile.mkdtemp(prefix="streamlineage-chaos-")), time.monotonic()
    print(f"seed {seed}, in {directory}", flush=True)
    # As with Ctrl-C, the workers and brokers are then stopped.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        run(directory, seed, faults, [load] if load else LOADS, short)
    except (Exception, pytest.fail.Exception):
        print(flush=True)
        traceback.print_exc()
        sys.exit(f"FAILED with seed {seed}; the logs and the data are kept in {directory}")
    shutil.rmtree(directory)
    print(f"passed in {time.monotonic() - began:.0f} s")


main()
