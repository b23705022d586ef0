"""The `streamlineage` command."""

import logging
import sys
from collections import UserDict
from importlib import import_module
from typing import Any, NoReturn

import click

from streamlineage.cli.logs import logs_are_json, without_secrets
from streamlineage.cli.options import origin_of
from streamlineage.cli.output import note
from streamlineage.errors import StreamlineageError

_COMMANDS_BY_MODULE = {
    "audit": ["audit"],
    "browse": ["show", "search", "runs", "aliases"],
    "check": ["check"],
    "correcting": ["rebuild", "backup"],
    "coverage": ["coverage"],
    "dead_letters": ["dead-letters"],
    "decisions": ["impact", "trace", "copies", "unused"],
    "drift": ["drift"],
    "events": ["publish", "replay"],
    "export": ["export"],
    "flush": ["flush"],
    "harvest": ["harvest"],
    "history": ["diff", "history"],
    "keys": ["keys"],
    "late": ["late"],
    "local": ["demo", "broker"],
    "notify": ["notify"],
    "operate": ["run", "status", "drop-input"],
    "reconcile": ["reconcile"],
    "retracting": ["retire", "void", "forget"],
    "serve": ["serve"],
    "subscribe": ["edges", "watch"],
    "topics": ["topics"],
    "traverse": ["upstream", "downstream", "path"],
}


class _Commands(UserDict[str, Any]):
    """The commands by name. Each stands as its module's name until it is wanted, so a command imports no other."""

    def __getitem__(self, name: str) -> click.Command:
        if isinstance(found := self.data[name], str):
            found = getattr(import_module(f"streamlineage.cli.{found}"), name.replace("-", "_"))
        assert isinstance(found, click.Command)
        return found


@click.group(
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    commands=_Commands({name: module for module, names in _COMMANDS_BY_MODULE.items() for name in names}),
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
