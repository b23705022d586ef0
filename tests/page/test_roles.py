"""What a role's key shows on the page, and what no key does."""

from playwright.sync_api import expect

from streamlineage.access.keys import hash_of
from tests.page.deployment import Deployment
from tests.support.events import fail
from tests.support.installation import DATA

ROLES = """
[roles.analyst]
details = "*"
hide = ["shop.main.*g_cust*"]
[roles.engine]
push = true
details = "elsewhere.*"
"""
KEYS = "".join(f'[keys.{role}]\nrole = "{role}"\nhash = "{hash_of(f"slk_{role}")}"\n' for role in ("analyst", "engine"))


def test_a_role_is_not_told_of_hidden_tables_and_without_keys_nobody_sees_anything(lineage, user):
    (settings := lineage.directory / "access.toml").write_text(ROLES + KEYS)
    recorded = (DATA / "engines/dbt-structured-logs.jsonl").read_bytes().splitlines()
    events = [*recorded, fail("r", job="report", error="stg_customers is locked, unlike stg_orders")]
    deployment = Deployment(lineage, events, "--config", settings)
    url = deployment.url
    assert any(row["type"] == "job" and "stg_customers" in row["name"] for row in deployment.rows("search"))
    checks = [check["name"] for check in deployment.rows("show", "shop.main.stg_orders")[0]["checks"]]
    assert any("stg_customers" in check for check in checks)
    user.expects_failed_requests = True
    user.open(url)
    user.sign_in("slk_engine")
    user.sees("Nothing to show for this key")
    user.button("Sign out").click()
    user.sign_in("slk_analyst")
    expect(user.link("shop.main.shop.stg_orders")).to_be_visible()
    assert "stg_customers" not in user.download("catalog").read_text()
    user.open(url, "graph", name="shop.main.stg_orders")
    expect(user.panel.locator("section").filter(has_text="Checks")).to_contain_text("[hidden]")
    assert "stg_customers" not in user.page.content()
    user.open(url, "graph", name="report", tab="runs", run="r")
    expect(user.panel.locator(".error")).to_have_text("[hidden] is locked, unlike stg_orders")

    settings.write_text(ROLES)
    expect(user.page.get_by_label("Key")).to_be_visible()
    assert "stg_orders" not in user.page.content()
    user.page.evaluate("sessionStorage.clear()")
    user.open(url)
    user.page.reload()
    user.sees("This server needs a key")
    expect(user.results).to_have_count(0)
