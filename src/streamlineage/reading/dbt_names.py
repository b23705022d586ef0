"""The names of dbt's jobs and ephemeral models, which its events and its harvest must share."""

from collections.abc import Iterable

from streamlineage.reading.naming.names import Names
from streamlineage.reading.parsing.budget import Budget
from streamlineage.records.decoded import Name
from streamlineage.rules.events.columns import ColumnInput, Inputs, make_layer, merged_inputs, read_layer

EPHEMERAL = "__dbt__cte__"
"""The prefix of the CTE that dbt makes of an ephemeral model, which dbt-ol's column lineage takes for a table."""
_AUDIT_SCHEMA = "_dbt_test__audit"


def job_of_target(names: Names, sent: Name, database: str | None, schema: str | None) -> Name:
    """Returns one job name for a node and target, whichever mode or command reported it.

    It is the name that `dbt-ol run` gives, where there is one. Pass a database or a schema for a job that is named by
    its node's id alone.
    """
    namespace, name = sent
    # A rule of the user's that takes the name as it was sent goes on working.
    if names.generation == 1 or not names.follows_dbt or names.job(sent) != sent:
        return sent
    if not (database or schema):
        return namespace, name.removesuffix(".build.test") + ".test" if name.endswith(".build.test") else name
    kind, _, own = name.partition(".")
    if kind == "test":
        parts = [database, (schema or "").removesuffix(_AUDIT_SCHEMA), name]
    else:
        parts = [database, schema, own, None if kind == "model" else kind]
    return namespace, ".".join(filter(None, parts))


def exposure_type(declared: str | None) -> str:
    return "ML_MODEL" if declared == "ml" else (declared or "exposure").upper()


def ephemeral_models(inputs: Iterable[Name]) -> dict[Name, list[str]]:
    """Returns the names of an event's inputs, by the CTE that each would become as an ephemeral model."""
    models: dict[Name, list[str]] = {}
    for namespace, name in inputs:
        models.setdefault((namespace, EPHEMERAL + name.rpartition(".")[2].lower()), []).append(name)
    return models


def name_ephemeral_models(layer: bytes, models: dict[Name, list[str]], budget: Budget) -> bytes:
    """Returns the layer with each ephemeral model's CTE renamed to that model's name among the event's inputs.

    An alias would not do: the CTE's name holds no schema, so it would join development to production.
    One that fits no input, or several, is left out, as there is no dataset of that name.
    """

    def renamed(sources: Inputs) -> Inputs:
        found: list[ColumnInput] = []
        for namespace, name, column, steps in sources:
            names = models.get((namespace, name.lower()), []) if name.lower().startswith(EPHEMERAL) else [name]
            if len(names) == 1:
                if names[0] != name:
                    budget.count_names(len(names[0]))
                found.append((namespace, names[0], column, steps))
        return merged_inputs(found)

    return make_layer({column: named for column, sources in read_layer(layer).items() if (named := renamed(sources))})
