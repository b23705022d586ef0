"""An answer of `check` in short strings that a person can write down."""

import json

from tests.support.events import complete, dataset, input_field, transformation

NOW = "2026-03-04T04:00:00Z"
"""An hour before the `clock` fixture."""


def copier(job, table, namespace, *columns, output=None, **more):
    """A run of another engine. With no columns, it reports no column lineage."""
    step = transformation("DIRECT", "IDENTITY", False)
    lineage = {column: [input_field(table, column, step) | {"namespace": namespace}] for column in columns}
    written = output or dataset(f"{job}_out", "s3://lake", columns=lineage or None)
    owners = {"ownership": {"owners": [{"name": f"team:{job}"}]}}
    return complete("r", NOW, job=job, inputs=[dataset(table, namespace)], outputs=[written], job_facets=owners, **more)


class Checked:
    """`changes` has each change's dependants: `name?` is a possible one, and `name!` one of the branch's own."""

    def __init__(self, done, prefixes=()):
        assert done.exit_code in (0, 3), done.exception
        self.status, self.answer = done.exit_code, json.loads(done.stdout)
        self._prefixes = prefixes
        self.changes = {self._change(row): set(map(self._dependant, row["dependants"])) for row in self.answer["rows"]}
        self.spots = {spot["kind"]: spot["names"] for spot in self.answer["blind_spots"]}

    def _short(self, row):
        name = row["name"]
        for prefix in self._prefixes:
            name = name.removeprefix(prefix)
        return name

    def _change(self, row):
        sources = (f"{self._short(each)}:{each['column']}" + " masked" * each["masked"] for each in row["sources"])
        after = row["after"] and self._short({"name": row["after"]})
        parts = row["kind"], self._short(row), row["column"], after, *sources, *map(self._short, row["cycle"])
        return " ".join(filter(None, parts))

    def _dependant(self, row):
        return self._short(row) + "!" * row["in_branch"] + "?" * (row["certainty"] == "possible")
