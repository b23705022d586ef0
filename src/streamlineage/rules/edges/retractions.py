"""Applies what people have retracted to the lineage of a job's runs and to its declarations."""

from collections.abc import Collection, Iterable

from msgspec.structs import replace

from streamlineage.records.decoded import Name
from streamlineage.records.times import LATEST, NEVER
from streamlineage.rules.edges.rows import READS, WRITES
from streamlineage.rules.events.columns import make_layer, read_layer, shape_of
from streamlineage.rules.events.signals import RetractionSubject
from streamlineage.rules.runs.lineage import RunLineage, read_citation


class Retractions:
    """The retractions that apply to a run or a declaration of one time."""

    def __init__(self, subjects: Iterable[RetractionSubject], time: int) -> None:
        self._runs: list[RetractionSubject] = []
        self._datasets: tuple[set[Name], set[Name]] = set(), set()
        self._pairs: dict[Name, set[Name]] = {}
        self._sources: set[tuple[Name | None, str | None, Name | None, str | None]] = set()
        for subject in subjects:
            if not _or(subject.since, NEVER) <= time <= _or(subject.until, LATEST):
                continue
            if subject.dataset:
                for side in self._datasets:
                    side.add(subject.dataset)
            elif subject.column:
                self._sources.add((subject.write, subject.column, subject.read, subject.source_column))
            elif subject.read and subject.write:
                self._pairs.setdefault(subject.write, set()).add(subject.read)
            elif edge := subject.read or subject.write:
                self._datasets[READS if subject.read else WRITES].add(edge)
            else:
                self._runs.append(subject)

    def of_run(self, lineage: RunLineage) -> RunLineage | None:
        """Returns what is left of a run's lineage: None if it is voided, and the same object if nothing is taken."""
        if self._runs:
            producer = read_citation(next(iter((lineage.inputs or lineage.outputs).values()))).producer
            if any(each.run_id in (None, lineage.run_id) and each.producer in (None, producer) for each in self._runs):
                return None
        if not (self._datasets[READS] or self._datasets[WRITES] or self._pairs or self._sources):
            return lineage
        inputs = {name: cited for name, cited in lineage.inputs.items() if self.allows(READS, name)}
        outputs = {name: cited for name, cited in lineage.outputs.items() if self.allows(WRITES, name)}
        feeds = {name: self.feeds(name, lineage.feeds.get(name), inputs) for name in outputs}
        columns = {}
        for name, layers in lineage.columns.items():
            kept = sorted((rank, self.layer(name, layer)) for rank, layer in layers.values()) if name in outputs else []
            if shaped := {shape_of(layer): (rank, layer) for rank, layer in kept if layer}:
                columns[name] = shaped
        left = replace(
            lineage,
            inputs=inputs,
            outputs=outputs,
            columns=columns,
            feeds={name: names for name, names in feeds.items() if names is not None},
            inferred={name: why for name, why in lineage.inferred.items() if self._may_infer(name, outputs)},
            emptied=(bool(lineage.inputs) and not inputs, bool(lineage.outputs) and not outputs),
        )
        return lineage if left == lineage else left

    def allows_declarations(self) -> bool:
        """Whether declarations of this time count. They do not in a period that was voided for every producer."""
        return not any(each.run_id is None and each.producer is None for each in self._runs)

    def allows(self, side: int, dataset: Name) -> bool:
        return dataset not in self._datasets[side]

    def feeds(self, output: Name, given: list[Name] | None, inputs: Collection[Name]) -> list[Name] | None:
        """Returns the inputs that may feed an output. None, in `given` and in the result, stands for all the inputs."""
        denied = self._pairs.get(output, set())
        if given is None and denied.isdisjoint(inputs):
            return None
        return [
            name for name in (inputs if given is None else given) if self.allows(READS, name) and name not in denied
        ]

    def layer(self, output: Name, layer: bytes) -> bytes:
        """Returns an output's column lineage without the retracted sources."""
        gone = self._datasets[READS].union(self._pairs.get(output, ()))
        if not (layer and (gone or self._sources)):
            return layer
        columns = read_layer(layer)
        kept = {
            column: tuple(
                source
                for source in sources
                if source[:2] not in gone
                and self._sources.isdisjoint((output, column, source[:2], name) for name in (source[2], None))
            )
            for column, sources in columns.items()
        }
        return layer if kept == columns else make_layer({column: found for column, found in kept.items() if found})

    def _may_infer(self, name: Name, outputs: Collection[Name]) -> bool:
        return self.allows(READS, name) and not any(name in self._pairs.get(output, ()) for output in outputs)


def _or(time: int | None, default: int) -> int:
    return default if time is None else time
