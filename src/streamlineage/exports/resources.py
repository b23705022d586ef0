"""RDF resources as plain values, and the IRIs that name them. Only `rdf.py` needs rdflib."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import quote

from streamlineage.elements.parts import Node
from streamlineage.errors import StreamlineageError

DEFAULT_BASE = "urn:streamlineage:"
PREFIXES = {
    "adms": "http://www.w3.org/ns/adms#",
    "dcat": "http://www.w3.org/ns/dcat#",
    "dcterms": "http://purl.org/dc/terms/",
    "foaf": "http://xmlns.com/foaf/0.1/",
    "prov": "http://www.w3.org/ns/prov#",
    "rdf": "http://www.w3.org/1999/02/22-rdf-syntax-ns#",
    "rdfs": "http://www.w3.org/2000/01/rdf-schema#",
    "skos": "http://www.w3.org/2004/02/skos/core#",
    "sl": "urn:streamlineage:terms#",
    "vcard": "http://www.w3.org/2006/vcard/ns#",
    "xsd": "http://www.w3.org/2001/XMLSchema#",
}
_PLAIN = r"[A-Za-z0-9._~!$&'()*+,;=-]|%[0-9A-Fa-f]{2}"
_AUTHORITY = rf"//(?:(?:{_PLAIN}|:)*@)?(?:\[[0-9A-Fa-f:.]+\]|(?:{_PLAIN})*)(?::[0-9]*)?(?![^/?#])"
_REST = rf"(?:{_PLAIN}|[:@/?])*"
_URI = re.compile(rf"[A-Za-z][A-Za-z0-9+.-]*:(?:{_AUTHORITY}|(?!//)){_REST}(?:#{_REST})?")
"""Matches a URI by RFC 3986. `urlsplit` would pass a list of brokers, or a space, which a strict RDF parser refuses."""
_LONGEST_BASE = 200


class Iri(str):
    """A string that refers to a resource. Any other string is text."""


class TimeLiteral(str):
    """A string that is a time, spelled as records spell it."""


class Resource(NamedTuple):
    """All that an export says of one IRI. Types and properties are written `prefix:term`."""

    iri: Iri
    types: tuple[str, ...]
    properties: dict[str, str | Iterable[str] | None]


def is_uri(text: str) -> bool:
    return bool(_URI.fullmatch(text))


def time_of(text: str | None) -> TimeLiteral | None:
    return TimeLiteral(text) if text else None


class Iris:
    """Makes IRIs from the base, a kind, and the parts of a name, each percent-encoded whole.

    So no two names share one.
    """

    def __init__(self, base: str = DEFAULT_BASE) -> None:
        self.base = base if base.endswith(("/", "#", ":")) else base + "/"
        # JSON-LD would take a base such as `prov:` for its prefix.
        if len(base) > _LONGEST_BASE or not is_uri(self.named("catalog")) or base.partition(":")[0] in PREFIXES:
            raise StreamlineageError(
                f"{base[:_LONGEST_BASE]!r} is no base IRI: give an absolute one of up to {_LONGEST_BASE} ASCII "
                "characters with no spaces, such as https://data.example.com/lineage/"
            )

    def of(self, node: Node, *more: str) -> Iri:
        """Returns the IRI of a dataset or a job, or of something that belongs to it."""
        return self.named(node.type, node.namespace, node.name, *(("until", node.until) if node.until else ()), *more)

    def named(self, *parts: str) -> Iri:
        return Iri(self.base + "/".join(map(_segment, parts)))


@lru_cache(maxsize=4096)
def _segment(text: str) -> str:
    # A parser would resolve `.` and `..` away.
    return "%2E" * len(text) if text in (".", "..") else quote(text, safe="")
