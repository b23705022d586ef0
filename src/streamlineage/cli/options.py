"""Where settings come from: a flag, else a STREAMLINEAGE_* variable, else the TOML file, else the default."""

import logging
import os
import tomllib
from collections.abc import Callable, Iterable
from datetime import timedelta
from difflib import get_close_matches
from functools import wraps
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import click
from click.core import ParameterSource
from pydantic import ValidationError

from streamlineage.cli.logs import configure_logging
from streamlineage.durations import format_duration, parse_duration
from streamlineage.errors import StreamlineageError
from streamlineage.kafka.cluster import kafka_variables
from streamlineage.reading.problems import first_problem
from streamlineage.readmodel.cache import discard
from streamlineage.readmodel.database import DamagedDatabaseError
from streamlineage.settings import Settings, flatten_kafka_settings

VARIABLE = "STREAMLINEAGE_"
DEFAULT_FILE = Path("streamlineage.toml")
KAFKA = ("brokers", "prefix", "kafka")
REGISTRY = ("schema_registry", "registry")
RULES = ("default_namespace", "keep_edges_for")
NEW_TOPICS = ("partitions", "replication_factor", "input_retention", "history_retention")
COMPLETENESS = ("run_timeout", "completeness_window")
LATENESS = ("max_lag", "late_every")

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]
_FILE = "streamlineage.file"
_PATH = "streamlineage.path"
_FLAGS = "streamlineage.flags"
_SECTIONS = "streamlineage.sections"
_CLIENTS = {"kafka": "-X security.protocol=SASL_SSL", "registry": "--registry ssl.ca.location=ca.pem"}
"""The tables that are passed on to a client, each with an example."""
_PAIRS = {**dict.fromkeys(_CLIENTS, "NAME=VALUE"), "keep_edges_for": "[PATTERN=]TIME"}


class Length(click.ParamType):
    name = "time"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> timedelta:
        try:
            return parse_duration(value)
        except ValueError as error:
            self.fail(str(error), param, ctx)


class Port(click.ParamType):
    name = "n"

    def __init__(self, lowest: int = 1) -> None:
        self._lowest = lowest

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> int:
        if not (str(value).strip().isdecimal() and self._lowest <= int(value) <= 65535):
            self.fail(f"{value!r} is not a port from {self._lowest} to 65535", param, ctx)
        return int(value)


def option(flag: str, *other_names: str, **attributes: Any) -> Decorator:
    """Declares a flag that is also a variable and a key of the settings file."""
    return click.option(flag, *other_names, envvar=VARIABLE + _key_of(flag).upper(), **attributes)


def format_option(*choices: str) -> Decorator:
    """Declares `--format`. The first choice is the default."""
    choices = choices or ("table", "jsonl")
    return option("--format", type=click.Choice(choices), default=choices[0], show_default=True, help="How to print.")


def with_settings(*fields: str, log_level: str = "warning") -> Decorator:
    """Gives a command a flag for each of these fields, and passes it the whole `Settings` as its first argument."""

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(command)
        def run(log_level: str, log_format: str, **arguments: Any) -> Any:
            flags = {field: arguments.pop(field) for field in fields}
            context = click.get_current_context()
            context.meta[_FLAGS] = flags
            settings = _settings(flags, context)
            configure_logging(log_level, log_format, settings.kafka, settings.registry)
            try:
                return command(settings, **arguments)
            except DamagedDatabaseError as damage:
                # Commands read before they print or publish, so starting again repeats nothing.
                logging.getLogger(__name__).warning("%s: reading the topics again", damage)
                discard(damage.database)
                return command(settings, **arguments)

        levels = click.Choice(["debug", "info", "warning", "error"], case_sensitive=False)
        log_formats = click.Choice(["text", "json"])
        file_help = f"A TOML settings file.  [default: {DEFAULT_FILE}, if it exists]"
        level_help = "The least that is logged. `debug` adds the Kafka clients' logs."
        format_help = "`json` writes one object a line, with time, level, logger and message."
        options = [
            *map(_field_option, fields),
            option("--config", metavar="FILE", is_eager=True, expose_value=False, callback=_load, help=file_help),
            option("--log-level", type=levels, default=log_level, show_default=True, help=level_help),
            option("--log-format", type=log_formats, default="text", show_default=True, help=format_help),
        ]
        return all_of(*options)(run)

    return decorate


def all_of(*decorators: Decorator) -> Decorator:
    """Joins decorators into one, in the order in which they would be written."""

    def decorate(command: Callable[..., Any]) -> Callable[..., Any]:
        for add in reversed(decorators):
            command = add(command)
        return command

    return decorate


def settings_reader() -> tuple[Path, Callable[[], Settings]]:
    """Returns the running command's settings file, and a function that finds all its settings afresh."""
    context = click.get_current_context()
    path: Path = context.meta[_PATH]

    def read() -> Settings:
        _load(context, None, str(path))
        return _settings(context.meta[_FLAGS], context)

    return path, read


def as_seen_by(command: str, settings: Settings, *fields: str) -> Settings:
    """Returns only these settings, as another command would have them: its own table of the file wins."""
    context = click.get_current_context()
    own = {name: value for name, value in context.meta[_SECTIONS].get(command, {}).items() if name in fields}
    try:
        return Settings.model_validate({name: getattr(settings, name) for name in fields} | own)
    except ValidationError as error:
        raise StreamlineageError(f"[{command}] in {context.meta[_PATH]} is wrong: {first_problem(error)}") from None


def origin_of(parameter: click.Option, context: click.Context) -> str:
    """Returns the flag, variable or file key that gave an option its value, for an error to point at."""
    key, source = _key_of(parameter.opts[0]), context.get_parameter_source(parameter.name or "")
    if source is ParameterSource.ENVIRONMENT:
        return VARIABLE + key.upper()
    return f"{key} in {context.meta[_PATH]}" if source is ParameterSource.DEFAULT_MAP else parameter.opts[0]


def _key_of(flag: str) -> str:
    return flag.partition("/")[0].removeprefix("--").replace("-", "_")


def _field_option(name: str) -> Decorator:
    field, flag = Settings.model_fields[name], "--" + name.replace("_", "-")
    meaning, default = field.description or "", field.default
    if name in _PAIRS:
        short = ["-X"] if name == "kafka" else []
        return click.option(flag, *short, multiple=True, metavar=_PAIRS[name], help=meaning)
    if get_origin(field.annotation) is tuple:
        return click.option(flag, multiple=True, metavar="NAME", help=meaning)
    metavars = {"state_dir": "DIR", "brokers": "HOST:PORT", "schema_registry": "URL"}
    metavar = metavars.get(name, "N" if default is None else "TEXT")
    if isinstance(default, timedelta):
        metavar, default = "TIME", format_duration(default.total_seconds())
    elif get_origin(field.annotation) is Literal:
        metavar = f"[{'|'.join(get_args(field.annotation))}]"
    return click.option(flag, metavar=metavar, help=meaning if default is None else f"{meaning}  [default: {default}]")


def _load(context: click.Context, _: click.Parameter | None, given: str | None) -> None:
    """Reads the settings file. Top-level keys are for every command, and a command's own table wins over them."""
    path = Path(given) if given else DEFAULT_FILE
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig")) if given or path.exists() else {}
    except OSError as error:
        raise StreamlineageError(f"cannot read the settings file {path}: {error.strerror}") from None
    except ValueError as error:
        raise StreamlineageError(f"the settings file {path} is not valid TOML in UTF-8: {error}") from None
    root = context.find_root().command
    commands = root.commands if isinstance(root, click.Group) else {}
    values = _underscored({key: value for key, value in table.items() if not _is_section(key, value, commands)})
    sections = {key: _underscored(value) for key, value in table.items() if _is_section(key, value, commands)}
    if "keys" in sections:
        # It names a command and a setting: [keys.NAME] is a key, and a plain value under [keys] is the command's flag.
        tables = {name: value for name, value in table["keys"].items() if isinstance(value, dict)}
        values["keys"] = {name: value for name, value in tables.items() if name not in _PAIRS or "hash" in value}
        sections["keys"] = _underscored({name: v for name, v in table["keys"].items() if name not in values["keys"]})
    if values.keys() - Settings.model_fields.keys():  # Listing every command's flags imports every command.
        _refuse_unknown(values, _keys(root), str(path), commands)
    for name, section in sections.items():
        _refuse_unknown(section, _keys(commands[name]), f"[{name}] in {path}")
    own = sections.get(_top_command(context), {})
    for client in _CLIENTS:
        if isinstance(values.get(client), dict) and isinstance(own.get(client), dict):
            own[client] = flatten_kafka_settings(values[client]) | flatten_kafka_settings(own[client])
    values |= own
    context.meta[_PATH], context.meta[_SECTIONS] = path, sections
    context.meta[_FILE] = {key: value for key, value in values.items() if key in Settings.model_fields}
    context.default_map = {
        parameter.name: _as_typed(values[key], parameter, f"{key} in {path}")
        for parameter in context.command.params
        if isinstance(parameter, click.Option) and (key := _key_of(parameter.opts[0])) in values
        if parameter.name and key not in Settings.model_fields
    }


def _refuse_unknown(keys: Iterable[str], flags: set[str], where: str, tables: Iterable[str] = ()) -> None:
    known = {*Settings.model_fields, *flags} - {"config", "version"}
    for key in keys:
        if key not in known:
            others = {*known, *tables} - {key}
            hint = "".join(f"; did you mean {close}?" for close in get_close_matches(key.lower(), others, 1))
            raise StreamlineageError(f"{where} has the unknown setting {key}{hint}")


def _as_typed(value: Any, parameter: click.Option, origin: str) -> str | list[str]:
    """Returns a file's value as text. Click would cut 80.5 down to a port, and crash on a number for a path."""
    items = value if parameter.multiple and isinstance(value, list) else [value]
    if any(isinstance(item, list | dict) for item in items):
        raise StreamlineageError(f"{origin} is wrong: give a plain value, not a list or a table")
    return [str(item) for item in items] if parameter.multiple else str(value)


def _is_section(key: str, value: Any, commands: Iterable[str]) -> bool:
    return key in commands and isinstance(value, dict)


def _underscored(table: dict[str, Any]) -> dict[str, Any]:
    return {key.replace("-", "_"): value for key, value in table.items()}


def _top_command(context: click.Context) -> str:
    while context.parent and context.parent.parent:
        context = context.parent
    return context.command.name or ""


def _keys(command: click.Command) -> set[str]:
    own = {_key_of(parameter.opts[0]) for parameter in command.params if isinstance(parameter, click.Option)}
    return own.union(*map(_keys, command.commands.values())) if isinstance(command, click.Group) else own


def _settings(flags: dict[str, Any], context: click.Context) -> Settings:
    file = context.meta[_FILE]
    flags = {name: value for name, value in flags.items() if value not in (None, ())}
    variables = {name: text for name in Settings.model_fields if (text := os.environ.get(VARIABLE + name.upper()))}
    values = file | variables | flags
    # Tables are merged key by key, so that a password in a variable goes with the rest from the file.
    for client in _CLIENTS:
        if isinstance(file.get(client, {}), dict):
            values[client] = {
                **flatten_kafka_settings(file.get(client, {})),
                **_pairs(client, variables.get(client, "").split()),
                **kafka_variables(client),
                **_pairs(client, flags.get(client, ())),
            }
    oidc = {name.replace(".", "_"): text for name, text in kafka_variables("oidc").items() if text}
    if oidc and isinstance(values.setdefault("oidc", {}), dict):
        values["oidc"] = values["oidc"] | oidc
    kept = file.get("keep_edges_for", {})
    # The first pattern that fits a job wins, so the flags' go first.
    values["keep_edges_for"] = patterns = _pairs("keep_edges_for", flags.get("keep_edges_for", ()))
    from_variable = _pairs("keep_edges_for", variables.get("keep_edges_for", "").split())
    for pattern, length in [*from_variable.items(), *(kept if isinstance(kept, dict) else {"*": kept}).items()]:
        patterns.setdefault(pattern, length)
    try:
        return Settings.model_validate(values)
    except ValidationError as error:
        name = str(error.errors()[0]["loc"][0])
        if name in _PAIRS:
            origin = "a setting"  # It is merged from all three.
        elif name in flags:
            origin = "a flag"
        else:
            origin = VARIABLE + name.upper() if name in variables else f"a setting in {context.meta[_PATH]}"
        raise StreamlineageError(f"{origin} is wrong: {first_problem(error)}") from None


def _pairs(field: str, given: Iterable[str]) -> dict[str, str]:
    pairs = {}
    for text in given:
        if field == "keep_edges_for":
            pattern, _, length = text.rpartition("=")
            pairs[pattern or "*"] = length
        elif "=" in text:
            name, _, value = text.partition("=")
            pairs[name.strip()] = value
        else:
            # The text is not repeated: it may be a password.
            raise StreamlineageError(f"a {field.capitalize()} setting is written NAME=VALUE, as in {_CLIENTS[field]}")
    return pairs
