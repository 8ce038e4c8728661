"""What the engine relies on: roles, options, columns that pass through, and fit."""

import polars as pl
import pytest

from rowlift.engine.lift import NotLiftable, distinct, lift_field, lift_filter, lift_record
from rowlift.model.columns import ObjectColumn, SeriesColumn, Table
from rowlift.model.functions import Loaded
from tests.engine.lift.harness import agree, agree_filter, agree_record, compare, exactly, table_of


class Unread:
    def series(self):
        raise AssertionError("a column that the function does not read was converted")


def run_field(function, field="value", table=None, **options):
    outcome = lift_field(Loaded(function), field, table, **options).run(table)
    doubtful = None if outcome.doubtful is None else outcome.doubtful.to_list()
    return outcome.table.columns[field].values(), doubtful


def test_columns_that_are_not_read_pass_through():
    table = table_of(a=[1, None], b=[0, 0])
    table.columns["b"] = unread = Unread()
    field = lift_field(Loaded(lambda value, row: value + 1), "a", table).run(table)
    assert field.table.columns["b"] is unread
    record = lift_record(Loaded(lambda row: {k.upper(): v for k, v in row.items()}), table)
    assert record.run(table).table.columns == {"A": table.columns["a"], "B": unread}


def test_a_column_of_mixed_types_is_lifted_class_by_class():
    assert agree(lambda value, row: value * 2, value=[1, "a", 1.5, 2, None, object()]) == 1 - 2 / 6


def test_fit_depends_on_what_is_read():
    kernel = lift_filter(Loaded(lambda row: row["a"] > 0), table_of(a=[1], b=[1]))
    assert kernel.fits(table_of(b=["text"], a=[5], c=[None]))
    for other in (table_of(a=[1.5], b=[1]), table_of(a=[None], b=[1]), table_of(b=[1])):
        assert not kernel.fits(other)


def test_a_kernel_is_not_tied_to_its_first_table():
    def function(value, row):
        return "none" if value is None else value.strip().title()

    kernel = lift_field(Loaded(function), "value", table_of(value=["a"]))
    later = table_of(value=["\x1c東京a", None])
    assert compare(kernel, later, lambda row: {"value": function(row["value"], row)}) == 1
    assert kernel.run(later.take(pl.Series([], dtype=pl.UInt32))).table.height == 0


@pytest.mark.parametrize("name", ["*", "^a$", "", "item", "owner"])
def test_any_column_name(name):
    def function(value, row):
        return " ".join(word.upper() for word in value.split()) + f"{len(value):03d}"

    table = table_of(**{name: ["x y", "z"]})
    table.columns[name] = SeriesColumn(pl.Series(name, ["x y", "z"]))
    assert run_field(function, name, table) == (["X Y003", "Z001"], None)


@pytest.mark.parametrize(
    "function",
    [lambda v, r: [it + "!" for it in v], lambda v, r: "".join(v), lambda v, r: sorted(v)],
)
def test_lists_with_none_in_them(function):
    table = Table({"value": SeriesColumn(pl.Series([["b", None], ["b", "a"], []]))}, 3)
    kernel = lift_field(Loaded(function), "value", table)
    assert compare(kernel, table, lambda row: {"value": function(row["value"], row)}) > 0.6


def test_a_lookup_in_a_large_table():
    codes = {str(number): number for number in range(60_000)}
    assert agree(lambda v, r: (codes.get(v), v in codes), value=["59999", "x", None]) == 1


def test_a_column_of_nulls():
    assert agree(lambda value, row: value or "none", value=[None, None]) == 1
    assert agree(lambda value, row: value.strip(), value=[None, None]) == 0
    assert run_field(lambda value, row: value + 1, "new", table_of(a=[1])) == ([None], [True])


def test_when_and_skip_nulls_leave_the_value():
    table = table_of(value=[1, 5, None])
    big = Loaded(lambda value, row, least: value > least, (2,))
    double = lambda value, row: value * 2  # noqa: E731
    assert run_field(double, table=table, when=big, skip_nulls=True) == ([1, 10, None], None)
    assert run_field(double, table=table, when=big)[1] == [False, False, True]


def test_a_new_field_comes_last_and_is_null_where_the_condition_fails():
    table = table_of(a=[1, 5])
    when = Loaded(lambda value, row: value is None and row["a"] > 2)
    outcome = lift_field(Loaded(lambda value, row: "x"), "b", table, when=when).run(table)
    assert exactly(outcome.table.rows()) == exactly([{"a": 1, "b": None}, {"a": 5, "b": "x"}])


def test_expected_classes():
    table = table_of(value=[1.5, 2.5, 3.5, 4.5])
    results = {1.5: 0, 2.5: None, 3.5: True, 4.5: 9.5}
    values, doubtful = run_field(lambda value, row: results[value], table=table, expect=float)
    assert doubtful == [False, False, True, False]
    assert exactly([values[0], values[1], values[3]]) == exactly([0.0, None, 9.5])


def test_types_mix_only_if_they_really_occur():
    function = Loaded(lambda value, row: 0 if value < 0 else value * 1.5)
    kernel = lift_field(function, "value", table_of(value=[1]))
    assert kernel.run(table_of(value=[1, None])).table.columns["value"].series().dtype == pl.Float64
    mixed = kernel.run(table_of(value=[1, -1])).table.columns["value"]
    assert isinstance(mixed, ObjectColumn)
    assert exactly(mixed.values()) == exactly([1.5, 0])


def test_a_function_that_edits_the_row():
    def rename(row, key, config):
        row[config["to"]] = row.pop(key)

    table = table_of(a=[1], b=[2])
    outcome = lift_field(Loaded(rename, ({"to": "c"},), edits=True), "a", table).run(table)
    assert list(outcome.table.columns.items()) == [
        ("b", table.columns["b"]),
        ("c", table.columns["a"]),
    ]


def test_filters_keep_by_truth_and_their_changes_stick():
    def marking(row):
        row["seen"] = True
        return row["a"]

    assert agree_filter(marking, a=["x", "", None]) == 1
    table = table_of(a=[1, 0])
    absent = lift_filter(Loaded(lambda value, row: value is None), table, field="b").run(table)
    assert absent.keep.to_list() == [True, True]


def test_records_of_another_layout_are_doubtful():
    def reordered(row):
        if row["a"] > 2:
            row["x"], row["y"] = 1, 2
        else:
            row["y"], row["x"] = 3, 4
        return row

    def alike(row):
        return {"k": "big", "a": row["a"]} if row["a"] > 2 else {"k": None, "a": 0}

    assert agree_record(reordered, a=[1, 3, 4, 5]) == 0.75
    assert agree_record(alike, a=[1, 3]) == 1
    assert agree_record(lambda row: {k: v for k, v in row.items() if v}, a=[1, 0, 1, 1]) == 0.75
    assert agree_record(lambda row: [row] if row["a"] else [], a=[1, 0]) == 1
    assert agree_record(lambda row: row if row["a"] else None, a=[1, 0]) == 0.5


def test_fan_out_is_refused():
    with pytest.raises(NotLiftable, match="several records"):
        agree_record(lambda row: [row, row], a=[1])


@pytest.mark.parametrize("result", [lambda value: value.upper(), lambda value: [len(value)]])
def test_distinct_values_give_the_same_outcome(monkeypatch, result):
    def function(value, row):
        row["copy"] = row["other"]
        return result(value)

    monkeypatch.setattr(distinct, "_SECONDS_A_ROW", -1)
    table = table_of(value=["a", "bb", None, "a"] * 50, other=list(range(200)))
    kernel = lift_field(Loaded(function), "value", table)
    for _ in range(3):
        assert (
            compare(
                kernel,
                table,
                lambda row: row | {"value": function(row["value"], row)} | {"copy": row["other"]},
            )
            == 0.75
        )
    values = kernel.run(table).table.columns["value"].values()
    assert isinstance(values[0], str) or values[0] is not values[3]


@pytest.mark.parametrize("kinds", [1, 5, 50])
@pytest.mark.parametrize("rare", [[], ["rare"], [None]])
def test_distinct_values_and_their_places_give_back_the_column(kinds, rare):
    values = [str(at % kinds) for at in range(5000)]
    values[1:1] = rare
    found, places = distinct.distinct_values(table_of(a=values).columns["a"].series())
    assert len(found) == kinds + len(rare)
    assert found.gather(places).to_list() == values
