"""One browser for all the page's tests. Every test fails on a console error, or a request to another origin."""

import pytest
from playwright.sync_api import expect
from starlette.applications import Starlette
from starlette.routing import Mount

from streamlineage.local.company.history import company_events, unusable_event
from streamlineage.server.app import listen
from tests.page.deployment import lasting_deployment
from tests.page.driving import PATIENCE_MS, Visitor
from tests.support.browser import running_chromium
from tests.support.serving import Served

expect.set_options(timeout=PATIENCE_MS)


# Playwright keeps an event loop running on this thread, which other packages' tests must not meet.
@pytest.fixture(scope="package")
def tab():
    """One tab, since a new one costs more than most tests do."""
    with running_chromium() as browser:
        page = browser.new_page(viewport={"width": 1440, "height": 900}, reduced_motion="reduce")
        page.set_default_timeout(PATIENCE_MS)
        yield Visitor(page)


@pytest.fixture
def user(tab):
    yield tab
    tab.finish()


@pytest.fixture(scope="package")
def company(brokers, tmp_path_factory, tab):
    """The demo's graph."""
    events = [*company_events(), unusable_event()]
    with lasting_deployment(brokers, tmp_path_factory.mktemp("company"), tab, events) as deployment:
        yield deployment


@pytest.fixture
def serve(tmp_path, monkeypatch):
    """Starts a server with no Kafka, which the test feeds. Ask for it before `user`, so that it outlasts the page."""
    started = []

    def start(events=(), port=0, under=None, **settings):
        started.append(served := Served(tmp_path / str(len(started)), events, **settings))
        if under:
            served.service.app = Starlette(routes=[Mount(under, served.app)])
        monkeypatch.setattr("tests.support.serving.listen", lambda host, _: listen(host, port))
        served.listen()
        return served

    yield start
    for served in started:
        served.close()
