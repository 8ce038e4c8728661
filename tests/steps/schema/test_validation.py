import pytest

from rowlift.model.entity import Entity, FieldDef, Schema
from rowlift.model.errors import PipelineError, Place
from rowlift.steps.schema import validate_schema
from tests.steps.schema.build import entity, schema

HERE = Place("orders.yaml", 7)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"type": "integer"}, 'there is no type "integer"\n  fix: use "int"'),
        ({"type": "dubble"}, 'use "double"'),
        ({"type": "array"}, "array: true"),
        ({"min": 1}, "use min_length"),
        ({"type": "int", "max_length": 3}, '"max_length" does not apply to the type int'),
        ({"type": "date", "timezone": "UTC"}, '"timezone" does not apply'),
        ({"type": "int", "entity": Entity()}, '"entity" does not apply'),
        ({"entity": "Lien"}, 'did you mean "Line"?'),
        ({"pattern": "("}, "regular expression"),
        ({"type": "date", "pattern": "dd/mm/yyyy"}, "write the month as MM"),
        ({"type": "date", "pattern": "HH:mm"}, "it has no date"),
        ({"type": "time", "pattern": "yyyy"}, "it has a date"),
        ({"type": "double", "pattern": "#.##0,00"}, 'decimal: ","'),
        ({"type": "decimal", "pattern": "#.##0 €"}, "looks like a thousands mark"),
        ({"type": "long", "pattern": "#.###.###"}, "looks like a thousands mark"),
        ({"type": "decimal", "pattern": "#.### €"}, "could be a thousands mark"),
        ({"type": "double", "pattern": "0%"}, "percentage"),
        ({"type": "int", "pattern": "[0-9]+|[0-9]"}, "a number pattern looks like"),
        ({"type": "int", "pattern": "[0-9]+"}, "a number pattern looks like"),
        ({"type": "int", "min": 0.5}, "min 0.5 is not a whole number"),
        ({"type": "int", "max": 2**31}, "out of the range"),
        ({"type": "int", "min": 2, "max": 1}, '"min" is greater than "max"'),
        ({"type": "double", "min": float("nan")}, "is not a value"),
        ({"type": "date", "min": "03/04/2024"}, "could be"),
        ({"type": "datetime", "min": "2024-01-01", "max": "2025-01-01T00:00Z"}, "offset"),
        ({"type": "int", "allowed": ("x",)}, 'the allowed value "x" is not a number'),
        ({"allowed": ()}, "is empty"),
        ({"type": "int", "default": "x"}, 'the default "x" is not a number'),
        ({"type": "int", "default": 0, "min": 1}, "the default would be rejected"),
        ({"type": "int", "array": True, "default": ["x"]}, "the default would be rejected"),
        ({"entity": "Line", "default": {}}, "qty is required"),
        ({"type": "datetime", "timezone": "Europe/Olso"}, 'use "Europe/Oslo"'),
        ({"type": "datetime", "timezone": "../x"}, "no time zone"),
        ({"type": "boolean", "true_values": ("x",), "false_values": ("X",)}, "both"),
        ({"type": "decimal", "precision": 2, "scale": 3}, '"scale" is greater'),
        ({"position": -1}, "negative"),
        ({"position": 0}, "two fields have the position 0"),
    ],
)
def test_a_mistake_is_reported_at_its_field(settings, words):
    line = entity({"qty": {"required": True}}, name="Line")
    with pytest.raises(PipelineError) as raised:
        validate_schema(schema({"a": {"position": 0}, "f": settings | {"place": HERE}}, [line]))
    assert raised.value.place == HERE
    assert words in str(raised.value)


@pytest.mark.parametrize(
    ("declared", "words"),
    [
        (
            schema({}, [Entity(name="A", extends="B"), Entity(name="B", extends="A")]),
            "A extends B extends A",
        ),
        (schema({}, extends="A"), 'no entity "A"'),
        (schema({}, [Entity(name="A"), Entity(name="A")]), 'the entity "A" is declared twice'),
        (Schema(Entity(fields=(FieldDef(name="a"),) * 2)), 'the field "a" is declared twice'),
        (schema({}, [entity({"a": {"type": "x"}}, name="Unused")]), 'no type "x"'),
        (schema({"r": {"entity": entity({"a": {"type": "x"}})}}), 'no type "x"'),
        (schema({"r": {"entity": "R", "default": {}}}, name="R"), "contains itself"),
    ],
)
def test_mistakes_among_entities(declared, words):
    with pytest.raises(PipelineError, match=words):
        validate_schema(declared)
