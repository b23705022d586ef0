"""Tables, JSON Lines and progress. Names are printed as text, whatever control characters they hold."""

import re
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from time import monotonic
from typing import Any

import click
import orjson
from rich.cells import cell_len

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")
_WIDEST_PADDING = 70


def printable(value: object) -> str:
    text = "" if value is None else str(value)
    return _CONTROL.sub(lambda found: found[0].encode("unicode_escape").decode(), text)


def print_json_lines(records: Iterable[Any]) -> None:
    sys.stdout.flush()
    sys.stdout.buffer.writelines(orjson.dumps(record, option=orjson.OPT_APPEND_NEWLINE) for record in records)
    sys.stdout.buffer.flush()


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], indent: str = "") -> None:
    """Prints a table. Nothing is cut or wrapped, so that a line can be searched and a name copied."""
    lines = [[title.upper() for title in header], *([printable(cell) for cell in row] for row in rows)]
    widths = [min(_WIDEST_PADDING, max(map(cell_len, column))) for column in zip(*lines, strict=True)]
    for number, line in enumerate(lines):
        text = "  ".join(cell + " " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True))
        click.secho(indent + text.rstrip(), bold=number == 0 or None)


def note(text: str) -> None:
    """Prints a remark on standard error, apart from the data on standard output."""
    click.echo(("\r\x1b[K" if sys.stderr.isatty() else "") + printable(text), err=True)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


@contextmanager
def progress(template: str) -> Iterator[Callable[[int], None]]:
    """Yields a function to call with a count. It is silent for short work, and sparing where there is no terminal."""
    terminal = sys.stderr.isatty()
    interval = 0.25 if terminal else 5.0
    due = monotonic() + max(1.0, interval)

    def show(count: int) -> None:
        nonlocal due
        if monotonic() >= due:
            due = monotonic() + interval
            text = template.format(f"{count:,}")
            click.echo(f"\r\x1b[K{text}" if terminal else text, err=True, nl=not terminal)

    try:
        yield show
    finally:
        if terminal:
            click.echo("\r\x1b[K", err=True, nl=False)


@contextmanager
def shown_progress() -> Iterator[Callable[[str, int], None]]:
    """Shows work of several steps. Yields a function to call with the step, and about how many records are left."""
    step = ""
    with progress("about {} records to go") as show:

        def show_step(doing: str, left: int) -> None:
            nonlocal step
            if doing != step and (not left or left > 10_000):
                note(f"{(step := doing)} ...")
            if left:
                show(left)

        yield show_step
