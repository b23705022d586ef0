"""Which names were one dataset, and when each was renamed or dropped. It is all that a trace needs of the datasets."""

from typing import NamedTuple

from streamlineage.elements.parts import Node
from streamlineage.reading.naming.stores import kind_of
from streamlineage.readmodel.reader import Reader
from streamlineage.records.decoded import Name, Row, name_of


class DatasetNames(NamedTuple):
    """A name and its symlinks, which are one dataset at all times."""

    spellings: list[Name]
    """In order. The first stands for all."""
    renames: set[tuple[str, Name]]
    """The time and the former name of each rename to it."""
    successors: set[Name]
    """The names that it was renamed to."""
    ends: list[str]
    """When it was dropped, or renamed away."""
    paths: dict[Name, str | None]
    """The spellings that are paths of a table, each with the time of its drop if it is dropped."""


class Naming:
    """Works out each dataset's symlinks, renames and drops from its records, when a trace first meets it."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._known: dict[Name, DatasetNames] = {}

    def identity(self, name: Name) -> Name:
        """The one name that stands for this one and its symlinks."""
        return self.of(name).spellings[0]

    def has_left(self, name: Name, written: Name, time: str) -> bool:
        """Whether `name` is a dropped path, and a write at that time went to the table's next path."""
        paths = self.of(name).paths
        return (dropped := paths.get(name)) is not None and dropped < time and written != name and written in paths

    def of(self, name: Name) -> DatasetNames:
        if name not in self._known:
            spellings, records = self._joined(name)
            found = DatasetNames(sorted(spellings), set(), set(), [], {})
            for owner, record in records.items():
                formers = [(each["renamed_at"], name_of(each)) for each in record["aliases"] if each["renamed_at"]]
                found.successors.update(owner for _, former in formers if former in spellings)
                if owner in spellings:
                    found.renames.update(formers)
                    renamed_at = record["renamed_to"] and record["renamed_to"]["renamed_at"]
                    found.ends.extend(filter(None, [record["dropped_at"], renamed_at]))
                    if len(formers) < len(record["aliases"]) and kind_of(owner[0]).holds in ("objects", "files"):
                        found.paths[owner] = record["dropped_at"] if record["lifecycle"] == "dropped" else None
            self._known |= dict.fromkeys(spellings, found)
        return self._known[name]

    def _joined(self, first: Name) -> tuple[set[Name], dict[Name, Row]]:
        """The names that symlinks join to this one, and the records that mention any of them."""
        names, records, pending = set[Name](), dict[Name, Row](), [first]
        while pending:
            if (name := pending.pop()) in names:
                continue
            names.add(name)
            for record in filter(
                None, map(self._reader.description, self._reader.alias_owners(Node("dataset", *name)))
            ):
                records[owner := name_of(record)] = record
                symlinks = [name_of(each) for each in record["aliases"] if not each["renamed_at"]]
                pending += symlinks if owner == name else [owner] * (name in symlinks)
        return names, records
