"""One job's fold over a dictionary, and jobs with many write edges to try it on.

Run against release a8a7b31, `python -m tests.rules.wide_jobs` wrote tests/data/a8a7b31/wide-jobs.msgpack.xz.
"""

import lzma
from pathlib import Path

import msgspec

from streamlineage.reading.events import EventReader
from streamlineage.reading.naming.names import NameSettings
from streamlineage.records import codecs
from streamlineage.records.times import now_micros
from streamlineage.rules.fold import fold
from streamlineage.rules.storage.entries import Entries
from tests.support.events import complete, encode, job_event

SAVED = Path(__file__).parents[1] / "data" / "a8a7b31" / "wide-jobs.msgpack.xz"
SAVED_WIDTH = 100
_READER = EventReader(NameSettings(), "default")


def names(count, prefix="out"):
    return [f"{prefix}{n}" for n in range(count)]


def mapped(width, *shared):
    return [complete(f"m{n}", n, inputs=[f"in{n}", *shared], outputs=[f"out{n}"], parent="p") for n in range(width)]


# Each gives the minutes of keep_edges_for, and the events that leave a job `width` edges, before minute `width`.
WRITERS = {
    "no inputs": lambda width: (0, [complete("w", outputs=names(width))]),
    "one input": lambda width: (0, [complete("w", inputs=["a"], outputs=names(width))]),
    "two inputs": lambda width: (0, [complete("w", inputs=["a", "b"], outputs=names(width))]),
    "a bundle": lambda width: (0, [complete("w", inputs=["a", *names(9, "in")], outputs=names(width))]),
    "mapped tasks": lambda width: (0, mapped(width)),
    "mapped tasks that share an input": lambda width: (0, mapped(width, "a")),
    "many inputs of one output": lambda width: (0, [complete("w", inputs=names(width, "in"), outputs=names(70))]),
    "declared": lambda width: (0, [job_event(width - 1, method="sql", inputs=["a"], outputs=names(width))]),
    "a window": lambda width: (width, [complete(f"w{n}", n, outputs=[f"out{n}"]) for n in range(width)]),
}
# Another parent's run has taken the edges over, so only the entry of the parent `p` leads to its runs.
_TAKEOVER = complete("q", SAVED_WIDTH, inputs=["a"], outputs=["b"], parent="q")
SUPERSEDED = {
    "one superseded task": lambda width: (0, [*mapped(1), _TAKEOVER]),
    "superseded tasks": lambda width: (0, [*mapped(width), _TAKEOVER]),
}


class FoldedJob:
    def __init__(self, keep_minutes, state=(), edges=()):
        self.keep_minutes, self.state, self.edges = keep_minutes, dict(state), dict(edges)

    def send(self, event):
        """Returns how many entries it read or wrote, and how many edges it changed."""
        read = []
        entries, now = Entries(lambda key: read.append(key) or self.state.get(key)), now_micros()
        observed = _READER.read(encode(event), now, [])
        digest = hash(encode(event))
        folded = fold([(observed, digest)], entries, now, lambda _: self.keep_minutes * 60_000_000)
        edges = [output for output in folded.outputs if output.topic == "edges"]
        _update(self.state, {key: value for key, (value, _) in entries.writes.items()})
        _update(self.edges, {edge.key: edge.value and codecs.encoder("edges", "json")(edge.value) for edge in edges})
        return len(read) + len(entries.writes), len(edges)


def _update(table, changes):
    for key, value in changes.items():
        if value is None:
            table.pop(key, None)
        else:
            table[key] = value


def load_saved():
    """For each of the writers, the state and the edges that the release made of them."""
    return msgspec.msgpack.decode(lzma.decompress(SAVED.read_bytes()))


if __name__ == "__main__":
    saved = {}
    for shape, build in (WRITERS | SUPERSEDED).items():
        keep, events = build(SAVED_WIDTH)
        job = FoldedJob(keep)
        for each in events:
            job.send(each)
        saved[shape] = job.state, job.edges
    SAVED.write_bytes(lzma.compress(msgspec.msgpack.encode(saved)))
