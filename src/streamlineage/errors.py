"""Failures that a person can act on. Each message is one line that says what to do."""


class StreamlineageError(Exception):
    """Something that is wrong outside this program: a setting, a file, a topic."""


class KafkaUnavailableError(StreamlineageError):
    """Kafka did not answer. It may pass, so the same call is worth trying again."""


class RegistryUnavailableError(KafkaUnavailableError):
    """The Schema Registry did not answer. Whatever waits out Kafka waits out this too."""


class UnknownFormatError(StreamlineageError):
    """A record or state entry was written in a format that this release cannot read."""


class MissingExtraError(StreamlineageError, ImportError):
    def __init__(self, feature: str, extra: str) -> None:
        super().__init__(f"{feature} needs the '{extra}' extra: in a checkout, run pip install '.[{extra}]'")
