"""The interface of an engine's corrections."""

from typing import ClassVar, Literal

from streamlineage.reading.naming.names import Names
from streamlineage.reading.parsing.budget import Budget
from streamlineage.reading.parsing.envelope import Envelope, SentJob
from streamlineage.records.decoded import Name
from streamlineage.rules.events.observation import Observation

EngineName = Literal["airflow", "dbt", "debezium", "flink", "queries", "spark", "trino"]


class Engine:
    """Corrects the events of one engine.

    Each method sees one event and remembers nothing of others, so whatever takes several events is left to hints and
    signals.
    """

    name: ClassVar[EngineName]
    revocable: ClassVar[bool] = False
    """Whether its runs' writes are provisional: see `Hints.is_revocable`."""
    partial_schemas: ClassVar[bool] = False
    """Whether a schema lists only the columns that a query names, unless the query creates the table."""

    def __init__(self, names: Names) -> None:
        self.names = names

    def recognises(self, producer: str, integration: str) -> bool:
        """Whether an event is this engine's, by its `producer` in lower case and its `integration` in upper case."""
        raise NotImplementedError

    def prepare(self, sent: Envelope, job: SentJob, budget: Budget) -> Name:
        """Returns the job's name, which then goes through the name rules.

        It is called before the event is read, and may change `sent`.
        """
        return job.namespace, job.name

    def correct_datasets(self, sent: Envelope, job: SentJob, event: Observation, budget: Budget) -> None:
        """Makes the corrections that follow from the event's type, job and datasets alone.

        The result is remembered for the job's next runs, so this sees no time, run, version or statistics.
        """

    def correct(self, sent: Envelope, job: SentJob, event: Observation, budget: Budget) -> None:
        """Adds hints to the observation, or changes it. It is called after the event has been read."""
