"""What is served, and what is shipped. These need no browser."""

from pathlib import Path

import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient

from streamlineage.server import site
from tools.vendor import PACKAGES

PAGE = Path(site.__file__).with_name("page")


@pytest.fixture(scope="module")
def client():
    app = FastAPI()
    app.include_router(site.page_router())
    return TestClient(app)


def test_the_page_has_a_strict_policy_and_is_revalidated(client):
    reply = client.get("/")
    policy = reply.headers["content-security-policy"]
    assert policy.startswith("default-src 'none'; script-src 'self';")
    assert "unsafe" not in policy
    assert reply.headers["cache-control"] == "no-cache"
    assert client.get("/", headers={"If-None-Match": reply.headers["etag"]}).status_code == 304


@pytest.mark.parametrize("path", ["%2e%2e/site.py", f"/{site.__file__}", "scripts", "nothing.js", "a%00b"])
def test_nothing_but_its_files_is_served(client, path):
    assert client.get(f"/page/{path}").status_code == 404


def test_the_vendored_libraries_are_the_pinned_ones_with_their_licences():
    assert (PAGE / "vendor/VERSIONS.txt").read_text().split() == list(PACKAGES.values())
    assert {path.name.partition(".")[0] for path in PAGE.glob("vendor/*.LICENSE.txt")} == set(PACKAGES)
