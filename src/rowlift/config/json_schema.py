"""The pipeline file as a JSON Schema, for editors. It accepts all that loads, and a little more.

Keys come from the structs that the readers fill, and entries from the catalogue.
"""

from __future__ import annotations

from typing import Any, Literal, get_args, get_origin, get_type_hints

from msgspec import Struct

from rowlift.catalog import Catalog
from rowlift.catalog.declaration import KINDS, Declaration, Use
from rowlift.catalog.document import keys_of
from rowlift.catalog.parameters import IDLE, REQUIRED, Default, Parameter
from rowlift.config.calls import CALL_OPTIONS
from rowlift.config.sets_schema import set_steps
from rowlift.config.transformations import TRANSFORMATION_KEYS
from rowlift.io.formats.options import Side
from rowlift.io.formats.registry import file_options
from rowlift.model.entity import Entity, FieldDef, Schema
from rowlift.model.messages import Route
from rowlift.model.specs import Limits, ReadOptions, WriteOptions
from rowlift.model.types import PYTHON_CLASSES

Json = dict[str, Any]

_TEXT = {"type": ["string", "number", "boolean", "null"]}
"""The schema for text. A number or a boolean is accepted too, and taken as it is written."""
_FLAG = {"type": "boolean"}
_SECRET = {"type": "string", "pattern": r"\$"}
_USES: dict[str, tuple[Use, ...]] = {
    "field": ("field",),
    "condition": ("condition",),
    "filter": ("filter", "condition"),
    "transformer": ("record", "payload"),
    "source": ("source",),
    "destination": ("destination",),
}
"""The entries that may stand in each place. The first use is the place's own."""


def pipeline_schema(catalog: Catalog) -> Json:
    entries = {place: _entries(catalog, uses) for place, uses in _USES.items()}
    rule = {
        "when": _function(entries["condition"]),
        "new": _FLAG | {"description": "Create the field."},
        "optional": _FLAG | {"description": "Let the field be absent."},
        "nulls": {"enum": ["skip", "pass"]},
        "returns": {"enum": [*PYTHON_CLASSES, "any"]},
    }
    keyed = {
        "key": {"type": ["string", "array"], "description": "Keep a state for each value."},
        "ttl": {"type": "string", "description": "Forget a key that is idle for this long."},
    }
    named = {"type": "string", "pattern": ":", "description": "module:name"}
    model = _object({"model": named, "parallel": _FLAG}, required=["model"])
    step = {
        "name": _TEXT,
        "schema": {"anyOf": [{"type": "string"}, _ref("schema"), model]},
        "filter": _function(entries["filter"], keyed),
        "fields": _map(_function(entries["field"], rule | keyed)),
        "transformer": _function(entries["transformer"], keyed),
        "destination": _ref("destination"),
        **set_steps(_ref("source"), _ref("steps")),
    }
    last = {"transformation": _object(dict.fromkeys(TRANSFORMATION_KEYS, True))}
    generator = {"function": named}
    formats = [_format(it) for it in catalog.entries("format") if it.is_plugin]
    top = dict.fromkeys(("name", "description", "version", "every"), _TEXT) | {
        "enabled": _FLAG,
        "filter": _object(_keys(Route)),
        "input": _ref("source"),
        "output": _ref("destination"),
        "limits": _object(_keys(Limits)),
        "steps": _ref("steps"),
    }
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "rowlift pipeline",
        **_object(top),
        "definitions": {
            "source": _endpoint(entries["source"], _options(ReadOptions) | generator, formats),
            "steps": {"type": ["array", "null"], "items": _object(step)},
            "destination": _endpoint(
                entries["destination"], _options(WriteOptions) | last, formats
            ),
            **_schemas(_function(entries["filter"], {"name": _TEXT})),
        },
    }


def _ref(name: str) -> Json:
    return {"$ref": f"#/definitions/{name}"}


def _object(properties: Json, **more: Any) -> Json:
    return {"type": "object", "properties": properties, "additionalProperties": False, **more}


def _map(values: Json) -> Json:
    return {"type": "object", "additionalProperties": values}


def _choices(annotation: Any) -> list[Any]:
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    parts = [it for it in get_args(annotation) if it is not type(None)]
    return _choices(parts[0]) if len(parts) == 1 and get_origin(parts[0]) is Literal else []


def _value(annotation: Any) -> Json:
    choices = [True, False] if annotation is bool else _choices(annotation)
    return {"anyOf": [{"enum": [*choices, None]}, _SECRET]} if choices else {}


def _keys(struct: type[Struct], *without: str) -> Json:
    hints = get_type_hints(struct)
    return {key: _value(hints[key]) for key in keys_of(struct, *without)}


def _options(side: Side) -> Json:
    return {name: _value(it.annotation) | _parameter(it) for name, it in file_options(side).items()}


def _schemas(rule: Json) -> Json:
    kind = {"enum": [name for name in PYTHON_CLASSES if name != "array"]}
    entity = _keys(Entity, "name") | {
        "fields": _map({"anyOf": [kind, _ref("field")]}),
        "rules": {"type": "array", "items": rule},
    }
    own = {"name": _TEXT, "entities": _map(_object(entity))}
    return {
        "field": _object(_keys(FieldDef, "name") | entity | {"type": kind}),
        "schema": _object(entity | _keys(Schema, "root") | own),
    }


def _parameter(parameter: Parameter) -> Json:
    default = parameter.default
    text = f"{parameter.description} Takes {parameter.type.label}."
    shown = isinstance(default, Default) and isinstance(default.value, str | int | float)
    # Numbers and flags may be written as text too, so the choices only suggest.
    examples = [True, False] if parameter.annotation is bool else _choices(parameter.annotation)
    return (
        {"description": text}
        | ({"default": default.value} if shown and isinstance(default, Default) else {})
        | ({"examples": examples} if examples else {})
    )


def _entries(catalog: Catalog, uses: tuple[Use, ...]) -> Json:
    """The keys `type` and `parameters`, which depend on each other."""
    versions: dict[str, list[Declaration]] = {}
    for entry in catalog.entries(KINDS[uses[0]].space):
        if entry.use in uses:
            versions.setdefault(entry.key, []).append(entry)
    names = [{"const": key, "description": it[-1].description} for key, it in versions.items()]
    cases = [
        {
            "if": {"properties": {"type": {"const": key}}, "required": ["type"]},
            "then": _parameters(found, uses[0]),
        }
        for key, found in versions.items()
        if not any(entry.open_ended for entry in found)
    ]
    return {"type": {"anyOf": names}, "allOf": cases}


def _parameters(versions: list[Declaration], place: Use) -> Json:
    """The schema for an entry's parameters: any version's are allowed, and common ones required."""
    each = [it.parameters_for("filter" if place == "filter" else it.use) for it in versions]
    known = {it.name: _parameter(it) for declared in each for it in declared}
    needed = [{it.name for it in declared if it.default in (REQUIRED, IDLE)} for declared in each]
    required = sorted(set.intersection(*needed))
    if not required:
        return {"properties": {"parameters": _object(known, type=["object", "null"])}}
    parameters = _object(known, required=required)
    return {"properties": {"parameters": parameters}, "required": ["parameters"]}


def _function(entries: Json, others: Json | None = None) -> Json:
    own = {
        "type": entries["type"],
        "version": _TEXT,
        "parameters": {"type": ["object", "null"]},
        "code": {"type": "string", "description": "Python that defines the function."},
        "function": {"type": "string", "pattern": ":", "description": "module:name"},
        "parallel": _FLAG,
        "conceals": _FLAG,
        **{it.name: _parameter(it) for it in CALL_OPTIONS},
    }
    ways = [{"required": [key]} for key in ("type", "code", "function")]
    return _object(own | (others or {}), oneOf=ways, allOf=entries["allOf"])


def _format(plugin: Declaration) -> Json:
    known = {it.name: _parameter(it) for it in plugin.parameters}
    return {
        "if": {"properties": {"format": {"const": plugin.key}}, "required": ["format"]},
        "then": {"properties": {"options": plugin.open_ended or _object(known)}},
    }


def _endpoint(entries: Json, options: Json, formats: list[Json]) -> Json:
    own = {"type": entries["type"], "version": _TEXT, "parameters": True, "path": True}
    return _object(own | options, type=["object", "string", "array"]) | {
        "if": {"type": "object"},
        "then": {"allOf": [*entries["allOf"], *formats]},
    }
