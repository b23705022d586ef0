"""Points out the steps of a trace whose lineage, schema or code changed since the run before."""

from collections.abc import Iterator
from itertools import groupby, islice

from streamlineage.decisions.change_words import in_words
from streamlineage.decisions.changes import net
from streamlineage.decisions.results import Answer, StepChange, TraceStep, TraceSubject, blind_spot
from streamlineage.elements.parts import Node
from streamlineage.graph.model import Graph
from streamlineage.readmodel.reader import Reader
from streamlineage.readmodel.records import UseKind
from streamlineage.records.changes import COLUMN, SCHEMA
from streamlineage.records.decoded import Name, Row, name_of
from streamlineage.records.times import micros

_MOST_SEARCHED = 500
"""The earlier writes of a dataset among which the run before is looked for."""


def add_changes(graph: Graph, answer: Answer[TraceSubject, TraceStep]) -> None:
    """Fills in each step's `changes`. Code and inputs come from the runs, and the rest needs history."""
    reader, found = graph.reader, dict[tuple[Name, str, Name], list[StepChange]]()
    for row in answer["rows"]:
        if row["run"] and row["relation"] != "read":
            key = name_of(row["run"]["job"]), row["run"]["run_id"], name_of(row)
            if key not in found:
                found[key] = list(_changes(graph, *key))
            row["changes"] = found[key]
    if not reader.has_history:
        message = "There is no history, so changes of schemas and of columns' sources are not pointed out"
        answer["blind_spots"] += blind_spot("no_history", message)


def _changes(graph: Graph, job: Name, run_id: str, dataset: Name) -> Iterator[StepChange]:
    reader = graph.reader
    if not (run := reader.record_at("runs", (*job, run_id))):
        return
    # The run may have written it under another name.
    names = set(graph.identity.history(Node("dataset", *dataset)))
    written = [name for use in run["outputs"] if Node("dataset", *(name := name_of(use))) in names]
    dataset = dataset if dataset in written else next(iter(written), dataset)
    if not (earlier := _runs_before(reader, run, dataset)):
        return
    last = earlier[0]
    if None not in (codes := (last["code_version"], run["code_version"])) and codes[0] != codes[1]:
        yield {"kind": "code", "detail": " -> ".join(codes)}
    inputs = _inputs(run)
    # A run that failed may not have got to name all its inputs.
    if inputs and _inputs(last) and run["evidence_time"] and inputs not in map(_inputs, earlier):
        gone, new = sorted(_inputs(last) - inputs), sorted(inputs - _inputs(last))
        detail = ", ".join([*(f"-{name}" for _, name in gone), *(f"+{name}" for _, name in new)])
        yield {"kind": "inputs", "detail": detail}
    if reader.has_history:
        changes = net(reader.changes(Node("dataset", *dataset), _end(last), _end(run), [COLUMN, SCHEMA]))
        if columns := [each["column"] for each in changes if each["job"] and name_of(each["job"]) == job]:
            yield {"kind": "columns", "detail": ", ".join(sorted(columns))}
        yield from (StepChange(kind="schema", detail=in_words(each)) for each in changes if each["kind"] == SCHEMA)


def _runs_before(reader: Reader, run: Row, dataset: Name) -> list[Row]:
    """The job's last write of the dataset before this run, then the others under its parent, such as mapped tasks."""

    def occasion(each: Row) -> str:
        return str(each["parent"]["run_id"] if each["parent"] else each["run_id"])

    writes = islice(reader.uses(dataset, UseKind.WRITE, until=_end(run), newest_first=True), _MOST_SEARCHED)
    runs = filter(None, (reader.run(number) for _, number in writes))
    own = (each for each in runs if each["job"] == run["job"] and occasion(each) != occasion(run))
    return next((list(together) for _, together in groupby(own, occasion)), [])


def _inputs(run: Row) -> set[Name]:
    return set(map(name_of, run["inputs"]))


def _end(run: Row) -> int:
    return micros(run["timeline"][-1]["event_time"])
