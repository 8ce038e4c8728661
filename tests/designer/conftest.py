"""Debian's Chromium, driven by Playwright. A console error or a request elsewhere fails a test.

With ROWLIFT_TEST_BROWSER=firefox-esr it is Debian's Firefox, driven over WebDriver BiDi.
"""

import os
import socket

import pytest

from tests.designer.support import Design, Watched
from tests.services.fixtures import program

OFFLINE = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
OFFLINE_FIREFOX = {
    "app.normandy.enabled": False,
    "app.update.auto": False,
    "browser.region.network.url": "",
    "browser.region.update.enabled": False,
    "dom.push.connection.enabled": False,
    "extensions.systemAddon.update.enabled": False,
    "network.captive-portal-service.enabled": False,
    "network.dns.disablePrefetch": True,
    "network.trr.mode": 5,
    "toolkit.telemetry.enabled": False,
    "toolkit.telemetry.unified": False,
    # Whatever it still asks of another host goes to a local port at which nothing listens.
    "network.proxy.type": 1,
    "network.proxy.http": "127.0.0.1",
    "network.proxy.ssl": "127.0.0.1",
    "network.proxy.allow_bypass": False,
    "network.proxy.failover_direct": False,
}
PATIENCE_MILLISECONDS = 60_000


# While Playwright runs, its thread has an event loop, which other modules' tests must not find.
@pytest.fixture(scope="module")
def browser():
    name = os.environ.get("ROWLIFT_TEST_BROWSER", "chromium")
    path = program(name)
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=PATIENCE_MILLISECONDS)
    with sync_playwright() as playwright, socket.socket() as closed:
        if name.startswith("firefox"):
            closed.bind(("127.0.0.1", 0))
            ports = {f"network.proxy.{it}_port": closed.getsockname()[1] for it in ("http", "ssl")}
            yield playwright.firefox.launch(
                channel="moz-firefox",
                executable_path=path,
                firefox_user_prefs=OFFLINE_FIREFOX | ports,
            )
        else:
            yield playwright.chromium.launch(executable_path=path, args=OFFLINE)


@pytest.fixture
def tab(browser):
    """A `Watched` page at laptop size. `tab.sign_in(server)` and `tab.open(url)` give the page."""
    context = browser.new_context(viewport={"width": 1366, "height": 768})
    context.set_default_timeout(PATIENCE_MILLISECONDS)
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
