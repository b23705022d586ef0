"""Names and shapes that break pages."""

from playwright.sync_api import expect

from streamlineage.records.keys import to_json
from streamlineage.records.times import format_time, now_micros
from tests.support.events import SCHEDULER, WAREHOUSE, complete, dataset, described, fail, input_field

MARKUP = "<img src=//example.com/x onerror=alert(1)><b>bold</b>"
ODD = "a/b#c%2F?d=e&f+g 表 🙂"


def test_any_name_survives_the_address_and_markup_stays_text(serve, user):
    governance = {"streamlineage_governance": {"access": f"javascript:alert(1) {MARKUP}"}}
    output = described(
        MARKUP, text=MARKUP, owners=[MARKUP], columns={MARKUP: [input_field(ODD, ODD)]}, facets=governance
    )
    served = serve([complete(ODD, job="__proto__", inputs=[dataset(ODD, schema=[ODD])], outputs=[output])])
    title = user.page.get_by_role("heading", level=1)

    def nothing_became_markup():
        expect(user.page.locator("main :is(img, b, [href^=javascript])")).to_have_count(0)

    user.open(served.url, q="<b>")
    expect(user.results).to_have_text([MARKUP])
    nothing_became_markup()
    user.results.click()
    user.link("Overview").click()
    expect(user.panel.locator(".prose")).to_have_text([MARKUP, f"javascript:alert(1) {MARKUP}"])
    nothing_became_markup()
    user.node(ODD).click()
    user.link("Schema").click()
    user.link(f"Follow {ODD}").click()
    user.page.reload()
    expect(title).to_have_text(ODD)
    expect(user.step(ODD, ODD, f"{MARKUP}, column {MARKUP}")).to_be_attached()
    nothing_became_markup()
    user.page.go_back()
    expect(title).to_have_text(MARKUP)
    expect(user.panel.get_by_role("heading", level=2)).to_have_text(ODD)


def test_long_names_stay_apart_and_doubtful_edges_are_marked(serve, user):
    long, now = "analytics_warehouse.finance_reporting_layer.consolidated", format_time(now_micros())
    names = [f"{long}_v1", f"{long}_v2", f"eu.{long}", f"us.{long}", f"{long}.emea.{long}", f"{long}.apac.{long}"]
    served = serve(
        [
            complete("r", now, inputs=[*names, "loop"], outputs=["loop"]),
            complete("r", "2020-01-01T00:00:00Z", job="old", inputs=["loop"]),
            complete("r", now, job="torn", inputs=["loop"]),
            fail("r", now, job="torn"),
        ]
    )
    user.open(served.url, "graph", name="loop")
    labels = user.graph.locator(".dataset .label").filter(has_text="…")
    expect(labels).to_have_count(len(names))
    assert len(set(labels.all_inner_texts())) == len(names)
    for job, label, marks in ("load", "Observed", 0), ("old", "Stale", 1), ("torn", "Conflicting", 1):
        expect(user.edge("loop", job)).to_have_accessible_name(f"{label} edge from loop to {job}")
        expect(user.edge("loop", job).locator(".token")).to_have_count(marks)


def test_a_guess_gives_its_reason_and_a_complete_run_that_failed_is_marked(serve, user):
    served = serve([complete("r", inputs=["a"], outputs=["b"])])
    [(read_key, read)] = [each for each in served.replay.records("edges").items() if each[1]["kind"] == "read"]
    [(run_key, run)] = served.replay.records("runs").items()
    guess = {"method": "inferred", "event_time": run["ended_at"], "fed_by": None, "reason": "it was staged"}
    served.write([("edges", read_key, read | {"observed": None, "declared": [guess]})])
    served.write([("runs", run_key, run | {"outcome": "failed"})])
    user.open(served.url, "graph", name="load")
    expect(user.graph.locator(".job.failed")).to_have_count(1)
    expect(user.edge("a", "load")).to_have_accessible_name("Inferred edge from a to load")
    user.edge("a", "load").press("Enter")
    expect(user.page.get_by_text("It was staged.")).to_be_visible()


def test_a_hub_is_one_node_that_opens_a_list(serve, user):
    served = serve([complete("r", inputs=["source"], outputs=["hub"]), complete("r", job="reader_0", inputs=["hub"])])
    read = next(edge for edge in served.replay.records("edges").values() if edge["target"]["name"] == "reader_0")
    served.write(
        (
            "edges",
            to_json(["dataset", WAREHOUSE, "hub", "job", SCHEDULER, f"reader_{number}"]),
            read | {"target": read["target"] | {"name": f"reader_{number}"}},
        )
        for number in range(1, 5000)
    )
    user.open(served.url, "graph", name="source")
    user.link("List 5,000 jobs downstream of hub").click()
    expect(user.graph.locator(".node")).to_have_count(4)
    listed = user.panel.get_by_role("list", name="Neighbours").get_by_role("link")
    expect(listed).to_have_count(25)
    user.panel.get_by_role("searchbox").fill("reader_4999")
    expect(listed).to_have_text(["reader_4999"])
    listed.click()
    expect(user.edge("hub", "reader_4999")).to_be_attached()
