from decimal import Decimal
from pathlib import Path

import pytest

from rowlift.config import load_schema
from rowlift.model.functions import Entry

ORDER = """\
name: Order
extends: Stamped
mode: convert
extra_fields: drop
add_missing: true
fields:
  id: long
  ship_to: {entity: Address, required: true}
  lines:
    array: true
    extra_fields: reject
    fields: {qty: {type: int, min: 1}}
rules:
  - {name: has lines, code: "def filter(row): return bool(row['lines'])"}
  - {type: mine}
entities:
  Stamped: {fields: {at: datetime}}
  Address: {fields: {city: {}}}
"""


@pytest.fixture
def field(load):
    return lambda text: (
        load(f"steps: [schema: {{fields: {{a: {text}}}}}]").steps[0].schema.root.fields[0]
    )


def test_schema_in_its_own_file(load):
    Path("schemas").mkdir()
    Path("schemas/order.yaml").write_text(ORDER)
    schema = load("steps: [schema: schemas/order.yaml]").steps[0].schema
    assert schema == load_schema("schemas/order.yaml")

    root = schema.root
    assert (root.name, root.extends, schema.mode) == ("Order", "Stamped", "convert")
    assert (root.extra_fields, root.add_missing) == ("drop", True)
    assert [entity.name for entity in schema.entities] == ["Stamped", "Address"]
    identifier, ship_to, lines = root.fields
    assert (identifier.type, str(identifier.place)) == ("long", "schemas/order.yaml:7")
    assert (ship_to.type, ship_to.entity, ship_to.required) == ("record", "Address", True)
    assert (lines.type, lines.array, lines.entity.extra_fields) == ("record", True, "reject")
    assert lines.entity.fields[0].min == 1
    coded, listed = root.rules
    assert (coded.name, coded.function.origin.first_line) == ("has lines", 14)
    assert (listed.name, listed.function.origin) == (None, Entry("mine"))
    assert listed.function.folder == "schemas"


def test_numbers_keep_their_digits(field):
    price = field("{type: decimal, min: 0.10, max: 99999999999999999.99, default: 1.50}")
    assert list(map(repr, (price.min, price.max, price.default))) == [
        repr(Decimal(text)) for text in ("0.10", "99999999999999999.99", "1.50")
    ]


def test_text_stays_as_written(field):
    code = field(
        "{allowed: [007, NO, 1.10, true, 1e3], default: 007, null_values: [NULL, ~, '', 0]}"
    )
    assert code.allowed == ("007", "NO", "1.10", "true", "1e3")
    assert (code.type, code.default, code.null_values) == ("string", "007", ("NULL", "~", "", "0"))
    assert field("{array: true, default: [1, 2.0]}").default == ["1", "2.0"]


def test_dates_stay_text(field):
    assert field("{type: date, min: 2024-01-31}").min == "2024-01-31"
    assert field("{type: date, pattern: yyyyMMdd, min: 20240131}").min == "20240131"


def test_booleans(field):
    flag = field("{type: boolean, default: false, true_values: [1, Y], false_values: [0, false]}")
    assert (flag.default, flag.true_values, flag.false_values) == (
        False,
        ("1", "Y"),
        ("0", "false"),
    )


def test_fields_may_be_named_like_keys(load):
    text = "steps: [schema: {fields: {type: int, fields: int, name: int, null: int}}]"
    fields = load(text).steps[0].schema.root.fields
    assert [field.name for field in fields] == ["type", "fields", "name", "null"]


@pytest.mark.parametrize("text", ["{entity: Nowhere}", "Nowhere", "{type: Nowhere, min: 1}"])
def test_the_schema_is_validated(refusal, text):
    error = refusal(f"steps:\n- schema:\n    fields:\n      home: {text}")
    assert error.startswith("p.yaml:4: step 1: ")
    assert "Nowhere" in error.splitlines()[0]


def test_an_error_in_a_schema_file_points_into_that_file(refusal):
    Path("s.yaml").write_text("fields:\n  a: {requird: true}\n")
    assert refusal("steps: [schema: s.yaml]") == (
        's.yaml:2: step 1: unknown key "requird"\n'
        "  2 |   a: {requird: true}\n"
        "    |       ^^^^^^^\n"
        '  fix: rename it to "required"'
    )


def test_records_nested_to_the_limit(field):
    found = field("{fields: {a: " * 97 + "int" + "}}" * 97)
    for _ in range(97):
        (found,) = found.entity.fields
    assert found.type == "int"
