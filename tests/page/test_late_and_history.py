"""What is late and what changed in the demo's company, on the page and from the commands."""

from playwright.sync_api import expect

MARKS = {"failed": "Last load failed", "overdue": "Overdue", "waiting": "Held up", "stale": "Built from old data"}


def test_late_lists_root_causes_and_marks_their_datasets_everywhere(company, user):
    causes = company.rows("late")
    datasets = [row for cause in causes for row in cause["datasets"]]
    assert {"failed", "overdue", "stale"} <= {row["status"] for row in datasets}
    user.open(company.url)
    user.link("Late").click()
    expect(user.page.locator(".cause h2 a")).to_have_text([cause["job"]["name"] for cause in causes])
    for cause in causes:
        card = user.page.get_by_role("region", name=cause["job"]["name"])
        expect(card.locator(".asset-name")).to_have_text([row["name"] for row in cause["datasets"]])
        for text in filter(None, [cause["error"], *cause["owners"]]):
            expect(card).to_contain_text(text)
    saved = user.saved_rows("late", "name", "cause.job.name")
    assert [tuple(row.values()) for row in saved] == [
        (row["name"], cause["job"]["name"]) for cause in causes for row in cause["datasets"]
    ]

    for row in datasets:
        user.open(company.url, q=row["name"])
        found = user.page.get_by_role("row").filter(has=user.link(row["name"]))
        expect(found.get_by_text(MARKS[row["status"]])).to_have_count(1)
    user.open(company.url, "graph", name="raw.rates")
    for row in causes[0]["datasets"]:
        expect(user.node(row["name"]).get_by_title(MARKS[row["status"]])).to_be_attached()
    expect(user.node("rates.csv").locator(".mark")).to_have_count(0)

    user.open(company.url, "graph", name="marts.revenue")
    user.link("See the root cause").click()
    expect(user.page.locator(".cause h2 a")).to_have_text([causes[0]["job"]["name"]])
    expect(user.page.locator(".cause")).to_contain_text(causes[0]["error"])
    expect(user.table("Late").locator(".asset-name")).to_have_text([row["name"] for row in causes[0]["datasets"]])
    user.open(company.url, "late", cause="mended")
    user.sees("This cause holds nothing up")


def test_history_leads_to_the_graph_before_a_change_with_the_time_in_the_address(company, user):
    net = company.rows("diff", "--since", "2d")
    user.open(company.url, "history", since="2d")
    expect(user.table("Changes").locator("tbody tr")).to_have_count(len(net))
    assert [row["detail"] for row in user.saved_rows("changes", "detail")] == [row["detail"] for row in net]
    expect(user.link("2d")).to_have_attribute("aria-current", "true")

    user.open(company.url, "graph", name="staging.orders", tab="history")
    of_dataset = [row["time"] for row in company.rows("history", "staging.orders")[::-1]]
    expect(user.panel.get_by_role("list", name="Changes").get_by_role("listitem")).to_have_count(len(of_dataset[:25]))
    assert [row["time"] for row in user.saved_rows("changes", "time")] == of_dataset
    assert of_dataset

    gone = next(row for row in net if (row["kind"], row["action"]) == ("read", "removed"))
    job = gone["job"]["name"]
    changes = company.rows("history", job)[::-1]
    user.open(company.url, "graph", name=job, tab="history")
    listed = user.panel.get_by_role("list", name="Changes").get_by_role("listitem")
    expect(listed.locator("time")).to_have_text([f"{row['time'][:19].replace('T', ' ')} UTC" for row in changes[:25]])
    listed.filter(has_text="Read removed").first.get_by_role("link", name="Graph before").click()
    user.page.reload()
    user.sees("The graph as it was at")

    at = user.page.evaluate("new URLSearchParams(location.hash.split('?')[1]).get('at')")
    then, now = (
        {row["name"] for row in company.rows("upstream", job, "--depth", "1", *when)} for when in (["--at", at], [])
    )
    assert then - now == {gone["dataset"]["name"]}
    assert now - then
    for names, mark in (then - now, "Removed since"), (now - then, "Added since"):
        for name in names:
            expect(user.edge(name, job)).to_have_accessible_name(f"{mark} edge from {name} to {job}")
    user.link("Back to now").click()
    expect(user.edge(gone["dataset"]["name"], job)).to_have_count(0)
    user.button("Earlier").click()
    user.page.get_by_label("At").and_(user.focused).fill(at[:16])
    expect(user.edge(gone["dataset"]["name"], job)).to_be_attached()
