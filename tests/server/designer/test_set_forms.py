"""The forms and previews of the steps over many records, and of a function's state."""

import os

import pytest

from tests.server.designer.person import Person, expect

SALES = "time,shop,amount\n" + "".join(
    f"2027-01-04T10:0{at}:00Z,{shop},{amount}\n"
    for at, (shop, amount) in enumerate([("a", 1), ("b", 20), ("a", 3), ("c", 5)])
)
TYPED = "steps:\n  - schema:\n      fields: {amount: int}\n"


@pytest.fixture
def person(tab, design, folder):
    folder.write("p.yaml", TYPED)
    folder.write("in.csv", SALES)
    folder.write("shops.csv", "shop,city\na,Oslo\nb,Bodø\n")
    person = Person(tab.open(design("p.yaml", "-i", "in.csv").link))
    expect(person.step(0).get_by_title("Records that come out")).to_be_visible()
    person.select(1)
    return person


def add(person, number, *choices):
    person.click(person.button("Add a step"))
    for words in choices:
        person.choose(words)
    expect(person.page.locator(".inspector h2").first).to_contain_text(f"Step {number}")


def box(person, name):
    return person.page.locator(
        f".form label.field:has(> .label:text-is('{name}')) :is(input, select)"
    )


def shows(person, *values):
    expect(person.page.locator(".grid tr.kept td:not(.rest)")).to_have_text(list(values))


def test_a_join_totals_checks_a_sort_and_a_query(person, folder):
    page = person.page
    add(person, 2, "Join", "shop")
    expect(page.get_by_role("alert")).to_contain_text("the join names no other input")
    person.retype(box(person, "path"), os.devnull)
    expect(page.get_by_role("alert")).to_contain_text("outside the project")
    person.retype(box(person, "path"), "shops.csv")
    expect(person.step(2)).to_contain_text("1 rejected")

    add(person, 3, "Aggregate")
    person.retype(box(person, "by"), "city")
    page.get_by_label("Add an aggregate").select_option("sum")
    person.choose("amount")
    shows(person, "Oslo", "2", "4", "Bodø", "1", "20")
    expect(person.step(3)).to_contain_text("3 merged")
    expect(page.locator(".notices")).to_contain_text("omit 1 rejected record, so a run fails")
    expect(page.locator(".grid td.changed")).to_have_count(0)
    person.select(2)
    box(person, "missing").select_option("null")
    expect(person.step(3)).to_contain_text("4 merged")
    person.select(3)
    person.select(2)
    expect(box(person, "missing")).to_have_value("null")

    person.select(3)
    add(person, 4, "Expect")
    page.get_by_label("Add a check").select_option("nulls")
    person.choose("city")
    expect(page.locator(".notice.warn")).to_contain_text("nulls in city: at most 0; found 1")
    expect(person.step(4)).to_contain_text("1 failing")
    person.retype(box(person, "max").last, "50%")
    expect(page.locator(".notice.good")).to_have_count(2)

    add(person, 5, "Sort", "sum_amount")
    person.retype(box(person, "by"), "-sum_amount")
    person.retype(box(person, "limit"), "2")
    shows(person, "Bodø", "1", "20", "null", "1", "5")
    add(person, 6, "SQL")
    person.retype(page.get_by_label("SQL query"), "select sum(sum_amount) as top from input")
    shows(person, "25")
    person.save()
    assert folder.command("run p.yaml -i in.csv -q").stdout == "top\n25\n"


def test_state_and_windows(person, folder):
    page = person.page
    add(person, 2, "Python for a record")
    person.click(page.get_by_text("State for each key"))
    person.retype(box(person, "key"), "shop")
    person.retype(box(person, "ttl"), "1h")
    person.code.fill(
        "def transform(row, state):\n"
        "    state['n'] = row['amount'] = state.get('n', 0) + row['amount']\n"
        "    return row"
    )
    expect(page.locator(".grid td.changed")).to_have_text(["4"])

    add(person, 3, "Aggregate")
    person.click(page.get_by_text("Windows of time"))
    person.retype(box(person, "time"), "time")
    person.retype(box(person, "size"), "3m")
    expect(page.locator(".grid tr.kept td:nth-of-type(3)")).to_have_text(["3", "1"])
    expect(page.locator(".notices")).to_contain_text("Every window is shown closed")
    for name in "size", "time":
        person.retype(box(person, name), "")
    shows(person, "4")
    person.save()
    assert "key: shop" in (text := folder.read("p.yaml")) and "1h" in text
    assert "window" not in text
