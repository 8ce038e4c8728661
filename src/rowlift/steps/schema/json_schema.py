"""A schema as JSON Schema (draft 2020-12), describing the JSON of the records that pass it."""

from __future__ import annotations

import base64
from datetime import date, time
from decimal import Decimal
from typing import Any

from rowlift.model.entity import Entity, FieldDef, Schema
from rowlift.model.paths import EACH, Path, split_path
from rowlift.model.types import NUMBERS, PYTHON_CLASSES
from rowlift.steps.schema.entities import Entities, is_array, kind_of
from rowlift.steps.schema.scalars import WHOLE_RANGES, Scalar
from rowlift.steps.schema.source import Namespace

_TYPES = {int: "integer", float: "number", Decimal: "number", bool: "boolean"}
_FORMATS = {"date": "date", "time": "time", "datetime": "date-time"}


def to_json_schema(schema: Schema) -> dict[str, Any]:
    """Convert a schema. Rules, digit counts and date bounds have no equivalent there."""
    entities = Entities(schema)
    named = {it.name: _entity(entities.resolve(it), entities) for it in schema.entities}
    root = _entity(entities.root, entities)
    dialect = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
    return dialect | root | _given({"$defs": named or None})


def _given(keywords: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in keywords.items() if value is not None}


def _entity(entity: Entity, entities: Entities) -> dict[str, Any]:
    described = _flat_entity(entity, entities)
    for field in entity.fields:
        if len(path := split_path(field.name)) > 1:
            # A record may have the name as one key or as a path, and so need not have that key.
            described["properties"].setdefault(path[0], {})
            nested = _along(path, described["properties"][field.name])
            described.setdefault("allOf", []).append(nested)
            if field.required:
                described["required"].remove(field.name)
    return described


def _along(path: Path, described: dict[str, Any]) -> dict[str, Any]:
    for key in reversed(path):
        described = {"items": described} if key is EACH else {"properties": {key: described}}
    return described


def _flat_entity(entity: Entity, entities: Entities) -> dict[str, Any]:
    return _given(
        {
            "title": entity.name,
            "description": entity.description,
            "type": "object",
            "properties": {field.name: _field(field, entities) for field in entity.fields},
            "required": [field.name for field in entity.fields if field.required] or None,
            "additionalProperties": None if entity.extra_fields == "keep" else False,
        }
    )


def _field(field: FieldDef, entities: Entities) -> dict[str, Any]:
    default = field.default
    if kind_of(field) == "record":
        described = _record(field, entities)
    else:
        scalar = Scalar(field, Namespace())
        described = _scalar(scalar)
        if not is_array(field):
            default = scalar.setting(default)
    if is_array(field):
        counts = {"minItems": field.min_elements, "maxItems": field.max_elements}
        items = _or_null(described) if field.null_elements else described
        described = {"type": "array", "items": items, **_given(counts)}
    notes = _given({"description": field.description, "default": _plain(default)})
    return (described if field.required else _or_null(described)) | notes


def _record(field: FieldDef, entities: Entities) -> dict[str, Any]:
    from urllib.parse import quote

    entity = entities.of(field)
    if entity is None:
        return {"type": "object"}
    if not isinstance(field.entity, str):
        return _entity(entity, entities)
    pointer = quote(field.entity.replace("~", "~0").replace("/", "~1"))
    return {"$ref": "#" if entity is entities.root else f"#/$defs/{pointer}"}


def _scalar(scalar: Scalar) -> dict[str, Any]:
    field = scalar.field
    held_as = PYTHON_CLASSES[field.type]
    keywords: dict[str, Any] = {
        "type": _TYPES.get(held_as, "string"),
        "format": _FORMATS.get(field.type),
        "contentEncoding": "base64" if held_as is bytes else None,
    }
    if field.allowed is not None:
        keywords["enum"] = [_plain(scalar.setting(it)) for it in field.allowed if it is not None]
    if held_as in NUMBERS:
        least, most = WHOLE_RANGES.get(field.type, (None, None))
        keywords["minimum"] = least if field.min is None else _plain(scalar.setting(field.min))
        keywords["maximum"] = most if field.max is None else _plain(scalar.setting(field.max))
        keywords["exclusiveMinimum"] = _plain(scalar.setting(field.above))
        keywords["exclusiveMaximum"] = _plain(scalar.setting(field.below))
    if held_as is str:
        keywords["minLength"] = 1 if field.type == "char" else field.min_length
        keywords["maxLength"] = 1 if field.type == "char" else field.max_length
        keywords["pattern"] = field.pattern and f"^(?:{field.pattern})$"
        keywords["not"] = None if field.allow_blank else {"type": "string", "pattern": r"^\s*$"}
    return _given(keywords)


def _or_null(described: dict[str, Any]) -> dict[str, Any]:
    if "$ref" in described:
        return {"anyOf": [described, {"type": "null"}]}
    choices = {"enum": [*described["enum"], None]} if "enum" in described else {}
    return described | {"type": [described["type"], "null"]} | choices


def _plain(value: Any) -> Any:
    """The value in the classes that the `json` module writes."""
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, Decimal):
        return int(value) if value == int(value) else float(value)
    if isinstance(value, date | time):
        return value.isoformat()
    return base64.b64encode(value).decode() if isinstance(value, bytes) else value
