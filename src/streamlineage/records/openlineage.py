"""The envelopes of the OpenLineage events and facets that harvests and exports write."""

from dataclasses import dataclass
from typing import Any

EventJson = dict[str, Any]
"""An OpenLineage event, as JSON."""
Facets = dict[str, Any]
"""Facets by name, or a part of one, as JSON."""
_SPEC = "https://openlineage.io/spec/2-0-2/OpenLineage.json#/$defs/"
_FACET_VERSIONS = {
    "ColumnLineage": "1-2-0",
    "DatasetType": "1-0-1",
    "Documentation": "1-1-0",
    "JobType": "2-0-4",
    "Ownership": "1-0-1",
    "Schema": "1-2-0",
    "SourceCodeLocation": "1-1-0",
    "Symlinks": "1-0-1",
    "Tags": "1-0-0",
}


@dataclass(frozen=True)
class Producer:
    """Builds events and facets under one producer's URI. In each method, `kind` is Job or Dataset."""

    uri: str

    def event(self, kind: str, /, **fields: Any) -> dict[str, Any]:
        return {"producer": self.uri, "schemaURL": f"{_SPEC}{kind}Event", **fields}

    def facet(self, facet: str, kind: str, /, **fields: Any) -> dict[str, Any]:
        schema = f"{facet}{kind}Facet"
        url = f"https://openlineage.io/spec/facets/{_FACET_VERSIONS[facet]}/{schema}.json#/$defs/{schema}"
        return {"_producer": self.uri, "_schemaURL": url, **fields}

    def custom_facet(self, kind: str, /, **fields: Any) -> dict[str, Any]:
        return {"_producer": self.uri, "_schemaURL": f"{_SPEC}{kind}Facet", **fields}


def given(**fields: Any) -> dict[str, Any]:
    """Returns the fields that have a value."""
    return {name: value for name, value in fields.items() if value}
