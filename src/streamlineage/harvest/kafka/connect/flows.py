"""What one connector moves from where to where, as the reader of its kind works that out."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from streamlineage.harvest.kafka.connect.client import ListedConnector
from streamlineage.harvest.kafka.connect.databases import HOSTS
from streamlineage.harvest.kafka.connect.routing import Routing
from streamlineage.reading.naming.addresses import usual_namespace
from streamlineage.records.decoded import Name

TOPIC = re.compile(r"[A-Za-z0-9._-]{1,249}")
UNKNOWN_KIND = "its kind of connector is not known, so its far end is unknown"
UNKNOWN_PLACE = "its configuration does not show its far end in a form that can be read, so that is unknown"
ROUTED_BY_CONTENT = "a transform chooses topics by a record's content, or by code or a pattern that cannot be followed"
OWN_CODE = "it has a transform that is not known, which is taken to rename no topic"
LISTED_ONLY = "its topics are those that Connect has seen it use, which may lack some and hold some that it has left"


@dataclass
class KafkaSide:
    """A Kafka cluster, as one end of a connector."""

    namespace: str
    addresses: Collection[str]
    """Its brokers and bootstrap addresses, each as HOST:PORT."""
    topics: Collection[str] | None
    """None if they are not known."""

    def at(self, servers: str) -> "KafkaSide | None":
        """Returns the cluster that a `bootstrap.servers` names, which may be this one, or None if it names none."""
        namespace = usual_namespace(f"kafka://{servers.replace(' ', '')}")
        if not HOSTS.fullmatch(hosts := namespace.removeprefix("kafka://")):
            return None
        return self if set(hosts.split(",")) & set(self.addresses) else KafkaSide(namespace, hosts.split(","), None)

    def may_have(self, topic: str | None) -> bool:
        return bool(topic) and (self.topics is None or topic in self.topics)


@dataclass
class ConnectorFlows:
    """One connector's lineage, while it is worked out."""

    connector: ListedConnector
    kafka: KafkaSide
    """The cluster that it reads or writes through Connect."""
    harvested: KafkaSide
    """The cluster of the harvest. It is the same, unless the connector overrides its brokers."""
    pairs: set[tuple[Name | None, Name | None]] = field(default_factory=set)
    """Each an input and the output that it feeds. None is an end that is not known."""
    is_paired: bool = True
    """False if any input may feed any output."""
    gaps: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        self.config = self.connector.config
        self.routing = Routing(self.config)
        self.listed = sorted(topic for topic in self.connector.topics if self.kafka.may_have(topic))
        """The topics that Connect has ever listed for it, and that exist."""
        if self.routing.has_own_code:
            self.gaps.add(OWN_CODE)

    def topic(self, name: str | None) -> Name | None:
        return (self.kafka.namespace, name) if name and TOPIC.fullmatch(name) else None

    def send(self, origin: Name | None, topic: str | None) -> None:
        """Notes that a source reads `origin` for a topic, which is named as it is before the transforms."""
        if (routed := self.routing.route(topic)) == "":
            self.pairs.add((origin, None))
            return
        self.pairs.add((origin, target := self.topic(routed)))
        if origin is None:
            self.gaps.add(UNKNOWN_PLACE)
        if target is None and self.is_paired:
            self.is_paired = False
            self.send_unknown(self.listed, *([] if self.routing.is_known else [ROUTED_BY_CONTENT]), LISTED_ONLY)

    def send_unknown(self, topics: Iterable[str], *gaps: str) -> None:
        """Notes that a source writes these topics, from origins that are not known."""
        self.pairs.update((None, self.topic(topic)) for topic in topics)
        self.gaps.update(gaps)
