"""Debian's Chromium, driven by Playwright. A console error or a request elsewhere fails a test."""

import pytest

from tests.server.designer.support import Design, Watched
from tests.services.fixtures import program

OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
TIMEOUT_MILLISECONDS = 60_000


# While Playwright runs, its thread has an event loop, which other modules' tests must not find.
@pytest.fixture(scope="module")
def browser():
    chromium = program("chromium")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=TIMEOUT_MILLISECONDS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=OFFLINE)


@pytest.fixture
def tab(browser):
    """A `Watched` page at laptop size. `tab.sign_in(server)` and `tab.open(url)` give the page."""
    context = browser.new_context(viewport={"width": 1366, "height": 768})
    context.set_default_timeout(TIMEOUT_MILLISECONDS)
    watched = Watched(context.new_page())
    yield watched
    faults = list(watched.faults)
    context.close()
    assert not faults, "\n".join(faults)


@pytest.fixture
def design(tmp_path):
    """A `rowlift design` in the same folder as `folder`. Call it with the arguments."""
    with Design(tmp_path) as started:
        yield started
