"""Turns what Kafka and Connect show into findings. It does no I/O, and is handed the time."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from fnmatch import fnmatchcase
from typing import NamedTuple

from streamlineage.harvest.findings import EarlierRounds, Findings, FoundDataset, FoundJob, Roster, Unknown
from streamlineage.harvest.kafka import internal
from streamlineage.harvest.kafka.connect import lineage as connect
from streamlineage.harvest.kafka.connect.client import ListedConnector
from streamlineage.harvest.kafka.connect.flows import KafkaSide
from streamlineage.harvest.kafka.group_names import job_of_group
from streamlineage.harvest.kafka.survey import ConsumerGroup, Survey
from streamlineage.harvest.kafka.usage import Usage, usage_of
from streamlineage.harvest.round import merged_jobs
from streamlineage.reading.events import UNSEEN_WRITES
from streamlineage.reading.naming.names import Names
from streamlineage.records.decoded import Name
from streamlineage.records.times import MICROSECOND

KAFKA, CONNECT = "kafka", "connect"
"""The capture methods."""
_OF_SINK = "sink"
"""Stands for the namespace in the note of a connector's group, which is no job of its own."""

Recall = Callable[[str, str], EarlierRounds]
"""Returns what earlier rounds left for a method and a source."""


class Choice(NamedTuple):
    """Shell-style patterns that choose by whole names. With none to include, all are included."""

    include: Sequence[str] = ()
    exclude: Sequence[str] = ()

    def has(self, *names: str) -> bool:
        """Whether it has the thing that goes by these names."""
        included, excluded = (any(fnmatchcase(name, each) for name in names for each in side) for side in self)
        return (included or not self.include) and not excluded


@dataclass
class KafkaScope:
    """What a harvest of Kafka takes in, and how it names it."""

    namespace: str
    prefix: str
    """That of our own topics."""
    names: Names
    idle_after: timedelta
    topics: Choice = Choice()  # noqa: RUF009
    groups: Choice = Choice()  # noqa: RUF009

    @property
    def source(self) -> str:
        """Harvests of different parts of a cluster are different sources, or each would withdraw the other's."""
        return "/".join(
            filter(None, [self.namespace, *(",".join(sorted(each.include)) for each in (self.topics, self.groups))])
        )

    def job_namespace(self, scheme: str) -> str:
        return f"{scheme}://{self.namespace.rpartition('://')[2]}"

    def idle_since(self, now: int) -> int:
        return now - self.idle_after // MICROSECOND


class KafkaLineage:
    """One round's findings: those of the cluster, then those of each Connect cluster."""

    def __init__(
        self,
        scope: KafkaScope,
        survey: Survey,
        connectors: Mapping[str, list[ListedConnector]],
        recall: Recall,
        now: int,
    ) -> None:
        """`connectors` are by their Connect cluster's address, and `now` is from before they were asked for."""
        self._scope, self._survey, self._recall, self._now = scope, survey, recall, now
        self._connectors = connectors
        every = [connector for listed in connectors.values() for connector in listed]
        self._of_sinks = {connector.group for connector in every if connector.is_sink}
        self._of_streams = internal.streams_topics(survey.topics, survey.groups)
        self._groups: defaultdict[str, list[ConsumerGroup]] = defaultdict(list)
        for group in survey.groups:
            if group.id in self._of_sinks:
                self._groups[group.id].append(group)
            elif (job := job_of_group(group.id)) and scope.groups.has(job, group.id):
                self._groups[job].append(group)
        self._namespace = scope.job_namespace("kafka-groups")
        self._usages = self._find_usages()
        unread = internal.probably_internal(survey.topics).union(*map(connect.workings_of, every))
        unread.difference_update(*(usage.topics for usage in self._usages.values()))
        self._hidden = {*self._of_streams, *internal.our_topics(scope.prefix, survey.topics), *unread}

    def findings(self) -> list[Findings]:
        return [self._cluster_findings(), *(self._connect_findings(*each) for each in self._connectors.items())]

    def _is_shown(self, topic: str) -> bool:
        return topic not in self._hidden and not internal.is_internal(topic) and self._scope.topics.has(topic)

    def _find_usages(self) -> dict[str, Usage]:
        (notes, is_first), idle_since = self._recall(KAFKA, self._scope.source), self._scope.idle_since(self._now)
        usages = {}
        for job, groups in self._groups.items():
            note = notes.get(self._note_key(job)) or notes.get((self._namespace, job))
            was_sink = any((_OF_SINK, each.id) in notes for each in groups) or (
                self._connectors and job.startswith("connect-")
            )
            if was_sink and not note and job not in self._of_sinks:
                # Its connector was deleted, and Kafka keeps the offsets for a week more.
                left = [replace(each, abandoned=set(each.offsets)) for each in groups]
                usages[job] = usage_of(left, None, True, self._now, idle_since)
            else:
                usages[job] = usage_of(groups, note, is_first, self._now, idle_since)
        return usages

    def _note_key(self, job: str) -> Name:
        return _OF_SINK if job in self._of_sinks else self._namespace, job

    def _cluster_findings(self) -> Findings:
        scope, applications = self._scope, set(self._of_streams.values())
        notes = {self._note_key(job): usage.note for job, usage in self._usages.items()}
        findings = Findings(KAFKA, scope.source, roster=self._roster(), notes=notes)
        for topic in filter(self._is_shown, self._survey.topics):
            findings.datasets[scope.namespace, topic] = FoundDataset("TOPIC")
        for job, usage in self._usages.items():
            topics = set(filter(self._is_shown, usage.topics & self._survey.topics))
            if topics and job not in self._of_sinks:
                is_streams = any(group.id in applications for group in self._groups[job])
                findings.jobs[self._namespace, job] = FoundJob(
                    {(scope.namespace, topic) for topic in topics},
                    type="STREAMS_APPLICATION" if is_streams else "CONSUMER_GROUP",
                    integration="KAFKA_STREAMS" if is_streams else "KAFKA",
                    is_streaming=True,
                    gaps=[UNSEEN_WRITES],
                    seen_reading={(scope.namespace, topic) for topic in topics & usage.moved},
                )
        return findings

    def _connect_findings(self, address: str, connectors: list[ListedConnector]) -> Findings:
        scope, remembered = self._scope, self._recall(CONNECT, address)
        addresses = {*self._survey.addresses, *scope.namespace.rpartition("://")[2].split(",")}
        kafka, notes = KafkaSide(scope.namespace, addresses, self._survey.topics), {}
        findings = Findings(CONNECT, address, roster=self._roster())
        for connector in (each for each in connectors if each.kind not in connect.BOOKKEEPERS):
            key = address, connector.name
            usage = self._usages.get(connector.group) if connector.is_sink else None
            job, notes[key] = connect.connector_job(connector, kafka, self._is_shown, usage, remembered.notes.get(key))
            name = connect.job_name(connector, scope.job_namespace("kafka-connect"))
            findings.jobs[name] = merged_jobs(findings.jobs[name], job) if name in findings.jobs else job
            findings.unknown += [
                Unknown(connector.name, gap) for gap in (*(job.gaps or ()), *self._other_name(connector, kafka))
            ]
        findings.notes = notes
        return findings

    def _other_name(self, connector: ListedConnector, kafka: KafkaSide) -> list[str]:
        """Warns if a connector's own events give the cluster another name, which would show each topic twice."""
        servers = connector.config.get("openlineage.integration.dataset.kafka.bootstrap.servers")
        if not (connect.emits_events(connector) and servers and kafka.at(servers)):
            return []
        theirs, ours = (self._scope.names.namespace(each) for each in (f"kafka://{servers}", kafka.namespace))
        return (
            []
            if theirs == ours
            else [f"its own events call the cluster {theirs}: give that as --namespace, or an alias"]
        )

    def _roster(self) -> Roster:
        """A job that is gone loses what was seen of it too. Kafka lists all or fails, so many may go at once."""
        return Roster(self._now - 1, self._scope.namespace, set(), allows_many=True)
