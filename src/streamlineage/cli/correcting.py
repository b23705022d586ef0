"""Commands that copy a live graph, or compute it again."""

import gzip
import os
import sys
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path

import click

from streamlineage.cli.options import KAFKA, NEW_TOPICS, REGISTRY, RULES, format_option, option, with_settings
from streamlineage.cli.output import counted, note, shown_progress
from streamlineage.cli.rebuild_plan import print_plan
from streamlineage.errors import StreamlineageError
from streamlineage.settings import Settings


@click.command(short_help="Write all that decides the graph to a file.")
@click.argument("file", type=click.Path(dir_okay=False, allow_dash=True))
@option("--runs", is_flag=True, help="Add every retained run, not only those that decide or have not ended.")
@with_settings(*KAFKA, *RULES)
def backup(settings: Settings, file: str, runs: bool) -> None:
    """Write all that decides the graph to FILE, while the workers run.

    It is a file of events, compressed if its name ends in .gz. `replay` shows it, and `publish` restores it.
    """
    from streamlineage.processor.rebuilding.backup import back_up

    with shown_progress() as show:
        lines = (line + b"\n" for line in back_up(settings, runs, show))
        if file == "-":
            sys.stdout.buffer.writelines(lines)
        else:
            note(f"wrote {counted(_write_whole(Path(file), lines), 'line')} to {file}")


@click.command(short_help="Compute the graph again, under new rules.")
@option("--plan", is_flag=True, help="Change nothing, and print what would change.")
@format_option()
@option("--yes", is_flag=True, help="Do not ask first.")
@option("--accept-loss", is_flag=True, help="Go ahead even though neither the input nor the state has everything.")
@with_settings(
    *KAFKA,
    "input_topic",
    *RULES,
    "run_retention",
    "value_format",
    "avro_schemas",
    *REGISTRY,
    *NEW_TOPICS,
    log_level="info",
)
def rebuild(settings: Settings, plan: bool, format: str, yes: bool, accept_loss: bool) -> None:
    """Compute the graph again under these settings, which become its rules.

    Use it after a change of the name rules or of the partition count. Workers may keep running: they pause for the
    switch, and subscribers see only the difference. What the input no longer holds is carried over from the state.
    """
    from streamlineage.processor.rebuilding.switching import rebuild

    if plan:
        print_plan(settings, accept_loss, format)
        return
    if not yes:
        click.confirm(
            f"Rebuild the graph under the prefix {settings.prefix} with these settings?", abort=True, err=True
        )
    with shown_progress() as show:
        changes, carried, paused_seconds = rebuild(settings, accept_loss, show)
    added, updated, removed = (
        sum(count for (topic, change), count in changes.items() if change == kind and topic != "dead-letters")
        for kind in ("added", "updated", "removed")
    )
    if carried:
        note(
            "carried over from the state: "
            + ", ".join(counted(carried[kind], kind) for kind in ("run", "job", "dataset"))
        )
    if letters := changes["dead-letters", "added"]:
        note(f"{counted(letters, 'new dead letter')}: see `streamlineage dead-letters`")
    note(f"withdrew {counted(removed, 'record')}, added {added:,} and changed {updated:,}")
    note(f"the switch took {paused_seconds:.0f} s, and any workers now restore the new state")


def _write_whole(path: Path, lines: Iterator[bytes]) -> int:
    """Writes a file that only its owner may read, and counts its lines. An earlier file stays until it is whole."""
    draft, count = path.with_name(f".{path.name}.{os.getpid()}.part"), 0
    try:
        with open(draft, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as raw:
            with gzip.GzipFile("", "wb", 6, raw) if path.suffix.lower() == ".gz" else nullcontext(raw) as file:
                for line in lines:
                    file.write(line)
                    count += 1
            raw.flush()
            os.fsync(raw.fileno())
        draft.replace(path)
    except OSError as error:
        raise StreamlineageError(f"cannot write the backup {path}: {error.strerror}") from None
    finally:
        draft.unlink(missing_ok=True)
    return count
