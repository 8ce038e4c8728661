"""After any sequence of edits in the forms, the saved file shows what the page showed."""

import random
import re

import pytest

from tests.server.designer.network import Network
from tests.server.designer.person import Person, expect

PIPELINE = """\
# Comment 1
name:   orders   # Comment 2

steps:
  # Comment 3
  - name: clean  # Comment 4
    fields:
      # Comment 5
      note:
        type: regex-replace
        parameters:
          # Comment 6
          pattern: a  # Comment 7
          replacement: b
      # old: {type: trim}
      id:  # Comment 8
        code: |
          def transform(value, row):
              return value
  # - filter: {type: parked}
  - schema:
      fields:
        id: long  # Comment 9
        day: {type: date, pattern: dd/MM/yyyy}

  # Comment 10
  - destination:
      type: webhook
      parameters:
        url: https://example.com/in  # Comment 11
        headers:
          Accept: text/plain  # Comment 12

output:   out.csv   # Comment 13
"""
WORDS = ["", "x", "007", "a: b # c", " $y ", "[1", '"', "é\\"]
BOXES = ".form :is(input, select, textarea):visible"
SHOWN = """(boxes) => boxes.map((it) => it.type === "checkbox" ? it.checked : it.value)"""


def edit(person, chance, turn):
    page = person.page
    person.select(chance.randint(1, 3))
    boxes = page.locator(BOXES)
    moves = page.locator(".form [aria-label^=Move]:enabled")
    if chance.random() < 0.15:
        return person.click(moves.nth(chance.randrange(moves.count())))
    box = boxes.nth(chance.randrange(boxes.count()))
    kind = box.evaluate("(it) => it.matches('.name') ? 'name' : it.type")
    if kind == "checkbox":
        person.click(box)
    elif kind == "select-one":
        box.select_option(index=chance.randrange(box.locator("option").count()))
    elif kind == "textarea":
        person.append(box, f" or {turn}")
    elif kind == "name":
        person.retype(box, f"{chance.choice(WORDS)}{turn}")
    else:
        person.retype(box, chance.choice(WORDS))
    return None


def everything_shown(person):
    found = []
    for number in 1, 2, 3:
        person.select(number)
        found.append(person.page.locator(".form :is(input, select, textarea)").evaluate_all(SHOWN))
    return found


@pytest.mark.parametrize("seed", range(2))
def test_what_is_saved_is_what_was_shown(tab, design, folder, seed):
    chance = random.Random(seed)
    folder.write("p.yaml", PIPELINE)
    started = design("p.yaml")
    with Network(int(started.url.rpartition(":")[2])) as network:
        tab.outages = True
        person = Person(tab.open(f"{network.url}/#code={started.code}"))
        for turn in range(8):
            edit(person, chance, turn)
        network.cut()
        for turn in range(8, 12):
            edit(person, chance, turn)
        during_the_cut = everything_shown(person)
        network.mend()
        expect(person.unwritten).not_to_contain_text("does not answer")
        assert same(everything_shown(person), during_the_cut)

        while person.button("Discard").count():
            person.click(person.button("Save"))
            expect(person.toast).to_contain_text("Not saved")
            assert folder.read("p.yaml") == PIPELINE
            person.click(person.button("Discard").first)
        shown = everything_shown(person)
        person.save()
        person.page.reload()
        assert everything_shown(person) == shown
        person.page.goto("about:blank")

    saved = folder.read("p.yaml")
    assert saved != PIPELINE
    comments = re.findall(r"# (?:Comment|old|- filter).*", PIPELINE)
    assert [it for it in comments if f"{it}\n" not in saved] == []
    assert saved.startswith(PIPELINE[: PIPELINE.index("  # Comment 3")])
    assert saved.endswith(PIPELINE[PIPELINE.index("\n\noutput") :])


def same(left, right):
    """An option that has been set moves out of its fold, so only the values are compared."""
    return [sorted(map(str, it)) for it in left] == [sorted(map(str, it)) for it in right]
