"""Current lineage edges from OpenLineage events on Kafka.

The names here are the library's public surface. Each is imported on first use, so that the command starts quickly.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from streamlineage.emitter.runs import EmittedRun as EmittedRun
    from streamlineage.emitter.runs import Emitter as Emitter
    from streamlineage.errors import KafkaUnavailableError, StreamlineageError, UnknownFormatError
    from streamlineage.graph.lookup import AmbiguousNameError, UnknownNameError
    from streamlineage.graph.model import Graph
    from streamlineage.graph.results import Reached
    from streamlineage.records.keys import EdgeKey
    from streamlineage.records.models import Edge, GraphChange
    from streamlineage.subscriber.changes import EdgeChange
    from streamlineage.subscriber.edges import EdgeSubscriber
    from streamlineage.subscriber.faust_topic import edge_topic as edge_topic
    from streamlineage.subscriber.faust_topic import faust_credentials as faust_credentials
    from streamlineage.subscriber.graph import GraphSubscriber
    from streamlineage.subscriber.history import ChangeSubscriber

    __version__: str

# Without Faust's names and the emitter, so that `import *` works where their extras are not installed.
__all__ = [
    "AmbiguousNameError",
    "ChangeSubscriber",
    "Edge",
    "EdgeChange",
    "EdgeKey",
    "EdgeSubscriber",
    "Graph",
    "GraphChange",
    "GraphSubscriber",
    "KafkaUnavailableError",
    "Reached",
    "StreamlineageError",
    "UnknownFormatError",
    "UnknownNameError",
]

_HOMES = {
    "AmbiguousNameError": "graph.lookup",
    "ChangeSubscriber": "subscriber.history",
    "Edge": "records.models",
    "EdgeChange": "subscriber.changes",
    "EdgeKey": "records.keys",
    "EdgeSubscriber": "subscriber.edges",
    "EmittedRun": "emitter.runs",
    "Emitter": "emitter.runs",
    "Graph": "graph.model",
    "GraphChange": "records.models",
    "GraphSubscriber": "subscriber.graph",
    "KafkaUnavailableError": "errors",
    "Reached": "graph.results",
    "StreamlineageError": "errors",
    "UnknownFormatError": "errors",
    "UnknownNameError": "graph.lookup",
    "edge_topic": "subscriber.faust_topic",
    "faust_credentials": "subscriber.faust_topic",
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
