"""What is known of each engine, a file each. They turn its events into hints and signals, which name no engine."""

from collections.abc import Collection
from functools import lru_cache

from streamlineage.reading.engines.airflow import AirflowEngine
from streamlineage.reading.engines.dbt import Dbt
from streamlineage.reading.engines.debezium import Debezium
from streamlineage.reading.engines.engine import Engine, EngineName
from streamlineage.reading.engines.flink import Flink
from streamlineage.reading.engines.queries import Queries
from streamlineage.reading.engines.spark import Spark
from streamlineage.reading.engines.trino import Trino
from streamlineage.reading.naming.names import Names

_ENGINES: list[type[Engine]] = [
    AirflowEngine,
    Dbt,
    Debezium,
    Flink,
    Spark,
    Trino,
]
"""The engines, in the order in which they are tried. The first that recognises an event reads it."""


class Engines:
    """Finds the engine of an event: `of(producer, integration)` gives None if its corrections are switched off."""

    def __init__(self, names: Names, switched_off: Collection[EngineName]) -> None:
        self._engines = [engine(names) for engine in (*_ENGINES, Queries)]
        self._switched_off = switched_off
        self.of = lru_cache(maxsize=256)(self._of)

    def _of(self, producer: object, integration: str | None) -> Engine | None:
        given = str(producer or "").lower(), (integration or "").upper()
        engine = next((engine for engine in self._engines if engine.recognises(*given)), None)
        return None if engine is None or engine.name in self._switched_off else engine
