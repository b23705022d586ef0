"""The answer of `check` for people: in a terminal, and as Markdown for a pull request."""

import re
from collections import Counter
from collections.abc import Callable, Iterator

import click

from streamlineage.cli.browse import ago, owners
from streamlineage.cli.decisions import blind_spot_lines
from streamlineage.cli.output import counted, print_table, printable
from streamlineage.cli.views import named
from streamlineage.decisions.check.results import BranchChange, CheckSubject, Dependant
from streamlineage.decisions.results import Answer

MOST_CHARACTERS = 60_000
"""GitHub refuses a comment of more than 65,536."""
_MOST_DEPENDANTS = 20
_LONGEST_NAME = 300
_ALL_IN_JSON = "--format json has them"

_CheckAnswer = Answer[CheckSubject, BranchChange]


def print_report(answer: _CheckAnswer) -> None:
    for row in answer["rows"]:
        click.secho(printable(_sentence(row, str)), bold=True)
        if row["dependants"]:
            cells = ([_effect(d), d["type"], named(d), owners(d), ago(d["last_used"])] for d in row["dependants"])
            print_table(["effect", "type", "name", "owners", "last used"], cells, indent="  ")
        if row["more_dependants"]:
            click.echo(f"  and {row['more_dependants']:,} more")
        click.echo()
    click.echo(f"{_verdict(answer)}. {_summary(answer)}")
    for line in ("", "Blind spots", *blind_spot_lines(answer["blind_spots"])) if answer["blind_spots"] else ():
        click.echo(printable(line))


def markdown(answer: _CheckAnswer) -> str:
    """Every name is in a code span or block, where nothing becomes a link, a mention or HTML."""
    lines = [f"### Lineage check: {_verdict(answer).lower()}", "", _summary(answer), ""]
    ending = _blind_spots(answer)
    room = MOST_CHARACTERS - sum(len(line) + 1 for line in lines + ending)
    for number, row in enumerate(answer["rows"]):
        item = "\n".join(_item(row))
        if (room := room - len(item) - 1) < 0:
            lines.append(f"- and {counted(len(answer['rows']) - number, 'more change')}: {_ALL_IN_JSON}")
            break
        lines.append(item)
    return "\n".join([*lines, *[""] * bool(answer["rows"]), *ending]).rstrip()


def _item(row: BranchChange) -> Iterator[str]:
    yield f"- {_sentence(row, _code)}"
    for each in row["dependants"][:_MOST_DEPENDANTS]:
        effect = f"**{_effect(each)}**" if each["certainty"] == "certain" else _effect(each)
        owned_by = f"owned by {', '.join(map(_code, each['owners'][:3]))}" if each["owners"] else "no owner is known"
        yield f"  - {effect}: {each['type']} {_code(named(each))}, {owned_by}"
    if more := len(row["dependants"][_MOST_DEPENDANTS:]) + row["more_dependants"]:
        yield f"  - and {more:,} more: {_ALL_IN_JSON}"


def _blind_spots(answer: _CheckAnswer) -> list[str]:
    if not (spots := answer["blind_spots"]):
        return []
    text = "\n".join(printable(line)[:_LONGEST_NAME] for line in blind_spot_lines(spots))[: MOST_CHARACTERS // 3]
    fence = _backticks(text, 3)
    return [
        f"<details><summary>{counted(len(spots), 'blind spot')}</summary>",
        "",
        fence,
        text,
        fence,
        "",
        "</details>",
    ]


def _code(name: str) -> str:
    text = printable(name)
    text = text if len(text) <= _LONGEST_NAME else text[:_LONGEST_NAME] + "..."
    fence, space = _backticks(text, 1), " " * ("`" in text or not text)
    return f"{fence}{space}{text}{space}{fence}"


def _backticks(text: str, least: int) -> str:
    """Returns more of them than the text has in a row."""
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _sentence(row: BranchChange, shown: Callable[[str], str]) -> str:
    table, kind = shown(named(row)), row["kind"]
    before, after = shown(row["before"] or ""), shown(row["after"] or "")
    what = f"The column {shown(row['column'])} of {table}" if row["column"] is not None else f"The table {table}"
    if kind == "classified_flow":
        sources = (
            f"{shown(each['column'])} of {shown(named(each))} ({', '.join(map(shown, each['labels']))}), "
            + ("masked" if each["masked"] else "not masked")
            for each in row["sources"]
        )
        return f"{what} gets classified data: {'; '.join(sources)}."
    if kind == "cycle":
        return f"{what} comes to depend on itself, through {', '.join(shown(named(each)) for each in row['cycle'])}."
    if kind in ("changed_type", "widened_type"):
        start = f"from {before}" if row["before"] else "its type"
        change = f"{'changes' if kind == 'changed_type' else 'widens'} {start} to {after}"
    else:
        change = f"is renamed to {after}" if row["after"] else "is removed"
    return f"{what} {change}." + ("" if row["dependants"] else " Nothing is known to break.")


def _effect(dependant: Dependant) -> str:
    if dependant["certainty"] == "possible":
        return "may break"
    return "not adapted" if dependant["in_branch"] else "breaks"


def _verdict(answer: _CheckAnswer) -> str:
    breaking = Counter(row["breaks"] for row in answer["rows"])
    if count := breaking["certain"]:
        return f"{counted(count, 'change')} {'breaks' if count == 1 else 'break'} something"
    if count := breaking["possible"]:
        return f"{counted(count, 'change')} may break something"
    return "Nothing is known to break"


def _summary(answer: _CheckAnswer) -> str:
    tables, compared = answer["subject"]["tables"], answer["subject"]["compared"]
    said = f"Compared {compared:,} of {counted(tables, 'table')} with the graph."
    kinds = Counter[str](row["kind"] for row in answer["rows"])
    for kind, noun in ("classified_flow", "new classified column"), ("cycle", "new cycle"):
        said += f" Found {counted(kinds[kind], noun)}." if kinds[kind] else ""
    # A pull request shows the blind spots folded away.
    is_unread = any(spot["kind"] == "not_understood" for spot in answer["blind_spots"])
    return said + " Part of the branch could not be read." * is_unread
