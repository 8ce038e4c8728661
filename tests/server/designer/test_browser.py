"""The designer as a person uses it, in Chromium."""

import json
import re

import pytest

expect = pytest.importorskip("playwright.sync_api").expect

MESSY = (
    "\ufeffid;name;price;ordered\r\n"
    "1; ada lovelace ;1.234,50;31/01/2024\r\n"
    "\r\n"
    '2;"=SUM(A1)";7,25;01/02/2024\r\n'
    "3;short\r\n"
    "4;;3,00;15/02/2024\r\n"
)
FAILING = """\
# Kept as it is.
input:  in.csv   # the export
steps:
  - name: domains
    fields:
      email:
        code: |
          def transform(value, row):
              user, domain = value.split("@")
              return domain
  # Only the known ones.
  - filter: {type: not-equal, parameters: {field: email, value: none}}
"""
EMAILS = "id,email\n1,a@example.com\n2,none\n3,c@example.org\n"
SCRIPT = "<script>alert(1)</script><img src=x onerror=alert(2)>"


def choose(page, words):
    """In the picker that is opening."""
    page.locator("dialog [role=combobox]").fill(words)
    page.keyboard.press("Enter")


def code(page):
    return page.get_by_label("Python code")


def step(page, number):
    return page.locator(f"#step-{number}")


def column(page, number, outcome="kept"):
    return page.locator(f".grid tr.{outcome} td:nth-of-type({number})")


def saved(page):
    page.keyboard.press("Control+s")
    expect(page.locator(".toolbar").get_by_role("status")).to_have_text("Saved")


@pytest.fixture
def emails(tab, design, folder):
    folder.write("in.csv", EMAILS)
    folder.write("p.yaml", FAILING)
    page = tab.open(design("p.yaml").link)
    step(page, 1).click()
    expect(column(page, 2)).to_have_text(["example.com", "example.org"])
    return page


def test_a_messy_csv_goes_from_upload_to_a_saved_pipeline_and_its_output(tab, design, folder):
    page = tab.open(design("tidy.yaml").link)
    expect(page.get_by_text("Start with a sample")).to_be_visible()
    assert "code" not in page.url
    upload = {"name": "messy.csv", "mimeType": "text/csv", "buffer": MESSY.encode()}
    page.locator(".preview input[type=file]").set_input_files(upload)
    expect(step(page, 0)).to_contain_text("1 rejected")
    expect(page.locator("tr.reasons .unread")).to_have_text("3;short")
    expect(page.get_by_role("columnheader", name="name")).to_contain_text("string · 1 null")

    page.get_by_role("button", name="Add a step").click()
    choose(page, "schema")
    expect(column(page, 3)).to_have_text(["1234.50", "7.25", "3.00"])
    expect(column(page, 4)).to_have_text(["2024-01-31", "2024-02-01", "2024-02-15"])
    page.get_by_role("group", name="Field name").get_by_label("Required").check()
    expect(step(page, 1)).to_contain_text("1 rejected")

    page.keyboard.press("Control+k")
    choose(page, "python field")
    choose(page, "name")
    expect(code(page)).to_be_focused()
    page.keyboard.press("Control+a")
    page.keyboard.type("def transform(value, row):\nreturn value.strip().title()")
    expect(page.locator("td.changed")).to_have_text(["Ada Lovelace", "=Sum(A1)"])
    expect(page.locator(".rule .badge")).to_have_text("lifted")
    assert folder.names() == []
    saved(page)

    page.get_by_role("button", name="Run on the whole file").click()
    expect(page.get_by_text("Nothing is delivered")).to_be_visible()
    page.keyboard.press("Enter")
    downloads = []
    for name in "Output", "Rejects":
        with page.expect_download() as started:
            page.get_by_role("link", name=name).click()
        downloads.append(started.value.path().read_text("utf-8-sig"))
    expected = (
        "id,name,price,ordered\n1,Ada Lovelace,1234.50,2024-01-31\n2,=Sum(A1),7.25,2024-02-01\n"
    )
    assert downloads[0].replace(";", ",") == expected
    assert [json.loads(line)["line"] for line in downloads[1].splitlines()] == [5, 6]

    folder.write("messy.csv", MESSY.encode())
    assert folder.command("run tidy.yaml -i messy.csv -o out.csv").returncode == 3
    assert folder.read("out.csv") == downloads[0]


def test_a_failing_function_is_found_and_mended(emails, folder):
    page = emails
    expect(page.locator("tr.reasons")).to_contain_text("ValueError: not enough values to unpack")
    expect(page.locator("tr.reasons .source")).to_have_text(
        'line 9 user, domain = value.split("@")'
    )
    expect(page.locator(".form .band.bad")).to_have_attribute("data-line", "9")

    code(page).fill("def transform(value, row):\n    return value.split('@')[-1")
    expect(page.locator(".notices")).to_contain_text("never closed")
    expect(step(page, 1)).to_contain_text("error")
    page.keyboard.type("]")
    expect(column(page, 2)).to_have_text(["example.com", "none", "example.org"])
    expect(page.locator(".form .band.bad")).to_have_count(0)
    step(page, 2).click()
    expect(column(page, 2, "filtered")).to_have_text(["none"])

    saved(page)
    old = 'user, domain = value.split("@")\n              return domain'
    assert folder.read("p.yaml") == FAILING.replace(old, "return value.split('@')[-1]")


def test_an_endless_loop_is_survived(emails):
    page = emails
    code(page).fill("def transform(value, row):\n    while True: pass\n    return value")
    expect(page.locator("tr.reasons")).to_contain_text("took longer than 10 s")
    expect(page.locator("tr.reasons .source")).to_contain_text("while True")
    expect(page.locator(".notices")).to_contain_text("after line 2 were not tried")

    with page.expect_request("**/view"):
        page.keyboard.press("Control+Enter")
    with page.expect_event("requestfailed"):
        code(page).fill("def transform(value, row):\n    return 'mended'")
    expect(column(page, 2)).to_have_text(["mended"] * 3)


def test_data_is_shown_as_text_with_every_digit(tab, design, folder):
    big, fine = "123456789012345678901234567890", "0.1000000000000000000000010"
    record = f'{{"{SCRIPT}": "{SCRIPT}", "big": {big}, "deep": {{"fine": {fine}}}}}\n'
    folder.write("in.jsonl", record)
    raising = f"def filter(row):\n    if row: raise ValueError({SCRIPT!r})\n    return True"
    folder.pipeline({"name": SCRIPT, "filter": {"code": raising}}, {"filter": {"type": SCRIPT}})
    page = tab.open(design("p.yaml", "-i", "in.jsonl").link)
    expect(page.locator(".notices")).to_contain_text(SCRIPT)
    folder.pipeline({"name": SCRIPT, "filter": {"code": raising}})
    page.evaluate("dispatchEvent(new Event('focus'))")

    expect(page.locator("th .name").first).to_have_text(SCRIPT)
    expect(page.locator("tr.kept td:not(.rest)")).to_have_text([SCRIPT, big, f'{{"fine":{fine}}}'])
    step(page, 1).click()
    expect(step(page, 1)).to_contain_text(SCRIPT)
    expect(page.locator("tr.reasons")).to_contain_text(f"ValueError: {SCRIPT}")
    page.get_by_role("tab", name="Raw").click()
    for text in f'"{SCRIPT}": "{SCRIPT}"', f'"big": {big}', f'"fine": {fine}':
        expect(page.locator(".raw")).to_contain_text(text)
    assert page.locator("main script, main img").count() == 0


def test_a_wide_sample_comes_in_pages_and_a_redraw_loses_no_click(tab, design, folder):
    rows = (",".join(f"r{row}c{it}" for it in range(300)) for row in range(26))
    folder.write("in.csv", "\n".join(rows))
    folder.write("p.yaml", "")
    page = tab.open(design("p.yaml", "-i", "in.csv").link)
    expect(column(page, 300)).to_have_text([f"r{row}c299" for row in range(1, 21)])
    page.locator("[aria-label=Page]").select_option("20")
    expect(column(page, 300)).to_have_text([f"r{row}c299" for row in range(21, 26)])

    column(page, 1).first.click()
    step(page, "Infinity").hover()
    page.mouse.down()
    with page.expect_response("**/view"):
        page.keyboard.press("Control+Enter")
    expect(page.locator(".preview")).to_have_attribute("aria-busy", "false")
    expect(page.locator("#chosen-cell")).to_have_text("r21c0")
    page.mouse.up()
    expect(step(page, "Infinity")).to_have_attribute("aria-selected", "true")


def test_forms_and_yaml_stay_in_step_by_keyboard_alone(emails, folder):
    page, press = emails, emails.keyboard.press
    yaml = page.get_by_label("Pipeline YAML")
    press("ArrowDown")
    press("Alt+ArrowUp")
    expect(step(page, 2)).to_contain_text("domains")
    press("Delete")
    expect(step(page, 2)).to_have_count(0)
    press("Control+z")
    expect(step(page, 2)).to_have_count(1)
    press("Control+z")
    expect(step(page, 1)).to_contain_text("domains")

    press("Enter")
    expect(code(page)).to_be_focused()
    for key in "End", "Tab", "Shift+Tab", "Backspace", "Escape", "Tab":
        press(key)
    for folded in "State for each key", "Calls to a service or a model":
        expect(page.get_by_text(folded)).to_be_focused()
        press("Tab")
    expect(page.get_by_label("Skip nulls")).to_be_focused()
    press("Control+z")
    expect(page.locator(".toolbar").get_by_role("status")).to_have_text("Saved")
    press("Space")
    press("Control+e")
    skipping = FAILING.replace("return domain\n", "return domain\n        nulls: skip\n")
    expect(yaml).to_have_value(skipping)

    yaml.fill(skipping.replace("value: none}}", "value: none}"))
    expect(page.locator(".notices")).to_contain_text("Line 13")
    yaml.fill(skipping.replace("nulls: skip", "optinal: true"))
    expect(page.locator(".notices mark")).to_have_text("optinal")
    expect(page.locator(".band.bad")).to_have_attribute("data-line", "11")
    yaml.fill(skipping.replace("nulls: skip", "optional: true"))
    press("Control+e")
    expect(page.get_by_label("Optional")).to_be_checked()
    expect(page.get_by_label("Skip nulls")).not_to_be_checked()
    assert folder.read("p.yaml") == FAILING


def test_undo_takes_its_turn_among_edits_that_are_on_their_way(emails):
    page, held = emails, []
    page.keyboard.press("Enter")
    expect(code(page)).to_be_focused()
    page.route("**/api/designer/edit", lambda route: held.append(route))
    page.get_by_label("Optional").check()
    page.keyboard.press("Control+z")
    page.get_by_label("Skip nulls").check()
    page.unroute("**/api/designer/edit")
    page.keyboard.press("Control+e")
    skipping = FAILING.replace("return domain\n", "return domain\n        nulls: skip\n")
    expect(page.get_by_label("Pipeline YAML")).to_have_value(skipping)
    assert held


def test_a_change_on_disk_is_never_overwritten_unasked(emails, tab, folder):
    page, tab.refusals = emails, {409}
    page.get_by_label("Name of the step").fill("mine")
    folder.write("p.yaml", theirs := FAILING.replace("domains", "theirs"))
    page.keyboard.press("Control+s")
    expect(page.locator("dialog .differs")).to_have_text(["- name: theirs", "- name: mine"])
    page.get_by_role("button", name="Take the version on disk").click()
    expect(step(page, 1)).to_contain_text("theirs")
    assert folder.read("p.yaml") == theirs

    page.get_by_role("button", name="Undo").click()
    expect(step(page, 1)).to_contain_text("mine")
    comment, rest = FAILING.replace("domains", "mine").split("\n", 1)
    folder.write("p.yaml", f"{rest}{comment}\n")
    page.keyboard.press("Control+s")
    expect(page.locator("dialog .differs")).to_have_text([comment, comment])
    page.get_by_role("button", name="Overwrite it with mine").click()
    expect(page.locator(".toolbar").get_by_role("status")).to_have_text("Saved")
    assert folder.read("p.yaml") == FAILING.replace("domains", "mine")


def test_a_message_pipeline_is_designed_on_a_server_and_then_runs(tab, server, folder):
    for version in "1.0.0", "2.0.0":
        spec = f"key: scale\nversion: {version}\nconfig:\n  - {{name: by, type: integer}}\n"
        folder.write(f"plugins/scale-{version}/spec.yml", spec)
        body = f"def transform(value, row, config): return value * config['by'] + {version[0]}\n"
        folder.write(f"plugins/scale-{version}/transform.py", body)
    page, tab.refusals = tab.open(server.url), {401}
    page.get_by_label("Admin token").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("not the admin token")
    page.get_by_label("Admin token").fill(server.token)
    page.keyboard.press("Enter")

    page.locator(".preview").get_by_role("button", name="Paste messages").click()
    page.get_by_label("Payloads").fill("a1 61 74 07")
    page.get_by_label("Content type").fill("application/cbor")
    page.get_by_label("Written as").select_option("hex")
    page.get_by_role("button", name="Use as the sample").click()
    expect(column(page, 1)).to_have_text(["7"])
    (cookie,) = page.context.cookies()
    assert (cookie["httpOnly"], cookie["sameSite"]) == (True, "Strict")

    page.keyboard.press("Control+k")
    choose(page, "scale")
    choose(page, "t")
    page.get_by_role("textbox", name=re.compile("^by")).fill("10")
    expect(column(page, 1)).to_have_text(["72"])
    page.get_by_label("Version").select_option("v1")
    expect(column(page, 1)).to_have_text(["71"])
    page.get_by_role("tab", name="Raw").click()
    expect(page.locator(".raw pre")).to_contain_text("a1 61 74 18 47")

    for number, key in enumerate(["cbor-to-json", "lightdb-stream"], 2):
        page.keyboard.press("Control+k")
        choose(page, key)
        expect(step(page, number)).to_contain_text(key)
    expect(page.get_by_role("tab", name="What it would receive")).to_be_visible()
    expect(page.locator(".raw pre")).to_have_text('{"t":71}')
    assert server.items("/api/stream") == []

    page.keyboard.press("Control+s")
    page.locator("dialog").get_by_label("Name").fill("readings")
    page.keyboard.press("Enter")
    server.wait_for(lambda: "readings" in server.get("/api/status").text)
    server.ingest(b"\xa1at\x02", content_type="application/cbor")
    assert server.wait_for_items("/api/stream", 1)[0]["data"] == {"t": 21}


def test_each_form_writes_what_a_person_would(tab, design, folder):
    folder.write("in.csv", "id;tag\n7;a\n12;\n")
    folder.write("p.yaml", "steps:\n  - schema:\n      fields:\n        id: long  # a key\n")
    page = tab.open(design("p.yaml").link)
    page.get_by_role("textbox", name=re.compile("^path")).first.fill("in.csv")
    expect(column(page, 1)).to_have_text(["7", "12"])
    page.get_by_text("More options").click()
    page.get_by_role("textbox", name=re.compile("^delimiter")).fill(";")

    step(page, 1).click()
    page.get_by_label("Settings of id").click()
    page.get_by_label("max", exact=True).fill("10")
    expect(column(page, 1, "rejected")).to_have_text(["12"])
    page.get_by_label("allowed").fill("[7")
    expect(page.get_by_label("allowed")).to_have_attribute("aria-invalid", "true")
    page.get_by_label("allowed").fill("")

    column(page, 2).click()
    page.keyboard.press("Enter")
    choose(page, "python")
    expect(code(page)).to_be_focused()
    page.get_by_text("Condition and result type").click()
    page.get_by_role("button", name="Only when").click()
    choose(page, "not-empty")
    expect(page.get_by_role("button", name="not-empty")).to_be_visible()
    page.get_by_role("button", name="Python").click()
    choose(page, "tokenize")
    page.get_by_role("textbox", name=re.compile("^token")).fill(",")
    expect(column(page, 2)).to_have_text(['["a"]'])
    step(page, 2).drag_to(step(page, 1))
    expect(step(page, 2)).to_contain_text("Schema")

    saved(page)
    assert folder.read("p.yaml") == (
        'input: {path: in.csv, delimiter: ";"}\n'
        "steps:\n"
        "  - fields:\n"
        "      tag:\n"
        "        type: tokenize\n"
        "        when: {type: not-empty}\n"
        '        parameters: {token: ","}\n'
        "  - schema:\n"
        "      fields:\n"
        "        id: {type: long, max: 10}  # a key\n"
    )
