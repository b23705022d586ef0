"""The topics of the company's own that workers read beside the events topic. They are never created or written.

The meta topic has a record for each, so every worker and command covers them without being told. A topic stays an input
until someone drops it: a worker that starts with other settings must not make the graph miss events.
"""

from collections.abc import Collection, Mapping
from typing import Any

from streamlineage.errors import StreamlineageError
from streamlineage.kafka.cluster import Cluster
from streamlineage.kafka.meta import Meta, read_meta, write_meta
from streamlineage.kafka.topics import INPUT, describe_topics, own_topics
from streamlineage.settings import Settings

_KEY = b"input-topic "


def input_topics(meta: Meta, given: Collection[str] = ()) -> list[str]:
    """Returns the names of those that are read now, with the given ones."""
    return sorted({*given, *(name for name, record in _records(meta).items() if not record["dropped"])})


def given_input_topics(settings: Settings) -> list[str]:
    """Returns the topics of --input-topic, less the events topic, which is read anyway."""
    names = set(settings.input_topic) - {settings.cluster.topic(INPUT)}
    if ours := own_topics(settings.prefix, names):
        raise StreamlineageError(f"{min(ours)} is one of streamlineage's own topics, so it cannot be an --input-topic")
    return sorted(names)


def add_input_topics(settings: Settings) -> list[str]:
    """Records the topics of --input-topic that are new, and returns all that are read now."""
    cluster, given = settings.cluster, given_input_topics(settings)
    meta = read_meta(cluster)
    if new := sorted(set(given).difference(input_topics(meta))):
        require_input_topics(cluster, new, "check the spelling")
        for name, found in describe_topics(cluster, new).items():
            # The first id stays, so that a rebuild knows that a topic which was made anew has lost events.
            first_id = _records(meta).get(name, {}).get("id", found.id)
            write_meta(cluster, _KEY + name.encode(), {"id": first_id, "dropped": False})
    return input_topics(meta, given)


def drop_input_topic(cluster: Cluster, name: str) -> None:
    meta = read_meta(cluster)
    if name not in _records(meta):
        known = ", ".join(input_topics(meta)) or "there are none"
        raise StreamlineageError(f"{name} is not among the input topics of the prefix {cluster.prefix} ({known})")
    write_meta(cluster, _KEY + name.encode(), {"id": _records(meta)[name]["id"], "dropped": True})


def require_input_topics(cluster: Cluster, names: Collection[str], way_out: str | None = None) -> None:
    """Raises if one of these topics cannot be seen."""
    if names and (missing := sorted(set(names) - cluster.partition_counts().keys())):
        raise StreamlineageError(why_missing(missing[0], way_out))


def why_missing(name: str, way_out: str | None = None) -> str:
    way_out = way_out or f"if it is gone for good, run `streamlineage drop-input {name}`"
    return (
        f"the input topic {name} does not exist, or this login may not see it: "
        f"it needs Read and DescribeConfigs on the topic; {way_out}"
    )


def incomplete_input_topics(cluster: Cluster, meta: Meta) -> list[str]:
    """Returns the topics that may lack events which workers once read, though their first offset is 0.

    They were dropped, were made anew, or are compacted.
    """
    records, read = _records(meta), input_topics(meta)
    found = describe_topics(cluster, read) if read else {}
    return [
        name
        for name, record in sorted(records.items())
        if name not in found or found[name].id != record["id"] or found[name].config.get("cleanup.policy") != "delete"
    ]


def _records(meta: Meta) -> dict[str, Mapping[str, Any]]:
    return {key.removeprefix(_KEY).decode(): record for key, record in meta.items() if record and key.startswith(_KEY)}
