"""What one evidence run proves, in brief: its datasets, what their edges cite of it, and its column lineage."""

from collections import defaultdict
from functools import lru_cache

from msgspec import Struct
from msgspec.msgpack import Decoder
from msgspec.structs import replace

from streamlineage.records.decoded import Name
from streamlineage.records.times import NEVER
from streamlineage.rules import limits
from streamlineage.rules.entries import encode
from streamlineage.rules.hints import Hints
from streamlineage.rules.limits import TooLargeError
from streamlineage.rules.runs import Run, Signalled, Stamped, value_of
from streamlineage.rules.work import Work

_CITED = ("producer", "spec_version", "code_version", "job_type")
CONFLICTING = "conflicting_outcomes"
"""The fact by which an expired run's one event says that it had several ends."""
_NO_HINTS, _NO_SIGNALS = Hints(), Signalled()
Layers = dict[str, tuple[int, bytes]]
"""An output's column layers by shape, each with its place in the order of the run's events."""


class Proof(Struct, array_like=True, gc=False):
    time: int
    run_id: str
    parents: tuple[str, ...]
    inputs: dict[Name, bytes]
    """In order, each with its citation."""
    outputs: dict[Name, bytes]
    columns: dict[Name, Layers]
    feeds: dict[Name, list[Name]] = {}
    """Empty if every input feeds every output. Otherwise it has each output whose inputs are known."""
    inferred: dict[Name, str] = {}
    """What it probably read though it names no input, each with the reason."""
    listed_as: dict[Name, str] = {}
    is_partial: bool = False
    site: str = ""
    emptied: tuple[bool, bool] = (False, False)
    """The sides whose datasets were all taken back. It still decides those, or older edges would return."""

    def names(self, side: int) -> bool:
        """Whether it has a say on the inputs (0) or on the outputs (1)."""
        return bool(self.outputs if side else self.inputs) or self.emptied[side]

    def is_plain(self) -> bool:
        return not (self.feeds or self.inferred or self.listed_as or self.is_partial or any(self.emptied))

    def repeats(self, earlier: "Proof") -> bool:
        """Whether this is a newer run with the same datasets and the same column lineage."""
        if (self.time, self.run_id) < (earlier.time, earlier.run_id) or self.run_id == earlier.run_id:
            return False
        same_datasets = self.inputs.keys() == earlier.inputs.keys() and self.outputs.keys() == earlier.outputs.keys()
        return same_datasets and self.columns == earlier.columns and self.site == earlier.site

    def extends(self, earlier: "Proof") -> bool:
        """Whether the same run now proves all that it did."""
        return (
            self.time >= earlier.time
            and (self.is_partial, self.site) == (earlier.is_partial, earlier.site)
            and all(self.names(side) or not earlier.names(side) for side in (0, 1))
            and self.inputs.keys() >= earlier.inputs.keys()
            and self.outputs.keys() >= earlier.outputs.keys()
            and self.inferred.keys() >= earlier.inferred.keys()
            and self.feeds.keys() >= earlier.feeds.keys()
            and all(self.columns.get(name, {}).keys() >= layers.keys() for name, layers in earlier.columns.items())
            and all(
                set(feeds).issuperset(earlier.feeds.get(name, earlier.inputs))
                for name, feeds in self.feeds.items()
                if name in earlier.outputs
            )
        )


def proof_of(run: Run, run_id: str) -> Proof | None:
    """None for a run that is no evidence, or names no dataset."""
    if (time := run.evidence_time()) == NEVER:
        return None
    run = run.whole()
    if not (run.inputs or run.outputs):
        return None
    about_run = [*[value_of(run.facts, name) for name in _CITED], len(run.outcomes()) > 1 or CONFLICTING in run.facts]
    plain = encode([*about_run, None, None])
    # Each dataset may get a copy of its own.
    Work().count(0, len(plain) * (len(run.inputs) + len(run.outputs)))

    def cited(datasets: dict[Name, Stamped]) -> dict[Name, bytes]:
        citations = dict.fromkeys(sorted(datasets), plain)
        for name, facts in datasets.items():
            if "version" in facts or "operation" in facts:
                citations[name] = encode([*about_run, value_of(facts, "version"), value_of(facts, "operation")])
        return citations

    columns = {name: _ranked(run.columns[name]) for name in sorted(run.columns)}
    proof = Proof(time, run_id, run.parents, cited(run.inputs), cited(run.outputs), columns)
    if run.hints or run.signalled:
        hints, told = run.hints or _NO_HINTS, run.signalled or _NO_SIGNALS
        proof.feeds, proof.is_partial = _feeds(proof, hints, told), hints.is_partial
        proof.site = hints.site
        proof.listed_as = {name: hints.listed_as[name] for name in proof.inputs if name in hints.listed_as}
        if not proof.inputs:
            found = [hints.inferred, *(verdict.inferred for verdict in told.verdicts.values())]
            proof.inferred = dict(sorted(item for each in found for item in each.items()))
    return proof


def _ranked(layers: Layers) -> Layers:
    """Only the order of the stamps matters, and without their times two runs can be equal."""
    if len(layers) == 1:
        return {shape: (0, layer) for shape, (_, layer) in layers.items()}
    ranks = {stamp: rank for rank, stamp in enumerate(sorted({stamp for stamp, _ in layers.values()}))}
    return {shape: (ranks[stamp], layer) for shape, (stamp, layer) in sorted(layers.items())}


def _feeds(proof: Proof, hints: Hints, told: Signalled) -> dict[Name, list[Name]]:
    """The run's own pairs come first, then its labels, then its children's pairs."""
    if not (hints.feeds or hints.output_labels or told.child_feeds):
        return {}
    labelled = defaultdict(list)
    for name, label in hints.input_labels.items():
        labelled[label].append(name)
    # An input that no child accounts for may have fed anything.
    unaccounted = proof.inputs.keys() - {name for names in told.child_feeds.values() for name in names}
    feeds, listed = {}, 0
    for output in proof.outputs:
        if output in hints.feeds:
            names = hints.feeds[output]
        elif output in hints.output_labels:
            names = labelled[hints.output_labels[output]]
        elif output in told.child_feeds:
            names = [*told.child_feeds[output], *unaccounted]
        else:
            continue
        feeds[output] = sorted(name for name in names if name in proof.inputs)
        if (listed := listed + len(names)) > limits.FED_BY_PER_EVENT:
            raise TooLargeError("pairs of an input and an output in the run", listed, limits.FED_BY_PER_EVENT)
    is_all = proof.inputs and all(len(names) == len(proof.inputs) for names in feeds.values())
    return {} if is_all else feeds


def without_versions(proof: Proof) -> tuple[Proof, dict[int, str]]:
    """What a proof may share with those of other runs, and its datasets' versions by their places."""
    shape = replace(proof, time=0, run_id="", parents=())
    citations = [*proof.inputs.values(), *proof.outputs.values()]
    versions = {
        place: version for place, cited in enumerate(citations) if (version := read_citation(cited).dataset_version)
    }
    return (_citing(shape, dict.fromkeys(versions)) if versions else shape), versions


def with_versions(shape: Proof, time: int, run_id: str, parents: tuple[str, ...], versions: dict[int, str]) -> Proof:
    proof = replace(shape, time=time, run_id=run_id, parents=parents)
    return _citing(proof, dict(versions)) if versions else proof


def _citing(proof: Proof, versions: dict[int, str | None]) -> Proof:
    items = [*proof.inputs.items(), *proof.outputs.items()]
    for place, version in versions.items():
        name, cited = items[place]
        items[place] = name, encode(replace(read_citation(cited), dataset_version=version))
    return replace(proof, inputs=dict(items[: len(proof.inputs)]), outputs=dict(items[len(proof.inputs) :]))


def joined(known: Proof, part: Proof) -> Proof:
    """Of two parts of one run's proof."""

    def cited(first: dict[Name, bytes], second: dict[Name, bytes]) -> dict[Name, bytes]:
        return dict(sorted((first | second | {name: c for name, c in first.items() if c != UNCITED}).items()))

    return replace(
        known,
        parents=tuple(sorted({*known.parents, *part.parents})),
        inputs=cited(known.inputs, part.inputs),
        outputs=cited(known.outputs, part.outputs),
        columns={
            name: part.columns.get(name, {}) | known.columns.get(name, {}) for name in known.columns | part.columns
        },
    )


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
UNCITED = encode(Citation(None, None, None, None, False, None, None))
