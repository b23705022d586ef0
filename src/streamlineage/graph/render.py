"""A traversal's results as records, a tree, or a diagram's source."""

from collections.abc import Iterator, Sequence
from typing import Any

from streamlineage.elements.parts import Node
from streamlineage.graph.results import ColumnRef, Reached

_DEEPEST_INDENT = 40
_MASKED = {True: "masked", False: "not masked", None: "masking unknown"}


def fields(by_column: bool) -> list[str]:
    """The keys of `as_record`, in order."""
    of_columns = ["column", "transformation", "masked", "may_be_affected"] if by_column else []
    return ["type", "namespace", "name", "depth", *of_columns, "confidence", "reason", "dropped", "through"]


def as_record(reached: Reached, by_column: bool) -> dict[str, Any]:
    record = {field: getattr(reached, field) for field in fields(by_column)}
    return record | {"through": reached.through and str(reached.through)}


def remarks(reached: Reached) -> list[str]:
    """What sets a result apart from a plain, observed one."""
    said = []
    if reached.may_be_affected:
        said += ["may be affected", *(["masked"] if reached.masked else [])]
    elif reached.transformation and reached.type == "dataset":
        said += [reached.transformation, _MASKED[reached.masked]]
    if reached.dropped:
        said.append(f"as it was until dropped at {reached.node.until[:19]}Z" if reached.node.until else "dropped")
    if reached.through:
        said.append(f"through the dropped {reached.through}")
    if reached.confidence != "observed":
        said.append(reached.reason if reached.confidence == "declared" else f"{reached.confidence}: {reached.reason}")
    return said


def tree(start: ColumnRef, results: Sequence[Reached]) -> Iterator[str]:
    """Each result once, under the nearest that leads to it. Deep lines give their depth, and indent no further."""
    shown = _shown(results)
    places = {(each.node, each.column) for each in shown}
    children: dict[ColumnRef, list[Reached]] = {}
    for each in shown:
        children.setdefault(each.parents[0] if each.parents[0] in places else start, []).append(each)
    yield _label(start)
    pending = [(each, "", number == 0) for number, each in enumerate(reversed(children.get(start, [])))]
    while pending:
        each, indent, last = pending.pop()
        place, too_deep = (each.node, each.column), len(indent) >= 3 * _DEEPEST_INDENT
        said = [*_via(each), *remarks(each), *([f"depth {each.depth}"] if too_deep else [])]
        yield f"{indent}{'└─' if last else '├─'} {_label(place)}{_aside(said)}"
        inner = indent if too_deep else indent + ("   " if last else "│  ")
        pending += [(child, inner, number == 0) for number, child in enumerate(reversed(children.get(place, [])))]


def chain(start: Node, steps: Sequence[Reached]) -> Iterator[str]:
    """Yields the lines of a path, which unlike a tree may hold a job twice."""
    yield _label((start, None))
    for each in steps:
        yield f"→ {_label((each.node, None))}{_aside(remarks(each))}"


def mermaid(start: ColumnRef, results: Sequence[Reached], downstream: bool) -> Iterator[str]:
    boxes, arrows = _diagram(start, results, downstream)
    yield "flowchart LR"
    for number, (node, lines) in enumerate(boxes):
        text = "<br>".join("".join(map(_mermaid_character, line)) for line in lines)
        yield f'  n{number}(["{text}"])' if node.type == "job" else f'  n{number}["{text}"]'
    for source, target in arrows:
        yield f"  n{source} --> n{target}"


def dot(start: ColumnRef, results: Sequence[Reached], downstream: bool) -> Iterator[str]:
    boxes, arrows = _diagram(start, results, downstream)
    yield "digraph lineage {"
    yield "  rankdir=LR;"
    for number, (node, lines) in enumerate(boxes):
        text = "\\n".join(line.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") for line in lines)
        yield f'  n{number} [label="{text}", shape={"ellipse" if node.type == "job" else "box"}];'
    for source, target in arrows:
        yield f"  n{source} -> n{target};"
    yield "}"


def _diagram(
    start: ColumnRef, results: Sequence[Reached], downstream: bool
) -> tuple[list[tuple[Node, list[str]]], list[tuple[int, int]]]:
    """Returns a diagram's boxes, and its arrows in the way that data flows.

    Arrows know boxes by number, so that no name is ever read as syntax.
    """
    shown = _shown(results)
    numbers = {(each.node, each.column): number for number, each in enumerate(shown, 1)}
    labels = [(start, []), *(((each.node, each.column), [*_via(each), *remarks(each)]) for each in shown)]
    boxes = [(place[0], [_visible(line) for line in (_name(place), *said)]) for place, said in labels]
    pairs = [(numbers.get(parent, 0), number) for number, each in enumerate(shown, 1) for parent in each.parents]
    return boxes, [pair if downstream else (pair[1], pair[0]) for pair in dict.fromkeys(pairs)]


def _shown(results: Sequence[Reached]) -> list[Reached]:
    """Returns the results that get a line. A job gets none if it is named on a column that it leads to."""
    named = {each.edge.job for each in results if _via(each)}
    return [each for each in results if each.node not in named]


def _via(reached: Reached) -> list[str]:
    return [f"job {reached.edge.job}"] if reached.transformation and reached.type == "dataset" else []


def _aside(said: Sequence[str]) -> str:
    return f"  ({'; '.join(said)})" if said else ""


def _name(place: ColumnRef) -> str:
    return str(place[0]) if place[1] is None else f"{place[0]} [{place[1]}]"


def _label(place: ColumnRef) -> str:
    return f"job {_name(place)}" if place[0].type == "job" else _name(place)


def _visible(text: str) -> str:
    return "".join(each if each.isprintable() else each.encode("unicode_escape").decode() for each in text)


def _mermaid_character(character: str) -> str:
    return character if character.isalnum() or character in " ._-/,*" else f"#{ord(character)};"
