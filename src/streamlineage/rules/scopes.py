"""Leaves out of a run's proof the inputs that its job's configuration no longer includes, and what only they fed."""

from collections.abc import Callable
from functools import lru_cache

from msgspec.structs import replace
from pydantic_core import SchemaError, SchemaValidator, core_schema

from streamlineage.rules.proofs import Proof
from streamlineage.rules.signals import Scope


@lru_cache(maxsize=256)
def matcher(patterns: tuple[str, ...]) -> Callable[[str], bool] | None:
    """Tells whether any of them matches a whole text. None if one is more than a plain regular expression.

    The patterns come from events, so they run on an engine that takes linear time.
    """
    either = "|".join(f"(?:{pattern})" for pattern in patterns)
    try:
        schema = core_schema.str_schema(pattern=f"^(?:{either})$", regex_engine="rust-regex")
        return SchemaValidator(schema).isinstance_python
    except SchemaError:
        return None


def includes(scope: Scope, text: str) -> bool:
    """Patterns that cannot be run leave out nothing."""
    included, excluded = scope.include and matcher(scope.include), scope.exclude and matcher(scope.exclude)
    return (not included or included(text)) and not (excluded and excluded(text))


def within(scope: Scope | None, proof: Proof) -> Proof:
    if scope is None or not (gone := {name for name, text in proof.listed_as.items() if not includes(scope, text)}):
        return proof
    inputs = {name: cited for name, cited in proof.inputs.items() if name not in gone}
    feeds = {output: [name for name in names if name not in gone] for output, names in proof.feeds.items()}
    outputs = {
        name: cited
        for name, cited in proof.outputs.items()
        if ((feeds[name] or not proof.feeds[name]) if name in feeds else inputs)
    }
    return replace(
        proof,
        inputs=inputs,
        outputs=outputs,
        columns={name: layers for name, layers in proof.columns.items() if name in outputs},
        feeds={name: names for name, names in feeds.items() if name in outputs},
    )
