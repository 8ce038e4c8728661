import math
import pickle
import subprocess
import sys
from datetime import UTC, date, datetime, time
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rowlift.io.formats.json.codec import Number
from rowlift.model.errors import Invalid, RunError
from rowlift.model.types import Type
from rowlift.steps.schema import declared_types, nested_rules, positions, required_names, rules_of
from tests.steps.schema.build import checks_of, converted, entity, faults, problems, rule, schema

PERSON = {
    "name": {"required": True, "allow_blank": False, "max_length": 100},
    "age": {"type": "int", "required": True, "min": 25, "max": 75},
    "balance": {"type": "decimal"},
    "active": {"type": "boolean"},
    "updated": {"type": "date", "pattern": "yyyy-MM-dd"},
}
LINE = entity({"qty": {"type": "int", "min": 1}}, name="Line", rules=(rule("row['qty'] != 13"),))


def test_converts_in_place_and_keeps_order_and_undeclared_fields():
    row = {"x": " 1", "updated": "2019-12-19", "age": " 72", "name": " J ", "balance": "31.050"}
    expected = {"updated": date(2019, 12, 19), "age": 72, "balance": Decimal("31.050")}
    assert repr(converted(schema(PERSON), dict(row))) == repr(row | expected)


def test_reports_every_problem_in_declared_order():
    row = {"x": 1, "updated": "2019-02-30", "active": "maybe", "age": "76", "name": " "}
    found = problems(schema(PERSON, extra_fields="reject"), row)
    assert [(it.field, it.code) for it in found] == [
        ("name", "blank"),
        ("age", "max"),
        ("active", "type"),
        ("updated", "type"),
        (None, "extra_fields"),
    ]
    assert found[0].message == 'name is blank; expected at least 1 character(s), found " "'
    assert found[1].message == "age is too large; expected maximum 75, found 76"
    assert (
        found[4].message == "Record is missing field(s) [balance] and has unexpected field(s) [x]"
    )


@pytest.mark.parametrize(
    ("settings", "good", "bad", "codes"),
    [
        ({"type": "byte"}, "-128", "128", ["range"]),
        ({"type": "int"}, 2**31 - 1, 2**31, ["range"]),
        ({"type": "long"}, str(-(2**63)), str(2**63), ["range"]),
        ({"type": "big_integer", "min": "0"}, "9" * 40, "-1", ["min"]),
        ({"type": "float"}, "3e38", "4e38", ["range"]),
        ({"type": "double", "max": Decimal("0.1")}, "0.1", math.nan, ["max"]),
        ({"type": "decimal", "min": 0.1}, "0.1", "0.09999999999999999999", ["min"]),
        (
            {"type": "decimal", "precision": 4, "scale": 2},
            "99.990",
            "100.001",
            ["scale", "precision"],
        ),
        ({"type": "double", "precision": 3}, "1.25", "12.25", ["precision"]),
        ({"type": "int", "precision": 3}, "-999", "1000", ["precision"]),
        ({"type": "decimal", "pattern": "$#,##0.00"}, "$1,234", "€1", ["type"]),
        ({"type": "char"}, "é", "ab", ["type"]),
        ({"min_length": 2, "pattern": "[a-z]+"}, "ab", "A", ["min_length", "pattern"]),
        ({"pattern": "a|b"}, "a", "a\n", ["pattern"]),
        ({"allowed": ("a", 1)}, "1", "A", ["allowed"]),
        ({"type": "int", "allowed": ("1", 2)}, "01", "3", ["allowed"]),
        (
            {"type": "date", "pattern": "d/M/yyyy", "min": "2024-01-02"},
            "2/1/2024",
            "1/1/2024",
            ["min"],
        ),
        (
            {"type": "datetime", "max": "2024-01-01"},
            "2024-01-01T00:00-05",
            "2024-01-01T00:01",
            ["max"],
        ),
        (
            {"type": "datetime", "min": "2024-01-01T00:00Z"},
            "2023-12-31T23:00-01",
            "2025-01-01",
            ["min"],
        ),
        ({"type": "time", "max": "17:00"}, "5 PM", "17:01", ["max"]),
        ({"type": "bytes", "max_length": 2}, "aGk=", b"abc", ["max_length"]),
        ({"type": "boolean", "true_values": ("Ja",)}, "JA", "true", ["type"]),
        ({"type": "int", "required": True}, "0", " ", ["required"]),
        ({"required": True, "null_values": ("NA",)}, "", " NA", ["required"]),
        ({"type": "int", "max_elements": 1}, "[1]", [1, 2], ["max_elements"]),
        ({"type": "int", "min_elements": 1}, [1], "[]", ["min_elements"]),
        ({"type": "int", "array": True}, "[1]", "1", ["type"]),
        ({"type": "int"}, 1, [1], ["type"]),
        ({"type": "record"}, '{"a": 1}', "{a}", ["type"]),
    ],
)
def test_constraints(settings, good, bad, codes):
    declared = schema({"f": settings})
    assert converted(declared, {"f": good})["f"] is not None
    assert faults(declared, {"f": bad}) == [("f", code) for code in codes]


def test_nulls_defaults_and_absent_fields():
    fields = {
        "a": {"type": "int", "default": "7", "required": True},
        "b": {"type": "date", "pattern": "d/M/yyyy", "default": "2024-01-31"},
        "c": {"type": "int", "min": 0, "null_values": ("-999", "n/a")},
        "d": {"type": "int", "array": True, "default": ["1"]},
        "e": {},
    }
    filled = {"a": 7, "b": date(2024, 1, 31), "d": [1]}
    assert converted(schema(fields), {}) == filled
    assert converted(schema(fields), {"a": None, "b": "", "c": -999}) == filled | {"c": None}
    assert converted(schema(fields, add_missing=True), {}) == filled | {"c": None, "e": None}
    assert [it.fill_absent for it in checks_of(schema(fields)).fields] == [1, 1, 0, 1, 0]


def test_records_do_not_share_a_default():
    checks, rows = checks_of(schema({"tags": {"array": True, "default": []}})), [{}, {}]
    for row in rows:
        checks.record(row)
        row["tags"].append("x")
    assert rows == [{"tags": ["x"]}] * 2


def test_full_and_sparse_records_may_alternate():
    checks = checks_of(schema({"a": {"type": "int"}, "b": {"type": "int"}}))
    rows = [{"a": "1", "b": "2"}, {"b": "3"}, {"a": "4", "b": "5"}, {}]
    for row in rows:
        checks.record(row)
    assert rows == [{"a": 1, "b": 2}, {"b": 3}, {"a": 4, "b": 5}, {}]


def test_loose_arrays():
    loose = {"type": "int", "strict_arrays": False}
    declared = schema({"one": loose, "many": loose | {"array": True}})
    assert converted(declared, {"one": ["1"], "many": "2"}) == {"one": 1, "many": [2]}


def test_nested_problems_have_paths():
    declared = schema({"lines": {"entity": "Line", "array": True}}, [LINE])
    row = {"lines": [{"qty": "1"}, {"qty": 0}, None, {"qty": 13}, 5]}
    expected = [("lines[1].qty", "min"), ("lines[3]", "rule"), ("lines[4]", "type")]
    assert faults(declared, row) == expected
    assert (nested_rules(declared), rules_of(declared)) == (LINE.rules, ())


def test_a_rule_that_raises_is_reported_unless_a_field_explains_it():
    inner = entity({"n": {"type": "int"}}, rules=(rule("row['n'] > 0", "positive"),))
    assert faults(schema({"r": {"entity": inner}}), {"r": {"n": "x"}}) == [("r.n", "type")]
    assert faults(schema({"r": {"entity": inner}}), {"r": {}}) == [("r", "exception")]


def test_a_cell_holds_nested_values_as_json_with_every_digit():
    inner = entity({"price": {"type": "decimal"}}, extra_fields="drop")
    row = converted(schema({"r": {"entity": inner}}), {"r": '{"price": 1.10, "x": 1}'})
    assert repr(row) == "{'r': {'price': Decimal('1.10')}}"


def test_an_entity_may_hold_itself():
    fields = {"n": {"type": "int"}, "kids": {"entity": "Tree", "array": True}}
    declared = schema(fields, name="Tree")
    assert faults(declared, {"kids": [{"kids": [{"n": "x"}]}]}) == [("kids[0].kids[0].n", "type")]
    assert declared_types(declared)["kids"] == Type("array", item=Type("record"))


def test_inheritance_replaces_fields_in_place_and_gathers_rules():
    first, second = rule("1"), rule("2")
    base = {"id": {"required": True}, "n": {"position": 0, "required": True}}
    entities = [entity(base, name="A", rules=(first,)), entity({}, name="B", extends="A")]
    own = {"z": {"required": True, "default": "z"}, "id": {"type": "long", "position": 3}}
    declared = schema(own, entities, extends="B", rules=(second,))
    assert declared_types(declared) == {
        "id": Type("long"),
        "n": Type("string"),
        "z": Type("string"),
    }
    assert list(declared_types(declared)) == ["id", "n", "z"]
    assert positions(declared) == {3: "id", 0: "n"}
    assert required_names(declared) == ("n",)
    assert rules_of(declared) == (first, second)


def test_convert_only_checks_nothing_but_the_type():
    declared = schema(PERSON, mode="convert", extra_fields="reject")
    assert converted(declared, {"age": "5", "x": 1}) == {"age": 5, "x": 1}
    assert faults(declared, {"age": str(2**40)}) == [("age", "range")]


def test_validate_only_changes_nothing():
    fields = PERSON | {"rate": {"type": "double"}, "note": {"default": "none"}}
    declared = schema(fields, mode="validate", extra_fields="drop", add_missing=True)
    row = {"name": "J", "age": 30, "rate": 1, "x": 1}
    assert repr(converted(declared, dict(row))) == repr(row)
    wrong = {"name": 1, "age": "30", "updated": datetime(2024, 1, 1), "rate": True}
    assert faults(declared, wrong) == [(name, "type") for name in wrong]


def test_two_readings_stop_the_run_by_path():
    inner = entity({"price": {"type": "double"}})
    declared = schema({"lines": {"entity": inner, "array": True}})
    with pytest.raises(RunError) as raised:
        converted(declared, {"lines": [{"price": "1,234"}]})
    assert str(pickle.loads(pickle.dumps(raised.value))) == (
        'in the field "lines[].price", "1,234" could be 1234 or 1.234\n'
        '  fix: set decimal: "." on the field for 1234, or decimal: "," for 1.234'
    )


def test_names_and_settings_cannot_become_code():
    name = "a'\"\n{row}\\"
    settings = {"allowed": (name,), "null_values": (name + "!",), "default": name}
    assert converted(schema({name: settings}), {}) == {name: name}


FIELDS = [
    ({"type": kind} | settings, spelling)
    for kinds, settings, spelling in [
        (["string", "int", "double", "decimal", "boolean", "date", "datetime", "time"], {}, None),
        (["int", "double", "decimal"], {"min": -5, "null_values": ("1", "-")}, "1.234,5"),
        (["string", "date", "boolean"], {"required": True, "null_values": ("t",)}, "dd/MM/yyyy"),
        (["datetime"], {"timezone": "Europe/Oslo"}, None),
    ]
    for kind in kinds
]
ISO = st.datetimes(timezones=st.sampled_from([None, UTC])).map(datetime.isoformat)
VALUES = st.one_of(
    st.text("0123456789-.,_ e+٣²", max_size=6),
    st.sampled_from([None, True, "TRUE", "t", " no", "2024-W01-1", "2024010112", "1/2/2024"]),
    st.sampled_from(["2024-01-01T24:00:00", "2024-01-01T00:00:6", "2024-01-01T00:00:00+01:60"]),
    st.sampled_from([Number("1.10"), Number("1e400"), Decimal("1.0"), time(), date.min, 2**53 + 1]),
    st.integers(),
    st.floats(),
    st.dates().map(str),
    ISO,
    st.builds(
        lambda text, at, new: text[:at] + new + text[at + 1 :],
        ISO,
        st.integers(0, 26),
        st.sampled_from(["", *"9 :.-Z"]),
    ),
)


def outcome(convert, value, failures):
    try:
        return repr(convert(value, {}))
    except failures:
        return "fails"


@pytest.mark.parametrize(("settings", "spelling"), FIELDS, ids=str)
def test_the_record_check_and_the_field_function_agree(settings, spelling):
    checks = checks_of(schema({"f": settings}), {"f": spelling} if spelling else {})

    def in_a_record(value, row):
        row["f"] = value
        checks.record(row)
        return row["f"]

    @given(st.lists(VALUES, min_size=5, max_size=5))
    def compare(values):
        for value in values:
            alone = outcome(checks.fields[0].convert, value, ValueError)
            assert outcome(in_a_record, value, (Invalid, RunError)) == alone

    compare()


def test_importing_schemas_loads_no_columnar_library():
    code = (
        "import sys, rowlift.steps.schema; print({'polars', 'pyarrow', 'numpy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
