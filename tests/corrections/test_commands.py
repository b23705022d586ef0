"""`void`, `forget` and `retire`. tests/corrections/test_on_kafka.py runs them against workers."""

from datetime import datetime

import orjson
import pytest

from streamlineage.errors import StreamlineageError
from streamlineage.health.coverage.checks import measure_coverage
from streamlineage.records.times import now_micros, to_micros
from tests.support.events import at, complete, dataset, encode, input_field, job_event

NOW = (now_micros() - to_micros(datetime.fromisoformat(at(0)))) // 60_000_000
"""In the minutes that events are dated by."""
AHEAD = NOW + 23 * 60
PREFIXING = {"job_rewrites": [{"pattern": "^", "replacement": "prod."}]}
GOOD, BAD = complete("good", 0, inputs=["a"]), complete("bad", AHEAD, inputs=["wrong"])


def from_host(event, host):
    return event | {"producer": f"https://{host}/v1.2"}


def future_jobs(live):
    edges, runs = (live.graph.records(topic).values() for topic in ("edges", "runs"))
    rows = measure_coverage(edges, (), runs, None, now_micros()).rows
    return {name: gap for row in rows if row.check == "plausible_times" for name, gap in row.gaps.items()}


@pytest.mark.parametrize("names", [{}, PREFIXING, {"generation": 1}])
def test_a_voided_run_counts_for_nothing_until_that_is_undone(corrected, names):
    live = corrected([GOOD, BAD], names=names)
    job = "prod.load" if names == PREFIXING else "load"
    assert "run bad is dated" in future_jobs(live)[job]
    assert "nothing was published" in live.run("void", job, "--run", "bad", "--dry-run").stderr
    assert live.edges() == {f"{job} wrong"}

    live.run("void", job, "--run", "bad", "--by", "on call", "--reason", "clock")
    assert (live.edges(), future_jobs(live)) == ({f"{job} a"}, {})
    live.process([complete("next", 5, inputs=["b"])])
    assert live.edges() == {f"{job} b"}
    live.run("void", job, "--run", "bad", "--undo")
    assert (live.edges(), live.job(job)["retractions"]) == ({f"{job} wrong"}, [])


def test_a_producers_runs_are_voided_within_a_period_in_every_job(corrected):
    events = [complete(f"r{n}", n, job=job, inputs=[f"t{n}"]) for job in ("one", "two") for n in (0, 10, 20)]
    live = corrected([*(from_host(event, "cron") for event in events), complete("r", 15, job="other", inputs=["a"])])
    arguments = "void", "--producer", "cron", "--since", at(5), "--until", at(30)
    assert live.run(*arguments, input="n\n").exit_code == 1
    listed = live.run(*arguments, "--yes", "--format", "jsonl")
    rows = [(row["name"], row["run_id"], row["edges"]) for row in map(orjson.loads, listed.stdout.splitlines())]
    assert rows == [("one", "r10", 0), ("one", "r20", 1), ("two", "r10", 0), ("two", "r20", 1)]
    assert "coming runs" not in listed.stderr
    assert live.edges() == {"one t0", "two t0", "other a"}
    live.run("void", "one", "--producer", "cron", "--since", at(6), "--undo", "--yes")
    assert live.edges() == {"one t20", "two t0", "other a"}
    assert "coming runs will count for nothing" in live.run(*arguments[:5], "--dry-run").stderr


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("void load --run other", "load has no run other"),
        ("void lode --run bad", "there is no job lode; did you mean sched/load"),
        ("void --producer nobody --since 1h", "no run of nobody"),
        ("forget wrnog", "there is no dataset wrnog; did you mean db://wh/wrong"),
        ("forget wrong --undo", "there is no dataset wrong"),
        ("retire x*", r"no job matches x\*"),
        ("retire --namespace shed", "did you mean sched"),
        ("retire load --undo", "none of those jobs has been retired"),
    ],
)
def test_a_slip_publishes_nothing(corrected, arguments, words):
    live = corrected([GOOD, BAD])
    with pytest.raises(StreamlineageError, match=words):
        live.run(*arguments.split())
    assert len(live.events) == 2


@pytest.mark.parametrize(
    "arguments",
    ["void load", "void --run bad", "void --producer p", "void --producer p --since 1h --until 2h", "retire"],
)
def test_half_a_request_is_a_usage_error(corrected, arguments):
    assert corrected([GOOD]).run(*arguments.split()).exit_code == 2


def test_a_forgotten_dataset_takes_its_edges_and_columns_and_a_later_event_brings_it_back(corrected):
    copy = dataset("b", columns={"id": [input_field("oops", "id")], "n": [input_field("a", "n")]})
    live = corrected(
        [
            complete("r1", 0, inputs=["a", "oops"], outputs=[copy]),
            job_event(0, job="export", method="manual", inputs=["oops"]),
            complete("old", 0, job="moved", inputs=["oops"]),
            complete("new", 5, job="moved", inputs=["a"]),
        ]
    )
    before = live.graph.graph()
    said = live.run("forget", "db://wh/oops").stderr
    assert "erases nothing from history" in said
    assert ".changes (history)" in said
    live.run("void", "moved", "--run", "new")
    assert live.edges() == {"load a", "load b"}
    assert b"oops" not in orjson.dumps([list(live.graph.records(topic).values()) for topic in ("datasets", "columns")])

    live.run("void", "moved", "--run", "new", "--undo")
    live.run("forget", "oops", "--undo")
    assert live.graph.graph() == before
    live.run("forget", "oops")
    live.process([complete("r2", NOW + 60, inputs=["oops"])])
    assert "load oops" in live.edges()


@pytest.mark.parametrize("names", [{}, PREFIXING], ids=["default", "a rewrite that applies again"])
@pytest.mark.parametrize("ahead", [BAD, job_event(AHEAD, inputs=["wrong"])], ids=["run", "declaration"])
def test_retiring_a_job_whose_clock_ran_ahead_spares_its_next_real_run(corrected, names, ahead):
    live = corrected([GOOD, ahead], names=names)
    [job] = [job["name"] for job in live.graph.records("jobs").values()]
    before = live.edges()
    live.run("retire", job)
    assert (live.edges(), live.job(job)["retired"]) == (set(), True)
    live.run("retire", job, "--undo")
    assert (live.edges(), live.job(job)["retired"]) == (before, False)
    live.run("retire", job)
    live.process([complete("next", NOW + 60, inputs=["b"])])
    assert (live.edges(), live.job(job)["retired"]) == ({f"{job} b"}, False)


def test_patterns_and_namespaces_retire_many_jobs_after_a_question(corrected):
    names = [("dev", "shop.a"), ("dev", "hr.b"), ("prod", "shop.a"), ("prod", "hr.b"), ("prod", "hr.[0]")]
    live = corrected([complete("r", job=job, namespace=space, inputs=[space]) for space, job in names])
    live.run("retire", "shop.*", input="n\n")
    assert len(live.edges()) == 5
    live.run("retire", "hr.[0]")
    live.run("retire", "prod/shop.*", input="y\n")
    assert live.edges() == {"shop.a dev", "hr.b dev", "hr.b prod"}
    live.run("retire", "--namespace", "dev", "--yes")
    assert live.edges() == {"hr.b prod"}
    live.run("retire", "*", "--undo", "--yes")
    assert len(live.edges()) == 5


def test_a_manual_file_denies_what_runs_report_and_show_says_who(corrected, tmp_path):
    wrong = dataset("out", columns={"id": [input_field("a", "id"), input_field("a", "ssn")]})
    live = corrected([complete("r1", inputs=["a", "b", "noise"], outputs=[wrong, "log"])])
    file = tmp_path / "manual.yaml"
    file.write_text("""
namespaces: {wh: "db://wh"}
jobs:
  sched/load:
    deny:
      - {read: wh/noise, by: "team:data", reason: only a health check}
      - {read: wh/b, write: wh/log}
      - {read: wh/a, write: wh/out, column: id, source_column: ssn}
""")
    live.process(list(map(orjson.loads, live.run("harvest", "manual", str(file), "--dry-run").stdout.splitlines())))
    assert live.edges() == {"load a", "load b", "load out", "load log"}
    [lineage] = live.graph.records("columns").values()
    assert [source["column"] for source in lineage["inputs"]] == ["id"]

    events = b"\n".join(map(encode, live.events))
    assert "db://wh/log" not in live.run("downstream", "b", "--from", "-", input=events).stdout
    shown = live.run("show", "load", "--from", "-", input=events).stdout
    assert "team:data denied that it reads db://wh/noise" in shown
    assert "only a health check" in shown
    assert "the file manual.yaml denied that db://wh/b feeds db://wh/log" in shown
    assert "denied that db://wh/a.ssn feeds db://wh/out.id" in shown

    file.write_text("jobs:\n  sched/load:\n    deny: {column: id}\n")
    with pytest.raises(StreamlineageError):
        live.run("harvest", "manual", str(file), "--dry-run")
