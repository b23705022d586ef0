"""Which names were one dataset, and when each was renamed or dropped. It is all that a trace needs of the datasets."""

from collections import defaultdict
from collections.abc import Iterable

from streamlineage.reading.naming.stores import kind_of
from streamlineage.records.aliases import joined_names
from streamlineage.records.decoded import Name, Record, name_of


class Naming:
    """Its mappings are by identity."""

    def __init__(self, datasets: Iterable[Record]) -> None:
        symlinks, renames, ends = [], [], []
        self._paths: dict[Name, str | None] = {}
        """The paths that have a table's name too, each with the time of its drop if it is dropped."""
        for dataset in datasets:
            name = name_of(dataset)
            for alias in dataset["aliases"]:
                if alias["renamed_at"]:
                    renames.append((alias["renamed_at"], name_of(alias), name))
                else:
                    symlinks.append((name, name_of(alias)))
                    if kind_of(name[0]).holds in ("objects", "files"):
                        self._paths[name] = dataset["dropped_at"] if dataset["lifecycle"] == "dropped" else None
            if dataset["dropped_at"]:
                ends.append((name, dataset["dropped_at"]))
            if dataset["renamed_to"]:
                ends.append((name, dataset["renamed_to"]["renamed_at"]))
        self._joined = joined_names(symlinks)
        self._spellings: defaultdict[Name, list[Name]] = defaultdict(list)
        self.renames: defaultdict[Name, list[tuple[str, Name]]] = defaultdict(list)
        """The time and the former name of each rename to it."""
        self.successors: defaultdict[Name, list[Name]] = defaultdict(list)
        self.ends: defaultdict[Name, list[str]] = defaultdict(list)
        for name, identity in self._joined.items():
            self._spellings[identity].append(name)
        for time, former, name in renames:
            self.renames[self.identity(name)].append((time, former))
            self.successors[self.identity(former)].append(self.identity(name))
        for name, time in ends:
            self.ends[self.identity(name)].append(time)

    def identity(self, name: Name) -> Name:
        return self._joined.get(name, name)

    def has_left(self, name: Name, written: Name, time: str) -> bool:
        """Whether `name` is a dropped path, and a write at that time went to the table's next one."""
        dropped = self._paths.get(name)
        return dropped is not None and dropped < time and written != name and written in self._paths

    def spellings(self, name: Name) -> list[Name]:
        """The name and its symlinks."""
        return self._spellings.get(self.identity(name), [name])
