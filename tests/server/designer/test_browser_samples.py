"""Samples, previews and runs in a browser, at a person's pace."""

import json

import pytest

from tests.server.designer.test_samples import CBOR, READINGS
from tests.support import field_step, row_step

expect = pytest.importorskip("playwright.sync_api").expect

PRESS_MILLISECONDS = 450
"""Longer than two redrawings of a run's progress."""
PEOPLE = "name,phone\nada,+49 30 1234\n"


def click(control):
    control.click(delay=PRESS_MILLISECONDS)


def press(within, name):
    click(within.get_by_role("button", name=name, exact=True))


def type_in(control, text):
    control.click()
    control.press_sequentially(text, delay=40)


def download(page, within):
    with page.expect_download() as started:
        click(within.get_by_role("link", name="Output"))
    return started.value.path().read_text("utf-8-sig")


def choose_file(page, name):
    click(page.locator("#step-0"))
    press(page.get_by_role("region", name="Sample"), "Project file")
    type_in(page.locator("dialog [role=combobox]"), name)
    page.keyboard.press("Enter")
    expect(page.locator("#step-0")).to_contain_text(name)


def waiting_for(sign):
    """A step that a preview passes at once, and a run only once the file exists."""
    body = f"""
        import os, time
        while os.environ["ROWLIFT_ENVIRONMENT"] != "preview" and not os.path.exists({str(sign)!r}):
            time.sleep(0.05)
        return value
    """
    return field_step("name", body)


def test_an_earlier_run_is_never_taken_for_the_text_and_the_file_in_view(tab, design, folder):
    folder.write("old.csv", PEOPLE)
    folder.write("new.csv", "name,phone\nbob,1\n")
    folder.write(
        "p.yaml", f"input: old.csv\nsteps: [{json.dumps(waiting_for(folder.path / 'go'))}]"
    )
    page = tab.open(design("p.yaml").link)
    dialog = page.get_by_role("dialog")
    press(page, "Run on the whole file")
    press(dialog, "Run")
    expect(dialog.get_by_role("progressbar")).to_be_visible()
    page.keyboard.press("Escape")
    folder.write("go", "")

    click(page.locator("#step-1"))
    page.get_by_label("Python code").click()
    page.keyboard.press("Control+End")
    page.keyboard.type(".upper()", delay=40)
    choose_file(page, "new.csv")
    press(page, "Run on the whole file")
    expect(dialog).to_have_accessible_name("Run on all of new.csv")
    old = dialog.get_by_role("region", name="p.yaml on old.csv")
    expect(old).to_contain_text("The pipeline has been edited since. It read another input.")
    assert download(page, old) == PEOPLE

    press(dialog, "Run")
    expect(dialog).to_contain_text("Done in")
    expect(dialog.get_by_role("link", name="Output")).to_have_count(1)
    assert download(page, dialog) == "name,phone\nBOB,1\n"

    page.reload()
    press(page, "Run on the whole file")
    assert download(page, dialog.get_by_role("region", name="on new.csv")) == "name,phone\nBOB,1\n"
    press(old, "Remove")
    expect(old).to_have_count(0)


def test_a_slow_click_cancels_a_run(tab, design, folder):
    folder.write("in.csv", PEOPLE)
    folder.write("p.yaml", json.dumps({"input": "in.csv", "steps": [waiting_for("never")]}))
    page = tab.open(design("p.yaml").link)
    press(page, "Run on the whole file")
    press(page, "Run")
    press(page, "Cancel the run")
    expect(page.get_by_text("Cancelled. There is no output.")).to_be_visible()


@pytest.mark.parametrize("draw", ["fill", "refill"])
def test_no_control_is_redrawn_while_it_is_pressed(tab, design, draw):
    page = tab.open(design().link)
    page.evaluate(
        """async (name) => {
          const dom = await import("./static/lib/dom.js");
          const box = dom.h("div", { style: { position: "fixed", inset: 0, "z-index": 99 } });
          window.clicks = 0;
          const onclick = () => window.clicks++;
          const draw = () => dom[name](box, dom.h("button", { onclick }, `${clicks} clicks`));
          document.body.append(box);
          setInterval(draw, 20);
        }""",
        draw,
    )
    for count in range(3):
        expect(page.get_by_role("button", name=f"{count} clicks")).to_be_visible()
        page.mouse.click(20, 12, delay=PRESS_MILLISECONDS)
    expect(page.get_by_role("button", name="3 clicks")).to_be_visible()


def test_csv_is_downloaded_as_it_is_unless_the_safe_copy_is_chosen(tab, design, folder):
    folder.write("in.csv", PEOPLE)
    page = tab.open(design("-i", "in.csv").link)
    press(page, "Run on the whole file")
    press(page, "Run")
    assert download(page, page) == PEOPLE
    press(page, "Run again")
    page.get_by_label("Download as").select_option(label="CSV, safe to open in a spreadsheet")
    press(page, "Run")
    expect(page.get_by_role("region", name="Earlier runs")).to_be_hidden()
    assert download(page, page) == PEOPLE.replace("+", "'+")


def test_a_reload_keeps_the_sample_and_its_size_until_it_is_removed(tab, design):
    page = tab.open(design().link)
    rows = "".join(f"secret{n}\n" for n in range(600))
    upload = {"name": "up.csv", "mimeType": "text/csv", "buffer": f"a\n{rows}".encode()}
    page.locator(".preview input[type=file]").set_input_files(upload)
    page.get_by_label("Size of the sample").select_option("500")
    expect(page.locator("#step-0")).to_contain_text("500")
    page.reload()
    expect(page.locator("#step-0")).to_contain_text("500")
    expect(page.get_by_role("region", name="Sample")).to_contain_text("8 hours at most")
    assert "secret" not in page.evaluate("JSON.stringify([sessionStorage, localStorage])")
    press(page, "Remove the sample")
    expect(page.get_by_text("Start with a sample")).to_be_visible()


def test_counts_rejects_and_keys_are_those_of_a_run(tab, design, folder):
    folder.write("in.jsonl", b"".join(b'{"n":%d,"7":{"b":1,"2":2,"1":3}}\n' % n for n in range(79)))
    steps = [
        row_step("transformer", "return [row] * 30"),
        field_step("n", "return {value} if value == 78 else value"),
    ]
    folder.write("p.yaml", json.dumps({"input": "in.jsonl", "output": "o.json", "steps": steps}))
    page = tab.open(design("p.yaml").link)
    expect(page.locator(".grid th .name")).to_have_text(["n", "7"])
    expect(page.locator(".grid tr.kept td:nth-of-type(2)").first).to_have_text(
        '{"b":1,"2":2,"1":3}'
    )
    expect(page.locator("#step-2")).to_contain_text("2370")
    expect(page.get_by_text("The output would reject 30 records")).to_be_visible()
    output = page.get_by_role("option", name="Output")
    expect(output).to_contain_text("30 rejected")
    click(output)
    page.get_by_label("Records to show").select_option(label="30 rejected")
    expect(page.locator(".grid tr.rejected")).to_have_count(30)


def test_recent_messages_and_rejects_pass_the_pipelines_filter(tab, server):
    server.pipeline("readings", READINGS)
    for n in range(12):
        server.ingest(bytes([0xA1, 0x61, 0x6E, n]), "/readings/a", "boiler", CBOR)
    server.wait_for_items("/api/rejects", 1)
    page = tab.sign_in(server)
    sample = page.get_by_role("region", name="Sample")
    page.get_by_label("Size of the sample").select_option("10")
    press(sample, "Recent messages")
    type_in(page.get_by_role("dialog").get_by_label("Device"), "boiler")
    press(page, "Use as the sample")
    expect(page.locator("#step-3 .number")).to_have_text("10")
    page.get_by_label("Size of the sample").select_option("100")
    expect(page.locator("#step-3 .number")).to_have_text("11")
    press(sample, "Its rejects")
    press(page, "Use as the sample")
    expect(page.locator("#step-0 .number")).to_have_text("1")
    expect(page.locator("#step-2")).to_contain_text("1 rejected")


def test_the_sign_in_form_says_how_long_to_wait(tab, server):
    tab.refusals |= {401, 429}
    page = tab.open(server.url)
    for _ in range(10):
        server.stranger.post("/api/session", json={"token": "guess"})
    type_in(page.get_by_label("Admin token"), "one more")
    press(page, "Sign in")
    expect(page.get_by_role("alert")).to_contain_text("too many wrong tokens")


def test_a_run_is_followed_across_a_lost_connection(tab, design, folder):
    tab.outages = True
    folder.write("in.csv", PEOPLE)
    steps = [waiting_for(folder.path / "go")]
    folder.write("p.yaml", json.dumps({"input": "in.csv", "steps": steps}))
    page = tab.open(design("p.yaml").link)
    dialog = page.get_by_role("dialog")
    press(page, "Run on the whole file")
    press(dialog, "Run")
    expect(dialog.get_by_role("progressbar")).to_be_visible()
    page.route("**/api/**", lambda route: route.abort())
    expect(dialog).to_contain_text("the server does not answer")
    folder.write("go", "")
    page.unroute("**/api/**")
    expect(dialog).to_contain_text("Done in")
    expect(dialog.get_by_role("alert")).to_be_hidden()
    assert download(page, dialog) == PEOPLE


def test_the_preview_follows_a_file_that_changed_while_the_page_was_left(tab, design, folder):
    folder.write("in.csv", "name\nada\n")
    folder.write("p.yaml", "input: in.csv")
    page = tab.open(design("p.yaml").link)
    expect(page.locator(".grid tr.kept")).to_contain_text("ada")
    folder.write("in.csv", "name\nbob\n")
    page.evaluate("dispatchEvent(new Event('focus'))")
    expect(page.locator(".grid tr.kept")).to_contain_text("bob")


def test_signing_out_leaves_no_record_of_the_sample_in_the_page(tab, server):
    tab.refusals.add(401)
    page = tab.sign_in(server)
    press(page.get_by_role("region", name="Sample"), "Paste messages")
    type_in(page.get_by_label("Payloads"), '{"who": "lovelace"}')
    press(page, "Use as the sample")
    expect(page.locator(".grid tr.kept")).to_contain_text("lovelace")
    press(page, "Sign out")
    expect(page.get_by_label("Admin token")).to_be_visible()
    expect(page.locator("body")).not_to_contain_text("lovelace")
