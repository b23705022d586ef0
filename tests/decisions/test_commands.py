import json
from pathlib import Path

import pytest

from streamlineage.errors import StreamlineageError
from streamlineage.local.company import company_events
from tests.graph.building import dropped, ran, renamed
from tests.support.events import (
    SCHEDULER,
    WAREHOUSE,
    complete,
    dataset,
    dataset_event,
    described,
    fail,
    input_field,
    job_event,
    retirement,
    transformation,
)
from tests.support.installation import DATA

DAY = 24 * 60
TODAY = 57 * DAY
"""In the builders' minutes, less than a day before the `clock` fixture."""
DIRECT, HASHED = transformation("DIRECT", masking=False), transformation("DIRECT", masking=True)
FILTER = transformation("INDIRECT", "FILTER", masking=False)


@pytest.fixture
def ask(command):
    return lambda events, *words: command(*words, "--from", "-", input="\n".join(map(json.dumps, events)))


@pytest.fixture
def answer(ask):
    def rows_and_blind_spots(events, *words):
        found = json.loads(ask(events, *words, "--format", "json").stdout)
        return found["rows"], {spot["kind"]: spot["names"] for spot in found["blind_spots"]}

    return rows_and_blind_spots


def copy(source, target, time=TODAY, **columns):
    """Each column is given as (the source's column, its transformation)."""
    name = source if isinstance(source, str) else source["name"]
    lineage = {column: [input_field(name, *origin)] for column, origin in columns.items()}
    return complete("r", time, job=f"to_{target}", inputs=[source], outputs=[dataset(target, columns=lineage or None)])


def names(rows):
    return [row["name"] for row in rows]


def test_the_check_for_ci_counts_what_may_be_affected_and_refuses_a_slip(ask):
    events = [copy(dataset("a", schema=["x", "y"]), "b", x=("x", DIRECT))]
    check = ["impact", "a", "--fail-if-affected", "--column"]
    assert [ask(events, *check, column).exit_code for column in "xy"] == [3, 0]
    assert ask([*events, copy("a", "opaque")], *check, "y").exit_code == 3
    assert ask(events, "impact", "a").exit_code == 0
    assert "no known column 'z': it has x, y" in str(ask(events, *check, "z").exception)


def test_the_gate_can_be_kept_to_what_is_certain(ask):
    events = [copy(dataset("a", schema=["x", "y"]), "b", x=("x", DIRECT)), copy("a", "opaque")]

    def statuses(*flags):
        return [ask(events, "impact", "a", "--column", column, *flags).exit_code for column in "xy"]

    assert statuses("--fail-on", "certain") == statuses("--fail-on", "certain", "--fail-if-affected") == [3, 0]
    assert statuses("--fail-on", "possible") == statuses("--fail-if-affected") == [3, 3]


def test_a_test_depends_on_its_own_columns(answer):
    def ran_test(job, *checks):
        return complete("r", TODAY, job=job, job_type="TEST", inputs=[described("a", checks=checks)])

    def declared(job, *inputs, **tags):
        facets = {"tags": {"tags": [{"key": key, "value": value} for key, value in tags.items()]}}
        return job_event(TODAY, job=job, job_type="TEST", inputs=inputs, job_facets=facets)

    def affected(*events):
        table = dataset_event(dataset("a", schema=["x", "y", "z"]))
        found = {column: answer([table, *events], "impact", "a", "--column", column)[0] for column in "xyz"}
        return {c: " ".join(row["name"] + "?" * row["may_be_affected"] for row in rows) for c, rows in found.items()}

    suite = ran_test("suite", ("unique", "X", True), ("not_null", "lower(y)", True))
    assert affected(suite) == {"x": "suite", "y": "suite", "z": ""}
    assert affected(ran_test("suite", ("row_count", None, True)))["z"] == "suite?"
    assert affected(suite, ran_test("silent"))["z"] == "silent? suite?"
    one_each = ran_test("test.p.ux.1", ("ux", "x", True)), ran_test("test.p.uy.2", ("uy", "y", True))
    assert affected(*one_each) == {"x": "test.p.ux.1", "y": "test.p.uy.2", "z": ""}
    assert affected(
        declared("unique", "a", test="unique", column="x"),
        declared("singular", "a", test="singular"),
        declared("related", "child", "a", test="relationships", column="a_id", to_column="y"),
    ) == {"x": "singular? unique", "y": "related singular?", "z": "singular?"}


def test_a_reader_whose_runs_have_only_failed_may_be_affected(ask, answer):
    events = [
        copy("a", "b", x=("x", DIRECT)),
        fail("f", TODAY, job="to_b", inputs=["a"]),
        fail("f", TODAY, job="never", inputs=["a"], outputs=["c"]),
        fail("f", 0, job="further", inputs=["b"]),
        complete("r", TODAY - 1, job="new_code", inputs=["other"]),
        *(fail("f", TODAY, job=job, inputs=["a"]) for job in ("new_code", "moved_on", "retired")),
        complete("r", TODAY + 1, job="moved_on", inputs=["other"]),
        retirement(TODAY + 1, job="retired"),
    ]
    rows, spots = answer(events, "impact", "a", "--column", "x")
    assert [(row["name"], row["depth"], row["may_be_affected"]) for row in rows] == [
        ("never", 1, True),
        ("new_code", 1, True),
        ("to_b", 1, False),
        ("b", 2, False),
        ("further", 3, True),
    ]
    assert spots["failed_readers"] == ["sched/further", "sched/never", "sched/new_code"]
    assert "further" not in names(answer(events, "impact", "a", "--active-within", "7d")[0])
    alone = [dataset_event(dataset("a")), events[2]]
    assert "may be affected" in ask(alone, "impact", "a").stdout
    assert [ask(alone, "impact", "a", "--fail-on", how).exit_code for how in ("certain", "possible")] == [0, 3]


def test_blind_spots_come_from_this_graph(answer):
    sound = [copy("a", "b", x=("x", DIRECT))]
    assert answer(sound, "impact", "a", "--column", "x")[1] == {"unreported_readers": ["db://wh/b"]}
    flawed = [
        *sound,
        copy("b", "old", time=0),
        complete(
            "r",
            TODAY,
            job="half",
            inputs=["b"],
            outputs=[dataset("c", schema=["y"], columns={"y": [input_field("z", "y")]})],
        ),
        job_event(job="board", inputs=["b"]),
        *(complete(f"r{hour}", 60 * hour, job="hourly") for hour in range(6)),
    ]
    spots = answer(flawed, "impact", "a", "--column", "x")[1]
    assert (spots["no_column_lineage"], spots["partial_column_lineage"]) == (["sched/to_old"], ["sched/half"])
    assert spots["declared"] == ["sched/board reads db://wh/b"]
    assert spots["stale"] == ["sched/to_old reads db://wh/b", "sched/to_old writes db://wh/old"]
    assert spots["silent_jobs"] == spots["no_datasets"] == ["sched/hourly"]
    rows, spots = answer(flawed, "impact", "a", "--active-within", "7d", "--skip-runs")
    assert spots["inactive"] == ["db://wh/old", "sched/board", "sched/to_old"]
    assert "old" not in names(rows)
    assert {"runs_skipped", "silent_jobs"} & set(spots) == {"runs_skipped"}


def test_pipelines_that_are_each_others_parents_have_no_owner(answer):
    def under(parent):
        return {"parent": {"job": {"namespace": "sched", "name": parent}}}

    events = [job_event(job="p", inputs=["a"], job_facets=under("q")), job_event(job="q", job_facets=under("p"))]
    assert [row["owners"] for row in answer(events, "impact", "a")[0]] == [[]]


def test_copies_follow_a_tag_on_a_whole_dataset_and_are_masked_only_if_every_source_is(answer):
    events = [
        dataset_event(described("people", schema=["email", "age"], tags=[("class", "secret", None)])),
        dataset_event(described("staff", tags=[("class", "secret", "mail"), ("class", "open", "id")])),
        copy("people", "hashed", key=("email", HASHED), adult=("age", FILTER)),
        copy("people", "both", key=("email", HASHED)),
        copy("staff", "both", key=("mail", DIRECT)) | {"job": {"namespace": "s", "name": "other"}},
        copy("people", "scratch", email=("email", DIRECT)),
        dataset_event(dataset("scratch", operation="DROP"), TODAY + 1),
    ]
    rows, spots = answer(events, "copies", "--tag", "class=secret")
    assert [(row["relation"], row["name"], row["column"], row["masked"]) for row in rows] == [
        ("tagged", "people", "*", None),
        ("tagged", "staff", "mail", None),
        ("copy", "both", "key", False),
        ("copy", "hashed", "key", True),
        ("influenced", "hashed", "adult", False),
    ]
    assert spots["dropped"] == ["db://wh/scratch"]
    assert answer(events, "copies")[1]["no_such_tag"] == ["class=open", "class=secret"]


def test_only_a_real_read_is_a_use(answer):
    events = [
        complete("r", 0, job="make", outputs=["tested", "declared", "own", "former", "failed", "old", "path"]),
        dataset_event(described("path", links=[(WAREHOUSE, "link")])),
        complete("r", TODAY, job="test", inputs=["tested"], job_type="TEST"),
        job_event(TODAY, job="board", inputs=["declared"]),
        complete("r", TODAY, job="append", inputs=["own"], outputs=["own"]),
        complete("r1", TODAY - 1, job="moved", inputs=["former"]),
        complete("r2", TODAY, job="moved", inputs=["link"]),
        fail("r", TODAY, job="broken", inputs=["failed"]),
        complete("r", 0, job="report", inputs=["old"]),
    ]
    rows, spots = answer(events, "unused", "--for", "30d")
    assert names(rows) == ["declared", "old", "own", "tested"]
    assert (rows[0]["declared_readers"], rows[1]["last_reader"]) == (["sched/board"], "sched/report")
    assert "short_history" not in spots
    rows, spots = answer(events, "unused", "--for", "90d")
    assert (names(rows), spots["short_history"]) == (["declared", "own", "tested"], ["db://wh (57.8d)"])


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ("unused --namespace db://w", "did you mean db://wh"),
        ("copies --tag =x", "has no key"),
        ("trace a --at 1767225600000", "neither a time"),
        ("trace a --at yesterday", "neither a time"),
        ("trace a --at 1h --run r", "not both"),
        ("impact to_b", "there is no dataset 'to_b'"),
    ],
)
def test_a_slip_is_named(ask, words, complaint):
    done = ask([copy("a", "b")], *words.split())
    assert done.exit_code in (1, 2)
    assert complaint in (str(done.exception) if isinstance(done.exception, StreamlineageError) else done.stderr)


@pytest.mark.parametrize("words", ["impact a", "trace a --forward", "copies", "unused", "show a", "search", "runs a"])
def test_a_name_cannot_steer_the_terminal(ask, words):
    odd = described("b\x07\nFORGED", owners=["x\x07"], tags=[("pii", "true", "c\x07")])
    done = ask([complete("r\x07", job="j\x07", inputs=["a"], outputs=[odd])], *words.split())
    assert "\\x07" in done.stdout
    assert "\x07" not in done.output
    assert "\nFORGED" not in done.output


def test_json_lines_hold_rows_alone(ask):
    done = ask([copy("a", "b")], "impact", "a", "--format", "jsonl")
    assert names(map(json.loads, done.stdout.splitlines())) == ["to_b", "b"]
    assert "Blind spots" in done.stderr


def test_a_former_name_and_its_runs_can_be_traced(answer):
    for words in ["sessions_tmp", "--at", "178m"], ["web.sessions", "--run", "sessions-build-1"]:
        rows, _ = answer(company_events(), "trace", *words)
        assert rows[0]["name"] == "sessions_tmp"


def test_search_and_runs_narrow_and_resolve_names(ask):
    def found(*words, field="name"):
        done = ask(company_events(), *words, "--format", "jsonl")
        return [json.loads(line)[field] for line in done.stdout.splitlines()]

    assert found("search", "WEB.sessions") == ["sessions"]
    assert found("search", "paid", "finance") == ["marts.revenue"]
    assert found("search", "--tag", "pii") == ["clicks", "shop.customers"]
    assert found("search", "sessions", "--type", "job", "--namespace", "spark", "--limit", "1") == ["sessions.build"]
    recent = ["churn-features-5", "ingest-sessions-5", "sessions-swap-5", "sessions-build-5"]
    assert found("runs", "web.sessions", "--within", "12h", field="run_id") == recent
    completed = [f"ingest-rates-{night}" for night in (4, 3, 2, 1)]
    assert found("runs", "ingest.rates", "--state", "complete", field="run_id") == completed
    assert found("runs", "--state", "FAIL", "--namespace", "airflow", field="run_id") == ["ingest-rates-5"]


def test_search_marks_what_is_retired_or_dropped(ask):
    events = [ran("old", 1, ["kept"], ["gone"]), ran("new", 1, ["kept"]), retirement(2, job="old"), dropped("gone", 3)]
    lines = ask(events, "search", "--include-dropped").stdout.splitlines()
    marked = [line.rpartition("/")[2].strip() for line in lines if "(" in line]
    assert marked == ["gone (dropped)", "old (retired)"]


def test_the_suggested_setting_joins_what_the_real_engines_spell_differently(command, clock):
    clock.now = "2030-01-01T00:00Z"  # After the recordings.
    files = [f"--from={DATA}/engines/{name}.jsonl" for name in ("spark-batch", "dbt-postgres", "airflow-shop")]
    question = ["upstream", "shop.marts.dim_countries", "--format", "jsonl", *files]
    assert "customers.csv" not in command(*question).stdout
    suggested = command("aliases", "suggest", *files).stdout
    assert suggested.endswith('\n"postgres://db.example.com:5432" = "postgres://db:5432"\n')
    Path("streamlineage.toml").write_text(suggested)
    assert "customers.csv" in command(*question).stdout
    assert command("aliases", "suggest", *files).stdout == ""


def test_on_kafka_the_answers_are_those_from_the_file(lineage, command):
    events = company_events()
    Path("demo.jsonl").write_text("\n".join(map(json.dumps, events)))
    lineage.worker().ready()
    lineage.process(events)
    kafka = ["--brokers", lineage.settings.brokers, "--prefix", lineage.settings.prefix]
    for question in "impact shop.orders --column amount", "trace marts.audiences", "copies", "unused":
        expected = command(*question.split(), "--from", "demo.jsonl").stdout
        assert "postgres://dwh:5432/marts." in expected
        assert command(*question.split(), *kafka).stdout == expected


def test_a_column_that_cannot_be_checked_is_a_blind_spot(ask):
    done = ask([copy("a", "b")], "impact", "b", "--column", "typo", "--fail-if-affected", "--format", "jsonl")
    assert "No column of db://wh/b is known, so 'typo' could not be checked" in done.stderr


def test_an_inactive_reader_is_not_said_to_spare_the_column(answer):
    events = [copy("a", "b", time=0, x=("x", DIRECT))]
    rows, spots = answer(events, "impact", "a", "--column", "x", "--active-within", "1d")
    assert rows == []
    assert len(spots["inactive"]) == 2
    assert "unreported_filters" not in spots


@pytest.mark.parametrize(
    "words", [["search", "nothing"], ["runs", "--state", "FAIL"], ["retire", "--silent-for", "9d", "--dry-run"]]
)
def test_a_slip_in_the_namespace_is_not_an_empty_answer(ask, words):
    events = [copy("a", "b")]
    namespace = events[0]["job"]["namespace"]
    assert ask(events, *words, "--namespace", namespace).exit_code == 0
    assert f"did you mean {namespace}?" in str(ask(events, *words, "--namespace", namespace + "x").exception)


def test_an_empty_graph_does_not_pass_for_one_in_full_use(answer):
    assert answer([], "unused") == ([], {"empty_graph": []})


def test_a_path_between_two_names_of_one_dataset_says_so(ask):
    assert str(ask([copy("a", "b")], "path", "a", "db://wh/a").exception) == "'a' and 'db://wh/a' are both db://wh/a"


def test_a_table_that_was_written_only_later_is_not_called_a_source(ask):
    events = [copy("a", "b")]
    assert ask(events, "trace", "b", "--at", "9d").stdout.splitlines()[1].endswith("  no write is known by then")
    assert ask(events, "trace", "a").stdout.splitlines()[1].endswith("  source")


def test_a_filter_on_a_tagged_column_does_not_unmask_a_hash(answer):
    tagged = dataset_event(described("a", tags=[("pii", "true", "email"), ("pii", "true", "name")]))
    columns = {
        "hash": [input_field("a", "email", HASHED, FILTER), input_field("a", "name", FILTER)],
        "clear": [input_field("a", "email", HASHED), input_field("a", "name", DIRECT)],
        "count": [input_field("a", "email", FILTER)],
    }
    rows, _ = answer([tagged, ran("load", TODAY, ["a"], [dataset("b", columns=columns)])], "copies", "--tag", "pii")
    assert {row["column"]: (row["relation"], row["masked"]) for row in rows if row["name"] == "b"} == {
        "hash": ("copy", True),
        "clear": ("copy", False),
        "count": ("influenced", False),
    }


def test_a_table_that_was_swapped_in_is_in_use_by_the_readers_of_its_name(ask, answer):
    events = [copy("final", "report"), renamed("final", "backup", TODAY + 1), renamed("tmp", "final", TODAY + 2)]
    assert ask(events, "impact", "final", "--fail-if-affected").exit_code == 3
    rows, spots = answer(events, "unused")
    assert (names(rows), "former_readers" in spots) == (["report"], False)


def test_what_a_reused_name_hides_is_a_blind_spot(answer):
    events = [dataset_event(described("a", tags=[("pii", "true", "email")])), copy("a", "report")]
    events.append(renamed("a", "b", TODAY + 1))
    assert "reused_names" not in answer(events, "copies", "--tag", "pii")[1]
    assert "former_readers" not in answer(events, "impact", "b")[1]
    events.append(copy("other", "a", TODAY + 2))
    assert answer(events, "copies", "--tag", "pii")[1]["reused_names"] == [f"{WAREHOUSE}/b"]
    for words in ("impact", "a"), ("impact", "other"), ("unused",):
        assert answer(events, *words)[1]["former_readers"] == [f"{SCHEDULER}/to_report"]
