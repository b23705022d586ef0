"""Every setting that is more than one command's own. `cli/options.py` fills them from flags, variables and a file."""

import re
from collections.abc import Mapping
from dataclasses import replace
from datetime import timedelta
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationInfo, field_validator

from streamlineage.access.config import Keys, OpenIdConnect, Roles, check_groups, check_keys
from streamlineage.durations import Duration
from streamlineage.kafka.cluster import Cluster
from streamlineage.notify.config import Rule, Webhook, WebhookName
from streamlineage.reading.engines.engine import EngineName
from streamlineage.reading.files.backups import BackupRules
from streamlineage.reading.naming.names import NameSettings, matches
from streamlineage.records.decoded import Name
from streamlineage.records.times import MICROSECOND

PositiveDuration = Annotated[Duration, Field(gt=timedelta(0))]

GRAPH_RULES = {"names", "default_namespace", "keep_edges_for", "corrections_off"}
_OURS = {
    "auto.offset.reset",
    "bootstrap.servers",
    "enable.auto.commit",
    "enable.idempotence",
    "group.id",
    "group.instance.id",
    "group.protocol",
    "isolation.level",
    "partition.assignment.strategy",
    "partitioner",
    "transactional.id",
}


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", use_attribute_docstrings=True, hide_input_in_errors=True)

    brokers: str = Field(default="localhost:9092", min_length=1)
    """Kafka's addresses, as HOST:PORT with commas between."""
    prefix: str = "lineage"
    """What the names of the topics and groups begin with. Two prefixes are two separate graphs."""
    kafka: dict[str, str] = Field(default={}, repr=False)
    """A librdkafka setting for every client, as NAME=VALUE. May be repeated."""
    schema_registry: str | None = None
    """The address of a Schema Registry, or several with commas between."""
    registry: dict[str, str] = Field(default={}, repr=False)
    """A setting of the Schema Registry's client, as NAME=VALUE, such as ssl.ca.location=ca.pem. May be repeated."""

    input_topic: tuple[str, ...] = ()
    """An existing topic of events to read too. It is never altered, and stays an input. May be repeated."""

    default_namespace: str = Field(default="default", min_length=1)
    """The namespace of a short event's bare names."""
    keep_edges_for: dict[str, Duration] = {}
    """Also keep the edges of runs this long before a job's newest: 2d, or PATTERN=2d. May be repeated."""
    names: NameSettings = NameSettings()
    """How jobs and datasets are spelled, as the table `[names]`."""
    corrections_off: tuple[EngineName, ...] = ()
    """The engines whose events are taken as they are. `queries` stands for other producers' child runs."""
    run_retention: PositiveDuration = timedelta(days=30)
    """How long a run is remembered after its last event."""
    run_timeout: PositiveDuration = timedelta(hours=24)
    """How long a run may be silent before it counts as never ended."""
    completeness_window: PositiveDuration = timedelta(days=7)
    """Completeness counts the runs that had an event within this time."""
    max_lag: PositiveDuration = timedelta(minutes=5)
    """How long an event may wait before the workers count as behind."""
    late_every: PositiveDuration = timedelta(minutes=1)
    """How often to look for late data."""

    state_dir: Path = Path(".streamlineage/state")
    """Where state is kept on disk. Each process needs its own."""
    cache_dir: Path | None = None
    """Where the commands keep their copy of the graph. By default, streamlineage in the user's cache folder."""
    value_format: Literal["json", "avro"] = "json"
    """How the values of output records are written. With a Schema Registry, avro unless given."""
    avro_schemas: Literal["auto", "first", "newest"] = "auto"
    """Which Avro schemas are written. `auto` keeps the first in a graph that the first release began."""
    commit_interval: Annotated[PositiveDuration, Field(le=timedelta(seconds=5))] = timedelta(seconds=0.1)
    """How often work is committed and becomes visible, at most 5s. A worker that is behind may take up to a second."""
    refresh_every: Duration = timedelta(0)
    """Of an edge's records that only cite a newer run, publish one in each period this long. 0s publishes all."""
    partitions: int | None = Field(default=None, ge=1)
    """Partitions of new topics, and so the most workers that can share the work. 4 unless given."""
    replication_factor: int | None = Field(default=None, ge=1)
    """Replicas of new topics. The number of brokers, up to 3, unless given. From 3 up, min.insync.replicas is 2."""
    input_retention: PositiveDuration = timedelta(days=30)
    """How long a new input or dead-letters topic keeps its records."""
    history_retention: PositiveDuration = timedelta(days=400)
    """How long a new changes topic keeps the graph's history."""

    settle: Duration = timedelta(minutes=15)
    """How long a change must last before anyone is notified of it."""
    webhooks: dict[WebhookName, Webhook] = {}
    """Where `notify` posts, as tables `[notify.webhooks.NAME]`."""
    rules: tuple[Rule, ...] = ()
    """What `notify` posts, as tables `[[notify.rules]]`."""

    roles: Roles = {}
    """What callers of `serve` may see and do, as tables `[roles.NAME]`."""
    keys: Keys = {}
    """The bearer keys that `serve` admits, as tables `[keys.NAME]`."""
    oidc: OpenIdConnect | None = None
    """An OpenID Connect provider whose people and programs may use `serve`."""

    @field_validator("oidc")
    @classmethod
    def _maps_to_roles(cls, oidc: OpenIdConnect | None, info: ValidationInfo) -> OpenIdConnect | None:
        if oidc:
            check_groups(oidc, info.data.get("roles", {}))
        return oidc

    @field_validator("keys")
    @classmethod
    def _have_roles(cls, keys: Keys, info: ValidationInfo) -> Keys:
        check_keys(keys, info.data.get("roles", {}))
        return keys

    @field_validator("rules")
    @classmethod
    def _go_to_webhooks(cls, rules: tuple[Rule, ...], info: ValidationInfo) -> tuple[Rule, ...]:
        for number, rule in enumerate(rules, 1):
            if unknown := [name for name in rule.to if name not in info.data.get("webhooks", {})]:
                known = ", ".join(info.data.get("webhooks", {})) or "there are none"
                # What stands there may be a URL.
                name = unknown[0] if re.fullmatch(r"[\w-]+", unknown[0]) else "an address"
                raise ValueError(f"rule {number} goes to {name}, which is not the name of a webhook ({known})")
        return rules

    @field_validator("prefix")
    @classmethod
    def _names_a_topic(cls, prefix: str) -> str:
        if not re.fullmatch(r"[A-Za-z0-9_][A-Za-z0-9._-]{0,79}", prefix):
            raise ValueError("use up to 80 letters, digits, dots, hyphens and underscores")
        return prefix

    @field_validator("input_topic", mode="before")
    @classmethod
    def _name_topics(cls, given: Any) -> Any:
        texts = [given] if isinstance(given, str) else given
        if not (isinstance(texts, list | tuple) and all(isinstance(text, str) for text in texts)):
            return given
        names = [name for text in texts for name in re.split(r"[,\s]+", text.strip())]
        if not all(re.fullmatch(r"[A-Za-z0-9._-]{1,249}", name) for name in names):
            raise ValueError("give a topic's whole name, of letters, digits, dots, hyphens and underscores")
        return names

    @field_validator("kafka", mode="before")
    @classmethod
    def _passed_through(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return given
        flat = flatten_kafka_settings(given)
        if "bootstrap.servers" in flat:
            raise ValueError("give bootstrap.servers as --brokers")
        if taken := sorted(_OURS & flat.keys()):
            raise ValueError(f"exactly-once processing depends on {taken[0]}, so it cannot be changed")
        return flat

    @field_validator("schema_registry")
    @classmethod
    def _is_an_address(cls, urls: str | None) -> str | None:
        if urls and "@" in urls:
            raise ValueError("give the user and password as the registry setting basic.auth.user.info, not in the URL")
        if urls and not all(re.fullmatch(r"\s*(https?|mock)://[^\s?#]+\s*", url) for url in urls.split(",")):
            raise ValueError("give a URL that begins with http:// or https://")
        return urls or None

    @field_validator("registry", mode="before")
    @classmethod
    def _flattened(cls, given: Any) -> Any:
        return flatten_kafka_settings(given) if isinstance(given, Mapping) else given

    @field_validator("keep_edges_for", mode="before")
    @classmethod
    def _for_every_job(cls, given: Any) -> Any:
        return given if isinstance(given, Mapping) else {"*": given}

    @cached_property
    def cluster(self) -> Cluster:
        return Cluster(self.brokers, self.prefix, self.kafka)

    def at_generation(self, generation: int) -> Self:
        return self.model_copy(update={"names": self.names.at_generation(generation)})

    def at_epoch(self, epoch: int) -> Self:
        copy = self.model_copy()
        copy.__dict__["cluster"] = self.cluster if epoch == self.cluster.epoch else replace(self.cluster, epoch=epoch)
        return copy

    def graph_rules(self) -> dict[str, Any]:
        """Returns the settings that decide the graph, as JSON. Kafka and backups keep them with it."""
        rules = self.model_dump(mode="json", include=GRAPH_RULES, exclude_defaults=True)
        # They are read back as a settings file is, which has no ISO 8601 lengths.
        lengths = {pattern: f"{length.total_seconds():f}s" for pattern, length in self.keep_edges_for.items()}
        return {name: rule for name, rule in (rules | {"keep_edges_for": lengths}).items() if rule}

    def with_graph_rules(self, rules: Mapping[str, Any], generation: int) -> Self:
        given = Settings.model_validate(rules).at_generation(generation)
        names = given.names.model_copy(update=self.names.collapse_patterns())
        return self.model_copy(update={name: getattr(given, name) for name in GRAPH_RULES} | {"names": names})

    def with_backup_rules(self, rules: BackupRules | None) -> Self:
        """Returns these settings with a backup's rules, which win since its names were spelled by them."""
        return self.with_graph_rules(*rules) if rules else self

    def kept_micros(self, job: Name) -> int:
        """Returns `keep_edges_for` of one job, in microseconds.

        The first pattern that fits wins, and `*` comes last wherever it stands.
        """
        kept = self.keep_edges_for
        if not kept:
            return 0
        fitting = (length for pattern, length in kept.items() if pattern != "*" and matches(pattern, job))
        return next(fitting, kept.get("*", timedelta(0))) // MICROSECOND


def flatten_kafka_settings(table: Mapping[str, Any], within: str = "") -> dict[str, str]:
    """Flattens nested tables into dotted names, since TOML reads an unquoted `sasl.username` as one."""
    flat: dict[str, str] = {}
    for name, value in table.items():
        if isinstance(value, Mapping):
            flat |= flatten_kafka_settings(value, f"{within}{name}.")
        else:
            flat[within + name] = str(value).lower() if isinstance(value, bool) else str(value)
    return flat
