"""`streamlineage keys`."""

import json
import shlex
from collections.abc import Sequence
from typing import Any

import click

from streamlineage.access.config import Key, Role, checked_name
from streamlineage.access.keys import hash_of, new_key
from streamlineage.access.review import TOPICS, Verdict, judge, name_groups, normalised, warnings_for
from streamlineage.cli.options import VARIABLE, format_option, option, with_settings
from streamlineage.cli.output import note, print_json_lines, print_table
from streamlineage.cli.sources import SOURCE, for_source, from_option, open_records
from streamlineage.errors import StreamlineageError
from streamlineage.reading.naming.spelling import fitting
from streamlineage.settings import Settings

_GRANTS: dict[str, dict[str, Any]] = {
    "push": {"push": True},
    "correct": {"push": True, "correct": True},
    "read": {"details": ["*"]},
    "metrics": {"metrics": True},
}


class _KeyOrRoleName(click.ParamType):
    name = "name"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> str:
        try:
            return checked_name(value)
        except ValueError as error:
            self.fail(str(error), param, ctx)


@click.group()
def keys() -> None:
    """Make keys for `serve`, and check what a role sees."""


@keys.command()
@click.argument("name", type=_KeyOrRoleName())
@option("--role", type=_KeyOrRoleName(), default="producer", show_default=True, help="The key's role.")
@option(
    "--grant",
    type=click.Choice(list(_GRANTS)),
    multiple=True,
    help="What a new role may do: push, also push corrections and backups, read everything, or scrape /metrics. "
    "May be repeated.  [default: push]",
)
@format_option("toml", "env", "json")
@with_settings()
def new(settings: Settings, name: str, role: str, grant: Sequence[str], format: str) -> None:
    """Make a random key, and print the settings that admit it.

    The settings hold only a hash, and go to standard output, so they can be appended to the settings file. The key
    goes to standard error, and is stored nowhere. `--format env` prints variables for a container, with the keys and
    roles that are already configured. `--format json` prints the key and its hash for a script.
    """
    if name in settings.keys:
        raise StreamlineageError(f"there is already a key named {name}: choose another name, or remove that one first")
    if grant and role in settings.roles:
        raise StreamlineageError(f"--grant is for a new role, and {role} exists: change its table in the settings")
    grants = {field: value for each in grant or ["push"] for field, value in _GRANTS[each].items()}
    secret = new_key()
    key = Key(role=role, hash=hash_of(secret))
    if format == "json":
        print_json_lines([{"name": name, "key": secret, **key.model_dump()}])
        return
    if format == "env":
        tables: dict[str, Any] = {
            "keys": settings.keys | {name: key},
            "roles": {role: Role.model_validate(grants)} | settings.roles,
        }
        for table, entries in tables.items():
            given = {each: entry.model_dump(exclude_defaults=True) for each, entry in entries.items()}
            value = json.dumps(given, separators=(",", ":"))
            click.echo(f"{VARIABLE}{table.upper()}={shlex.quote(value)}")
    else:
        click.echo(f'\n[keys.{name}]\nrole = "{role}"\nhash = "{key.hash}"\n')
        if role not in settings.roles:
            click.echo("".join([f"[roles.{role}]\n", *(f"{each} = {json.dumps(grants[each])}\n" for each in grants)]))
    note(f"The key of {name}, shown only this once: {secret}")
    if role not in settings.roles:
        note(f"The role {role} is new, and is granted: {', '.join(grant or ['push'])}.")
    note("Give `serve` these settings. It follows its file by itself, and needs a restart for variables.")


@keys.command()
@click.argument("role")
@click.argument("name", required=False)
@option("--namespace", help="NAME's namespace. With it, the graph is not read.")
@from_option
@format_option()
@with_settings(*SOURCE)
def check(
    settings: Settings, role: str, name: str | None, namespace: str | None, files: Sequence[str], format: str
) -> None:
    """Show what a role sees, and which pattern decides.

    It lists the graph's jobs and datasets, or those that fit NAME, which may be a pattern. It warns of a pattern of
    the role's that fits nothing, and of a hidden dataset that is visible under another name. With --namespace it
    judges that one name, whether or not it exists, and needs no Kafka.
    """
    if role not in settings.roles:
        raise StreamlineageError(f"there is no role {role}; the roles are: {', '.join(settings.roles) or 'none'}")
    grants, warnings = settings.roles[role], []
    if namespace is None:
        settings = for_source(settings, files)
        groups = name_groups(open_records(settings, files, TOPICS))
        assets = sorted(asset for group in groups for asset in group if name is None or fitting((name,))(asset[1:]))
        warnings = warnings_for(grants, settings.names, groups)
        if name and not assets:
            raise StreamlineageError(f"nothing in the graph fits {name}: add --namespace to judge it all the same")
    elif name is None:
        raise click.UsageError("--namespace goes with a NAME")
    else:
        assets = normalised(namespace, name, settings.names)
    verdicts = judge(grants, settings.names, assets)
    if format == "jsonl":
        print_json_lines(verdict._asdict() for verdict in verdicts)
    else:
        print_table(Verdict._fields, verdicts)
    for warning in warnings:
        note(f"warning: {warning}")
