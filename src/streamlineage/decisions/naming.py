"""Which names were one dataset, and when each was renamed or dropped. It is all that a trace needs of the datasets."""

from collections import defaultdict
from collections.abc import Iterable

from streamlineage.records.aliases import joined_names
from streamlineage.records.decoded import Name, Record, name_of


class Naming:
    """Its mappings are by identity."""

    def __init__(self, datasets: Iterable[Record]) -> None:
        symlinks, renames, ends = [], [], []
        for dataset in datasets:
            name = name_of(dataset)
            for alias in dataset["aliases"]:
                if alias["renamed_at"]:
                    renames.append((alias["renamed_at"], name_of(alias), name))
                else:
                    symlinks.append((name, name_of(alias)))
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

    def spellings(self, name: Name) -> list[Name]:
        """The name and its symlinks."""
        return self._spellings.get(self.identity(name), [name])
