"""Functions over records and lists in a column, as Arrow holds them and as JSON text."""

import json

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rowlift.engine.lift import lift_field
from rowlift.io.formats.arrow.column import ArrowColumn
from rowlift.model.columns import ObjectColumn, Table, column_of
from rowlift.model.functions import Loaded
from tests.engine.lift.harness import FLOATS, INTS, TEXTS, compare, define

ITEM = pa.struct({"sku": pa.string(), "qty": pa.int64(), "price": pa.float64()})
USER = pa.struct({"name": pa.string(), "home": pa.struct({"city": pa.string()})})
ORDER = pa.struct({"user": USER, "items": pa.list_(ITEM), "grid": pa.list_(pa.list_(pa.int8()))})
USUAL = {
    "user": {"name": "Ada", "home": {"city": "Bath"}},
    "items": [{"sku": "a", "qty": 2, "price": 1.5}, {"sku": "b", "qty": 1, "price": 4.0}],
    "grid": [[1, 2], [3]],
}


def orders(uneven):
    def maybe(values):
        return st.one_of(values, values, values, st.none())

    def record(**fields):
        fields = {name: maybe(values) for name, values in fields.items()}
        even = st.fixed_dictionaries(fields)
        return even | st.fixed_dictionaries({}, optional=fields) if uneven else even

    item = record(sku=TEXTS, qty=INTS | TEXTS if uneven else INTS, price=FLOATS)
    row = maybe(st.lists(maybe(st.integers(-9, 9)), max_size=2))
    user = record(name=TEXTS, home=record(city=TEXTS))
    items, grid = st.lists(maybe(item), max_size=3), st.lists(row, max_size=2)
    return st.lists(maybe(record(user=user, items=items, grid=grid)), min_size=4, max_size=10)


BODIES = """
return value["user"]["home"]["city"].upper()
return value.get("user", {}).get("home", {}).get("city", "absent")
return ((value or {}).get("user") or {}).get("name") or "nobody"
return "home" in value["user"], "phone" in value["user"], len(value["user"])
return value["user"], value["items"], value["items"][-1], value["items"][1:]
return {"home": value["user"]["home"], "n": len(value)} if type(value["user"]) is dict else 0
return sum(it["qty"] * 2 for it in value["items"] if it["qty"] > 1)
return round(sum(it["qty"] * it["price"] for it in value["items"]), 2)
return [it["sku"] + value["user"]["name"] for it in value["items"] if it]
return ",".join(it.get("sku") or "" for it in value["items"] or [])
return any(it["price"] > 2 for it in value["items"]), all(value["items"])
return max(value["items"], key=lambda it: it["qty"], default=None)
return next((it["sku"] for it in value["items"] if it["qty"] == 1), None)
return [{"id": at, "sku": it["sku"]} for at, it in enumerate(value["items"])]
return [cell for line in value["grid"] for cell in line], [sum(line) for line in value["grid"]]
return value["grid"][0][1], [3] in value["grid"], value["grid"] == [], sorted(value["grid"][0])
return f"{value['items']} {value['grid']}", isinstance(value["items"], list)
first, second = value["grid"]; return first + second
""".strip().splitlines()


def function_of(body, parses):
    start = "value = json.loads(value)" if parses else "pass"
    return define(f"def transform(value, row):\n    {start}\n    {body}\n", json=json)


def as_text(values):
    return column_of(list(map(json.dumps, values)))


def check(function, column, height):
    def in_python(row):
        row["value"] = function(row["value"], row)
        return row

    table = Table({"value": column}, height)
    return compare(lift_field(Loaded(function), "value", table), table, in_python)


@pytest.mark.parametrize("arrow", [True, False], ids=["arrow", "json"])
@pytest.mark.parametrize("body", BODIES, ids=lambda body: body[:50])
def test_lifts_and_agrees(body, arrow):
    function = function_of(body, parses=not arrow)

    def column(values):
        return ArrowColumn(pa.array([None, *values], ORDER)[1:]) if arrow else as_text(values)

    assert check(function, column([USUAL]), 1) == 1

    @settings(max_examples=max(settings().max_examples // 16, 3))
    @given(orders(uneven=not arrow))
    def on_drawn(values):
        assert check(function, column([USUAL, *values]), len(values) + 1) > 0

    on_drawn()


def test_arrow_records_become_no_objects(monkeypatch):
    function = define(f"def transform(value, row):\n    {BODIES[6]}\n")
    table = Table({"value": ArrowColumn(pa.array([USUAL] * 3, ORDER))}, 3)
    monkeypatch.setattr(ArrowColumn, "values", lambda self: pytest.fail("read"))
    outcome = lift_field(Loaded(function), "value", table).run(table)
    assert (outcome.table.columns["value"].values(), outcome.doubtful) == ([4] * 3, None)


@pytest.mark.parametrize(
    "change",
    [
        "value['user']['name'] = 'x'",
        "value['items'][0]['qty'] += 1",
        "value['items'].pop()",
        "[it.clear() for it in value['items']]",
        "for it in value['items']: del it['sku']",
    ],
)
def test_a_change_in_place_is_left_to_python(change):
    body = f"{change}\n    return value"
    assert check(function_of(body, False), ArrowColumn(pa.array([USUAL], ORDER)), 1) == 0
    assert check(function_of(body, True), as_text([USUAL]), 1) == 0


ODD = [2**70, (), ("a", "b"), b"a b", 1.5, float("nan"), True, {"a"}, "x", None]


@pytest.mark.parametrize(
    "expression",
    [
        *('"abc"[:value]', '"%s %s" % (value, 1)', '",".join([value, "x"])', "value * 2"),
        *("value in (1, 'a', 2**70)", "{1: 2}.get(value)", "max(value, 1)", "dict(value)"),
        *("list(reversed(value))", "value[::-1]", "[value, 1] == [1, 1]", "f'{value!r:>9}'"),
    ],
)
def test_a_column_of_any_objects_agrees(expression):
    body = f"try:\n        return {expression}\n    except TypeError:\n        return 'caught'"
    function = define(f"def transform(value, row):\n    {body}\n")
    for values in [*ODD, 1], [*ODD, "a\ud800"]:
        check(function, ObjectColumn(values), len(values))
