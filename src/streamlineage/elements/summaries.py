"""One write's column lineage in the short form that walks use. A walk decodes only the columns that it follows."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, Self

from msgspec import Raw, Struct
from msgspec.msgpack import Decoder

from streamlineage.elements.parts import Node, SourcesByColumn
from streamlineage.elements.qualities import Qualities
from streamlineage.rules.storage.entries import encode

ColumnLink = tuple[int, str, Qualities]
"""An input dataset, the column at the other end, and how the value travels."""
LinksByColumn = Mapping[str, Sequence[ColumnLink]]

decode_summary = Decoder(tuple[list[int], dict[str, Raw], dict[str, Raw]]).decode
"""Gives a ColumnSummary's `inputs` as ids, its `sources` and its `uses`."""
decode_links = Decoder(list[ColumnLink]).decode


class ColumnSummary(Struct, gc=False):
    inputs: list[Node]
    """A link names one by its place here."""
    sources: Mapping[str, Any]
    """By output column, in order: the input columns that it is made from."""
    uses: Mapping[str, Any]
    """By the name of an input column: the output columns that are made from one."""
    links: Callable[[Any], Sequence[ColumnLink]] = tuple
    """Decodes a value of `sources` or `uses`."""

    @classmethod
    def of(cls, lineage: SourcesByColumn) -> Self:
        named = {
            output: [(each.dataset, each.column, each.qualities) for each in given] for output, given in lineage.items()
        }
        return cls(*_numbered(named))

    def links_from(self, columns: Iterable[str] | None) -> list[ColumnLink]:
        """The `uses` of input columns with these names, or of all."""
        found: list[ColumnLink] = []
        for column in columns or sorted(self.uses):
            if column in self.uses:
                found += self.links(self.uses[column])
        return found


def encode_summary(sources: LinksByColumn) -> bytes:
    """Takes links that name their datasets by id."""
    return encode(_numbered(sources))


def sources_in(encoded: bytes) -> LinksByColumn:
    """The reverse of `encode_summary`."""
    ids, sources, _ = decode_summary(encoded)
    return {
        output: [(ids[place], column, qualities) for place, column, qualities in decode_links(links)]
        for output, links in sources.items()
    }


def _numbered(
    named: Mapping[str, Sequence[tuple[Any, str, Qualities]]],
) -> tuple[list[Any], LinksByColumn, LinksByColumn]:
    places: dict[Any, int] = {}
    sources: dict[str, list[ColumnLink]] = {}
    uses: dict[str, list[ColumnLink]] = {}
    for output in sorted(named):
        links = sources[output] = []
        for dataset, column, qualities in named[output]:
            links.append((place := places.setdefault(dataset, len(places)), column, qualities))
            uses.setdefault(column, []).append((place, output, qualities))
    return list(places), sources, uses
