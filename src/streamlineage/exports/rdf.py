"""Resources as Turtle or JSON-LD. rdflib takes a few hundred at a time, so memory does not grow with the export."""

from collections.abc import Iterable, Iterator
from functools import cache
from io import BytesIO
from itertools import islice

import orjson
from rdflib import RDF, XSD, Graph, Literal, URIRef
from rdflib.plugins.serializers.jsonld import Converter
from rdflib.plugins.serializers.turtle import TurtleSerializer
from rdflib.plugins.shared.jsonld.context import Context
from rdflib.term import IdentifiedNode, Node

from streamlineage.exports.resources import PREFIXES, Iri, Resource, TimeLiteral

_BATCH = 200
_TYPE, _TIME = RDF.type, XSD.dateTime
_SHORT: dict[Node, str] = {_TYPE: "a", _TIME: "xsd:dateTime"}
"""The vocabulary's terms that have been used, as they are written."""


def turtle(resources: Iterable[Resource]) -> Iterator[bytes]:
    yield "".join(f"@prefix {prefix}: <{iri}> .\n" for prefix, iri in PREFIXES.items()).encode()
    for batch in _batches(resources):
        written = BytesIO()
        _Turtle(_graph(batch), [URIRef(each.iri) for each in batch]).serialize(written)
        yield written.getvalue()[:-1]


def json_ld(resources: Iterable[Resource]) -> Iterator[bytes]:
    """Yields the resources as JSON-LD, one a line."""
    converter = Converter(Context(PREFIXES), use_native_types=False, use_rdf_type=False)
    yield b'{"@context":' + orjson.dumps(PREFIXES) + b',\n"@graph":['
    separator = b"\n"
    for batch in _batches(resources):
        graph = _graph(batch)
        nodes = (converter.process_subject(graph, URIRef(each.iri), {}) for each in batch)
        yield separator + b",\n".join(map(orjson.dumps, nodes))
        separator = b",\n"
    yield b"\n]}\n"


class _Turtle(TurtleSerializer):
    """Writes one batch in the order given, under prefixes that are already declared."""

    def __init__(self, graph: Graph, subjects: list[IdentifiedNode]) -> None:
        super().__init__(graph)
        self._order = subjects

    def preprocess(self) -> None:
        """Does nothing. rdflib would only look for prefixes and blank nodes, at a cost that grows with each new path in
        an IRI.
        """

    def orderSubjects(self) -> list[Node]:
        return list(self._order)

    def label(self, node: Node, position: int) -> str:
        if not isinstance(node, Literal):
            return _SHORT.get(node) or node.n3()
        # rdflib's form for text of several lines is not Turtle where the text ends in a backslash and a quote.
        # Every JSON string is a Turtle string.
        return orjson.dumps(str(node)).decode() + (f"^^{_SHORT[node.datatype]}" if node.datatype else "")


def _batches(resources: Iterable[Resource]) -> Iterator[list[Resource]]:
    remaining = iter(resources)
    while batch := list(islice(remaining, _BATCH)):
        yield batch


def _graph(resources: list[Resource]) -> Graph:
    # This store gives triples back in the order in which they came, and the default one in that of their hashes.
    graph = Graph("SimpleMemory", bind_namespaces="none")
    for iri, types, properties in resources:
        subject = URIRef(iri)
        for name in types:
            graph.add((subject, _TYPE, _term(name)))
        for name, values in properties.items():
            for value in [values] if isinstance(values, str) else values or ():
                graph.add((subject, _term(name), _value(value)))
    return graph


@cache
def _term(name: str) -> URIRef:
    prefix, _, term = name.partition(":")
    _SHORT[iri := URIRef(PREFIXES[prefix] + term)] = name
    return iri


def _value(value: str) -> Node:
    if isinstance(value, Iri):
        return URIRef(value)
    return Literal(str(value), datatype=_TIME, normalize=False) if isinstance(value, TimeLiteral) else Literal(value)
