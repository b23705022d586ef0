"""What the readers of a dbt branch and of a SQL branch share."""

from collections.abc import Callable, Iterable

from streamlineage.decisions.check.proposal import Carriage, ProposedFlow, ProposedJob
from streamlineage.records.decoded import Name
from streamlineage.rules.events.columns import WHOLE_DATASET
from streamlineage.sql.flows import IDENTITY, SqlLineage, SqlTransformation, UnknownColumns
from streamlineage.sql.scopes import NOT_AMONG, ColumnReferences


def dialect_name(dialect: str) -> str:
    """Returns a dialect without its settings, which do not bear on types."""
    return dialect.partition(",")[0].strip().lower() or "ansi"


def value_flows(lineage: SqlLineage) -> list[ProposedFlow]:
    """Returns the flows that carry a value. Filters and joins do not."""
    return [
        ProposedFlow(column, table, name, _carriage(direct))
        for column, inputs in sorted(lineage.items())
        for (table, name), steps in sorted(inputs.items(), key=lambda each: each[0])
        if column != WHOLE_DATASET and (direct := {step for step in steps if step.type != "INDIRECT"})
    ]


def _carriage(steps: set[SqlTransformation]) -> Carriage:
    return "copy" if steps == {IDENTITY} else "masked" if all(step.masking for step in steps) else "value"


def add_references(job: ProposedJob, references: ColumnReferences, is_listed: Callable[[Name], object]) -> None:
    """`is_listed` says whether the branch knows all of a table's columns, so that one which is gone is `missing`."""
    job.columns = sorted(each for each in references.found if not is_listed(each[0]))
    job.missing, job.unplaced = sorted(references.missing), sorted(references.unplaced)


def worth_telling(doubts: Iterable[str]) -> list[str]:
    """Leaves out the doubts that the check itself settles or reports: a `*`, and a column that is not there."""
    return [each for each in doubts if not isinstance(each, UnknownColumns) and not each.endswith(NOT_AMONG)]
