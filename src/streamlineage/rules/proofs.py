"""What one evidence run proves, in brief: its datasets, what their edges cite of it, and its column lineage."""

from functools import lru_cache

from msgspec import Struct
from msgspec.msgpack import Decoder

from streamlineage.records.decoded import Name
from streamlineage.rules.entries import encode
from streamlineage.rules.runs import Run, Stamped, value_of

_CITED = ("producer", "spec_version", "code_version", "job_type")


class Proof(Struct, array_like=True, gc=False):
    time: int
    run_id: str
    parents: tuple[str, ...]
    inputs: dict[Name, bytes]
    """In order, each with its citation."""
    outputs: dict[Name, bytes]
    columns: dict[Name, dict[str, tuple[int, bytes]]]
    """Each output's layers by shape, with their stamps."""

    def repeats(self, earlier: "Proof") -> bool:
        """Whether this is a newer run with the same datasets and the same column lineage."""
        if (self.time, self.run_id) < (earlier.time, earlier.run_id) or self.run_id == earlier.run_id:
            return False
        same_datasets = self.inputs.keys() == earlier.inputs.keys() and self.outputs.keys() == earlier.outputs.keys()
        return same_datasets and self._layers() == earlier._layers()

    def _layers(self) -> dict[Name, object]:
        """A stamp matters only where it decides between layers."""
        return {
            output: layers if len(layers) > 1 else layer
            for output, layers in self.columns.items()
            for _, layer in layers.values()
        }


def proof_of(run: Run, run_id: str, time: int) -> Proof:
    about_run = [*[value_of(run.facts, name) for name in _CITED], len(run.outcomes()) > 1]
    plain = encode([*about_run, None, None])

    def cited(datasets: dict[Name, Stamped]) -> dict[Name, bytes]:
        citations = dict.fromkeys(sorted(datasets), plain)
        for name, facts in datasets.items():
            if "version" in facts or "operation" in facts:
                citations[name] = encode([*about_run, value_of(facts, "version"), value_of(facts, "operation")])
        return citations

    return Proof(time, run_id, run.parents, cited(run.inputs), cited(run.outputs), run.columns)


class Citation(Struct, array_like=True, frozen=True, gc=False):
    """What an edge cites of a run. Edges are compared by its encoding."""

    producer: str | None
    spec_version: str | None
    code_version: str | None
    job_type: str | None
    conflicting_outcomes: bool
    dataset_version: str | None
    operation: str | None


read_citation = lru_cache(maxsize=1024)(Decoder(Citation).decode)
