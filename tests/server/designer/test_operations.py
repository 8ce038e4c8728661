"""The operations page, in Chromium, against real servers."""

import json
import re
import sqlite3
import subprocess
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from playwright.sync_api import expect

from rowlift.server.hub.status import DestinationStatus, PipelineStatus, Status
from rowlift.server.throughput import KEPT_SECONDS, SAMPLE_SECONDS, Throughput
from tests.server.hub.test_windows import hourly
from tests.server.support import Server, bearer
from tests.services.fixtures import program

SCRIPT = "<script>alert(1)</script>"
DEVICE = "<script>alert(2)<img src=x onerror=alert(3)>"
PIPELINE = "<script>alert(4)</script>"
BIG = 123456789012345678901234567890
PICKY = """
import os

def transform(row):
    if not os.path.exists(row["unless"]):
        raise ValueError(row["say"])
    return row
"""


class Denying(BaseHTTPRequestHandler):
    """Answers with the status that its path names."""

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response(int(self.path[1:]))
        self.send_header("Content-Length", str(len(SCRIPT)))
        self.end_headers()
        self.wfile.write(SCRIPT.encode())

    def log_message(self, *_):
        pass


def route(path, type, *steps, **more):
    return {"filter": {"path": path}, "steps": [*steps, {"destination": {"type": type} | more}]}


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """Shared, so each test keeps to devices of its own."""
    with (
        ThreadingHTTPServer(("127.0.0.1", 0), Denying) as hook,
        Server(tmp_path_factory.mktemp("operations")) as server,
    ):
        threading.Thread(target=hook.serve_forever, daemon=True).start()
        check = {"name": "check", "transformer": {"code": PICKY}}
        server.pipeline("picky", route("/picky", "lightdb-stream", check) | {"name": PIPELINE})
        for type in "lightdb-stream", "lightdb-state", "logs", "location":
            server.pipeline(type, route(f"/{type}", type))
        for name, status in ("denied", 401), ("busy", 429):
            url = f"http://127.0.0.1:{hook.server_port}/{status}"
            server.pipeline(name, route(f"/{name}", "webhook", parameters={"url": url}))
        server.pipeline("broken", route("/broken", SCRIPT))
        yield server
        hook.shutdown()


def reject(server, device, count, mended):
    """Messages that fail until the file `mended` exists."""
    for n in range(count):
        server.ingest({"n": n, "big": BIG, "say": SCRIPT, "unless": str(mended)}, "/picky", device)
    server.wait_for_items("/api/rejects", count, device=device)


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def show(page, view):
    page.get_by_role("tab", name=view).click()
    page.wait_for_url(re.compile(rf"/{view.lower()}(\?|$)"))


def enter(page, label, text):
    page.get_by_label(label, exact=True).fill(text)
    page.get_by_label(label, exact=True).press("Enter")


def set_hidden(page, hidden):
    """A headless browser has no background tabs."""
    page.evaluate(
        """(value) => {
          Object.defineProperty(document, "hidden", { value, configurable: true });
          document.dispatchEvent(new Event("visibilitychange"));
        }""",
        hidden,
    )


def test_history_follows_each_counter_and_is_bounded():
    def status(accepted, **delivered):
        store = DestinationStatus(pipeline="p", name="store", type="logs", rejected=2)
        hooks = [
            DestinationStatus(id=id, pipeline="p", name="n", type="t", delivered=n, rejected=1)
            for id, n in delivered.items()
        ]
        pipelines = [
            PipelineStatus(name="p", file="a", rejected=2),
            PipelineStatus(name="p", file="b"),
        ]
        return Status(
            healthy=True,
            accepted=accepted,
            unmatched=4,
            pipelines=pipelines,
            destinations=[store, *hooks],
        )

    history = Throughput()
    for time, it in enumerate([status(9, a=5, b=1), status(12, b=3), status(12, a=2, b=3)], 1):
        history.record(it, time, 1)
    counts = [(it.accepted, it.delivered, it.rejected) for it in history.since(0)]
    assert counts == [(9, 6, 8), (3, 2, 0), (0, 2, 0)]
    assert [it.time for it in history.since(2)] == [3]
    for time in range(4, 2000):
        history.record(status(12), time, 1)
    assert len(history.since(0)) == KEPT_SECONDS // SAMPLE_SECONDS


def test_overview_makes_trouble_plain(served, tab):
    for path in "/denied", "/busy", "/lightdb-stream":
        served.ingest({}, path, "overview")

    def sampled():
        samples = served.get("/api/operations/throughput").json()["samples"]
        return any(it["delivered"] for it in samples)

    served.wait_for(sampled)
    page = tab.sign_in(served, "operations")
    expect(page.get_by_role("img", name="Delivered: ")).to_be_visible()
    assert not page.locator(".chart.delivered figcaption span").inner_text().startswith("0 ")
    expect(page.locator(".chart path.line")).to_have_count(3)
    verdict = "1 pipeline failing · 1 destination paused · 1 destination retrying"
    expect(page.get_by_text(verdict)).to_be_visible()
    pipelines = page.get_by_role("table", name="Pipelines")
    expect(pipelines.locator("b", has_text=PIPELINE)).to_be_visible()
    expect(pipelines.locator("tbody tr").first).to_contain_text("Not loaded")
    expect(pipelines.locator(".trouble")).to_contain_text(SCRIPT)
    paused = page.get_by_role("row").filter(has_text="Paused")
    expect(paused).to_contain_text("1 · 2 B")
    cause = paused.locator("+ tr")
    expect(cause).to_contain_text(SCRIPT)

    button(cause, "Give up…").click()
    button(page, "Make them rejects").click()
    page.get_by_role("row").filter(has_text="denied").get_by_role("link", name="1").click()
    expect(page.get_by_label("Pipeline", exact=True)).to_have_value("denied")
    expect(page.get_by_role("table", name="Rejects").locator("tbody tr")).to_have_count(1)


def test_overview_shows_a_pipelines_warnings_as_text(served, tab):
    status = served.get("/api/status").json()
    status["pipelines"][0]["warnings"] = [f"no message has had {SCRIPT}"]
    page = tab.sign_in(served, "operations")
    page.route("**/api/status", lambda route: route.fulfill(json=status))
    warning = page.get_by_role("table", name="Pipelines").locator(".notice.warn")
    expect(warning).to_have_text(f"no message has had {SCRIPT}")


def test_the_documented_alerts_name_real_metrics(served):
    manual = (Path(__file__).parents[3] / "docs/operations.md").read_text()
    named = set(re.findall(r"rowlift_\w+", manual))
    assert named
    assert named <= set(re.findall(r"^rowlift_\w+", served.get("/metrics").text, re.M))


def test_a_backup_of_a_running_store_is_restored(served, server):
    served.ingest({"kept": True}, "/lightdb-stream", "backed-up")
    stored = served.wait_for_items("/api/stream", 1, device="backed-up")
    copy = server.folder.path / ".rowlift/store.db"
    copy.parent.mkdir(mode=0o700)
    with closing(sqlite3.connect(served.folder.path / ".rowlift/store.db")) as store:
        store.execute("VACUUM INTO ?", (str(copy),))
    assert server.items("/api/stream", device="backed-up") == stored


def test_rejects_are_inspected_and_replayed_by_keyboard(served, tab, tmp_path):
    reject(served, "bystander", 1, tmp_path / "mended")
    reject(served, DEVICE, 55, tmp_path / "mended")
    page = tab.sign_in(served, "operations/rejects")
    enter(page, "Device", DEVICE)
    rows = page.locator("tbody tr")
    expect(page.get_by_text("55 rejects")).to_be_visible()
    for text in PIPELINE, DEVICE, SCRIPT:
        expect(rows.first).to_contain_text(text)
    button(page, "Older").press("Enter")
    expect(rows).to_have_count(5)
    expect(button(page, "Older")).to_be_focused()

    def stored(count):
        found = served.wait_for_items("/api/stream", count, device=DEVICE)
        return [it["data"]["n"] for it in found]

    (tmp_path / "mended").touch()
    rows.last.get_by_role("button").press("Enter")
    payload = page.get_by_role("region", name="Payload")
    expect(payload).to_contain_text(f'"big": {BIG}')
    page.get_by_role("tab", name="JSON").press("ArrowRight")
    sent = {"n": 0, "big": BIG, "say": SCRIPT, "unless": str(tmp_path / "mended")}
    assert payload.inner_text() == json.dumps(sent)
    button(page.get_by_role("dialog"), "Replay").press("Enter")
    expect(rows).to_have_count(4)
    assert stored(1) == [0]

    page.get_by_label("Select all on this page").press("Space")
    rows.first.get_by_role("checkbox").press("Space")
    button(page, "Replay 3 selected").press("Enter")
    expect(rows).to_have_count(1)
    assert stored(4) == [0, 1, 2, 3]

    button(page, "Replay all…").press("Enter")
    expect(page.get_by_role("dialog")).to_contain_text(f'51 rejects from the device "{DEVICE}"')
    button(page.get_by_role("dialog"), "Replay").press("Enter")
    expect(page.get_by_text("No rejects match")).to_be_visible()
    assert stored(55) == list(range(55))
    assert len(served.items("/api/rejects", device="bystander")) == 1


def test_a_binary_reject_with_nowhere_to_go(served, tab):
    page = tab.sign_in(served, "operations/rejects?device=binary")
    expect(page.get_by_text("No rejects match")).to_be_visible()
    served.ingest(b"\x00\xffAB", "/nowhere", "binary", "application/octet-stream")
    page.get_by_role("button", name="no pipeline takes").click()
    expect(page.get_by_role("dialog").get_by_role("tab")).to_have_text(["Hex"])
    expect(page.get_by_role("region", name="Payload")).to_contain_text("00 ff 41 42")
    with page.expect_download() as download:
        button(page, "Download the payload").click()
    assert download.value.path().read_bytes() == b"\x00\xffAB"
    button(page.get_by_role("dialog"), "Replay").click()
    expect(page.get_by_role("alert")).to_contain_text("Replayed 0 of 1 reject")
    assert served.get(f"/api/rejects/{2**62}/message").status_code == 404


def test_stored_messages_are_paged_filtered_and_followed(served, tab):
    for n in range(52):
        served.ingest({"n": n, "big": BIG, "say": SCRIPT}, "/lightdb-stream", "paged")
    served.wait_for_items("/api/stream", 52, device="paged")
    page = tab.sign_in(served, "operations/messages?device=paged")
    rows = page.locator("tbody tr:visible")
    expect(rows.first).to_contain_text(f'{{"n":51,"big":{BIG},"say":"{SCRIPT}"}}')
    button(page, "Older").click()
    expect(rows).to_have_count(2)
    rows.last.get_by_role("button").click()
    expect(page.get_by_role("dialog")).to_contain_text(f'"big": {BIG}')
    page.keyboard.press("Escape")
    enter(page, "Before", "2001-01-01T00:00")
    expect(page.get_by_text("Nothing matches")).to_be_visible()

    page.get_by_label("Live").check()
    expect(page.get_by_text("newest first")).to_be_visible()
    served.ingest({}, "/lightdb-stream", "another")
    served.ingest({"live": BIG}, "/lightdb-stream", "paged")
    expect(rows).to_have_count(1)
    expect(rows).to_contain_text(f'{{"live":{BIG}}}')
    with page.expect_event("requestfailed", lambda it: "/api/live/" in it.url):
        set_hidden(page, True)
    set_hidden(page, False)
    expect(page.get_by_text("newest first")).to_be_visible()
    served.ingest([1], "/lightdb-stream", "paged")
    expect(rows).to_contain_text(["[1]", "Not followed", "live"])


def test_logs_state_and_locations(served, tab):
    device = f"{DEVICE}?#%"
    served.ingest({"level": "error", "module": SCRIPT, "msg": SCRIPT, "at": BIG}, "/logs", device)
    served.ingest({"msg": "calm"}, "/logs", device)
    served.ingest(f'{{"{SCRIPT}": {BIG}, "cost": 21.50}}'.encode(), "/lightdb-state", device)
    served.ingest({"latitude": 52.52, "longitude": 0}, "/location", device)
    served.wait_for_items("/api/logs", 2)
    page = tab.sign_in(served, "operations/logs")
    rows = page.locator("tbody tr")
    expect(rows).to_have_count(2)
    page.get_by_label("Level").select_option("error")
    expect(rows).to_have_count(1)
    expect(rows).to_contain_text(f'{SCRIPT}{{"at":{BIG}}}')
    tab.refusals.add(404)
    show(page, "State")
    page.get_by_role("region", name="State").locator("pre, h2").wait_for()
    enter(page, "Device", device)
    expect(page.get_by_role("region", name="State")).to_contain_text(
        f'"{SCRIPT}": {BIG}, "cost": 21.50'
    )
    show(page, "Locations")
    expect(rows.get_by_role("cell")).to_contain_text([device, "52.52", "0", "—"])


def test_a_key_is_shown_once_works_and_is_removed(served, tab):
    device = "<script>it's $(a) `key`?"
    page = tab.sign_in(served, "operations/devices")
    enter(page, "Device id", device)
    expect(button(page, "Copy the key")).to_be_focused()
    key, curl = page.locator(".key pre").all_inner_texts()
    program("curl")
    sent = subprocess.run(f"{curl} --noproxy '*'", shell=True, capture_output=True, check=True)
    (arrived,) = served.wait_for_items("/api/rejects", 1, device=device)
    assert arrived["event_id"] == json.loads(sent.stdout)["id"]
    button(page, "Done").click()
    assert key not in page.content()

    tab.refusals.add(409)
    enter(page, "Device id", device)
    expect(page.get_by_role("alert")).to_contain_text(f'"{device}" already has a key')
    button(page, f"Remove {device}").click()
    button(page, "Cancel").click()
    assert [it["id"] for it in served.items("/api/devices")] == [device]
    button(page, f"Remove {device}").click()
    button(page.get_by_role("dialog"), "Remove").click()
    expect(page.get_by_text("No device has a key")).to_be_visible()
    assert served.stranger.post("/.s", headers=bearer(key)).status_code == 401


def test_polling_stops_out_of_sight(served, tab):
    page = tab.page
    page.clock.install()
    page.add_init_script(
        """const original = fetch;
        window.polls = 0;
        window.fetch = (path, more) => ((polls += path === "api/status"), original(path, more));"""
    )

    def polls_in_a_minute():
        before = page.evaluate("polls")
        page.clock.fast_forward(60_000)
        return page.evaluate("polls") - before

    tab.sign_in(served, "operations/devices")
    served.wait_for(lambda: page.evaluate("polls") and polls_in_a_minute())
    set_hidden(page, True)
    assert not any(polls_in_a_minute() for _ in range(5))
    set_hidden(page, False)
    served.wait_for(polls_in_a_minute)
    page.evaluate("location.hash = '#/designer'")
    expect(page.locator(".operations")).to_have_count(0)
    set_hidden(page, False)
    assert not any(polls_in_a_minute() for _ in range(5))


def test_a_lost_server_and_an_ended_session_are_recovered_from(server, tab):
    page, port = tab.sign_in(server, "operations"), server.port
    expect(page.get_by_text("No pipelines yet")).to_be_visible()
    server.kill()
    expect(page.get_by_role("alert")).to_contain_text("Not up to date: the server does not answer")
    server.pipeline("afterwards")
    tab.refusals.add(401)
    server.start(port=port)
    enter(page, "Admin token", server.token)
    expect(page.get_by_role("table", name="Pipelines")).to_contain_text("afterwards")
    expect(page.get_by_text("Healthy")).to_be_visible()
    expect(page.get_by_role("alert")).to_have_count(0)
    tab.faults[:] = [it for it in tab.faults if "net::ERR_" not in it]


def test_rowlift_design_has_no_operations(design, tab):
    page = tab.open(design().link)
    pages = page.get_by_role("navigation", name="Pages").get_by_role("link")
    expect(pages).to_have_text(["Designer"])
    page.goto(f"{design.url}/#/operations")
    page.reload()
    expect(pages).to_have_attribute("aria-current", "page")
    expect(page.locator(".operations")).to_have_count(0)


def slowly(control):
    control.click(delay=450)


def test_an_uncopied_key_outlasts_a_change_of_tab_but_not_signing_out(server, tab):
    tab.refusals.add(401)
    page = tab.sign_in(server, "operations/devices")
    page.get_by_label("Device id").press_sequentially("boiler", delay=40)
    slowly(button(page, "Add a key"))
    key = page.locator(".key pre").first.inner_text()
    for role, name in ("tab", "Logs"), ("link", "Designer"), ("link", "Operations"):
        slowly(page.get_by_role(role, name=name))
    slowly(page.get_by_role("tab", name="Device keys"))
    expect(page.locator(".key pre").first).to_have_text(key)
    slowly(button(page, "Sign out"))
    expect(page.get_by_label("Admin token")).to_be_visible()
    assert key not in page.content()
    page.get_by_label("Admin token").press_sequentially(server.token, delay=5)
    slowly(button(page, "Sign in"))
    expect(button(page, "Remove boiler")).to_be_visible()
    assert key not in page.content()


def test_the_device_and_the_time_span_go_from_tab_to_tab(served, tab):
    tab.refusals.add(404)
    page = tab.sign_in(served, "operations/messages")
    device, since = (page.get_by_label(it, exact=True) for it in ("Device", "From"))
    since.fill("2024-03-01T08:00")
    device.press_sequentially("boiler", delay=40)
    for name in "Logs", "Overview", "State", "Rejects", "Messages":
        slowly(page.get_by_role("tab", name=name))
        page.wait_for_url(f"**/{name.lower()}*")
        if name != "Overview":
            expect(device).to_have_value("boiler")
    expect(since).to_have_value("2024-03-01T08:00")
    enter(page, "Device", "")
    slowly(page.get_by_role("tab", name="Logs"))
    expect(page.get_by_label("Level")).to_be_visible()
    expect(device).to_have_value("")
    expect(since).to_have_value("2024-03-01T08:00")


def test_keys_that_look_like_integers_keep_their_order(served, tab):
    text = '{"b":1.50,"10":{"2":"\\"1\\":","1":[{"z":0,"0":0}]},"__proto__":{"a":1},"9":null}'
    served.ingest(text.encode(), "/lightdb-stream", "ordered")
    served.ingest(b'{"b":1,"10":2,"9":3}', "/lightdb-state", "ordered")
    served.wait_for_items("/api/stream", 1, device="ordered")
    page = tab.sign_in(served, "operations/messages?device=ordered")
    expect(page.locator("button.opens")).to_have_text(text)
    show(page, "State")
    expect(page.locator(".document")).to_contain_text('{ "b": 1, "10": 2, "9": 3 }')


def test_every_tab_fits_a_phone(served, tab, tmp_path):
    device = "a-device-with-a-name-that-is-far-longer-than-a-phone-is-wide"
    reject(served, device, 1, tmp_path / "never")
    served.ingest({"text": "long " * 40}, "/lightdb-stream", device)
    served.ingest({"text": "long" * 40}, "/lightdb-state", device)
    served.ingest({"level": "warn", "msg": "long " * 40}, "/logs", device)
    served.ingest({"latitude": 52.52, "longitude": 13.405}, "/location", device)
    served.post("/api/devices", json={"id": device})
    tab.page.set_viewport_size({"width": 360, "height": 740})
    page = tab.sign_in(served, f"operations/state?device={device}")
    overflowing = """() => [...document.querySelectorAll(".operations, .view, .view *")]
      .filter((it) => it.getBoundingClientRect().right > innerWidth && !it.closest(".clip > *"))
      .map((it) => it.outerHTML.slice(0, 80))"""
    for name in "State", "Overview", "Rejects", "Messages", "Logs", "Locations", "Device keys":
        page.get_by_role("tab", name=name).click()
        content = (
            page.locator(".document pre")
            if name == "State"
            else page.get_by_label({"Overview": "Pipelines"}.get(name, name), exact=True).locator(
                "td"
            )
        )
        expect(content.first).to_be_visible()
        assert page.evaluate(overflowing) == [], name
    served.delete(f"/api/devices/{device}")


def test_the_overview_and_the_metrics_show_state_and_open_windows(served, tab):
    served.pipeline("hourly", route("/hourly", "lightdb-stream", hourly("message.device")))
    served.wait_for(lambda: '"hourly"' in served.get("/api/status").text)
    for device in "ab":
        served.ingest({"t": 0}, "/hourly", device).raise_for_status()
    row = tab.sign_in(served, "operations").locator("tr", has_text="hourly.yaml")
    expect(row).to_contain_text("2 open windows")
    expect(row).to_contain_text(re.compile(r"[1-9][0-9.]* \w+ of state"), timeout=30_000)
    assert re.search(r'open_windows\{.*"hourly".*\} 2', served.get("/metrics").text)
