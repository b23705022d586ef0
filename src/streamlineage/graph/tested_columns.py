"""Which columns a test depends on. A test writes nothing, so it has no column lineage to tell.

`harvest dbt` tags each test's job with its columns. A run reports its checks on the dataset instead, and there they
do not say which job made them. They are taken to be a job's if its name holds theirs, or if no other job can have
made them.
"""

import re
from collections.abc import Collection, Iterable
from typing import NamedTuple

from streamlineage.elements.parts import Node
from streamlineage.graph.identity import Identity
from streamlineage.records.decoded import Record

_COLUMN_TAGS = ("column", "to_column")


class TestedColumns(NamedTuple):
    """Names are in folded case."""

    certain: frozenset[str] = frozenset()
    possible: frozenset[str] = frozenset()
    is_whole: bool = False
    """Whether it uses no other column."""


def tested_columns(
    identity: Identity, dataset: Node, readers: Iterable[Node], columns: Collection[str]
) -> dict[Node, TestedColumns]:
    """What each test among a dataset's readers uses of it. `columns` are the dataset's known ones."""
    reader = identity.reader
    records = {job: reader.description(job) for job in readers}
    tests = {job: record for job, record in records.items() if record and (record["type"] or "").upper() == "TEST"}
    described = filter(None, map(reader.description, identity.names(dataset) if tests else ()))
    checks = [check for record in described for check in record["checks"]]
    found, others = {}, []
    for job, record in tests.items():
        tags = {tag["key"]: tag["value"] for tag in record["tags"]}
        if own := [check for check in checks if check["name"] in job.name.split(".")[:-1]]:
            found[job] = _checked(own)
        elif "test" in tags:
            named = _names(tags[key] for key in _COLUMN_TAGS if key in tags)
            # A test of a relationship names a column of each of two tables.
            here = named.intersection(map(str.casefold, columns))
            is_sure = reader.degree(job, False) == 1 or len(here) == 1
            certain = (here or named) if is_sure else frozenset()
            found[job] = TestedColumns(certain, named - certain, bool(named))
        else:
            others.append(job)
    if len(others) == 1:
        # dbt-ol has one job for all the tests of a model, beside those that a harvest declares one by one.
        parts = [*found.values()] if tests[others[0]]["integration"] == "DBT" else []
        if parts := parts + ([_checked(checks)] if checks else []):
            sure, unsure, are_whole = zip(*parts, strict=True)
            found[others[0]] = TestedColumns(frozenset().union(*sure), frozenset().union(*unsure), all(are_whole))
    return found


def _checked(checks: list[Record]) -> TestedColumns:
    named = [check["column"] for check in checks]
    return TestedColumns(_names(filter(None, named)), is_whole=all(named))


def _names(columns: Iterable[str]) -> frozenset[str]:
    """A test's column may be quoted, or an expression such as `lower(email)`."""
    folded = [column.casefold().strip('"`') for column in columns]
    return frozenset([*folded, *(word for column in folded for word in re.findall(r"\w+", column))])
