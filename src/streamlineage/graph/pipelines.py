"""A pipeline is a job that others name as theirs, such as a DAG or a Spark application."""

from streamlineage.elements.parts import Node, NodeType
from streamlineage.graph.lookup import UnknownNameError
from streamlineage.graph.model import Graph
from streamlineage.rules.limits import NAME_CHARACTERS


def members(graph: Graph, node: Node) -> list[Node]:
    """The jobs of a pipeline in order, with those of the pipelines among them. Empty for any other node."""
    found = dict.fromkeys(pending := [node] if node.type == "job" else [])
    for pipeline in pending:
        new = [job for job in graph.reader.jobs_of_pipeline(pipeline) if job not in found]
        found |= dict.fromkeys(new)
        pending += new
    return sorted(pending[1:])


def find_any(graph: Graph, name: str, namespace: str | None, type: NodeType | None) -> Node:
    """As `Graph.find`, but also a pipeline that never reported, and is known only from its jobs."""
    try:
        return graph.find(name, namespace, type)
    except UnknownNameError:
        if type == "dataset":
            raise
        halves = [(name[:at], name[at + 1 :]) for at, letter in enumerate(name[:NAME_CHARACTERS]) if letter == "/"]
        for reading in [(namespace, name)] if namespace else halves:
            if graph.reader.jobs_of_pipeline(pipeline := Node("job", *reading)):
                return pipeline
        raise
