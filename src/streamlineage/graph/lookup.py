"""From what a person types to one node."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from difflib import get_close_matches
from heapq import nsmallest

from streamlineage.errors import StreamlineageError
from streamlineage.graph.identity import Identity
from streamlineage.graph.parts import Node, NodeType
from streamlineage.graph.store import Store
from streamlineage.reading.naming.names import GENERATION, Names, NameSettings
from streamlineage.rules.events.columns import WHOLE_DATASET
from streamlineage.rules.limits import NAME_CHARACTERS, TooLargeError

_MOST_NAMED = 10
_MOST_COMPARED = 2000
_MOST_SLASHES = 8


class _NameError(StreamlineageError, LookupError):
    def __init__(self, message: str, candidates: Sequence[Node] = ()) -> None:
        super().__init__(message)
        self.candidates = list(candidates)


class UnknownNameError(_NameError):
    """Nothing has that name. `candidates` holds the nodes with similar names."""


class AmbiguousNameError(_NameError):
    """Several datasets or jobs have that name. `candidates` holds them."""


def find(
    store: Store,
    identity: Identity,
    name: str,
    namespace: str | None,
    type: NodeType | None,
    alike: Callable[[str], Iterable[Node]],
    rules: NameSettings,
) -> Node:
    """A name as it stands wins over what `rules` make of it. `alike` gives the names to suggest from."""
    types: tuple[NodeType, ...] = (type,) if type else ("dataset", "job")
    spaces = store.namespaces if namespace is None else [namespace]
    readings = [(space, name) for space in spaces]
    readings += [(space, name[len(space) + 1 :]) for space in spaces if name.startswith(space + "/")]

    def known(names: Iterable[Node]) -> list[Node]:
        return sorted({identity.resolve(each) for each in names if each in store or each in identity})

    found = known(Node(kind, *reading) for kind in types for reading in readings)
    if namespace is None:
        # A bare name is tried in every namespace, and no store should take an address for a table of its own.
        readings = _halves(name) + ([] if "://" in name else readings)
    for names in () if found else _each_generation(rules):
        if found := known(_respelled(names, types, readings)):
            break
    if len(found) == 1:
        return found[0]
    if found:
        raise AmbiguousNameError(
            f"{name!r} is ambiguous: write it as NAMESPACE/NAME, or give its type. It could be {_listed(found)}", found
        )
    similar = _similar(name, alike(name))
    where = "" if namespace is None else f" in the namespace {namespace!r}"
    hint = f": did you mean {_listed(similar)}?" if similar else ""
    raise UnknownNameError(f"there is no {' or '.join(types)} {name!r}{where}{hint}", similar)


def known_namespace(typed: str, known: Collection[str], rules: NameSettings) -> str:
    """The graph's spelling of a namespace. One that it has under no spelling comes back as it was typed."""
    if typed in known or len(typed) > NAME_CHARACTERS:
        return typed
    return next((each for names in _each_generation(rules) if (each := names.namespace(typed)) in known), typed)


def _each_generation(rules: NameSettings) -> Iterator[Names]:
    """Records do not say which generation named them. The oldest rules change a name least, so they go first."""
    return (Names(rules.at_generation(generation)) for generation in range(1, GENERATION + 1))


def _halves(typed: str) -> list[tuple[str, str]]:
    """Each way to read it as `namespace/name`."""
    slashes = [at for at, letter in enumerate(typed) if letter == "/"][:_MOST_SLASHES]
    return [(typed[:at], typed[at + 1 :]) for at in slashes if typed[at + 1 :]]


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


def _similar(name: str, nodes: Iterable[Node]) -> list[Node]:
    wanted = name.casefold()
    folded = [(node.name.casefold(), node) for node in nodes]
    within = [(len(text), node) for text, node in folded if wanted in text or wanted.endswith("/" + text)]
    if within:
        return [node for _, node in nsmallest(_MOST_NAMED, within)]
    # Comparing is slow, and a slip seldom spoils both ends of a name.
    alike = (entry for entry in folded if entry[0][:2] == wanted[:2] or entry[0][-2:] == wanted[-2:])
    near = nsmallest(_MOST_COMPARED, alike, key=lambda entry: (abs(len(entry[0]) - len(wanted)), entry))
    close = get_close_matches(wanted, {text for text, _ in near}, 3)
    return [node for match in close for text, node in near if text == match]


def _listed(nodes: Sequence[Node]) -> str:
    more = f", and {len(nodes) - _MOST_NAMED:,} more" if len(nodes) > _MOST_NAMED else ""
    return ", ".join(f"{node.type} {node}" for node in nodes[:_MOST_NAMED]) + more
