"""Finding things in the demo's company, and reading what is known of them."""

from playwright.sync_api import expect

from streamlineage.local.company.tables import REVENUE


def test_search_finds_by_name_column_owner_tag_and_term_and_pages(company, user):
    user.open(company.url)
    expect(user.results).to_have_count(25)
    first = user.results.first.inner_text()
    user.button("Next").click()
    user.sees("26\N{EN DASH}50")
    expect(user.results.first).not_to_have_text(first)
    user.button("Previous").click()
    expect(user.results.first).to_have_text(first)

    def row(words, name):
        user.page.get_by_role("searchbox", name="Search").fill(words)
        user.press("Enter")
        expect(user.page.locator("mark").first).to_have_text(words, ignore_case=True)
        return user.page.get_by_role("row").filter(has=user.link(name))

    expect(row("staging.orders", "staging.orders")).to_contain_text("1 failed check")
    expect(row("email_hash", "marts.audiences")).to_contain_text("column email_hash")
    expect(row("team:finance", "marts.revenue").get_by_role("cell")).to_contain_text(
        ["marts.revenue", "team:finance", "hours ago", "Certified"]
    )
    expect(row("pii", "shop.customers")).to_contain_text("tag pii")
    expect(row("Contact", "shop.customers")).to_contain_text("term Contact details")
    expect(row("regions", "marts.regions")).to_contain_text("Deprecated")
    user.link("Jobs").click()
    expect(user.results).to_have_text(["model.marts_regions", "test.marts_regions"])


def test_a_result_opens_its_graph_which_expands_collapses_and_shows_evidence(company, user):
    user.open(company.url, q="staging.orders")
    user.link("staging.orders").click()
    user.sees("Cut short at 2 steps")
    declared = user.edge("archive.orders", "model.staging_orders")
    expect(declared.locator(".line")).to_have_css("stroke-dasharray", "5px, 4px")
    expect(user.edge("raw.orders", "model.staging_orders").locator(".line")).to_have_css("stroke-dasharray", "none")

    expect(user.node("raw.rates")).to_have_count(0)
    readers = ["board_export", "close_books", "revenue_dashboard", "churn.features", "retention_dashboard"]

    def from_the_top():
        return sorted(readers, key=lambda job: user.node(job, "job").bounding_box()["y"])

    order = from_the_top()
    user.button("Show 2 more upstream of model.marts_revenue").click()
    expect(user.node("raw.rates")).to_be_in_viewport()
    assert from_the_top() == order
    user.button("Show 1 more upstream of raw.rates").click()
    expect(user.node("rates.csv")).to_be_attached()
    user.button("Hide what is downstream of staging.orders").click()
    expect(user.node("rates.csv")).to_have_count(0)
    expect(user.node("marts.revenue")).to_have_count(0)
    user.page.go_back()
    expect(user.node("rates.csv")).to_be_attached()

    user.button("Fit the whole graph").click()
    user.click_on(declared)
    expect(user.panel).to_contain_text("Declared bymanifest")
    user.click_on(user.edge("rates.csv", "ingest.rates"))
    user.panel.get_by_role("link", name="ingest-rates-4").click()
    expect(user.panel.locator(".timeline strong")).to_have_text(["START", "COMPLETE"])
    user.link("All runs").click()
    runs = user.panel.get_by_role("list", name="Runs").get_by_role("link")
    expect(runs).to_contain_text([f"ingest-rates-{night}" for night in (5, 4, 3, 2, 1)])
    runs.first.click()
    user.page.reload()
    expect(user.panel.locator(".error")).to_have_text("EmptyDataError: rates.csv has no rows")
    expect(user.node("ingest.rates", "job")).to_have_attribute("aria-current", "true")


def test_a_column_is_followed_with_masks_indirect_steps_and_gaps_told_apart(company, user):
    user.open(company.url, "graph", name="raw.customers")
    user.link("Columns").click()
    expect(user.step("raw.customers", "country", "staging.customers, column country")).to_be_attached()
    user.link("Follow the column email of raw.customers").click()
    expect(user.link("Follow the column email_hash of marts.audiences, masked")).to_be_visible()
    expect(user.node("marts.regions")).to_have_count(0)
    user.click_on(user.step("raw.customers", "email", "staging.customers, column email_hash"))
    expect(user.panel).to_contain_text("The job masks the value")
    user.click_on(user.step("raw.customers", "email", "contacts.csv"))
    expect(user.panel).to_contain_text("this step is only possible")

    user.open(company.url, "graph", name="raw.orders", column="status")
    user.click_on(user.step("raw.orders", "status", "staging.orders, column *"))
    expect(user.panel).to_contain_text("only influences the output")


def test_a_dataset_shows_its_stewardship_checks_former_names_and_impact(company, user):
    user.open(company.url, "graph", name="marts.revenue")
    expect(user.panel).to_contain_text("Stewardteam:data")
    expect(user.page.get_by_role("list", name="Legend").get_by_role("listitem")).to_have_text(
        ["Observed", "Declared only", "Failed", "Failed check", "Late", "Certified"]
    )
    expect(user.panel).to_contain_text("How to get access" + REVENUE.governance["access"])
    user.node("staging.orders").click()
    expect(user.panel).to_contain_text("unique on idfailed")
    user.link("Impact").click()
    affected = user.panel.get_by_role("list", name="Affected")
    expect(affected).to_contain_text("marts.customer_activity")
    user.panel.get_by_label("A change to").select_option("amount")
    expect(affected).to_contain_text("euros")
    expect(affected).not_to_contain_text("marts.customer_activity")

    user.open(company.url, "graph", name="web.sessions")
    expect(user.panel).to_contain_text("Former namessessions_tmp")
    expect(user.panel).to_contain_text("Also known asweb.sessions")


def test_health_shows_completeness_holes_and_dead_letters(company, user):
    user.open(company.url, "health")
    expect(user.page.get_by_role("region", name="Completeness by namespace")).to_contain_text("airflow")
    checks = user.page.get_by_role("region", name="Coverage holes").locator("summary .badge")
    expect(checks.last).to_have_text("No holes")
    expect(checks.first).not_to_have_text("No holes")
    user.page.get_by_text("invalid-event").click()
    user.page.get_by_text("Declared edges are seen in runs").click()
    user.page.reload()
    user.sees("Mend the sender")
    user.page.get_by_role("link", name="archive.orders").click()
    expect(user.page.get_by_role("heading", level=1)).to_have_text("model.staging_orders")


def test_the_keyboard_alone_searches_and_walks_the_graph(company, user):
    user.open(company.url)
    user.is_live()
    user.press("/")
    user.page.keyboard.type("raw.rates")
    expect(user.results).to_have_text(["raw.rates"])
    user.press("ArrowDown", "Enter")
    expect(user.node("raw.rates")).to_be_visible()
    user.press(*["Tab"] * 6)
    expect(user.node("raw.rates")).to_be_focused()
    expect(user.focused).to_have_css("outline-style", "solid")

    user.press("ArrowRight")
    expect(user.node("model.marts_revenue", "job")).to_be_focused()
    user.press("[")
    expect(user.node("staging.orders")).to_be_attached()
    expect(user.node("model.marts_revenue", "job")).to_be_focused()
    user.press("ArrowRight", "Enter")
    expect(user.panel.get_by_role("heading", level=2)).to_have_text("marts.revenue")
    user.press("]")
    expect(user.node("close_books", "job")).to_have_count(0)

    user.press("Tab", "Tab")
    expect(user.edge("model.marts_revenue", "marts.revenue")).to_be_focused()
    user.press("Enter")
    expect(user.panel).to_contain_text("The job writes the dataset")
    user.press("Tab", "Tab", "Tab", "Tab", "Escape")
    expect(user.node("marts.revenue")).to_be_focused()


def test_it_follows_the_theme_and_fits_a_narrow_window(company, user):
    def background():
        return user.page.evaluate("getComputedStyle(document.body).backgroundColor")

    user.open(company.url)
    light = background()
    user.button("Use the dark theme").click()
    assert background() != light
    user.button("Use the light theme").click()
    assert background() == light

    size = user.page.viewport_size
    try:
        user.page.set_viewport_size({"width": 360, "height": 700})
        texts = {"search": "marts.revenue", "health": "invalid-event", "graph": "How to get access"}
        for view, text in (texts | {"trace": "Written by", "copies": "Not masked", "late": "holds up"}).items():
            user.open(company.url, view, name="marts.revenue")
            user.sees(text)
            overflows = "[document.body, document.querySelector('main')].map(each => each.scrollWidth > 360)"
            assert user.page.evaluate(overflows) == [False, False], view
    finally:
        user.page.set_viewport_size(size)


def test_a_column_that_is_not_known_is_followed_with_a_warning(company, user):
    user.open(company.url, "graph", name="marts.revenue", column="nope")
    user.sees("No column “nope” is known here")
    user.open(company.url, "graph", name="marts.revenue", column="euros")
    expect(user.step("staging.orders", "amount", "marts.revenue, column euros")).to_be_attached()
    expect(user.page.locator(".extent")).not_to_contain_text("is known here")
