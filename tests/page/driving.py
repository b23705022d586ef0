"""A person at the page."""

from contextlib import contextmanager
from urllib.parse import urlencode

from playwright.sync_api import expect

from streamlineage.health.spreadsheets import read_rows

PATIENCE_MS = 30_000


class Visitor:
    def __init__(self, page):
        self.page = page
        self.panel = page.get_by_role("complementary", name="Details")
        self.graph = page.get_by_role("application", name="Lineage graph")
        self.results = page.locator(".results .asset-name")
        self.datasets = self.graph.locator(".dataset .label")
        self.focused = page.locator(":focus")
        self.expects_failed_requests = False
        self.lasting_servers = set()
        self.provider = None
        """The address of a sign-in provider, to which the page may send the person."""
        self._problems = []
        self._base = None
        page.on("pageerror", lambda error: self._problems.append(error.stack))
        page.on("console", self._logged)
        page.on("request", self._requested)

    def open(self, server, view="search", **parameters):
        if self._base != f"{server}/":
            self.page.goto("about:blank")
        self._base = f"{server}/"
        self.page.goto(f"{server}/#/{view}?{urlencode(parameters)}")

    def finish(self):
        """The page stays loaded if its server lasts, as loading it is most of a test's time."""
        if str(self._base).removesuffix("/") not in self.lasting_servers:
            self.page.goto("about:blank")
        problems, self._problems = self._problems, []
        self.expects_failed_requests, self.provider = False, None
        assert problems == []

    def node(self, name, type="dataset"):
        return self.graph.locator(f".face[aria-label^={_quoted(f'{type} {name} in ')}]")

    def edge(self, source, target):
        return self.graph.locator(f".edge[aria-label$={_quoted(f' edge from {source} to {target}')}]")

    def step(self, source, column, target):
        return self.edge(f"{source}, column {column},", target)

    def click_on(self, edge):
        """With the mouse, half way along the line: the middle of its box is seldom on it."""
        expect(edge).to_be_attached()
        halfway = """line => {
            const {x, y} = line.getPointAtLength(line.getTotalLength() / 2).matrixTransform(line.getScreenCTM());
            return [x, y];
        }"""
        self.page.mouse.click(*edge.locator(".line").evaluate(halfway))

    def link(self, name):
        return self.page.get_by_role("link", name=name, exact=True)

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def table(self, name):
        return self.page.get_by_role("table", name=name)

    def download(self, name):
        with self.page.expect_download() as download:
            self.button(f"Download {name} as CSV").click()
        return download.value.path()

    def saved_rows(self, name, *columns):
        return [row.cells for row in read_rows(self.download(name), dict.fromkeys(columns, ()), [columns])]

    def sign_in(self, key):
        self.page.get_by_label("Key").fill(key)
        self.press("Enter")

    @contextmanager
    def holding(self, pattern):
        """Keeps the requests that fit from the server until the block ends."""
        held = []
        self.page.route(pattern, lambda route: held.append(route))
        with self.page.expect_request(pattern):
            yield
        # Those that are held go on by themselves.
        self.page.unroute_all(behavior="ignoreErrors")

    def press(self, *keys):
        for key in keys:
            self.page.keyboard.press(key)

    def sees(self, text):
        expect(self.page.locator("body")).to_contain_text(text)

    def is_live(self):
        expect(self.page.locator(".pulse")).to_have_text("Live")

    def _logged(self, message):
        excused = self.expects_failed_requests and message.text.startswith("Failed to load resource")
        if message.type in ("error", "warning") and not excused:
            self._problems.append(message.text)

    def _requested(self, request):
        if not request.url.startswith((self._base, self.provider or self._base)):
            self._problems.append(f"a request went to {request.url}")


def _quoted(text):
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'
