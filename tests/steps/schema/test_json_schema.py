import json
from decimal import Decimal

import pytest
from jsonschema import Draft202012Validator

from rowlift.io.formats.json.codec import dumps
from rowlift.steps.schema import to_json_schema
from tests.steps.schema.build import converted, entity, problems, schema

LINE = entity({"qty": {"type": "byte", "required": True}}, name="a/b c", extra_fields="reject")
ORDER = schema(
    {
        "id": {"required": True, "pattern": "A|B", "allow_blank": False},
        "note": {"allow_blank": False, "max_length": 3},
        "price": {"type": "decimal", "min": Decimal("0.5"), "default": "1.5"},
        "day": {"type": "date", "allowed": ("2024-01-31",)},
        "lines": {"entity": "a/b c", "min_elements": 1},
        "parent": {"entity": "Order"},
        "place": {"entity": entity({"open": {"type": "boolean"}})},
    },
    [LINE],
    name="Order",
)
EXPORTED = json.loads(json.dumps(to_json_schema(ORDER)))
VALIDATOR = Draft202012Validator(EXPORTED)


def test_is_a_valid_json_schema():
    Draft202012Validator.check_schema(EXPORTED)
    price = {"type": ["number", "null"], "minimum": 0.5, "default": 1.5}
    assert EXPORTED["properties"]["price"] == price


@pytest.mark.parametrize(
    "row",
    [
        {"note": None, "day": None, "lines": None, "parent": None, "place": None},
        {"day": "2024-1-31", "lines": [{"qty": "3"}, None], "parent": {"id": "B"}, "x": 1},
    ],
)
def test_accepts_what_the_schema_writes(row):
    assert VALIDATOR.is_valid(json.loads(dumps(converted(ORDER, {"id": "A"} | row))))


@pytest.mark.parametrize(
    "fault",
    [
        *({"id": value} for value in (None, "AB")),
        *({"note": value} for value in (" ", "long")),
        *({"lines": value} for value in ([], [{}], [{"qty": 128}], [{"qty": 1, "x": 1}])),
        {"price": 0.4},
        {"day": "2024-01-30"},
        {"parent": {}},
        {"place": {"open": "maybe"}},
    ],
)
def test_refuses_what_the_schema_refuses(fault):
    assert not VALIDATOR.is_valid({"id": "A"} | fault)
    assert problems(ORDER, {"id": "A"} | fault)


def test_a_path_constrains_the_nested_value():
    declared = schema({"lines[].qty": {"type": "int", "min": 1, "required": True}})
    validator = Draft202012Validator(to_json_schema(declared))
    assert [validator.is_valid({"lines": [{"qty": it}]}) for it in (1, 0)] == [True, False]
