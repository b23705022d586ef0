"""Events of up to 32 MiB that cost far more than their size. Each entry builds the payloads of one history.

    python -m tests.reading.oversized [NAME ...]

replays each in a process of its own that may take 1 GB, and prints a line of JSON on how it went.
"""

import json
import os
import resource
import sys
import time

from streamlineage.processor.replay import Replay
from streamlineage.rules import limits
from streamlineage.settings import Settings
from tests.support.events import complete, dataset, dataset_event, input_field, job_event, retirement, running

MEMORY_BYTES = 10**9
ROOM = limits.EVENT_BYTES - 100_000
LONG = limits.NAME_CHARACTERS - 10
EMOJI = "\N{GRINNING FACE}"


def encode(event):
    return json.dumps(event, ensure_ascii=False, separators=(",", ":")).encode()


def filled(event, item, count=None, around=b"[%b]"):
    """The event with copies of `item` in place of the text RAW: as many as fit, or `count` that are numbered."""
    items = b",".join(item % n for n in range(count)) if count else ((item + b",") * (ROOM // (len(item) + 1)))[:-1]
    return [encode(event).replace(b'"RAW"', around % items)]


def output(**facets):
    return complete("r", outputs=[dataset("b", facets=facets)])


def names(count, prefix="d"):
    return [f"{prefix}{n}" for n in range(count)]


def nested_schema(levels, name, leaves):
    fields = [{"name": leaf} for leaf in names(leaves)]
    for _ in range(levels):
        fields = [{"name": name, "fields": fields}]
    return {"fields": fields}


def lineage(columns, inputs=1, source="a"):
    return {column: [input_field(source, field) for field in names(inputs)] for column in columns}


def one(*events):
    return list(map(encode, events))


def each_with(count, facets_of, build=lambda outputs: complete("r", outputs=outputs)):
    return one(build([dataset(f"d{n}", facets=facets_of(n)) for n in range(count)]))


def tags(count, value="v"):
    return {"tags": [{"key": key, "value": value} for key in names(count)]}


def links(count, prefix="l"):
    return {"identifiers": [{"namespace": "n", "name": name} for name in names(count, prefix)]}


MOST = limits.OBJECTS_PER_EVENT - 100
SHORT = {"job": "j", "run_id": "r"}

HISTORIES = {
    "nested schema": lambda: one(output(schema=nested_schema(30, "x" * 4000, 15_000))),
    "many nested schemas": lambda: each_with(90, lambda n: {"schema": nested_schema(1, "x" * 4000, 15_000)}),
    "nested schema in escapes": lambda: one(output(schema=nested_schema(1, "\1" * 4000, 7900))),
    "nested schema in emoji": lambda: one(output(schema=nested_schema(1, EMOJI * 4000, 7900))),
    "list as producer": lambda: filled(complete("r", producer="RAW"), b"[]"),
    "object as schemaURL": lambda: filled(complete("r") | {"schemaURL": "RAW"}, b'"%d":{}', 2_400_000, b"{%b}"),
    "list as facets": lambda: filled(complete("r", outputs=[dataset("b") | {"facets": "RAW"}]), b"{}"),
    "list in a facet": lambda: filled(complete("r", run_facets={"airflow": {"tasks": "RAW"}}), b"[[]]"),
    "list in a deleted facet": lambda: filled(output(version={"_deleted": True, "x": "RAW"}), b"[[]]"),
    "lists in many facets": lambda: [
        encode(complete("r", outputs=[dataset(name, facets={"version": "RAW"}) for name in names(32)])).replace(
            b'"RAW"', b"[%b0]" % (b"[[[[]]]]," * 99_000)
        )
    ],
    "bad items": lambda: filled(output(symlinks={"identifiers": "RAW"}), b'{"x":%d}', 240_000),
    "list in a short event": lambda: filled(SHORT | {"rows_written": "RAW"}, b"{}"),
    "datasets in a short event": lambda: filled(SHORT | {"inputs": "RAW"}, b'"%d"', 490_000),
    "fields of a short event": lambda: filled("RAW", b'"%d":0', 2_600_000, b'{"job":"j","run_id":"r",%b}'),
    "NaN beside a list": lambda: filled(complete("r", run_facets={"a": float("nan"), "b": "RAW"}), b"{}"),
    "NaN throughout": lambda: filled(complete("r", run_facets={"b": "RAW"}), b'NaN,""'),
    "lone surrogates": lambda: filled(complete("r", run_facets={"b": "RAW"}), b"\\ud800x", around=b'"%b"'),
    "tiny datasets": lambda: filled(complete("r") | {"inputs": "RAW"}, b'{"namespace":"nn","name":"nn"}'),
    "tiny datasets, odd": lambda: filled(
        {"producer": 1} | complete("r", producer=None) | {"inputs": "RAW"}, b'{"namespace":"nn","name":"nn","facets":0}'
    ),
    "tiny tags": lambda: filled(output(tags={"tags": "RAW"}), b'{"key":"%d"}', 1_800_000),
    "tiny columns": lambda: filled(output(columnLineage={"fields": "RAW"}), b'"%d":0', 2_600_000, b"{%b}"),
    "tiny terms": lambda: filled(output(streamlineage_governance={"terms": "RAW"}), b'"%d"', 249_000),
    "most tags": lambda: each_with(100, lambda n: {"tags": tags(2400, str(n))}),
    "most owners": lambda: filled(output(ownership={"owners": "RAW"}), b'{"name":"%d"}', 249_000),
    "most symlinks": lambda: each_with(
        1000, lambda n: {"symlinks": links(limits.SYMLINKS_PER_EVENT // 1000, f"l{n}.")}
    ),
    "most checks": lambda: each_with(
        400,
        lambda n: {
            "dataQualityAssertions": {
                "assertions": [{"assertion": name, "success": False} for name in names(MOST // 400 - 1, f"c{n}")]
            }
        },
    ),
    "most schemas": lambda: each_with(MOST // 20_000, lambda n: {"schema": nested_schema(1, str(n), 19_990)}),
    "most input fields": lambda: one(
        complete("r", outputs=[dataset("b", columns=lineage(names(1000), MOST // 1000 - 1))])
    ),
    "most input datasets": lambda: one(
        complete(
            "r",
            outputs=[
                dataset(
                    "b", columns={c: [input_field(n, "x") for n in names(MOST // 1000 - 1, c)] for c in names(1000)}
                )
            ],
        )
    ),
    "most columns": lambda: one(
        complete("r", outputs=[dataset(name, columns=lineage(names(MOST // 40 - 1))) for name in names(20)])
    ),
    "most datasets": lambda: one(complete("r", inputs=names(20_000), outputs=names(20_000, "o"))),
    "most feeds": lambda: one(
        *(complete(run, inputs=names(8), outputs=names(20_000, "o"), parent="p", dag_run="d") for run in "rs")
    ),
    "most text": lambda: each_with(399, lambda n: {"documentation": {"description": f"{n}" + "pwd=x " * 1660}}),
    "too much text": lambda: each_with(3000, lambda n: {"documentation": {"description": f"{n}" + "pass " * 2000}}),
    "one dataset many times": lambda: one(
        complete("r", outputs=[dataset("b", facets={"symlinks": links(1, f"l{n}.")}) for n in range(20_000)])
    ),
    "one output's lineage many times": lambda: one(
        complete("r", outputs=[dataset("b", columns=lineage([name])) for name in names(20_000)])
    ),
    "ephemeral models": lambda: one(
        complete(
            "r",
            inputs=names(10_000),
            outputs=[dataset(f"o{name}", columns=lineage("c", source=f"__dbt__cte__{name}")) for name in names(10_000)],
        )
    ),
    "one description on many columns": lambda: one(
        dataset_event(
            dataset(
                "b",
                schema=["c"] * 20_000,
                facets={"streamlineage_governance": {"columns": [{"name": "c", "description": "\1" * 10_000}]}},
            )
        )
    ),
    "long job name": lambda: one(
        complete("r" * LONG, job="j" * LONG, namespace="n" * LONG, inputs=names(20_000), outputs=names(20_000))
    ),
    "long job name in escapes": lambda: one(complete("r", job="\1" * LONG, inputs=names(20_000))),
    "long job name, admitted": lambda: one(complete("r", job="j" * 1500, inputs=names(20_000), outputs=names(20_000))),
    "long citations": lambda: one(
        complete(
            "r",
            job_type=EMOJI * LONG,
            code_version=EMOJI * LONG,
            inputs=[dataset(name, version="1") for name in names(20_000)],
        )
    ),
    "long citations, sent apart": lambda: one(
        running("r", job_type=EMOJI * LONG, code_version=EMOJI * LONG),
        complete(
            "r", **{side: [dataset(name, version="1") for name in names(20_000)] for side in ("inputs", "outputs")}
        ),
    ),
    "long method": lambda: one(
        dataset_event(
            dataset("b", facets={"symlinks": links(50_000), "streamlineage_capture": {"method": EMOJI * LONG}})
        )
    ),
    "long names in feeds": lambda: one(complete("r", inputs=names(8, "i" * LONG), outputs=names(20_000))),
    "long names in fed_by": lambda: one(
        complete("r", inputs=names(999, "i" * LONG), outputs=names(1000), parent="p"),
        complete("s", inputs=["x"], parent="p"),
    ),
    "most fed_by": lambda: one(
        complete("r", inputs=names(999, "i" * 80), outputs=names(1000), parent="p"),
        complete("s", inputs=["x"], parent="p"),
    ),
    "long names in columns": lambda: one(
        complete("r", job="j" * LONG, outputs=[dataset(n, "n" * LONG, columns=lineage(names(9000))) for n in "abcde"])
    ),
    "long method in columns": lambda: one(
        job_event(method=EMOJI * LONG, outputs=[dataset("b", columns=lineage(names(1000), 100))])
    ),
    "long dataset names": lambda: one(complete("r", inputs=names(7000, "x" * LONG))),
    "long dataset names, admitted": lambda: one(complete("r", inputs=names(2590, "x" * LONG))),
    "long dataset names with emoji": lambda: one(complete("r", inputs=names(1900, "x" * (LONG - 1) + EMOJI))),
    "long paths": lambda: one(complete("r", inputs=[dataset(f"{n}" + "/a=" * 1360, "s3://b") for n in range(8000)])),
    "long namespaces": lambda: one(complete("r", inputs=[dataset("a", f"db://{n}" + ";" * 4080) for n in range(8000)])),
    "layers that pile up": lambda: one(
        *(running("r", outputs=[dataset("b", columns=lineage(names(7000, c), source="a" * LONG))]) for c in "abcdefgh"),
        complete("r"),
    ),
    "a large job retired": lambda: one(
        *(
            complete(run, outputs=[dataset(f"{run}{n}", columns=lineage(names(1000))) for n in range(100)], parent="p")
            for run in "abcdefg"
        ),
        retirement(9),
    ),
}


def outcome(name):
    """Lowers this process's memory limit for good."""
    payloads = HISTORIES[name]()
    assert max(map(len, payloads)) <= limits.EVENT_BYTES, name
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
    replay, seconds = Replay(Settings(), ["dead-letters"]), []
    for payload in payloads:
        began = time.process_time()
        replay.apply(payload)
        seconds.append(time.process_time() - began)
    return {
        "name": name,
        "cpu_seconds": round(max(seconds), 1),
        "peak_mb": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1000,
        "letters": [[letter["reason"], letter["message"]] for letter in replay.records("dead-letters").values()],
    }


def main(chosen):
    for name in chosen or HISTORIES:
        if not (child := os.fork()):
            print(json.dumps(outcome(name)), flush=True)
            sys.exit()
        if status := os.waitpid(child, 0)[1]:
            print(json.dumps({"name": name, "status": status}), flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
