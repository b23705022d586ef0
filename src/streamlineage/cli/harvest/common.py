"""What every harvest command shares: its flags, its rounds, and what it says of each."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import timedelta
from functools import wraps
from typing import Any

from streamlineage.cli.options import KAFKA, NEW_TOPICS, Length, option, with_settings
from streamlineage.cli.output import counted, note, print_json_lines
from streamlineage.errors import StreamlineageError
from streamlineage.harvest.events import events_of
from streamlineage.harvest.findings import Findings
from streamlineage.settings import Settings

Read = Callable[..., Findings | Sequence[Findings]]


def harvester(read: Read) -> Callable[..., None]:
    """Makes the body of a command from a function that reads a source. It is called anew at each round.

        @click.command()
        @click.argument("file")
        @option("--namespace", help="...")
        @harvester
        def example(settings: Settings, file: str, namespace: str | None) -> Findings: ...

    It returns one `Findings` for each source, and raises StreamlineageError if it cannot read one.
    """

    @option("--every", type=Length(), help="Keep running, and harvest this often, such as 1h.")
    @option("--dry-run", is_flag=True, help="Print the events as JSON Lines, and publish nothing.")
    @option("--source", metavar="NAME", help="The name under which what this source held is remembered.")
    @option("--strict", is_flag=True, help="Exit with 1 if any lineage is unknown.")
    @with_settings(*KAFKA, *NEW_TOPICS)
    @wraps(read)
    def run(
        settings: Settings, every: timedelta | None, dry_run: bool, source: str | None, strict: bool, **own: Any
    ) -> None:
        found = read(settings, **own)
        sources = [found] if isinstance(found, Findings) else list(found)
        if source:
            sources = [replace(findings, source=source) for findings in sources]
        unknown = [each for findings in sources for each in findings.unknown]
        for where, reason in unknown:
            note(f"unknown: {where}: {reason}")
        if not dry_run:
            raise StreamlineageError("give --dry-run")
        print_json_lines(event for findings in sources for event in events_of(findings))
        if unknown and strict:
            raise StreamlineageError(f"the lineage of {counted(len(unknown), 'thing')} is unknown")

    return run
