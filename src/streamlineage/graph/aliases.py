"""One table under two spellings of its host, and the setting that would join them.

Equal table names prove little: development and production have them too. So a pair is `likely` only when the hosts'
names also agree, and nothing speaks against it. Every other pair is `possible`, and is left to a person.
"""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from itertools import combinations
from typing import NamedTuple, TypedDict

from streamlineage.reading.naming.stores import kind_of
from streamlineage.records.decoded import Name, Record, job_and_dataset, name_of

_STAGE = re.compile(
    r"(?<![a-z])(?:dev(?:elopment)?|test(?:ing)?|qa|uat|stag(?:e|ing)|stg|sandbox|preprod|replica)(?![a-z])"
)
_MOST_HOSTS = 50
"""A name on more hosts than this is a convention, such as one database for each tenant."""


class Suggestion(TypedDict):
    namespace: str
    same_as: str
    confidence: str
    reason: str
    tables: list[str]


class _HostsAndPath(NamedTuple):
    hosts: frozenset[tuple[str, str]]
    """Each with its port. A Kafka namespace may list several."""
    path: str


def suggest_aliases(datasets: Iterable[Record], edges: Iterable[Record]) -> list[Suggestion]:
    """Returns the namespaces that may be one host, the likely pairs first.

    Each points to the spelling that more edges use, so that fewer of them change.
    """
    schemas = {name_of(found): {column["name"].casefold() for column in found["columns"]} for found in datasets}
    uses: Counter[str] = Counter()
    sides: defaultdict[tuple[Name, str], dict[str, set[str]]] = defaultdict(lambda: {"read": set(), "write": set()})
    for edge in edges:
        job, dataset = job_and_dataset(edge)
        schemas.setdefault(dataset, set())
        uses[dataset[0]] += 1
        sides[job, dataset[1]][edge["kind"]].add(dataset[0])
    copied = {frozenset((one, other)) for side in sides.values() for one in side["read"] for other in side["write"]}
    shared = _shared_tables(schemas)
    alike = {pair for pair in shared if same_host(*pair)}
    # `db` cannot be both db.eu.example.com and db.us.example.com.
    partners = defaultdict(set)
    for one, other in alike:
        partners[one].add(other)
        partners[other].add(one)
    torn = {name for name, found in partners.items() if not all(_agree(name, *pair) for pair in combinations(found, 2))}
    suggestions: list[Suggestion] = []
    for pair, tables in shared.items():
        if frozenset(pair) in copied:
            continue
        columns = [(schemas[pair[0], table], schemas[pair[1], table]) for table in tables]
        if set(_STAGE.findall(pair[0])) != set(_STAGE.findall(pair[1])):
            doubt = "the names suggest two environments"
        elif pair not in alike:
            doubt = "the hosts or ports differ, and may be two servers with the same tables"
        elif torn.intersection(pair):
            doubt = "the short name fits several hosts"
        elif any(one and other and not (one <= other or other <= one) for one, other in columns):
            doubt = "their columns differ"
        else:
            doubt = ""
        # A list of hosts takes in each of its members, which could not all be its new name.
        lesser, greater = sorted(pair, key=lambda each: (len(_address(each).hosts), uses[each], len(each), each))
        suggestions.append(
            {
                "namespace": lesser,
                "same_as": greater,
                "confidence": "possible" if doubt else "likely",
                "reason": doubt or "two spellings of one address",
                "tables": sorted(tables),
            }
        )
    return sorted(suggestions, key=lambda s: (s["confidence"], s["namespace"], -uses[s["same_as"]], s["same_as"]))


def alias_setting(suggestions: Iterable[Suggestion], existing: Mapping[str, str]) -> str:
    """Returns the table `namespace_aliases` as TOML, with the possible pairs as comments.

    An alias is applied once, so none may chain.
    """
    aliases, doubtful = dict(existing), []
    for found in suggestions:
        if found["confidence"] == "likely":
            aliases.setdefault(found["namespace"], found["same_as"])
        else:
            doubtful.append(f"# {_quoted(found['namespace'])} = {_quoted(found['same_as'])}  # {found['reason']}")
    lines = ["[names.namespace_aliases]"]
    for namespace, target in sorted(aliases.items()):
        seen = {namespace}
        while target in aliases and aliases[target] not in seen:
            seen.add(target)
            target = aliases[target]
        lines.append(f"{_quoted(namespace)} = {_quoted(target)}")
    return "\n".join([*lines, *doubtful])


def _quoted(text: str) -> str:
    escaped = json.dumps(text, ensure_ascii=False)
    return "".join(letter if letter.isprintable() else f"\\U{ord(letter):08x}" for letter in escaped)


def _shared_tables(names: Iterable[Name]) -> dict[tuple[str, str], list[str]]:
    holders = defaultdict(list)
    for namespace, table in names:
        if _has_host(namespace):
            holders[namespace.partition("://")[0], table].append(namespace)
    shared = defaultdict(list)
    for (_, table), namespaces in holders.items():
        if len(namespaces) <= _MOST_HOSTS:
            for pair in combinations(sorted(namespaces), 2):
                shared[pair].append(table)
    return shared


def _agree(namespace: str, one: str, other: str) -> bool:
    """Whether a namespace can be the same as both others. A list of brokers can be each of two that it holds."""
    hosts = _address(namespace).hosts
    return same_host(one, other) or (len(hosts) > 1 and all(hosts & _address(each).hosts for each in (one, other)))


def _has_host(namespace: str) -> bool:
    """Whether a namespace names a host. A bucket does not, and has one spelling."""
    return "://" in namespace and kind_of(namespace).holds != "objects"


def _address(namespace: str) -> _HostsAndPath:
    authority, _, path = namespace.partition("://")[2].partition("/")
    hosts = set()
    for entry in authority.split(","):
        host, colon, port = entry.rpartition(":")
        if not (colon and port.isdecimal()):
            host, port = entry, str(kind_of(namespace).port or "")
        hosts.add(("localhost" if host in ("127.0.0.1", "[::1]") else host.rstrip("."), port))
    return _HostsAndPath(frozenset(hosts), path)


def same_host(one: str, other: str) -> bool:
    """Whether two namespaces are equal but for a domain or a default port."""
    if not _has_host(one) or not other.startswith(one.partition("://")[0] + "://"):
        return False
    first, second = _address(one), _address(other)
    return first.path == second.path and any(
        port == other_port and (f"{host}.".startswith(f"{other_host}.") or other_host.startswith(f"{host}."))
        for host, port in first.hosts
        for other_host, other_port in second.hosts
    )
