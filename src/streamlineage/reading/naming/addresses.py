"""Gives a dataset's namespace its usual spelling, by its row in `stores`, and lists its other spellings."""

import re
from functools import lru_cache

from streamlineage.reading.naming.stores import BY_SCHEME, UNKNOWN, StoreKind, kind_of

_HOSTLESS = ("bigquery", "pubsub", "file", "dbfs")
_PARTS = re.compile(r"([^/;?]*@)?([^/;?]*)(.*)", re.DOTALL)
_HOST_AND_PORT = re.compile(r"(\[[^\]]*\]|[^:]+)(?::(\d*))?")
_LISTENER = re.compile(r"\b(?:sasl_)?(?:plaintext|ssl)://|\bkafka://", re.IGNORECASE)
_SHARED_DRIVERS = (
    ("mssql", ".datawarehouse.fabric.microsoft.com", "fabric-warehouse"),
    ("postgres", ".redshift.amazonaws.com", "redshift"),
    ("postgres", ".redshift-serverless.amazonaws.com", "redshift"),
)
"""A driver's scheme, a host's domain, and the store that those mean where stores share a driver."""
_MOST_ROTATIONS = 12


@lru_cache(maxsize=4096)
def usual_namespace(namespace: str) -> str:
    """Returns the namespace with its usual scheme, hosts and port."""
    kind = kind_of(namespace)
    scheme, has_host, rest = namespace.partition("://")
    if kind.scheme in _HOSTLESS:
        place = namespace.partition(":")[2]
        if place.strip("/") in ("", "localhost"):
            return kind.scheme
        if place.startswith("///"):
            return f"{kind.scheme}:{place[2:]}"
    if not has_host or kind is UNKNOWN or not rest:
        return namespace.removeprefix("jdbc:") if has_host else namespace
    if ":" in scheme.removeprefix("jdbc:"):
        return namespace
    if kind.scheme == "kafka":
        rest = _LISTENER.sub("", rest).replace(";", ",").lower()
    elif kind.scheme in ("mssql", "fabric-warehouse"):
        rest = re.sub(r",\s*(?=\d+(?:$|[/;]))", ":", rest.removeprefix("tcp:"))
        rest = re.sub(r"^([^\\/:;]+)[\\/]([^:;]+)(:\d+)?", lambda m: f"{m[1]}{m[3] or ''}/{m[2].lower()}", rest)
    login, hosts, path = _PARTS.findall(rest)[0]
    for driver, domain, store in _SHARED_DRIVERS:
        if kind.scheme == driver and domain in hosts:
            kind = BY_SCHEME[store]
    # A named instance of SQL Server listens on a port of its own.
    port = None if kind.scheme == "mssql" and path.startswith("/") else kind.port
    listed = sorted({_host(kind, entry.strip(), port) for entry in hosts.split(",") if entry.strip()})
    is_synapse = kind.scheme == "mssql" and ".azuresynapse.net" in hosts
    return f"{'sqlserver' if is_synapse else kind.scheme}://{login}{','.join(listed)}{path}"


@lru_cache(maxsize=4096)
def namespace_spellings(namespace: str) -> tuple[str, ...]:
    """Returns the namespace, then the other spellings of it that someone may have written in a pattern."""
    usual = usual_namespace(namespace)
    kind, (_, has_host, rest) = kind_of(usual), usual.partition("://")
    if kind.scheme in _HOSTLESS and not has_host:
        place = usual.partition(":")[2]
        marks = [f"://{place}"] if place else [":", ":/", "://", "://localhost"]
        return tuple(dict.fromkeys((namespace, usual, *(kind.scheme + mark for mark in marks))))
    if kind is UNKNOWN or not has_host:
        return tuple(dict.fromkeys((namespace, usual, *([f"jdbc:{usual}"] if has_host else []))))
    login, hosts, path = _PARTS.findall(rest)[0]
    listed = hosts.split(",")
    lists = [",".join(listed[at:] + listed[:at]) for at in range(min(len(listed), _MOST_ROTATIONS))]
    lists += _longer_hosts(kind, hosts)
    if kind.omits_port:
        lists += [f"{each}:{kind.port}" for each in lists]
    elif kind.port:
        lists += [re.sub(rf":{kind.port}(?=,|$)", "", each) for each in lists]
    schemes = [kind.scheme, *kind.synonyms]
    if kind.holds == "tables":
        schemes += [f"jdbc:{scheme}" for scheme in schemes]
    others = (f"{scheme}://{login}{each}{path}" for scheme in schemes for each in lists)
    return tuple(dict.fromkeys((namespace, usual, *others)))


def _host(kind: StoreKind, entry: str, default: int | None) -> str:
    found = _HOST_AND_PORT.fullmatch(entry)
    if not found:
        return entry
    host, port = kind.host(found[1].removesuffix(".")), found[2] or str(default or "")
    return host if not port or (kind.omits_port and port == str(default)) else f"{host}:{port}"


def _longer_hosts(kind: StoreKind, host: str) -> list[str]:
    if kind.scheme == "abfss":
        return [host.replace(".dfs.", ".blob.")]
    if kind.scheme == "snowflake":
        short = host.removesuffix(".aws")
        return [short, f"{short}.snowflakecomputing.com", f"{host}.snowflakecomputing.com"]
    if kind.scheme == "redshift":
        return [re.sub(r"^([^.]+)\.([^.:]+)(?=:)", r"\1._.\2.redshift.amazonaws.com", host)]
    return []
