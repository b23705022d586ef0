"""dbt pastes an ephemeral model into its readers' SQL as a CTE, which dbt-ol's column lineage takes for a table."""

from collections.abc import Iterable

from streamlineage.reading.budget import Budget
from streamlineage.records.decoded import Name
from streamlineage.rules.columns import Inputs, make_layer, read_layer

EPHEMERAL = "__dbt__cte__"


def ephemeral_models(inputs: Iterable[Name]) -> dict[Name, list[str]]:
    """The names of an event's inputs, by the CTE that each would become."""
    models: dict[Name, list[str]] = {}
    for namespace, name in inputs:
        models.setdefault((namespace, EPHEMERAL + name.rpartition(".")[2].lower()), []).append(name)
    return models


def name_ephemeral_models(layer: bytes, models: dict[Name, list[str]], budget: Budget) -> bytes:
    """Gives each such CTE the name that its model has among the event's inputs.

    An alias would not do: the CTE's name holds no schema, so it would join development to production.
    One that fits no input, or several, is left out, as there is no dataset of that name.
    """

    def renamed(sources: Inputs) -> Inputs:
        merged: dict[tuple[str, str, str], set[tuple[str, str, int]]] = {}
        for namespace, name, column, steps in sources:
            names = models.get((namespace, name.lower()), []) if name.lower().startswith(EPHEMERAL) else [name]
            if len(names) == 1:
                if names[0] != name:
                    budget.count_names(len(names[0]))
                merged.setdefault((namespace, names[0], column), set()).update(steps)
        return tuple((*source, tuple(sorted(steps))) for source, steps in sorted(merged.items()))

    return make_layer({column: named for column, sources in read_layer(layer).items() if (named := renamed(sources))})
