"""Creates topics with as much of their settings as the cluster allows.

Hosted clusters cap some settings and forbid others, and each words its refusal in its own way. So the words are never
read: what is allowed is found by asking Kafka to validate other settings, which creates nothing.
"""

import logging
from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import combinations
from typing import NamedTuple

from confluent_kafka import KafkaError, KafkaException
from confluent_kafka.admin import NewTopic

from streamlineage.errors import StreamlineageError
from streamlineage.kafka.cluster import REQUEST_SECONDS, Cluster

TopicConfig = dict[str, str]

_CAPPED = ("max.message.bytes", "retention.ms")
"""The settings of which we take the most that is allowed. Any other that is refused is left to the cluster."""
_REFUSED_SETTINGS = (KafkaError.POLICY_VIOLATION, KafkaError.INVALID_CONFIG, KafkaError.INVALID_REQUEST)

log = logging.getLogger(__name__)


class TopicPlan(NamedTuple):
    """One topic, as it is to be created."""

    name: str
    partitions: int
    replication_factor: int
    config: TopicConfig
    binding: tuple[str, ...]
    """The settings that it cannot do without."""


class _ExistsError(Exception):
    """Another process has created the topic meanwhile."""


def create_topics(cluster: Cluster, plans: Sequence[TopicPlan]) -> None:
    """Creates the topics. One that exists already is left as it is."""
    answers = cluster.admin.create_topics([_request(plan) for plan in plans], request_timeout=REQUEST_SECONDS)
    conceded: dict[tuple[str, str], str | None] = {}
    for plan in plans:
        try:
            if _refusal(cluster, plan, answers[plan.name].result):
                config = _create_with_less(cluster, plan, conceded)
                conceded |= {pair: config.get(pair[0]) for pair in plan.config.items() - config.items()}
        except _ExistsError:
            continue
    # A lower limit on size is reported where it is read back, since a cluster may also lower it without a word.
    if changes := sorted(
        f"{value or 'its own default'} in place of {setting}={wanted}"
        for (setting, wanted), value in conceded.items()
        if setting != "max.message.bytes"
    ):
        log.warning("Kafka at %s refused some settings, so new topics have %s", cluster.brokers, ", ".join(changes))


def allowed_config(
    wanted: TopicConfig, binding: Collection[str], allows: Callable[[TopicConfig], bool]
) -> TopicConfig | None:
    """Returns the allowed settings that are nearest to those wanted, or None if there are none.

    It gives up as few as will do, then takes the most of each that has a cap.
    """
    optional = [setting for setting in wanted if setting not in binding]
    # Not one by one from nothing, because a policy may also demand that a setting be given.
    choices = (
        {setting: value for setting, value in wanted.items() if setting not in left_out}
        for count in range(len(optional) + 1)
        for left_out in combinations(optional, count)
    )
    if (config := next(filter(allows, choices), None)) is None:
        return None
    for setting in _CAPPED:
        if setting in wanted and setting not in config:
            config = _with_most(config, setting, int(wanted[setting]), allows)
    return config


def _with_most(config: TopicConfig, setting: str, refused: int, allows: Callable[[TopicConfig], bool]) -> TopicConfig:
    """Returns the config with the largest allowed value of one setting, found by bisection.

    It halves until a value passes, and so also finds a range that has a floor.
    """
    allowed = 0
    while (middle := (allowed + refused) // 2) > allowed:
        if allows(config | {setting: str(middle)}):
            allowed = middle
        else:
            refused = middle
    return config | {setting: str(allowed)} if allowed else config


def _create_with_less(cluster: Cluster, plan: TopicPlan, conceded: Mapping[tuple[str, str], str | None]) -> TopicConfig:
    def ask(config: TopicConfig, validate_only: bool) -> str | None:
        request = _request(plan._replace(config=config))
        answers = cluster.admin.create_topics([request], validate_only=validate_only, request_timeout=REQUEST_SECONDS)
        return _refusal(cluster, plan, answers[plan.name].result)

    # What the cluster wanted of the topics before this one will most likely do.
    needed = {setting: plan.config[setting] for setting in plan.binding}
    likely = {pair[0]: value for pair in plan.config.items() if (value := conceded.get(pair, pair[1]))} | needed
    config = allowed_config(likely, plan.binding, lambda config: not ask(config, True)) or needed
    if refusal := ask(config, False):
        settings = " ".join(f"{setting}={value}" for setting, value in config.items())
        raise StreamlineageError(
            f"Kafka at {cluster.brokers} refused to create the topic {plan.name}, even with only {settings} "
            f"(--partitions {plan.partitions}, --replication-factor {plan.replication_factor}): {refusal}; "
            "`streamlineage topics` prints what to ask its administrator for"
        )
    return config


def _refusal(cluster: Cluster, plan: TopicPlan, answer: Callable[[], object]) -> str | None:
    """Returns Kafka's message if it refused the topic's settings, or None if it took them.

    Any other failure is raised.
    """
    with cluster.asking(f"create the topic {plan.name} (`streamlineage topics` lists those that are needed)"):
        try:
            answer()
        except KafkaException as failure:
            error = failure.args[0]
            if error.code() == KafkaError.TOPIC_ALREADY_EXISTS:
                raise _ExistsError from None
            if error.code() not in _REFUSED_SETTINGS:
                raise
            return str(error.str() or error.name())
    return None


def _request(plan: TopicPlan) -> NewTopic:
    return NewTopic(plan.name, plan.partitions, plan.replication_factor, config=plan.config)
