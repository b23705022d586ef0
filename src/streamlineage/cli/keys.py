"""`streamlineage keys`."""

import json
import shlex
from typing import Any

import click

from streamlineage.access.config import Key, Role, checked_name
from streamlineage.access.keys import hash_of, new_key
from streamlineage.cli.options import VARIABLE, format_option, option, with_settings
from streamlineage.cli.output import note, print_json_lines
from streamlineage.errors import StreamlineageError
from streamlineage.settings import Settings


class _Label(click.ParamType):
    name = "name"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> str:
        try:
            return checked_name(value)
        except ValueError as error:
            self.fail(str(error), param, ctx)


@click.group()
def keys() -> None:
    """Make the bearer keys that `serve` asks for."""


@keys.command()
@click.argument("name", type=_Label())
@option("--role", type=_Label(), default="producer", show_default=True, help="The key's role. A new one may push.")
@format_option("toml", "env", "json")
@with_settings()
def new(settings: Settings, name: str, role: str, format: str) -> None:
    """Make a random key, and print the settings that admit it.

    The settings hold only a hash, and go to standard output, so they can be appended to the settings file. The key
    goes to standard error, and is stored nowhere. `--format env` prints variables for a container, with the keys and
    roles that are already configured. `--format json` prints the key and its hash for a script.
    """
    if name in settings.keys:
        raise StreamlineageError(f"there is already a key named {name}: choose another name, or remove that one first")
    secret = new_key()
    key = Key(role=role, hash=hash_of(secret))
    if format == "json":
        print_json_lines([{"name": name, "key": secret, **key.model_dump()}])
        return
    if format == "env":
        tables: dict[str, Any] = {
            "keys": settings.keys | {name: key},
            "roles": {role: Role(push=True)} | settings.roles,
        }
        for table, entries in tables.items():
            value = json.dumps({each: entry.model_dump() for each, entry in entries.items()}, separators=(",", ":"))
            click.echo(f"{VARIABLE}{table.upper()}={shlex.quote(value)}")
    else:
        click.echo(f'\n[keys.{name}]\nrole = "{role}"\nhash = "{key.hash}"\n')
        if role not in settings.roles:
            click.echo(f"[roles.{role}]\npush = true\n")
    note(f"The key of {name}, shown only this once: {secret}")
    note("Give `serve` these settings, and restart it.")
