"""The page on the real `serve`, with a real worker and Kafka."""

import shlex

import httpx
import pytest
from playwright.sync_api import expect


def test_an_edge_appears_and_goes_without_a_reload(lineage, user):
    worker, server = lineage.worker("--partitions", "1"), lineage.server("serve", "server", "--backlog-every", "1s")
    worker.ready()
    url = f"http://127.0.0.1:{server.ready().port}"

    def run(number, *inputs):
        event = {"job": "export", "run_id": str(number), "inputs": inputs, "outputs": ["report"]}
        httpx.post(f"{url}/api/v1/lineage", json=event, trust_env=False).raise_for_status()

    user.open(url)
    user.sees("No lineage yet")
    _, address, *_, body = shlex.split(user.page.locator(".command code").inner_text())
    httpx.post(address, content=body, trust_env=False).raise_for_status()
    user.link("report").click()
    user.page.evaluate("window.neverReloaded = true")
    user.button("Zoom out").click()
    user.node("orders").click()
    place = user.node("orders").bounding_box()

    run(2, "orders", "refunds")
    expect(user.edge("refunds", "export")).to_be_attached()
    assert user.node("orders").bounding_box() == pytest.approx(place, abs=0.5)
    run(3, "orders")
    expect(user.edge("refunds", "export")).to_have_count(0)
    assert user.node("orders").bounding_box() == pytest.approx(place, abs=0.5)
    expect(user.node("orders")).to_be_focused()
    expect(user.node("orders")).to_have_attribute("aria-current", "true")

    user.link("Health").click()
    expect(user.page.locator(".tile").first).to_contain_text("0 records")
    assert user.page.evaluate("window.neverReloaded")
