"""What people have taken back of a job's lineage, applied to its runs' proofs and to its declarations."""

from collections.abc import Collection, Iterable

from msgspec.structs import replace

from streamlineage.records.decoded import Name
from streamlineage.records.times import LATEST, NEVER
from streamlineage.rules.columns import make_layer, read_layer, shape_of
from streamlineage.rules.evidence import READS, WRITES
from streamlineage.rules.proofs import Proof, read_citation
from streamlineage.rules.signals import Retracted


class Retractions:
    """Those that bear on what was said at one time."""

    def __init__(self, subjects: Iterable[Retracted], time: int) -> None:
        self._runs: list[Retracted] = []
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

    def of_run(self, proof: Proof) -> Proof | None:
        """The same object if nothing is taken from it."""
        if self._runs:
            producer = read_citation(next(iter((proof.inputs or proof.outputs).values()))).producer
            if any(each.run_id in (None, proof.run_id) and each.producer in (None, producer) for each in self._runs):
                return None
        if not (self._datasets[READS] or self._datasets[WRITES] or self._pairs or self._sources):
            return proof
        inputs = {name: cited for name, cited in proof.inputs.items() if self.allows(READS, name)}
        outputs = {name: cited for name, cited in proof.outputs.items() if self.allows(WRITES, name)}
        feeds = {name: self.feeds(name, proof.feeds.get(name), inputs) for name in outputs}
        columns = {}
        for name, layers in proof.columns.items():
            kept = sorted((rank, self.layer(name, layer)) for rank, layer in layers.values()) if name in outputs else []
            if shaped := {shape_of(layer): (rank, layer) for rank, layer in kept if layer}:
                columns[name] = shaped
        left = replace(
            proof,
            inputs=inputs,
            outputs=outputs,
            columns=columns,
            feeds={name: names for name, names in feeds.items() if names is not None},
            inferred={name: why for name, why in proof.inferred.items() if self._may_infer(name, outputs)},
            emptied=(bool(proof.inputs) and not inputs, bool(proof.outputs) and not outputs),
        )
        return proof if left == proof else left

    def allows_declarations(self) -> bool:
        return not any(each.run_id is None and each.producer is None for each in self._runs)

    def allows(self, side: int, dataset: Name) -> bool:
        return dataset not in self._datasets[side]

    def feeds(self, output: Name, given: list[Name] | None, inputs: Collection[Name]) -> list[Name] | None:
        """None stands for all of the inputs."""
        denied = self._pairs.get(output, set())
        if given is None and denied.isdisjoint(inputs):
            return None
        return [
            name for name in (inputs if given is None else given) if self.allows(READS, name) and name not in denied
        ]

    def layer(self, output: Name, layer: bytes) -> bytes:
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
