"""The system's Chromium, driven by Playwright. Needs `apt-get install chromium` and `pip install '.[browser]'`."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

VIEWS = ["graph", "timeline", "spend", "transcripts", "checks", "diff", "network", "plan", "activity"]
# No name resolves, so that the browser cannot call home.
FLAGS = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"]


def chromium_path():
    path = shutil.which("chromium")
    assert path, "this needs Debian's chromium: apt-get install chromium"
    return path


@contextmanager
def chromium():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium_path(), args=FLAGS)


def show(page, url, job, view, *role):
    """Go to a view, and wait until it has its data."""
    page.goto("/".join([f"{url}#", job, view, *role]))
    page.wait_for_selector(f"#{view}[aria-busy=false]")
