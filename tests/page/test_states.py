"""Keys, a server that is not ready or is gone, a name that is unknown, and a path prefix."""

from playwright.sync_api import expect

from streamlineage.access.keys import hash_of, new_key
from tests.support.events import complete, dataset, described, fail

EVENTS = [complete("r1", inputs=["orders"], outputs=["report"])]


def test_a_key_is_asked_for_kept_in_the_tab_and_given_up(serve, user):
    key, salaries = new_key(), described("hr.salaries", text="What each one earns", schema=["pay"])
    served = serve(
        [complete("r1", inputs=[salaries, "secret", "bare"], outputs=[dataset("report", schema=["total"])])],
        roles={"analyst": {"details": ["*"], "hide": ["secret"], "hide_details": ["hr.*"]}},
        keys={"analysts": {"role": "analyst", "hash": hash_of(key)}},
    )
    user.expects_failed_requests = True
    user.open(served.url, "graph", name="report")
    user.page.get_by_label("Key").fill("wrong")
    user.press("Enter")
    user.sees("does not know that key")
    user.page.get_by_label("Key").fill(key)
    user.press("Enter")
    user.is_live()
    expect(user.panel).to_contain_text("Written by")
    user.node("bare").click()
    expect(user.panel).to_contain_text("Read by")
    expect(user.panel).to_contain_text("1 job that your key can see")
    user.sees("Your key may not see all")
    expect(user.panel).not_to_contain_text("Your key shows only")
    user.node("hr.salaries").click()
    user.page.reload()
    expect(user.panel).to_contain_text("Your key shows only that this dataset exists")
    expect(user.graph.locator(".node")).to_have_count(4)
    assert key not in user.page.url
    assert user.page.evaluate("[Object.values(sessionStorage), localStorage.length, document.cookie]") == [[key], 0, ""]

    user.button("Sign out").click()
    user.sees("This server needs a key")
    expect(user.page.locator("body")).not_to_contain_text("hr.salaries")
    assert user.page.evaluate("sessionStorage.length") == 0


def test_it_waits_for_a_server_that_catches_up_and_for_a_name_that_is_unknown(serve, user):
    served = serve(EVENTS)
    served.waiting_for = "catching up: 12 records to go"
    user.expects_failed_requests = True
    user.open(served.url, "graph", name="reports")
    user.sees("12 records to go")
    served.waiting_for = None
    user.sees("“reports” was not found")
    expect(user.link("report")).to_be_visible()
    served.send([complete("r2", 5, outputs=["reports"])])
    expect(user.node("reports")).to_be_visible()


def test_it_says_when_the_server_is_lost_and_finds_what_it_missed(serve, user):
    served = serve(EVENTS)
    user.expects_failed_requests = True
    user.open(served.url, "graph", name="report")
    user.is_live()
    expect(user.node("orders")).to_be_visible()
    served.close()
    expect(user.page.get_by_role("alert")).to_contain_text("The server does not answer")
    expect(user.node("orders")).to_be_visible()

    serve([complete("r2", 5, inputs=["refunds"], outputs=["report"])], port=int(served.url.rpartition(":")[2]))
    expect(user.node("refunds")).to_be_visible()
    user.is_live()
    expect(user.page.get_by_role("alert")).to_be_empty()


def test_a_job_is_marked_while_its_latest_run_is_a_failure(serve, user):
    served = serve(EVENTS)
    user.open(served.url, "graph", name="report")
    user.is_live()
    job = user.node("load", "job")
    expect(job).to_be_visible()
    served.send([fail("r2", 5)])
    expect(job.get_by_title("Last run failed")).to_be_visible()
    user.link("Columns").click()
    expect(user.graph.locator(".via")).to_contain_text("failed")
    user.open(served.url, q="load")
    row = user.page.get_by_role("row").filter(has=user.link("load"))
    expect(row).to_contain_text("Last run failed")
    served.send([complete("r3", 9)])
    expect(row).not_to_contain_text("Last run failed")


def test_it_works_behind_a_path_prefix_and_the_empty_state_gives_way(serve, user):
    served = serve(under="/tools/lineage")
    user.open(f"{served.url}/tools/lineage")
    user.sees(f"curl '{served.url}/tools/lineage/api/v1/lineage'")
    served.send(EVENTS)
    expect(user.results).to_have_text(["orders", "report", "load"])
