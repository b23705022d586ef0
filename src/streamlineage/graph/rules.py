"""The name rules that a reader applies: how names are spelled, what is collapsed, and which jobs are ignored."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, Self

from streamlineage.elements.parts import Node
from streamlineage.reading.naming.names import NameSettings
from streamlineage.reading.naming.spelling import fitting
from streamlineage.records.keys import COLLAPSE, HISTORY_OFF, LAYOUT


class ReaderRules(NamedTuple):
    """The reader's own settings, and what the workers have published. A `collapse_*` list of its own wins."""

    own: NameSettings
    collapsed: Mapping[str, Any] = {}
    of_graph: NameSettings | None = None
    history_off_since: str | None = None
    """Set while the workers record no changes."""

    @classmethod
    def of(cls, own: NameSettings, meta: Mapping[bytes, Mapping[str, Any]]) -> Self:
        """Returns the rules for a reader with these settings, given the meta topic's current records."""
        rules = cls(own, history_off_since=meta.get(HISTORY_OFF, {}).get("since"))
        return rules.with_meta(COLLAPSE, meta.get(COLLAPSE)).with_meta(LAYOUT, meta.get(LAYOUT))

    def with_meta(self, key: bytes, record: Mapping[str, Any] | None) -> Self:
        """Takes in a record of the meta topic."""
        if key == COLLAPSE:
            return self._replace(collapsed=record or {})
        if key == LAYOUT:
            rules = (record or {}).get("settings")
            return self._replace(
                of_graph=None if rules is None else NameSettings.model_validate(rules.get("names", {}))
            )
        return self

    @property
    def spelling(self) -> NameSettings:
        """The rules by which a name that a person types is looked up."""
        return self.of_graph or self.own

    @property
    def ignore_jobs(self) -> tuple[str, ...]:
        return (*self.own.ignore_jobs, *self.spelling.ignore_jobs)

    def unlisted(self, exclude: Iterable[str] | str = (), include_collapsed: bool = False) -> "Unlisted":
        excluded = (exclude,) if isinstance(exclude, str) else tuple(exclude)
        given = {} if include_collapsed else {**self.collapsed, **self.own.collapse_patterns()}
        return Unlisted((*excluded, *given.get("collapse_datasets", ())), (*excluded, *given.get("collapse_jobs", ())))


class Unlisted(NamedTuple):
    """The patterns of the nodes that an answer walks through and does not list."""

    datasets: tuple[str, ...]
    jobs: tuple[str, ...]

    def fits(self, node: Node) -> bool:
        """Whether a pattern fits its own name. So a table renamed from `x__dbt_tmp` to `x` is listed."""
        patterns = self.jobs if node.type == "job" else self.datasets
        return bool(patterns) and fitting(patterns)((node.namespace, node.name))
