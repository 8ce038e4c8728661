"""Steps see each other's lists, dicts and settings as they would in a plain loop."""

from tests.support import SMALL_CHUNKS, field_step

SPLIT = field_step("parts", "return value.split()")
ROWS = "parts\n" + "b a\n" * 20


def test_a_list_under_two_names_is_sorted_under_both(folder):
    folder.write("in.csv", ROWS)
    copy = field_step("orig", "return row['parts']", new=True)
    folder.pipeline(SPLIT, copy, field_step("parts", "value.sort()\nreturn value"))
    assert folder.both_lanes("in.csv") == ([{"parts": ["a", "b"], "orig": ["a", "b"]}] * 20, [])


def test_a_modules_list_grows_when_a_later_step_appends_to_it(folder):
    folder.write("in.csv", ROWS)
    code = "TAGS = []\ndef transform(value, row): return TAGS"
    append = field_step("parts", "value.append('x')\nreturn value")
    folder.pipeline({"fields": {"parts": {"code": code}}}, append)
    for option in "--no-lift", "--workers 2":
        folder.command(f"run p.yaml -i in.csv -o out.jsonl --set {SMALL_CHUNKS} {option}")
        assert folder.records("out.jsonl") == [{"parts": ["x"] * n} for n in range(1, 21)]


def test_a_rounding_that_one_step_sets_holds_for_the_next_records_earlier_steps(folder):
    folder.write("in.csv", "price\n" + "0.125\n" * 20)
    rounds = "from decimal import Decimal\nreturn str(round(Decimal(value), 2))"
    sets = "import decimal\ndecimal.getcontext().rounding = decimal.ROUND_HALF_UP\nreturn value"
    folder.pipeline(field_step("price", rounds), field_step("price", sets))
    folder.command(f"run p.yaml -i in.csv -o out.csv --workers 2 --set {SMALL_CHUNKS}")
    assert folder.read("out.csv").split() == ["price", "0.12", *["0.13"] * 19]


def test_state_inside_a_library_passes_from_step_to_step(folder):
    folder.write("in.csv", "n\n" + "".join(f"{n}\n" for n in range(1, 21)))
    sets = field_step("n", "import socket\nsocket.setdefaulttimeout(int(value))\nreturn value")
    gets = field_step("n", "import socket\nreturn socket.getdefaulttimeout()")
    folder.pipeline(sets, gets)
    folder.command(f"run p.yaml -i in.csv -o out.jsonl --set {SMALL_CHUNKS}")
    assert folder.records("out.jsonl") == [{"n": n} for n in range(1, 21)]


def test_what_cannot_share_a_list_stays_lifted(folder):
    folder.write("in.csv", ROWS)
    upper, sort = field_step("parts", "return value.upper()"), "value.sort()\nreturn value"
    size = field_step("parts", "return len(value)")
    folder.pipeline(upper, SPLIT, field_step("parts", sort), size)
    functions = folder.run("in.csv", "out.jsonl", SMALL_CHUNKS).functions
    assert [it.lifted for it in functions] == [True, False, False, True]
    assert "a later step may change in place" in functions[1].reason
