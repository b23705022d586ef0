"""Splits a run's lineage into rows, so that the lineage of many runs merges by keeping the newest row of each key.

    kind           key                         meaning
    READS, WRITES  a dataset                   the run names it; the payload is what an edge cites
    FEEDS          an output, an input         one run named both
    COLUMNS        an output, a layer's shape  the payload is the layer
    PAIRED         an output                   the run says which inputs feed it, and only those have FEEDS rows
    INFERRED_FEED  an output, an input         the run names no input, but probably read this; the payload is why
    INFERRED_READ  an input                    the same, to be found by the input

A set of runs, however many, is then one table. To drop the runs before some time, as retirement and `keep_edges_for`
do, is to drop the rows before it.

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
from streamlineage.rules.limits import TooLargeError
from streamlineage.rules.runs.lineage import UNCITED, RunLineage
from streamlineage.rules.storage.entries import encode
from streamlineage.rules.storage.tables import Bound, Page, PagedTable
from streamlineage.rules.storage.work import WorkMeter

READS, WRITES, FEEDS, COLUMNS, IN_BUNDLE, FEEDS_BUNDLE, PAIRED, INFERRED_FEED, INFERRED_READ = range(9)
_MOST_UNBUNDLED = 8
_MOST_INSERTED = 100
"""Past this many new rows, a table without pages is built anew: it is one list, and each insertion moves the rest."""

RowKey = tuple[int, str, str, str, str]
"""A row's kind, the namespace and name of its subject, and two parts of detail."""
RowValue = tuple[int, str, int, bytes]
"""A row's value: the run's evidence time and id, a layer's rank within the run, and the payload."""
RowPage = Page[RowKey, RowValue]
RowTable = PagedTable[RowKey, RowValue]
row_decoder = Decoder(RowPage)


class Rows(Struct, gc=False):
    """Rows as two parallel lists, sorted by key."""

    keys: list[RowKey]
    values: list[RowValue]


class RunRows(Struct, gc=False):
    """One run's lineage as rows, for each side of its job."""

    time: int
    run_id: str
    parents: tuple[str, ...]
    reads: Rows
    writes: Rows
    """The rows of every kind but READS."""
    is_partial: bool
    sides: tuple[bool, bool]
    """Whether the run takes part in deciding the inputs, and the outputs."""

    def on(self, side: int) -> Rows:
        return self.reads if side == READS else self.writes


def rows_of(lineage: RunLineage) -> RunRows:
    """Splits a run's lineage into rows."""
    time, run_id, inputs, outputs = lineage.time, lineage.run_id, lineage.inputs, lineage.outputs
    reads = Rows([(READS, *name, "", "") for name in inputs], [(time, run_id, 0, cited) for cited in inputs.values()])
    bare = (time, run_id, 0, b"")
    writes: dict[RowKey, RowValue] = {
        (WRITES, *name, "", ""): (time, run_id, 0, cited) for name, cited in outputs.items()
    }
    unpaired = [name for name in outputs if name not in lineage.feeds]
    if min(len(inputs), len(unpaired)) <= _MOST_UNBUNDLED:
        writes.update({(FEEDS, *output, *name): bare for output in unpaired for name in inputs})
    else:
        bundle = xxh3_128_hexdigest(encode(unpaired))
        writes.update({(IN_BUNDLE, *output, bundle, ""): bare for output in unpaired})
        writes.update({(FEEDS_BUNDLE, bundle, "", *name): bare for name in inputs})
    for output, names in lineage.feeds.items():
        writes[PAIRED, *output, "", ""] = bare
        writes.update({(FEEDS, *output, *name): bare for name in names})
    if (pairs := len(lineage.inferred) * len(outputs)) > limits.FED_BY_PER_EVENT:
        raise TooLargeError("inferred pairs of an input and an output", pairs, limits.FED_BY_PER_EVENT)
    for name, reason in lineage.inferred.items():
        writes[INFERRED_READ, *name, "", ""] = row = (time, run_id, 0, reason.encode())
        writes.update({(INFERRED_FEED, *output, *name): row for output in outputs})
    for output, layers in lineage.columns.items():
        for shape, (stamp, layer) in layers.items():
            writes[COLUMNS, *output, shape, ""] = (time, run_id, stamp, layer)
    keys = sorted(writes)
    written, sides = Rows(keys, [writes[key] for key in keys]), (lineage.names(READS), lineage.names(WRITES))
    return RunRows(time, run_id, lineage.parents, reads, written, lineage.is_partial, sides)


def merged_rows(lineages: Iterable[RunLineage], side: int, work: WorkMeter) -> Rows:
    """Returns the rows of several runs on one side, with the newest under each key."""
    newest: dict[RowKey, RowValue] = {}
    for lineage in lineages:
        rows = rows_of(lineage).on(side)
        work.count(len(rows.keys), 0)
        for key, row in zip(rows.keys, rows.values, strict=True):
            if supersedes(row, newest.get(key)):
                newest[key] = row
    keys = sorted(newest)
    return Rows(keys, [newest[key] for key in keys])


def lineages_in(rows: Iterable[tuple[RowKey, RowValue]], parents: tuple[str, ...]) -> list[RunLineage]:
    """Rebuilds as much of each run's lineage as these rows show.

    It serves state format 1, which kept nothing else and knew no pairs.
    """
    lineages: dict[str, RunLineage] = {}
    bundles: dict[str, list[Name]] = defaultdict(list)
    bundled: set[tuple[str, str]] = set()
    for key, (time, run_id, stamp, payload) in rows:
        kind, subject = key[0], key[1:3]
        lineage = lineages.get(run_id) or lineages.setdefault(run_id, RunLineage(time, run_id, parents, {}, {}, {}))
        lineage.time = max(lineage.time, time)
        if kind in (READS, WRITES):
            (lineage.inputs if kind == READS else lineage.outputs)[subject] = payload
        elif kind == FEEDS_BUNDLE:
            bundled.add((run_id, key[1]))
        else:
            lineage.outputs.setdefault(subject, UNCITED)
        if kind in (FEEDS, FEEDS_BUNDLE):
            lineage.inputs.setdefault(key[3:], UNCITED)
        elif kind == IN_BUNDLE:
            bundles[key[3]].append(subject)
        elif kind == COLUMNS:
            lineage.columns.setdefault(subject, {})[key[3]] = stamp, payload
    for run_id, bundle in bundled:
        lineages[run_id].outputs = dict.fromkeys(bundles[bundle], UNCITED) | lineages[run_id].outputs
    for lineage in lineages.values():
        lineage.inputs, lineage.outputs = dict(sorted(lineage.inputs.items())), dict(sorted(lineage.outputs.items()))
    return list(lineages.values())


def about(kind: int, subject: Name) -> tuple[Bound, Bound]:
    """Returns the range of keys that holds the rows of one kind about one subject."""
    return (kind, *subject), (kind, subject[0], subject[1] + "\0")


def supersedes(offered: RowValue, known: RowValue | None) -> bool:
    """Whether the offered row replaces the known one: it is from a newer run, or from the same.

    A run replaces its own row, because a late event can change the payload and leave the time.
    """
    return known is None or offered[:2] >= known[:2]


def merge(table: RowTable, rows: Rows) -> None:
    """Puts rows into a table, keeping the newest under each key."""
    if not table.root.keys:
        table.fill(rows.keys, rows.values)
        return
    if len(rows.keys) > _MOST_INSERTED and not table.root.children:
        joined = dict(table.scan())
        for key, row in zip(rows.keys, rows.values, strict=True):
            if supersedes(row, joined.get(key)):
                joined[key] = row
        keys = sorted(joined)
        table.fill(keys, [joined[key] for key in keys])
        return
    for key, row in zip(rows.keys, rows.values, strict=True):
        if supersedes(row, table.get(key)):
            table.put(key, row)
