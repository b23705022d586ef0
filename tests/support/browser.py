"""The Chromium that is installed on this machine, driven by Playwright."""

import os
import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import sync_playwright

_NAMES = "chromium", "chromium-browser", "google-chrome", "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome"


@contextmanager
def running_chromium():
    """Skips where none is installed, except in CI."""
    program = next(filter(None, map(shutil.which, filter(None, [os.environ.get("CHROMIUM"), *_NAMES]))), None)
    if not program:
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up("Chromium is not installed: run apt-get install chromium, or set CHROMIUM to its path")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-gpu", "--disable-quic"])
