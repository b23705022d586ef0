"""From what a person types to one node."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from difflib import get_close_matches
from heapq import nsmallest
from itertools import islice
from unicodedata import normalize

from streamlineage.elements.parts import Node, NodeType
from streamlineage.errors import StreamlineageError
from streamlineage.graph.identity import Identity
from streamlineage.reading.naming.names import GENERATION, Names, NameSettings
from streamlineage.readmodel.folding import folded
from streamlineage.readmodel.search_index import Term
from streamlineage.rules.events.columns import WHOLE_DATASET
from streamlineage.rules.limits import NAME_CHARACTERS, TooLargeError

_MOST_NAMED = 10
_MOST_COMPARED = 2000
_MOST_SLASHES = 8
_FEW_NODES = 512
_MOST_ALIKE = 100


class _NameError(StreamlineageError, LookupError):
    def __init__(self, message: str, candidates: Sequence[Node] = ()) -> None:
        super().__init__(message)
        self.candidates = list(candidates)


class UnknownNameError(_NameError):
    """Nothing has that name. `candidates` holds the nodes with similar names."""


class AmbiguousNameError(_NameError):
    """Several datasets or jobs have that name. `candidates` holds them."""


def meanings(
    identity: Identity, name: str, namespace: str | None, type: NodeType | None, rules: NameSettings
) -> list[Node]:
    """The nodes that a typed name may mean. A name as it stands wins over what `rules` make of it."""
    types: tuple[NodeType, ...] = (type,) if type else ("dataset", "job")

    def known(names: Iterable[Node]) -> list[Node]:
        return sorted({identity.resolve(each) for each in names if each.type in types and identity.knows(each)})

    if len(name) > 2 * NAME_CHARACTERS + 1:
        return []
    halves = [(name[:at], name[at + 1 :]) for at, letter in enumerate(name) if letter == "/"]
    as_typed = [*identity.reader.named(name), *(Node(kind, *half) for kind in types for half in halves)]
    if found := known(each for each in as_typed if namespace in (None, each.namespace)):
        return found
    if namespace is not None:
        readings = [(namespace, name), *(half for half in halves if half[0] == namespace)]
    else:
        # A bare name is tried in every namespace, and no store should take an address for a table of its own.
        readings = [half for half in halves[:_MOST_SLASHES] if half[1]]
        readings += [] if "://" in name else [(space, name) for space in identity.reader.namespaces()]
    return next(filter(None, (known(_respelled(names, types, readings)) for names in _each_generation(rules))), [])


def find(identity: Identity, name: str, namespace: str | None, type: NodeType | None, rules: NameSettings) -> Node:
    """The one node that a typed name means. Raises AmbiguousNameError or UnknownNameError."""
    # One system spells an accented letter as one character, and another as two.
    forms = dict.fromkeys([name, normalize("NFC", name), normalize("NFD", name)])
    found = next(filter(None, (meanings(identity, form, namespace, type, rules) for form in forms)), [])
    if len(found) == 1:
        return found[0]
    if found:
        raise AmbiguousNameError(
            f"{name!r} is ambiguous: write it as NAMESPACE/NAME, or give its type. It could be {_listed(found)}", found
        )
    similar = _similar(name, _alike(identity, name))
    where = "" if namespace is None else f" in the namespace {namespace!r}"
    hint = f": did you mean {_listed(similar)}?" if similar else ""
    raise UnknownNameError(f"there is no {type or 'dataset or job'} {name!r}{where}{hint}", similar)


def known_namespace(identity: Identity, typed: str, rules: NameSettings) -> str:
    """The graph's spelling of a namespace. One that it has under no spelling comes back as it was typed."""
    is_known = identity.reader.has_namespace
    if len(typed) > NAME_CHARACTERS or is_known(typed):
        return typed
    return next((each for names in _each_generation(rules) if is_known(each := names.namespace(typed))), typed)


def _each_generation(rules: NameSettings) -> Iterator[Names]:
    """The rules of each generation, since records do not say which named them. The oldest go first."""
    return (Names(rules.at_generation(generation)) for generation in range(1, GENERATION + 1))


def _respelled(names: Names, types: Sequence[NodeType], readings: Sequence[tuple[str, str]]) -> Iterator[Node]:
    for kind in types:
        for reading in readings:
            with suppress(TooLargeError):
                name = names.job(reading) if kind == "job" else names.dataset(reading)
                # Every store's root would answer to a bare `*` or `day=1`.
                if name and (name[1] != "/" or reading[1] == "/"):
                    yield Node(kind, *name)


def doubt_about_column(dataset: Node, column: str, known: Sequence[str]) -> str | None:
    """What to say if the dataset has known columns, and this is none of them."""
    if not known or column.casefold() in {WHOLE_DATASET, *map(str.casefold, known)}:
        return None
    listed = ", ".join(known[:30]) + (", ..." if known[30:] else "")
    return f"{dataset} has no known column {column!r}: it has {listed}"


def _alike(identity: Identity, name: str) -> set[Node]:
    """The names that a typo may have meant. In a large graph, those that share its longest start or end."""
    reader, wanted = identity.reader, folded(name)[:NAME_CHARACTERS]
    everything = (node for type in ("dataset", "job") for node in reader.nodes(type) if identity.knows(node))
    few = set(islice(everything, _FEW_NODES + 1))
    if len(few) <= _FEW_NODES or not reader.is_searchable():
        return few.union(everything)

    def holding(part: str, most: int) -> list[Node]:
        found = reader.candidates([Term(part, ("names",))])
        return list(islice((node for node in found if part in folded(str(node)) and identity.knows(node)), most))

    lengths = range(1, len(wanted) + 1)
    start = bisect_left(lengths, True, key=lambda length: not holding(wanted[:length], 1))
    end = bisect_left(lengths, True, key=lambda length: not holding(wanted[-length:], 1))
    return {
        node for part in (wanted[:start], wanted[len(wanted) - end :]) if part for node in holding(part, _MOST_ALIKE)
    }


def _similar(name: str, nodes: Iterable[Node]) -> list[Node]:
    wanted = folded(name)
    named = [(folded(node.name), node) for node in nodes]
    within = [(len(text), node) for text, node in named if wanted in text or wanted.endswith("/" + text)]
    if within:
        return [node for _, node in nsmallest(_MOST_NAMED, within)]
    # Comparing is slow, and a slip seldom spoils both ends of a name.
    alike = (entry for entry in named if entry[0][:2] == wanted[:2] or entry[0][-2:] == wanted[-2:])
    near = nsmallest(_MOST_COMPARED, alike, key=lambda entry: (abs(len(entry[0]) - len(wanted)), entry))
    close = get_close_matches(wanted, {text for text, _ in near}, 3)
    return [node for match in close for text, node in near if text == match]


def _listed(nodes: Sequence[Node]) -> str:
    more = f", and {len(nodes) - _MOST_NAMED:,} more" if len(nodes) > _MOST_NAMED else ""
    return ", ".join(f"{node.type} {node}" for node in nodes[:_MOST_NAMED]) + more
