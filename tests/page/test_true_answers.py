"""The page says what the commands say, of the same events."""

import re

import pytest
from playwright.sync_api import expect

from tests.page import troubles
from tests.page.deployment import lasting_deployment


@pytest.fixture(scope="module")
def served(brokers, tmp_path_factory, tab):
    # Any run that has not ended counts as one with no end.
    folder, flags = tmp_path_factory.mktemp("troubles"), ["--run-timeout", "1ms"]
    with lasting_deployment(brokers, folder, tab, troubles.events(), *flags) as deployment:
        yield deployment


def names(rows, type="dataset"):
    return sorted({row["name"] for row in rows if row["type"] == type})


def test_a_followed_column_says_where_it_is_clear_masked_or_unknown(served, user):
    def holds(name, how):
        expect(user.link(f"Follow the column email of {name}, {how}")).to_be_visible()

    user.open(served.url, "graph", name="crm", column="email")
    reached = [row for row in served.rows("downstream", "crm", "--column", "email") if row["type"] == "dataset"]
    assert {row["masked"] for row in reached} == {True, False, None}
    for row in reached:
        holds(row["name"], {True: "masked", False: "clear", None: "masking unknown"}[row["masked"]])
    for target, look in ("dumped", "Not masked here"), ("unsure", "Masking unknown"), ("hashed", "Masked here"):
        expect(user.step("crm", "email", f"{target}, column email")).to_have_accessible_name(re.compile(f"^{look} "))

    # The command says whether the way masks, and the page draws what each end holds.
    way = {row["name"]: row["masked"] for row in served.rows("upstream", "shared", "--column", "email")}
    assert (way["crm"], way["hashed"]) == (True, False)
    user.open(served.url, "graph", name="shared", column="email")
    holds("crm", "clear")
    holds("hashed", "masked")
    holds("shared", "masked")
    holds("resold", "masked")

    # Where the picture ends and the way goes on, a step beyond it may have masked.
    user.open(served.url, "graph", name="resold", column="email", steps=1)
    holds("shared", "masking unknown")
    holds("resold", "masking unknown")

    # A doubt about a step lies on all that follows it, whichever column is followed.
    for start in "unsure", "passed_on":
        user.open(served.url, "graph", name=start, column="email")
        expect(user.graph.locator(".start .label")).to_have_text(start)
        holds("crm", "clear")
        holds("unsure", "masking unknown")
        holds("passed_on", "masking unknown")


def test_one_input_of_a_mapped_task_leads_to_its_own_output(served, user):
    start = "shop.raw.countries"
    user.open(served.url, "graph", name=start)
    assert names(served.rows("downstream", start)) == ["shop.archive.countries"]
    expect(user.datasets).to_have_text(["shop.archive.countries", start])
    user.button("Show 2 more downstream of shop.archive, unrelated to the focus").click()
    expect(user.node("shop.archive.orders")).to_have_accessible_name(re.compile("Unrelated"))
    expect(user.graph.locator(".dataset:not(.apart) .label")).to_have_text(["shop.archive.countries", start])


def test_a_column_goes_through_a_hub_or_says_where_it_stopped(served, user):
    user.open(served.url, "graph", name="spring", column="rare")
    expect(user.datasets).to_have_text([*names(served.rows("downstream", "spring", "--column", "rare")), "spring"])
    user.open(served.url, "graph", name="hub", column="common")
    user.sees("common goes on downstream of hub")
    user.link("List all that it reaches").click()
    expect(user.panel).to_contain_text(f"would reach {len(served.rows('impact', 'hub', '--column', 'common'))} ")


def test_impact_keeps_the_commands_remarks_and_never_shows_another_columns_answer(company, user):
    user.open(company.url, "graph", name="raw.orders", tab="impact")
    affected, choice = user.panel.get_by_role("list", name="Affected"), user.panel.get_by_label("A change to")
    expect(affected).to_be_visible()
    with user.holding("**/impact?*"):
        choice.select_option("status")
        expect(affected).to_have_count(0)
    rows = company.rows("impact", "raw.orders", "--column", "status")
    expect(affected.locator(".asset-name")).to_have_text([row["name"] for row in rows][:25])
    assert [row["name"] for row in user.saved_rows("impact", "name")] == [row["name"] for row in rows]
    printed = company.printed("impact", "raw.orders", "--column", "status").partition("Blind spots")[0]
    for remark in "(indirect)", "may be affected":
        assert affected.inner_text().lower().count(remark) == printed.count(remark) > 0


def test_a_failed_instance_and_a_failed_write_are_marked_and_can_be_listed(served, user):
    failed = served.rows("runs", "--outcome", "failed")
    user.open(served.url, "runs")
    user.link("Failed").click()
    expect(user.table("Runs").locator(".asset-name")).to_have_text([run["job"]["name"] for run in failed])
    assert "COMPLETE" in {run["state"] for run in failed}
    expect(user.table("Runs").locator(".badge")).to_have_text(["Failed"] * len(failed))

    user.open(served.url)
    user.link("Failed").click()
    jobs = sorted({(run["job"]["namespace"], run["job"]["name"]) for run in failed})
    # A retry made good each failure of shop.flaky.
    expect(user.results).to_have_text(["out_us", *(name for _, name in jobs if name != "shop.flaky")])
    assert [row["run"]["outcome"] for row in served.rows("trace", "out_us") if row["depth"] == 0][-1] == "failed"
    user.link("out_us").click()
    expect(user.node("out_us").get_by_title("Last load failed")).to_be_visible()
    user.link("See the run of nightly.copy").click()
    expect(user.node("nightly.copy", "job").get_by_title("One of the last runs failed")).to_be_visible()
    expect(user.panel).to_contain_text("StateFailedRunus-1")
    expect(user.node("out_eu").locator(".mark")).to_have_count(0)
    user.link("All runs").click()
    user.link("Failed").click()
    expect(user.panel.get_by_role("list", name="Runs").get_by_role("link")).to_contain_text(["us-1"])
    expect(user.panel.get_by_role("list", name="Runs").get_by_role("link")).to_have_count(1)

    spark = next(run["job"]["name"] for run in failed if run["state"] == "COMPLETE")
    user.open(served.url, "graph", name=spark)
    expect(user.node(spark, "job").get_by_title("Last run failed")).to_be_visible()


def test_an_empty_answer_shows_what_it_could_not_judge(served, user):
    assert "too little history" in served.printed("late")
    user.open(served.url, "late")
    user.sees("Nothing is known to be late")
    expect(user.page.get_by_text("too little history")).to_be_visible()


def test_a_table_that_its_job_no_longer_writes_has_the_time_of_its_last_write(served, user):
    [write] = served.rows("trace", "left_behind")
    user.open(served.url, "graph", name="left_behind")
    expect(user.panel.locator(".facts time")).to_have_attribute("datetime", write["run"]["last_event_time"])


def test_a_long_error_keeps_both_ends_and_says_so(served, user):
    [run] = served.rows("runs", "wordy")
    user.open(served.url, "graph", name="wordy", tab="runs", run="e")
    start, cut, end = re.split(r"\n(\[….*…\])\n", run["error"])
    assert (start[:14], end[-40:]) == ("It began here.", "password=***\nCaused by: the disk is full")
    expect(user.panel.locator(".error")).to_have_text(start + cut + end)
    expect(user.panel.locator(".cut")).to_contain_text(f"cut short: {len(troubles.LONG_ERROR):,} characters")


def test_a_completeness_figure_opens_its_runs_by_job(served, user):
    runs = [run for run in served.rows("runs", "--limit", "1000", "--namespace", "sched") if not run["started_at"]]
    user.open(served.url, "health")
    user.page.get_by_role("row", name="sched").get_by_role("link", name=str(len(runs)), exact=True).click()
    user.sees(f"of {len(runs)}")
    expect(user.page.get_by_role("region", name="moving")).to_contain_text("2 runs")
    saved = [(row["job.name"], row["run_id"]) for row in user.saved_rows("runs", "job.name", "run_id")]
    assert sorted(saved) == sorted((run["job"]["name"], run["run_id"]) for run in runs)
    user.link("No end").click()
    unended = served.rows("runs", "--state", "RUNNING", "--namespace", "sched")
    expect(user.page.locator(".of-job .asset-name")).to_have_text([run["job"]["name"] for run in unended])
    assert unended


@pytest.mark.parametrize(("pipeline", "task"), [("shop", "shop.stage"), ("nightly", "nightly.copy")])
def test_a_pipeline_shows_its_jobs_its_runs_and_its_graph(served, user, pipeline, task):
    runs = [run for run in served.rows("runs", "--limit", "1000") if run["job"]["name"].split(".")[0] == pipeline]
    jobs = sorted({run["job"]["name"] for run in runs} - {pipeline})
    shown = [served.rows("show", job)[0] for job in jobs]
    user.open(served.url, "graph", name=task)
    user.panel.get_by_role("link", name=pipeline, exact=True).click()
    expect(user.graph.locator(".node.job")).to_have_count(len(jobs))
    assert sorted(user.datasets.all_inner_texts()) == names(
        each for job in shown for each in job["upstream"] + job["downstream"]
    )
    user.link("Jobs").click()
    expect(user.panel.get_by_role("list", name="Jobs").get_by_role("link")).to_have_text(jobs)
    user.panel.get_by_role("link", name="Runs").click()
    assert [row["run_id"] for row in user.saved_rows("runs", "run_id")] == [run["run_id"] for run in runs]


def test_an_owner_finds_what_inherits_from_it_and_accents_do_not_matter(served, user):
    owned = [row["name"] for row in served.rows("search", "--limit", "1000") if "team:copy" in row["owners"]]
    user.open(served.url, q="out_eu")
    user.link("team:copy").click()
    expect(user.results).to_have_text(owned)
    assert {"out_eu", "nightly.copy"} <= set(owned)
    for typed in "cafe zurich", "CAFE\N{COMBINING ACUTE ACCENT} Zürich":
        user.open(served.url, q=typed)
        user.sees(f"Results for “{typed}”")
        expect(user.results).to_have_text(names(served.rows("search", typed)))
        expect(user.page.locator("mark")).to_have_text(["Café", "Zürich"])
    user.open(served.url, "graph", name="Cafe\N{COMBINING ACUTE ACCENT} Zu\N{COMBINING DIAERESIS}rich")
    expect(user.node("Café Zürich")).to_be_visible()


def test_going_back_returns_to_the_place_in_the_results(served, user):
    user.open(served.url, q="mart_")
    user.button("Next").click()
    user.sees("26\N{EN DASH}50")
    name = user.results.last.inner_text()
    user.link(name).scroll_into_view_if_needed()
    place = user.link(name).bounding_box()
    user.link(name).click()
    expect(user.node(name)).to_be_visible()
    user.page.go_back()
    expect(user.link(name)).to_be_focused()
    assert user.link(name).bounding_box() == pytest.approx(place, abs=1)


def test_a_wide_graph_opens_legibly_with_an_overview_to_move_by(company, user):
    user.open(company.url, "graph", name="staging.orders", steps=10)
    expect(user.node("staging.orders")).to_be_in_viewport(ratio=0.99)
    assert user.node("staging.orders").bounding_box()["height"] >= 0.8 * 46
    far = user.node(names(company.rows("downstream", "staging.orders")[-1:]).pop())
    expect(far).not_to_be_in_viewport()
    overview = user.page.get_by_role("img", name="Overview of the graph")
    box = overview.bounding_box()
    overview.click(position={"x": box["width"] - 8, "y": box["height"] / 2})
    expect(far).to_be_in_viewport()
    user.button("Fit the whole graph").click()
    expect(overview).to_have_count(0)
    assert "swagger" in company.server.get(user.link("API").evaluate("link => link.pathname"))[1]


def test_a_trace_starts_from_a_dataset_or_a_run(company, user):
    def shows(*arguments):
        rows, table = company.rows("trace", *arguments), user.table("Trace")
        expect(table.locator(".asset-name")).to_have_text([row["name"] for row in rows])
        jobs = [row["run"]["job"]["name"] for row in rows if row["run"]]
        expect(table.locator("td:nth-child(2) a")).to_have_text(jobs)

    user.open(company.url, "graph", name="marts.revenue")
    user.link("Trace the runs behind it").click()
    shows("marts.revenue")
    user.sees("rates.csv has no rows")
    saved = [row["name"] for row in user.saved_rows("trace", "name")]
    assert saved == user.page.locator(".asset-name").all_inner_texts()
    user.open(company.url, "graph", name="ingest.rates", tab="runs", run="ingest-rates-2")
    user.link("Trace raw.rates").click()
    user.link("What consumed it").click()
    shows("raw.rates", "--run", "ingest-rates-2", "--forward")
    time = company.rows("runs", "ingest.rates")[1]["ended_at"][:16]
    user.page.get_by_label("As it was at").fill(time)
    shows("raw.rates", "--at", f"{time}Z", "--forward")


def test_copies_are_listed_with_their_masking(company, user):
    rows, words = company.rows("copies"), {True: "Masked", False: "Not masked", None: "Unknown"}
    user.open(company.url)
    user.link("Copies").click()
    expect(user.table("Copies").locator(".asset-name")).to_have_text([row["name"] for row in rows])
    masking = [words[row["masked"]] if row["sources"] else "" for row in rows]
    expect(user.table("Copies").locator("td:nth-child(4)")).to_have_text(masking)
    assert [row["name"] for row in user.saved_rows("copies", "name")] == [row["name"] for row in rows]
    user.page.get_by_label("Tag").fill("nothing")
    user.sees("No column has that tag")


def test_an_inferred_edge_has_its_own_line_and_the_commands_reason(served, user):
    guess = served.rows("downstream", "kept")[0]
    user.open(served.url, "graph", name="kept")
    expect(user.edge("kept", "guessed").locator(".line")).to_have_css("stroke-dasharray", "0.1px, 6px")
    user.edge("kept", "guessed").press("Enter")
    expect(user.panel.locator(".notice")).to_contain_text(guess["reason"], ignore_case=True)


def test_a_download_holds_every_page_and_no_formula(served, user):
    user.open(served.url)
    saved = user.saved_rows("catalog", "name", "owners")
    listed = served.rows("search", "--limit", "1000")
    assert saved == [{"name": row["name"], "owners": "; ".join(row["owners"])} for row in listed]
    assert '"\'=HYPERLINK(""x""), and more"' in user.download("catalog").read_text()
