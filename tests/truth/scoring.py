"""Sets a graph against what a pipeline really did.

tests/data/truth/NAME.json is the truth, model-labelled from the pipeline. Its events are in NAME.jsonl,
NAME.jsonl.xz or the file that `events` names. A dataset is a namespace and a name, as an event spells them.

    steps        every step from one dataset to the next: each must be a path, and no other path may exist
    either       steps that no event settles
    reaches      pairs that a path must join
    not_reaches  pairs that none may
"""

import json
import lzma
from pathlib import Path

from streamlineage import Graph

CASES = Path(__file__).parents[1] / "data" / "truth"


def load(name):
    """The events of a case, and its truth."""
    truth = json.loads((CASES / f"{name}.json").read_text())
    path = CASES / truth["events"] if "events" in truth else next(CASES.glob(f"{name}.jsonl*"))
    data = lzma.decompress(path.read_bytes()) if path.suffix == ".xz" else path.read_bytes()
    return [json.loads(line) for line in data.splitlines()], truth


def graph_of(events, folder):
    path = folder / "events.jsonl"
    path.write_text("".join(json.dumps(event) + "\n" for event in events))
    return Graph.from_files([path])


def faults(events, truth, folder):
    listed = {
        kind: [(tuple(source), tuple(target)) for source, target in truth.get(kind, ())]
        for kind in ("steps", "either", "reaches", "not_reaches")
    }
    spellings = sorted({end for pairs in listed.values() for pair in pairs for end in pair})
    time = max(event["eventTime"] for event in events)
    # A job that reads a spelling shows which dataset the name rules make of it.
    graph = graph_of([*events, *(_reader(number, name, time) for number, name in enumerate(spellings))], folder)
    node = {
        name: graph.upstream(f"probe/reader{number}", depth=1, include_dropped=True)[0].node
        for number, name in enumerate(spellings)
    }
    pairs = {kind: {(node[source], node[target]) for source, target in found} for kind, found in listed.items()}
    alive = [dataset for dataset in graph.datasets() if not graph.is_dropped(dataset)]
    paths = {
        (source, found.node)
        for source in {*alive, *node.values()}
        for found in graph.downstream(source)
        if found.node.type == "dataset"
    }
    false = paths & pairs["not_reaches"]
    if "steps" in truth:
        false |= {path for path in paths - _closure(pairs["steps"] | pairs["either"]) if path[0] in alive}
    needed = [*listed["steps"], *listed["reaches"]]
    return sorted(
        [f"false: {source.name} to {target.name}" for source, target in false]
        + [f"missing: {a[1]} to {b[1]}" for a, b in needed if a != b and (node[a], node[b]) not in paths]
    )


def _reader(number, dataset, time):
    return {
        "eventType": "COMPLETE",
        "eventTime": time,
        "run": {"runId": "1"},
        "job": {"namespace": "probe", "name": f"reader{number}"},
        "inputs": [{"namespace": dataset[0], "name": dataset[1]}],
    }


def _closure(steps):
    paths = set(steps)
    while longer := {(start, end) for start, middle in paths for step, end in steps if step == middle} - paths:
        paths |= longer
    return paths
