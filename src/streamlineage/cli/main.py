"""The `streamlineage` command."""

import logging
import sys
from typing import NoReturn

import click

from streamlineage.cli import (
    audit,
    browse,
    check,
    correcting,
    coverage,
    dead_letters,
    decisions,
    drift,
    events,
    export,
    flush,
    harvest,
    history,
    keys,
    late,
    local,
    notify,
    operate,
    reconcile,
    retracting,
    serve,
    subscribe,
    topics,
    traverse,
)
from streamlineage.cli.logs import logs_are_json, without_secrets
from streamlineage.cli.options import origin_of
from streamlineage.cli.output import note
from streamlineage.errors import StreamlineageError


@click.group(
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    commands=[
        local.demo,
        local.broker,
        operate.run,
        topics.topics,
        serve.serve,
        keys.keys,
        notify.notify,
        operate.status,
        coverage.coverage,
        drift.drift,
        audit.audit,
        retracting.retire,
        retracting.void,
        retracting.forget,
        reconcile.reconcile,
        correcting.rebuild,
        correcting.backup,
        dead_letters.dead_letters,
        operate.drop_input_topic,
        events.publish,
        flush.flush,
        events.replay,
        harvest.harvest,
        subscribe.edges,
        subscribe.watch,
        traverse.upstream,
        traverse.downstream,
        traverse.path,
        browse.show,
        browse.search,
        browse.runs,
        browse.aliases,
        decisions.impact,
        check.check,
        decisions.trace,
        decisions.copies,
        decisions.unused,
        late.late,
        history.diff,
        history.history,
        export.export,
    ],
)
@click.version_option(package_name="streamlineage", message="streamlineage %(version)s")
def streamlineage() -> None:
    """Turns OpenLineage events on Kafka into a topic of the graph's current edges.

    New here? Try `streamlineage demo`.

    Every flag is also a STREAMLINEAGE_* variable and a key in the settings file: --state-dir is
    STREAMLINEAGE_STATE_DIR and state_dir. A flag wins over a variable, and a variable over the file.

    Data goes to standard output, and remarks, progress and logs to standard error. A table escapes control
    characters, and JSON Lines holds the exact records. An error is one line that starts with `error:`.

    \b
    Exit statuses:
      0  It worked, or a command that runs until stopped got SIGTERM.
      1  It failed or was interrupted, or a shared setting or the settings file is wrong.
      2  The command line is wrong, or a value of one of the command's own flags.
      3  `check`, `impact --fail-on`, `drift --fail-on-drift` or `status --check` found something.
    """


def main() -> None:
    try:
        sys.exit(streamlineage(prog_name="streamlineage", standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(error.exit_code)
    except click.UsageError as error:
        _fail(_misuse(error), error.exit_code)
    except (StreamlineageError, click.ClickException) as error:
        _fail(str(error))
    except click.Abort:
        note("Aborted!")
        sys.exit(1)


def _misuse(error: click.UsageError) -> str:
    context = error.ctx
    if type(error) is click.BadParameter and isinstance(error.param, click.Option) and context:
        return f"{origin_of(error.param, context)} is wrong: {error.message}"
    return f"{error.format_message()} (see `{context.command_path if context else 'streamlineage'} --help`)"


def _fail(message: str, status: int = 1) -> NoReturn:
    if logs_are_json():
        logging.getLogger("streamlineage").error("%s", message)
    else:
        note(f"error: {without_secrets(message)}")
    sys.exit(status)
