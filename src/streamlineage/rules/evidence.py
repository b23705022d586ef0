"""What an evidence run proves, as separate facts that merge by keeping the newest run's.

    READS, WRITES  a dataset                  the run names it; the payload is what an edge cites
    FEEDS          an output, an input        one run named both
    COLUMNS        an output, a layer's shape the payload is the layer
    PAIRED         an output                  the run says which inputs feed it, and they have its only FEEDS
    INFERRED_FEED  an output, an input        the run names no input, but probably read this; the payload is why
    INFERRED_READ  an input                   the same, to be found by the input

A set of runs, however many, is then one table with the newest fact under each key. Dropping the runs before some
time, as retirement and `keep_edges_for` do, is dropping the facts before it.

A run with many inputs and many outputs would give too many FEEDS. Its outputs form a *bundle*, named by their hash:

    IN_BUNDLE      an output, a bundle
    FEEDS_BUNDLE   a bundle, an input
"""

from collections import defaultdict
from collections.abc import Iterable

from msgspec import Struct
from msgspec.msgpack import Decoder
from xxhash import xxh3_128_hexdigest

from streamlineage.records.decoded import Name
from streamlineage.rules import limits
from streamlineage.rules.entries import encode
from streamlineage.rules.limits import TooLargeError
from streamlineage.rules.proofs import UNCITED, Proof
from streamlineage.rules.tables import Bound, Node, Table
from streamlineage.rules.work import Work

READS, WRITES, FEEDS, COLUMNS, IN_BUNDLE, FEEDS_BUNDLE, PAIRED, INFERRED_FEED, INFERRED_READ = range(9)
_MOST_UNBUNDLED = 8
_MOST_INSERTED = 100
"""A table that has yet to be split into pages is one list, and each insertion moves the rest of it."""

FactKey = tuple[int, str, str, str, str]
"""The kind, the two parts of the subject's name, and two of detail."""
Fact = tuple[int, str, int, bytes]
"""The run's evidence time and id, a layer's stamp within the run, and the payload."""
FactNode = Node[FactKey, Fact]
FactTable = Table[FactKey, Fact]
fact_decoder = Decoder(FactNode)


class Facts(Struct, gc=False):
    """Sorted by key."""

    keys: list[FactKey]
    values: list[Fact]


class Evidence(Struct, gc=False):
    time: int
    run_id: str
    parents: tuple[str, ...]
    reads: Facts
    writes: Facts
    """Every kind but READS."""
    is_partial: bool
    sides: tuple[bool, bool]
    """Whether it has a say on each."""

    def on(self, side: int) -> Facts:
        return self.reads if side == READS else self.writes


def evidence_of(proof: Proof) -> Evidence:
    time, run_id, inputs, outputs = proof.time, proof.run_id, proof.inputs, proof.outputs
    reads = Facts([(READS, *name, "", "") for name in inputs], [(time, run_id, 0, cited) for cited in inputs.values()])
    bare = (time, run_id, 0, b"")
    writes: dict[FactKey, Fact] = {(WRITES, *name, "", ""): (time, run_id, 0, cited) for name, cited in outputs.items()}
    unpaired = [name for name in outputs if name not in proof.feeds]
    if min(len(inputs), len(unpaired)) <= _MOST_UNBUNDLED:
        writes.update({(FEEDS, *output, *name): bare for output in unpaired for name in inputs})
    else:
        bundle = xxh3_128_hexdigest(encode(unpaired))
        writes.update({(IN_BUNDLE, *output, bundle, ""): bare for output in unpaired})
        writes.update({(FEEDS_BUNDLE, bundle, "", *name): bare for name in inputs})
    for output, names in proof.feeds.items():
        writes[PAIRED, *output, "", ""] = bare
        writes.update({(FEEDS, *output, *name): bare for name in names})
    if (pairs := len(proof.inferred) * len(outputs)) > limits.FED_BY_PER_EVENT:
        raise TooLargeError("inferred pairs of an input and an output", pairs, limits.FED_BY_PER_EVENT)
    for name, reason in proof.inferred.items():
        writes[INFERRED_READ, *name, "", ""] = fact = (time, run_id, 0, reason.encode())
        writes.update({(INFERRED_FEED, *output, *name): fact for output in outputs})
    for output, layers in proof.columns.items():
        for shape, (stamp, layer) in layers.items():
            writes[COLUMNS, *output, shape, ""] = (time, run_id, stamp, layer)
    keys = sorted(writes)
    written, sides = Facts(keys, [writes[key] for key in keys]), (proof.names(READS), proof.names(WRITES))
    return Evidence(time, run_id, proof.parents, reads, written, proof.is_partial, sides)


def facts_of(proofs: Iterable[Proof], side: int, work: Work) -> Facts:
    """The newest under each key."""
    newest: dict[FactKey, Fact] = {}
    for proof in proofs:
        facts = evidence_of(proof).on(side)
        work.count(len(facts.keys), 0)
        for key, fact in zip(facts.keys, facts.values, strict=True):
            if supersedes(fact, newest.get(key)):
                newest[key] = fact
    keys = sorted(newest)
    return Facts(keys, [newest[key] for key in keys])


def proofs_in(facts: Iterable[tuple[FactKey, Fact]], parents: tuple[str, ...]) -> list[Proof]:
    """As much of each run's proof as these facts show. State format 1 kept nothing else, and knew no pairs."""
    proofs: dict[str, Proof] = {}
    bundles: dict[str, list[Name]] = defaultdict(list)
    bundled: set[tuple[str, str]] = set()
    for key, (time, run_id, stamp, payload) in facts:
        kind, subject = key[0], key[1:3]
        proof = proofs.get(run_id) or proofs.setdefault(run_id, Proof(time, run_id, parents, {}, {}, {}))
        proof.time = max(proof.time, time)
        if kind in (READS, WRITES):
            (proof.inputs if kind == READS else proof.outputs)[subject] = payload
        elif kind == FEEDS_BUNDLE:
            bundled.add((run_id, key[1]))
        else:
            proof.outputs.setdefault(subject, UNCITED)
        if kind in (FEEDS, FEEDS_BUNDLE):
            proof.inputs.setdefault(key[3:], UNCITED)
        elif kind == IN_BUNDLE:
            bundles[key[3]].append(subject)
        elif kind == COLUMNS:
            proof.columns.setdefault(subject, {})[key[3]] = stamp, payload
    for run_id, bundle in bundled:
        proofs[run_id].outputs = dict.fromkeys(bundles[bundle], UNCITED) | proofs[run_id].outputs
    for proof in proofs.values():
        proof.inputs, proof.outputs = dict(sorted(proof.inputs.items())), dict(sorted(proof.outputs.items()))
    return list(proofs.values())


def about(kind: int, subject: Name) -> tuple[Bound, Bound]:
    """The range of keys that holds one kind of fact about one subject."""
    return (kind, *subject), (kind, subject[0], subject[1] + "\0")


def supersedes(offered: Fact, known: Fact | None) -> bool:
    """A run replaces its own fact, because a late event can change the payload and leave the time."""
    return known is None or offered[:2] >= known[:2]


def merge(table: FactTable, facts: Facts) -> None:
    if not table.root.keys:
        table.fill(facts.keys, facts.values)
        return
    if len(facts.keys) > _MOST_INSERTED and not table.root.children:
        joined = dict(table.scan())
        for key, fact in zip(facts.keys, facts.values, strict=True):
            if supersedes(fact, joined.get(key)):
                joined[key] = fact
        keys = sorted(joined)
        table.fill(keys, [joined[key] for key in keys])
        return
    for key, fact in zip(facts.keys, facts.values, strict=True):
        if supersedes(fact, table.get(key)):
            table.put(key, fact)
