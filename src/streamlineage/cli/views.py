"""Each kind of record as a row of a table."""

from collections.abc import Callable, Iterable, Sequence

from streamlineage.cli.output import counted, note, print_json_lines, print_table, printable
from streamlineage.durations import format_duration
from streamlineage.records.decoded import Record
from streamlineage.records.outcomes import outcome_of

_MOST_PARTITIONS = 8


def named(node: Record) -> str:
    return f"{node['namespace']}/{node['name']}"


def short_time(time: str | None) -> str:
    return f"{time[:19]}Z" if time else ""


def evidence(edge: Record) -> str:
    parts = [
        f"inferred ({entry['reason']})" if entry["reason"] else f"declared ({entry['method']})"
        for entry in edge["declared"]
    ]
    if observed := edge["observed"]:
        conflict = " (conflicting outcomes)" if observed["conflicting_outcomes"] else ""
        parts.insert(0, f"run {observed['run_id']} at {short_time(observed['event_time'])}{conflict}")
    return ", ".join(parts)


def _input_column(source: Record) -> str:
    steps = [
        " ".join(filter(None, [step["type"], step["subtype"], step["masking"] and "masked"]))
        for step in source["transformations"]
    ]
    return f"{source['name']}.{source['column']}" + (f" ({', '.join(steps)})" if any(steps) else "")


def _state(run: Record) -> str:
    """Returns a run's state, with its outcome where the state alone would mislead."""
    if run["state"] == "COMPLETE" and (outcome := outcome_of(run)) and outcome != "succeeded":
        return f"COMPLETE ({outcome.replace('_', ' ')})"
    return f"{run['state']} (conflicting)" if run["conflicting_outcomes"] else str(run["state"])


def _owners(record: Record) -> str:
    return ", ".join(owner["name"] for owner in record["owners"])


_TABLES: dict[str, dict[str, Callable[[Record], object]]] = {
    "edges": {
        "kind": lambda edge: edge["kind"],
        "source": lambda edge: named(edge["source"]),
        "target": lambda edge: named(edge["target"]),
        "evidence": evidence,
    },
    "runs": {
        "job": lambda run: named(run["job"]),
        "run": lambda run: run["run_id"],
        "state": _state,
        "started": lambda run: short_time(run["started_at"]),
        "ended": lambda run: short_time(run["ended_at"]),
        "inputs": lambda run: len(run["inputs"]),
        "outputs": lambda run: len(run["outputs"]),
    },
    "columns": {
        "job": lambda lineage: named(lineage["job"]),
        "dataset": lambda lineage: named(lineage["dataset"]),
        "column": lambda lineage: lineage["column"],
        "from": lambda lineage: ", ".join(map(_input_column, lineage["inputs"])),
    },
    "datasets": {
        "dataset": named,
        "lifecycle": lambda dataset: dataset["lifecycle"],
        "type": lambda dataset: dataset["type"],
        "columns": lambda dataset: len(dataset["columns"]),
        "owners": _owners,
        "also known as": lambda dataset: ", ".join(map(named, dataset["aliases"])),
    },
    "jobs": {
        "job": lambda job: named(job) + (" (retired)" if job["retired"] else ""),
        "type": lambda job: " ".join(filter(None, [job["integration"], job["type"]])),
        "pipeline": lambda job: job["pipeline"] and named(job["pipeline"]),
        "owners": _owners,
    },
    "dead-letters": {
        "file": lambda letter: letter["topic"],
        "line": lambda letter: letter["offset"],
        "reason": lambda letter: letter["reason"],
        "message": lambda letter: letter["message"],
    },
}


def print_records(topic: str, records: Iterable[Record], format: str) -> None:
    if format != "table":
        print_json_lines(records)
    elif rows := [[cell(record) for cell in _TABLES[topic].values()] for record in records]:
        print_table(list(_TABLES[topic]), rows)
    else:
        note(f"no {topic.replace('-', ' ')}")


def status_lines(status: Record) -> list[str]:
    lag, ratio = status["lag_records"], status["event_completeness"]
    waiting = f"{lag:,} records, the oldest waiting for {format_duration(status['backlog_age_seconds'])}"
    lines = {
        "lag": waiting if lag else "0 records",
        "workers": status["workers"] or "none: start one with `streamlineage run`",
        "runs": ", ".join(f"{count:,} {name}" for name, count in status["runs"].items()),
        "completeness": "no finished runs yet"
        if ratio is None
        else f"{ratio:.1%} of runs sent both a start and an end",
    }
    if lost := status["input_records_lost"]:
        lines["INPUT LOST"] = f"Kafka deleted up to {lost:,} events before they were processed"
    if missing := status.get("input_topics_missing"):
        lines["INPUT MISSING"] = f"{', '.join(missing)}: deleted, or hidden from this login, so not counted in the lag"
    if status["better_names_waiting"]:
        lines["names"] = "as an earlier release gave them: better identities are waiting for `streamlineage rebuild`"
    lists = {"waiting in": _partition_lines(status["lag_by_partition"]), **_sender_lines(status["senders"])}
    return [
        *(f"{name:<14}{text}" for name, text in lines.items()),
        *(
            f"{'' if at else name:<14}{printable(text)}"
            for name, texts in lists.items()
            for at, text in enumerate(texts)
        ),
    ]


def _partition_lines(partitions: Sequence[Record]) -> list[str]:
    shown, more = partitions[:_MOST_PARTITIONS], len(partitions[_MOST_PARTITIONS:])
    lines = [f"{each['topic']}[{each['partition']}]: {each['records']:,}" for each in shown]
    return lines + [f"and {more:,} more: --format json has them all"] * bool(more)


def _sender_lines(senders: Record | None) -> dict[str, list[str]]:
    if senders is None:
        return {}
    total = senders["events"]
    about = "" if senders["sampled"] == total else "about "

    def lines(rows: Sequence[Record]) -> list[str]:
        return [f"{row['events'] / total:>4.0%}  {row['name']} ({about}{row['events']:,})" for row in rows]

    return {
        "input": [f"{about}{counted(total, 'event')} came in the last hour, or still wait"],
        "top jobs": lines(senders["jobs"]),
        "top producers": lines(senders["producers"]),
    }
