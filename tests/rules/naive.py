"""The lineage rules over a whole set of events at once: slow, plain, and sharing no code with the fold.

It expects well-formed events whose names are already normal and whose times are spelled as in records,
so that times compare as text.
"""

from collections import defaultdict
from datetime import datetime, timedelta

from tests.support.records import key

RANK = ["START", "OTHER", "RUNNING", "COMPLETE", "ABORT", "FAIL"]
TERMINAL = RANK[3:]
SIDES = ["inputs", "outputs"]


def records(events, keep_edges_for=lambda job_name: timedelta(0), timeline=(10, 40)):
    """What each topic holds, by key, without `observed_time`. A run shows its earliest and newest `timeline` events."""
    topics = {"edges": {}, "columns": {}, "runs": {}}
    for job, job_events in grouped(events, lambda event: identity(event["job"])).items():
        by_run = grouped([event for event in job_events if "run" in event], lambda event: event["run"]["runId"])
        runs = [Run(job, run_id, run_events) for run_id, run_events in by_run.items()]
        retired = max((event["eventTime"] for event in job_events if is_retirement(event)), default="")
        evidence = [run for run in runs if run.evidence_time and run.evidence_time > retired]
        deciding = {side: deciding_runs(evidence, side, keep_edges_for(job[1])) for side in SIDES}
        standing = [event for event in job_events if event["eventTime"] > retired]
        topics["runs"] |= {key(*job, run.id): run.record(*timeline) for run in runs}
        topics["edges"] |= edges(job, deciding, standing)
        topics["columns"] |= columns(job, deciding["outputs"], standing)
    return topics


class Run:
    def __init__(self, job, run_id, events):
        self.job, self.id, self.events = job, run_id, events
        self.timeline = sorted({position(event) for event in events})
        self.outcomes = [outcome for outcome in TERMINAL if self.times(outcome)]
        self.streaming = any(map(is_streaming, events))
        self.evidence_time = max(self.times("COMPLETE") + self.times("RUNNING") * self.streaming, default=None)
        self.datasets = {side: {identity(d) for event in events for d in named(event, side)} for side in SIDES}
        self.parents = {
            (path, dig(event, path))
            for event in events
            for path in ["run.facets.parent.run.runId", "run.facets.airflow.dagRun.run_id"]
            if dig(event, path)
        }

    def pairs(self):
        pairs = defaultdict(set)
        for event in self.events:
            for output, inputs in pairs_in(event).items():
                pairs[output] |= inputs
        return {} if all(inputs == self.datasets["inputs"] for inputs in pairs.values()) else dict(pairs)

    def times(self, event_type):
        return [time for time, rank in self.timeline if RANK[rank] == event_type]

    def newest(self, values_in, order=lambda value: value):
        """One fact: the newer event wins, and at equal time and type the greater value."""
        said = [(position(event), value) for event in self.events for value in values_in(event) if value is not None]
        return max(said, key=lambda pair: (pair[0], order(pair[1])))[1] if said else None

    def fact(self, path):
        return self.newest(lambda event: [dig(event, path)])

    def dataset_fact(self, side, dataset, path):
        return self.newest(lambda event: [dig(d, path) for d in named(event, side) if identity(d) == dataset])

    def state_and_end(self):
        ends = [(time, RANK[rank]) for time, rank in self.timeline if RANK[rank] in TERMINAL]
        if not ends:
            return "RUNNING" if self.times("START") or self.times("RUNNING") else "UNKNOWN", None
        time, outcome = ends[-1]
        retried = outcome != "COMPLETE" and any(started > time for started in self.times("START"))
        return ("RUNNING", None) if retried else (outcome, time)

    def ancestor(self, path):
        def stated(event):
            run_id = dig(event, f"{path}.run.runId")
            return [
                run_id and (run_id, dig(event, f"{path}.job.namespace") or "", dig(event, f"{path}.job.name") or "")
            ]

        found = self.newest(stated)
        return found and {"run_id": found[0], "job": name_of(found[1:]) if found[2] else None}

    def tags(self):
        def of(event):
            return dig(event, "run.facets.tags.tags") or []

        def values(name):
            return self.newest(lambda event: [sorted({t["value"] for t in of(event) if t["key"] == name}) or None])

        names = sorted({tag["key"] for event in self.events for tag in of(event)})
        return [{"key": name, "value": value} for name in names for value in values(name)]

    def dataset(self, side, dataset):
        operation = self.dataset_fact(side, dataset, "facets.lifecycleStateChange.lifecycleStateChange")
        return name_of(dataset) | {
            "version": self.dataset_fact(side, dataset, "facets.version.datasetVersion"),
            "row_count": self.dataset_fact(side, dataset, f"{side[:-1]}Facets.{side[:-1]}Statistics.rowCount"),
            "operation": operation if side == "outputs" else None,
            "failed_checks": [],
        }

    def columns(self):
        reported = {column for event in self.events for column in column_lineage(event)}
        return {c: self.newest(lambda event, c=c: [column_lineage(event).get(c)], column_order) for c in reported}

    def shared_facts(self):
        return {
            "run_id": self.id,
            "producer": self.fact("producer"),
            "job_type": self.fact("job.facets.jobType.jobType"),
            "code_version": self.fact("job.facets.sourceCodeLocation.version"),
            "conflicting_outcomes": len(self.outcomes) > 1,
        }

    def citation(self, side, dataset):
        seen = self.dataset(side, dataset)
        return self.shared_facts() | {
            "event_time": self.evidence_time,
            "spec_version": self.newest(
                lambda event: [event["schemaURL"].split("/")[-2]] if "schemaURL" in event else []
            ),
            "dataset_version": seen["version"],
            "operation": seen["operation"],
        }

    def record(self, earliest, newest):
        state, ended_at = self.state_and_end()
        timeline = sorted({*self.timeline[:earliest], *self.timeline[-newest:]})
        return self.shared_facts() | {
            "format_version": 1,
            "job": name_of(self.job),
            "reported_job": self.job[1],
            "state": state,
            "outcome": {"COMPLETE": "succeeded", "FAIL": "failed", "ABORT": "failed"}.get(state),
            "outcome_reason": "it was aborted" if state == "ABORT" else None,
            "outcomes": self.outcomes,
            "streaming": self.streaming,
            "started_at": min(self.times("START"), default=None),
            "ended_at": ended_at,
            "evidence_time": self.evidence_time,
            "nominal_start_time": self.fact("run.facets.nominalTime.nominalStartTime"),
            "parent": self.ancestor("run.facets.parent"),
            "root": self.ancestor("run.facets.parent.root"),
            "scheduler_run_id": self.fact("run.facets.airflow.dagRun.run_id"),
            "tags": self.tags(),
            **{side: [self.dataset(side, dataset) for dataset in sorted(self.datasets[side])] for side in SIDES},
            "external_query_id": self.fact("run.facets.externalQuery.externalQueryId"),
            "error": self.fact("run.facets.errorMessage.message"),
            "timeline": [{"event_time": time, "event_type": RANK[rank]} for time, rank in timeline],
        }


def deciding_runs(evidence, side, keep):
    """The run that decides a side, its siblings and the runs that `keep` holds on to, oldest first."""
    runs = sorted((run for run in evidence if run.datasets[side]), key=lambda run: (run.evidence_time, run.id))

    def counts(run):
        age = datetime.fromisoformat(runs[-1].evidence_time) - datetime.fromisoformat(run.evidence_time)
        return run is runs[-1] or run.parents & runs[-1].parents or (keep and age <= keep)

    return list(filter(counts, runs))


def observations(deciding, side):
    reads = {dataset for run in deciding["inputs"] for dataset in run.datasets["inputs"]}
    found = {}
    for dataset in {dataset for run in deciding[side] for dataset in run.datasets[side]}:
        runs = [run for run in deciding[side] if dataset in run.datasets[side]]
        feeding = reads & {read for run in runs for read in run.pairs().get(dataset, run.datasets["inputs"])}
        partly = side == "outputs" and (any(dataset in run.pairs() for run in runs) or (feeding and feeding != reads))
        fed_by = [name_of(read) for read in sorted(feeding)] if partly else None
        found[dataset] = runs[-1].citation(side, dataset) | {"fed_by": fed_by}
    return found


def declarations(events, side):
    statements = defaultdict(list)
    for event in events:
        if "run" not in event:
            method = dig(event, "job.facets.streamlineage_capture.method") or "job-event"
            complete = dig(event, "job.facets.streamlineage_capture.complete")
        elif event["eventType"] == "START" and is_streaming(event):
            method, complete = "start", False
        else:
            continue
        if complete or named(event, side):
            statements[method].append(event)
    found = defaultdict(list)
    for method, stated in sorted(statements.items()):
        time = max(event["eventTime"] for event in stated)
        for dataset in {identity(d) for event in stated if event["eventTime"] == time for d in named(event, side)}:
            naming = [e for e in stated if e["eventTime"] == time and dataset in map(identity, named(e, side))]
            given = [pairs_in(event).get(dataset) if side == "outputs" else None for event in naming]
            fed_by = None if None in given else [name_of(name) for name in sorted(set().union(*given))]
            found[dataset].append({"method": method, "event_time": time, "fed_by": fed_by, "reason": None})
    return found


def edges(job, deciding, standing):
    found = {}
    for side in SIDES:
        observed, declared = observations(deciding, side), declarations(standing, side)
        for dataset in {*observed, *declared}:
            ends = [{"type": "dataset"} | name_of(dataset), {"type": "job"} | name_of(job)]
            source, target = ends if side == "inputs" else reversed(ends)
            found[key(*source.values(), *target.values())] = {
                "format_version": 1,
                "kind": "read" if side == "inputs" else "write",
                "source": source,
                "target": target,
                "observed": observed.get(dataset),
                "declared": declared[dataset],
            }
    return found


def columns(job, writers, standing):
    observed = {place: inputs for run in writers for place, inputs in run.columns().items()}
    mentions = [(place, None, entry) for place, inputs in observed.items() for entry in inputs]
    for method, said in declared_columns(standing).items():
        for (dataset, column), inputs in said.items():
            place = dataset, respelled(column, *([c for d, c in each if d == dataset] for each in (said, observed)))
            for entry in inputs:
                sides = inputs, observed.get(place, [])
                spellings = ([i["column"] for i in side if identity(i) == identity(entry)] for side in sides)
                mentions.append((place, method, entry | {"column": respelled(entry["column"], *spellings)}))
    return {
        key(*job, *dataset, column): {
            "format_version": 1,
            "job": name_of(job),
            "dataset": name_of(dataset),
            "column": column,
            "inputs": [
                merged_input(same)
                for _, same in sorted(grouped(found, lambda m: (identity(m[2]), m[2]["column"])).items())
            ],
        }
        for (dataset, column), found in grouped(mentions, lambda mention: mention[0]).items()
    }


def declared_columns(events):
    found = defaultdict(dict)
    for dataset, declared in declarations(events, "outputs").items():
        for event in events:
            method = dig(event, "job.facets.streamlineage_capture.method") or "job-event"
            if "run" not in event and (method, event["eventTime"]) in [
                (c["method"], c["event_time"]) for c in declared
            ]:
                for place, inputs in column_lineage(event).items():
                    if place[0] == dataset:
                        found[method][place] = max(inputs, found[method].get(place, []), key=column_order)
    return found


def respelled(name, declared, observed):
    alike = [other for other in observed if other.lower() == name.lower() and other not in declared]
    return max(alike) if alike and name not in observed else name


def merged_input(mentions):
    def steps(*wanted):
        found = (step for _, method, entry in mentions if method in wanted for step in entry["transformations"])
        return [step for _, step in sorted({transformation_order(step): step for step in found}.items())]

    methods = {method for _, method, _ in mentions}
    return mentions[0][2] | {
        "transformations": steps(None) or steps("manual") or steps(*methods),
        "observed": None in methods,
        "declared": sorted(methods - {None}),
    }


def column_lineage(event):
    """The inputs of each (output dataset, column) that one event reports."""
    outputs, found = named(event, "outputs"), {}
    for output in outputs:
        schema = {field["name"].lower() for field in dig(output, "facets.schema.fields") or []}
        fields = {
            column: lineage["inputFields"]
            for column, lineage in (dig(output, "facets.columnLineage.fields") or {}).items()
            if len(outputs) == 1 or not schema or column.lower() in schema
        }
        fields["*"] = dig(output, "facets.columnLineage.dataset")
        found |= {(identity(output), column): input_columns(inputs) for column, inputs in fields.items() if inputs}
    return found


def input_columns(fields):
    def transformations(mentions):
        distinct = {
            transformation_order(step): {part: step.get(part) for part in ["type", "subtype", "masking"]}
            for field in mentions
            for step in field.get("transformations", [])
        }
        return [distinct[order] for order in sorted(distinct)]

    return [
        name_of(dataset) | {"column": column, "transformations": transformations(mentions)}
        for (dataset, column), mentions in sorted(grouped(fields, lambda f: (identity(f), f["field"])).items())
    ]


def column_order(inputs):
    return [(identity(i), i["column"], [transformation_order(step) for step in i["transformations"]]) for i in inputs]


def transformation_order(step):
    return step.get("type") or "", step.get("subtype") or "", [None, False, True].index(step.get("masking"))


def named(event, side):
    """The datasets on one side of an event, without the outputs that are no write."""
    if side == "inputs":
        return event["inputs"] + [name_of(name) for name in set().union(*cited_inputs(event).values())]
    if dig(event, "job.facets.jobType.jobType") == "TEST":
        return []
    return [d for d in event["outputs"] if dig(d, "facets.lifecycleStateChange.lifecycleStateChange") != "DROP"]


def cited_inputs(event):
    """By output, the datasets that only its column lineage names."""
    if "run" not in event and dig(event, "job.facets.streamlineage_capture"):
        return {}
    found, listed = defaultdict(set), {dataset["name"] for dataset in event["inputs"]}
    for (output, _), inputs in column_lineage(event).items():
        found[output] |= {identity(each) for each in inputs if each["name"] not in listed} - {output}
    return found


def pairs_in(event):
    """Among several outputs, such a dataset feeds only those that cite it."""
    cited, outputs = cited_inputs(event), {identity(dataset) for dataset in named(event, "outputs")}
    listed = {identity(dataset) for dataset in event["inputs"]}
    return {output: listed | cited[output] for output in outputs} if any(cited.values()) and len(outputs) > 1 else {}


def is_streaming(event):
    return dig(event, "job.facets.jobType.processingType") in ("STREAMING", "SERVICE")


def is_retirement(event):
    return "run" not in event and dig(event, "job.facets.streamlineage_retired") is not None


def position(event):
    return event["eventTime"], RANK.index(event["eventType"])


def identity(thing):
    return thing["namespace"], thing["name"]


def name_of(pair):
    return {"namespace": pair[0], "name": pair[1]}


def dig(value, path):
    for step in path.split("."):
        value = None if value is None else value.get(step)
    return value


def grouped(items, by):
    groups = defaultdict(list)
    for item in items:
        groups[by(item)].append(item)
    return groups
