"""What a subscriber has seen, and whether any key went back to an older value.

"Older" is judged by what the values say, since a record that is computed again gets a new offset and timestamp:

    any topic     `change` is `added` for an absent key and for no other; no record comes twice in a row
    runs          timeline, outcomes and datasets only grow, and the evidence time only rises, or goes with the outcome
    edges         the cited run and each method's time only move forward, also across a removal, unless a newer
                  run of the job is found to have moved no data
    columns       they hold no time, so a key's values must come in the order that sorted events give them
    dead-letters  each comes once for each time that the input is read
"""

from collections import Counter, defaultdict, namedtuple

import orjson

from streamlineage.kafka.topics import DEAD_LETTERS
from streamlineage.processor.replay import Replay
from streamlineage.records.decoded import job_and_dataset, name_of
from streamlineage.records.outcomes import outcome_of
from streamlineage.rules.events.observation import EVENT_TYPES
from tests.support.records import without_observed_time

TIMELINE_EARLIEST, TIMELINE_NEWEST = 10, 40
FROM_RUNS = "the cited run", "the declaration by inferred"

Fallback = namedtuple("Fallback", "time text")


class History:
    def __init__(self):
        self.current = defaultdict(dict)
        self.counts = Counter()
        self.faults = []
        self._fallbacks = []
        """Each is a violation unless its run explains it. That is on another topic, and may be read later."""
        self._ruled_out = {}
        """By job, the newest event of any run that was seen to have moved no data."""
        self._bytes = {}
        self._newest = {}
        self._column_values = defaultdict(list)
        self._letters = set()

    @property
    def violations(self):
        unexplained = [text for job, time, text in self._fallbacks if self._ruled_out.get(job, "") < time]
        return self.faults + unexplained

    def add(self, record):
        value, current = without_observed_time(record.decoded()), self.current[record.topic]
        for problem in self._problems(record, current.get(record.key), value):
            where = f"{record.topic}[{record.partition}] offset {record.offset}, key {record.key.decode()}"
            if isinstance(problem, Fallback):
                self._fallbacks.append((job_and_dataset(value)[0], problem.time, f"{where}: {problem.text}"))
            else:
                self.faults.append(f"{where}: {problem}")
        if record.topic == "runs" and value and _moved_no_data(value):
            job, last = name_of(value["job"]), value["timeline"][-1]["event_time"]
            self._ruled_out[job] = max(last, self._ruled_out.get(job, last))
        self.counts[record.topic] += 1
        self._bytes[record.topic, record.key] = record.value
        if value is None:
            current.pop(record.key, None)
        else:
            current[record.key] = value

    def input_is_read_again(self):
        self._letters.clear()

    def check_columns(self, settings, payloads):
        replay, in_order = Replay(settings, ()), defaultdict(list)
        for payload in sorted((p for p in payloads if p and b'"columnLineage"' in p), key=_event_time):
            for output in replay.apply(payload):
                if output.topic == "columns" and output.value:
                    in_order[output.key].append(without_observed_time(output.decoded()))
        for key, seen in self._column_values.items():
            later = iter(in_order[key])
            if not all(value in later for value in seen):
                self.faults.append(f"columns, key {key.decode()}: a mapping came after a newer one")

    def _problems(self, record, before, value):
        if record.topic == DEAD_LETTERS:
            if record.key in self._letters:
                yield "the dead letter came twice"
            self._letters.add(record.key)
            return
        if record.change and (record.change == "added") != (before is None):
            yield f"it is `{record.change}`, and the key was {'absent' if before is None else 'present'}"
        if self._bytes.get((record.topic, record.key), b"") == record.value:
            yield "the same record came twice"
        if record.topic == "runs" and before:
            yield from _run_problems(before, value)
        elif record.topic == "edges" and value:
            yield from self._edge_problems(record.key, before, value)
        elif record.topic == "columns" and value and self._column_values[record.key][-1:] != [value]:
            self._column_values[record.key].append(value)

    def _edge_problems(self, key, before, edge):
        earlier, marks = _marks(before) if before else {}, _marks(edge)
        for source, mark in marks.items():
            newest = self._newest.get((key, source))
            if newest and mark < newest:
                problem = f"{source} went back from {newest} to {mark}"
            elif mark == newest and source not in earlier:
                problem = f"{source} at {mark} was withdrawn, and came back"
            else:
                problem = None
            if problem:
                yield Fallback(newest[0], problem) if source in FROM_RUNS else problem
            self._newest[key, source] = mark


def _marks(edge):
    marks = {f"the declaration by {each['method']}": (each["event_time"],) for each in edge["declared"]}
    if cited := edge["observed"]:
        marks["the cited run"] = (cited["event_time"], cited["run_id"])
    return marks


def _run_problems(before, run):
    if run is None:
        yield "the run was removed"
        return
    was, now = ([(step["event_time"], step["event_type"]) for step in each["timeline"]] for each in (before, run))
    known = sorted({*was, *now}, key=lambda step: (step[0], EVENT_TYPES.index(step[1])))
    if set(now) != {*known[:TIMELINE_EARLIEST], *known[-TIMELINE_NEWEST:]}:
        yield f"the timeline lost {sorted(set(was) - set(now))}"
    if not set(before["outcomes"]) <= set(run["outcomes"]):
        yield f"the outcomes went from {before['outcomes']} to {run['outcomes']}"
    if (run["evidence_time"] or "") < (before["evidence_time"] or "") and not _moved_no_data(run):
        yield f"the evidence time went back from {before['evidence_time']} to {run['evidence_time']}"
    for side in "inputs", "outputs":
        if lost := _names(before[side]) - _names(run[side]):
            yield f"the {side} lost {sorted(lost)}"


def _moved_no_data(run):
    return run["state"] == "COMPLETE" and outcome_of(run) != "succeeded"


def _names(datasets):
    return {(dataset["namespace"], dataset["name"]) for dataset in datasets}


def _event_time(payload):
    return orjson.loads(payload)["eventTime"]
