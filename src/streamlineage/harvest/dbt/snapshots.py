"""The columns that dbt adds to a snapshot's query. Without lineage, each would be a possible copy of every input."""

import re

from streamlineage.harvest.dbt.artifacts import DbtConfig
from streamlineage.harvest.findings import SqlLineage, SqlTransformation
from streamlineage.records.decoded import Name
from streamlineage.rules.events.columns import WHOLE_DATASET

_Sources = dict[tuple[Name, str], set[SqlTransformation]]

_HASHED = SqlTransformation("DIRECT", "TRANSFORMATION", masking=True)
_DECIDES = SqlTransformation("INDIRECT", "CONDITIONAL")


def added_columns(config: DbtConfig, lineage: SqlLineage) -> SqlLineage:
    """Returns the lineage of the columns that dbt adds to a snapshot, given the lineage of its query."""

    def sources(setting: list[str] | str | None, step: SqlTransformation | None = None) -> _Sources:
        """Returns the sources of the columns that a setting mentions. The setting may be a SQL expression."""
        words = set(re.findall(r"\w+", str(setting or "").casefold()))
        found: _Sources = {}
        for column, inputs in lineage.items():
            if column != WHOLE_DATASET and (setting == "all" or column.casefold() in words):
                for source, steps in inputs.items():
                    changed = (step if step and each.type == "DIRECT" else each for each in steps)
                    found.setdefault(source, set()).update(changed)
        return found

    time = sources(config.check_cols, _DECIDES) | sources(config.updated_at)
    added = {"dbt_scd_id": sources(config.unique_key, _HASHED) | sources(config.updated_at, _HASHED)}
    added |= dict.fromkeys(("dbt_updated_at", "dbt_valid_from", "dbt_valid_to"), time)
    if config.hard_deletes == "new_record":
        added["dbt_is_deleted"] = sources(config.unique_key, _DECIDES)
    renamed = config.snapshot_meta_column_names or {}
    return {renamed.get(column) or column: inputs for column, inputs in added.items()}
