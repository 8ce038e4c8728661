"""Everyday jobs in the designer's forms, done at a person's pace."""

import json

import pytest

from tests.server.designer.person import Person, expect

CSV = "id,price,price_net,day,note\n1,10,8,31/01/2024,a-b\n2,20,16,01/02/2024,c-d\n"


@pytest.fixture
def designing(tab, design, folder):
    def start(text, sample=CSV, name="in.csv"):
        folder.write("p.yaml", text)
        folder.write(name, sample)
        person = Person(tab.open(design("p.yaml", "-i", name).link))
        expect(person.step(0).get_by_title("Records that come out")).to_be_visible()
        return person

    return start


def cells(person, number):
    return person.page.locator(f".grid tr.kept td:nth-of-type({number})")


def test_retyping_a_value_keeps_its_place_and_its_comments(designing, folder):
    text = """\
steps:
  - fields:
      note:
        type: truncate-characters
        parameters:
          # Agreed with legal.
          characters:   8  # do not raise
        nulls: skip
"""
    person = designing(text)
    person.select(1)
    person.retype(person.box("characters"), "9")
    person.save()
    assert folder.read("p.yaml") == text.replace("8", "9")

    person.retype(person.box("characters"), "")
    person.save()
    assert "# Agreed with legal." in folder.read("p.yaml")
    assert "# characters:  # do not raise" in folder.read("p.yaml")


def test_the_click_after_a_rename_acts_on_the_renamed_field(designing, folder):
    person = designing("""\
steps:
  - fields:
      # About a.
      a: {type: trim}
      # About b.
      b: {type: trim}
      c: {type: trim}
""")
    person.select(1)
    names = person.page.get_by_label("Field name")
    person.retype(names.nth(0), "note")
    person.click(person.field("a").get_by_label("Optional"))
    expect(person.field("note").get_by_label("Optional")).to_be_checked()
    person.retype(names.nth(1), "id")
    person.click(person.button("Move b up"))
    expect(names.first).to_have_value("id")
    person.retype(names.nth(2), "gone")
    person.click(person.button("Remove c"))
    expect(names).to_have_count(2)
    person.save()
    assert (
        folder.read("p.yaml")
        == """\
steps:
  - fields:
      # About b.
      id: {type: trim}
      # About a.
      note: {type: trim, optional: true}
"""
    )


def test_a_nested_field_is_offered_and_none_is_created_unasked(designing, folder):
    record = {"customer": {"email": "ada@example.com"}, "emails": 1, "items": [{"sku": "a"}]}
    person = designing("steps: []\n", json.dumps(record), "in.jsonl")
    person.press("Control+k")
    person.choose("mask")
    options = person.page.locator("dialog .label")
    expect(options).to_contain_text(["customer", "customer.email", "items[].sku"])
    person.choose("email")
    expect(person.field("customer.email")).to_be_visible()
    expect(person.page.locator("td.changed")).not_to_contain_text("ada@")

    for name, keys in ("phone", []), ("added", ["ArrowDown"]):
        person.click(person.button("Add a field"))
        expect(options.first).to_be_visible()
        person.type(name)
        for key in *keys, "Enter":
            person.press(key)
        person.choose("trim")
        expect(person.field(name)).to_be_visible()
    expect(person.page.locator(".notices")).to_contain_text("phone")
    person.save()
    assert folder.read("p.yaml").splitlines()[2:] == [
        "      customer.email: {type: mask}",
        "      phone: {type: trim}",
        "      added: {type: trim, new: true}",
    ]


def test_a_note_that_arrives_during_a_click_does_not_move_the_button(designing):
    text = "steps:\n  - fields:\n      a.b: {type: hash}\n"
    person = designing(text, '{"a": {"b": "x"}}', "in.jsonl")
    page, note = person.page, person.page.get_by_text("Not lifted:")
    person.select(1)
    expect(note).to_be_visible()
    held = []
    page.route("**/lifting", lambda route: held.append(route))
    with page.expect_request("**/lifting"):
        page.reload()
    person.select(1)
    person.button("Add a field").hover()
    page.mouse.down()
    with page.expect_response("**/lifting"):
        held[-1].continue_()
    page.wait_for_timeout(300)
    page.mouse.up()
    expect(note).to_be_visible()
    expect(page.get_by_role("dialog")).to_be_visible()


def test_a_name_that_is_typed_whole_is_the_one_that_is_picked(designing, folder):
    text = "steps:\n  - fields:\n      price: {type: trim}\n  - schema: {fields: {price: int}}\n"
    person = designing(text)
    person.select(1)
    person.click(person.button("Add a field"))
    person.choose("price")
    person.choose("trim")
    expect(person.step(2)).to_have_text("2Fields2price")

    person.select(3)
    person.click(person.button("Add a field"))
    person.choose("price")
    expect(person.page.locator("dialog [aria-selected=true]")).to_contain_text("already declared")
    person.press("Escape")
    person.press("Control+k")
    person.choose("webhook")
    expect(person.step(4)).to_contain_text("Destination")
    person.save()
    assert "price_net" not in folder.read("p.yaml")


def test_a_parameter_can_be_empty_text(designing, folder):
    person = designing("steps:\n  - fields:\n      note: {type: regex-replace}\n")
    person.select(1)
    person.append(person.box("pattern"), "-")
    empty = person.page.locator(".field", has=person.box("replacement")).get_by_role("button")
    person.click(empty)
    expect(cells(person, 5)).to_have_text(["ab", "cd"])
    expect(empty).to_have_attribute("aria-pressed", "true")
    person.save()
    assert 'parameters: {pattern: "-", replacement: ""}' in folder.read("p.yaml")
    person.click(empty)
    expect(empty).to_have_attribute("aria-pressed", "false")
    person.save()
    assert "replacement" not in folder.read("p.yaml")


def test_a_new_type_drops_the_settings_that_it_would_misread(designing, folder):
    text = """\
steps:
  - schema:
      fields:
        day: {type: date, pattern: dd/MM/yyyy, min: 2024-01-01, required: true}
"""
    person = designing(text)
    person.select(1)
    kind = person.field("day").get_by_label("Type")
    kind.select_option("string")
    expect(cells(person, 4)).to_have_text(["31/01/2024", "01/02/2024"])
    expect(person.toast).to_contain_text("pattern, min")
    person.save()
    assert "day: {type: string, required: true}" in folder.read("p.yaml")
    kind.select_option("datetime")
    person.save()
    assert folder.read("p.yaml") == text.replace("type: date", "type: datetime")


def test_a_draft_is_merged_and_keeps_rules_constraints_and_comments(designing, folder):
    text = """\
steps:
  # The contract.
  - name: types
    schema:
      extends: Priced
      fields:
        # Never reused.
        id: {type: long, min: 1}  # the key
        day: string
      rules:
        - code: "def filter(row): return True"
      entities:
        Priced: {fields: {price: {type: int, max: 99}}}
"""
    person = designing(text)
    person.select(1)
    person.click(person.button("Draft from the sample"))
    offers = person.page.locator("dialog label")
    expect(offers.locator("code")).to_have_text(["id", "price_net", "day", "note"])
    person.click(offers.filter(has_text="change string to date"))
    person.click(offers.filter(has_text="note"))
    person.click(person.button("Apply"))
    expect(cells(person, 4)).to_have_text(["2024-01-31", "2024-02-01"])
    person.save()
    drafted = (
        "day: {type: date, pattern: dd/MM/yyyy}\n        price_net: {type: int, required: true}"
    )
    assert folder.read("p.yaml") == text.replace("day: string", drafted)


def test_a_draft_adds_to_nested_records(designing, folder):
    text = """\
steps:
  - schema:
      fields:
        a:
          fields:
            x: int  # mine
"""
    person = designing(text, '{"a": {"x": 1, "y": true}, "b": {"z": "t"}}', "in.jsonl")
    person.select(1)
    person.click(person.button("Draft from the sample"))
    person.click(person.button("Apply"))
    expect(person.field("b")).to_be_visible()
    person.save()
    assert folder.read("p.yaml") == text + (
        "            y: {type: boolean, required: true}\n"
        "        b:\n"
        "          type: record\n"
        "          required: true\n"
        "          fields:\n"
        "            z: {type: string, required: true}  # longest: 1\n"
    )


def test_keys_that_look_like_integers_keep_their_order(designing, folder):
    text = 'steps:\n  - fields:\n      "10": {function: "m:f", parameters: {9: a, x: b, 1: c}}\n'
    folder.write("m.py", "def f(value, row, config):\n    return value\n")
    person = designing(text, '{"b": 1, "10": {"9": 1, "2": 1}, "2": 1}', "in.jsonl")
    person.select(1)
    expect(person.box("parameters")).to_have_value('{"9": a, x: b, "1": c}')
    person.click(person.box("parameters"))
    for key in "End", "ArrowLeft":
        person.press(key)
    person.type(", 0: d")
    person.click(person.button("Add a field"))
    expect(person.page.locator("dialog .label")).to_have_text(["b", "10", "10.9", "10.2", "2"])
    person.choose("2")
    person.choose("trim")
    expect(person.field("2")).to_be_visible()
    person.save()
    changed = text.replace("9: a, x: b, 1: c", '"9": a, x: b, "1": c, "0": d')
    assert folder.read("p.yaml") == changed + '      "2": {type: trim}\n'


def test_undo_leaves_the_caret_where_the_change_was(designing):
    code = "def filter(row):\n    return 100 > 0"
    person = designing(f"steps:\n  - filter:\n      code: {json.dumps(code + chr(10))}\n")
    person.select(1)
    for box in person.code, person.page.get_by_label("Pipeline YAML"):
        before = box.input_value() if box is person.code else None
        if before is None:
            person.press("Control+e")
            expect(box).to_be_focused()
            before = box.input_value()
        caret = before.index("100") + 2
        person.click(box)
        box.evaluate("(it, at) => it.setSelectionRange(at, at)", caret)
        person.page.keyboard.insert_text("000")
        person.press("Control+z")
        expect(box).to_have_value(before)
        expect(box).to_have_js_property("selectionStart", caret)
        person.press("Control+Shift+z")
        expect(box).to_have_js_property("selectionStart", caret + 3)


def test_a_reload_keeps_the_pipeline_that_was_opened(designing, folder):
    folder.write("other.yaml", "steps: [{name: elsewhere, fields: {id: {type: trim}}}]\n")
    person = designing("steps: []\n")
    person.press("Control+o")
    person.choose("other")
    expect(person.step(1)).to_contain_text("elsewhere")
    person.page.reload()
    expect(person.step(1)).to_contain_text("elsewhere")


def test_an_error_in_a_module_names_its_file_and_line(designing, folder):
    folder.write("checks.py", "def keep(row):\n    return 1 / 0\n")
    person = designing("steps: [{filter: {function: 'checks:keep'}}]\n")
    person.select(1)
    expect(person.page.locator("tr.reasons .source").first).to_have_text("checks.py:2 return 1 / 0")


def test_a_step_can_be_added_and_saved_on_a_phone(designing, folder):
    person = designing("steps:\n  - schema:\n      fields:\n        price_net: int\n")
    page = person.page
    page.set_viewport_size({"width": 360, "height": 700})
    sticking_out = """() => [...document.querySelectorAll("button, input, select, h2, dialog")]
        .filter((it) => !it.closest(".records") && it.getBoundingClientRect().right > innerWidth)
        .map((it) => it.outerHTML)"""
    assert page.evaluate(sticking_out) == []
    person.select(1)
    assert page.evaluate(sticking_out) == []
    person.click(person.button("Add a step"))
    assert page.evaluate(sticking_out) == []
    person.choose("python field")
    person.choose("note")
    person.append(person.code, ".upper()")
    expect(cells(person, 5)).to_have_text(["A-B", "C-D"])
    assert page.evaluate(sticking_out) == []
    person.save()
    assert "return value.upper()" in folder.read("p.yaml")


def test_a_function_of_ones_own_has_the_settings_of_calls(designing, folder):
    code = '"async def transform(value, row): return value"'
    text = f"steps:\n  - fields:\n      id: {{type: trim}}\n      note:\n        code: {code}\n"
    person = designing(text)
    person.select(1)
    person.click(person.page.get_by_text("Calls to a service or a model"))
    person.retype(person.box("rate"), "50/s")
    person.retype(person.box("cache"), "[id]")
    person.save()
    assert folder.read("p.yaml") == f'{text}        rate: "50/s"\n        cache: [id]\n'


def test_a_generator_has_its_own_form(designing, folder):
    folder.write("shop.py", "def old(): yield {}\ndef new(): yield {}")
    person = designing("input:\n  function: shop:old\n")
    person.click(person.step(0))
    person.retype(person.box("function"), "shop:new")
    person.save()
    assert "shop:new" in folder.read("p.yaml")
    assert "type" not in folder.read("p.yaml")
