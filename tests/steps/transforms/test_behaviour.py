"""The edges of the built-ins, beyond their examples."""

import hashlib
import json
import string
from datetime import date, datetime, time
from decimal import Decimal
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rowlift.catalog.declaration import entries_in
from rowlift.model.errors import Invalid, PipelineError
from rowlift.model.spelling.nanoseconds import with_nanoseconds
from rowlift.steps import transforms
from rowlift.steps.transforms import arithmetic, json_text

REJECT = object()
B = {"fieldName": "b"}


def call(loaded, value, **row):
    try:
        return loaded.call(value, {"a": value, **row}, *loaded.extra)
    except Invalid:
        return REJECT


@pytest.mark.parametrize(
    ("key", "parameters", "value", "expected"),
    [
        ("add", {"value": "1"}, 2**70, 2**70 + 1),
        ("add", {"value": 1}, True, 2),
        ("add", {"value": ""}, "untouched", "untouched"),
        ("add", {}, 3, 3),
        ("divide", {"value": "0.5"}, 10, 20.0),
        ("divide", {"value": 4}, Decimal("1.00"), Decimal("0.25")),
        ("modulo", {"value": 2}, Decimal("-7.5"), Decimal("0.5")),
        ("modulo", {"value": 2}, Decimal("-4"), Decimal("0")),
        ("round", {}, 2.567, 2.567),
        ("round", {"precision": 1}, Decimal("0.25"), Decimal("0.2")),
        ("ceil", {}, "1.5", REJECT),
        ("append", {"value": None}, "a", "a"),
        ("append", {"value": "$$5"}, "a", "a$5"),
        ("remove-punctuation", {}, f"a{string.punctuation} \t\n…", "a \t\n…"),
        ("tokenize", {"token": None}, " a \t b", ["a", "b"]),
        ("tokenize", {}, "", [""]),
        ("truncate-characters", {"characters": "1"}, ["a", "b"], ["a"]),
        ("truncate-characters", {"characters": 0}, "ab", ""),
        ("truncate-words", {"words": 2, "token": ","}, "a,,b", "a,"),
        ("hash", {"algorithm": "sha512"}, "é", hashlib.sha512(b"\xc3\xa9").hexdigest()),
        ("hash", {}, 7, REJECT),
        ("mask", {}, "Zoë", "***"),
        ("mask", {"keep": 4}, 5550104477, REJECT),
        ("replace-constant", {"value": ""}, "a", ""),
        ("default", {"value": "x"}, "", ""),
        ("cast-data-type", {}, {"a": [None, "é"]}, '{"a":[null,"é"]}'),
        ("cast-data-type", {}, b"\xff", "/w=="),
        ("cast-data-type", {}, True, "True"),
        ("cast-data-type", {}, datetime(2024, 1, 2, 3), "2024-01-02T03:00:00"),
        ("cast-data-type", {"toDataType": "boolean"}, 2, REJECT),
        ("cast-data-type", {"toDataType": "boolean"}, 0.0, False),
        ("cast-data-type", {"toDataType": "int"}, float("inf"), REJECT),
        ("cast-data-type", {"toDataType": "double"}, "1e3", 1000.0),
        ("cast-data-type", {"toDataType": "double"}, 2**53 + 1, REJECT),
        ("cast-data-type", {"toDataType": "double"}, str(-(2**53) - 1), REJECT),
        ("cast-data-type", {"toDataType": "double"}, Decimal(2**53 + 1), REJECT),
        ("cast-data-type", {"toDataType": "double"}, 2**60, float(2**60)),
        ("cast-data-type", {"toDataType": "double"}, "6.02e23", 6.02e23),
        ("cast-data-type", {"toDataType": "double"}, "1e400", REJECT),
        ("cast-data-type", {"toDataType": "long"}, 1.2345678901234567e18, REJECT),
        ("cast-data-type", {"toDataType": "long"}, str(2**70 + 1), 2**70 + 1),
        ("regex-extract", {"pattern": "(?P<x>a)(b)", "group": "2"}, "ab", "b"),
        ("regex-extract", {"pattern": "(b)?(?P<x>a)", "group": "x"}, "a", "a"),
        ("regex-extract", {"pattern": "x", "missing": "keep"}, "a", "a"),
        ("regex-replace", {"pattern": "a", "replacement": "b", "count": 1}, "aa", "ba"),
        ("parse-date", {"pattern": "h:mm a"}, "1:05 PM", time(13, 5)),
        ("parse-date", {"pattern": "yyyyMMdd"}, 20240131, date(2024, 1, 31)),
        ("parse-date", {"pattern": "dd/MM/yyyy"}, "2024-01-31", REJECT),
        ("format-date", {"pattern": "yyyy"}, "2024-01-31", REJECT),
        ("rename-key-json-structure", {"oldKeyName": "a", "newKeyName": "b"}, "{", REJECT),
        ("rename-key-json-structure", {"oldKeyName": "a"}, "{", "{"),
    ],
)
def test_transforms(entry, key, parameters, value, expected):
    assert repr(call(entry(key, **parameters), value)) == repr(expected)


@pytest.mark.parametrize(
    ("key", "value", "other", "expected"),
    [
        ("add-field", Decimal("0.1"), 0.2, Decimal("0.3")),
        ("add-field", [1], [2], [1, 2]),
        ("add-field", "a", 1, REJECT),
        ("multiply-field", 2, "7", REJECT),
        ("multiply-field", [1], 2, REJECT),
        ("modulo-field", "%s", "x", REJECT),
        ("modulo-field", Decimal(7), -2, Decimal(-1)),
        ("append-field", "a", 1, REJECT),
    ],
)
def test_two_fields(entry, key, value, other, expected):
    assert repr(call(entry(key, **B), value, b=other)) == repr(expected)


@pytest.mark.parametrize(
    ("key", "constant", "value", "expected"),
    [
        ("equal", "0.1", 0.1, True),
        ("equal", 0.1, Decimal("0.10"), True),
        ("equal", str(2**70 + 1), 2**70, False),
        ("equal", "banana", False, REJECT),
        ("equal", "banana", 1, REJECT),
        ("equal", "", "", True),
        ("equal", [1], [1], True),
        ("equal", None, 1, True),
        ("not-equal", None, 1, True),
        ("greater-than", "2024-01-01", datetime(2024, 1, 1, 1), True),
        ("less-than", "12:00", time(11), True),
        ("less-than", "b", "B", True),
        ("greater-than", "6", "10", REJECT),
        ("less-than", "6", "10", REJECT),
        ("less-than", "-1", "-2", REJECT),
        ("greater-than", "6", "6.0", REJECT),
        ("greater-than", "6", "7", True),
        ("greater-than", "6", "5", False),
        ("greater-than", "6", "x", True),
        ("equal", 5, "5", REJECT),
        ("not-equal", 5, "5.0", REJECT),
        ("equal", True, "true", REJECT),
        ("equal", date(2024, 1, 31), "2024-01-31", REJECT),
        ("equal", 5, "6", False),
        ("equal", "7", "007", False),
        ("not-equal", "7", "007", True),
        ("equal", "12:00:00.0000001", with_nanoseconds(time(12), 100), True),
        ("equal", "12:00", with_nanoseconds(time(12), 100), False),
        ("contain", "a", {"a": 1}, True),
        ("contain", "1", 1, REJECT),
        ("start-with", "1", 12, REJECT),
    ],
)
def test_conditions(entry, key, constant, value, expected):
    assert call(entry(key, "condition", value=constant), value) is expected


_FILLS_NULLS = {"default", "replace-constant", "replace-field"}
_TESTS_NULLS = {"empty", "not-equal"}
_ON_VALUES = [
    it
    for it in entries_in(transforms)
    if it.use in ("field", "condition")
    and it.function
    and not it.edits
    and it.key not in _FILLS_NULLS
]


@pytest.mark.parametrize("declared", _ON_VALUES, ids=lambda it: it.key)
def test_null_never_fails_a_record(entry, declared, tmp_path):
    example = declared.examples[0]
    for name, text in example.files.items():
        (tmp_path / name).write_text(text)
    loaded = entry(declared.key, declared.use, **example.parameters)
    expected = None if declared.use == "field" else declared.key in _TESTS_NULLS
    assert call(loaded, None, **example.row) is expected


@pytest.mark.parametrize(
    ("key", "parameters", "cause"),
    [
        ("hash", {"algorithm": "SHA256"}, 'must be one of "sha1", "sha256", "sha512"'),
        ("replace-constant", {"value": None}, 'needs the parameter "value"'),
        ("cast-data-type", {"toDataType": "integer"}, "must be one of"),
        ("divide", {"value": "0.0"}, "cannot divide by zero"),
        ("add", {"value": "1,5"}, "must be a number"),
        ("add", {"value": "nan"}, "must be a number"),
        ("add", {"value": "1e999"}, "must be a number"),
        ("add", {"value": True}, "must be a number"),
        ("round", {"precision": 1.5}, "must be a whole number"),
        ("truncate-words", {"words": -1}, "must be 0 or more"),
        ("tokenize", {"token": ""}, "empty token"),
        ("rename-field", {}, 'needs the parameter "newFieldName"'),
        ("hmac", {"key": ""}, 'needs the parameter "key"'),
        ("regex-extract", {"pattern": "("}, "must be a regular expression"),
        ("regex-extract", {"pattern": "(a)", "group": 2}, 'has no group "2"'),
        ("regex-replace", {"pattern": "a", "replacement": r"\1"}, "invalid group reference"),
        ("parse-date", {"pattern": "%Y"}, "not % codes"),
        ("parse-date", {"pattern": "yyyy-MM-dd", "timezone": "Mars"}, "no time zone"),
        ("format-date", {"pattern": "YYYY"}, "numbered week"),
        ("user-defined-transformation", {"code": None}, "must be text"),
        ("user-defined-transformation", {"code": ""}, "defines no function"),
    ],
)
def test_bad_parameters_stop_the_load(entry, key, parameters, cause):
    with pytest.raises(PipelineError) as raised:
        entry(key, **parameters)
    assert cause in raised.value.cause


@given(st.decimals(-1000, 1000, places=2), st.decimals(-9, 9, places=1).filter(bool))
def test_a_decimals_remainder_is_that_of_the_fraction(dividend, divisor):
    assert arithmetic.remainder(dividend, divisor) == Fraction(dividend) % Fraction(divisor)


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
    lambda inner: st.lists(inner) | st.dictionaries(st.text("idth", max_size=3), inner),
    max_leaves=10,
)


@given(JSON)
def test_renaming_a_json_key_and_back_loses_nothing(document):
    text = json.dumps(document)
    for old, new in ("id", "no"), ("no", "id"):
        config = json_text.ENTRIES[0].setup({"oldKeyName": old, "newKeyName": new})
        text = json_text.rename_key(text, {}, config)
    assert json.loads(text) == document


def test_no_two_records_share_a_container(entry):
    constant = entry("replace-constant", value={"tags": []})
    call(constant, 1)["tags"].append("changed")
    assert call(constant, 1) == {"tags": []}

    explode = entry("explode", "record", field="n")
    first, second = explode.call({"n": [1, 2], "who": {"name": "Ada"}}, *explode.extra)
    first["who"]["name"] = "changed"
    assert second == {"n": 2, "who": {"name": "Ada"}}


def test_explode_can_count_an_empty_list_as_filtered(entry):
    explode = entry("explode", "record", field="n", empty="drop")
    assert explode.call({"n": []}, *explode.extra) == []
    with pytest.raises(Invalid, match="expected a list"):
        explode.call({"n": "ab"}, *explode.extra)


@pytest.mark.parametrize(("missing", "expected"), [(None, {"b": None, "a": 1}), ("skip", {"a": 1})])
def test_select_with_an_absent_field(entry, missing, expected):
    select = entry("select", "record", fields="b, a", missing=missing)
    assert select.call({"a": 1, "c": 2}, *select.extra) == expected


def test_renaming_to_the_same_name_changes_nothing(entry):
    rename, row = entry("rename-field", newFieldName="a"), {"a": 1, "b": 2}
    rename.call(row, "a", *rename.extra)
    assert list(row.items()) == [("a", 1), ("b", 2)]
