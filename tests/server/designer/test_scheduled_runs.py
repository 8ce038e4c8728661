"""A scheduled pipeline on the operations page, in Chromium."""

from playwright.sync_api import expect

from tests.runtime.resuming.support import drop, lines
from tests.server.test_schedules import NIGHTLY

NAME = "<script>alert(1)</script>"


def test_runs_are_listed_with_their_outcome(server, tab):
    file = drop(server.folder, "a.jsonl", lines(*range(1234)))
    server.pipeline("load", NIGHTLY | {"name": NAME})
    page = tab.sign_in(server, "operations/overview")
    rows = page.get_by_role("table", name="Scheduled runs").locator("tbody tr")
    for text in NAME, "Done", "1,234":
        expect(rows.first).to_contain_text(text)
    file.write_text(lines(1))
    server.pipeline("load", NIGHTLY | {"name": NAME, "every": "2d"})
    expect(rows.first).to_contain_text("Failed")
    expect(page.get_by_role("table", name="Pipelines")).to_contain_text("has changed since")
