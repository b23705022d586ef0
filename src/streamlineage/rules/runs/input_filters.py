"""Applies an `InputFilter`: drops the inputs that a job's configuration no longer includes, and what only they fed."""

from collections.abc import Callable
from functools import lru_cache

from msgspec.structs import replace
from pydantic_core import SchemaError, SchemaValidator, core_schema

from streamlineage.rules.events.signals import InputFilter
from streamlineage.rules.runs.lineage import RunLineage


@lru_cache(maxsize=256)
def matcher(patterns: tuple[str, ...]) -> Callable[[str], bool] | None:
    """Returns a test of whether any pattern matches a whole text, or None if one is not a plain regular expression.

    The patterns come from events, so they run on an engine that takes linear time.
    """
    either = "|".join(f"(?:{pattern})" for pattern in patterns)
    try:
        schema = core_schema.str_schema(pattern=f"^(?:{either})$", regex_engine="rust-regex")
        return SchemaValidator(schema).isinstance_python
    except SchemaError:
        return None


def includes(input_filter: InputFilter, text: str) -> bool:
    """Whether the filter lets a text through. Patterns that cannot be run leave out nothing."""
    included, excluded = (
        input_filter.include and matcher(input_filter.include),
        input_filter.exclude and matcher(input_filter.exclude),
    )
    return (not included or included(text)) and not (excluded and excluded(text))


def within(input_filter: InputFilter | None, lineage: RunLineage) -> RunLineage:
    """Returns a run's lineage without what the filter leaves out. It is the same object if that is nothing."""
    if input_filter is None or not (
        gone := {name for name, text in lineage.listed_as.items() if not includes(input_filter, text)}
    ):
        return lineage
    inputs = {name: cited for name, cited in lineage.inputs.items() if name not in gone}
    feeds = {output: [name for name in names if name not in gone] for output, names in lineage.feeds.items()}
    outputs = {
        name: cited
        for name, cited in lineage.outputs.items()
        if ((feeds[name] or not lineage.feeds[name]) if name in feeds else inputs)
    }
    return replace(
        lineage,
        inputs=inputs,
        outputs=outputs,
        columns={name: layers for name, layers in lineage.columns.items() if name in outputs},
        feeds={name: names for name, names in feeds.items() if name in outputs},
    )
