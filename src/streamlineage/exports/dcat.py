"""The graph's datasets as a DCAT 3 catalog. A dataset is the data, and each of its present names a distribution."""

import re
from collections.abc import Iterator
from urllib.parse import quote

from streamlineage.elements.parts import Node
from streamlineage.exports import prov
from streamlineage.exports.inventory import ExportedAsset, Inventory
from streamlineage.exports.resources import Iri, Iris, Resource, is_uri, time_of
from streamlineage.graph.descriptions import governance, newest_evidence, tags_of
from streamlineage.records.aliases import joined_names
from streamlineage.records.times import format_time

_PATHS = {"file", "hdfs", "dbfs", "s3", "gs", "abfs", "abfss", "wasb", "wasbs", "http", "https", "ftp", "sftp"}
"""The schemes under which a namespace and a name make one URL."""
_EMAIL = re.compile(r"[\w.+-]+@[\w-]+(?:\.[\w-]+)+")


def resources(inventory: Inventory, iris: Iris) -> Iterator[Resource]:
    return _DcatWriter(inventory, iris).resources()


class _DcatWriter:
    def __init__(self, inventory: Inventory, iris: Iris) -> None:
        self._inventory, self._iris = inventory, iris
        self._shared: dict[Iri, Resource] = {}
        """What many datasets refer to, which is described once, at the end."""

    def resources(self) -> Iterator[Resource]:
        inventory, iris = self._inventory, self._iris
        for dataset in inventory.datasets.values():
            entity, *invalidation = prov.entity(inventory, iris, dataset)
            # A dropped dataset is no longer on offer, but lineage still leads through it.
            yield from (entity, *invalidation) if dataset.is_dropped else self._dataset(dataset, entity)
        yield from (self._shared[iri] for iri in sorted(self._shared))
        glossary = iris.named("glossary")
        yield Resource(
            iris.named("catalog"),
            ("dcat:Catalog",),
            {
                "dcterms:title": "Data catalog",
                "dcterms:description": "The datasets that streamlineage knows, with their lineage.",
                "dcterms:modified": time_of(format_time(inventory.time) if inventory.time else None),
                "dcat:dataset": [iris.of(node) for node, each in inventory.datasets.items() if not each.is_dropped],
                "dcat:service": [iri for iri, each in self._shared.items() if "dcat:DataService" in each.types],
                "dcat:themeTaxonomy": glossary if glossary in self._shared else None,
            },
        )

    def _dataset(self, dataset: ExportedAsset, entity: Resource) -> Iterator[Resource]:
        node, iris, kept = dataset.node, self._iris, governance(dataset.records)
        roles = {(name, "owner") for name, _ in dataset.owners()} | {(name, "steward") for name in kept["stewards"]}
        attributions = [self._attribution(node, *each) for each in sorted(roles)]
        distributions = [self._distribution(node, name) for name in _present_names(dataset)]
        rights = iris.of(node, "access") if kept["access"] else None
        kind, contacts = dataset.first("type"), self._inventory.contacts(dataset) + kept["stewards"]
        properties = {
            "dcterms:title": node.name,
            "dcterms:identifier": str(node),
            "dcterms:type": kind and self._concept("type", kind),
            "dcterms:modified": time_of(newest_evidence(write for write in dataset.into if not write.superseded)),
            "dcterms:accessRights": rights,
            "dcat:keyword": [_keyword(tag["key"], tag["value"]) for tag in tags_of(dataset.records)],
            "dcat:theme": [self._theme(term) for term in kept["terms"]],
            "dcat:contactPoint": [self._contact(name) for name in contacts],
            "dcat:distribution": [each.iri for each in distributions],
            "prov:qualifiedAttribution": [each.iri for each in attributions],
            "adms:status": kept["status"] and self._concept("status", kept["status"]),
            "sl:statusNote": kept["status_note"],
        }
        yield Resource(entity.iri, ("dcat:Dataset", *entity.types), entity.properties | properties)
        yield from (*distributions, *attributions)
        if rights:
            yield Resource(rights, ("dcterms:RightsStatement",), {"rdfs:label": kept["access"]})

    def _distribution(self, dataset: Node, name: Node) -> Resource:
        endpoint = Iri(name.namespace) if "://" in name.namespace and is_uri(name.namespace) else None
        about = {"dcterms:title": name.namespace, "dcat:endpointURL": endpoint}
        service = self._share(self._iris.named("service", name.namespace), ("dcat:DataService",), about)
        return Resource(
            self._iris.of(dataset, "distribution", name.namespace, name.name),
            ("dcat:Distribution",),
            {"dcterms:title": name.name, "dcat:accessService": service, "dcat:accessURL": _url(name) or endpoint},
        )

    def _attribution(self, dataset: Node, name: str, role: str) -> Resource:
        agent = self._share(self._iris.named("agent", name), ("foaf:Agent", "prov:Agent"), {"foaf:name": name})
        properties = {"prov:agent": agent, "dcat:hadRole": self._concept("role", role, "dcat:Role")}
        return Resource(self._iris.of(dataset, role, name), ("prov:Attribution",), dict(properties))

    def _contact(self, name: str) -> Iri:
        # An owner is often written with its kind in front, as in `user:analyst@example.com`.
        address = _EMAIL.fullmatch(name.rpartition(":")[2])
        email = Iri("mailto:" + quote(address[0], safe="@+")) if address else None
        about = {"vcard:fn": name, "vcard:hasEmail": email}
        return self._share(self._iris.named("contact", name), ("vcard:Kind",), about)

    def _theme(self, term: str) -> Iri:
        glossary = self._share(self._iris.named("glossary"), ("skos:ConceptScheme",), {"dcterms:title": "Glossary"})
        about: dict[str, str | None] = {"skos:prefLabel": term, "skos:inScheme": glossary}
        return self._share(self._iris.named("glossary", term), ("skos:Concept",), about)

    def _concept(self, kind: str, label: str, *types: str) -> Iri:
        return self._share(self._iris.named(kind, label), ("skos:Concept", *types), {"skos:prefLabel": label})

    def _share(self, iri: Iri, types: tuple[str, ...], properties: dict[str, str | None]) -> Iri:
        self._shared.setdefault(iri, Resource(iri, types, dict(properties)))
        return iri


def _present_names(dataset: ExportedAsset) -> list[Node]:
    """Returns a dataset's own name and those that symlinks join to it. Nothing can be read under a former name."""
    own = dataset.node.namespace, dataset.node.name
    joined = joined_names(
        ((record["namespace"], record["name"]), (alias["namespace"], alias["name"]))
        for record in dataset.records
        for alias in record["aliases"]
        if not alias["renamed_at"]
    )
    former = {(record["namespace"], record["name"]) for record in dataset.records if record["lifecycle"] == "renamed"}
    others = {name for name in joined if joined[name] == joined.get(own)} - former - {own}
    return [Node("dataset", *name) for name in (own, *sorted(others))]


def _url(name: Node) -> Iri | None:
    scheme, has_host, _ = name.namespace.partition("://")
    if scheme not in _PATHS or not (has_host or name.name.startswith("/")):
        return None
    url = f"{name.namespace if has_host else scheme + '://'}/{quote(name.name.lstrip('/'), safe='/=')}"
    return Iri(url) if is_uri(url) else None


def _keyword(key: str, value: str) -> str:
    return key if value.casefold() in ("", "true") else f"{key}={value}"
