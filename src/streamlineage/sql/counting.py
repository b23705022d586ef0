"""sqlglot's parsers, made to count their work. The methods are private to the version that is pinned."""

from collections.abc import Callable
from functools import cache
from typing import Any

from sqlglot import exp
from sqlglot.parser import Parser

from streamlineage.sql.effort import STEPS_PER_NODE, TooComplexError, descend, meter, spend

_STEPS = ("_advance", "_match")
_RECURSIVE = ("_parse_assignment", "_parse_unary", "_parse_types", "_parse_table", "_parse_select", "_parse_statement")
_NODES_PER_TOKEN = 3

_Method = Callable[..., Any]


@cache
def counting(base: Any) -> type[Parser]:
    """Returns a subclass of a sqlglot parser that spends steps as it works."""

    class Counting(base):  # type: ignore[misc]
        _pivot_columns = 1

        def __init__(self, *args: Any, **options: Any) -> None:
            super().__init__(*args, **options)
            # Athena's hands each statement to one of these.
            for name in ("_hive_parser", "_trino_parser"):
                if (inner := getattr(self, name, None)) is not None:
                    setattr(self, name, counting(inner.__class__)(dialect=inner.dialect, max_nodes=inner.max_nodes))

        def _parse_function_call(self, *args: Any, **options: Any) -> exp.Expr | None:
            # Some calls are rewritten with an argument twice, which doubles the tree at each level.
            start = self._index
            call: exp.Expr | None = super()._parse_function_call(*args, **options)
            if call is not None:
                size = sum(1 for _ in call.walk())
                spend(size + STEPS_PER_NODE * max(0, size - _NODES_PER_TOKEN * (self._index - start)))
            return call

        def _parse_pivot(self) -> Any:
            outer, self._pivot_columns = self._pivot_columns, 1
            try:
                return super()._parse_pivot()
            finally:
                self._pivot_columns = outer

        def _parse_pivot_aggregation(self) -> Any:
            self._pivot_columns += 1
            return super()._parse_pivot_aggregation()

        def _parse_pivot_in(self) -> Any:
            # A pivot has a column for each combination of its aggregates and values.
            values = super()._parse_pivot_in()
            self._pivot_columns *= len(values.expressions) or 1
            spend(STEPS_PER_NODE * self._pivot_columns)
            return values

    for name in _STEPS:
        setattr(Counting, name, _as_step(getattr(base, name)))
    for name in _RECURSIVE:
        setattr(Counting, name, _as_level(getattr(base, name)))
    return Counting


def _as_step(method: _Method) -> _Method:
    def counted(*args: Any, **options: Any) -> Any:
        # `spend` is written out, as this runs about a hundred times for each token.
        meter.left -= 2
        if meter.left < 0:
            raise TooComplexError
        return method(*args, **options)

    return counted


def _as_level(method: _Method) -> _Method:
    def counted(*args: Any, **options: Any) -> Any:
        try:
            descend()
            return method(*args, **options)
        finally:
            meter.depth -= 1

    return counted
