"""The events behind the saved installations in tests/data, which between them give every kind of state entry.

Each story has three parts: what the release folded, what was on its way when it stopped, and what comes after the
upgrade. The last is chosen so that its result depends on the state that the first two left.
"""

from typing import NamedTuple

from tests.support.events import (
    complete,
    dataset,
    dataset_event,
    described,
    fail,
    input_field,
    job_event,
    parent_run,
    retirement,
    running,
    start,
    transformation,
)
from tests.support.installation import DATA, payloads

KEEP_EDGES_FOR = {"windowed*": "2d"}
DAY = 24 * 60
MANY = 220
"""Enough datasets, with the names of `_tables`, to make a table spill into pages."""
COPIES = "eu", "us", "asia", "africa"
"""The small stories are told several times, so that each is likely to fall into both partitions."""
RECORDINGS = "airflow-marked-success", "dbt-postgres", "dbt-two-targets", "spark-failed", "spark-streaming"


class Story(NamedTuple):
    folded: list
    waiting: list
    later: list


def all_events():
    stories = [
        *(story(name) for story in (_runs, _reruns, _family, _declared, _retired, _lives, _said) for name in COPIES),
        *map(_recording, RECORDINGS),
        _wide(),
        _mapped(),
        _windowed(),
        Story([b"not json"], [], [b'{"run": {}}']),
    ]
    return Story(*(payloads(event for part in parts for event in part) for parts in zip(*stories, strict=True)))


def _runs(name):
    job, a, b, c = {"job": f"runs.{name}"}, *(f"{name}.runs.{table}" for table in "abc")
    stream = {"job": f"stream.{name}", "processing": "STREAMING"}
    facts = {"tags": [("team", name)], "nominal_start": 0, "query_id": "q1", "code_version": "abc123"}
    return Story(
        [
            start("done", 10, inputs=[a], **job),
            complete("done", 11, outputs=[dataset(b, rows=5, version="v1")], **facts, **job),
            start("open", 20, inputs=[c], **facts, **job),
            start("open too", 15, inputs=[a], **job),
            start("retried", 12, inputs=[a], **job),
            fail("retried", 13, error="no room", **job),
            complete("end first", 9, outputs=[b], **job),
            start("endless", 0, inputs=[a], outputs=[c], **stream),
            *(running("endless", minute, **stream) for minute in range(1, 8)),
        ],
        [complete("open too", 16, outputs=[b], **job), running("endless", 9, inputs=[b], **stream)],
        [
            complete("open", 21, outputs=[b], **job),
            start("done", 10.5, **job),
            start("end first", 8, inputs=[c], **job),
            complete("retried", 14, **job),
            complete("older", 1, inputs=["never read"], outputs=["never written"], **job),
            running("endless", 8, **stream),
        ],
    )


def _reruns(name):
    """The newest of these runs is published, and not yet counted in the job's stored edges."""
    source, other, target = (f"{name}.hourly.{table}" for table in ("source", "other", "target"))

    def run(job, number, table=source):
        copied = dataset(target, rows=number, columns={"id": [input_field(table, "id")]})
        where = {"job": f"{job}.{name}", "parent": parent_run(f"{job} {number}", "hourly")}
        return complete(f"run {number}", number * 60, inputs=[table], outputs=[copied], **where)

    return Story(
        [run(job, number) for job in ("same", "moved", "overtaken") for number in (1, 2, 4)],
        [run("same", 5)],
        [run("same", 6), run("moved", 5, other), run("overtaken", 3, other)],
    )


def _family(name):
    def task(job, number, minute):
        tables = {"inputs": [f"{name}.part{number}"], "outputs": [f"{name}.{job}{number}"]}
        return complete(f"task {number}", minute, job=f"{job}.{name}", parent="dag", dag_run="daily", **tables)

    return Story(
        [task("single", 1, 5), *(task("several", number, number) for number in range(3))],
        [task("several", 3, 9)],
        [task("single", 2, 4), task("several", 4, 0.5)],
    )


def _declared(name):
    job, a, b, c = {"job": f"model.{name}"}, *(f"{name}.model.{table}" for table in "abc")
    masked = transformation("DIRECT", "TRANSFORMATION", True)

    def output(table, *how):
        return dataset(b, columns={"id": [input_field(table, "id")], "email": [input_field(table, "email", *how)]})

    return Story(
        [
            job_event(10, method="sql", complete=True, inputs=[a], outputs=[output(a, masked)], **job),
            job_event(10, method="manual", inputs=[c], outputs=[output(c)], **job),
            job_event(10, method="manifest", inputs=[a, c], **job),
            complete("first", 11, inputs=[a], outputs=[output(a)], **job),
        ],
        [job_event(12, method="manifest", complete=True, inputs=[c], **job)],
        [
            job_event(5, method="sql", inputs=["never read"], **job),
            job_event(10, method="manual", inputs=[a], **job),
            complete("second", 15, inputs=[c], outputs=[output(c)], **job),
        ],
    )


def _retired(name):
    tables = {"inputs": [f"{name}.old.a"], "outputs": [f"{name}.old.b"]}
    gone, back, going = ({"job": f"{job}.{name}"} for job in ("gone", "back", "going"))
    return Story(
        [
            *(complete("first", 1, **tables, **job) for job in (gone, back, going)),
            *(retirement(10, **job) for job in (gone, back)),
        ],
        [retirement(10, **going)],
        [
            *(complete("late", 5, **tables, **job) for job in (gone, going)),
            complete("revived", 11, **tables, **back),
        ],
    )


def _lives(name):
    """Tables that are dropped, made again and renamed."""

    def run(run_id, minute, table, **more):
        return complete(run_id, minute, job=f"{run_id}.{name}", outputs=[described(f"{name}.{table}", **more)])

    return Story(
        [
            *(run(f"make {table}", 1, table, text="first life") for table in ("dropped", "again", "old", "doomed")),
            *(run(f"drop {table}", 10, table, operation="DROP") for table in ("dropped", "again")),
            run("rename", 10, "new", renamed_from=f"{name}.old"),
        ],
        [run("drop doomed", 10, "doomed", operation="DROP"), run("rename again", 12, "x", renamed_from=f"{name}.new")],
        [
            *(run(f"late {table}", 5, table, owners=["late"]) for table in ("dropped", "old", "doomed")),
            run("remake", 20, "again", schema=["id"]),
        ],
    )


def _said(name):
    table, job = f"{name}.people", {"job": f"people.{name}"}
    governance = {"streamlineage_governance": {"terms": ["Customer"], "status": "certified", "access": "Ask."}}
    tags, link = [("classification", "pii", "email")], [("s3://lake", f"{name}/people")]
    harvest = {"streamlineage_capture": {"method": "database", "complete": True}}

    def checked(run_id, minute, *checks):
        return complete(run_id, minute, job=f"checks.{name}", job_type="TEST", inputs=[described(table, checks=checks)])

    return Story(
        [
            complete("load", 10, outputs=[described(table, text="run's", links=link, schema=["id", "email"])], **job),
            dataset_event(described(table, text="person's", tags=tags, manual=True, facets=governance), 5),
            dataset_event(described(table, owners=["dba"], facets=harvest), 6),
            job_event(5, method="manual", job_facets={"documentation": {"description": "person's"}}, **job),
            checked("checks", 11, ("not_null", "id", True), ("unique", "id", False)),
            complete("read", 12, job=f"reader.{name}", inputs=[dataset(f"{name}.unwritten", schema=["id"])]),
        ],
        [checked("more checks", 13, ("unique", "id", True)), dataset_event(described(table, owners=["team"]), 7)],
        [
            complete("reload", 20, outputs=[described(table, text="newer run's", schema=["id"])], **job),
            job_event(20, job_facets={"documentation": {"description": "newer"}, "ownership": _OWNED}, **job),
            dataset_event(described(table, facets=harvest), 21),
            checked("old checks", 2, ("not_null", "id", False), ("positive", "id", True)),
            complete("old read", 3, job=f"reader.{name}", inputs=[dataset(f"{name}.unwritten", schema=["key"])]),
        ],
    )


_OWNED = {"owners": [{"name": "team"}]}


def _tables(kind, numbers):
    return [f"warehouse.{kind}.a_table_with_a_rather_long_name_{number:04}" for number in numbers]


def _wide():
    def run(number, reads):
        return complete(f"run {number}", number, job="wide", inputs=_tables("wide", reads), outputs=["wide.sum"])

    return Story([run(1, range(MANY))], [], [run(2, range(20, MANY + 5))])


def _mapped():
    def task(number, parent="dag"):
        tables = {
            "inputs": [f"mapped.in{number % 7}"],
            "outputs": _tables("mapped", range(number * 10, number * 10 + 10)),
        }
        return complete(f"{parent} {number}", number + 100 * (parent != "dag"), job="mapped", parent=parent, **tables)

    # Another parent's run takes the edges over, and a yet newer run of the first brings all its siblings back.
    return Story([task(number) for number in range(MANY // 10)], [task(30)], [task(0, "other"), task(200)])


def _windowed():
    def run(job, day, tables):
        return complete(f"day {day}", day * DAY, job=job, inputs=_tables(job, tables), outputs=[f"{job}.sum"])

    return Story(
        [
            run("windowed", 1, range(100)),
            run("windowed", 2, range(80, MANY)),
            *(run("windowed2", n, [n]) for n in (1, 2)),
        ],
        [run("windowed2", 2.5, [5])],
        [run("windowed", 3.5, [0]), run("windowed", 1.75, [500]), run("windowed2", 3.5, [3]), run("windowed2", 0, [0])],
    )


def _recording(name):
    """Dealt out so that runs are cut in the middle, in either order."""
    events = (DATA / "engines" / f"{name}.jsonl").read_bytes().splitlines()
    return Story([*events[::5], *events[1::5], *events[3::5]], events[2::5], events[4::5])
