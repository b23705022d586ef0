"""Which exports there are, in which syntaxes, and how large they may be."""

from collections.abc import Iterator
from typing import Literal

from streamlineage.errors import MissingExtraError, StreamlineageError
from streamlineage.exports import dcat, openlineage, prov
from streamlineage.exports.inventory import Inventory
from streamlineage.exports.resources import DEFAULT_BASE, Iris
from streamlineage.reading.naming.names import Names, NameSettings

Standard = Literal["prov", "dcat", "openlineage"]
Syntax = Literal["turtle", "jsonld", "jsonl"]

MOST_DERIVATIONS = 10_000_000


class ExportTooLargeError(StreamlineageError):
    """The graph is past an export's limit. It is raised before anything is written."""


class ExportRequest:
    """One export's standard and syntax.

    Making it checks the request, so that a slip is found before a large graph is read.
    """

    def __init__(self, standard: Standard, syntax: Syntax | None = None, base: str = DEFAULT_BASE) -> None:
        syntaxes: tuple[Syntax, ...] = ("jsonl",) if standard == "openlineage" else ("turtle", "jsonld")
        self.standard, self.syntax, self._iris = standard, syntax or syntaxes[0], Iris(base)
        if self.syntax not in syntaxes:
            raise StreamlineageError(f"{standard} is written as {' or '.join(syntaxes)}, not as {syntax}")
        if standard != "openlineage":
            try:
                from streamlineage.exports import rdf
            except ImportError:
                raise MissingExtraError(f"the {standard} export", "rdf") from None
            self._serialise = rdf.turtle if self.syntax == "turtle" else rdf.json_ld

    def write(self, inventory: Inventory, names: NameSettings, most: int = MOST_DERIVATIONS) -> Iterator[bytes]:
        """Returns the export in pieces, each made when it is taken.

        Past `most` derivations it raises ExportTooLargeError at once.
        """
        if self.standard == "openlineage":
            return openlineage.lines(inventory, Names(names))
        if (found := inventory.derivations()) > most:
            widest = max(inventory.jobs.values(), key=lambda job: len(job.into) * len(job.out))
            raise ExportTooLargeError(
                f"{found:,} pairs of an input and an output are past the limit of {most:,}; the widest job is "
                f"{widest.node}, which reads {len(widest.into):,} datasets and writes {len(widest.out):,}. "
                "The openlineage export lists no pairs"
            )
        return self._serialise((prov if self.standard == "prov" else dcat).resources(inventory, self._iris))
