"""Lists what a program may rely on: Python names and arguments, flags, routes, their fields, and serve's metrics.

It imports only what the first release had too. `python -m tests.upgrade.surface` prints a line for each.
"""

import inspect
from datetime import timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

import streamlineage
from streamlineage.cli.main import streamlineage as command
from streamlineage.server.service import ServeOptions, Service
from streamlineage.settings import Settings

_EVENTS = Path(__file__).parents[1] / "data/engines/spark-batch.jsonl"


def surface():
    with TemporaryDirectory() as folder:
        service = Service(Settings(), ServeOptions(*[timedelta(hours=1)] * 4), Path(folder))
    metrics = (f"metric {name}" for name in service.registry._names_to_collectors if name.startswith("streamlineage"))
    return {*_python(), *_flags("streamlineage", command), *_routes(service.app.openapi()), *metrics}


def _python():
    for name in streamlineage._HOMES:
        yield name
        if inspect.isclass(value := getattr(streamlineage, name)):
            yield from _members(name, value)
    # These have no public name, but a Graph hands them out.
    graph = streamlineage.Graph.from_files(_EVENTS)
    write = next(
        each for job in sorted(graph.jobs()) for each in graph.edges_from(job) if graph.column_lineage(each.edge)
    )
    source = next(iter(graph.column_lineage(write.edge).values()))[0]
    for name, value in {"neighbour": write, "edge": write.edge, "node": write.node, "source": source}.items():
        yield from _members(name, type(value))


def _members(name, kind):
    """Those of Python's and pydantic's base classes are left out, since they change with their versions."""
    ours = [base for base in kind.__mro__ if base.__module__.startswith("streamlineage")]
    yield from (f"{name}.{field}" for field in getattr(kind, "model_fields", ()))
    for member in {member for base in ours for member in vars(base)}:
        if member == "__init__" or not member.startswith(("_", "model_")):
            yield f"{name}.{member}"
            if inspect.isfunction(value := getattr(kind, member)) or inspect.ismethod(value):
                for at, each in enumerate(inspect.signature(value).parameters.values()):
                    yield f"{name}.{member}({each.name}{f' at {at}' if each.kind < each.VAR_POSITIONAL else ''})"


def _flags(path, own):
    yield path
    yield from (f"{path} {flag}" for parameter in own.params for flag in parameter.opts if flag.startswith("-"))
    for name, child in getattr(own, "commands", {}).items():
        yield from _flags(f"{path} {name}", child)


def _routes(api):
    schemas = api["components"]["schemas"]

    def fields(path, schema):
        if "$ref" in schema:
            yield from fields(path, schemas[schema["$ref"].rpartition("/")[2]])
        for choice in schema.get("anyOf", ()):
            yield from fields(path, choice)
        if "items" in schema:
            yield from fields(f"{path}[]", schema["items"])
        yield from (f"{path} is {value}" for value in schema.get("enum") or filter(None, [schema.get("type")]))
        for name, part in schema.get("properties", {}).items():
            yield from fields(f"{path}.{name}", part)

    yield from (f"schema {name}" for name in schemas)
    for path, methods in api["paths"].items():
        for method, route in methods.items():
            yield f"{method} {path} as {route['operationId']}"
            for parameter in route.get("parameters", ()):
                yield from fields(name := f"{method} {path}?{parameter['name']}", parameter["schema"])
                if (default := parameter["schema"].get("default")) not in (None, []):
                    yield f"{name} by default {default}"
            for content in route["responses"].get("200", {}).get("content", {}).values():
                yield from fields(f"{method} {path} reply", content.get("schema", {}))


if __name__ == "__main__":
    print("\n".join(sorted(surface())))
