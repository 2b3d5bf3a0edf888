"""The dashboard and the HTML report in a real browser: make test-browser

Needs Debian's chromium, and Playwright from the `browser` extra.
"""

import pytest
from playwright.sync_api import expect

from tests.support.browsers import chromium
from tests.support.daemons import TEST_TIMEOUT
from tests.support.dashboards import dashboard_of

expect.set_options(timeout=1000 * TEST_TIMEOUT)


@pytest.fixture(scope="session")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def page(browser):
    """A script's error, a breach of the content security policy or a second load fails the test."""
    faults, loads = [], []
    with browser.new_context() as context:
        page = context.new_page()
        page.set_default_timeout(1000 * TEST_TIMEOUT)
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("console", lambda line: line.text.startswith("Failed to load resource") or faults.append(line.text))
        page.on("load", loads.append)
        yield page
    assert faults == []
    assert len(loads) == 1


@pytest.fixture(scope="session")
def url(shared_daemon):
    with dashboard_of(shared_daemon) as address:
        yield address
