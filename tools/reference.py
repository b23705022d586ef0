"""Writes docs/reference/ from the code: commands from their help, settings and metrics from their declarations."""

import ast
import inspect
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import timedelta
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import click
from prometheus_client import CollectorRegistry
from pydantic import BaseModel
from pydantic.fields import FieldInfo

import streamlineage.server.service  # noqa: F401  It imports every subclass of Metrics.
from streamlineage.cli.main import streamlineage as program
from streamlineage.durations import format_duration
from streamlineage.processor.metrics import WorkerMetrics
from streamlineage.server.metrics import Metrics, registry_of
from streamlineage.settings import Settings

FOLDER = Path(__file__).parents[1] / "docs/reference"
_NOTICE = "<!-- Written by `make reference`. Change the code, not this page. -->"
_LOGGING = ("config", "log_level", "log_format")
_SUFFIXES = {"counter": "_total", "info": "_info"}


def pages() -> dict[Path, str]:
    """Returns each page's path and text."""
    blocks = {"commands.md": _commands_page(), "settings.md": _settings_page(), "metrics.md": _metrics_page()}
    return {FOLDER / name: "\n\n".join(filter(None, [_NOTICE, *each])) + "\n" for name, each in blocks.items()}


def _commands_page() -> Iterator[str]:
    yield "# Commands"
    yield "`streamlineage COMMAND --help` prints the same. The flags that commands share are [settings](settings.md)."
    yield from _paragraphs(program.help)
    commands = dict(_commands(program))
    yield _table(
        ["Command", "Does"],
        ([f"[`{path}`](#{path.replace(' ', '-')})", each.get_short_help_str(120)] for path, each in commands.items()),
    )
    for path, command in commands.items():
        yield f"## {path}"
        yield "    " + " ".join(["streamlineage", path, *command.collect_usage_pieces(click.Context(command))])
        yield from _paragraphs(command.help)
        own = [flag for flag in _flags(command) if flag.name not in (*Settings.model_fields, *_LOGGING)]
        yield _table(["Flag", "Default", "Meaning"], (_flag_row(flag, command) for flag in own))
        if shared := [f"`{flag.opts[0]}`" for flag in _flags(command) if flag.name in Settings.model_fields]:
            yield f"Settings: {', '.join(shared)}."


def _commands(group: click.Group, within: str = "") -> Iterator[tuple[str, click.Command]]:
    for name, command in sorted(group.commands.items()):
        if isinstance(command, click.Group):
            yield from _commands(command, f"{within}{name} ")
        else:
            yield within + name, command


def _flags(command: click.Command) -> list[click.Option]:
    return [each for each in command.params if isinstance(each, click.Option)]


def _flag_row(flag: click.Option, command: click.Command) -> list[str]:
    # A secret has no help record, as it must not be typed.
    name, text = flag.get_help_record(click.Context(command)) or (flag.envvar, flag.help)
    meaning, _, notes = text.partition("  [")
    # Click puts a number's range after the default.
    default = re.sub(r"^default: |(; |\]  \[)?(\d+<=)?x[<>]=\d+|\]$", "", notes)
    return [f"`{name}`", default, meaning]


def _settings_page() -> Iterator[str]:
    yield "# Settings"
    yield (
        "These are the keys of the settings file. [Configuring](../operate/configuring.md) tells how flags, variables "
        "and the file combine, and [Commands](commands.md) which command takes which flag."
    )
    commands = dict(_commands(program))
    flags = {flag.name: flag for command in commands.values() for flag in _flags(command)}
    rows = [
        [f"`{key}`", ", ".join(f"`{each}`" for each in flags[key].opts) if key in flags else "", default, meaning]
        for key, default, meaning in _fields(Settings)
    ]
    logging = {key: _flag_row(flags[key], commands["run"]) for key in _LOGGING}
    levels = {path: flag.default for path in commands for flag in _flags(commands[path]) if flag.name == "log_level"}
    verbose = ", ".join(f"`{path}`" for path, level in levels.items() if level == "info")
    logging["log_level"][1] = f"info for {verbose}; else warning"
    rows += [["" if key == "config" else f"`{key}`", *row] for key, row in logging.items()]
    yield _table(["Key", "Flag", "Default", "Meaning"], rows)
    yield from _sections(Settings)


def _sections(model: type[BaseModel], within: str = "") -> Iterator[str]:
    """Yields a heading and a table for each field that is a table of the file, or several."""
    for key, field in model.model_fields.items():
        for inner in _models_in(field.annotation):
            yield f"## {within}{key}"
            yield _table(["Key", "Default", "Meaning"], ([f"`{name}`", *rest] for name, *rest in _fields(inner)))
            yield from _sections(inner, f"{within}{key}.")


def _models_in(annotation: Any) -> list[type[BaseModel]]:
    if get_origin(annotation) is None and inspect.isclass(annotation) and issubclass(annotation, BaseModel):
        return [annotation]
    return [model for argument in get_args(annotation) for model in _models_in(argument)]


def _fields(model: type[BaseModel]) -> Iterator[tuple[str, str, str]]:
    """Yields each field's key, default and meaning. The meaning is its description, or the docstring below it."""
    docstrings = {
        field.target.id: below.value.value
        for parent in reversed(model.__mro__[: model.__mro__.index(BaseModel)])
        for field, below in pairwise(ast.parse(inspect.getsource(parent)).body[0].body)
        if isinstance(field, ast.AnnAssign) and isinstance(below, ast.Expr)
    }
    for name, field in model.model_fields.items():
        if not (meaning := field.description or docstrings.get(name)):
            raise ValueError(f"the setting {model.__name__}.{name} needs a docstring below it, for the reference")
        if choices := _choices_in(field.annotation):
            meaning += f" Values: {', '.join(f'`{choice}`' for choice in choices)}."
        yield field.alias or name, _default(field), meaning


def _choices_in(annotation: Any) -> list[str]:
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    return [choice for argument in get_args(annotation) for choice in _choices_in(argument)]


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    default = field.get_default(call_default_factory=True)
    if isinstance(default, timedelta):
        return f"`{format_duration(default.total_seconds())}`"
    if isinstance(default, BaseModel) or default in (None, "", (), [], {}):
        return ""
    return f"`{default if isinstance(default, str | Path) else json.dumps(default)}`"


def _metrics_page() -> Iterator[str]:
    yield "# Metrics"
    yield "Every name follows `streamlineage_`. [Monitoring](../operate/monitoring.md) tells how to read them."
    header = ["Metric", "Type", "Meaning"]
    yield "## Metrics of run"
    yield _table(header, sorted(_registered(WorkerMetrics().registry)))
    yield "## Metrics of serve"
    declared = [
        [_with_labels(name, labels), "counter" if name.endswith("_total") else "gauge", meaning]
        for part in Metrics.__subclasses__()
        if part.__module__.startswith("streamlineage.")
        for name, (meaning, *labels) in part.declared.items()
    ]
    yield _table(header, sorted([*declared, *_registered(registry_of([]))]))


def _registered(registry: CollectorRegistry) -> Iterator[list[str]]:
    # prometheus_client has no public way to tell the labels of a metric that has no sample yet.
    for collector in registry._collector_to_names:
        for family in collector.collect():
            if (name := family.name.removeprefix("streamlineage_")) != family.name:
                labels, meaning = getattr(collector, "_labelnames", ()), family.documentation
                for label in labels:
                    if values := dict.fromkeys(sample.labels[label] for sample in family.samples):
                        meaning += f" `{label}` is one of {', '.join(f'`{value}`' for value in values)}."
                yield [_with_labels(name + _SUFFIXES.get(family.type, ""), labels), family.type, meaning]


def _with_labels(name: str, labels: Sequence[str]) -> str:
    return f"`{name}{{{','.join(labels)}}}`" if labels else f"`{name}`"


def _paragraphs(text: str | None) -> Iterator[str]:
    for paragraph in inspect.cleandoc(text or "").split("\n\n"):
        yield f"```{paragraph[1:]}\n```" if paragraph.startswith("\b") else _escaped(paragraph)


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    cells = [[" ".join(_escaped(cell).replace("|", r"\|").split()) for cell in row] for row in rows]
    lines = [f"| {' | '.join(row)} |" for row in [header, *cells]]
    return "\n".join([lines[0], "|" + "---|" * len(header), *lines[1:]]) if cells else ""


def _escaped(text: str) -> str:
    """Escapes what Markdown would take for emphasis or HTML, outside code."""
    return re.sub(r"(`[^`]*`)|[*<]", lambda found: found[1] or "\\" + found[0], text)


if __name__ == "__main__":
    for page, content in pages().items():
        page.write_text(content)
