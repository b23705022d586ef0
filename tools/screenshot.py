"""Takes the README's picture: the demo's company in the web page. Run it with `make screenshot`."""

from pathlib import Path
from tempfile import TemporaryDirectory

from streamlineage.local.company.history import company_events
from tests.support.browser import running_chromium
from tests.support.serving import Served

PICTURE = Path(__file__).parents[1] / "docs/images/graph.png"
VIEW = "#/graph?name=staging.orders"


def main() -> None:
    with (
        TemporaryDirectory() as folder,
        Served(Path(folder), company_events()) as served,
        running_chromium() as browser,
    ):
        page = browser.new_page(viewport={"width": 1600, "height": 720}, device_scale_factor=1.5)
        page.goto(f"{served.listen()}/{VIEW}")
        page.get_by_role("button", name="more upstream of model.marts_customer_activity").click()
        page.get_by_role("link", name="dataset raw.refunds in").wait_for()
        page.get_by_role("link", name="dataset marts.revenue in").click()
        page.get_by_role("button", name="Fit the whole graph").click()
        page.mouse.move(0, 0)
        page.get_by_text("Steward").wait_for()
        page.get_by_text("Live", exact=True).wait_for()
        page.screenshot(path=PICTURE, animations="disabled")
        page.close()


if __name__ == "__main__":
    main()
