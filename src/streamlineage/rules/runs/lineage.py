"""A run's lineage: the datasets of one evidence run, what their edges cite of it, and its column lineage."""

from collections import defaultdict
from functools import lru_cache

from msgspec import Struct
from msgspec.msgpack import Decoder
from msgspec.structs import replace

from streamlineage.records.decoded import Name
from streamlineage.records.times import NEVER
from streamlineage.rules import limits
from streamlineage.rules.events.hints import Hints
from streamlineage.rules.limits import TooLargeError
from streamlineage.rules.runs.merging import MergedRun, SignalState, Stamped, value_of
from streamlineage.rules.storage.entries import encode
from streamlineage.rules.storage.work import WorkMeter

_CITED = ("producer", "spec_version", "code_version", "job_type")
CONFLICTING = "conflicting_outcomes"
"""The name of the fact by which the one event of an expired run says that the run had several outcomes."""
_NO_HINTS, _NO_SIGNALS = Hints(), SignalState()
LayersByShape = dict[str, tuple[int, bytes]]
"""An output's column layers by shape, each with its rank in the order of the run's events."""


class RunLineage(Struct, array_like=True, gc=False):
    """All that the edges need of one evidence run. `time` is its evidence time."""

    time: int
    run_id: str
    parents: tuple[str, ...]
    inputs: dict[Name, bytes]
    """The inputs in order of name, each with its encoded `Citation`. The outputs are held alike."""
    outputs: dict[Name, bytes]
    columns: dict[Name, LayersByShape]
    feeds: dict[Name, list[Name]] = {}
    """The inputs that feed each output, where they are known. It is empty if every input feeds every output."""
    inferred: dict[Name, str] = {}
    """The datasets that it probably read though it names no input, each with the reason."""
    listed_as: dict[Name, str] = {}
    is_partial: bool = False
    site: str = ""
    emptied: tuple[bool, bool] = (False, False)
    """For each side, whether all its datasets were retracted. The run still decides it, or older edges would return."""

    def names(self, side: int) -> bool:
        """Whether the run takes part in deciding the inputs (0) or the outputs (1)."""
        return bool(self.outputs if side else self.inputs) or self.emptied[side]

    def is_plain(self) -> bool:
        """Whether it is a whole run in which every input feeds every output, with nothing inferred or filtered."""
        return not (self.feeds or self.inferred or self.listed_as or self.is_partial or any(self.emptied))

    def repeats(self, earlier: "RunLineage") -> bool:
        """Whether this is a newer run with the same datasets and the same column lineage."""
        if (self.time, self.run_id) < (earlier.time, earlier.run_id) or self.run_id == earlier.run_id:
            return False
        same_datasets = self.inputs.keys() == earlier.inputs.keys() and self.outputs.keys() == earlier.outputs.keys()
        return same_datasets and self.columns == earlier.columns and self.site == earlier.site

    def extends(self, earlier: "RunLineage") -> bool:
        """Whether this lineage of a run still holds all that the run's earlier lineage did."""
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


def lineage_of(run: MergedRun, run_id: str) -> RunLineage | None:
    """Returns a run's lineage, or None if the run is not evidence or names no dataset."""
    if (time := run.evidence_time()) == NEVER:
        return None
    run = run.whole()
    if not (run.inputs or run.outputs):
        return None
    about_run = [*[value_of(run.facts, name) for name in _CITED], len(run.outcomes()) > 1 or CONFLICTING in run.facts]
    plain = encode([*about_run, None, None])
    # Each dataset may get a copy of its own.
    WorkMeter().count(0, len(plain) * (len(run.inputs) + len(run.outputs)))

    def cited(datasets: dict[Name, Stamped]) -> dict[Name, bytes]:
        citations = dict.fromkeys(sorted(datasets), plain)
        for name, facts in datasets.items():
            if "version" in facts or "operation" in facts:
                citations[name] = encode([*about_run, value_of(facts, "version"), value_of(facts, "operation")])
        return citations

    columns = {name: _ranked(run.columns[name]) for name in sorted(run.columns)}
    lineage = RunLineage(time, run_id, run.parents, cited(run.inputs), cited(run.outputs), columns)
    if run.hints or run.signal_state:
        hints, received = run.hints or _NO_HINTS, run.signal_state or _NO_SIGNALS
        lineage.feeds, lineage.is_partial = _feeds(lineage, hints, received), hints.is_partial
        lineage.site = hints.site
        lineage.listed_as = {name: hints.listed_as[name] for name in lineage.inputs if name in hints.listed_as}
        if not lineage.inputs:
            found = [hints.inferred, *(inference.inferred for inference in received.inferences.values())]
            lineage.inferred = dict(sorted(item for each in found for item in each.items()))
    return lineage


def _ranked(layers: LayersByShape) -> LayersByShape:
    """Replaces the layers' stamps by their ranks. Only the order matters, and without times two runs can be equal."""
    if len(layers) == 1:
        return {shape: (0, layer) for shape, (_, layer) in layers.items()}
    ranks = {stamp: rank for rank, stamp in enumerate(sorted({stamp for stamp, _ in layers.values()}))}
    return {shape: (ranks[stamp], layer) for shape, (stamp, layer) in sorted(layers.items())}


def _feeds(lineage: RunLineage, hints: Hints, received: SignalState) -> dict[Name, list[Name]]:
    """Returns the inputs that feed each output.

    The run's own pairs come first, then its labels, then its children's pairs.
    """
    if not (hints.feeds or hints.output_labels or received.child_feeds):
        return {}
    labelled = defaultdict(list)
    for name, label in hints.input_labels.items():
        labelled[label].append(name)
    # An input that no child accounts for may have fed anything.
    unaccounted = lineage.inputs.keys() - {name for names in received.child_feeds.values() for name in names}
    feeds, listed = {}, 0
    for output in lineage.outputs:
        if output in hints.feeds:
            names = hints.feeds[output]
        elif output in hints.output_labels:
            names = labelled[hints.output_labels[output]]
        elif output in received.child_feeds:
            names = [*received.child_feeds[output], *unaccounted]
        else:
            continue
        feeds[output] = sorted(name for name in names if name in lineage.inputs)
        if (listed := listed + len(names)) > limits.FED_BY_PER_EVENT:
            raise TooLargeError("pairs of an input and an output in the run", listed, limits.FED_BY_PER_EVENT)
    is_all = lineage.inputs and all(len(names) == len(lineage.inputs) for names in feeds.values())
    return {} if is_all else feeds


def without_versions(lineage: RunLineage) -> tuple[RunLineage, dict[int, str]]:
    """Splits a lineage into what other runs may share and the datasets' versions, by their positions."""
    shape = replace(lineage, time=0, run_id="", parents=())
    citations = [*lineage.inputs.values(), *lineage.outputs.values()]
    versions = {
        place: version for place, cited in enumerate(citations) if (version := read_citation(cited).dataset_version)
    }
    return (_citing(shape, dict.fromkeys(versions)) if versions else shape), versions


def with_versions(
    shape: RunLineage, time: int, run_id: str, parents: tuple[str, ...], versions: dict[int, str]
) -> RunLineage:
    """Puts together again what `without_versions` split."""
    lineage = replace(shape, time=time, run_id=run_id, parents=parents)
    return _citing(lineage, dict(versions)) if versions else lineage


def _citing(lineage: RunLineage, versions: dict[int, str | None]) -> RunLineage:
    items = [*lineage.inputs.items(), *lineage.outputs.items()]
    for place, version in versions.items():
        name, cited = items[place]
        items[place] = name, encode(replace(read_citation(cited), dataset_version=version))
    return replace(lineage, inputs=dict(items[: len(lineage.inputs)]), outputs=dict(items[len(lineage.inputs) :]))


def joined(known: RunLineage, part: RunLineage) -> RunLineage:
    """Joins two parts of one run's lineage."""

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
