"""What a role's patterns come to, for whoever writes them."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from streamlineage.access.config import Role
from streamlineage.access.grants import Grants, Level, grants_of
from streamlineage.reading.naming.names import Names, NameSettings
from streamlineage.records.aliases import joined_names
from streamlineage.records.decoded import name_of

Asset = tuple[str, str, str]

TOPICS = "datasets", "jobs"
_FIELDS = "hide", "hide_details", "details", "exists"


class Verdict(NamedTuple):
    """What a role may know of a name, and which pattern decides that."""

    type: str
    namespace: str
    name: str
    sees: str
    because: str


class _GrantPattern(NamedTuple):
    field: str
    pattern: str
    alone: Grants
    """The grants that this pattern gives by itself or, if it denies, leaves of everything."""

    def fits(self, asset: Asset) -> bool:
        return self.alone.level(*asset) is not (Level.DETAILS if self.field.startswith("hide") else Level.NOTHING)

    def __str__(self) -> str:
        return f"{self.field} {self.pattern}"


def normalised(namespace: str, name: str, settings: NameSettings) -> list[Asset]:
    """What the name would be as a dataset's, and as a job's."""
    names = Names(settings)
    spelled = {"dataset": names.dataset((namespace, name)), "job": names.job((namespace, name))}
    return [(type, *each) for type, each in spelled.items() if each and (type == "dataset" or "://" not in namespace)]


def judge(role: Role, names: NameSettings, assets: Iterable[Asset]) -> Iterator[Verdict]:
    grants, rules = grants_of(role, names) or Grants(), _rules(role, names)
    for asset in assets:
        level = grants.level(*asset)
        deciding = (str(rule) for rule in rules if rule.fits(asset) and (level or rule.field == "hide"))
        yield Verdict(*asset, level.name.lower(), next(deciding, "no grant fits"))


def name_groups(records: Callable[[str], Iterable[Mapping[str, Any]]]) -> list[list[Asset]]:
    """The names of each job and dataset, former ones too. `records` gives those of a topic in `TOPICS`."""

    links = ((name_of(found), name_of(other)) for found in records("datasets") for other in (found, *found["aliases"]))
    datasets = defaultdict(list)
    for name, least in joined_names(links).items():
        datasets[least].append(("dataset", *name))
    return [*datasets.values(), *([("job", *name_of(job))] for job in records("jobs"))]


def idle_patterns(role: Role, names: NameSettings, assets: Collection[Asset]) -> list[tuple[str, str]]:
    """The field and the text of each pattern that fits no job or dataset."""
    return [rule[:2] for rule in _rules(role, names) if not any(map(rule.fits, assets))]


def warnings_for(role: Role, names: NameSettings, groups: Sequence[Sequence[Asset]]) -> list[str]:
    """Warns of each pattern that fits nothing, and of each dataset that is hidden under only some of its names."""
    grants, rules = grants_of(role, names) or Grants(), _rules(role, names)
    idle = idle_patterns(role, names, [asset for group in groups for asset in group])
    joined = [
        f"{'/'.join(denied[1:])} is under `{rule}`, but the same dataset is visible as {'/'.join(shown[1:])}"
        for group in groups
        if len(group) > 1
        for rule in rules
        if rule.field.startswith("hide")
        for denied in filter(rule.fits, group)
        for shown in group
        if grants.level(*shown) > rule.alone.level(*denied)
    ]
    return [*(f"`{field} {pattern}` fits no job or dataset" for field, pattern in idle), *sorted(joined)]


def _rules(role: Role, names: NameSettings) -> list[_GrantPattern]:
    """A role's patterns one by one, in the order in which they decide."""
    return [
        _GrantPattern(field, pattern, grants_of(Role.model_validate(base | {field: pattern}), names) or Grants())
        for field in _FIELDS
        for base in [{"details": "*"} if field.startswith("hide") else {}]
        for pattern in getattr(role, field)
    ]
