"""What an evidence run proves, as separate facts that merge by keeping the newest run's.

    READS, WRITES  a dataset                  the run names it; the payload is what an edge cites
    FEEDS          an output, an input        one run named both
    COLUMNS        an output, a layer's shape the payload is the layer

A set of runs, however many, is then one table with the newest fact under each key. Dropping the runs before some
time, as retirement and `keep_edges_for` do, is dropping the facts before it.

A run with many inputs and many outputs would give too many FEEDS. Its outputs form a *bundle*, named by their hash:

    IN_BUNDLE      an output, a bundle
    FEEDS_BUNDLE   a bundle, an input
"""

from msgspec import Struct
from msgspec.msgpack import Decoder
from xxhash import xxh3_128_hexdigest

from streamlineage.records.decoded import Name
from streamlineage.rules.entries import encode
from streamlineage.rules.proofs import Proof
from streamlineage.rules.tables import Bound, Node, Table

READS, WRITES, FEEDS, COLUMNS, IN_BUNDLE, FEEDS_BUNDLE = range(6)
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


def evidence_of(proof: Proof) -> Evidence:
    time, run_id, inputs, outputs = proof.time, proof.run_id, proof.inputs, proof.outputs
    reads = Facts([(READS, *name, "", "") for name in inputs], [(time, run_id, 0, cited) for cited in inputs.values()])
    bare = (time, run_id, 0, b"")
    writes: dict[FactKey, Fact] = {(WRITES, *name, "", ""): (time, run_id, 0, cited) for name, cited in outputs.items()}
    if min(len(inputs), len(outputs)) <= _MOST_UNBUNDLED:
        writes.update({(FEEDS, *output, *name): bare for output in outputs for name in inputs})
    else:
        bundle = xxh3_128_hexdigest(encode(list(outputs)))
        writes.update({(IN_BUNDLE, *output, bundle, ""): bare for output in outputs})
        writes.update({(FEEDS_BUNDLE, bundle, "", *name): bare for name in inputs})
    for output, layers in proof.columns.items():
        for shape, (stamp, layer) in layers.items():
            writes[COLUMNS, *output, shape, ""] = (time, run_id, stamp, layer)
    keys = sorted(writes)
    return Evidence(time, run_id, proof.parents, reads, Facts(keys, [writes[key] for key in keys]))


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
