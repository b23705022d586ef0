"""Current lineage edges from OpenLineage events on Kafka.

The names here are the library's public surface. Each is imported on first use, so that the command starts quickly.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from streamlineage.errors import KafkaUnavailableError, StreamlineageError, UnknownFormatError
    from streamlineage.records.keys import EdgeKey
    from streamlineage.records.models import Edge
    from streamlineage.subscriber.changes import EdgeChange
    from streamlineage.subscriber.edges import EdgeSubscriber
    from streamlineage.subscriber.faust_topic import edge_topic as edge_topic

    __version__: str

# Without edge_topic, so that `import *` works where Faust is not installed.
__all__ = [
    "Edge",
    "EdgeChange",
    "EdgeKey",
    "EdgeSubscriber",
    "KafkaUnavailableError",
    "StreamlineageError",
    "UnknownFormatError",
]

_HOMES = {
    "Edge": "records.models",
    "EdgeChange": "subscriber.changes",
    "EdgeKey": "records.keys",
    "EdgeSubscriber": "subscriber.edges",
    "KafkaUnavailableError": "errors",
    "StreamlineageError": "errors",
    "UnknownFormatError": "errors",
    "edge_topic": "subscriber.faust_topic",
}

# Hidden from type checkers, which would otherwise accept any misspelt name.
if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name == "__version__":
            return import_module("importlib.metadata").version(__name__)
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
