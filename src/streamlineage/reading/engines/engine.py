"""What the reader asks of an engine's corrections."""

from typing import ClassVar, Literal

from streamlineage.reading.budget import Budget
from streamlineage.reading.envelope import Envelope, Job
from streamlineage.reading.names import Names
from streamlineage.records.decoded import Name
from streamlineage.rules.observation import Observation

EngineName = Literal["airflow", "dbt", "debezium", "flink", "queries", "spark", "trino"]


class Engine:
    """Each method sees one event and remembers nothing of others. What takes several is left to hints and signals."""

    name: ClassVar[EngineName]
    revocable: ClassVar[bool] = False
    """What its runs say of their outputs counts only while they are evidence."""
    partial_schemas: ClassVar[bool] = False
    """A schema lists only the columns that a query names, unless the query creates the table."""

    def __init__(self, names: Names) -> None:
        self.names = names

    def recognises(self, producer: str, integration: str) -> bool:
        """By the event's `producer` in lower case, and its jobType facet's `integration` in upper case."""
        raise NotImplementedError

    def prepare(self, sent: Envelope, job: Job, budget: Budget) -> Name:
        """May mend the event before it is read. Returns the job's name, which then goes through the name rules."""
        return job.namespace, job.name

    def correct(self, sent: Envelope, job: Job, event: Observation, budget: Budget) -> None:
        """Adds hints to what was read, or changes it."""
