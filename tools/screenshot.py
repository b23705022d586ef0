"""Takes the README's picture: the demo's company in the web page. Run it with `make screenshot`."""

from pathlib import Path
from tempfile import TemporaryDirectory

from streamlineage.local.company.history import company_events
from tests.support.browser import running_chromium
from tests.support.serving import Served

PICTURE = Path(__file__).parents[1] / "docs/images/graph.png"
VIEW = "#/graph?name=marts.revenue"


def main() -> None:
    with (
        TemporaryDirectory() as folder,
        Served(Path(folder), company_events()) as served,
        running_chromium() as browser,
    ):
        page = browser.new_page(viewport={"width": 1600, "height": 680}, device_scale_factor=1.5)
        page.goto(f"{served.listen()}/{VIEW}")
        page.get_by_text("See the root cause").wait_for()
        page.get_by_text("Steward").wait_for()
        page.get_by_text("Live", exact=True).wait_for()
        page.screenshot(path=PICTURE, animations="disabled")
        page.close()


if __name__ == "__main__":
    main()
