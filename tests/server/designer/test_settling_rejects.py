"""Discarding rejects and choosing where they go, by the API and on the operations page."""

import cbor2
from playwright.sync_api import expect

from tests.io.net.stub import Stub, answer
from tests.server.hub.support import STREAM, webhook
from tests.support import row_step

FAILING = {"steps": [row_step("filter", "return 1 / 0"), STREAM]}


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def reject(server, count, **where):
    before = len(server.items("/api/rejects"))
    for number in range(count):
        server.ingest({"n": number}, **where)
    return [it["id"] for it in server.wait_for_items("/api/rejects", before + count)]


def strand(server):
    """Leave one reject that is owed to a webhook which has been taken out."""
    with Stub(lambda request: answer(400)) as hook:
        server.pipeline("p", {"steps": [webhook(hook.url)]})
        reject(server, 1)
    server.pipeline("p", {"steps": [STREAM]})
    server.wait_for(
        lambda: [it["name"] for it in server.get("/api/status").json()["destinations"]] == ["store"]
    )


def test_the_api_discards_only_what_is_named(server):
    def discard(**body):
        return server.post("/api/rejects/discard", json=body)

    server.pipeline("p", FAILING)
    reject(server, 3)
    ids = reject(server, 2, device="d2")
    assert [it.status_code for it in (discard(), discard(id=[1]))] == [400, 422]
    assert server.stranger.post("/api/rejects/discard", json={"ids": ids}).status_code == 401
    assert discard(ids=[]).json() == discard(pipeline="q").json() == {"discarded": 0}
    assert (
        discard(ids=ids[:1]).json() == discard(device="d2", up_to=ids[3]).json() == {"discarded": 1}
    )
    assert [it["id"] for it in server.items("/api/rejects")] == [ids[1], ids[2], ids[4]]


def test_the_api_says_how_to_settle_a_reject_and_sends_it_where_it_is_told(server):
    def replay(**to):
        return server.post("/api/rejects/replay", json={"to": [to] if to else []})

    strand(server)
    kept = replay().json()
    assert (kept["replayed"], kept["kept"], '"to"' in kept["fix"]) == (0, 1, True)
    assert kept["missing"] == [{"pipeline": "p", "destination": "hook", "count": 1}]
    assert replay(pipeline="q").status_code == 404
    assert replay(pipeline="p", destination="hook").json()["fix"] == "choose one of: store"
    assert replay(pipeline="p", destination="store").json() == {"replayed": 1}
    assert [it["data"] for it in server.wait_for_items("/api/stream", 1)] == [{"n": 0}]


def test_the_page_discards_one_some_and_all_that_it_counted(server, tab):
    server.pipeline("p", FAILING)
    reject(server, 5)
    page = tab.sign_in(server, "operations/rejects")
    rows, dialog = page.locator("tbody tr"), page.get_by_role("dialog")
    rows.first.get_by_role("button").click(delay=150)
    button(dialog, "Discard…").click(delay=150)
    button(dialog, "Cancel").click(delay=150)
    assert len(server.items("/api/rejects")) == 5
    rows.first.get_by_role("button").click(delay=150)
    button(dialog, "Discard…").click(delay=150)
    button(dialog, "Discard").click(delay=150)
    expect(rows).to_have_count(4)

    for at in 0, 1:
        rows.nth(at).get_by_role("checkbox").check()
    button(page, "Discard 2 selected…").click(delay=150)
    button(dialog, "Discard").click(delay=150)
    expect(rows).to_have_count(2)

    button(page, "Discard all…").click(delay=150)
    expect(dialog).to_contain_text("2 rejects will be deleted")
    reject(server, 1, device="meanwhile")
    button(dialog, "Discard").click(delay=150)
    expect(rows).to_have_count(1)
    assert [it["device_id"] for it in server.items("/api/rejects")] == ["meanwhile"]


def test_the_page_asks_where_a_reject_should_go(server, tab):
    strand(server)
    page = tab.sign_in(server, "operations/rejects")
    dialog = page.get_by_role("dialog")
    page.locator("tbody").get_by_role("button").click(delay=150)
    button(dialog, "Replay").click(delay=150)
    choice = dialog.get_by_role("combobox", name='1 reject for "hook" in "p"')
    choice.select_option(label="store (lightdb-stream)")
    button(dialog, "Send them there").click(delay=150)
    expect(page.get_by_text("No rejects", exact=True)).to_be_visible()
    assert [it["data"] for it in server.wait_for_items("/api/stream", 1)] == [{"n": 0}]


def test_a_cbor_reject_is_shown_decoded_and_a_damaged_one_as_hex(server, tab):
    server.pipeline("p", FAILING)
    for payload in cbor2.dumps({"say": "<b>hi</b>", 7: 2**70}), b"\xa1\xff":
        server.ingest(payload, content_type="application/cbor")
    server.wait_for_items("/api/rejects", 2)
    page = tab.sign_in(server, "operations/rejects")
    reasons, payload = page.locator("tbody").get_by_role("button"), page.locator(".payload")
    reasons.last.click()
    expect(payload).to_have_text(f'{{ "say": "<b>hi</b>", "7": {2**70} }}')
    page.keyboard.press("Escape")
    reasons.first.click()
    expect(payload).to_contain_text("a1 ff")


def test_the_overview_does_not_show_a_dead_webhook_as_flowing(server, tab):
    with Stub(lambda request: answer(401)) as hook:
        server.pipeline("p", {"steps": [webhook(hook.url)]})
        server.ingest({"n": 0})
        page = tab.sign_in(server, "operations")
        button(page, "Give up…").click(delay=150)
        button(page, "Make them rejects").click(delay=150)
        table = page.get_by_role("table", name="Destinations")
        expect(table).to_contain_text("Nothing waits for it")
        expect(table.locator(".badge")).to_have_text("Paused")
